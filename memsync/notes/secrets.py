"""Recognising secret-like text. A false alarm stops a note from syncing, so a doubtful case passes.

No pattern scans a whole note. Searches for literals find the few places worth a look, and each look is bounded.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from memsync.notes import randomness
from memsync.notes.tokens import TOKENS

_MARKER = b"[secret]"

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_TOKEN_BYTES = _LOWER + _LOWER.upper() + b"0123456789_-./+~"
_TOKEN_MASK = bytes(byte in _TOKEN_BYTES for byte in range(256))
_NAME_BYTES = _LOWER + b"_-./+~"
_LONG_RUN = b"\x01" * 16
_PREFIXES_TRIED = 4  # In one run. Without a limit, a run of prefixes would be read once for each.
_LOOK_BACK = 80

# What comes between a name and its value: quotes, emphasis, a remark in brackets, and a sign or a verb.
_QUOTES = rb"[ \t\"'`*\\]{0,8}+"
_SIGN = r"(?::=|=>|[:=|]|：|→|—|->|(?<= )(?:is|ist|est|es)\b:?)".encode()
_REMARK = rb"(?:\([^()\n]{1,30}\)|(?<= )(?:for|on|of|to|d[aeou]|del)(?: [\w.-]{1,30}+){1,4}?)?"
_GIVEN = rb"%s(?:%s%s%s%s|(?<=[ `\"']))" % (_QUOTES, _REMARK, _QUOTES, _SIGN, _QUOTES)
_SECRET_NAME = (
    rb"(?i)(?:secret|token|credentials?|bearer|authorization\W{1,4}basic|[_-]auth|[?&]sig|(?:key|secret)_base"
    rb"|(?:api|access|account|admin|app|auth|client|encryption|licen[sc]e|master|private|preshared|role|secret"
    rb"|service|shared|signing|subscription)[ _-]?key|(?-i:[A-Z0-9]_KEY)|[?&]key"
    + "|密钥|令牌)".encode()
    + _GIVEN
    + rb"(?:base64:)?\Z"
)
_NAME_HINT = "key|token|secret|cred|bearer|auth|sig=|密钥|令牌".encode()
_NOT_SECRET_NAME = (
    rb"(?i)(?:pub(?:lic|lishable)?|anon|site|cache|idempotency|partition|sort|primary|host|gpg|page|next|continuation"
    rb"|sync|csrf|xsrf|verification)(?:[_-]\w{0,30}?|[ _-]?)(?:key|token)\W*\Z"
)
_ABOUT_A_HASH = rb"(?i)commit|\bsha|hash|digest|checksum|fingerprint|\bfix|\bmerge|\brevert|\bgpg|\bgit\b"
_PUBLIC_VALUE = rb"pk[_.-]|phc_|pub|sb_publishable_|ssh-|AAAA[BC]3Nz|age1|sha\d|0x[0-9a-fA-F]{40}$|eyJ[^.]*\.?$"
_PUBLIC_CLAIMS = rb'"role": ?"anon"|supabase-demo'

# A literal to search for, in lower case, and the pattern from there to the password.
_PASSWORD_NAMES = (
    (b"pass", rb"pass(?:word|wort|wd|phrase|e|(?<=sshpass) -p)?" + _GIVEN),
    # "Пароль" is without its first letter, since only ASCII is put in lower case.
    *((word, word + _GIVEN) for word in "pwd senha contraseña ароль 密码 密碼 パスワード 비밀번호".encode().split()),
    (b"mysql", rb"mysql[^\n]{1,120}? (?-i:-p)['\"]?"),
    (b"curl ", rb"curl[^\n]{0,160}? (?:-u|--user) ['\"]?[^\s:]{1,64}+:"),
)
_PASSWORD_VALUE = rb"([!#-&(-+\--:<-\[\]-_a-~]{8,128}+)(?![!#-&(-+\--:<-\[\]-_a-~])"
_URL_LOGIN = rb"://([^\s:/@]{0,128}+):(?![0-9]{1,5}[,;)?#|])([^\s/\"`]{1,256})@([\w.\[$<{-]{1,256})"
_TEMPLATE = rb"^[$\[(*]|^%(?![0-9A-Fa-f]{2})|[<{]|^[A-Z_]+$"
_NOWHERE = rb"(?i)[^.]*\.?$|127\.|0\.0\.0\.0|host\.docker|(?:.*\.)?(?:example(?:\.\w+)?|test|invalid|localhost)\.?$"
_KEY_HEADER = b"PRIVATE KEY"
_KEY_LINE = rb"(?<![\w+/\\])[A-Za-z0-9+/]{32,}=*|(?<=\\n)[A-Za-z0-9+/]{32,}=*"
_LONGEST_KEY, _KEY_PREAMBLE = 16 * 1024, 200


class Secret(NamedTuple):
    """`kind` reads as a noun phrase. `text` tells one secret from another, and is never shown."""

    kind: str
    line: int
    text: bytes


class _Found(NamedTuple):
    start: int
    end: int
    kind: str
    text: bytes


def find_secrets(data: bytes) -> list[Secret]:
    """The secret-like text in a file, in order."""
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


def _find(data: bytes) -> list[_Found]:
    """Every secret once: of those that overlap, the first gives the kind and the last the end."""
    candidates = [*_private_keys(data), *_long_values(data), *_url_passwords(data), *_named_passwords(data)]
    distinct: list[_Found] = []
    for found in sorted(candidates, key=lambda found: found.start):
        if not distinct or found.start >= distinct[-1].end:
            distinct.append(found)
        elif found.end > distinct[-1].end:
            distinct[-1] = distinct[-1]._replace(end=found.end)
    return distinct


@cache
def _compiled(*parts: bytes) -> re.Pattern[bytes]:
    return re.compile(b"".join(parts))


@cache
def _prefixes() -> re.Pattern[bytes]:
    longest_first = sorted(TOKENS, key=len, reverse=True)
    return re.compile(rb"(?:(?<![A-Za-z0-9])|(?<=\\n)|(?<=%%3D))(?:%s)" % b"|".join(map(re.escape, longest_first)))


def _places(data: bytes, literal: bytes) -> Iterator[int]:
    position = data.find(literal)
    while position >= 0:
        yield position
        position = data.find(literal, position + len(literal))


def _line_before(data: bytes, position: int) -> bytes:
    return data[max(0, position - _LOOK_BACK) : position].rpartition(b"\n")[2]


def _long_values(data: bytes) -> Iterator[_Found]:
    """Tokens and named keys. Each holds a long run of token characters, with some digits or capitals."""
    mask = data.translate(_TOKEN_MASK) + b"\0"
    start = mask.find(_LONG_RUN)
    while start >= 0:
        end = mask.find(0, start)
        if len(data[start:end].translate(None, _NAME_BYTES)) > 2:
            tokens = _tokens(data, start, end)
            if tokens:
                yield from (token for token in tokens if _is_live(token))
            elif named := _named_key(data, start, end):
                yield named
        start = mask.find(_LONG_RUN, end)


def _tokens(data: bytes, start: int, end: int) -> list[_Found]:
    tokens = []
    for prefix in islice(_prefixes().finditer(data, start, end), _PREFIXES_TRIED):
        kind, pattern = TOKENS[prefix[0]]
        rest = _compiled(pattern).match(data, prefix.end(), end + _LOOK_BACK)
        if rest and randomness.could_be_random(rest[0]):
            tokens.append(_Found(prefix.start(), rest.end(), kind, prefix[0] + rest[0]))
    return tokens


def _is_live(token: _Found) -> bool:
    if randomness.is_stand_in(token.text):
        return False
    if token.text.startswith(b"eyJ"):  # Supabase's key for browsers is a JSON web token, and public.
        from base64 import urlsafe_b64decode

        claims = token.text.split(b".")[1]
        return not re.search(_PUBLIC_CLAIMS, urlsafe_b64decode(claims[: len(claims) // 4 * 4]))
    return True


def _named_key(data: bytes, start: int, end: int) -> _Found | None:
    before = _line_before(data, start)
    # Most long runs are paths and identifiers in prose, which this is the cheapest way to pass over.
    lowered = before.lower()
    if not _compiled(_NAME_HINT).search(lowered):
        return None
    if not _compiled(_SECRET_NAME).search(before) or _compiled(_NOT_SECRET_NAME).search(before):
        return None
    whole = _compiled(rb"[\w+/=~!#$%*@^-]*(?:\.[\w+/=~-]+)*").match(data, start, end + _LOOK_BACK)
    value = whole[0].rstrip(b"*") if whole else b""
    if len(re.sub(rb"^(?:[a-z]{3,}[_-])+", b"", value)) < len(_LONG_RUN) or re.match(_PUBLIC_VALUE, value):
        return None
    if re.fullmatch(rb"[0-9a-fA-F]+", value) and re.search(_ABOUT_A_HASH, before):
        return None
    named = randomness.is_reference(value.lstrip(b"/"))  # One base64 value in 64 starts like a path.
    if named or randomness.is_stand_in(data[start : start + len(value) + 3]) or not randomness.is_random(value):
        return None
    kind = "a bearer token" if b"bearer" in lowered[-12:] else "a key or token"
    return _Found(start, start + len(value), kind, value)


def _named_passwords(data: bytes) -> Iterator[_Found]:
    lowered = data.lower()
    for literal, name in _PASSWORD_NAMES:
        # One byte is found much faster than a word, and rules out the scripts that a note does not use.
        for position in _places(lowered, literal) if literal[0] in lowered else ():
            match = _compiled(rb"(?i)", name, _PASSWORD_VALUE).match(data, position)
            if match and not lowered.endswith((b"by", b"com"), 0, position):
                value = match[1].rstrip(b".:)]}*|")
                if _is_password(value, _line_before(data, match.start(1))):
                    yield _Found(match.start(1), match.start(1) + len(value), "a password", value)


def _is_password(value: bytes, before: bytes) -> bool:
    if value.isalpha() and value[1:].islower():
        return False
    if not (randomness.is_random(value) or randomness.is_strong(value)) or randomness.is_default(value):
        return False
    # "Tests pass: 3f977ce1" and "the second pass is a1b2c3d4" are about commits.
    if re.fullmatch(rb"[0-9a-f]+", value) and (re.search(_ABOUT_A_HASH, before) or not re.search(rb"[_=]", before)):
        return False
    if re.search(rb"(?i)(?<![\w-])(?<!de )passe?\b[^=]{0,6}\Z", before) and not re.search(
        rb"(?i)user|login|sshpass", before
    ):
        return False
    return not (randomness.is_reference(value) or randomness.is_stand_in(value))


def _url_passwords(data: bytes) -> Iterator[_Found]:
    for position in _places(data, b"://") if b"@" in data else ():
        if not (match := _compiled(_URL_LOGIN).match(data, position)):
            continue
        user, password, host = match.groups()
        if password == user or randomness.is_stand_in(password) or re.search(_TEMPLATE, password):
            continue
        # A word is a password only at a host that others could reach.
        chosen = len(password) >= 6 and password.isascii() and not re.match(_NOWHERE, host)
        if (chosen or randomness.is_random(password)) and not randomness.is_default(password):
            yield _Found(match.start(2), match.end(2), "a password in a URL", data[match.start(1) : match.end(2) + 1])


def _private_keys(data: bytes) -> Iterator[_Found]:
    for position in _places(data, _KEY_HEADER) if b"Y" in data else ():
        header = _compiled(rb"PRIVATE KEY(?: BLOCK)?-----").match(data, position)
        if not header or b"-----BEGIN " not in data[max(0, position - 32) : position]:
            continue
        footer = data.find(b"-----", header.end(), header.end() + _LONGEST_KEY)
        limit = header.end() + _LONGEST_KEY if footer < 0 else footer
        lines, end = [], header.end()
        for line in _compiled(_KEY_LINE).finditer(data, end, limit):
            if line.start() - end > _KEY_PREAMBLE:
                break
            lines.append(line[0])
            end = line.end()
        # Keys of one type start alike, so a line from the middle tells them apart.
        text = lines[len(lines) // 2] if lines else b""
        if text != text.lower() and randomness.could_be_random(text) and not randomness.is_stand_in(text):
            yield _Found(header.end(), footer if 0 <= footer - end < _KEY_PREAMBLE else end, "a private key", text)
