"""After refused credentials, unattended rounds try less and less often: servers lock out those who keep knocking."""

from memsync.engine.exchange import remote_digest
from memsync.engine.session import Session
from memsync.reports import Problem

_FIRST_WAIT, _LONGEST_WAIT = 20 * 60, 12 * 3600


def is_waiting(session: Session) -> bool:
    """Whether this round should leave the remote alone. If so, the refusal is reported again."""
    last = session.state.get("refused_credentials")
    if not (last and session.machine.unattended and last["remote"] == remote_digest(session.config.remote)):
        return False
    waiting: bool = 0 <= session.now() - last["time"] < min(_FIRST_WAIT * 2 ** (last["count"] - 1), _LONGEST_WAIT)
    if waiting:
        session.findings.problem(Problem(**last["problem"]))
    return waiting


def note(session: Session, problem: Problem | None) -> None:
    """Remember how an attempt on the remote ended."""
    if problem is None:
        session.state.set(refused_credentials=None)
    elif problem.kind == "credentials" and session.machine.unattended:
        count = session.state.get("refused_credentials", {}).get("count", 0) + 1
        refusal = {"remote": remote_digest(session.config.remote), "time": session.now(), "count": count}
        session.state.set(refused_credentials={**refusal, "problem": vars(problem)})
