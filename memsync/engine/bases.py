"""Bases: what was last taken from a folder outside the store. They are not git objects: they may hold secrets."""

import hashlib
import os
from contextlib import suppress

from memsync.disk import atomic, state
from memsync.engine.session import Session
from memsync.notes.blob import Blob, Files


class Base:
    """The base of one source folder, for one recipient.

    A sweep proposes the next base, merges, and then confirms. So one that was killed can be done again with
    the same text, whatever the source holds by then.
    """

    def __init__(self, session: Session, source: str, recipient: str) -> None:
        self._session, self._source = session, source
        self._inode = self._current_inode()
        identity = f"{session.layout.shorten(source)}\0{recipient}".encode(errors="surrogatepass")
        stem = os.path.join(session.layout.local, "bases", hashlib.sha256(identity).hexdigest()[:24])
        self.path, self._proposal = f"{stem}.json", f"{stem}.next.json"

    def _current_inode(self) -> int | None:
        with suppress(OSError):
            return os.stat(self._source).st_ino
        return None

    def exists(self) -> bool:
        """Whether anything is recorded."""
        return os.path.exists(self.path)

    def stamp(self) -> tuple[int, ...] | None:
        """Changes with the record. Whatever is cached about a source must include it."""
        with suppress(OSError):
            status = os.stat(self.path)
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    def _read(self, path: str, now: Files) -> dict[str, Blob]:
        record = state.load(path)
        files = {name: Blob.of(text.encode("latin-1")) for name, text in record.get("files", {}).items()}
        same_folder = record.get("inode") == self._inode
        return {name: blob for name, blob in files.items() if same_folder or now.get(name) == blob}

    def load(self, now: Files) -> dict[str, Blob]:
        """The base, given the folder's present files. Of a folder made anew, only what is unchanged counts."""
        return self._read(self.path, now)

    def proposed(self, now: Files) -> dict[str, Blob]:
        """What a sweep that was killed was merging in."""
        return self._read(self._proposal, now)

    def propose(self, files: Files) -> None:
        """Record what is about to be merged in."""
        if self._session.writable:
            self._inode = self._current_inode()
            texts = {name: blob.data.decode("latin-1") for name, blob in files.items()}
            state.save(self._proposal, {"inode": self._inode, "files": texts})

    def confirm(self) -> None:
        """Make the proposal the base."""
        if self._session.writable:
            atomic.replace(self._proposal, self.path)

    def save(self, files: Files) -> None:
        """Record what the folder and the store now have in common."""
        self.propose(files)
        self.confirm()

    def forget(self) -> None:
        """Empty the base."""
        if self._session.writable:
            atomic.remove(self._proposal)
            atomic.remove(self.path)
