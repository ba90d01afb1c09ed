"""`sync`, `pull` and `push`."""

from memsync.config import Machine
from memsync.reports import SyncReport
from memsync.round.asked import asked_round
from memsync.round.gate import Skipped


def sync(machine: Machine, *, dry_run: bool = False, allow_deletes: bool = False) -> SyncReport:
    """One full round. With no remote it commits locally."""
    return _report(asked_round(machine, send=True, dry_run=dry_run, allow_deletes=allow_deletes))


def pull(machine: Machine) -> SyncReport:
    """A round that sends nothing."""
    return _report(asked_round(machine, send=False))


def push(machine: Machine) -> SyncReport:
    """An ordinary round: nothing can be sent without merging what is there."""
    return sync(machine)


def _report(round: SyncReport | Skipped) -> SyncReport:
    return round.report() if isinstance(round, Skipped) else round
