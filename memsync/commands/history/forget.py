"""`forget`: replacing all history, on every device, with the present notes."""

from memsync.config import Machine
from memsync.history.checkout import advance
from memsync.history.epochs import new_root
from memsync.history.outgoing import make_sendable
from memsync.problems import Trait, has
from memsync.projects.detach import reverted
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.purge import erase
from memsync.round.steps import Round, run_round
from memsync.store.trees import EMPTY

_AGAIN = "Run `memsync forget` again once it can be done."


def forget(machine: Machine) -> SyncReport:
    """Sync, then start history again from the present notes. It is the only push that replaces the remote's."""
    return run_round(machine, Options(), _forget)


def _forget(round: Round) -> None:
    device, store, exchange = round.device, round.store, round.exchange
    if not device.config.remote:
        root = _root(round, shared=bool(device.sync.value.synced))
        device.sync.update(purge=True)
        advance(device, store, root)
    elif not (exchange.is_open and erase(device, exchange, _root(round, shared=True), "forget")):
        device.findings.problem(Problem("not-forgotten", device.shown(""), "nothing was forgotten", _AGAIN))
        return
    cause = (
        "history now starts here. The old text may remain in "
        f"{device.layout.shorten(device.layout.backups)} and Claude Code's own folders on each device, "
        "in the server's hidden copies and backups, and on devices that have not synced yet"
    )
    if any(has(problem, Trait.HELD) for problem in device.findings.problems):
        cause += ". What is held keeps its last committed version"
    device.findings.notice(Problem("forgotten", device.shown(""), cause, "If it was a secret, revoke it."))


def _root(round: Round, *, shared: bool) -> str:
    device, store = round.device, round.store
    make_sendable(device, store)
    assert store.head is not None
    # The survey's folders are from before the fetch, and a link that it brought may have moved the notes.
    detached = round.projects.survey.detached.values()
    emptied = [key for key in detached if store.meta.folder(key) not in store.snapshot.folders]
    snapshot = reverted(store, {member for key in emptied for member in store.meta.group(key)}, EMPTY)
    return new_root(device, store, store.head, snapshot, shared=shared)
