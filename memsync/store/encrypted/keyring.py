"""A device's keys, and what it has been told to do with them. No key is ever deleted."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from memsync.disk.disk import Disk
from memsync.disk.state import ObjectId, StateFile
from memsync.errors import RemoteError
from memsync.layout import Layout
from memsync.store.encrypted.key import GIVE_KEY, Key
from memsync.store.layout import KEY_FILE

_PRIVATE = 0o600


class Encryption(NamedTuple):
    """`local/encryption.json`. A remote is named by the digest of its address."""

    # The remote that was last found to be encrypted with our key.
    verified: str = ""
    # The plain remote that `encrypt` is to merge and replace.
    converting: str = ""
    # The outer head that `encrypt --repair` is to replace.
    condemned: ObjectId | None = None
    # The id of a key that was made here, until another device is seen to use it.
    only_here: str = ""


class Keyring:
    """`local/key` is the key. `local/key.next` replaces it once the remote is seen to be encrypted with that."""

    def __init__(self, layout: Layout, disk: Disk, environ: Mapping[str, str]) -> None:
        self._layout, self._disk, self._offer = layout, disk, environ.get("MEMSYNC_KEY", "").strip()
        self.path = os.path.join(layout.local, KEY_FILE)
        self._next_path = f"{self.path}.next"
        self.state = StateFile(disk, os.path.join(layout.local, "encryption.json"), Encryption)

    def _read(self, path: str) -> Key | None:
        data = self._disk.read(path)
        return None if data is None else Key.parse(data.decode(errors="replace"), self._layout.shorten(path))

    @cached_property
    def offered(self) -> Key | None:
        """The key in MEMSYNC_KEY, unless this device has given that one up."""
        key = Key.parse(self._offer, "MEMSYNC_KEY") if self._offer else None
        return None if key is None or self.has_retired(key.id) else key

    @property
    def current(self) -> Key | None:
        """The key, if this device has one."""
        return self._read(self.path) or self.offered

    @property
    def next(self) -> Key | None:
        """The key that an unfinished `encrypt --new-key` is changing to."""
        return self._read(self._next_path)

    @property
    def is_changing(self) -> bool:
        """Whether there is a next key."""
        return self._disk.read(self._next_path) is not None

    def for_writing(self) -> Key:
        """The key that the next push uses."""
        if key := self.next or self.current:
            return key
        raise RemoteError("no-key", "the remote", "it is encrypted, and this device does not have the key", GIVE_KEY)

    def for_reading(self) -> list[Key]:
        """The keys that the remote may be encrypted with. Only the first has to be well formed."""
        keys: list[Key | None] = [self.for_writing()]
        with suppress(RemoteError):
            keys.append(self.current)
            keys.append(self.offered)
        return [key for key in keys if key]

    def _retired_path(self, id: str) -> str:
        return os.path.join(self._layout.local, "old-keys", id[:16])

    def has_retired(self, id: str) -> bool:
        """Whether this device once had a key, and has replaced it."""
        return self._disk.read(self._retired_path(id)) is not None

    def _retire(self, path: str, successor: Key) -> None:
        data = self._disk.read(path)
        if data is None:
            return
        try:
            id = Key.parse(data.decode(errors="replace"), path).id
        except RemoteError:  # A person may yet mend it.
            id = hashlib.sha256(data).hexdigest()
        if id != successor.id:
            self._disk.write(self._retired_path(id), data, _PRIVATE)

    def use(self, key: Key) -> None:
        """Make a key the current one, and end any change of key."""
        data = f"{key.secret}\n".encode()
        if self._disk.read(self.path) != data:
            self._retire(self.path, key)
            self._disk.write(self.path, data, _PRIVATE)
        if self.is_changing:
            self._retire(self._next_path, key)
            self._disk.remove(self._next_path)

    def make(self, *, as_next: bool) -> None:
        """Generate a key. It is on the disk before anything is encrypted with it."""
        key = Key.generate()
        self.state.update(only_here=key.id)
        self._disk.write(self._next_path if as_next else self.path, f"{key.secret}\n".encode(), _PRIVATE)
