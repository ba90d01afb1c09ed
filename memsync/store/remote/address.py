"""The address of a remote on a network, taken apart."""

import re
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, unquote

_HOST = r"(?P<host>\[[^\]/]+\]|[^/:@\[\s]+)"
_URL = rf"(?P<scheme>[A-Za-z][\w+.-]*)://(?:(?P<user>[^/]*)@)?{_HOST}(?::(?P<port>[0-9]{{0,5}}))?(?P<path>/.*)?"
_SCP = rf"(?:(?P<user>[^/:]*)@)?{_HOST}:(?!//)(?P<path>.*)"
_SCP_WITH_PORT = r"(?:(?P<outer>[^/:]*)@)?\[(?:(?P<user>[^/:]*)@)?(?P<host>[^/:@\]]+):(?P<port>\d{1,5})\]:(?P<path>.*)"
_PORTS = {"http": 80, "https": 443, "git": 9418}
_decode = partial(unquote, errors="surrogateescape")


class Address(NamedTuple):
    """`user` and `password` are decoded; so is `path`, except over http."""

    scheme: str
    host: str
    port: int | None
    path: str
    user: str = ""
    password: str | None = None

    @property
    def origin(self) -> tuple[str, str, int]:
        """Who is spoken to. Credentials for one origin never go to another."""
        return self.scheme, self.host.lower(), self.port or _PORTS.get(self.scheme, 0)

    @property
    def destination(self) -> str:
        """The host with any user, as ssh takes them."""
        return f"{self.user}@{self.host}" if self.user else self.host

    @property
    def url(self) -> str:
        """Without the credentials."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        authority = f"{host}:{self.port}" if self.port else host
        return f"{self.scheme}://{authority}{self.path.rstrip('/')}"

    @property
    def with_user(self) -> str:
        """With the user's name, and no password."""
        return (
            self.url.replace("://", f"://{quote(self.user, '', errors='surrogateescape')}@", 1)
            if self.user
            else self.url
        )

    def closeness(self, url: str) -> int:
        """How closely the URL in an `http.URL.*` setting matches. Below zero, it does not."""
        scope = parse_address(url)
        if not scope or scope.user not in ("", self.user):
            return -1
        (scheme, host, port), path = scope.origin, scope.path.rstrip("/")
        same_host = fnmatchcase(self.host.lower(), host) and host.count(".") == self.host.count(".")
        if not same_host or (scheme, port) != self.origin[::2] or not f"{self.path}/".startswith(f"{path}/"):
            return -1
        return 1 + len(host) * 10_000 + len(path) * 2 + bool(scope.user)


def parse_address(url: str) -> Address | None:
    """A URL, or the scp-like `user@host:path` or `[user@host:port]:path`. None if it is neither."""
    if "[" in url and (match := re.fullmatch(_SCP_WITH_PORT, url)):  # Compiling it would delay ssh.
        return Address("ssh", match["host"], int(match["port"]), match["path"], match["user"] or match["outer"] or "")
    if match := re.fullmatch(_SCP, url):
        return Address("ssh", match["host"].strip("[]"), None, match["path"], match["user"] or "")
    if not (match := re.fullmatch(_URL, url)) or int(match["port"] or 0) > 65535:
        return None
    scheme, path = match["scheme"].lower(), match["path"] or ""
    if scheme in ("git+ssh", "ssh+git"):
        scheme = "ssh"
    if scheme not in ("http", "https"):
        path = _decode(path[1:] if path.startswith("/~") else path)
    user, colon, password = (match["user"] or "").partition(":")
    port = int(match["port"]) if match["port"] else None
    return Address(scheme, match["host"].strip("[]"), port, path, _decode(user), _decode(password) if colon else None)
