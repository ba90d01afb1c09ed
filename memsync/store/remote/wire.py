"""Git's wire protocol, version 0, as far as one branch needs it (gitprotocol-pack(5)).

dulwich's clients take longer to import than a quiet round may last, and cannot use a connection made earlier.
"""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, Protocol

from memsync.config import Machine
from memsync.store.remote.failures import Fault, stalled, turned_away

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
FLUSH = b"0000"
PIECE = 1 << 16
# A person may have to type a passphrase: this many times the limit.
PROMPT_FACTOR = 6

_ZERO = "0" * 40
_TIMEOUT = 20.0
# A server may trickle, or send only keep-alives, for this many times the limit. After that it must keep a pace.
_TRICKLE_FACTOR = 15
_BYTES_PER_SECOND = 1000
_MAX_SAID = 1 << 14


class Channel(Protocol):
    """One conversation with one of git's two services. Every failure of the network is a `Fault`."""

    def read(self) -> bytes:
        """The next bytes, of which there must be some."""

    def send(self, request: Iterable[bytes]) -> None:
        """Send a whole request. If the server hangs up meanwhile, `read` says why."""

    def close(self, *, awaited: bool) -> None:
        """Hang up, without waiting. If a request is `awaited`, first say that there is none."""


class Transport(Protocol):
    """A way to reach one repository. `secrets` are the passwords that it has handled."""

    secrets: set[str]

    def connect(self, service: str, *, version2: bool = False) -> Channel:
        """Start a conversation."""

    def close(self) -> None:
        """Release whatever outlasts a conversation."""


def time_limit(machine: Machine) -> float:
    """For how many seconds a server may be silent."""
    with suppress(ValueError):
        if 0 < (seconds := float(machine.environ.get("MEMSYNC_TIMEOUT", ""))) < math.inf:
            return min(seconds, 86400)
    return _TIMEOUT


def answer_limit(limit: float, sent: int) -> float:
    """The wait for an answer. Megabytes of the request may still be in buffers, on their way up a slow line."""
    return limit * (1 + min(sent, 4 << 20) / (1 << 19))


def pieces(request: Iterable[bytes]) -> Iterator[bytes]:
    """A request in parts of one size: few writes, and none so large that a slow line looks like a stall."""
    buffer = bytearray()
    for chunk in request:
        buffer += chunk
        while len(buffer) >= PIECE:
            yield bytes(buffer[:PIECE])
            del buffer[:PIECE]
    if buffer:
        yield bytes(buffer)


def packet(text: str) -> bytes:
    """One pkt-line."""
    data = text.encode(errors="surrogateescape")
    return b"%04x%s" % (len(data) + 4, data)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape").rstrip("\n")


def _unexpected(data: bytes) -> Fault:
    remedy = (
        "See that logging in to the server prints nothing and that git is installed there, then run `memsync sync`."
    )
    return Fault("remote-error", f"the answer is not git's: {_text(data[:200])}", remedy)


def _length(data: bytes) -> int:
    if not re.fullmatch(rb"[0-9a-fA-F]{4}", data[:4]):
        raise _unexpected(data)
    return int(data[:4], 16)


class Advertisement(NamedTuple):
    """What a server says first. Only the fetch service names the `default` branch."""

    branches: dict[str, str]
    default: str | None
    capabilities: frozenset[str]


