"""git://, which has neither passwords nor encryption."""

import socket
from collections.abc import Iterable
from contextlib import suppress

from memsync.errors import describe
from memsync.store.remote.address import Address
from memsync.store.remote.failures import dropped, stalled
from memsync.store.remote.wire import FLUSH, PIECE, answer_limit, packet, pieces


class Daemon:
    """See `wire.Transport`."""

    def __init__(self, address: Address, limit: float) -> None:
        self._address, self._limit = address, limit
        self.secrets = {address.password or ""}

    def connect(self, service: str, *, version2: bool = False) -> "DaemonChannel":
        """See `Transport.connect`."""
        address = self._address
        try:
            connection = socket.create_connection(address.origin[1:], self._limit / 2)
        except (OSError, UnicodeError) as error:
            raise dropped(describe(error) if isinstance(error, OSError) else "no such host") from error
        channel = DaemonChannel(connection, self._limit)
        channel.send([packet(f"{service} {address.path}\0host={address.authority}\0" + "\0version=2\0" * version2)])
        return channel

    def close(self) -> None:
        """Nothing outlasts a conversation."""


class DaemonChannel:
    """See `wire.Channel`."""

    def __init__(self, connection: socket.socket, limit: float) -> None:
        self._socket, self._limit, self._wait = connection, limit, limit

    def read(self) -> bytes:
        """See `Channel.read`."""
        self._socket.settimeout(self._wait)
        try:
            data = self._socket.recv(PIECE)
        except TimeoutError:
            raise stalled(self._wait) from None
        except OSError as error:
            raise dropped(describe(error)) from error
        if not data:
            raise dropped()
        self._wait = self._limit
        return data

    def send(self, request: Iterable[bytes]) -> None:
        """See `Channel.send`."""
        sent = 0
        for piece in pieces(request):
            self._socket.settimeout(self._wait)
            try:
                self._socket.sendall(piece)
            except TimeoutError:
                raise stalled(self._wait) from None
            except OSError:
                return
            sent += len(piece)
            self._wait = answer_limit(self._limit, sent)

    def close(self, *, awaited: bool) -> None:
        """See `Channel.close`."""
        with suppress(OSError), self._socket:
            if awaited:
                self._socket.sendall(FLUSH)
