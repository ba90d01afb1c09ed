"""The ways in which a remote on a network fails, each with its remedy."""

import re
from collections.abc import Iterable

from memsync.errors import RemoteError
from memsync.keys.origins import redact
from memsync.store.remote.interface import RateLimitedError, ReadOnlyError

REMOVE_THE_CAUSE = "Remove what it objects to, then run `memsync sync`."
_REMEDIES = {
    "offline": "Your notes are safe here; run `memsync sync` when it can be reached.",
    "stalled": "Run `memsync sync` later; on a slow connection, raise MEMSYNC_TIMEOUT.",
    "credentials": "Check that this account may read and write the repository, then run `memsync sync`.",
    "no-repository": "Create the repository and give this account access, or run `memsync remote URL`.",
    "refused": REMOVE_THE_CAUSE,
    "certificate": (
        "Check this machine's clock. For a private CA, run `git config --global http.sslCAInfo FILE`"
        " or set GIT_SSL_CAINFO, then run `memsync sync`."
    ),
    "remote-format": "Make a repository with `git init --bare --object-format=sha1`, then run `memsync remote URL`.",
    "remote-error": "Check that `git ls-remote` works with this address, then run `memsync sync`.",
    "address": "Run `memsync remote URL` with an ssh, https or git:// address, or a path.",
}
# What git servers and forges say instead of listing their refs. The first match counts.
_SAYINGS = (
    ("offline", r"too many|try again|temporarily|rate limit"),
    (
        "no-repository",
        r"does not appear to be a git repo|not exported|(repository|project).{0,200}(not found|be found)",
    ),
    ("no-repository", r"(?<!host )does not exist|no such (repository|project)|(cannot|could not|n't) find repo"),
    ("refused", r"service not enabled|archived|mirror.{0,100}read.only"),
    ("credentials", r"denied|not allowed|unauthorized|not authorized|read.only|forbidden|permission"),
)
# By default `git daemon` has one answer for a missing repository and for a push that it does not take.
_DAEMON_REMEDY = "Check the path, and that `git daemon` exports it with --enable=receive-pack; then run `memsync sync`."
_COLOUR = r"[\x1b?]\[[0-9;]*[mK]"  # dulwich has already put a ? for the escape in what a hook printed.
_MAX_CAUSE = 1000


class Fault(Exception):
    """A failure inside a transport, before it is told whose it is. Only a `passing` one is worth retrying."""

    def __init__(self, kind: str, cause: str, remedy: str = "", *, passing: bool | None = None) -> None:
        super().__init__(kind)
        self.kind, self.cause, self.remedy = kind, cause, remedy or _REMEDIES[kind]
        self.passing = kind == "offline" if passing is None else passing
        self.retry_after = 0.0  # For how many seconds the server asked to be left alone.
        self.at_login = False  # Whether it was turned away before it had asked for anything.
        self.error_type = RemoteError

    def as_error(self, url: str, secrets: Iterable[str]) -> RemoteError:
        """Fit to show and to log: on one line, and without a password, even one that the server echoed."""
        cause = self.cause
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            cause = cause.replace(secret, "***")
        words = "".join(letter if letter.isprintable() else " " for letter in re.sub(_COLOUR, "", cause))
        cause = " ".join(redact(words).split())[:_MAX_CAUSE].rstrip(".: ")
        error = self.error_type(self.kind, f"remote {redact(url)}", cause, self.remedy)
        if isinstance(error, RateLimitedError):
            error.seconds = self.retry_after
        return error


def stalled(seconds: float) -> Fault:
    """A wait that ran out."""
    return Fault("stalled", f"the server stalled, and timed out after {seconds:.0f} s")


def dropped(said: str = "") -> Fault:
    """A connection that could not be made, or ended too soon."""
    return Fault("offline", f"it cannot be reached: {said or 'the connection was closed'}")


def rate_limited(said: str, seconds: float) -> Fault:
    """A server that says when to come back."""
    fault = dropped(f"{said}; it asks for a pause of {seconds:.0f} s")
    fault.retry_after, fault.error_type = seconds, RateLimitedError
    return fault


def read_only(denial: Fault) -> Fault:
    """A push that was denied to credentials which may read."""
    remedy = "Notes still arrive here. Give this token or key the right to write, then run `memsync sync`."
    fault = Fault("credentials", f"this device may read but not write; {denial.cause}", remedy)
    fault.error_type = ReadOnlyError
    return fault


def not_git(said: str) -> Fault:
    """An answer that is not in git's protocol."""
    remedy = (
        "See that logging in to the server prints nothing and that git is installed there, then run `memsync sync`."
    )
    return Fault("remote-error", f"the answer is not git's: {said[:200]}", remedy)


def turned_away(said: str) -> Fault:
    """The server's own words for why it will not serve."""
    kind = next((kind for kind, pattern in _SAYINGS if re.search(pattern, said, re.IGNORECASE)), "remote-error")
    if kind == "no-repository":
        remedy = _DAEMON_REMEDY if "not exported" in said else ""
        return Fault(kind, f"there is no such repository, or no access to it: {said}", remedy)
    if "archived" in said.lower():
        remedy = "Unarchive it on the forge, or run `memsync remote URL`."
        return Fault("refused", f"the repository is archived: {said}", remedy)
    remedy = "Allow pushes on the server, then run `memsync sync`." if kind == "refused" else ""
    return Fault(kind, f"the server said: {said}", remedy)
