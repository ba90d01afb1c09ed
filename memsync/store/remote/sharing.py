"""OpenSSH's connection sharing: the first ssh leaves a master behind a socket, and later ones need no login."""

import os
import re
import socket
import stat
import sys
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress

from memsync import programs
from memsync.config import Machine, parse_config
from memsync.disk import atomic, cache
from memsync.errors import MemsyncError
from memsync.layout import Layout
from memsync.store.remote.gitconfig import for_git

KEPT_SECONDS = 300
_ANSWER_SECONDS = 3.0
_OPT_OUT = rb"(?im)^\s*controlpath[\s=]+\"?none"


def _digest(*parts: object) -> str:
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def _folder(*, make: bool = False) -> str | None:
    """Where the sockets are, if no other user can get at them.

    A home may be on a network drive, or too deep for a socket's 104 bytes, and a job lacks the shell's TMPDIR.
    """
    if sys.platform != "win32":
        folder = f"/tmp/memsync-{os.getuid()}"
        with suppress(OSError):
            if make:
                os.makedirs(folder, 0o700, exist_ok=True)
            status = os.lstat(folder)
            if status.st_uid == os.getuid() and status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700:
                return folder
    return None


def kept_sockets(machine: Machine) -> list[str]:
    """The sockets of a store's connections."""
    folder, prefix = _folder(), _digest(Layout(machine).root)
    return [os.path.join(folder, name) for name in atomic.names_in(folder) if name.startswith(prefix)] if folder else []


def end_master(machine: Machine, program: Sequence[str], path: str) -> None:
    """Have a master take no more sessions. It ends with its last one, which may be another round's."""
    programs.run([*program, "-S", path, "-O", "stop", "memsync"], for_git(machine), timeout=_ANSWER_SECONDS)
    with suppress(OSError):
        os.remove(path)


class Sharing:
    """How one ssh command shares its connection to one host.

    `path` is the socket, or None if each ssh logs in by itself. `options` are empty unless that socket is memsync's.
    """

    def __init__(self, machine: Machine, program: Sequence[str] = (), target: Sequence[str] = ()) -> None:
        self._machine, self._program = machine, program
        self.path: str | None = None
        self.options: list[str] = []
        if not (program and (folder := _folder(make=True))):
            return
        # ssh prints the settings that it would use, and connects to nothing. Any other program fails at it.
        # Its log, which names the files that it read, goes with them: of stderr only the start is kept.
        question = [*program, "-Gv", "-E", "/dev/stdout", "-o", "ControlMaster=auto", *target]
        answer = os.fsdecode(programs.run(question, for_git(machine), timeout=_ANSWER_SECONDS).output)
        rows = re.findall(r"(?m)^(\w+) (.*)", answer)
        settings = dict(rows)
        if "controlpath" in settings:
            self.path = settings["controlpath"] if settings.get("controlpersist") != "no" else None
        elif settings.get("controlmaster") == "auto" and not self._has_opted_out(answer):
            self.path = os.path.join(folder, _digest(Layout(machine).root) + self._account(rows))
            # A master must not hold the person's forwarded ports, nor outlive a network that has gone.
            own = ("ControlMaster=auto", f"ControlPath={self.path}", f"ControlPersist={KEPT_SECONDS}")
            self.options = [*own, "ClearAllForwardings=yes", "ServerAliveInterval=30"]
            with suppress(OSError):
                if time.time() - os.stat(self.path).st_mtime > KEPT_SECONDS:  # ssh's timer stands still in sleep.
                    self.end()
                os.utime(self.path)

    def _has_opted_out(self, log: str) -> bool:
        """Whether the person says `ControlPath none` anywhere, which ssh prints as it does no setting at all."""
        texts = [os.fsencode(" ".join(self._program)).replace(b"-o", b"\n").replace(b"'", b"").replace(b'"', b"")]
        for path in re.findall(r"Reading configuration data ([^\r\n]+)", log):
            with suppress(OSError):
                texts.append(atomic.read_limited(path) or b"")
        return any(re.search(_OPT_OUT, text) for text in texts)

    def _account(self, rows: Sequence[tuple[str, str]]) -> str:
        """A digest of all that decides who logs in. Two accounts on one forge have the same user and host."""
        keys = []
        for path in (value for name, value in rows if name == "identityfile"):
            with suppress(OSError):
                keys.append(cache.signature(os.stat(Layout(self._machine).expand(path))))
        return _digest(self._program, rows, keys, self._machine.environ.get("SSH_AUTH_SOCK"))

    @property
    def is_open(self) -> bool:
        """Whether a master listens. One that was killed leaves its socket behind."""
        if sys.platform != "win32" and self.path:
            with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
                probe.settimeout(_ANSWER_SECONDS)
                probe.connect(self.path)
                return True
        return False

    def end(self) -> None:
        """Make the next ssh log in afresh, unless the master is the person's own."""
        if self.options and self.path and os.path.exists(self.path):
            end_master(self._machine, self._program, self.path)

    def release(self) -> None:
        """End the connection if the settings do not let it be kept."""
        if not self.options:
            return
        path = Layout(self._machine).config
        with suppress(MemsyncError, OSError):  # The next command reports settings that cannot be read.
            config = parse_config(atomic.read(path) or b"", path)
            if config.uninstalled or not config.keep_connection:
                self.end()
