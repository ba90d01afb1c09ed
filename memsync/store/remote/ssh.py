"""The user's own ssh program, as git would start it."""

import math
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from memsync import programs
from memsync.config import Machine
from memsync.errors import describe
from memsync.layout import Layout
from memsync.programs import find_program
from memsync.store.remote.address import Address
from memsync.store.remote.channel import SshChannel, diagnose
from memsync.store.remote.failures import Fault
from memsync.store.remote.gitconfig import GitConfig, for_git
from memsync.store.remote.limits import time_limit
from memsync.store.remote.sharing import Sharing, end_master, kept_sockets

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
_PUTTY = ("plink", "putty", "tortoiseplink")
# After sleep a kept connection can be silent without being closed. It has this many seconds to answer.
_KEPT_PATIENCE = 3.0
_AT_ONCE = 0.03  # Seconds.
_CANNOT_SHARE = r"getsockname failed|unix_listener|muxserver_listen|muxclient|Bad configuration option: control"
_NO_SSH = "Install OpenSSH, or correct GIT_SSH_COMMAND or core.sshCommand, then run `memsync sync`."


def _program(machine: Machine, config: GitConfig) -> tuple[list[str], str]:
    """The start of the command, and the name of the program that it runs."""
    environ = machine.environ
    if line := environ.get("GIT_SSH_COMMAND") or config.get("core", "sshcommand"):
        name, *arguments = map(config.expand, shlex.split(line))
        if os.name == "posix":
            # With `exec`, stopping the shell stops ssh. It would spoil an assignment or a list.
            simple = "=" not in name and not set(line) & set(";&|(\n") and name != "exec"
            return ["/bin/sh", "-c", f'{"exec " * simple}{line} "$@"', "ssh"], name
    else:
        name, arguments = environ.get("GIT_SSH") or "ssh", []
    program = os.path.abspath(name) if os.path.dirname(name) else find_program(name, environ)
    if not program and name == "ssh" and "SYSTEMROOT" in environ:
        program = os.path.join(environ["SYSTEMROOT"], "System32", "OpenSSH", "ssh.exe")
    if not program:
        raise Fault("no-ssh", f"the program `{name}` is not on the PATH", _NO_SSH)
    return [program, *arguments], name


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = describe(error) if isinstance(error, OSError) else "its command is malformed"
        raise Fault("no-ssh", f"ssh cannot be started: {cause}", _NO_SSH) from error


def _is_login_failure(fault: Fault) -> bool:
    """Whether ssh itself failed, and not the service behind it."""
    return fault.at_login or fault.kind in ("offline", "stalled", "host-key")


