"""What the searches for keys and for passwords share."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

LOOK_BACK = 80

# What comes between a name and its value: quotes, emphasis, a remark in brackets, and a sign or a verb.
QUOTES = rb"[ \t\"'`*\\]{0,8}+"
_SIGN = r"(?::=|=>|[:=|>]|：|→|—|–|->|是|为|は|(?<= )(?:-(?= )|(?:is|was|are|to|as|now|ist|lautet|est|es|é)(?![a-z])))"
_SIGNS = rb"(?:%s%s){1,3}" % (_SIGN.encode(), QUOTES)
_REMARK = (
    rb"(?:\([^()\n]{1,40}\)|(?<= )(?:for|on|of|in|at|from|d[aeou]|del|f\xc3\xbcr)(?: [\w.@/'`-]{1,40}+){1,5}?"
    rb"|(?<= )(?:(?:has|have|been|was|is|got|now|reset|set|changed|rotated|updated|still|currently) ){1,3})?"
)
SAID = QUOTES + _REMARK + QUOTES + _SIGNS
GIVEN = rb"(?:%s|%s(?<=[ `\"'(]))" % (SAID, QUOTES)
ABOUT_A_HASH = rb"(?i)commit|\bsha(?!r)|hash|digest|checksum|fingerprint|\bfix|\bmerge|\brevert|\bgpg|\bgit\b|\bland"


class Found(NamedTuple):
    """Where a secret is. `text` tells it from another."""

    start: int
    end: int
    kind: str
    text: bytes


@cache
def compiled(*parts: bytes) -> re.Pattern[bytes]:
    """A pattern, compiled when first used: most notes need few of them."""
    return re.compile(b"".join(parts))


def places(data: bytes, literal: bytes) -> Iterator[int]:
    """Where a literal occurs."""
    position = data.find(literal)
    while position >= 0:
        yield position
        position = data.find(literal, position + len(literal))


def line_before(data: bytes, position: int) -> bytes:
    """The last words before a position, on its line."""
    return data[max(0, position - LOOK_BACK) : position].rpartition(b"\n")[2]
