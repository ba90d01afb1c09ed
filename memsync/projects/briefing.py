"""What a conversation must be told at its start because of its project's placement."""

import os

from memsync.checkouts.roots import project_of
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.names import DEFAULT, root_of
from memsync.device.permissions import search_command
from memsync.disk import atomic, state
from memsync.problems import Trait, has
from memsync.projects.placement import Why
from memsync.projects.places import Placer
from memsync.reports import Problem
from memsync.store.repository import Store

# Claude Code shows the model only a preview of more than 10,000 characters, and a round may have more to say.
_MAX_INDEX = 6000


def briefing(device: Device, store: Store, directory: str) -> str:
    """A named store's global notes for one of its projects; for a project that is kept out, where not to write."""
    layout, placer = device.layout, Placer(device, store, hurried=True)
    scope, place = placer.scope, placer.place(project_of(os.path.realpath(directory)))
    is_ours = place.exclusion is None or place.exclusion.why is Why.UNKNOWN
    folder = layout.shorten(layout.in_store("global"))
    if scope.name in (DEFAULT, None):
        return "" if is_ours else _keep_out(folder)
    if not is_ours:
        return ""
    index = (atomic.read(layout.in_store("global/MEMORY.md")) or b"").decode("utf-8-sig", errors="replace").strip()
    default = layout.shorten(os.path.realpath(os.path.join(root_of(layout.home, DEFAULT), "store", "global")))
    parts = [
        f"This project's memory is in memsync's store `{scope.name}`, whose global memory is in `{folder}/`. "
        "Save a fact there when it holds in every project of that store. Write one fact to a file, with the same "
        "frontmatter as any other memory, and never save a secret. memsync adds it to the index. "
        f"`{search_command(layout)} WORDS` searches the memory of that store's projects.",
        _keep_out(default),
        f"The index of `{folder}/` follows. Its links are relative to that folder." if index else "",
        index[:_MAX_INDEX],
        f"The rest is in `{folder}/MEMORY.md`." if index[_MAX_INDEX:] else "",
    ]
    return "\n\n".join(filter(None, parts))


def _keep_out(folder: str) -> str:
    return (
        f"The user keeps this project apart from their other memory. Never save anything about it in `{folder}/`, "
        "which is sent elsewhere: not its name, its people or its code. Keep such facts in the project's own memory."
    )


NO_REMOTE = Problem(
    "no-remote",
    "this machine",
    "it has no remote, so notes written here vanish with it",
    "Set MEMSYNC_REMOTE, or run `memsync remote URL`.",
)
_ADD_ITS_STORE = "Set up the store that it belongs to: see `store` in docs/guides/containers.md."


def risk(device: Device, store: Store, directory: str) -> Problem | None:
    """The first reason why a conversation in a directory cannot count on its notes reaching the remote."""
    layout, config = device.layout, device.config
    last = trouble.last_result(layout)
    reasons = list(state.load(layout.failure, trouble.JobResult).problems)
    reasons += last.remote_problems if config.remote else [NO_REMOTE]
    reasons += _left_out(device, store, project_of(os.path.realpath(directory)))
    reasons += [problem for problem in last.problems if has(problem, Trait.KEEPS_NOTES_HERE)]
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
        cause = (
            f"its .claude/settings.local.json sends memory to {device.layout.shorten(target)}, which nothing here syncs"
        )
        return [Problem("foreign-pointer", place.id, cause, _ADD_ITS_STORE)]
    exclusion = place.exclusion
    if exclusion is None or exclusion.store or placer.scope.has_a_default_beside:
        return []
    if exclusion.why not in (Why.UNTAKEN, Why.WAITS, Why.ELSEWHERE):  # The person chose to keep it out.
        return []
    return [Problem("left-out", place.id, f"no store here takes it: {exclusion.rule}", _ADD_ITS_STORE)]
