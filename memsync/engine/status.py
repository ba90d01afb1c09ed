"""`status`: a dry run that leaves the remote alone, and what the last real round left."""

import os
from contextlib import suppress

from memsync.config import Machine
from memsync.disk import atomic
from memsync.engine import trouble
from memsync.engine.exchange import last_tip
from memsync.engine.findings import quote
from memsync.engine.footprint import Footprint
from memsync.engine.messages import open_overlaps
from memsync.engine.round import Options, Round
from memsync.engine.session import Session, open_session
from memsync.errors import BusyError, DamagedError
from memsync.keys.names import fold
from memsync.keys.origins import redact
from memsync.notes.blob import INDEX
from memsync.notes.index import overflow
from memsync.reports import Problem, StatusReport, SyncReport
from memsync.store.repository import BRANCH
from memsync.store.trees import holds_notes

# Trouble with the Brain, and projects that have no pointer but whose native folders are swept.
_HOLD_NOTHING_BACK = ("brain", "settings", "tracked", "old-client")


def status(machine: Machine) -> StatusReport:
    """Whether everything here has reached the remote, and what has not. Offline and read-only."""
    with open_session(machine, writable=False) as session:
        last, footprint = trouble.last_result(session.layout), Footprint(machine)
        unsent, overlaps, notices, local_only = 0, [], [], []
        try:
            session.head = session.store.ref(BRANCH)
            unsent, overlaps = unsent_commits(session), open_overlaps(session)
            preview = Round(session, Options(fetch=False, every_project=True))
            plan = preview.run()
            notices, local_only = _link_hints(preview, plan) + long_indexes(session), _local_only(preview)
        except (BusyError, DamagedError) as error:
            plan = SyncReport(problems=(error.problem,))
        remembered = trouble.problems_in(last, "remote_problems")
        remembered += [problem for problem in trouble.problems_in(last, "problems") if problem.kind == "skipped"]
        notices += [problem for problem in trouble.failures(session.layout) if problem.kind != "busy"]
        notices += trouble.recent_notices(last, session.now())
        notices += filter(None, [trouble.overdue(session.layout, session.now())])
        remote = redact(session.config.remote) or None
        waiting = unsent or plan.committed or any(problem.kind not in _HOLD_NOTHING_BACK for problem in plan.problems)
        lost = any(problem.kind in trouble.REMOTE_LOST for problem in remembered)
        return StatusReport(
            problems=tuple(dict.fromkeys((*plan.problems, *remembered))),
            notices=tuple(notices),
            safe=bool(remote) and not (waiting or lost or session.config.uninstalled),
            remote=remote,
            device=machine.name,
            last_sync=last.get("good"),
            unsent_commits=unsent,
            uncommitted=plan.committed,
            projects=plan.projects,
            overlaps=tuple(overlaps),
            local_only=tuple(local_only),
            uninstalled=session.config.uninstalled,
            hooks=all(map(footprint.has_hooks, session.claude_dirs)),
            scheduler=footprint.state.get("scheduler"),
            every=footprint.state.get("every"),
        )


def known_keys(machine: Machine) -> list[str]:
    """The key of every project in the store."""
    with open_session(machine, writable=False) as session:
        session.head = session.store.ref(BRANCH)
        return sorted(session.meta.keys.values())


def unsent_commits(session: Session) -> int:
    """How many commits the remote was last known to lack."""
    tip = last_tip(session)
    sent = tip.head if tip and tip.head and session.store.objects.find(tip.head) else None
    return len(session.store.commits.since(session.head, [sent])) if session.head else 0


def long_indexes(session: Session) -> list[Problem]:
    """The indexes that Claude Code cannot load whole, and that no round can shorten."""
    remedy = "Move some of its text into notes."
    causes = {folder: overflow(session.files(folder)) for folder in filter(holds_notes, session.snapshot.folders)}
    return [Problem("index", session.shown(f"{f}/{INDEX}"), cause, remedy) for f, cause in causes.items() if cause]


def _local_only(preview: Round) -> list[str]:
    found = []
    for place in preview.survey.places:
        with suppress(OSError):
            if place.excluded and place.tainted and atomic.names_in(place.tainted):
                found.append(place.id.removeprefix("?"))
    return found


def _link_hints(preview: Round, plan: SyncReport) -> list[Problem]:
    """For each orphan, the one directory that has its origin or, failing that, its name."""
    meta, hints = preview.session.meta, []
    places = [place for place in preview.survey.places if place.exists and not place.excluded]
    for orphan in plan.projects:
        if orphan.state != "orphan":
            continue
        group = [place for place in places if place.key and meta.folder(place.key) == orphan.folder]
        same_origin = [place for place in places if place.origin in meta.origins(orphan.key)]
        endings = {place: fold(os.path.basename(place.directory)) for place in places}
        same_name = [p for p, name in endings.items() if fold(orphan.key).endswith((f"/{name}", f"-{name}"))]
        if not group and len(found := same_origin or same_name) == 1:
            remedy = f"If so, run `memsync link {quote(found[0].id)} {quote(orphan.key)}`."
            hints.append(Problem("orphan", orphan.key, f"its directory is gone, and may now be {found[0].id}", remedy))
    return hints
