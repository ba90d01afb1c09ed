"""The passwords to try on an http server, from every place where git would look and from the environment."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from memsync.config import Machine
from memsync.disk import atomic
from memsync.store.remote.address import Address
from memsync.store.remote.gitconfig import GitConfig
from memsync.store.remote.limits import PROMPT_FACTOR, time_limit

# The variables that each forge's own tools read. They go to that forge alone.
_HOST_TOKENS = {
    ("https", "github.com", 443): ("GH_TOKEN", "GITHUB_TOKEN"),
    ("https", "gitlab.com", 443): ("GITLAB_TOKEN",),
}
_SHORTEST_TOKEN = 20
_NETRC_WORD = r'"((?:\\.|[^"\\\n])*)"|(\S+)'
_NETRC_ASIDES = r"(?ms)^[ \t]*(?:#[^\n]*|macdef\s.*?(?:\n\r?\n|\Z))"


def basic(user: str, password: str) -> str:
    """A user and password as Basic authentication sends them."""
    return b64encode(f"{user}:{password}".encode(errors="surrogateescape")).decode()


class Login(NamedTuple):
    """`filled` is the answer of `git credential fill`, if that is where it came from.

    A `borrowed` token was set for a forge's own tools, and may be valid without reaching this repository.
    """

    user: str
    password: str
    filled: bytes = b""
    borrowed: bool = False
    scheme: str = ""  # If a helper names one, such as Bearer, the password is sent as it is.

    @property
    def header(self) -> str:
        """The value of `Authorization`."""
        return f"{self.scheme} {self.password}" if self.scheme else f"Basic {basic(self.user, self.password)}"


def logins(
    machine: Machine, config: GitConfig, address: Address, challenges: Sequence[str], *, redirected: bool
) -> Iterator[Login]:
    """Each in turn; a helper is asked only when it comes to that. `redirected` is to another origin."""
    if address.password is not None:
        yield Login(address.user, address.password)
    names = [*([] if redirected else ["MEMSYNC_TOKEN"]), *_HOST_TOKENS.get(address.origin, ())]
    token_user = "x-token-auth" if address.host == "bitbucket.org" else "x-access-token"
    for name in names:
        if token := machine.environ.get(name, "").strip():
            yield Login(address.user or token_user, token, borrowed=name != "MEMSYNC_TOKEN")
    # In https://TOKEN@host the user is the secret. A mere name goes last: servers count failed logins.
    alone = [Login(address.user, "")] if address.user and address.password is None else []
    if len(address.user) >= _SHORTEST_TOKEN:
        yield from alone
    yield from _from_netrc(machine, address, redirected)
    yield from _from_helpers(machine, config, address, challenges)
    yield from alone


def _from_helpers(machine: Machine, config: GitConfig, address: Address, challenges: Sequence[str]) -> Iterator[Login]:
    # Given the whole URL, git takes it apart as it does for its own connections. That clears any earlier line.
    lines = [f"url={address.with_user}", "capability[]=authtype", *(f"wwwauth[]={text}" for text in challenges)]
    request = "".join(f"{line}\n" for line in lines if line.isprintable()).encode()
    # A person who mistypes, or whose stored password has expired, is asked once more.
    for _ in range(2 if machine.interactive else 1):
        filled = _git_credential(machine, config, "fill", request)
        answer = dict(line.partition("=")[::2] for line in filled.decode(errors="surrogateescape").splitlines())
        if "authtype" in answer and "credential" in answer:
            yield Login("", answer["credential"], filled, scheme=answer["authtype"])
        elif "password" in answer:
            yield Login(answer.get("username", ""), answer["password"], filled)
        else:
            return


def report(machine: Machine, config: GitConfig, login: Login, *, accepted: bool) -> None:
    """Tell the helpers how their password fared. With nobody there to give another, none is erased."""
    if login.filled and (accepted or machine.interactive):
        _git_credential(machine, config, "approve" if accepted else "reject", login.filled)


def _git_credential(machine: Machine, config: GitConfig, action: str, request: bytes) -> bytes:
    options = [] if machine.interactive else ["-c", "credential.interactive=false"]
    timeout = time_limit(machine) * (PROMPT_FACTOR if machine.interactive else 1)
    answer = config.git(*options, "credential", action, stdin=request, timeout=timeout, prompts=machine.interactive)
    return b"" if answer.code else answer.output


def _from_netrc(machine: Machine, address: Address, redirected: bool) -> Iterator[Login]:
    for name in (".netrc", "_netrc"):
        entries = []
        with suppress(OSError):
            text = atomic.read_limited(os.path.join(machine.home, name)) or b""
            entries = _netrc_entries(text.decode("utf-8-sig", errors="surrogateescape"))
        own = [entry for entry in entries if entry.get("machine", "").lower() == address.host.lower()]
        for entry in own or [entry for entry in entries if "machine" not in entry and not redirected]:
            if entry.get("password") and address.user in ("", entry.get("login", address.user)):
                yield Login(entry.get("login", address.user), entry["password"])
                break


def _netrc_entries(text: str) -> list[dict[str, str]]:
    """Python's `netrc` refuses the whole file for one word of another program's, such as `port`. Git passes over it."""
    found = re.findall(_NETRC_WORD, re.sub(_NETRC_ASIDES, "", text))
    words = iter(bare or re.sub(r"\\(.)", r"\1", quoted) for quoted, bare in found)
    entries: list[dict[str, str]] = []
    for word in words:
        key = word.lower()
        if key in ("machine", "default"):
            entries.append({})
        if entries and key in ("machine", "login", "password"):
            entries[-1][key] = next(words, "")
    return entries
