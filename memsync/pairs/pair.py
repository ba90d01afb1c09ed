"""A pair: a folder outside the store, a folder inside it, and the base that both last had."""

import os
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, Protocol

from memsync.disk.scan import Scan
from memsync.disk.state import NOTHING
from memsync.notes.blob import Blob, Files, ancestors
from memsync.notes.kinds import NOTES, FolderKind


class Outward(Enum):
    """How changes inside are given out. Only a pair that merges takes changes in, under the deletion guard."""

    MERGE = "merge"
    REPLACE = "replace"  # An edit outside is saved in `backups/`, and then replaced.


class View:
    """How the inside's files look outside. This one shows them as they are."""

    # Whether `take_change` needs the inside's files.
    translates = False

    def show(self, inside: Files) -> Files:
        """The files that the outside should have."""
        return inside

    def take_change(self, inside: Files, before: Files, after: Files) -> tuple[Files, Files]:
        """The reverse of `show`: both ends of a change outside, in the form that the inside keeps."""
        return before, after

    def is_unedited(self, shown: Blob, found: Blob) -> bool:
        """Whether a file is still what was shown, but for what programs do to it."""
        return shown == found

    def strays(self, base: Files, outside: Files) -> dict[str, str]:
        """The new files outside that are not to be taken in, each with the reason."""
        return {}

    def left_alone(self, outside: Scan) -> dict[str, str]:
        """The files and folders outside that are to count as unread, each with the reason."""
        return {}


class Packing(Protocol):
    """An outside that is a part of one file: how the pair's files lie in it. None stands for no file."""

    @property
    def name(self) -> str:
        """The file's name."""

    def unpack(self, data: bytes | None) -> Files:
        """The pair's files. Raises ValueError with the cause, for a file that must be left as it is."""

    def pack(self, data: bytes | None, files: Files) -> bytes | None:
        """The file with these in it, and all else as it was."""


class Kind(NamedTuple):
    """What sort of folders a pair has."""

    # Whether subfolders belong to it.
    deep: bool = True
    # Whether Claude Code keeps the outside. Links, large files and odd names, which never sync, are then copied across.
    # And one that has none of its notes left has started again: what it lacks was never deleted.
    is_native: bool = False
    # Whether the outside is one of many in a folder, such as one subagent's. If only it is gone, it was deleted.
    is_one_of_many: bool = False
    # Whether history may lack what the outside shows, so that even an unedited file is saved before it is replaced.
    is_last_copy: bool = False
    # That of the folder in the store. Its `within` limits only the outside.
    folder: FolderKind = NOTES


class Pair(NamedTuple):
    """Both folders are full paths. `outside` and `id` together name the base."""

    id: str
    outside: str
    inside: str
    outward: Outward = Outward.MERGE
    view: View = View()
    kind: Kind = Kind()
    packing: Packing | None = None

    @property
    def whole(self) -> str:
        """The folder or the file that is its outside."""
        return os.path.join(self.outside, self.packing.name) if self.packing else self.outside

    @property
    def inside_kind(self) -> FolderKind:
        """The kind with which to scan and change its inside."""
        return self.kind.folder._replace(within=None)


class Pairing:
    """A feature that keeps something outside the store in step. Whatever goes wrong with it holds back only it."""

    def take_in(self) -> None:
        """Bring what changed outside into the store's folders."""

    def take_in_late(self) -> None:
        """The same, for what had to wait until the remote was heard and the projects had their keys."""

    def give_out(self) -> None:
        """Bring what is outside up to the store."""


class Side(NamedTuple):
    """One folder's files. `unread` gives the reason for each path that cannot be told, and so counts as unchanged."""

    files: Files
    unread: Mapping[str, str] = NOTHING

    def hidden(self, path: str) -> str | None:
        """Why a path, or a folder on the way to it, cannot be told."""
        if not self.unread:
            return None
        return next((self.unread[part] for part in (path, *ancestors(path), "") if part in self.unread), None)
