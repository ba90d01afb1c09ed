"""Uniting two bodies that have no base, block by block."""

from collections import Counter
from typing import NamedTuple

from memsync.notes.diff import diff
from memsync.notes.header import indent_of
from memsync.notes.lines import HEADING, LIST_ITEM, fenced


class _Block(NamedTuple):
    """A paragraph, list item, table row, heading or fence. `follows` is the text of the block before it."""

    kind: str
    text: str
    blanks: list[str]
    follows: str | None


def unite(one: list[str], other: list[str]) -> list[str]:
    """Shared blocks once, in the order of `one`, and the others whole."""
    blocks, other_blocks = _blocks(one), _blocks(other)
    blocks, other_blocks = _continued(blocks, other_blocks), _continued(other_blocks, blocks)
    texts, other_texts = [block.text for block in blocks], [block.text for block in other_blocks]
    own = Counter(other_texts) - Counter(texts)
    united, done = [], 0
    for hunk in diff(texts, other_texts):
        added = []
        for block in other_blocks[hunk.first : hunk.last]:
            if own[block.text] > 0:
                own[block.text] -= 1
                added.append(block)
        runs = sorted([blocks[hunk.start : hunk.end], added], key=_order)
        united += blocks[done : hunk.start] + runs[0] + runs[1]
        done = hunk.end
    return _lines(united + blocks[done:])


def _continued(blocks: list[_Block], others: list[_Block]) -> list[_Block]:
    """A paragraph that the other side has only added lines to is that longer paragraph."""
    texts, other_texts = ({block.text for block in side} for side in (blocks, others))
    longer = {b.text.partition("\n")[0]: b.text for b in others if b.kind == "paragraph" and b.text not in texts}
    continued = []
    for block in blocks:
        first = block.text.partition("\n")[0]
        if block.text not in other_texts and longer.get(first, "").startswith(f"{block.text}\n"):
            block = block._replace(text=longer.pop(first))
        continued.append(block)
    return continued


def _order(run: list[_Block]) -> tuple[bool, bool, list[str]]:
    """By content, except that no text should land under the other side's heading, or in its unclosed fence."""
    kinds = {block.kind for block in run}
    titled = bool(run) and run[0].follows is None and run[0].text.startswith("# ")
    return "unclosed" in kinds, "heading" in kinds and not titled, [block.text for block in run]


def _lines(blocks: list[_Block]) -> list[str]:
    lines: list[str] = []
    previous = None
    for block in blocks:
        blanks = block.blanks
        if previous and block.follows != previous.text:  # New neighbours must not run into one paragraph.
            same_list = previous.kind == block.kind and block.kind in ("item", "row")
            blanks = blanks or ([] if same_list or previous.kind == "heading" else [""])
        lines += blanks + block.text.split("\n")
        previous = block
    return lines


def _blocks(lines: list[str]) -> list[_Block]:
    states = fenced(lines)
    blocks: list[_Block] = []
    start = done = 0
    while start < len(lines):
        if not lines[start].strip():
            start += 1
            continue
        kind, end = _kind(lines[start], states[start + 1]), start + 1
        while end < len(lines) and (states[end] or _continues(kind, lines[start], lines[end], states[end + 1])):
            end += 1
        kind = "unclosed" if states[end] else kind
        blocks.append(_Block(kind, "\n".join(lines[start:end]), lines[done:start], blocks[-1].text if blocks else None))
        start = done = end
    return blocks


def _kind(line: str, opens_fence: bool) -> str:
    if opens_fence:
        return "fence"
    if HEADING.match(line):
        return "heading"
    if LIST_ITEM.match(line):
        return "item"
    return "row" if line.lstrip().startswith("|") else "paragraph"


def _continues(kind: str, first: str, line: str, opens_fence: bool) -> bool:
    if not line.strip():
        return False
    if kind == "item":
        return len(indent_of(line)) > len(indent_of(first))
    return kind == _kind(line, opens_fence) == "paragraph"
