"""After refused credentials, unattended rounds try less and less often: servers lock out those who keep knocking."""

from memsync.engine.exchange import remote_digest
from memsync.engine.session import Session
from memsync.reports import Problem

_FIRST_WAIT, _LONGEST_WAIT = 20 * 60, 12 * 3600


def _attempt(session: Session) -> str:
    """What is being tried. A job that has no ssh agent must not silence the hooks, which do."""
    means = [name for name in ("SSH_AUTH_SOCK", "MEMSYNC_TOKEN") if session.machine.environ.get(name)]
    return " ".join([remote_digest(session.config.remote), *means])


def is_waiting(session: Session) -> bool:
    """Whether this round should leave the remote alone. If so, the refusal is reported again."""
    last = session.state.get("refused_credentials", {}).get(_attempt(session))
    if not (last and session.machine.unattended):
        return False
    waiting: bool = 0 <= session.now() - last["time"] < min(_FIRST_WAIT * 2 ** (last["count"] - 1), _LONGEST_WAIT)
    if waiting:
        session.findings.problem(Problem(**last["problem"]))
    return waiting


def note(session: Session, problem: Problem | None) -> None:
    """Remember how an attempt on the remote ended."""
    refusals = dict(session.state.get("refused_credentials", {}))
    last = refusals.pop(_attempt(session), {})
    if problem is None:
        session.state.set(refused_credentials=refusals)
    elif problem.kind == "credentials" and session.machine.unattended:
        refusal = {"time": session.now(), "count": last.get("count", 0) + 1, "problem": vars(problem)}
        session.state.set(refused_credentials={**refusals, _attempt(session): refusal})
