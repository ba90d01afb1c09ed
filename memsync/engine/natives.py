"""From a folder under Claude Code's `projects/` to the directories that it may belong to."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property

from memsync.checkouts.roots import is_checkout, project_of, worktrees
from memsync.claude import paths
from memsync.claude.transcripts import QUIET_SECONDS, transcripts_in, working_directory
from memsync.disk import atomic
from memsync.engine.session import Session
from memsync.errors import describe
from memsync.reports import Problem

_TRANSCRIPTS_READ = 8


class Natives:
    """What Claude Code's own files say about where it has run. Each is read only when needed."""

    def __init__(self, session: Session, known: Iterable[str]) -> None:
        self._session, self._known = session, list(known)
        # Every folder under projects/, in every config directory, with its name.
        self.folders = [
            (f"{projects}{os.sep}{name}", name)
            for projects in (os.path.join(claude_dir, "projects") for claude_dir in session.claude_dirs)
            for name in self._names(projects)
        ]
        self.project_of = cache(lambda path: project_of(os.path.realpath(path)) if os.path.isdir(path) else None)

    def _names(self, projects: str) -> list[str]:
        try:
            return [name for name in atomic.names_in(projects) if name[0] != "."]
        except OSError as error:
            remedy = "Make it readable, then run `memsync sync`."
            subject = self._session.layout.shorten(projects)
            self._session.findings.problem(Problem("unreadable", subject, describe(error), remedy))
            return []

    @cached_property
    def listed(self) -> list[str]:
        """The directories in `.claude.json`."""
        session = self._session
        files = (file for folder in session.claude_dirs for file in paths.state_files(folder, session.layout.home))
        return [path for file in files for path in session.cache.of_file("claude", file, paths.paths_in_state) or ()]

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        found = {*self._known, *self.listed}
        for claude_dir in self._session.claude_dirs:
            history = os.path.join(claude_dir, "history.jsonl")
            found.update(self._session.cache.of_file("claude", history, paths.paths_in_history) or ())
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
        return self._session.cache.of_file("started-in", folder, _started_in) or []

    def paths_named(self, folder: str, name: str) -> list[str]:
        """The used paths that have this native folder, gone ones too; failing those, any on the disk."""
        key = paths.comparable(name)
        found = self._by_name.get(key, set()) | {p for p in self.started_in(folder) if paths.names_path(name, p)}
        if not any(map(os.path.isdir, found)):
            walked = paths.walk_to(name, self._session.layout.home)
            if not found and (len(walked) != 1 or len(name) > paths.MAX_NAME):
                found = self._by_project_name.get(key, set())
            if not found:
                found = set(filter(is_checkout, walked)) or set(walked)
        # Only an older release kept "_" and spaces, and then the name says more.
        exact = {path for path in found if all(a == b for a, b in zip(name, path, strict=False) if a in "_ ")}
        return sorted(exact or found)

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

    def transcripts_of(self, directory: str, since: float = 0) -> Iterable[str]:
        """A project's transcripts, newest first. A folder's name alone cannot tell `app/old` from `app-old`."""
        found = {item for folder in self.folders_of(directory) for item in transcripts_in(folder) if item.mtime > since}
        for _, path in sorted(found, reverse=True):
            started = working_directory(path)
            own = paths.names_path(os.path.basename(os.path.dirname(path)), directory)
            if own or started is None or self.project_of(started) in (None, directory):
                yield path

    def is_quiet(self, directory: str) -> bool:
        """Whether no conversation in a project can still be using the folder that it started with."""
        since = self._session.now() - QUIET_SECONDS
        marker = activity_marker(self._session.layout.local, directory)
        started = os.path.exists(marker) and os.stat(marker).st_mtime > since
        return not started and next(iter(self.transcripts_of(directory, since)), None) is None


def activity_marker(local: str, directory: str) -> str:
    """The file whose mtime is the start of the project's latest conversation."""
    return os.path.join(local, "activity", paths.short_name(directory))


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
