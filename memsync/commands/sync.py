"""`sync`, `pull` and `push`. The round itself is imported only once it is needed, and the remote is being called."""

from contextlib import closing

from memsync.config import Machine
from memsync.reports import SyncReport
from memsync.round.connection import Connection
from memsync.round.gate import Gate


def sync(machine: Machine, *, dry_run: bool = False, allow_deletes: bool = False) -> SyncReport:
    """One full round. With no remote it commits locally."""
    return _round(machine, send=True, dry_run=dry_run, allow_deletes=allow_deletes)


def pull(machine: Machine) -> SyncReport:
    """A round that sends nothing."""
    return _round(machine, send=False)


def push(machine: Machine) -> SyncReport:
    """An ordinary round: nothing can be sent without merging what is there."""
    return sync(machine)


def _round(machine: Machine, *, send: bool, dry_run: bool = False, allow_deletes: bool = False) -> SyncReport:
    with closing(Connection(machine)) as connection:
        gate, is_ordinary = Gate(machine, connection, send=send), not (dry_run or allow_deletes)
        if is_ordinary and (report := gate.skip()):
            return report
        if send and not (dry_run or machine.unattended):  # An unattended round may have to leave the remote alone.
            connection.warm_up()
        from memsync.history.commit import Consent
        from memsync.round.steps import Options, run_round

        def full(machine: Machine) -> SyncReport:
            options = Options(send=send, consent=Consent(deletes=allow_deletes))
            return run_round(machine, options, dry_run=dry_run, connection=connection)

        return gate.run(full) if is_ordinary else full(machine)
