"""Tokens, keys that are called so, and private keys."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from functools import cache
from itertools import islice

from memsync.notes.secrets import randomness
from memsync.notes.secrets.looking import (
    ABOUT_A_HASH,
    GIVEN,
    LOOK_BACK,
    Found,
    compiled,
    line_before,
    places,
)
from memsync.notes.secrets.tokens import SHAPES, TOKENS

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_TOKEN_BYTES = _LOWER + _LOWER.upper() + b"0123456789_-./+~"
_TOKEN_MASK = bytes(byte in _TOKEN_BYTES for byte in range(256))
_NAME_BYTES = _LOWER + b"_-./+~"
_LONG_RUN = b"\x01" * 16
_PREFIXES_TRIED = 4  # In one run. Without a limit, a run of prefixes would be read once for each.
_NEAR, _SHORTEST_SHAPE = 24, 27

_NAMES = (
    r"secret|token|credentials?|creds|bearer|(?<![a-z])(?:pat|keys?)|(?-i:[a-z]Key)|(?:api|access|app|account)key"
    r"|authorization\W{1,4}[a-z-]{3,20}|[_-]auth|[?&](?:sig|code)"
    r"|(?:otp|2fa|mfa) seed|(?:key|secret)_base|secret_id|sessionid|wandb login|schlüssel"
    r"|密钥|令牌|キー|トークン|키|토큰|(?:окен|люч|clave|clé|chave)(?: \S+)?"
).encode()
_NAME_HINT = (
    rb"key|token|secret|cred|bearer|auth|sig=|code=|seed|pat\b|sessionid=|login|cl[a\xc3]|chave|ssel|[\xd0-\xed]"
)
# A name that is given its value outright, and one that is a few words before it.
_SUFFIX = rb"(?:[ _-]?(?:value|[0-9]|prod|live|staging)|\W{1,3}\w{1,32}@\w{1,16}![\w-]{1,32})?"
_SECRET_NAME = rb"(?i)(?:%s)%s%s(?:base64:|\s*)\Z" % (_NAMES, _SUFFIX, GIVEN)
_NEARBY_NAME = rb"(?i)(?:%s)\b(?:[^\s.;]*+[.;]?[^\s.;]*+\s++){1,8}[`\"'*(]*\Z" % _NAMES
_INTRODUCES = rb"(?::|(?im:^[#*].*(?:key|token|secret)))\W{0,3}\s+(?:```\w*\s+)?\W{0,3}\Z"
_NAMED_AFTERWARDS = (
    rb"(?i)=*[`\"'*]* (?:as|is|for) (?:the|its|our|my|their) "
    rb"(?:(?!pub|cache|prim|idem|row|file|host|commit|fix)[\w.-]+ ){0,3}"
    rb"(?:key|token|secret)\b(?![ -](?:id|fix|rot|ref|bug|exp))"
)
_NOT_SECRET_NAME = (
    rb"(?i)(?:pub(?:lic|lishable)?|anon|site|cache|idempotency|partition|sort|primary|foreign|host|gpg|pgp|page|next"
    rb"|continuation|resume|sync|csrf|xsrf|verification|(?<![a-z])(?:file|apt|row|object|s3|redis|lock|kms|dedupe?"
    rb"|lookup|flag|issue|doc|document|sheet|item|record|unique|map|ssh|run|job|task|message|thread|zotero"
    rb"|content|node|entity))"
    rb"(?:[_-]\w{0,30}?|[ _-]?)(?:key|token)(?: (?:of|for)(?: \w+){1,3}?)?\W*(?:is\W+)?\Z"
)
_ID = rb"(?i)(?:(?<![a-z])(?<!secret_)(?:id|sid|uuid|guid|kid|arn|address|mint|name)s?|(?-i:I[dD]))(?:\W+is)?\W*\Z"
_ABOUT_AN_ID = (
    rb"(?i)\b(?:contract|program|folder|sheet|doc|video|nonce|public|named|called|version|project|request|trace"
    rb"|session|branch|file|bucket|recipient|sha\d*)\b[^.;]{0,24}\Z"
)
_PUBLIC_VALUE = rb"pk[_.-]|phc_|pub|sb_publishable_|ssh-|AAAA[BC]3Nz|age1|sha\d|0x[0-9a-fA-F]{40}$|eyJ[^.]*\.?$"
_PUBLIC_CLAIMS = rb'"role": ?"anon"|supabase-demo'

_KEY_HEADER = b"PRIVATE KEY"
_KEY_LINE = rb"(?<![\w+/\\])[A-Za-z0-9+/]{32,}=*|(?<=\\n)[A-Za-z0-9+/]{32,}=*"
_LONGEST_KEY, _KEY_PREAMBLE = 16 * 1024, 200


@cache
def _prefixes() -> re.Pattern[bytes]:
    longest_first = sorted(TOKENS, key=len, reverse=True)
    return re.compile(rb"(?:(?<![A-Za-z0-9])|(?<=\\n)|(?<=%%3D))(?:%s)" % b"|".join(map(re.escape, longest_first)))


def long_values(data: bytes) -> Iterator[Found]:
    """Tokens and named keys. Each holds a long run of token characters, with some digits or capitals."""
    mask = data.translate(_TOKEN_MASK) + b"\0"
    start, token_end = mask.find(_LONG_RUN), -LOOK_BACK
    while start >= 0:
        end = mask.find(0, start)
        if len(data[start:end].translate(None, _NAME_BYTES)) > 2:
            tokens = _tokens(data, start, end) or _shaped(data, start, end)
            if tokens:
                for token in filter(_is_live, tokens):
                    token_end = token.end
                    yield token
            elif 0 < start - token_end < LOOK_BACK and could_be_a_key(value := data[start:end].rstrip(b"."), b""):
                yield Found(start, start + len(value), "a key or token", value)  # A key's id, and then its secret.
            elif named := _named_key(data, start, end):
                yield named
            elif _is_named_afterwards(data, end) and could_be_a_key(data[start:end], b""):
                yield Found(start, end, "a key or token", data[start:end])
        start = mask.find(_LONG_RUN, end)


def _is_named_afterwards(data: bytes, end: int) -> bool:
    return b" " in data[end : end + 5].partition(b"\n")[0] and bool(compiled(_NAMED_AFTERWARDS).match(data, end))


def _tokens(data: bytes, start: int, end: int) -> list[Found]:
    tokens = []
    for prefix in islice(_prefixes().finditer(data, start, end), _PREFIXES_TRIED):
        kind, pattern = TOKENS[prefix[0]]
        rest = compiled(pattern).match(data, prefix.end(), end + LOOK_BACK)
        if rest and randomness.could_be_random(rest[0]):
            tokens.append(Found(prefix.start(), rest.end(), kind, prefix[0] + rest[0]))
    return tokens


def _shaped(data: bytes, start: int, end: int) -> list[Found]:
    if end - start < _SHORTEST_SHAPE or randomness.is_uuid(data[start:end]):  # As every header has one.
        return []
    for kind, pattern in SHAPES:
        match = compiled(pattern.encode(), rb"(?=\.?\Z)").match(data, start, end)
        if match and randomness.could_be_random(match[0]):
            return [Found(start, match.end(), kind, match[0])]
    return []


def _is_live(token: Found) -> bool:
    if randomness.is_stand_in(token.text):
        return False
    if token.text.startswith(b"eyJ"):  # Supabase's key for browsers is a JSON web token, and public.
        claims = token.text.split(b".")[1]
        return not re.search(_PUBLIC_CLAIMS, urlsafe_b64decode(claims[: len(claims) // 4 * 4]))
    return True


def _named_key(data: bytes, start: int, end: int) -> Found | None:
    before = line_before(data, start)
    if not before.strip(b" \t`\"'>-"):  # The value has a line to itself, under its name.
        above = data[max(0, start - LOOK_BACK) : start]
        before = b" ".join(above.replace(b"```", b"").split()) + b" " if compiled(_INTRODUCES).search(above) else b""
    # Most long runs are paths and identifiers in prose, which this is the cheapest way to pass over.
    lowered = before.lower()
    if not compiled(_NAME_HINT).search(lowered):
        return None
    whole = compiled(rb"[\w+/=~!#$%*@^-]*(?:\.[\w+/=~-]+)*").match(data, start, end + LOOK_BACK)
    value = whole[0].rstrip(b"*") if whole else b""
    if not could_be_a_key(value, data[start : start + len(value) + 3]) or not is_named(value, before):
        return None
    kind = "a bearer token" if b"bearer" in lowered[-12:] else "a key or token"
    return Found(start, start + len(value), kind, value)


def could_be_a_key(value: bytes, with_what_follows: bytes) -> bool:
    """Whether a value is long and random, and no reference, placeholder or public key."""
    if len(re.sub(rb"^(?:[a-z]{3,}[_-])+", b"", value)) < len(_LONG_RUN) or re.match(_PUBLIC_VALUE, value):
        return False
    # One base64 value in 64 starts like a path.
    if randomness.is_reference(value.lstrip(b"/")) or randomness.is_stand_in(with_what_follows):
        return False
    return randomness.is_random(value)


def is_named(value: bytes, before: bytes) -> bool:
    """Whether the words before a value call it a secret. The more it looks like an id, the plainer they must be."""
    is_hex, last_words = re.fullmatch(rb"[0-9a-fA-F]+", value), max(0, len(before) - _NEAR)
    if compiled(_NOT_SECRET_NAME).search(before, max(0, len(before) - 2 * _NEAR)):
        return False
    if compiled(_ID).search(before, last_words) and not before.lower().endswith(b"sessionid="):
        return False
    if is_hex and re.search(ABOUT_A_HASH, before):
        return False
    if compiled(_SECRET_NAME).search(before):
        return not (randomness.is_uuid(value) and before.lower().endswith(b"sessionid="))
    if compiled(_ABOUT_AN_ID).search(before):
        return False
    is_like_an_id = (
        randomness.is_uuid(value) or (is_hex and len(value) != 32) or re.match(rb"[a-z]{2,}[_-]|.*[/.]", value)
    )
    return len(value) >= 24 and not is_like_an_id and bool(compiled(_NEARBY_NAME).search(before))


def private_keys(data: bytes) -> Iterator[Found]:
    """PEM, OpenSSH and PGP blocks that have a body."""
    for position in places(data, _KEY_HEADER) if b"Y" in data else ():
        header = compiled(rb"PRIVATE KEY(?: BLOCK)?-----").match(data, position)
        if not header or b"-----BEGIN " not in data[max(0, position - 32) : position]:
            continue
        footer = data.find(b"-----", header.end(), header.end() + _LONGEST_KEY)
        limit = header.end() + _LONGEST_KEY if footer < 0 else footer
        lines, end = [], header.end()
        for line in compiled(_KEY_LINE).finditer(data, end, limit):
            if line.start() - end > _KEY_PREAMBLE:
                break
            lines.append(line[0])
            end = line.end()
        # Keys of one type start alike, so a line from the middle tells them apart.
        text = lines[len(lines) // 2] if lines else b""
        if text != text.lower() and randomness.could_be_random(text) and not randomness.is_stand_in(text):
            yield Found(header.end(), footer if 0 <= footer - end < _KEY_PREAMBLE else end, "a private key", text)
