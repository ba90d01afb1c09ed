"""Recognising secret-like text. A false alarm stops a note from syncing, so a doubtful case passes.

No pattern scans a whole note. Searches for literals find the few places worth a look, and each look is bounded.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from memsync.notes.secrets.keys import could_be_a_key, is_named, long_values, private_keys
from memsync.notes.secrets.looking import Found, compiled
from memsync.notes.secrets.passwords import (
    described_passwords,
    is_password,
    named_passwords,
    pgpass_passwords,
    url_passwords,
)

_MARKER = b"[secret]"
_LONGEST_HEADING = 24
# It starts with a literal and not with `^`, which `re` would try at every byte.
_TABLE = rb"(\|(?<![^\n]\|)[^\n]{1,400}+)\n[-|: ]{5,400}+\r?\n((?:\|[^\n]*+\n?)++)"


class Secret(NamedTuple):
    """`kind` reads as a noun phrase. `text` tells one secret from another, and is never shown."""

    kind: str
    line: int
    text: bytes

    @property
    def digest(self) -> str:
        """What is remembered of it."""
        return hashlib.sha256(self.text).hexdigest()[:16]


def find_secrets(data: bytes) -> list[Secret]:
    """The secret-like text in a file, in order. Without its NUL bytes, UTF-16 reads as plain text."""
    secrets = _with_lines(data)
    if b"\0" in data:
        known = {secret.text for secret in secrets}
        secrets += [secret for secret in _with_lines(data.replace(b"\0", b"")) if secret.text not in known]
    return secrets


def _with_lines(data: bytes) -> list[Secret]:
    secrets, line, counted = [], 1, 0
    for found in _find(data):
        line += data.count(b"\n", counted, found.start)
        counted = found.start
        secrets.append(Secret(found.kind, line, found.text))
    return secrets


def blank_secrets(text: str) -> str:
    """Text with each secret replaced by a marker."""
    data = text.encode(errors="surrogatepass")
    parts, position = [], 0
    for found in _find(data):
        parts += [data[position : found.start], _MARKER]
        position = found.end
    return b"".join([*parts, data[position:]]).decode(errors="surrogatepass") if parts else text


def _find(data: bytes) -> list[Found]:
    """Every secret once: of those that overlap, the first gives the kind and the last the end."""
    candidates = [*private_keys(data), *long_values(data), *url_passwords(data), *named_passwords(data)]
    candidates += [*described_passwords(data), *pgpass_passwords(data), *_columns(data)]
    distinct: list[Found] = []
    for found in sorted(candidates, key=lambda found: found.start):
        if not distinct or found.start >= distinct[-1].end:
            distinct.append(found)
        elif found.end > distinct[-1].end:
            distinct[-1] = distinct[-1]._replace(end=found.end)
    return distinct


def _columns(data: bytes) -> Iterator[Found]:
    """The secrets in a table whose heading names them."""
    for table in compiled(_TABLE).finditer(data):
        headings = table[1].split(b"|")
        for row in compiled(rb"[^\n]+").finditer(data, *table.span(2)):
            cells = compiled(rb"[ `]*+([^|`\s]*+)[^|]*+\|").finditer(data, *row.span())
            for heading, cell in zip(headings, cells, strict=False):
                if _is_in_its_column(cell[1], heading.strip(b" *`")):
                    yield Found(*cell.span(1), "a password or key", cell[1])


def _is_in_its_column(value: bytes, heading: bytes) -> bool:
    if heading.lower().endswith((b"password", b"pass", b"pw")):
        return len(value) >= 7 and is_password(value, b"")
    return could_be_a_key(value, value) and is_named(value, heading[-_LONGEST_HEADING:] + b": ")
