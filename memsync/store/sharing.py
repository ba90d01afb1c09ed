"""`core.sharedRepository`: what one user writes to a remote on a drive must stay open to the others."""

import os
from contextlib import suppress
from typing import NamedTuple

from memsync.disk import atomic


class Sharing(NamedTuple):
    """The setting's value. Few repositories have one, and dulwich is imported only for those."""

    setting: str = ""

    def apply(self, path: str) -> None:
        """Share a new file or folder."""
        if self.setting:
            from dulwich.file import adjust_shared_perm
            from dulwich.repo import parse_shared_repository

            with suppress(OSError, ValueError):  # FAT and some network drives have no permissions to set.
                adjust_shared_perm(path, parse_shared_repository(self.setting))

    def make_folder(self, folder: str) -> None:
        """Create a shared folder and its parents."""
        if not os.path.isdir(folder):
            if (parent := os.path.dirname(folder)) != folder:
                self.make_folder(parent)
            atomic.make_folder(folder)
            self.apply(folder)

    def publish(self, temporary: str, path: str) -> None:
        """Give a staged file its name, durably."""
        self.apply(temporary)
        self.make_folder(os.path.dirname(path))
        atomic.replace(temporary, path)


PRIVATE = Sharing()
