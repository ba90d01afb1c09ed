"""Which file names are synced."""

import re
import unicodedata

MAX_DEPTH = 32
TOO_LARGE, UNIT_TOO_LARGE = "larger than 5 MB", "larger than 50 MB"
# As .gitignore patterns, so that plain git passes over the same files.
LITTER = (
    "*~",
    "~$*",
    "[#]*#",
    "*.sw[nop]",
    "*.tmp",
    "*.tmp.[0-9]*",
    "[Tt]humbs.db",
    "[Dd]esktop.ini",
    "Icon[\r]",
)
_LITTER = re.compile(r"(?:.*~|~\$.*|#.*#|.*\.sw[nop]|.*\.tmp(?:\.[0-9][\w.]*)?|[Tt]humbs\.db|[Dd]esktop\.ini|Icon\r)")
_ORDINARY = re.compile(r"[\w-][\w .-]*", re.ASCII)
# Besides separators and controls: what NTFS or HFS+ would take for ".git". Slow to compile, and seldom needed.
_UNSAFE = r"[/\x00-\x1f\x7f-\x9f\ud800-\udfff]|(?:^|\\)git~1|\\\.|^[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]+\."
_NOT_ON_WINDOWS = r'[<>:"\\|?*]|[. ]$|^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$)'
# Beside programs: what tools install or cache, and the marks of other folders like those.
_INSTALLED = frozenset(
    ("node_modules", "__pycache__", ".venv", ".tox", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache")
)
MARKS_OF_INSTALLED = frozenset(("pyvenv.cfg", "CACHEDIR.TAG"))
_PROGRAM_LITTER = r"\.DS_Store|\._.*|\.#.*|.*\.pyc|\..*\.(?:memsync-tmp|icloud)"
_CREDENTIALS = r"\.credentials\.json|\.netrc|\.env(?:\.(?!.*(?:example|sample|template)$).*)?"


def is_skipped(name: str, programs: bool = False) -> bool:
    """Whether a name is the litter of an editor or operating system, or a dot-file where there are no `programs`."""
    if name.endswith(".md") and name[:1] != ".":
        return False
    if programs:
        return name in _INSTALLED or bool(_LITTER.fullmatch(name) or re.fullmatch(_PROGRAM_LITTER, name))
    return name[:1] == "." or _LITTER.fullmatch(name) is not None


def holds_credentials(name: str) -> bool:
    """Whether a dot-file is one of those that are made for secrets."""
    return name[:1] == "." and re.fullmatch(_CREDENTIALS, name.lower()) is not None


def is_safe(name: str, programs: bool = False) -> bool:
    """Whether one part of a path can be committed, and means nothing special to any git or terminal."""
    if programs and name[:1] == ".":
        return bool(_ORDINARY.fullmatch(name[1:])) and name.lower().rstrip(". ") not in (".git", ".gitmodules")
    return bool(_ORDINARY.fullmatch(name)) or (name[:1] not in ("", ".") and not re.search(_UNSAFE, name.lower()))


def is_accepted(name: str, programs: bool = False) -> bool:
    """Whether a scan would give this name."""
    if name.endswith(".md") and _ORDINARY.fullmatch(name):  # Nearly every name.
        return True
    if programs and (name in MARKS_OF_INSTALLED or holds_credentials(name)):
        return False
    return is_safe(name, programs) and not is_skipped(name, programs) and unicodedata.is_normalized("NFC", name)


def windows_refuses(path: str) -> bool:
    """Whether Windows cannot hold a path. It accepts a write to `aux.md`, and leaves no file."""
    return any(re.search(_NOT_ON_WINDOWS, name, re.IGNORECASE) for name in path.split("/"))
