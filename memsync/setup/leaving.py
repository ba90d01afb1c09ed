"""Pure: what of a set-up stays on this device by design, which is no failure."""

import posixpath
import re
from collections.abc import Container, Iterable, Mapping

from memsync.checkouts.repository import ignore_test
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
    r"\.claude\.json.*|\.?credentials(?:\.json.*)?|history\.jsonl|(?:.*[-.])?settings\b.*\.json\b.*"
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
    """The paths that some `.gitignore` files, given by their own paths, name. As in git, the nearest decides."""
    tests = {posixpath.dirname(path): ignore_test(data) for path, data in gitignores.items()}

    def is_ignored(path: str) -> bool:
        nearest_first = (folder for folder in reversed(["", *ancestors(path)]) if folder in tests)
        answers = (tests[folder](path[len(folder) :].lstrip("/")) for folder in nearest_first)
        return next((answer for answer in answers if answer is not None), False)

    return set(filter(is_ignored, paths)) if tests else set()
