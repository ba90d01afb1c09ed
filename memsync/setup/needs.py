"""What this device's settings run and its instructions import, and which of that is not carried or not here."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from memsync.device.device import Device
from memsync.disk import atomic
from memsync.layout import is_within
from memsync.notes.blob import Blob, ancestors
from memsync.pairs.outside import read_outside, scan_outside
from memsync.programs import find_program
from memsync.reports import Problem
from memsync.setup.imports import File, as_location, imports_in
from memsync.setup.leaving import is_among
from memsync.setup.settings import CARRIED, EXECUTING, value_of
from memsync.setup.sources import FILES, INSTRUCTIONS, SETTINGS, Source, can_be_added, config_dir, relative
from memsync.setup.views import pair_of
from memsync.store.trees import is_below
from memsync.wording import quote

SCRIPT = re.compile(
    r".*\.(?:(?:ba|z|fi)?sh|py|[cm]?[jt]s|tsx|rb|pl|php|lua|go|swift|nu|ps1|bat|cmd|jq|awk|applescript|scpt)", re.I
)
# A variable as sh, PowerShell or cmd spells it, with any default.
_VARIABLE = r"\$\{(?:env:)?NAME(?::?[-=?](?:\$\{HOME\}|[^{}])*)?\}|\$(?:env:)?NAME\b|%NAME%"
_CONFIG_DIR = re.compile(_VARIABLE.replace("NAME", "CLAUDE_CONFIG_DIR"), re.I)
_HOME = re.compile(_VARIABLE.replace("NAME", "(?:HOME|USERPROFILE)") + r"|(?<![\w/\\])~(?=[/\\])", re.I)
# All that may stand in a command before the file that it runs. After an option comes what may be a file of keys.
_RUNNER = r"(?:ba|da|z|fi)?sh|python[\d.]*|node|bun|ruby|perl|source|\.|env|exec|nohup|if|then|else|do|\{"
_BEFORE_A_PROGRAM = re.compile(rf"[\s(]*+(?:(?:\w++=\S*+|(?:\S*/)?(?:{_RUNNER}))\s++)*+")
_SEPARATOR = re.compile(r"[;&|\n]|\$\(")
# A word of a shell's line, with the `>` before it if it is written to.
_WORD = re.compile(r"""(>\s*)?((?:"[^"]*+"|'[^']*+'|\\ |[^\s"'<>|&;()`=])++)""")
_BUILT_IN = r"\.|case|cd|command|echo|eval|exec|exit|export|for|if|printf|pwd|read|set|source|test|true|while"
_PROGRAM = re.compile(rf"(?!(?:{_BUILT_IN})$)[\w.-]+")
# A mention that is a missing file if there is none, unlike `@kim` or `@types/node`.
_LIKE_A_FILE = re.compile(r"(?:~|\.{0,2}|[A-Za-z]:)/[\w ./-]*|[\w ./-]*\.(?:md|txt|json|ya?ml|toml)", re.I)
_LONGEST_COMMAND, _MOST_NEEDS = 8192, 2000
# In place of the home and the config directory while a line is split, since those may have spaces in them.
_HOME_MARK, _CONFIG_MARK = "\1", "\2"


class Need(NamedTuple):
    """A full path, or a program's name, and the file or setting that `verb` it: "runs", "imports" or "names"."""

    path: str
    by: str
    verb: str


def needs_of(device: Device, sources: list[Source]) -> list[Need]:
    """Read from what is applied here, never from what waits: that could name any file."""
    found: list[Need] = []

    def may_go(location: str) -> bool:
        """What only a skipped, linked or private file needs is as much this device's own as that file."""
        for source in (source for source in sources if not source.file):
            if (path := source.path_of(location)) and (source.kind != FILES or can_be_added(device, path)):
                is_linked = any(os.path.islink(source.locate(part)) for part in (*ancestors(path), path))
                return not (is_linked or is_among(path, source.skipped))
        return False

    for source in (each for each in sources if each.kind in (SETTINGS, INSTRUCTIONS, "rules", "skills", "commands")):
        pair = pair_of(device, source)
        with suppress(OSError):
            for path, blob in read_outside(pair, scan_outside(device, pair)).files.items():
                file = File(source.kind, as_location(source.locate(path)), blob)
                if source.kind == SETTINGS and CARRIED[path] in EXECUTING:
                    found += _run_by(device, device.layout.shorten(file.location), CARRIED[path], blob)
                elif file.is_importer:
                    found += _imported_by(device, file)
    seen = set[str]()
    for need in found:  # It grows, with what each of those files needs in turn.
        if need.verb != "names" and need.path not in seen and len(seen) < _MOST_NEEDS and may_go(need.path):
            seen.add(need.path)
            with suppress(OSError, ValueError):
                file = File(INSTRUCTIONS, as_location(need.path), Blob.of(atomic.read_limited(need.path) or b""))
                found += (_imported_by if need.verb == "imports" else _named_beside)(device, file)
    by_path = {need.path: need for need in sorted(found, key=lambda need: need.verb != "names")}
    return list(by_path.values())[:_MOST_NEEDS]


def _imported_by(device: Device, file: File) -> Iterator[Need]:
    for name in imports_in(file):
        # A prompt's relative mention is of a file in whichever project it is used in.
        if not file.is_prompt or name.startswith("~/") or os.path.isabs(name):
            path = os.path.normpath(os.path.join(os.path.dirname(file.location), device.layout.expand(name)))
            if _LIKE_A_FILE.fullmatch(name) or os.path.isfile(path):
                yield Need(path, device.layout.shorten(os.path.normpath(file.location)), "imports")


def _named_beside(device: Device, script: File) -> Iterator[Need]:
    """The scripts and folders beside a script that it may load. That is a guess, so they are never sent unasked."""
    path = os.path.normpath(script.location)
    folder, words = os.path.dirname(path), set(re.findall(r"[\w-]+", script.text))
    for name in atomic.names_in(folder):
        other = os.path.join(folder, name)
        could_be_code = SCRIPT.fullmatch(name) or (folder != config_dir(device) and os.path.isdir(other))
        if could_be_code and name.partition(".")[0] in words:
            yield Need(other, device.layout.shorten(path), "names")


def _run_by(device: Device, shown: str, key: str, blob: Blob) -> Iterator[Need]:
    with suppress(ValueError, RecursionError):
        for command in _commands(value_of(key, blob.data)):
            line, folder = _HOME.sub(_HOME_MARK, _CONFIG_DIR.sub(_CONFIG_MARK, command[:_LONGEST_COMMAND])), ""
            for word, before in _words(line.replace("\\\n", " ")):
                path = word.replace(_HOME_MARK, device.layout.home).replace(_CONFIG_MARK, config_dir(device))
                if before.strip(" (") == "cd":
                    folder = os.path.join(folder, path)
                    continue
                if word.startswith("./") or os.path.isfile(os.path.join(folder, path)):
                    path = os.path.join(folder, path)
                if os.path.isabs(path) and not re.search(r"[$*?\0]", path):
                    is_run = _BEFORE_A_PROGRAM.fullmatch(before) or SCRIPT.fullmatch(path) or _is_a_program(path)
                    yield Need(os.path.normpath(path), shown, "runs" if is_run else "names")
                elif line.split()[:1] == [word] and _PROGRAM.fullmatch(word):
                    yield Need(word, shown, "runs")


def _is_a_program(path: str) -> bool:
    """The executable bit alone does not tell: people give it to files of keys, and some disks to every file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4).startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"))
    return False


def _commands(value: Any) -> Iterator[str]:
    """Every command line in a setting's value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and isinstance(command := value.get("command"), str):
        arguments = value.get("args")
        yield " ".join(f'"{word}"' for word in (command, *arguments)) if isinstance(arguments, list) else command
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _commands(part) if not isinstance(part, str) else ()


def _words(line: str) -> Iterator[tuple[str, str]]:
    """What a line reads or runs, each with what precedes it in its command. One in quotes is split too, for `sh -c`."""
    for match in _WORD.finditer(line):
        word, before = re.sub(r"""["']|\\(?= )""", "", match[2]), _SEPARATOR.split(line[: match.start()])[-1]
        is_a_path = word.startswith((_HOME_MARK, _CONFIG_MARK)) or os.path.isabs(word)
        is_a_line = not is_a_path or re.search(r" -(?:[a-z]{0,3}c|Command) +$", before)
        if " " in word and is_a_line and match[2][0] in "\"'":
            yield from _words(match[2][1:-1])
        elif not match[1]:
            yield word.replace("\\", "/"), before


def to_add(device: Device, sources: list[Source], needs: list[Need]) -> dict[str, Need]:
    """The files in the config directory that are needed and not carried, by their path in it."""
    found: dict[str, Need] = {}
    for source in (source for source in sources if source.kind == FILES):
        for need in needs:
            path = relative(need.path, source.outside)
            if path and can_be_added(device, path) and not is_among(path, (*source.chosen, *source.skipped)):
                device.disk.files.add(need.path)
                is_a_new_folder = os.path.isdir(need.path) and not any(is_below(each, path) for each in source.chosen)
                if os.path.isfile(need.path) or (need.verb == "names" and is_a_new_folder):
                    found[path] = need
    return found


def not_carried(device: Device, need: Need) -> Problem:
    """The notice of a file that is needed, and that `carry` has not been asked to take."""
    shown = device.layout.shorten(need.path)
    remedy = f"`memsync carry{f' {quote(shown)}' if need.verb == 'names' else ''}` adds it."
    return Problem("not-carried", shown, f"{need.by} {need.verb} it, and it is not carried", remedy)


def missing(device: Device, needs: list[Need]) -> list[Problem]:
    """A notice of each file or program that is run or imported, and that this device lacks."""

    def is_here(path: str) -> bool:
        return os.path.exists(path) if os.path.isabs(path) else bool(find_program(path, device.machine.environ))

    def remedy(path: str) -> str:
        if is_within(path, config_dir(device)):
            return "Approve it in `memsync review`, or run `memsync carry` on the machine that has it."
        return "Install it, or correct the path."

    return [
        Problem("not-carried", device.layout.shorten(path), f"{by} {verb} it, and it is missing here", remedy(path))
        for path, by, verb in needs
        if verb != "names" and not is_here(path)
    ]
