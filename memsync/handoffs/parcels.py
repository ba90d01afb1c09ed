"""A handoff's commits: each has a part of the text, and is checked before anything is decrypted."""

import gzip
import hmac
import os
import shutil
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from memsync.disk import atomic, state
from memsync.errors import DamagedError, MemsyncError, RemoteError
from memsync.handoffs.shelf import LIFETIME, Ref, Shelf
from memsync.reports import Problem
from memsync.store.commits import Commits
from memsync.store.encrypted.key import Key
from memsync.store.encrypted.outer import anonymous_commit, chain
from memsync.store.objects import BLOB, COMMIT, Objects
from memsync.store.trees import FILE_MODE

LARGEST_PART = 50_000_000  # Forges refuse files that are not much larger.
TOO_LARGE = "Ask Claude for a summary, start a new conversation with it, and hand that off."
_PART, _PIECE, _LEVEL, _GZIP = "part.age", 1 << 20, 1, 31
_AGAIN = "Run `memsync handoff --withdraw`, and hand it off again where it came from."


class Header(NamedTuple):
    """The first line of a part."""

    title: str = ""
    device: str = ""
    device_id: str = ""
    time: float = 0.0


class Parcel(NamedTuple):
    """A handoff that has passed its check."""

    ref: Ref
    commit: str
    header: Header
    text: bytearray


def compress(header: Header, text: memoryview) -> bytes:
    """A part, before it is encrypted. One that is too large is refused as soon as that is known."""
    compressor = zlib.compressobj(_LEVEL, wbits=_GZIP)
    part = bytearray(compressor.compress(state.dump(header) + b"\n"))
    for start in range(0, len(text), _PIECE):
        part += compressor.compress(text[start : start + _PIECE])
        if len(part) > LARGEST_PART:
            cause = f"compressed, it is more than the {LARGEST_PART // 10**6} MB that a handoff may send"
            raise MemsyncError("too-large", "the conversation", cause, TOO_LARGE)
    return bytes(part + compressor.flush())


class Parcels:
    """One project's handoffs, through a cache of their ciphertext. Close it after use."""

    def __init__(self, shelf: Shelf, key: Key, project: str) -> None:
        self._shelf, self._key, self._project, self._cache = shelf, key, project, shelf.device.cache
        self._folder = os.path.join(shelf.device.layout.handoffs, project)
        self._heads: dict[str, str] = dict(self._cache.get("handoffs", project) or {})  # By the names of their refs.
        self._open()
        self.problems: list[Problem] = []

    def _open(self) -> None:
        atomic.make_folder(os.path.join(self._folder, "objects", "pack"))
        self._commits = Commits(Objects(self._folder))

    def close(self) -> None:
        """Release the files."""
        self._cache.put("handoffs", self._project, self._heads)
        self._commits.objects.close()

    def __iter__(self) -> Iterator[Parcel]:
        """Each that waits, one at a time. One that cannot be used goes to `problems`."""
        live: dict[str, int] = {}
        for ref in (ref for ref in self._shelf.waiting if ref.project == self._project):
            try:
                if parcel := self._mending(ref):
                    live |= self._commits.objects_since(parcel.commit, [])
                    yield parcel
            except ValueError as error:
                self.problems.append(Problem("handoff", f"handoff {ref.name[-12:]}", str(error), _AGAIN))
        if live and not self.problems and not live.keys() >= set(self._heads.values()):
            self._commits.objects.keep_only(live)
            self._heads = {name: id for name, id in self._heads.items() if id in live}
            self._open()

    def _mending(self, ref: Ref) -> Parcel | None:
        """If there is damage, it may be the cache's."""
        try:
            return self._read(ref)
        except DamagedError:
            self._commits.objects.close()
            shutil.rmtree(self._folder)
            self._open()
        try:
            return self._read(ref)
        except DamagedError as error:
            raise ValueError(f"it is damaged: {error.problem.cause}") from error

    def _fetch(self, ref: Ref) -> str | None:
        self._heads = {name: id for name, id in self._heads.items() if self._commits.objects.find(id)}
        try:
            return self._heads.get(ref.name) or self._shelf.remote.fetch_ref(
                self._commits, ref.name, list(self._heads.values())
            )
        except RemoteError as error:
            if error.problem.kind not in ("remote-damaged", "remote-error"):
                raise
            raise ValueError(f"it is damaged: {error.problem.cause}") from error

    def _commit(self, tree: str, parent: str | None, ciphertext: bytes) -> bytes:
        tag = self._key.tag(f"handoff {self._project} {parent or ''}\n".encode() + ciphertext)
        return anonymous_commit(tree, parent, f"handoff {tag}")

    def _read(self, ref: Ref) -> Parcel | None:
        """Raises ValueError. None means that it has just been withdrawn or replaced."""
        if (head := self._fetch(ref)) is None:
            return None
        commits, parts = self._commits, []
        for commit in chain(commits, head):
            mode, id = commits.trees.entries(commit.tree).get(_PART, ("", ""))
            parts.append(commits.objects.read(id) if mode == FILE_MODE else b"")
            expected = self._commit(commit.tree, next(iter(commit.parents), None), parts[-1])
            if not hmac.compare_digest(expected, commits.objects.read(commit.id, COMMIT)):
                raise ValueError("it fails its check: it was altered, or made without the key")
        self._heads[ref.name], text, header = head, bytearray(), Header()
        try:
            while parts:
                line, _, rest = gzip.decompress(self._key.decrypt(parts.pop())).partition(b"\n")
                header = state.parse(line, Header)
                text += rest
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError("it is damaged: it cannot be decompressed") from error
        if self._shelf.device.now() - header.time > LIFETIME:  # The expiry in a ref's name is not under the tag.
            raise ValueError(f"it is more than {LIFETIME // 86400} days old")
        return Parcel(ref, head, header, text)

    def send(self, part: bytes, parent: str | None) -> None:
        """Encrypt a part, and leave it on the remote."""
        commits, ciphertext = self._commits, self._key.encrypt(part)
        tree = commits.trees.write_entries({(_PART,): (FILE_MODE, commits.objects.add(BLOB, ciphertext))})
        commit = commits.objects.add(COMMIT, self._commit(tree, parent, ciphertext))
        ref = self._shelf.add(self._project, commits, commit)
        commits.objects.flush()
        self._heads[ref.name] = commit
