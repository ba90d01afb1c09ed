"""Hearing of every look that a run takes, whichever code takes it, so that no feature can forget to declare one.

Python's audit events tell of opening, listing, writing and starting programs. There is none for `stat`, so the
functions that ask for one are wrapped. What cannot be asked again, such as the time, spoils the watch.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from stat import S_ISLNK
from typing import Any

from memsync.disk import cache, looks
from memsync.disk.looks import Watch, active, aside

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CHANGES = ("chmod", "chown", "link", "mkdir", "remove", "rename", "rmdir", "symlink", "truncate", "utime")
_CHANGE_EVENTS = {f"os.{name}" for name in _CHANGES} | {"sqlite3.connect"}
_UNSEEN_EVENTS = {"subprocess.Popen", "os.system", "socket.connect", "_thread.start_new_thread"}
_UNSEEN_EVENTS |= {"_thread.start_joinable_thread"}
_LISTING_EVENTS = {"os.listdir", "os.scandir"}
_EVENTS = {"open", *_LISTING_EVENTS, *_CHANGE_EVENTS, *_UNSEEN_EVENTS}


@contextmanager
def watching(is_own: Callable[[str], bool]) -> Iterator[Watch]:
    """Gather the looks taken inside, but for those at paths that are the run's own, such as its lock."""
    _listen()
    for name in looks.PATH_QUESTIONS:
        _wrap(os.path, name, _note_answer)
    for name in ("stat", "lstat", "access", "readlink"):
        _wrap(os, name, _note_status)
    token = looks.current.set(watch := Watch(is_own, time.time_ns() - cache.RACY_NS))
    try:
        yield watch
    finally:
        looks.current.reset(token)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (watch := active()) is None:
        return
    with aside():
        if sys._getframe(1).f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport")):
            return
        if event in _UNSEEN_EVENTS:
            watch.spoil(event)
        elif (path := _subject(watch, arguments[0], is_listed=event in _LISTING_EVENTS)) is None:
            return
        elif event in _CHANGE_EVENTS or (event == "open" and arguments[2] & _WRITING):
            watch.spoil(f"{path} was written")
        elif event == "open":
            _note_status(watch, "stat", path)
        elif event == "os.listdir":
            watch.note(("names", path), looks.ask("names", path))
        else:
            _note_entries(watch, path)


def _subject(watch: Watch, given: object, *, is_listed: bool = False) -> str | None:
    """The path that was looked at, if it counts."""
    path = os.fsdecode(given) if isinstance(given, str | bytes | os.PathLike) else ""
    if not os.path.isabs(path) or "\0" in path:
        watch.spoil(f"{given!r} is not a full path")
    return None if watch.spoiled or watch.is_own(os.path.join(path, looks.ANY) if is_listed else path) else path


def _note_entries(watch: Watch, folder: str) -> None:
    """Whoever lists a folder with `scandir` may ask for any entry's status, and through a symlink."""
    rows = []
    token = looks.current.set(watch)
    with suppress(OSError):
        rows = looks.watched_rows(folder)
    looks.current.reset(token)
    for name, mode, *_ in rows:
        if S_ISLNK(mode):
            _note_status(watch, "stat", os.path.join(folder, name))


def _note_status(watch: Watch, name: str, path: str) -> None:
    """It is asked before the run's own look, so that a change between the two shows later."""
    question = "stat" if name in ("stat", "access") else "lstat"
    answer = looks.ask(question, path)
    watch.note((question, path), answer, looks.last_change(answer) if isinstance(answer, tuple) else 0)


def _note_answer(watch: Watch, name: str, path: str) -> None:
    watch.note((name, path), looks.ask(name, path))


def _wrap(module: object, name: str, note: Callable[[Watch, str, str], None]) -> None:
    real = getattr(module, name)
    if hasattr(real, "is_watched"):
        return

    @functools.wraps(real)
    def watched(path: Any, *arguments: Any, **options: Any) -> Any:
        watch = looks.current.get()
        if watch is None or watch.spoiled:
            return real(path, *arguments, **options)
        token = looks.current.set(None)
        try:
            if subject := _subject(watch, path):
                note(watch, name if options.get("follow_symlinks", True) else "lstat", subject)
            return real(path, *arguments, **options)
        finally:
            looks.current.reset(token)

    vars(watched)["is_watched"] = True
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if real in abilities:
            abilities.add(watched)
    setattr(module, name, watched)


class Environment(Mapping[str, str]):
    """Variables, each of which is a look once it is read."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def __getitem__(self, name: str) -> str:
        if watch := active():
            watch.note(("variable", name), looks.variable(self._environ, name))
        return self._environ[name]

    def __iter__(self) -> Iterator[str]:
        if watch := active():
            watch.spoil("the whole environment was read")
        return iter(self._environ)

    def __len__(self) -> int:
        return len(self._environ)


def watched_clock(clock: Callable[[], float]) -> Callable[[], float]:
    """A run that asks the time has something that may fall due."""

    def now() -> float:
        if watch := active():
            watch.spoil("it asked the time")
        return clock()

    return now
