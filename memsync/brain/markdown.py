"""Just enough markdown: telling prose from code, and writing text and links that stay what they are."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINES = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
_MAY_OPEN_A_BLOCK = re.compile(r"```|~~~|    |\t")
_BLANK_LINE = re.compile(r"\n\r?\n")
_LINK_MARK = re.compile(r"\][](:]")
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
    """Apply a change of links to everything but code blocks and code spans."""
    pieces, position = [], 0
    for start, end in _code(_in_doubt(text)):
        pieces += [change(text[position:start]), text[start:end]]
        position = end
    return "".join([*pieces, change(text[position:])])


def _in_doubt(text: str) -> str:
    """A text up to the last paragraph that may have a link in code. Parsing is slow, and most notes need none."""
    block, start, end = _MAY_OPEN_A_BLOCK.search(text), 0, 0
    for stop in (*(blank.end() for blank in _BLANK_LINE.finditer(text)), len(text)):
        if _LINK_MARK.search(text, start, stop) and ("`" in text[start:stop] or (block and block.start() < stop)):
            end = stop
        start = stop
    return text[:end]


def _code(text: str) -> Iterator[tuple[int, int]]:
    """Where each code block, and each code span near a link, starts and ends, in order."""
    if not text:
        return
    blocks, spans = _parsers()
    starts, done = list(accumulate(map(len, _LINES.findall(text)), initial=0)), 0
    for token in blocks.parse(text):
        # The cells of a table's row all have the row's lines.
        if token.map is None or token.type not in ("fence", "code_block", "inline") or token.map[0] < done:
            continue
        start, end = (starts[min(line, len(starts) - 1)] for line in token.map)
        done = token.map[1]
        if token.type != "inline":
            yield start, end
        elif "`" in text[start:end] and _LINK_MARK.search(text, start, end):
            found: list[tuple[int, int]] = []
            spans.inline.parse(text[start:end], spans, {"spans": found}, [])
            yield from ((start + first, start + last) for first, last in found)


@cache
def _parsers() -> "tuple[MarkdownIt, MarkdownIt]":
    """One for blocks, and one that notes where code spans are, which markdown-it's tokens do not say."""
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline, backtick

    def code_span(state: StateInline, silent: bool) -> bool:
        start, tokens = state.pos, len(state.tokens)
        is_matched = backtick(state, silent)
        if len(state.tokens) > tokens:
            state.env["spans"].append((start, state.pos))
        return is_matched

    blocks = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["inline", "text_join"])
    spans = MarkdownIt("zero").enable(["escape", "backticks"])
    spans.inline.ruler.at("backticks", code_span)
    return blocks, spans
