"""Why notes written on an ephemeral machine would vanish with it. `hook start` reads this, so it imports little."""

import os
from contextlib import suppress

from memsync.checkouts.roots import project_of
from memsync.claude.settings import local_settings, pointed_folder, read_settings
from memsync.config import Config
from memsync.device import trouble
from memsync.disk import state
from memsync.layout import Layout, is_within
from memsync.projects.scope import Scope, Why
from memsync.reports import Problem

NO_REMOTE = Problem(
    "no-remote",
    "this machine",
    "it has no remote, so notes written here vanish with it",
    "Set MEMSYNC_REMOTE, or run `memsync remote URL`.",
)
_ADD_ITS_STORE = "Set up the store that it belongs to: see `store` in docs/guides/containers.md."
_KEEP_NOTES_HERE = ("held", "secret", "unreadable", "foreign-pointer")


def risk(layout: Layout, config: Config, directory: str) -> Problem | None:
    """The first reason why a conversation in a directory cannot count on its notes reaching the remote."""
    last = trouble.last_result(layout)
    reasons = list(state.load(layout.failure, trouble.JobResult).problems)
    reasons += last.remote_problems if config.remote else [NO_REMOTE]
    reasons += _left_out(layout, config, project_of(os.path.realpath(directory)))
    reasons += [problem for problem in last.problems if problem.kind in _KEEP_NOTES_HERE]
    if last.good is None:
        reasons.append(Problem("unsynced", "this machine", "it has not reached the remote yet", "Run `memsync sync`."))
    return next(iter(reasons), None)


def _left_out(layout: Layout, config: Config, project: str) -> list[Problem]:
    """The project may belong to a store that has not been set up here. One that is here has a hook to speak for it."""
    target = None
    with suppress(ValueError):
        target = pointed_folder(read_settings(local_settings(project)), layout.home)
    if target:
        its_config = os.path.normpath(os.path.join(target, *[os.pardir] * 3, "config.toml"))
        if is_within(os.path.realpath(target), layout.store) or os.path.exists(its_config):
            return []
        cause = f"its pointer sends memory to {layout.shorten(target)}, which nothing here syncs"
        return [Problem("foreign-pointer", layout.shorten(project), cause, _ADD_ITS_STORE)]
    scope = Scope(layout, config)
    exclusion = scope.exclusion(scope.matches_at(project))
    if exclusion is None or exclusion.store or scope.has_a_default_beside:
        return []
    if exclusion.why not in (Why.UNTAKEN, Why.ELSEWHERE):  # The person chose to keep it out.
        return []
    return [Problem("left-out", layout.shorten(project), f"no store here takes it: {exclusion.rule}", _ADD_ITS_STORE)]
