"""Which file names are memory."""

import re
import unicodedata

MAX_DEPTH = 32
TOO_LARGE = "larger than 5 MB"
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


def is_skipped(name: str) -> bool:
    """Whether a name is a dot-file or the litter of an editor or operating system."""
    return name[:1] == "." or (not name.endswith(".md") and _LITTER.fullmatch(name) is not None)


def is_safe(name: str) -> bool:
    """Whether one part of a path can be committed, and means nothing special to any git or terminal."""
    return bool(_ORDINARY.fullmatch(name)) or (name[:1] not in ("", ".") and not re.search(_UNSAFE, name.lower()))


def is_accepted(name: str) -> bool:
    """Whether a scan would give this name."""
    return is_safe(name) and not is_skipped(name) and unicodedata.is_normalized("NFC", name)


def windows_refuses(path: str) -> bool:
    """Whether Windows cannot hold a path. It accepts a write to `aux.md`, and leaves no file."""
    return any(re.search(_NOT_ON_WINDOWS, name, re.IGNORECASE) for name in path.split("/"))
