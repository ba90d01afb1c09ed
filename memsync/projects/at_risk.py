"""Why notes written on an ephemeral machine would vanish with it."""

import os

from memsync.checkouts.roots import project_of
from memsync.device import trouble
from memsync.device.device import Device
from memsync.disk import state
from memsync.projects.placement import Why
from memsync.projects.places import Placer
from memsync.reports import Problem
from memsync.store.repository import Store

NO_REMOTE = Problem(
    "no-remote",
    "this machine",
    "it has no remote, so notes written here vanish with it",
    "Set MEMSYNC_REMOTE, or run `memsync remote URL`.",
)
_ADD_ITS_STORE = "Set up the store that it belongs to: see `store` in docs/guides/containers.md."
_KEEP_NOTES_HERE = ("held", "secret", "unreadable", "foreign-pointer")


def risk(device: Device, store: Store, directory: str) -> Problem | None:
    """The first reason why a conversation in a directory cannot count on its notes reaching the remote."""
    layout, config = device.layout, device.config
    last = trouble.last_result(layout)
    reasons = list(state.load(layout.failure, trouble.JobResult).problems)
    reasons += last.remote_problems if config.remote else [NO_REMOTE]
    reasons += _left_out(device, store, project_of(os.path.realpath(directory)))
    reasons += [problem for problem in last.problems if problem.kind in _KEEP_NOTES_HERE]
    if last.good is None:
        reasons.append(Problem("unsynced", "this machine", "it has not reached the remote yet", "Run `memsync sync`."))
    return next(iter(reasons), None)


def _left_out(device: Device, store: Store, project: str) -> list[Problem]:
    """The project may belong to a store that has not been set up here. One that is here has a hook to speak for it."""
    placer = Placer(device, store, hurried=True)
    place = placer.place(project)
    if (target := place.seen.pointer.target) and not place.seen.points_at:
        if os.path.exists(os.path.normpath(os.path.join(target, *[os.pardir] * 3, "config.toml"))):
            return []
        cause = f"its pointer sends memory to {device.layout.shorten(target)}, which nothing here syncs"
        return [Problem("foreign-pointer", place.id, cause, _ADD_ITS_STORE)]
    exclusion = place.exclusion
    if exclusion is None or exclusion.store or placer.scope.has_a_default_beside:
        return []
    if exclusion.why not in (Why.UNTAKEN, Why.WAITS, Why.ELSEWHERE):  # The person chose to keep it out.
        return []
    return [Problem("left-out", place.id, f"no store here takes it: {exclusion.rule}", _ADD_ITS_STORE)]
