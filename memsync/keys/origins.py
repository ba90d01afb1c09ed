"""What tells one git repository from another, and addresses without their passwords."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_URL = r"(?!file:)[a-z][a-z0-9+.-]*://(?:[^/]*@)?(\[[^\]]+\]|[^/:@]+)(?::\d*)?/+([^?#@]+)"
_SCP = r"(?:[^/]*@)?(\[[^\]]+\]|[^/:\\]{2,}):(?!//)/*(.+)"
_USER_INFO = r"(?i)\b([a-z][a-z0-9+.-]{0,20}://)([^\s]{1,2000})@"
# The names of each forge that has several, with its usual one first.
_FORGES = (
    ("github.com", "ssh.github.com", "www.github.com"),
    ("gitlab.com", "altssh.gitlab.com", "www.gitlab.com"),
    ("bitbucket.org", "altssh.bitbucket.org", "www.bitbucket.org"),
)
_HOST_NAMES = {name: names for names in _FORGES for name in names}


class Repository(NamedTuple):
    """What is known of a git repository. A plain directory has an empty one. Addresses are normalized."""

    origins: tuple[str, ...] = ()  # Each spelling of the remote `origin`.
    remotes: tuple[str, ...] = ()  # Those of its other remotes.
    roots: tuple[str, ...] = ()  # Its first commit.

    @property
    def origin(self) -> str | None:
        """The origin as a person is shown it."""
        return next(iter(self.origins), None)

    def united(self, other: "Repository") -> "Repository":
        """All that is known of two."""
        return Repository(*(tuple(dict.fromkeys((*ours, *theirs))) for ours, theirs in zip(self, other, strict=True)))


def spellings(origin: str) -> list[str]:
    """A normalized address, or the start of one, under each name of its host. The usual one comes first."""
    host, slash, path = origin.partition("/")
    return [f"{name}{slash}{path}" for name in _HOST_NAMES.get(host, (host,))]


def usual(origins: Iterable[str]) -> set[str]:
    """Some addresses in the form in which they compare."""
    return {spellings(origin)[0] for origin in origins}


def normalize_origin(url: str) -> str | None:
    """Host and path, in lower case, without credentials, port or `.git`. None for a local path."""
    url = url.strip().lower()
    match = re.match(_URL, url) or re.fullmatch(_SCP, url)
    if not match:
        return None
    path = match[2].rstrip("/").removesuffix(".git").rstrip("/")
    return f"{match[1]}/{path}" if path and path.isprintable() else None


def origin_prefix(text: str, *, any_host: bool = False) -> str | None:
    """A host, with any leading segments of a path, from HOST/PATH or any spelling of an address.

    Without `any_host`, HOST needs a dot: `acme/billing` is more likely a path with the host left out.
    """
    text = text.strip()
    if len(text.split()) != 1 or text.startswith(("/", "~", ".", "\\", "-")):
        return None
    is_address = "://" in text or (re.fullmatch(_SCP, f"{text}/") and not re.match(r"[^/:@]+:\d+(/|$)", text))
    # One more segment makes an address of a host alone.
    longer = normalize_origin(f"{'' if is_address else 'https://'}{text.rstrip('/')}/-")
    if longer is None or not (is_address or any_host or re.match(r"[^/]*[.\]]|localhost/", longer)):
        return None
    prefix = longer.removesuffix("/-").rstrip("/")
    return prefix.removesuffix(".git") if "/" in prefix else prefix


def host_of(url: str) -> str:
    """The host of an address, or "" for a local path."""
    return (normalize_origin(url) or "").partition("/")[0]


def repository_name(origin: str) -> str:
    """The last part of a normalized origin."""
    return origin.rpartition("/")[2]


def different_repositories(one: Repository, other: Repository) -> bool:
    """Whether two directories at one path hold different repositories.

    A shared address makes them one. Otherwise a fork has the same name and the same first commit, and both are
    needed: strangers share names, and projects made from one starter share a first commit.
    """
    ours, theirs = usual(one.origins), usual(other.origins)
    if ours & (theirs | usual(other.remotes)) or theirs & usual(one.remotes):
        return False
    shares_root = not set(one.roots).isdisjoint(other.roots)
    if not (ours and theirs):
        return bool(one.roots and other.roots) and not shares_root
    return not shares_root or set(map(repository_name, ours)).isdisjoint(map(repository_name, theirs))


def redact(text: str) -> str:
    """Text with the credentials taken out of its URLs. Over http a user name may be a token."""

    def replace(match: re.Match[str]) -> str:
        scheme, user = match[1], match[2].partition(":")[0]
        return f"{scheme}{user}@" if "ssh" in scheme.lower() else scheme

    return re.sub(_USER_INFO, replace, text) if "://" in text else text
