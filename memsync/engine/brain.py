"""The Brain's two steps in a round. Whatever goes wrong in them holds back only the Brain."""

from collections.abc import Callable

from memsync.engine import brain_global
from memsync.engine.brain_place import Brain
from memsync.engine.commit import Consent
from memsync.engine.mirror import Mirror
from memsync.engine.session import Session
from memsync.errors import DamagedError, MemsyncError


def sweep_global(session: Session, consent: Consent) -> None:
    """Take what was edited in the Brain's `global/` into the store's."""
    _step(session, "sweep", lambda brain: brain_global.sweep(brain, consent))


def refresh(session: Session) -> None:
    """Bring the Brain up to what is committed."""
    _step(session, "global", brain_global.refresh)
    _step(session, "mirror", lambda brain: Mirror(brain).refresh())


def _step(session: Session, name: str, step: Callable[[Brain], None]) -> None:
    # Checked for each step: the drive can go, or another device take over, while the round waits for the remote.
    brain, problems = Brain(session, session.config.brain), []
    try:
        if brain.check():
            step(brain)
    except DamagedError:
        raise
    except MemsyncError as error:
        problems.append(error.problem)
    except OSError as error:
        problems.append(brain.failure(error).problem)
    session.findings.problems_of(("brain", name), problems)
