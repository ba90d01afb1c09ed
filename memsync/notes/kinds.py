"""The kinds of folder: whether one has an index, whether it may hold programs, and how its files merge."""

from typing import NamedTuple

from memsync.notes.blob import MAX_FILE_BYTES, Files
from memsync.notes.folder import MergedFolder, merge_folder, without_others
from memsync.notes.guard import MANY_NOTES, is_mass_deletion, vanished_files

MAX_UNIT_BYTES = 50 << 20


class FolderKind(NamedTuple):
    """The default is a folder of notes."""

    has_index: bool = True
    # Whether executable bits and dot-files belong to it, and what package managers install does not.
    has_programs: bool = False
    # Whether each subfolder is one unit. Otherwise each file is.
    has_packages: bool = False
    # Whether each file is the value of one setting.
    has_values: bool = False
    # In a folder that has much else, the only names at its top that are looked at.
    within: tuple[str, ...] | None = None

    @property
    def largest_file(self) -> int:
        """In bytes."""
        return MAX_UNIT_BYTES if self.has_programs else MAX_FILE_BYTES

    def unit_of(self, path: str) -> str:
        """The unit that a file is part of."""
        return path.partition("/")[0] if self.has_packages else path

    def merge(self, base: Files, ours: Files, theirs: Files, *, again: bool = False) -> MergedFolder:
        """Unite two versions of a folder. For `again`, see `union.merge`."""
        if self.has_index:
            return merge_folder(base, ours, theirs, again=again)
        from memsync.notes.setup_merge import merge_setup  # Only a device that carries a set-up needs it.

        return merge_setup(base, ours, theirs, values=self.has_values, again=again)

    def indexed(self, files: Files, earlier: list[Files]) -> Files:
        """A folder with its index in step, given its earlier versions."""
        if not self.has_index:
            return files
        from memsync.notes.index import reconcile_index  # A command that only reads, such as `search`, never needs it.

        return reconcile_index(files, earlier)

    def is_mass_deletion(self, before: Files, after: Files) -> bool:
        """Whether so much has vanished that the deletion guard holds it."""
        if self.has_index:
            return is_mass_deletion(before, after)
        before, after = without_others(before), without_others(after)
        remaining = {self.unit_of(path) for path in after.keys() - set(vanished_files(before, after))}
        gone = len({self.unit_of(path) for path in vanished_files(before, after)} - remaining)
        if self.has_values:  # Claude Code itself removes one setting, when it goes back to its default.
            return gone > max(1, len(remaining))
        return gone > len(remaining) and (gone >= MANY_NOTES or not remaining)


NOTES = FolderKind()
FILES = FolderKind(has_index=False, has_programs=True)
PACKAGES = FILES._replace(has_packages=True)
VALUES = FolderKind(has_index=False, has_values=True)
