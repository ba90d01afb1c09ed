"""Pure: whether a unit may apply on arrival. Claude Code reads leniently, so this lists what is safe."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from memsync.notes.blob import Blob, Files
from memsync.notes.setup_merge import LONGEST_HEADER
from memsync.setup.imports import File, Imports, carried_file
from memsync.setup.settings import CARRIED, EXECUTING, PORTABLE, is_known_model, is_surely_valid

_SAFE_KEYS = frozenset(
    (
        *("name", "description", "when_to_use", "argument-hint", "disable-model-invocation", "user-invocable"),
        *("model", "effort", "context", "agent", "background", "paths", "license", "version", "author", "metadata"),
        *("compatibility", "tags", "tools", "disallowedTools", "disallowed-tools", "color", "memory", "maxTurns"),
        "isolation",
    )
)
_ACTING_KEY = re.compile(r"""(hooks|allowed-tools|permissionMode|mcpServers|initialPrompt)["']?\s*:""")
_KEY = re.compile(r"([\w-]+):(.*)", re.ASCII)
_OTHER_LINE_END = re.compile("[\x0b\x0c\x85\u2028\u2029]")
# Claude Code ends a header at any `---`, so a body can start in the middle of a line.
_INLINE_COMMAND = re.compile(r"(?:(?<![!-~])|(?<=---))!(?:`|\$[^\s`]{1,200}`)|```!")
_WORD = re.compile(r"\S+", re.ASCII)


class Unit(NamedTuple):
    """A skill's folder, a settings key or one file. Its `files` are by path below `outside`; none means removal."""

    kind: str
    name: str
    outside: str
    files: Files
    # Whether it loses a file that this device's settings run.
    breaks_a_hook: bool = False
    # Whether it loses a `.gitignore`, and what that is in stays.
    loses_a_gitignore: bool = False
    # Whether the settings run one of its files, and whether they turn Claude Code to another provider.
    is_run: bool = False
    has_another_provider: bool = False


def why_it_waits(unit: Unit, imports: Imports) -> str | None:
    """The first reason why a unit could run a program, read a file or widen access. None if it may apply."""
    if unit.kind == "settings":
        key, value = CARRIED[unit.name], unit.files.get(unit.name)
        reason = _of_setting(key, value)
        if key == "model" and value and not (reason or is_known_model(value.data, unit.has_another_provider)):
            return "this machine's provider may not know that model"
        return reason
    if unit.breaks_a_hook:
        return "it removes a file that your settings run, which may be guarding something"
    if unit.loses_a_gitignore:
        return "it removes a .gitignore, which may be keeping something here"
    # In a kind's own folder, a later file of the same name would be carried too.
    if unit.kind == "files" and not unit.files and (file := imports.importer_of(f"{unit.outside}/{unit.name}")):
        importer = posixpath.basename(file.location)
        return f"it removes a file that {importer} imports, so a later file of that name would be sent to the model"
    for path, blob in sorted(unit.files.items()):
        file = carried_file(unit.kind, unit.outside, path, blob)
        if reason := file.oddity or next(_of_text(file), None) or imports.danger_in(file):
            return f"{path.removeprefix(f'{unit.name}/') if path != unit.name else 'it'} {reason}"
    return "your settings run it" if unit.is_run else None


def _of_setting(key: str, value: Blob | None) -> str | None:
    if key in PORTABLE:
        is_safe = value is None or is_surely_valid(key, value.data)
        return (
            None if is_safe else "if Claude Code does not know this value, it drops the whole file, deny rules and all"
        )
    if value is None:
        return f"it removes `{key}`, which may be guarding something"
    return f"`{key}` {'can run programs' if key in EXECUTING else 'decides what Claude may do without asking'}"


def _of_text(file: File) -> Iterator[str]:
    text = file.text
    if (file.is_prompt or file.kind == "agents") and text.lstrip("\ufeff").startswith("---"):
        yield from _of_header(text.lstrip("\ufeff")[3:].split("\n"))
    if file.is_prompt and _INLINE_COMMAND.search(text):
        yield "has an inline command, which runs when it is used"
    for word in _WORD.findall(text) if file.is_prompt and "$" in text else ():
        if {"!", "@"} & set(word.partition("$")[2]):
            yield f"has `{word[:60]}`, which an empty argument can turn into a command or a file to read"


def _of_header(lines: list[str]) -> Iterator[str]:
    end = next((number for number, line in enumerate(lines) if number and line.rstrip(" \t") == "---"), None)
    if end is None:
        yield "has a header that no `---` closes"
        return
    if len(block := "\n".join(lines[:end])) > LONGEST_HEADER:
        yield "has a header that is too long to check"
        return
    if acting := _ACTING_KEY.search(block):
        yield f"has `{acting[1]}` in its header, which can run programs or widen access"
    values: dict[str, str] = {}
    for number, line in enumerate(lines[:end], 1):
        match = _KEY.fullmatch(line)
        if _OTHER_LINE_END.search(line):
            yield f"has an unusual line end in its header, at line {number}"
        elif match and match[1] in values:
            yield f"has `{match[1]}` twice in its header"
        elif match and match[1] not in _SAFE_KEYS:
            yield f"has `{match[1][:60]}` in its header, which is not known to be harmless"
        elif match:
            values[match[1]] = match[2]
        elif values and line.startswith((" ", "- ")):
            values[next(reversed(values))] += line
        elif line.strip(" \t") and not line.lstrip(" ").startswith("#"):
            yield f"has a header that is not plain YAML at line {number}"
    for key, value in values.items():
        if _is_left_open(value.strip()):
            yield f"has a header that is not valid YAML: the value of `{key}` is never closed"


def _is_left_open(value: str) -> bool:
    closing = {"[": "]", "{": "}", '"': '"', "'": "'"}.get(value[:1])
    return closing is not None and closing not in value[1:]
