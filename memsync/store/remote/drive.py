"""A remote that is a bare repository on a drive."""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import unquote

from memsync.checkouts.roots import is_bare, is_checkout
from memsync.disk import atomic
from memsync.errors import BusyError, DamagedError, MemsyncError, RemoteError, RemoteMovedError, describe
from memsync.layout import is_within
from memsync.store import refs
from memsync.store.remote.gitconfig import read_git_settings
from memsync.store.remote.interface import Tip, default_branch
from memsync.store.sharing import PRIVATE, Sharing

if TYPE_CHECKING:
    from memsync.store.commits import Commits
    from memsync.store.objects import Objects

# The extensions that change nothing that is read or written here: any value of these, or the value given.
_HARMLESS = ("noop", "worktreeconfig", "relativeworktrees")
_UNDERSTOOD = {"objectformat": "sha1", "refstorage": "files"}
# Failures that plugging the drive in again will not cure.
_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
_MOUNT_POINTS = r"/|/Volumes|/mnt|/net|(?:/run)?/media(?:/[^/]+)?"
_NEW_REPOSITORY = "Make one with `git init --bare`, then run `memsync remote PATH`."


def _is_mounted(folder: str) -> bool:
    """Whether a folder is in use. A mount point with no drive is empty, and the system's own may hold others."""
    if re.fullmatch(_MOUNT_POINTS, folder):
        return False
    return os.path.ismount(folder) or bool(atomic.names_in(folder))


