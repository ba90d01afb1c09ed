"""Talking through a running ssh, and saying why it ended."""

import re
import shlex
import subprocess
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from memsync import programs
from memsync.config import Machine
from memsync.store.remote.address import Address
from memsync.store.remote.failures import Fault, dropped, not_git, stalled, turned_away
from memsync.store.remote.limits import PIECE, PROMPT_FACTOR, Pace, answer_limit, time_limit

_FLUSH = b"0000"
_OFFLINE = (
    r"could not resolve|connect to host|network is (unreachable|down)|no route to host|broken pipe|not responding"
    r"|connection (refused|reset|closed|timed out|abandoned|to \S+ closed)|exchange_identification|host does not exist"
)


def diagnose(said: str, address: Address, limit: float) -> Fault:
    """Why ssh ended, from what it printed."""

    def line(pattern: str) -> str | None:
        return next((text for text in said.splitlines() if re.search(pattern, text, re.IGNORECASE)), None)

    login = shlex.join(["ssh", *(["-p", str(address.port)] if address.port else []), address.destination])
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


class SshChannel:
    """A running ssh. Each pipe has a thread, since Windows cannot wait on a pipe with a limit."""

    def __init__(self, machine: Machine, process: "subprocess.Popen[bytes]", explain: Callable[[str], Fault]) -> None:
        self._machine, self._process, self._explain = machine, process, explain
        self._limit = time_limit(machine)
        self._wait = self._limit * (PROMPT_FACTOR if machine.interactive else 1)
        self._incoming: Queue[bytes] = Queue(16)
        self._outgoing: Queue[bytes] = Queue(4)
        self._said = b""
        self.has_answered = Event()
        self.is_closed = self._answering = self._is_greeted = False
        self.is_held = False  # Set it for a look at the refs, after which the conversation begins again.
        self.patience = 0.0  # If set, an ssh that has not been greeted after this many seconds is worth replacing.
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
            while (data := pipe.read(PIECE)) and not self.is_closed:
                self.has_answered.set()
                self._incoming.put(data)
        self._incoming.put(b"")

    def _write_all(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while (data := self._outgoing.get()) and not self.is_closed:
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

    def _receive(self, wait: float = 0) -> None:
        self._answering, wait = False, wait or self._wait
        try:
            data = self._incoming.get(timeout=wait)
        except Empty:
            raise stalled(wait) from None
        if not data:
            self._incoming.put(data)
            self._listener.join(1)  # A ControlPersist master may keep that pipe open.
            raise self._explain(self._said.decode(errors="replace"))
        self._answering, self._wait = True, self._limit
        self._unread += data
        self._pace.report(len(data))

    def await_greeting(self, wait: float = 0) -> None:
        """Wait until the server has said something, which a login script may have spoiled."""
        while not self._is_greeted and len(self._unread) < 4:
            self._receive(wait)
        if not (self._is_greeted or re.match(rb"[0-9a-fA-F]{4}", self._unread)):
            raise not_git(self._unread.decode(errors="replace"))
        self._is_greeted, self.patience = True, 0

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
            self._answering = self.is_held = False
            piece = bytes(self._unsent[:PIECE])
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
        if self.is_closed:
            return
        with suppress(Empty):  # It may have been started in case it was needed, and never read.
            while not self._is_greeted and (data := self._incoming.get_nowait()):
                self._unread, self._answering = self._unread + data, True
        is_awaited = self._unsent == _FLUSH or self._unread.endswith(_FLUSH)
        if is_awaited and self._answering and self._process.stdin:  # Or else the server complains of a hang-up.
            with suppress(OSError, ValueError):  # The pipe is empty, and this process may end before the thread runs.
                self._process.stdin.write(_FLUSH)
        self.is_closed = True
        if not self._answering:
            programs.stop(self._process, interactive=self._machine.interactive)
        with suppress(Full):
            self._outgoing.put_nowait(b"")
        with suppress(Empty):
            while True:
                self._incoming.get_nowait()
