"""Pure: what of a set-up stays on this device by design, which is no failure."""

import os
import posixpath
import re
from collections.abc import Container, Iterable, Mapping
from functools import cache

from memsync.checkouts.repository import ignore_filter
from memsync.keys.names import fold
from memsync.notes.blob import ancestors

GITIGNORE = ".gitignore"


class Uncarried(str):
    """A reason to leave a path alone in both directions, and out of its unit. The person is told once."""


class Omitted(Uncarried):
    """The same, where there is nothing to tell."""


SKIPPED, UNCHOSEN = Omitted("skipped on this device"), Omitted("not among the paths that are carried")
LITTER, IGNORED = Omitted("a log, or Claude Code's trash"), Omitted(f"named in a {GITIGNORE}")
ALSO_ELSEWHERE = Uncarried("this device's own, and not the file of that name that another one sends")

_LITTER = re.compile(r"\.trash|.*\.log(?:\.[\d-]+)?(?:\.gz)?|(?:.*/)?logs/.*\.(?:jsonl?|txt)", re.IGNORECASE)
_PRIVATE_FILE = re.compile(
    r"\.claude\.json.*|\.?credentials(?:\.json.*)?|history\.jsonl.*|(?:.*[-.])?settings\b.*\.json\b.*"
)
# Claude Code's own records. The pattern's end is for the short names by which Windows knows other folders.
_PRIVATE_FOLDER = re.compile(
    r"projects|plugins|backups|debug|file-history|ide|paste-cache|session-env|sessions|shell-snapshots|.*~\d.*"
)


def is_litter(path: str) -> bool:
    """Whether a path, below a skill or a kind's folder, is a log or Claude Code's trash."""
    return _LITTER.fullmatch(path) is not None


def is_private(path: str) -> bool:
    """Whether a path in the config directory may hold logins, conversations or settings, and is never carried."""
    parts = fold(path).split("/")
    return bool(_PRIVATE_FOLDER.fullmatch(parts[0])) or any(map(_PRIVATE_FILE.fullmatch, parts))


def is_among(path: str, tops: Container[str]) -> bool:
    """Whether a path is one of some others, or lies below one."""
    return any(top in tops for top in (path, *ancestors(path), ""))


def ignored(paths: Iterable[str], gitignores: Mapping[str, bytes]) -> set[str]:
    """The paths that some `.gitignore` files, given by their own paths, name. A folder's path ends in "/".

    As in git, the nearest file's last pattern decides, and nothing in an ignored folder can be brought back.
    """
    rules = {posixpath.dirname(path): ignore_filter(data).patterns[::-1] for path, data in gitignores.items()}

    @cache
    def is_ignored(path: str, is_folder: bool) -> bool:
        if (parent := posixpath.dirname(path)) and is_ignored(parent, True):
            return True
        for folder in reversed(["", *ancestors(path)]):
            name = os.fsencode(path[len(folder) :].lstrip("/"))
            if rule := next((rule for rule in rules.get(folder, ()) if rule.matches(name, is_folder)), None):
                return rule.is_exclude
        return False

    return {path for path in paths if is_ignored(path.rstrip("/"), path.endswith("/"))} if rules else set()
