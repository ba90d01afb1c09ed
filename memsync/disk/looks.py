"""What a run has looked at, and what it saw. While every look has the same answer, the run would go the same way.

`watching` gathers the looks. This module has what is asked again later, and imports little.
"""

import marshal
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

# An entry's name, mode, size, mtime, ctime and inode.
Row = tuple[str, int, int, int, int, int]
# A question's name and its subject, which is nearly always a path.
Look = tuple[str, str]
ANY = "*"  # Stands for the entries of a folder that is listed.
_BY_DESCRIPTOR = os.scandir in os.supports_fd


class Watch:
    """The looks of one run. Once it is `spoiled`, they do not tell all that the run depended on."""

    def __init__(self, is_own: Callable[[str], bool], recent_ns: int) -> None:
        self.is_own, self.recent_ns = is_own, recent_ns
        self.answers: dict[Look, object] = {}
        self.changed_ns: dict[Look, int] = {}
        self.spoiled = ""

    def note(self, look: Look, answer: object, changed_ns: int = 0) -> None:
        """`changed_ns` is the newest timestamp that the answer rests on."""
        if changed_ns > self.recent_ns:
            self.spoil(f"{look[1]} changed too lately for its timestamps to vouch for it")
        elif self.answers.setdefault(look, answer) != answer:
            self.spoil(f"{look[1]} changed meanwhile")
        self.changed_ns[look] = changed_ns

    def to_ask_again(self) -> list[tuple[Look, Any]]:
        """The most lately changed come first, as the likeliest to change again.

        A file that is found says that its folders are there, so those are left out.
        """
        found = (path for (question, path), answer in self.answers.items() if _is_found(question, answer))
        folders = {folder for path in map(os.path.dirname, found) for folder in (path, os.path.dirname(path))}
        implied = {(question, folder) for folder in folders for question in ("exists", "isdir")}
        needed = [(look, answer) for look, answer in self.answers.items() if not (look in implied and answer is True)]
        return sorted(needed, key=lambda item: -self.changed_ns[item[0]])

    def spoil(self, why: str) -> None:
        """Give up. The rest of the run pays nothing for being watched."""
        self.spoiled = self.spoiled or why


def _is_found(question: str, answer: Any) -> bool:
    """Whether a look can have the same answer only while its file is there."""
    if question in _QUESTIONS or question == "variable":
        return question == "stat" and type(answer) is tuple
    return type(answer[0]) is tuple  # It is `summarised`, and that is the file's stamp.


current: ContextVar[Watch | None] = ContextVar("watch", default=None)
# Watching wraps functions of `os` for good, so only a program that has the process to itself may turn it on.
may_watch = False


def active() -> Watch | None:
    """The watch that wants to hear of a look."""
    watch = current.get()
    return watch if watch and not watch.spoiled else None


@contextmanager
def aside() -> Iterator[None]:
    """Around work that cannot change what the run does, or that is asked again in another way."""
    token = current.set(None)
    try:
        yield
    finally:
        current.reset(token)


def rows_of(directory: str) -> list[Row]:
    """This loop is most of a quiet round, so it does no more than it must."""
    handle = os.open(directory, os.O_RDONLY | os.O_DIRECTORY) if _BY_DESCRIPTOR else directory
    rows = []
    try:
        with os.scandir(handle) as entries:
            for entry in entries:
                try:
                    s = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                rows.append((entry.name, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino))
    finally:
        if isinstance(handle, int):
            os.close(handle)
    return rows


def _packed(rows: list[Row]) -> bytes:
    return marshal.dumps(rows, 2)  # In this version, equal values give equal bytes.


def watched_rows(directory: str) -> list[Row]:
    """A folder's entries, each with what changes when it does."""
    watch = active()
    if watch is None or watch.is_own(os.path.join(directory, ANY)):
        return rows_of(directory)
    try:
        with aside():
            rows = rows_of(directory)
    except OSError as error:
        watch.note(("rows", directory), error.errno)
        raise
    watch.note(("rows", directory), _packed(rows), max(map(last_change, rows), default=0))
    return rows


def last_change(status: tuple[Any, ...]) -> int:
    """When a row's or a stamp's file last changed. An mtime may be set ahead, but only Windows has nothing better."""
    mtime, ctime = status[-3:-1]
    return int(max(mtime, ctime) if os.name == "nt" else ctime)


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """The answer to `stat`."""
    return (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def variable(environ: Mapping[str, str], name: str) -> bytes | None:
    """The answer for a variable, which may be a secret."""
    import hashlib

    return hashlib.sha256(environ[name].encode(errors="surrogatepass")).digest() if name in environ else None


PATH_QUESTIONS = ("exists", "lexists", "isdir", "isfile", "islink", "realpath")
_QUESTIONS: dict[str, Callable[[str], object]] = {
    "rows": lambda path: _packed(rows_of(path)),
    "names": lambda path: sorted(os.listdir(path)),
    "stat": lambda path: stamp(os.stat(path)),
    "lstat": lambda path: stamp(os.lstat(path)),
    **{name: getattr(os.path, name) for name in PATH_QUESTIONS},
}


def ask(question: str, path: str) -> object:
    """A question's answer now, or the number of the error that it meets."""
    try:
        return _QUESTIONS[question](path)
    except OSError as error:
        return error.errno


def summarised(path: str, compute: Callable[[str], object], cached: Callable[[], Any] | None = None) -> Any:
    """What `compute` makes of a file, which `cached` may know. Only that counts: some files are rewritten all day."""
    value = cached or partial(compute, path)
    if (watch := active()) is None:
        return value()
    name = f"{getattr(compute, '__module__', '')}:{getattr(compute, '__qualname__', '<')}"
    if not (name.startswith("memsync.") and name.partition(":")[2].isidentifier()):
        return value()
    try:
        with aside():
            before, found = ask("stat", path), value()
    except OSError:
        watch.spoil(f"{path} cannot be read")
        raise
    is_settled = not isinstance(before, tuple) or last_change(before) <= watch.recent_ns
    watch.note((name, path), (before if is_settled else None, found))
    return found


def still_holds(look: Look, answer: Any, environ: Mapping[str, str]) -> bool:
    """Whether a look has the same answer now."""
    question, subject = look
    if question in _QUESTIONS:
        return bool(ask(question, subject) == answer)
    if question == "variable":
        return bool(variable(environ, subject) == answer)
    if ask("stat", subject) == answer[0]:
        return True
    module, _, name = question.partition(":")
    return bool(os.path.exists(subject) and getattr(__import__(module, fromlist=[name]), name)(subject) == answer[1])
