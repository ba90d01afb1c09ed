"""`sync`, `pull` and `push`."""

from memsync.config import Machine
from memsync.reports import SyncReport
from memsync.round.options import Options
from memsync.round.ordinary import ordinary_round


def sync(machine: Machine, *, dry_run: bool = False, allow_deletes: bool = False) -> SyncReport:
    """One full round. With no remote it commits locally."""
    options = Options(dry_run=dry_run, deletions=[""] if allow_deletes else [])
    return ordinary_round(machine, options, may_skip=not (dry_run or allow_deletes))


def pull(machine: Machine) -> SyncReport:
    """A round that sends nothing."""
    return ordinary_round(machine, Options(send=False))


def push(machine: Machine) -> SyncReport:
    """An ordinary round: nothing can be sent without merging what is there."""
    return sync(machine)
