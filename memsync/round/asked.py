"""The round that a person asks for. The round itself is imported only once it is needed, and ssh has been started."""

from contextlib import closing
from typing import TYPE_CHECKING

from memsync.round.connection import Connection
from memsync.round.gate import Gate, Skipped
from memsync.surroundings import Surroundings

if TYPE_CHECKING:
    from memsync.reports import SyncReport


def asked_round(
    here: Surroundings, *, send: bool, dry_run: bool = False, allow_deletes: bool = False
) -> "SyncReport | Skipped":
    """`sync` or, if it is not to `send`, `pull`."""
    with closing(Connection(here)) as connection:
        gate, is_ordinary = Gate(here, connection, send=send), not (dry_run or allow_deletes)
        if is_ordinary and (skipped := gate.skip()):
            return skipped
        if send and not (dry_run or here.unattended):  # An unattended round may have to leave the remote alone.
            connection.warm_up()
        from memsync.config import Machine
        from memsync.history.commit import Consent
        from memsync.round.steps import Options, run_round
        from memsync.round.watched import watched

        def full(machine: Machine) -> "SyncReport":
            options = Options(send=send, consent=Consent(deletes=allow_deletes))
            return run_round(machine, options, dry_run=dry_run, connection=connection)

        machine = here if isinstance(here, Machine) else Machine(**vars(here))
        return watched(machine, gate, full) if is_ordinary else full(machine)
