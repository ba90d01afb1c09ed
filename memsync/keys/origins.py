"""One spelling for a repository's address, and addresses without their passwords."""

import re
from collections.abc import Collection

# These are compiled when first used: ssh waits for this module to load.
_URL = r"(?!file:)[a-z][a-z0-9+.-]*://(?:[^/]*@)?(\[[^\]]+\]|[^/:@]+)(?::\d*)?/+([^?#@]+)"
_SCP = r"(?:[^/]*@)?(\[[^\]]+\]|[^/:\\]{2,}):(?!//)/*(.+)"
_USER_INFO = r"(?i)\b([a-z][a-z0-9+.-]{0,20}://)([^\s]{1,2000})@"


def normalize_origin(url: str) -> str | None:
    """Host and path, in lower case, without credentials, port or `.git`. None for a local path."""
    url = url.strip().lower()
    match = re.match(_URL, url) or re.fullmatch(_SCP, url)
    if not match:
        return None
    path = match[2].rstrip("/").removesuffix(".git").rstrip("/")
    return f"{match[1]}/{path}" if path and path.isprintable() else None


def origin_prefix(text: str) -> str | None:
    """A host, with any leading segments of a path, from HOST/PATH or any spelling of an address."""
    text = text.strip()
    if len(text.split()) != 1 or text.startswith(("/", "~", ".", "\\", "-")):
        return None
    is_address = "://" in text or (re.fullmatch(_SCP, f"{text}/") and not re.match(r"[^/:@]+:\d+(/|$)", text))
    # One more segment makes an address of a host alone.
    longer = normalize_origin(f"{'' if is_address else 'https://'}{text.rstrip('/')}/-")
    if longer is None or not (is_address or re.match(r"[^/]*[.\]]|localhost/", longer)):
        return None  # With no dot in its host, `acme/billing` is more likely a path with the host left out.
    prefix = longer.removesuffix("/-").rstrip("/")
    return prefix.removesuffix(".git") if "/" in prefix else prefix


def repository_name(origin: str) -> str:
    """The last part of a normalized origin."""
    return origin.rpartition("/")[2]


def different_repositories(some: Collection[str], others: Collection[str]) -> bool:
    """Whether both have origins, and no repository name in common. A fork keeps its name."""
    return bool(some and others) and {*map(repository_name, some)}.isdisjoint(map(repository_name, others))


def redact(text: str) -> str:
    """Text with the credentials taken out of its URLs. Over http a user name may be a token."""

    def replace(match: re.Match[str]) -> str:
        scheme, user = match[1], match[2].partition(":")[0]
        return f"{scheme}{user}@" if "ssh" in scheme.lower() else scheme

    return re.sub(_USER_INFO, replace, text)
