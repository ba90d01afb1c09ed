"""The user's own ssh program, as git would start it."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Thread

from memsync import programs
from memsync.errors import describe
from memsync.store.remote.address import Address
from memsync.store.remote.environment import find_program, for_git
from memsync.store.remote.failures import Fault, dropped, not_git, stalled, turned_away
from memsync.store.remote.gitconfig import GitConfig
from memsync.store.remote.limits import PIECE, PROMPT_FACTOR, Pace, answer_limit, time_limit
from memsync.surroundings import Surroundings

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
_FLUSH = b"0000"
_PUTTY = ("plink", "putty", "tortoiseplink")
_OFFLINE = (
    r"could not resolve|connect to host|network is (unreachable|down)|no route to host|broken pipe|not responding"
    r"|connection (refused|reset|closed|timed out|abandoned|to \S+ closed)|exchange_identification|host does not exist"
)
_NO_SSH = "Install OpenSSH, or correct GIT_SSH_COMMAND or core.sshCommand, then run `memsync sync`."


def diagnose(said: str, address: Address, limit: float) -> Fault:
    """Why ssh ended, from what it printed."""

    def line(pattern: str) -> str | None:
        return next((text for text in said.splitlines() if re.search(pattern, text, re.IGNORECASE)), None)

    login = shlex.join(["ssh", *(["-p", str(address.port)] if address.port else []), _destination(address)])
    if line(r"identification has changed|host key for .* has changed|revoked host key|potential security breach"):
        known = shlex.quote(f"[{address.host}]:{address.port}" if address.port not in (None, 22) else address.host)
        remedy = (
            f"Ask its owner why. If that was meant, run `ssh-keygen -R {known}` and `{login}`, then `memsync sync`."
        )
        return Fault("host-key", "its host key has changed, so it may be another machine", remedy)
    if line(r"host key verification failed|host key is not cached"):
        remedy = f"Run `{login}` once, check the fingerprint and accept it, then run `memsync sync`."
        return Fault("host-key", "its host key is not known here", remedy)
    if found := line(r"permission denied \(|too many authentication failures|no supported authentication"):
        remedy = f"Add your public key there, and see that `{login}` asks for nothing (`ssh-add`); run `memsync sync`."
        fault = Fault("credentials", f"it refused the credentials: {found}", remedy)
        fault.at_login = True
        return fault
    if line("timed out during banner exchange"):
        return stalled(limit / 2)
    if line(r"git-(upload|receive)-pack.*(not found|not recognized)"):
        return Fault("remote-error", f"git is missing there: {said}", "Install git there, then run `memsync sync`.")
    said = re.sub(r"(?m)^Warning: Permanently added.*", "", said).strip()
    fault = turned_away(said)
    if fault.kind != "no-repository" and (not said or line(_OFFLINE)):
        return dropped(line(_OFFLINE) or "")
    return Fault("remote-error", f"ssh failed: {said}") if fault.kind == "remote-error" else fault


def _destination(address: Address) -> str:
    return f"{address.user}@{address.host}" if address.user else address.host


class Ssh:
    """The connections to one repository. One may be started before it is needed."""

    def __init__(self, address: Address, machine: Surroundings, config: GitConfig) -> None:
        self._address, self._machine, self._config = address, machine, config
        self._limit = time_limit(machine)
        self._variant = (machine.environ.get("GIT_SSH_VARIANT") or config.get("ssh", "variant") or "auto").lower()
        self._started: dict[str, SshChannel] = {}

    def _program(self) -> tuple[list[str], str]:
        """The start of the command, and the name of the program that it runs."""
        machine, environ = self._machine, self._machine.environ
        if line := environ.get("GIT_SSH_COMMAND") or self._config.get("core", "sshcommand"):
            name, *arguments = map(self._config.expand, shlex.split(line))
            if os.name == "posix":
                # With `exec`, stopping the shell stops ssh. It would spoil an assignment or a list.
                simple = "=" not in name and not set(line) & set(";&|(\n") and name != "exec"
                return ["/bin/sh", "-c", f'{"exec " * simple}{line} "$@"', "ssh"], name
        else:
            name, arguments = environ.get("GIT_SSH") or "ssh", []
        program = name if os.path.dirname(name) else find_program(machine, name)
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

    def start(self, service: str) -> None:
        """Start connecting to a service, and return at once."""
        if service not in self._started:
            for channel in self._started.values() if self._machine.interactive else ():
                with suppress(Fault):
                    channel.await_greeting()  # One prompt at a time.
            self._started[service] = self._run(service, version2=False)

    def hold(self, service: str) -> None:
        """Let a started connection be used for a look at the refs, and then again from its beginning."""
        self._started[service].is_held = True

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
        if _destination(address).startswith("-") or address.path.startswith("-"):
            raise Fault("address", "its host or path would be read as an option")
        path = address.path.replace("'", "'\\''").replace("!", "'\\!'")  # git-shell accepts only this quoting.
        try:
            command, name = self._program()
            name = os.path.basename(name).lower().removesuffix(".exe")
            variant = name if self._variant == "auto" and name in ("ssh", *_PUTTY) else self._variant
            command += [*self._options(variant, version2), _destination(address), f"{service} '{path}'"]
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


class SshChannel:
    """A running ssh. Each pipe has a thread, since Windows cannot wait on a pipe with a limit."""

    def __init__(
        self, machine: Surroundings, process: "subprocess.Popen[bytes]", explain: Callable[[str], Fault]
    ) -> None:
        self._machine, self._process, self._explain = machine, process, explain
        self._limit = time_limit(machine)
        self._wait = self._limit * (PROMPT_FACTOR if machine.interactive else 1)
        self._incoming: Queue[bytes] = Queue(16)
        self._outgoing: Queue[bytes] = Queue(4)
        self._said = b""
        self._closed = self._answering = self._is_greeted = self.is_held = False
        self._unread, self._unsent, self._sent = bytearray(), bytearray(), 0
        self._looked_at = bytearray()  # What was read while it was held.
        self._pace = Pace(self._limit)
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()
        Thread(target=self._read_all, daemon=True).start()
        Thread(target=self._write_all, daemon=True).start()

    def _read_all(self) -> None:
        assert self._process.stdout
        with suppress(OSError), self._process.stdout as pipe:
            while (data := pipe.read(PIECE)) and not self._closed:
                self._incoming.put(data)
        self._incoming.put(b"")

    def _write_all(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (data := self._outgoing.get()) and not self._closed:
                with suppress(OSError):  # It hung up. The queue must still drain, so that `read` can say why.
                    while data:
                        data = data[pipe.write(data) :]
        try:
            self._process.wait(self._limit)
        except subprocess.TimeoutExpired:
            programs.stop(self._process, interactive=self._machine.interactive)
            self._process.wait()

    def _listen(self) -> None:
        assert self._process.stderr
        with suppress(OSError), self._process.stderr as pipe:
            while data := pipe.read(PIECE):
                self._said = (self._said + data)[-4096:]

    def _receive(self) -> None:
        self._answering = False
        try:
            data = self._incoming.get(timeout=self._wait)
        except Empty:
            raise stalled(self._wait) from None
        if not data:
            self._incoming.put(data)
            self._listener.join(1)  # A ControlPersist master may keep that pipe open.
            raise self._explain(self._said.decode(errors="replace"))
        self._answering, self._wait = True, self._limit
        self._unread += data
        self._pace.report(len(data))

    def await_greeting(self) -> None:
        """Wait until the server has said something, which a login script may have spoiled."""
        while not self._is_greeted and len(self._unread) < 4:
            self._receive()
        if not (self._is_greeted or re.match(rb"[0-9a-fA-F]{4}", self._unread)):
            raise not_git(self._unread.decode(errors="replace"))
        self._is_greeted = True

    def read(self, size: int) -> bytes:
        """Send what was written, and give exactly this many bytes of the answer."""
        try:
            self._send(1)
            self._sent = 0
            self.await_greeting()
            while len(self._unread) < size:
                self._receive()
        except Fault:
            self.hang_up()
            raise
        data = bytes(self._unread[:size])
        del self._unread[:size]
        if self.is_held:
            self._looked_at += data
        return data

    def write(self, data: bytes) -> None:
        """Add to the request. If the server hangs up meanwhile, `read` says why."""
        self._unsent += data
        self._send(PIECE)

    def _send(self, least: int) -> None:
        """In parts of one size: few writes, and none so large that a slow line looks like a stall."""
        while len(self._unsent) >= least:
            self._answering, piece = False, bytes(self._unsent[:PIECE])
            del self._unsent[:PIECE]
            try:
                self._outgoing.put(piece, timeout=answer_limit(self._limit, self._sent))
            except Full:
                raise stalled(self._limit) from None
            self._sent += len(piece)
            self._wait = answer_limit(self._limit, self._sent)
            self._pace.report(len(piece), "write")

    def close(self) -> None:
        """End the conversation, or go back to its beginning if it was held."""
        if self.is_held:
            self._unread[:0], self.is_held = self._looked_at, False
            self._unsent.clear()
            self._looked_at.clear()
        else:
            self.hang_up()

    def hang_up(self) -> None:
        """An ssh that is answering ends by itself when its input does, and nobody waits for that."""
        if self._closed:
            return
        is_awaited = self._unsent == _FLUSH or self._unread.endswith(_FLUSH)
        if is_awaited and self._answering and self._process.stdin:  # Or else the server complains of a hang-up.
            with suppress(OSError, ValueError):  # The pipe is empty, and this process may end before the thread runs.
                self._process.stdin.write(_FLUSH)
        self._closed = True
        if not self._answering:
            programs.stop(self._process, interactive=self._machine.interactive)
        with suppress(Full):
            self._outgoing.put_nowait(b"")
        with suppress(Empty):
            while True:
                self._incoming.get_nowait()
