"""A project's key, and the name of its folder in the store."""

import hashlib
import re
import unicodedata
from functools import lru_cache

MAX_FOLDER_BYTES = 80
_DIGEST_LENGTH = 12
_PLAIN = re.compile(r"~(?:/[a-z0-9_][a-z0-9_.-]*)+")
# Fixed ranges, not Unicode categories: a folder's name must not change with Python's version.
_UNREADABLE = r"[^a-z0-9_.+\-\xc0-\u1fff\u3041-\ud7a3]+"  # Slow to compile, and seldom needed.
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com[0-9]|lpt[0-9])(?:\.|$)")
_LIKE_LITTER = re.compile(r"\.(?:tmp|sw[nop]|db|ini)$|\.tmp\.")  # A scan would pass over these.
_ANCHORED = re.compile(r"~(?:[/#]|$)|/|[A-Za-z]:/")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@lru_cache(maxsize=4096)
def fold(key: str) -> str:
    """The form in which keys compare."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", key).casefold())


def natural_key(short_path: str, repository: str | None) -> str:
    """The key of a directory, given as `~/…` or absolute, whose origin has this repository name."""
    key = _CONTROL.sub("?", unicodedata.normalize("NFC", short_path))
    return with_repository(key, repository) if repository and not key.startswith("~") else key


def with_repository(key: str, repository: str) -> str:
    """A key told apart from another repository's at the same path."""
    return key if key.endswith(f"#{repository}") else f"{key}#{repository}"


def is_valid(key: object) -> bool:
    """Whether something read from the remote can be a key."""
    if not isinstance(key, str) or _CONTROL.search(key) or len(key) > 4096:
        return False
    return bool(_ANCHORED.match(key)) and {".", ".."}.isdisjoint(key.replace("\\", "/").split("/"))


@lru_cache(maxsize=4096)
def folder_name(key: str) -> str:
    """The folder under `projects/`. This is part of the format: changing it strands stored notes."""
    folded = fold(key)
    if folded == "~":
        return "+home"
    joined = folded.removeprefix("~/").replace("/", "+")
    reserved = _WINDOWS_DEVICE.match(joined) or _LIKE_LITTER.search(joined)
    if _PLAIN.fullmatch(folded) and len(joined) <= MAX_FOLDER_BYTES and joined[-1] != "." and not reserved:
        return joined
    # No plain name holds "=", and the digest tells apart the keys that read alike.
    tail = re.sub(_UNREADABLE, "-", joined).encode()[-(MAX_FOLDER_BYTES - _DIGEST_LENGTH - 1) :]
    slug = tail.decode(errors="ignore").strip("-+.")
    if _WINDOWS_DEVICE.match(slug):
        slug = slug.replace(".", "-", 1)
    digest = hashlib.sha256(folded.encode(errors="surrogatepass")).hexdigest()
    return f"{slug or 'project'}={digest[:_DIGEST_LENGTH]}"


def folder_of(key: str) -> str:
    """The key's folder, relative to the store."""
    return f"projects/{folder_name(key)}"
