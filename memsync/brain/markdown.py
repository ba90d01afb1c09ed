"""Just enough markdown: telling prose from code, and writing text and links that stay what they are."""

import re
from collections.abc import Callable, Iterator

_FENCE = re.compile(r"(?:[ \t>]|[-*+][ \t]|\d{1,9}[.)][ \t])*+(`{3,}+(?=[^`]*$)|~{3,}+)")
_ITEM = re.compile(r"[ \t>]*+(?:[-*+]|\d{1,9}[.)])[ \t]")
_OWN_BLOCK = re.compile(r"[ \t>]*+(?:#{1,6}[ \t]|\|)")
_LINES = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_TICKS = re.compile(r"`+")
# Not with a bar, which would end a table's cell, nor starting with "=" or "$", which the Dataview plugin would run.
_SIMPLE_SPAN = re.compile(r"(?<!`)(`[^`|=$ ][^`|]*+`)(?!`)")
_MARKUP = re.compile(r"[\\`*\[\]<>|#$^~%&]|(?<![^\W_])_|_(?![^\W_])|=(?==)")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")
# Obsidian does not decode what is reserved in a URL, such as %26, so only what must be is encoded.
_UNSAFE_IN_LINK = re.compile(r"""[\s%()<>\[\]|^`"\\#]""")


def one_line(text: str) -> str:
    """Text with each run of blanks and control characters as one space."""
    return _UNPRINTABLE.sub(" ", text).strip()


def escape(text: str) -> str:
    """Text that shows as it is, on one line."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def escape_prose(text: str) -> str:
    """Like `escape`, but a simple code span stays code."""
    pieces = _SIMPLE_SPAN.split(one_line(text))
    return "".join(piece if number % 2 else _MARKUP.sub(r"\\\g<0>", piece) for number, piece in enumerate(pieces))


def address(path: str) -> str:
    """A relative path as a link's destination. Without the `./`, Obsidian guesses among all files of that name."""
    return encode(path if path.startswith("../") else f"./{path}")


def encode(text: str) -> str:
    """Text as part of a link's destination."""
    return _UNSAFE_IN_LINK.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)


def change_prose(text: str, change: Callable[[str], str]) -> str:
    """Apply a change to everything but code blocks and code spans."""
    pieces = []
    for block, is_code in _blocks(text):
        position = 0
        for start, end in [(0, len(block))] if is_code else _code_spans(block):
            pieces += [change(block[position:start]), block[start:end]]
            position = end
        pieces.append(change(block[position:]))
    return "".join(pieces)


def _blocks(text: str) -> Iterator[tuple[str, bool]]:
    """The text in pieces that no code span can cross, and whether each is code."""
    paragraph: list[str] = []
    fence, quoted, margin = "", False, 0  # The margin is where the text of the last list item starts.
    for line in _LINES.findall(text):
        if fence and (not quoted or line.lstrip().startswith(">")):
            mark = line.lstrip(" \t>").rstrip()
            if mark.startswith(fence) and not mark.strip(fence[0]):
                fence = ""
            yield line, True
            continue
        fence, blank = "", not line.strip()
        if not (paragraph or blank) and not line.expandtabs(4)[: margin + 4].strip(" "):
            yield line, True
            continue
        opening, item, alone = _FENCE.match(line), _ITEM.match(line), _OWN_BLOCK.match(line)
        if item or not (blank or line[0] in " \t" or paragraph):
            margin = len(item[0].expandtabs(4)) if item else 0
        if paragraph and (opening or item or alone or blank):
            yield "".join(paragraph), False
            paragraph = []
        if opening:
            fence, quoted = opening[1], ">" in opening[0]
        if opening or alone or blank:
            yield line, bool(opening)
        else:
            paragraph.append(line)
    yield "".join(paragraph), False


def _code_spans(block: str) -> Iterator[tuple[int, int]]:
    """A run of backticks opens a span if a later run is just as long."""
    runs = [match.span() for match in _TICKS.finditer(block)]
    ends: dict[int, list[int]] = {}  # By length, last first.
    for start, end in reversed(runs):
        ends.setdefault(end - start, []).append(end)
    position = 0
    for start, end in runs:
        if start < position:
            continue
        start += block[start - 1 : start] == "\\"
        later = ends.get(end - start, [])
        while later and later[-1] <= end:
            later.pop()
        if later:
            position = later[-1]
            yield start, position
