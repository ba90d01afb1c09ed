"""The round that may be skipped. The rest of it is imported only if it is not, and while ssh is being started."""

from collections.abc import Callable
from contextlib import closing

from memsync.config import Machine
from memsync.reports import SyncReport
from memsync.round.connection import Connection
from memsync.round.gate import Gate
from memsync.round.options import Options


def ordinary_round(
    machine: Machine, options: Options, *, prepare: Callable[[], Options] | None = None, may_skip: bool = True
) -> SyncReport:
    """A round, unless the gate skips it. `prepare` runs only before a full one, and gives the options for that."""
    with closing(Connection(machine)) as connection:
        gate = Gate(machine, connection, send=options.send)
        if may_skip and (report := gate.skip()):
            return report
        with connection.connecting(options):
            from memsync.round.steps import run_round

        options = prepare() if prepare else options
        return run_round(machine, options, connection=connection, gate=gate if may_skip else None)
