"""Recognising secret-like text."""

import re
from typing import NamedTuple

_PATTERNS = {
    "a GitHub token": rb"\bgh[pousr]_[A-Za-z0-9]{36,}",
    "an Anthropic API key": rb"\bsk-ant-[A-Za-z0-9_-]{30,}",
    "a password in a URL": rb"://[^\s:/@]{0,100}:[^\s/@$<{*]{8,200}@",
}


class Secret(NamedTuple):
    """`kind` reads as a noun phrase. `text` tells one secret from another, and is never shown."""

    kind: str
    line: int
    text: bytes


def find_secrets(data: bytes) -> list[Secret]:
    """The secret-like text in a file."""
    return [
        Secret(kind, data.count(b"\n", 0, match.start()) + 1, match[0])
        for kind, pattern in _PATTERNS.items()
        for match in re.finditer(pattern, data)
    ]


def blank_secrets(text: str) -> str:
    """Text with each secret replaced by a marker."""
    for secret in find_secrets(text.encode(errors="replace")):
        text = text.replace(secret.text.decode(), "[secret]")
    return text
