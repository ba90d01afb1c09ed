"""From a folder under Claude Code's `projects/` to the directories that it may belong to."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from memsync.checkouts.roots import is_checkout, project_of, worktrees
from memsync.claude import paths
from memsync.claude.transcripts import QUIET_SECONDS, Transcript, transcripts_in, working_directory
from memsync.device.activity import conversation_mark
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.errors import describe
from memsync.reports import Problem

_TRANSCRIPTS_READ = 8


class Natives:
    """What Claude Code's own files say about where it has run. Each is read only when needed."""

    def __init__(self, device: Device, known: Iterable[str]) -> None:
        self._device, self._known = device, list(known)
        # Every folder under projects/, in every config directory, with its name.
        every = [os.path.join(claude_dir, "projects") for claude_dir in device.claude_dirs]
        distinct = {os.path.realpath(projects): projects for projects in reversed(every)}.values()
        self.folders = [(f"{top}{os.sep}{name}", name) for top in every if top in distinct for name in self._names(top)]
        self.project_of = cache(lambda path: project_of(os.path.realpath(path)) if os.path.isdir(path) else None)

    def _names(self, projects: str) -> list[str]:
        try:
            return [name for name in atomic.names_in(projects) if name[0] != "."]
        except OSError as error:
            self._report(projects, describe(error), "Make it readable, then run `memsync sync`.")
            return []

    def _report(self, path: str, cause: str, remedy: str) -> None:
        self._device.findings.problem(Problem("unreadable", self._device.layout.shorten(path), cause, remedy))

    @cached_property
    def listed(self) -> list[str]:
        """The directories in `.claude.json`."""
        device, found = self._device, list[str]()
        for file in (file for folder in device.claude_dirs for file in paths.state_files(folder, device.layout.home)):
            try:
                found += device.cache.of_file("claude", file, paths.paths_in_state) or []
            except OSError as error:
                self._report(file, describe(error), "Until that is put right, projects are found without it.")
        return found

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        found = {*self._known, *self.listed}
        for claude_dir in self._device.claude_dirs:
            history = os.path.join(claude_dir, "history.jsonl")
            found.update(self._device.cache.of_file("claude", history, paths.paths_in_history) or ())
        return _index(found)

    @cached_property
    def _by_project_name(self) -> dict[str, set[str]]:
        """Memory goes under the project's name, while the records may name only a subdirectory or worktree."""
        used = {path for group in self._by_name.values() for path in group}
        used.update(path for folder, _ in self.folders for path in self.started_in(folder))
        projects = set(filter(None, map(self.project_of, used)))
        gone = [path for path in used if self.project_of(path) is None]
        above = {path[:end] for path in gone for end in range(1, len(path)) if path[end] == os.sep}
        return _index(projects | {path for path in above if not os.path.isdir(path)})

    @cached_property
    def _main_checkouts(self) -> dict[str, str]:
        projects = {self.project_of(path) for group in self._by_name.values() for path in group}
        return {
            paths.comparable(paths.sanitize(tree)): main for main in filter(None, projects) for tree in worktrees(main)
        }

    def started_in(self, folder: str) -> list[str]:
        """Where the newest conversations in a folder started."""
        return self._device.cache.of_file("started-in", folder, _started_in) or []

    def paths_named(self, folder: str, name: str) -> list[str]:
        """The used paths that have this native folder, gone ones too; failing those, any on the disk."""
        key = paths.comparable(name)
        spoken_in = {path for path in self.started_in(folder) if paths.names_path(name, path)}
        if spoken_in and all(map(self._is_gone_project, spoken_in)) and self._by_name.get(key, set()) - spoken_in:
            return sorted(spoken_in)  # Another directory has the same name, but these are not its conversations.
        found = self._by_name.get(key, set()) | spoken_in
        if not any(map(os.path.isdir, found)):
            walked = paths.walk_to(name, self._device.layout.home)
            if not found and (len(walked) != 1 or len(name) > paths.MAX_NAME):
                found = self._by_project_name.get(key, set())
            if not found:
                found = set(filter(is_checkout, walked)) or set(walked)
        # Only an older release kept "_" and spaces, and then the name says more.
        exact = {path for path in found if all(a == b for a, b in zip(name, path, strict=False) if a in "_ ")}
        return sorted(exact or found)

    def _is_gone_project(self, path: str) -> bool:
        """A removed subdirectory of a checkout never had memory of its own."""
        above = project_of(path)
        return not os.path.isdir(path) and above in (path, self._device.layout.home)

    def main_checkout(self, name: str, gone: list[str]) -> str | None:
        """The project of a worktree that has been removed."""
        mains = [path.partition(paths.WORKTREES)[0] for path in gone if paths.WORKTREES in path]
        prefix, marker, _ = name.partition(paths.flatten(paths.WORKTREES))
        if marker and not gone:
            mains = self.paths_named("", prefix)
        found = next(filter(None, map(self.project_of, mains)), None)
        return found or self._main_checkouts.get(paths.comparable(name))

    def folders_of(self, directory: str) -> list[str]:
        """The folders that may hold transcripts of a project, its subdirectories and its worktrees."""
        if not is_checkout(directory) and not worktrees(directory):
            return [folder for folder, name in self._sorted_near(directory) if paths.names_path(name, directory)]
        return [folder for top in (directory, *worktrees(directory)) for folder, _ in self._sorted_near(top)]

    @cached_property
    def _sorted(self) -> list[tuple[str, str, str]]:
        return sorted((paths.comparable(name), folder, name) for folder, name in self.folders)

    def _sorted_near(self, directory: str) -> list[tuple[str, str]]:
        prefix = paths.comparable(directory)[: paths.MAX_NAME].rstrip("-")
        near = self._sorted[bisect_left(self._sorted, (prefix,)) : bisect_left(self._sorted, (prefix + ".",))]
        return [(folder, name) for _, folder, name in near if paths.starts_like(name, directory)]

    def transcripts_of(self, directory: str, since: float = 0) -> Iterable[Transcript]:
        """A project's transcripts, newest first. A folder's name alone cannot tell `app/old` from `app-old`."""
        self._device.disk.folders.update(folders := self.folders_of(directory))
        found = {item for folder in folders for item in transcripts_in(folder) if item.mtime > since}
        for transcript in sorted(found, reverse=True):
            started = working_directory(transcript.path)
            own = paths.names_path(os.path.basename(os.path.dirname(transcript.path)), directory)
            if own or started is None or self.project_of(started) in (None, directory):
                yield transcript

    def is_quiet(self, directory: str) -> bool:
        """Whether no conversation in a project can still be using the folder that it started with."""
        since = self._device.now() - QUIET_SECONDS
        marker = conversation_mark(self._device.layout, directory)
        started = os.path.exists(marker) and os.stat(marker).st_mtime > since
        is_quiet = not started and next(iter(self.transcripts_of(directory, since)), None) is None
        self._device.has_more_to_do |= not is_quiet
        return is_quiet


def _started_in(folder: str) -> list[str]:
    newest = transcripts_in(folder)[:_TRANSCRIPTS_READ]
    return sorted(set(filter(None, (working_directory(transcript.path) for transcript in newest))))


def _index(found: Iterable[str]) -> dict[str, set[str]]:
    by_name = defaultdict(set)
    for path in found:
        name = paths.sanitize(path)
        by_name[paths.comparable(name)].add(path)
        if len(name) > paths.MAX_NAME:  # Older releases did not shorten it.
            by_name[paths.comparable(path)].add(path)
    return dict(by_name)
