"""`status`: a dry run that leaves the remote alone, and what the last real round left."""

import os

from memsync.config import Machine
from memsync.engine.exchange import last_tip
from memsync.engine.findings import quote
from memsync.engine.messages import open_overlaps
from memsync.engine.record import last_result
from memsync.engine.round import Options, Round
from memsync.engine.session import Session, open_session
from memsync.errors import BusyError, DamagedError
from memsync.keys.names import fold
from memsync.reports import Problem, StatusReport, SyncReport
from memsync.store.repository import BRANCH


def status(machine: Machine) -> StatusReport:
    """Whether everything here has reached the remote, and what has not. Offline and read-only."""
    with open_session(machine, writable=False) as session:
        last = last_result(session.layout.cache)
        unsent, overlaps, hints = 0, [], []
        try:
            session.head = session.store.ref(BRANCH)
            unsent, overlaps = _unsent(session), open_overlaps(session)
            preview = Round(session, Options(fetch=False, every_project=True))
            plan = preview.run()
            hints = _link_hints(preview, plan)
        except (BusyError, DamagedError) as error:
            plan = SyncReport(problems=(error.problem,))
        remembered = [Problem(**problem) for problem in last.get("remote_problems", [])]
        remembered += [Problem(**problem) for problem in last.get("problems", []) if problem["kind"] == "skipped"]
        return StatusReport(
            problems=(*plan.problems, *remembered),
            notices=tuple(hints),
            safe=bool(plan.remote) and not (unsent or plan.committed or plan.problems),
            remote=plan.remote,
            device=machine.name,
            last_sync=last.get("good"),
            unsent_commits=unsent,
            uncommitted=plan.committed,
            projects=plan.projects,
            overlaps=tuple(overlaps),
        )


def _unsent(session: Session) -> int:
    tip = last_tip(session)
    sent = tip.head if tip and tip.head and session.store.objects.find(tip.head) else None
    return len(session.store.commits.since(session.head, [sent])) if session.head else 0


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
