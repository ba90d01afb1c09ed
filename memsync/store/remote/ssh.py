"""The user's own ssh program, as git would start it."""

import math
import os
import re
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

from memsync import programs
from memsync.config import Machine
from memsync.errors import describe
from memsync.programs import find_program
from memsync.store.remote.address import Address
from memsync.store.remote.channel import SshChannel, diagnose
from memsync.store.remote.failures import Fault
from memsync.store.remote.gitconfig import GitConfig, for_git
from memsync.store.remote.limits import time_limit

if TYPE_CHECKING:
    from memsync.store.remote.channel import SshChannel

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
_PUTTY = ("plink", "putty", "tortoiseplink")
_NO_SSH = "Install OpenSSH, or correct GIT_SSH_COMMAND or core.sshCommand, then run `memsync sync`."


class Ssh:
    """The connections to one repository. One may be started before it is needed."""

    def __init__(self, address: Address, machine: Machine, config: GitConfig) -> None:
        self._address, self._machine, self._config = address, machine, config
        self._limit = time_limit(machine)
        self._variant = (machine.environ.get("GIT_SSH_VARIANT") or config.get("ssh", "variant") or "auto").lower()
        self._started: dict[str, SshChannel] = {}

    def _program(self) -> tuple[list[str], str]:
        """The start of the command, and the name of the program that it runs."""
        environ = self._machine.environ
        if line := environ.get("GIT_SSH_COMMAND") or self._config.get("core", "sshcommand"):
            name, *arguments = map(self._config.expand, shlex.split(line))
            if os.name == "posix":
                # With `exec`, stopping the shell stops ssh. It would spoil an assignment or a list.
                simple = "=" not in name and not set(line) & set(";&|(\n") and name != "exec"
                return ["/bin/sh", "-c", f'{"exec " * simple}{line} "$@"', "ssh"], name
        else:
            name, arguments = environ.get("GIT_SSH") or "ssh", []
        program = name if os.path.dirname(name) else find_program(name, environ)
        if not program and name == "ssh" and "SYSTEMROOT" in environ:
            program = os.path.join(environ["SYSTEMROOT"], "System32", "OpenSSH", "ssh.exe")
        if not program:
            raise Fault("no-ssh", f"the program `{name}` is not on the PATH", _NO_SSH)
        return [program, *arguments], name

    def _options(self, variant: str, version2: bool) -> list[str]:
        port, batch = self._address.port, not self._machine.interactive
        if variant == "simple":
            if port:
                raise Fault("no-ssh", "ssh.variant is `simple`, which cannot be given a port", _NO_SSH)
            return []
        if variant in _PUTTY:
            return [*(["-batch"] if batch else []), *(["-P", str(port)] if port else [])]
        settings = [f"ConnectTimeout={math.ceil(self._limit / 2)}"]
        settings += ["BatchMode=yes"] * batch + ["SendEnv=GIT_PROTOCOL"] * version2
        return [*(word for setting in settings for word in ("-o", setting)), *(["-p", str(port)] if port else [])]

    def is_started(self, service: str) -> bool:
        """Whether a connection to a service is waiting to be used."""
        return service in self._started

    def start(self, service: str) -> "SshChannel":
        """Start connecting to a service, unless that has been done, and return at once."""
        if service not in self._started:
            for channel in self._started.values() if self._machine.interactive else ():
                with suppress(Fault):
                    channel.await_greeting()  # One prompt at a time.
            self._started[service] = self._run(service, version2=False)
        return self._started[service]

    def drop(self, service: str) -> None:
        """Hang up a started connection."""
        if channel := self._started.pop(service, None):
            channel.hang_up()

    def close(self) -> None:
        """Hang up all of them."""
        for service in list(self._started):
            self.drop(service)

    def connect(self, service: str, *, version2: bool = False) -> "SshChannel":
        """The started connection to a service, or a new one."""
        if version2 or service not in self._started:
            return self._run(service, version2)
        return self._started[service] if self._started[service].is_held else self._started.pop(service)

    def _run(self, service: str, version2: bool) -> "SshChannel":
        address = self._address
        if address.destination.startswith("-") or address.path.startswith("-"):
            raise Fault("address", "its host or path would be read as an option")
        path = address.path.replace("'", "'\\''").replace("!", "'\\!'")  # git-shell accepts only this quoting.
        try:
            command, name = self._program()
            name = os.path.basename(name).lower().removesuffix(".exe")
            variant = name if self._variant == "auto" and name in ("ssh", *_PUTTY) else self._variant
            command += [*self._options(variant, version2), address.destination, f"{service} '{path}'"]
            environ = for_git(self._machine) | ({"GIT_PROTOCOL": "version=2"} if version2 else {})
            process = programs.start(command, environ, interactive=self._machine.interactive)
        except (OSError, ValueError) as error:
            cause = describe(error) if isinstance(error, OSError) else "its command is malformed"
            raise Fault("no-ssh", f"ssh cannot be started: {cause}", _NO_SSH) from error

        def explain(said: str) -> Fault:
            fault = diagnose(said, address, self._limit)
            if variant == "auto" and not address.port and (fault.kind == "remote-error" or not said):
                self._variant, fault.passing = "simple", True  # It may be a wrapper that takes no options.
            return fault

        return SshChannel(self._machine, process, explain)


def ssh_settings(machine: Machine) -> str:
    """The file in which a person gives hosts other names."""
    return os.path.join(machine.home, ".ssh", "config")


def real_host(machine: Machine, host: str) -> str | None:
    """The host that an alias in the person's ssh settings stands for, or None if ssh cannot read them.

    ssh is asked, and connects to nothing.
    """
    if host.startswith("-") or not os.path.exists(settings := ssh_settings(machine)):
        return host
    answer = programs.run(["ssh", "-G", "-F", settings, host], for_git(machine), timeout=5)
    found = re.search(r"(?m)^hostname (\S+)", answer.output.decode(errors="replace"))
    return found[1].lower() if found else host if answer.code in (0, programs.NOT_FOUND) else None
