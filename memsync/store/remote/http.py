"""dulwich's smart http, with git's own proxies, certificates and credentials."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from hashlib import sha256
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from urllib.parse import urljoin

import urllib3
from dulwich.client import AbstractHttpGitClient

from memsync.config import Machine
from memsync.disk import state
from memsync.layout import Layout
from memsync.store.remote import credentials
from memsync.store.remote.address import Address, parse_address
from memsync.store.remote.failures import Fault, dropped
from memsync.store.remote.gitconfig import GitConfig, is_true
from memsync.store.remote.http_faults import LOGIN_REMEDY, fault_of, on_the_network
from memsync.store.remote.limits import PIECE, Pace, answer_limit, time_limit
from memsync.store.remote.pools import open_pool, proxy_for

_MAX_REDIRECTS = 5
_IN_MEMORY = 4 << 20
# Forges tell git from a browser by the start of this.
_AGENT = "git/2.0 (memsync)"


class _Answer(NamedTuple):
    """A response, as dulwich wants it."""

    content_type: str
    redirect_location: str = ""

    def close(self) -> None:
        """The connection stays open for the next request."""


def _reader(pieces: Iterator[bytes]) -> Callable[[int], bytes]:
    """A function that gives exactly as many bytes as it is asked for."""
    buffer = bytearray()

    def read(size: int) -> bytes:
        while len(buffer) < size:
            if not (piece := next(pieces, b"")):
                raise dropped()
            buffer.extend(piece)
        taken = bytes(buffer[:size])
        del buffer[:size]
        return taken

    return read


class _Challenges(NamedTuple):
    """How the server last asked for a login, by a digest of the request. Knowing that saves a round trip."""

    by_request: Mapping[str, tuple[str, ...]] = state.NOTHING


class HttpClient(AbstractHttpGitClient):
    """All requests share one connection. `secrets` are the passwords that it has handled."""

    def __init__(self, address: Address, machine: Machine, config: GitConfig) -> None:
        super().__init__(address.url, quiet=True)
        self._address, self._origin, self._machine, self._config = address, address.origin, machine, config
        self.limit = time_limit(machine)
        self.secrets = set[str]()
        self._pool: urllib3.PoolManager | None = None
        self._login: credentials.Login | None = None
        self._last: urllib3.BaseHTTPResponse | None = None
        self._to_hold, self._held = set[str](), dict[str, tuple[str, bytes]]()
        self._file = Layout(machine).challenges
        self._saved = state.load(self._file, _Challenges).by_request
        self._challenges = dict(self._saved)
        if address.password is not None:
            self._use(credentials.Login(address.user, address.password))

    def close(self) -> None:
        """Hang up."""
        if self._last:
            self._last.close()
        if self._pool:
            self._pool.clear()
        self._pool = self._last = None
        self._to_hold, self._held = set(), {}

    def hold(self, service: str) -> None:
        """Keep a service's next list of refs, for the conversation after it."""
        self._to_hold.add(service)

    def drop(self, service: str) -> None:
        """Forget such a list."""
        self._to_hold.discard(service)
        self._held.pop(service, None)

    def save_challenges(self) -> None:
        """Let later rounds send their login at once."""
        if self._challenges != self._saved:
            with suppress(OSError):
                state.save(self._file, _Challenges(self._challenges))
            self._saved = dict(self._challenges)

    def _use(self, login: credentials.Login) -> None:
        self._login = login
        self.secrets |= {login.password or login.user, login.header.split()[-1]}

    def lets_anyone(self, service: str) -> bool:
        """Whether a service answers a stranger. Raises `Fault` if the server says neither yes nor no."""
        path = f"info/refs?service={service}"
        for _ in range(_MAX_REDIRECTS):
            response = self._once(path, {"cache-control": "no-cache"}, None, anonymous=True)
            if location := response.get_redirect_location():
                if "/info/refs" not in location:  # To a page for logging in.
                    return False
                self._follow(location, path)
            elif response.status in (200, 401, 403, 404):
                return response.status == 200 and "x-git-" in response.headers.get("content-type", "")
            else:
                break
        raise dropped()

    def _headers(self, *, anonymous: bool) -> dict[str, str]:
        headers = {
            "user-agent": self._machine.environ.get("GIT_HTTP_USER_AGENT")
            or self._config.http("useragent", self._address)
            or _AGENT
        }
        if anonymous:
            return headers
        extra: dict[str, str] = {}
        for line in (
            self._config.http_values("extraheader", self._address) if self._address.origin == self._origin else ()
        ):
            name, _, value = line.partition(":")
            extra = {**extra, name.strip().lower(): value.strip()} if line else {}
        self.secrets |= {value.split()[-1] for name, value in extra.items() if value and "auth" in name}
        if self._login:
            extra["authorization"] = self._login.header
        return headers | extra

    def _once(
        self, path: str, headers: dict[str, str], body: IO[bytes] | None, *, anonymous: bool = False
    ) -> urllib3.BaseHTTPResponse:
        address, environ, size = self._address, self._machine.environ, 0
        if body:
            size = body.seek(0, 2)
            body.seek(0)
            headers = {**headers, "content-length": str(size)}
        # urllib3 also holds the sending of a body to the limit for connecting.
        wait = answer_limit(self.limit, size)
        timeout = urllib3.Timeout(connect=wait if body else self.limit / 2, read=wait)
        method, url = "POST" if body else "GET", f"{address.url}/{path}"
        if self._last:
            with closing(self._last), suppress(Fault), on_the_network(self.limit):
                self._last.read(PIECE)  # Reading to its end frees the connection for this request.
        with on_the_network(self.limit):
            if self._pool is None:
                proxy = proxy_for(address, environ, self._config)
                self.secrets.add((proxy and proxy.password) or "")
                self._pool = open_pool(address, proxy, environ, self._config)
            headers = self._headers(anonymous=anonymous) | headers
            try:
                self._last = self._pool.urlopen(
                    method, url, redirect=False, headers=headers, body=body, timeout=timeout, preload_content=False
                )
            except ValueError:  # Its message would quote the header, which may be a token.
                raise Fault("address", "it, or http.extraHeader, has characters that http does not allow") from None
        return self._last

    def _authorized(self, path: str, headers: dict[str, str], body: IO[bytes] | None) -> urllib3.BaseHTTPResponse:
        denials: list[Fault] = []
        request = sha256(f"{self._address.url}/{path}".encode(errors="replace")).hexdigest()
        known = None if self._login else self._challenges.pop(request, None)
        challenges = list(known or ())

        def attempt() -> urllib3.BaseHTTPResponse | None:
            """The answer, unless another login may get a better one."""
            response = self._once(path, headers, body)
            if response.status in (403, 404) and not body and self._login and self._login.borrowed:
                denials.append(fault_of(response, self.limit, pushing=False))
            elif response.status != 401:
                return response
            challenges[:] = response.headers.getlist("www-authenticate")
            return None

        if known is None and (response := attempt()) is not None:
            return response
        tried = {self._login[:2]} if self._login else set()
        redirected = self._address.origin != self._origin
        for login in credentials.logins(self._machine, self._config, self._address, challenges, redirected=redirected):
            if login[:2] not in tried:
                tried.add(login[:2])
                self._use(login)
                if (response := attempt()) is not None:
                    self._challenges[request] = tuple(challenges)
                    if response.status == 200:
                        credentials.report(self._machine, self._config, login, accepted=True)
                    return response
            credentials.report(self._machine, self._config, login, accepted=False)
        if known is not None:  # It may want none by now.
            self._login = None
            if (response := attempt()) is not None:
                return response
        cause = "it refused the credentials" if tried else "it wants credentials, and none were found"
        raise denials[0] if denials else Fault("credentials", cause, LOGIN_REMEDY)

    def _follow(self, location: str, path: str) -> None:
        follow = self._config.http("followredirects", self._address)
        if follow is not None and not is_true(follow):
            remedy = "Run `memsync remote URL` with its new address."
            raise Fault("git-setting", "it redirects, which http.followRedirects forbids", remedy)
        old, target = self._address, urljoin(f"{self._address.url}/{path}", location).partition("?")[0]
        new = parse_address(target.removesuffix("/info/refs"))
        if not new or not target.endswith("/info/refs") or new.scheme not in ("https", old.scheme):
            raise Fault("remote-error", f"it redirects to {target}, which is not a safe address of a repository")
        if new.origin == old.origin:
            self._address = old._replace(path=new.path)
        else:
            self._address, self._login = new, None
            self.close()

    def _checked(self, response: urllib3.BaseHTTPResponse, *, pushing: bool = False) -> urllib3.BaseHTTPResponse:
        if response.status == 200 and response.headers.get("content-type", "").startswith("application/x-git-"):
            return response
        with response:
            raise fault_of(response, self.limit, pushing=pushing)

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterator[bytes] | None = None,
        raise_for_status: bool = True,
    ) -> tuple[Any, Callable[[int], bytes]]:
        """dulwich asks for a path below the address, which may have been redirected since."""
        path = re.findall(r"info/refs\?service=[\w-]+$|[\w-]+$", url)[-1]
        headers = {name.lower(): value for name, value in (headers or {}).items()}
        if data is not None:
            response = self._post(path, headers, data)
            return _Answer(response.headers["content-type"]), _reader(self._pieces(response))
        service = path.partition("=")[2]
        if not (listing := self._held.pop(service, None)):
            response = self._advertisement(path, headers)
            listing = response.headers["content-type"], b"".join(self._pieces(response))
        if service in self._to_hold:
            self._to_hold.remove(service)
            self._held[service] = listing
        return _Answer(listing[0]), _reader(iter(listing[1:]))

    def _pieces(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        pace = Pace(self.limit)
        while True:
            with on_the_network(self.limit):
                piece = response.read1(PIECE)
            if not piece:
                return
            pace.report(len(piece))
            yield piece

    def _advertisement(self, path: str, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """As with git, only this request may be redirected."""
        for _ in range(_MAX_REDIRECTS):
            response = self._authorized(path, {**headers, "cache-control": "no-cache", "pragma": "no-cache"}, None)
            if not (location := response.get_redirect_location()):
                return self._checked(response)
            self._follow(location, path)
        raise Fault("remote-error", "it redirects without end")

    def _post(self, service: str, headers: dict[str, str], data: bytes | Iterator[bytes]) -> urllib3.BaseHTTPResponse:
        """The request is gathered first: some servers need its length, and a password may need it sent again."""
        with SpooledTemporaryFile(_IN_MEMORY) as body:
            for chunk in [data] if isinstance(data, bytes) else data:
                body.write(chunk)
            return self._checked(self._authorized(service, headers, body), pushing=service == "git-receive-pack")
