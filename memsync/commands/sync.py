"""`sync`, `pull` and `push`. The round itself is imported only once the remote is being called."""

from contextlib import closing

from memsync.config import Machine
from memsync.reports import SyncReport
from memsync.round.connection import Connection


def sync(machine: Machine, *, dry_run: bool = False, allow_deletes: bool = False) -> SyncReport:
    """One full round. With no remote it commits locally."""
    with closing(Connection(machine)) as connection:
        if not (dry_run or machine.unattended):  # An unattended round may have to leave the remote alone.
            connection.warm_up()
        from memsync.history.commit import Consent
        from memsync.round.steps import Options, run_round

        options = Options(consent=Consent(deletes=allow_deletes))
        return run_round(machine, options, dry_run=dry_run, connection=connection)


def pull(machine: Machine) -> SyncReport:
    """A round that sends nothing."""
    from memsync.round.steps import Options, run_round

    return run_round(machine, Options(send=False))


def push(machine: Machine) -> SyncReport:
    """An ordinary round: nothing can be sent without merging what is there."""
    return sync(machine)