class Ssh:
    """The sessions with one repository, on one login where ssh can share that. They may be started early."""

    def __init__(self, address: Address, machine: Machine, config: GitConfig) -> None:
        self._address, self._machine, self._config = address, machine, config
        self._limit = time_limit(machine)
        self._variant = (machine.environ.get("GIT_SSH_VARIANT") or config.get("ssh", "variant") or "auto").lower()
        self._started: dict[str, SshChannel] = {}
        self._sharing: Sharing | None = None

    def _options(self, variant: str, settings: list[str], *, batch: bool) -> list[str]:
        port = self._address.port
        if variant == "simple":
            if port:
                raise Fault("no-ssh", "ssh.variant is `simple`, which cannot be given a port", _NO_SSH)
            return []
        if variant in _PUTTY:
            return [*(["-batch"] if batch else []), *(["-P", str(port)] if port else [])]
        settings = settings + ["BatchMode=yes"] * batch
        return [*(word for setting in settings for word in ("-o", setting)), *(["-p", str(port)] if port else [])]

    def is_started(self, service: str) -> bool:
        """Whether a session with a service is waiting to be used."""
        return service in self._started and not self._started[service].is_closed

    def _needs_a_master(self) -> bool:
        """Whether a session would share a login, if only that were complete."""
        return bool(self._sharing and self._sharing.path and not self._sharing.is_open)

    def start(self, service: str) -> None:
        """Start a session, unless that has been done. It waits only for another's login: to share it, or its prompt."""
        if self.is_started(service):
            return
        for other in filter(self.is_started, list(self._started)):
            if not self._started[other].patience and (self._machine.interactive or self._needs_a_master()):
                try:
                    self._started[other].await_greeting()
                except Fault as fault:
                    if _is_login_failure(fault):
                        raise
        self._started[service] = self._run(service, self._machine)

    def start_both(self) -> None:
        """Start a push, and beside it the fetch that news would need.

        That is left until there is news if it can soon share the push's login, or if the server answers at once.
        """
        self.start(PUSH)
        if self.is_started(FETCH) or self._needs_a_master() or self._started[PUSH].has_answered.wait(_AT_ONCE):
            return
        self._started[FETCH] = spare = self._run(FETCH, replace(self._machine, interactive=False))
        if self._machine.interactive:  # It may have needed the prompt that it is denied.
            spare.patience = spare.patience or self._limit

    def hold(self, service: str) -> None:
        """Let a service's next conversation be had again from its beginning, if it only reads the refs."""
        self.connect(service).is_held = True

    def drop(self, service: str) -> None:
        """Hang up a started session."""
        if channel := self._started.pop(service, None):
            channel.hang_up()

    def close(self, *, failed: bool = False) -> None:
        """Hang up all of them. A connection on which something has `failed` is not kept."""
        for service in list(self._started):
            self.drop(service)
        if self._sharing:
            self._sharing.end() if failed else self._sharing.release()

    def connect(self, service: str, *, version2: bool = False) -> SshChannel:
        """The started session with a service, or a new one."""
        if version2:
            return self._run(service, self._machine, version2=True)
        self.start(service)
        if patience := self._started[service].patience:
            try:
                self._started[service].await_greeting(patience)
            except Fault as fault:
                if _is_login_failure(fault):
                    self._log_in_afresh(service)
        return self._started[service]

    def _log_in_afresh(self, service: str) -> None:
        for name in [name for name, channel in self._started.items() if channel.patience]:
            self.drop(name)
        assert self._sharing
        self._sharing.end()
        self.start(service)

    def _plan(self) -> tuple[list[str], str, Sharing]:
        """The start of the command, its kind of ssh, and how that shares a connection."""
        address = self._address
        if address.destination.startswith("-") or address.path.startswith("-"):
            raise Fault("address", "its host or path would be read as an option")
        with _starting():
            program, file = _program(self._machine, self._config)
            name = os.path.basename(file).lower().removesuffix(".exe")
            variant = name if self._variant == "auto" and name in ("ssh", *_PUTTY) else self._variant
            if self._sharing is None:
                can_share = variant in ("ssh", "auto") and not file.lower().endswith(".exe")  # WSL runs Windows' too.
                target = [*self._options(variant, [], batch=False), address.destination]
                self._sharing = Sharing(self._machine, program if can_share else (), target)
        return program, variant, self._sharing

    def may_prompt(self) -> bool:
        """Whether a session would have to log in, with a person there to be asked."""
        return self._machine.interactive and not self._plan()[2].is_open

    def _run(self, service: str, machine: Machine, *, version2: bool = False) -> SshChannel:
        address, (program, variant, sharing) = self._address, self._plan()
        rides = bool(sharing.options) and sharing.is_open
        # Windows' OpenSSH before 8.5 always waits out the whole ConnectTimeout. The channel has its own limit.
        settings = [f"ConnectTimeout={math.ceil(self._limit / 2)}"] * (sys.platform != "win32")
        settings += [*sharing.options, "SendEnv=GIT_PROTOCOL"]  # A master passes on only what it would send itself.
        options = self._options(variant, settings, batch=not machine.interactive)
        environ = for_git(machine) | ({"GIT_PROTOCOL": "version=2"} if version2 else {})
        path = address.path.replace("'", "'\\''").replace("!", "'\\!'")  # git-shell accepts only this quoting.
        with _starting():
            command = [*program, *options, address.destination, f"{service} '{path}'"]
            process = programs.start(command, environ, interactive=machine.interactive)

        may_take_no_options = variant == "auto" and not (address.port or sharing.path)  # An unknown wrapper.

        def explain(said: str) -> Fault:
            fault = diagnose(said, address, self._limit)
            if sharing.options and re.search(_CANNOT_SHARE, said):
                self._sharing, fault.passing = Sharing(machine), True
            elif may_take_no_options and (fault.kind == "remote-error" or not said):
                self._variant, self._sharing, fault.passing = "simple", Sharing(machine), True
            return fault

        channel = SshChannel(machine, process, explain)
        channel.patience = min(self._limit, _KEPT_PATIENCE) if rides else 0
        return channel


def end_kept_connections(machine: Machine, url: str) -> None:
    """End every connection that is kept for a store. `url` is its remote's address."""
    for path in kept_sockets(machine):
        with suppress(Fault, ValueError):  # With no ssh to tell it, a master ends at its time.
            config = GitConfig(machine, os.path.join(Layout(machine).store, ".git"), url)
            end_master(machine, _program(machine, config)[0], path)
