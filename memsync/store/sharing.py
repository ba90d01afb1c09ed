"""`core.sharedRepository`: what one user writes to a remote on a drive must stay open to the others."""

import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

from memsync.disk import atomic

_NAMED = {"group": 0o660, "true": 0o660, "yes": 0o660, "on": 0o660, "1": 0o660}
_NAMED |= {"all": 0o664, "world": 0o664, "everybody": 0o664, "2": 0o664}


class Sharing(NamedTuple):
    """Permissions to add to what the umask leaves or, if `exact`, to use instead."""

    bits: int = 0
    exact: bool = False

    @classmethod
    def parse(cls, setting: str) -> "Sharing":
        """From the setting's value."""
        if re.fullmatch("0[67][0-7]{2}", setting):
            return cls(int(setting, 8) & 0o666, exact=True)
        return cls(_NAMED.get(setting.lower(), 0))

    def apply(self, path: str) -> None:
        """Share a new file or folder."""
        if not self.bits:
            return
        old = os.stat(path).st_mode
        mode = self.bits if self.exact else self.bits | stat.S_IMODE(old)
        if stat.S_ISDIR(old):
            mode |= (mode & 0o444) >> 2 | stat.S_ISGID
        with suppress(OSError):  # FAT and some network drives have no permissions to set.
            os.chmod(path, mode)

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
