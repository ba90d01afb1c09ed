"""Bases: what was last taken from a folder outside the store. They are not git objects: they may hold secrets."""

import hashlib
import os
from contextlib import suppress

from memsync.disk import atomic, state
from memsync.engine.session import Session
from memsync.notes.blob import Blob, Files


class Base:
    """The base of one source folder, for one recipient."""

    def __init__(self, session: Session, source: str, recipient: str) -> None:
        self._session, self._inode = session, None
        with suppress(OSError):
            self._inode = os.stat(source).st_ino
        self._source = source
        identity = f"{session.layout.shorten(source)}\0{recipient}".encode(errors="surrogatepass")
        self.path = os.path.join(session.layout.local, "bases", f"{hashlib.sha256(identity).hexdigest()[:24]}.json")

    def exists(self) -> bool:
        """Whether anything is recorded."""
        return os.path.exists(self.path)

    def load(self, now: Files) -> dict[str, Blob]:
        """The base, given the folder's present files. Of a folder made anew, only what is unchanged counts."""
        record = state.load(self.path)
        files = {path: Blob.of(text.encode("latin-1")) for path, text in record.get("files", {}).items()}
        same_folder = record.get("inode") == self._inode
        return {path: blob for path, blob in files.items() if same_folder or now.get(path) == blob}

    def save(self, files: Files) -> None:
        """Record what the folder and the store now have in common."""
        if self._session.writable:
            texts = {path: blob.data.decode("latin-1") for path, blob in files.items()}
            with suppress(OSError):  # The folder may only just have been made.
                self._inode = os.stat(self._source).st_ino
            state.save(self.path, {"inode": self._inode, "files": texts})

    def forget(self) -> None:
        """Empty the base."""
        if self._session.writable:
            atomic.remove(self.path)
