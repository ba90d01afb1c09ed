"""Why notes written on an ephemeral machine would vanish with it. `hook start` reads this, so it imports little."""

import os
from contextlib import suppress

from memsync.checkouts.roots import project_of
from memsync.claude.settings import local_settings, pointed_folder, read_settings
from memsync.config import Config, Layout, is_within
from memsync.device import trouble
from memsync.disk import state
from memsync.reports import Problem

NO_REMOTE = Problem(
    "no-remote",
    "this machine",
    "it has no remote, so notes written here vanish with it",
    "Set MEMSYNC_REMOTE, or run `memsync remote URL`.",
)
_KEEP_NOTES_HERE = ("held", "secret", "unreadable", "foreign-pointer")


def risk(layout: Layout, config: Config, directory: str) -> Problem | None:
    """The first reason why a conversation in a directory cannot count on its notes reaching the remote."""
    last = trouble.last_result(layout)
    reasons = list(state.load(trouble.failure_path(layout), trouble.JobResult).problems)
    reasons += last.remote_problems if config.remote else [NO_REMOTE]
    reasons += _pointer_leads_elsewhere(layout, directory)
    reasons += [problem for problem in last.problems if problem.kind in _KEEP_NOTES_HERE]
    if last.good is None:
        reasons.append(Problem("unsynced", "this machine", "it has not reached the remote yet", "Run `memsync sync`."))
    return next(iter(reasons), None)


def _pointer_leads_elsewhere(layout: Layout, directory: str) -> list[Problem]:
    """The host may keep the project in a named store that has not been set up here."""
    file, target = local_settings(project_of(os.path.realpath(directory))), None
    with suppress(ValueError):
        target = pointed_folder(read_settings(file), layout.home)
    if not target or is_within(os.path.realpath(target), layout.store):
        return []
    if os.path.exists(os.path.normpath(os.path.join(target, *[os.pardir] * 3, "config.toml"))):
        return []  # That store's own hook speaks for it.
    cause = f"it sends memory to {layout.shorten(target)}, which nothing here syncs"
    remedy = (
        "If that is a named store, run `memsync --store NAME migrate --ephemeral --remote URL` and `memsync install`."
    )
    return [Problem("foreign-pointer", layout.shorten(file), cause, remedy)]
