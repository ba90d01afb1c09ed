"""Pure: our block in the user's `CLAUDE.md`, and the copy of the global index that it imports."""

import re
from collections.abc import Sequence

# What Claude Code loads of a project's index.
_MAX_LINES, _MAX_CHARACTERS = 200, 25_000


def block_text(folder: str, copy: str, search: str) -> str:
    """What goes between the markers. People share the file, so nothing in it may differ between devices."""
    imported = copy.replace(" ", "\\ ")
    return f"""\
## Global memory

Besides each project's own memory, you have a global memory in `{folder}/`, which memsync
carries to all of the user's machines. Save a fact there when it holds in every project: who the user is, and how they
like to work. Write one fact to a file, with the same frontmatter as any other memory. memsync adds it to the index.
Keep what is about one project in that project's memory, and never save a secret.

`{search} WORDS` searches the memory of all projects.
It takes only words, and prints the notes to read.
Use it when the user mentions work done elsewhere, or when another project may have met the same problem.

@{imported}
"""


def index_copy(index: bytes, folder: str, brain: str, only: Sequence[str]) -> bytes:
    """What the block imports: this device's particulars, and the global index.

    Whoever can push writes the index, and an `@` in it could have Claude Code read any file. Markdown can start
    a run of text almost anywhere, so every one is replaced.
    """
    lines = index.decode("utf-8-sig", errors="replace").strip().splitlines()
    text = "\n".join(lines[:_MAX_LINES])[:_MAX_CHARACTERS]
    parts = []
    if only:
        parts.append(f"Use `{folder}/` only when working below {' or '.join(f'`{path}`' for path in only)}.")
    if brain:
        parts.append(f"The user reads all memory in the Brain, `{brain}`. Its `projects/` is a mirror: do not edit it.")
    if text:
        parts.append(f"The index of `{folder}/` follows. Its links are relative to that folder, and ＠ is an at sign.")
    parts.append(text or f"There are no notes in `{folder}/` yet.")
    if text != "\n".join(lines):
        parts.append(f"The rest is in `{folder}/MEMORY.md`.")
    return ("\n\n".join(parts) + "\n").replace("@", "＠").encode(errors="replace")


def named_block_text(copy: str) -> str:
    """A named store's block. It loads in every project, so the start hook brings that store's global memory instead."""
    imported = copy.replace(" ", "\\ ")
    return f"@{imported}\n"


def named_index_copy(folder: str) -> bytes:
    """What a named store's block imports."""
    text = f"Read or write `{folder}/` only if you are told at the start that this project belongs to that store.\n"
    return text.replace("@", "＠").encode(errors="replace")


def _marker(edge: str, label: str) -> str:
    return f"<!-- memsync:{edge}{f' {label}' if label else ''} -->"


def _spans(data: bytes, label: str) -> list[tuple[int, int]]:
    """Where each block starts and ends, without its last line end. Raises ValueError rather than guess."""
    if b"\0" in data:
        raise ValueError("it is not saved as UTF-8")
    start, end = (_marker(edge, label) for edge in ("start", "end"))
    either = f"({re.escape(start)}|{re.escape(end)})".encode()

    def unmatched(position: int, missing: str) -> ValueError:
        line = data.count(b"\n", 0, position) + 1
        return ValueError(f"the memsync marker at line {line} has no `{missing}` to match it")

    spans, opened = [], None
    for match in re.finditer(rb"^(?:\xef\xbb\xbf)?[ \t]*" + either + rb"(?=[ \t]*\r?$)", data, re.MULTILINE):
        if match[1] == end.encode():
            if opened is None:
                raise unmatched(match.start(), start)
            spans.append((opened, match.end()))
            opened = None
        elif opened is None:
            opened = match.start(1)
        else:
            raise unmatched(opened, end)
    if opened is not None:
        raise unmatched(opened, end)
    return spans


def _newline(data: bytes) -> bytes:
    """After a final CR, an LF would make a line end of the two, and cutting the block would take both."""
    return b"\r\n" if b"\r\n" in data or data.endswith(b"\r") else b"\n"


def _cut(data: bytes, spans: Sequence[tuple[int, int]]) -> bytes:
    newline = _newline(data)
    for start, end in reversed(spans):
        before, after = data[:start], data[end:]
        if before.endswith(newline * 2):  # The blank line came with the block.
            before = before.removesuffix(newline if after.strip() else newline * 2)
            after = after.removeprefix(newline) if after.strip() else after
        else:
            after = after.removeprefix(newline)
            after = after if before else after.removeprefix(newline)  # Nothing is left for it to part from.
        data = before + after
    return data


def with_block(data: bytes | None, text: str, label: str) -> bytes:
    """`CLAUDE.md` with the block in it once. `label` tells a second memsync's block from the first's."""
    data = data or b""
    spans, newline = _spans(data, label), _newline(data)
    block = f"{_marker('start', label)}\n{text}{_marker('end', label)}".encode().replace(b"\n", newline)
    if spans:
        data = _cut(data, spans[1:])
        return data[: spans[0][0]] + block + data[spans[0][1] :]
    if data.endswith(newline):
        return data + newline + block + newline
    return data + newline * 2 + block if data else block + newline


def without_block(data: bytes, label: str) -> bytes:
    """The reverse of `with_block`, byte for byte."""
    return _cut(data, _spans(data, label))
