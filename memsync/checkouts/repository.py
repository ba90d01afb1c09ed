"""What a project's own git and npm say about it, and the one thing that memsync tells git."""

import hashlib
import io
import os
import re
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import count, islice
from typing import TYPE_CHECKING, cast

from memsync import programs
from memsync.checkouts.roots import common_dir, git_dir
from memsync.disk import atomic
from memsync.disk.state import NOTHING
from memsync.keys.meta import parse_record

if TYPE_CHECKING:
    from dulwich.ignore import IgnoreFilter
    from dulwich.objects import ObjectID

_FIRST_PARENT = re.compile(rb"tree [0-9a-f]+\nparent ([0-9a-f]+)\n")
_EXCLUDE_NOTE = b"# memsync: this file holds the pointer to Claude Code's memory\n"


def root_commit(git_dir: str, limit: int | None = None) -> str | None:
    """The first commit, by first parents from `HEAD`. It is "" where there is none to find, as in a shallow clone.

    None means that `limit` commits did not reach it.
    """
    from dulwich.repo import Repo

    # dulwich has no one class for what it finds wrong with a repository.
    with suppress(Exception), Repo(git_dir, bare=True) as repository:
        if repository.get_shallow():
            return ""
        commit = repository.head()
        for _ in islice(count(), limit):
            parent = _FIRST_PARENT.match(repository.object_store.get_raw(commit)[1])
            if parent is None:
                return commit.decode()
            commit = cast("ObjectID", parent[1])
        return None
    return ""


def is_tracked(directory: str, path: str, environ: Mapping[str, str] = NOTHING) -> bool:
    """Whether the checkout's index has a path. In doubt it does: a tracked file must not be changed.

    Git is asked if it is on the PATH of `environ`.
    """
    own = git_dir(directory)
    if own is None:
        return False
    name = path.encode(errors="surrogateescape")
    files = (file for file in atomic.names_in(own) if file == "index" or file.startswith("sharedindex."))
    indexes = (atomic.read(os.path.join(own, file)) or b"" for file in files)
    # Version 4 shortens paths. In the others a search spares parsing a large index.
    likely = [index for index in indexes if index[4:8] == b"\0\0\0\4" or name + b"\0" in index]
    if not likely:
        return False
    command = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z", "--", path]
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE")
    answer = programs.run(
        command, {key: value for key, value in environ.items() if key not in elsewhere}, cwd=directory
    )
    if answer.code == 0:
        return bool(answer.output)
    return any(_may_list(index, name) for index in likely)


def _may_list(index: bytes, name: bytes) -> bool:
    """Without git. dulwich reads only SHA-1, and makes nonsense of any other index without a word."""
    from dulwich.index import UnsupportedIndexFormat, read_index

    if index[-20:] != hashlib.sha1(index[:-20], usedforsecurity=False).digest() and not index.endswith(bytes(20)):
        return True
    try:
        return index.endswith(bytes(32)) or any(entry.name == name for entry in read_index(io.BytesIO(index)))
    except (ValueError, AssertionError, struct.error, UnsupportedIndexFormat):
        return True


def set_excluded(directory: str, path: str, excluded: bool, note: bytes = _EXCLUDE_NOTE) -> None:
    """Add a path to `.git/info/exclude`, or take away the lines that were added."""
    common = common_dir(directory)
    if common is None or not os.path.exists(os.path.join(common, "HEAD")):
        return
    pattern = os.fsencode("/" + re.sub(r"[][*?\\]", r"\\\g<0>", path))
    ours = note + pattern + b"\n"

    def add(old: bytes | None) -> bytes | None:
        text = old or b""
        if {pattern, pattern[1:], b"**" + pattern} & set(text.splitlines()):
            return old
        return text + (b"\n" if text[-1:] not in (b"", b"\n") else b"") + ours

    def take_away(old: bytes | None) -> bytes | None:
        return old and old.replace(ours, b"")

    atomic.edit(os.path.join(common, "info", "exclude"), add if excluded else take_away)


def hand_over(directory: str, settings: str) -> None:
    """Give a checkout's owner the settings file and the excludes that root has just written, with their folders."""
    if sys.platform == "win32" or os.geteuid() != 0 or (owner := os.stat(directory)).st_uid == 0:
        return
    common = common_dir(directory)
    for file in (settings, *([os.path.join(common, "info", "exclude")] if common else [])):
        for path in (file, os.path.dirname(file)):
            # A link could lead to files that are rightly root's. Some shared folders have no owners to set.
            with suppress(OSError):
                if os.path.realpath(path) == path and os.lstat(path).st_uid == 0:
                    os.lchown(path, owner.st_uid, owner.st_gid)


def npm_ships(directory: str, path: str) -> bool:
    """Whether `npm pack` in a directory takes the file at a relative path."""
    package = parse_record(atomic.read_limited(os.path.join(directory, "package.json")) or b"")
    if not package or package.get("private") is True or "name" not in package:
        return False
    if isinstance(listed := package.get("files"), list):
        return _matches("\n".join(str(entry).removeprefix("./") for entry in listed).encode(errors="replace"), path)
    rules = (atomic.read_limited(os.path.join(directory, name)) for name in (".npmignore", ".gitignore"))
    return not _matches(next((text for text in rules if text is not None), b""), path)


def _matches(patterns: bytes, path: str) -> bool:
    return bool(ignore_filter(patterns).is_ignored(path))


def ignore_filter(patterns: bytes) -> "IgnoreFilter":
    """The patterns of a `.gitignore`. It may be saved as UTF-16, and come from a disk without case."""
    from dulwich.ignore import IgnoreFilter, read_ignore_patterns

    text = patterns.decode("utf-16" if patterns[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    return IgnoreFilter(read_ignore_patterns(io.BytesIO(text.replace("\0", "").encode())), ignorecase=True)