class DriveRemote:
    """It is read and written directly, with the same care as the store. Its hooks are not run."""

    def __init__(self, url: str, crashed: Callable[[], bool]) -> None:
        self._path, self._crashed, self._sharing = url, crashed, PRIVATE
        self.listed: Collection[str] | None = None
        if url.startswith("file://"):
            path = unquote(url.removeprefix("file://").removeprefix("localhost"))
            if os.name == "nt":  # A drive's letter, or else a server's name.
                path = path.lstrip("/") if re.match("/?[A-Za-z]:", path) else f"//{path.lstrip('/')}"
            self._path = os.path.normpath(path)
        if not os.path.exists(self._path) and is_bare(f"{self._path}.git"):
            self._path += ".git"

    def is_public(self, *, ask_forge: bool) -> bool | None:
        """See `PlainRemote.is_public`."""
        return None

    def connect_early(self, *, to_send: bool, may_prompt: bool = False) -> None:
        """There is nothing to connect."""

    def close(self) -> None:
        """Nothing stays open."""

    def _failure(self, kind: str, cause: str, remedy: str) -> RemoteError:
        return RemoteError(kind, f"remote {self._path}", cause, remedy)

    def _check_place(self) -> None:
        if is_checkout(self._path) or os.path.basename(self._path) == ".git":
            raise self._failure("not-a-store", "it is a working folder, not one to sync through", _NEW_REPOSITORY)
        if is_bare(self._path):
            return
        cause = "there is no git repository there"
        if os.path.isfile(self._path) or any(not name.startswith(".") for name in atomic.names_in(self._path)):
            raise self._failure("no-repository", cause, _NEW_REPOSITORY)
        if _is_mounted(os.path.dirname(self._path)) and not os.path.isdir(self._path):
            remedy = "If it has moved, run `memsync remote PATH`. If not, make it with `git init --bare`."
            raise self._failure("no-repository", "there is no such folder", remedy)
        remedy = "Mount its drive or make it with `git init --bare`, then run `memsync sync`."
        raise self._failure("offline", cause, remedy)

    def _read_config(self) -> None:
        try:
            settings = read_git_settings(os.path.join(self._path, "config"), about=b"sharedrepository|extensions")
        except ValueError:
            raise DamagedError(self._path, "its config file is malformed") from None
        for section, _, key, value in settings:
            if (section, key) == ("core", "sharedrepository"):
                self._sharing = Sharing(value)
            elif section == "extensions" and key not in _HARMLESS and _UNDERSTOOD.get(key) != value.lower():
                cause = f"memsync cannot use a repository with extensions.{key} = {value}"
                remedy = "Make one with `git init --bare`, in git's usual format, then run `memsync remote PATH`."
                raise self._failure("remote-format", cause, remedy)

    @contextmanager
    def _opened(self, store: "Objects") -> Iterator["Objects"]:
        """The remote's objects. A failure of the store's own passes through as it is."""
        from memsync.store.objects import Objects

        try:
            self._check_place()
            self._read_config()
            with closing(Objects(self._path, self._sharing)) as objects:
                yield objects
        except OSError as error:
            if is_within(str(error.filename), store.folder):
                raise
            if error.errno in _LASTING:
                remedy = "See that its drive has room and that you may write there, then run `memsync sync`."
                raise self._failure("remote-disk", describe(error), remedy) from error
            raise self._failure("offline", describe(error), "Check its drive, then run `memsync sync`.") from error
        except BusyError as error:
            raise self._failure("busy", f"{error.problem.subject} is in the way", error.problem.remedy) from error
        except DamagedError as error:
            if not is_within(error.problem.subject, self._path):
                raise
            remedy = "Replace it with an empty bare repository; `memsync sync` then fills it again."
            raise self._failure("remote-damaged", error.problem.cause, remedy) from error

    def _tip(self) -> Tip:
        self.listed = refs.ref_names(self._path)
        branches = [name for name in self.listed if name.startswith("refs/heads/")]
        branch = default_branch(refs.current_branch(self._path), branches)
        # It becomes a path, and the remote must not choose where memsync writes.
        if not branch.startswith("refs/heads/") or re.search(r"/\.|//|[\\:\x00-\x20]|/$", branch):
            raise DamagedError(self._path, "its HEAD does not name a branch")
        if self._crashed():  # Its lock would hold up the other devices, even if this round has nothing to send.
            refs.wait_for_lock(os.path.join(self._path, f"{branch}.lock"), crashed=True)
        return Tip(branch, refs.read_ref(self._path, branch))

    def refs(self) -> dict[str, str]:
        """See `PlainRemote.refs`."""
        with suppress(OSError, DamagedError):
            return {name: refs.read_ref(self._path, name) or "" for name in refs.ref_names(self._path)}
        return {}

    def is_at(self, tip: Tip) -> bool:
        """See `PlainRemote.is_at`. A round names whatever is wrong."""
        with suppress(OSError, MemsyncError):
            self._check_place()
            return self._tip() == tip
        return False

    def look(self, store: "Objects") -> Tip:
        """Where the remote is now. Unlike a server, a drive can be asked at no cost."""
        with self._opened(store):
            return self._tip()

    def fetch(self, commits: "Commits", known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        return self._fetch(commits, known, keep, self._tip)

    def fetch_ref(self, commits: "Commits", name: str, known: Collection[str]) -> str | None:
        """See `PlainRemote.fetch_ref`."""
        return self._fetch(commits, known, True, lambda: Tip(name, refs.read_ref(self._path, name))).head

    def change_refs(self, commits: "Commits", changes: Mapping[str, str | None]) -> None:
        """See `PlainRemote.change_refs`."""
        with self._opened(commits.objects) as objects:
            for name, head in changes.items():
                if head is None:
                    refs.delete_ref(self._path, name, crashed=self._crashed(), sharing=self._sharing)
                else:
                    known = [commit.id for commit in commits.walk(head) if objects.find(commit.id)]
                    objects.copy(commits.objects, commits.objects_since(head, known))
                    refs.move_ref(self._path, name, None, head, crashed=self._crashed(), sharing=self._sharing)

    def _fetch(self, commits: "Commits", known: Collection[str], keep: bool, find_tip: Callable[[], Tip]) -> Tip:
        from memsync.store.commits import Commits

        with self._opened(commits.objects) as objects:
            tip = find_tip()
            if tip.head and tip.head not in known and not commits.objects.find(tip.head):
                commits.copy_from(Commits(objects), tip.head, known, keep=keep)
        return tip

    def push(self, commits: "Commits", expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        with self._opened(commits.objects) as objects:
            if self._tip() != expected:
                raise RemoteMovedError(self._path)
            if head != expected.head:
                objects.copy(commits.objects, commits.objects_since(head, [expected.head]))
                if not refs.move_ref(self._path, *expected, head, crashed=self._crashed(), sharing=self._sharing):
                    raise RemoteMovedError(self._path)
