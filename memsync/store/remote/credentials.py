"""The passwords to try on an http server, from every place where git would look and from the environment."""

import netrc
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from memsync import programs
from memsync.config import Layout, Machine
from memsync.store.remote.address import Address
from memsync.store.remote.environment import for_git
from memsync.store.remote.gitconfig import find_program
from memsync.store.remote.wire import PROMPT_FACTOR, time_limit

# The variables that each forge's own tools read. They go to that forge alone.
_HOST_TOKENS = {
    ("https", "github.com", 443): ("GH_TOKEN", "GITHUB_TOKEN"),
    ("https", "gitlab.com", 443): ("GITLAB_TOKEN",),
}
_SHORTEST_TOKEN = 20


class Login(NamedTuple):
    """`filled` is the answer of `git credential fill`, if that is where it came from.

    A `borrowed` token was set for a forge's own tools, and may be valid without reaching this repository.
    """

    user: str
    password: str
    filled: bytes = b""
    borrowed: bool = False


def logins(machine: Machine, address: Address, *, redirected: bool) -> Iterator[Login]:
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
    yield from _from_netrc(machine, address)
    yield from _from_helpers(machine, address)
    yield from alone


def _from_helpers(machine: Machine, address: Address) -> Iterator[Login]:
    # A person who mistypes, or whose stored password has expired, is asked once more.
    for _ in range(2 if machine.interactive else 1):
        fields = {"protocol": address.scheme, "host": address.authority, "path": address.path.lstrip("/")}
        fields |= {"username": address.user} if address.user else {}
        if not all(value.isprintable() for value in fields.values()):
            return
        filled = _git_credential(machine, "fill", "".join(f"{key}={value}\n" for key, value in fields.items()).encode())
        answer = dict(line.partition("=")[::2] for line in filled.decode(errors="surrogateescape").splitlines())
        if "password" not in answer:
            return
        yield Login(answer.get("username", ""), answer["password"], filled)


def report(machine: Machine, login: Login, *, accepted: bool) -> None:
    """Tell the helpers how their password fared. With nobody there to give another, none is erased."""
    if login.filled and (accepted or machine.interactive):
        _git_credential(machine, "approve" if accepted else "reject", login.filled)


def _from_netrc(machine: Machine, address: Address) -> Iterator[Login]:
    for name in (".netrc", "_netrc"):
        entry = None
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            entry = netrc.netrc(os.path.join(machine.home, name)).hosts.get(address.host)
        if entry and entry[2] and address.user in ("", entry[0]):
            yield Login(entry[0], entry[2])


def _git_credential(machine: Machine, action: str, request: bytes) -> bytes:
    git = find_program(machine, "git")
    if git is None:
        return b""
    command = [git, *([] if machine.interactive else ["-c", "credential.interactive=false"]), "credential", action]
    store = Layout(machine).store  # Not the current directory: its repository may have helpers of its own.
    cwd = store if os.path.isdir(store) else os.fspath(machine.home)
    timeout = time_limit(machine) * (PROMPT_FACTOR if machine.interactive else 1)
    answer = programs.run(command, for_git(machine), request, timeout, cwd=cwd, interactive=machine.interactive)
    return b"" if answer.code else answer.output