class Conversation:
    """The protocol, over a channel."""

    def __init__(self, channel: Channel, limit: float) -> None:
        self._channel, self._limit = channel, limit
        self._buffer, self._said = bytearray(), b""
        self._advertisement: Advertisement | None = None
        self._deadline: float | None = None
        self._awaited = False  # Whether the server is waiting for a request.

    def close(self) -> None:
        """End it, so that the server has nothing to complain of."""
        self._channel.close(awaited=self._awaited)

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            data = self._channel.read()
            self._buffer += data
            patience = self._limit * _TRICKLE_FACTOR
            self._deadline = (self._deadline or time.monotonic() + patience) + len(data) / _BYTES_PER_SECOND
            if time.monotonic() > self._deadline:
                raise stalled(patience)

    def _packets(self) -> Iterator[bytes]:
        """The payloads up to the next flush."""
        while True:
            self._fill(4)
            size = _length(bytes(self._buffer[:200]))
            self._fill(size)
            payload = bytes(self._buffer[4:size])
            del self._buffer[: max(size, 4)]
            if size < 4:
                return
            if payload.startswith(b"ERR "):
                raise turned_away(_text(payload[4:]))
            yield payload

    def _data(self) -> Iterator[bytes]:
        """The first side band. What comes on the others is kept for the message."""
        for payload in self._packets():
            band = payload[:1]
            if band == b"\1":
                yield payload[1:]
            elif band in (b"\2", b"\3"):
                self._said = (self._said + payload[1:])[:_MAX_SAID]
                if band == b"\3":
                    raise Fault("remote-error", f"the server gave up: {_text(self._said)}")
            elif not payload.startswith((b"ACK", b"NAK")):
                raise _unexpected(payload)

    def _request(self, chunks: Iterable[bytes]) -> None:
        self._awaited, self._deadline = False, None
        self._channel.send(chunks)

    def _greeting(self) -> list[str]:
        lines = [_text(line) for line in self._packets()]
        if lines and lines[0].startswith("# service="):  # Only over http.
            lines = lines[1:] or [_text(line) for line in self._packets()]
        self._awaited = True
        return lines

    def advertisement(self) -> Advertisement:
        """The server's branches, as they were when the conversation began."""
        if self._advertisement is None:
            branches: dict[str, str] = {}
            capabilities: set[str] = set()
            for line in self._greeting():
                ref, _, offered = line.partition("\0")
                id, _, name = ref.partition(" ")
                capabilities.update(offered.split())
                if len(id) == 64:
                    raise Fault("remote-format", "it names objects with SHA-256, and the store with SHA-1")
                if name.startswith("refs/heads/"):
                    if not re.fullmatch("[0-9a-f]{40}", id):
                        raise _unexpected(line.encode(errors="replace"))
                    branches[name] = id
            named = (word.partition(":")[2] for word in capabilities if word.startswith("symref=HEAD:refs/heads/"))
            self._advertisement = Advertisement(branches, next(named, None), frozenset(capabilities))
        return self._advertisement

    def unborn_branch(self) -> str | None:
        """The branch that an empty repository's `HEAD` names, which only version 2 can tell."""
        if not any(line.startswith("ls-refs=") and "unborn" in line for line in self._greeting()):
            return None
        arguments = map(packet, ("symrefs\n", "unborn\n", "ref-prefix HEAD\n"))
        self._request([packet("command=ls-refs\n"), b"0001", *arguments, FLUSH])
        match = re.search(r"HEAD symref-target:(refs/heads/\S+)", _text(b"\n".join(self._packets())))
        return match[1] if match else None

    def _agreed(self, *wanted: str) -> list[str]:
        return [name for name in wanted if name in self.advertisement().capabilities]

    def fetch(self, want: str, haves: Sequence[str]) -> Iterator[bytes]:
        """A pack with what `want` needs beyond `haves`."""
        bands = self._agreed("side-band-64k", "side-band")[:1]
        if not bands:
            raise Fault("remote-error", "the server is too old: it has no side band")
        # A thin pack must be written twice, so it is not asked of git. Some other servers insist on it.
        is_git = any(word.startswith("agent=git/") for word in self.advertisement().capabilities)
        wanted = ("multi_ack_detailed", "ofs-delta", "no-progress", *(() if is_git else ("thin-pack",)))
        options = " ".join([*bands, *self._agreed(*wanted)])
        offers = (packet(f"have {id}\n") for id in haves)
        self._request([packet(f"want {want} {options}\n"), FLUSH, *offers, packet("done\n")])
        return self._data()

    def push(self, branch: str, old: str | None, new: str, pack: Iterable[bytes]) -> str | None:
        """Ask for a branch to move, if it is still at `old`. Returns the server's reason if it does not."""
        options = self._agreed("report-status", "side-band-64k", "quiet")
        if "report-status" not in options:
            raise Fault("remote-error", "the server is too old: it does not confirm a push")
        self._request(chain([packet(f"{old or _ZERO} {new} {branch}\0 {' '.join(options)}"), FLUSH], pack))
        try:
            if "side-band-64k" in options:
                self._buffer = bytearray(b"".join(self._data()) + FLUSH)  # The report is packets within packets.
            report = [_text(line) for line in self._packets()]
        except Fault as fault:
            if fault.kind == "stalled" or not re.search(b"fatal|error", self._said):
                raise
            report = []  # It gave its reason and hung up.
        if report[:1] == ["unpack ok"] and f"ok {branch}" in report:
            return None
        reasons = [line.removeprefix(f"ng {branch} ") for line in report if line != "unpack ok"]
        return f"{_text(self._said)} ({'; '.join(reasons) or 'no report'})".strip()
