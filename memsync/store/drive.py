"""A remote that is a bare repository on a drive."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from memsync.checkouts.roots import is_bare, is_checkout
from memsync.errors import BusyError, DamagedError, RemoteError, RemoteMovedError, describe
from memsync.store import refs
from memsync.store.commits import Commits
from memsync.store.objects import Objects
from memsync.store.remote import Tip, default_branch


class DriveRemote:
    """It is read and written directly, with the same care as the store."""

    def __init__(self, url: str, *, crashed: bool) -> None:
        self._path, self._crashed = url, crashed
        if url.startswith("file://"):
            from urllib.parse import urlsplit
            from urllib.request import url2pathname

            self._path = url2pathname(urlsplit(url).path)

    def _failure(self, kind: str, cause: str, remedy: str) -> RemoteError:
        return RemoteError(kind, f"remote {self._path}", cause, remedy)

    @contextmanager
    def _opened(self) -> Iterator[Objects]:
        if is_checkout(self._path) or os.path.basename(self._path) == ".git":
            cause = "it is a checkout, not a bare repository"
            raise self._failure(
                "not-a-store", cause, "Make one with `git init --bare`, then run `memsync remote PATH`."
            )
        if not is_bare(self._path):
            remedy = "Mount its drive or make it with `git init --bare`, then run `memsync sync`."
            raise self._failure("offline", "there is no git repository there", remedy)
        objects = Objects(self._path)
        try:
            yield objects
        except OSError as error:
            raise self._failure("offline", describe(error), "Check its drive, then run `memsync sync`.") from error
        except BusyError as error:
            raise self._failure("busy", f"{error.problem.subject} is in the way", error.problem.remedy) from error
        except DamagedError as error:
            if not error.problem.subject.startswith(os.path.join(self._path, "")):
                raise
            remedy = "Replace it with an empty bare repository; `memsync sync` then fills it again."
            raise self._failure("remote-damaged", error.problem.cause, remedy) from error
        finally:
            objects.close()

    def _tip(self) -> Tip:
        branches = [name for name in refs.ref_names(self._path) if name.startswith("refs/heads/")]
        branch = default_branch(refs.current_branch(self._path), branches)
        return Tip(branch, refs.read_ref(self._path, branch))

    def fetch(self, commits: Commits, known: Collection[str], *, keep: bool) -> Tip:
        """See `Remote.fetch`."""
        with self._opened() as objects:
            tip = self._tip()
            if tip.head and tip.head not in known and not commits.objects.find(tip.head):
                shared = [id for id in known if objects.find(id)]
                _copy(Commits(objects), tip.head, shared, commits.objects)
        if keep:
            commits.objects.flush()
        return tip

    def push(self, commits: Commits, expected: Tip, head: str) -> None:
        """See `Remote.push`."""
        with self._opened() as objects:
            if self._tip() != expected:
                raise RemoteMovedError(self._path)
            if head != expected.head:
                _copy(commits, head, [expected.head], objects)
                objects.flush()
                if not refs.move_ref(self._path, expected.branch, expected.head, head, crashed=self._crashed):
                    raise RemoteMovedError(self._path)


def _copy(source: Commits, head: str, shared: Collection[str | None], target: Objects) -> None:
    for id, kind, data in source.objects.each(source.objects_since(head, shared)):
        target.add(kind, data, id)
