"""`forget`: replacing all history, on every device, with the present notes."""

from memsync.config import Machine
from memsync.engine.checkout import advance
from memsync.engine.epochs import new_root
from memsync.engine.exchange import Exchange
from memsync.engine.outgoing import make_sendable
from memsync.engine.rekey import reverted
from memsync.engine.round import Options, Round, retrying, run_round
from memsync.engine.session import Session
from memsync.reports import Problem, SyncReport
from memsync.store.trees import EMPTY


def forget(machine: Machine) -> SyncReport:
    """Sync, then start history again from the present notes. It is the only push that replaces the remote's."""
    return run_round(machine, Options(), _forget)


def _forget(round: Round) -> None:
    session = round.session
    if not session.config.remote:
        root = _root(session, shared=bool(session.store.state.get("synced")))
        session.store.state.set(purge=True)
        advance(session, root)
    elif not round.with_remote(lambda exchange: _replace_remote(round, exchange)):
        remedy = "Run `memsync forget` again when the remote works. It must allow a forced push."
        session.findings.problem(Problem("not-forgotten", session.shown(""), "nothing was forgotten", remedy))
        return
    cause = (
        "history now starts here. The old text may remain in "
        f"{session.layout.shorten(session.layout.backups)} and the native folders of each device, "
        "in the server's unreachable objects, and on devices that have not synced yet"
    )
    if any(problem.kind in ("secret", "held", "deletions") for problem in session.findings.problems):
        cause += ". What is held keeps its last committed version"
    session.findings.notice(Problem("forgotten", session.shown(""), cause, "If it was a secret, revoke it."))


def _root(session: Session, *, shared: bool) -> str:
    make_sendable(session)
    assert session.head is not None
    meta = session.meta
    emptied = [key for folder, key in session.detached.items() if folder not in session.snapshot.folders]
    snapshot = reverted(session, {member for key in emptied for member in meta.group(key)}, EMPTY)
    return new_root(session, session.head, snapshot, shared=shared)


def _replace_remote(round: Round, exchange: Exchange) -> None:
    session = round.session

    def attempt() -> None:
        exchange.pull()
        round.adoption.settle()
        exchange.push(_root(session, shared=True))

    retrying(attempt)
    # From here this device is like any other that finds a higher epoch, which is also how a killed run ends.
    exchange.pull()
