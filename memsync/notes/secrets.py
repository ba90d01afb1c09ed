"""Recognising secret-like text. A false alarm stops a note from syncing, so a doubtful case passes.

No pattern scans a whole note. Searches for literals find the few places worth a look, and each look is bounded.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from memsync.notes import randomness
from memsync.notes.tokens import SHAPES, TOKENS

_MARKER = b"[secret]"

_LOWER = b"abcdefghijklmnopqrstuvwxyz"
_TOKEN_BYTES = _LOWER + _LOWER.upper() + b"0123456789_-./+~"
_TOKEN_MASK = bytes(byte in _TOKEN_BYTES for byte in range(256))
_NAME_BYTES = _LOWER + b"_-./+~"
_LONG_RUN = b"\x01" * 16
_PREFIXES_TRIED = 4  # In one run. Without a limit, a run of prefixes would be read once for each.
_LOOK_BACK, _NEAR = 80, 24

# What comes between a name and its value: quotes, emphasis, a remark in brackets, and a sign or a verb.
_QUOTES = rb"[ \t\"'`*\\]{0,8}+"
_SIGN = r"(?::=|=>|[:=|>]|：|→|—|–|->|是|为|は|(?<= )(?:-(?= )|(?:is|was|are|to|as|now|ist|lautet|est|es|é)(?![a-z])))"
_SIGNS = rb"(?:%s%s){1,3}" % (_SIGN.encode(), _QUOTES)
_REMARK = (
    rb"(?:\([^()\n]{1,40}\)|(?<= )(?:for|on|of|in|at|from|d[aeou]|del|f\xc3\xbcr)(?: [\w.@/'`-]{1,40}+){1,5}?"
    rb"|(?<= )(?:(?:has|have|been|was|is|got|now|reset|set|changed|rotated|updated|still|currently) ){1,3})?"
)
_SAID = _QUOTES + _REMARK + _QUOTES + _SIGNS
_GIVEN = rb"(?:%s|%s(?<=[ `\"'(]))" % (_SAID, _QUOTES)
_NAMES = (
    r"secret|token|credentials?|creds|bearer|(?<![a-z])(?:pat|keys?)|(?-i:[a-z]Key)|(?:api|access|app|account)key"
    r"|authorization\W{1,4}[a-z-]{3,20}|[_-]auth|[?&](?:sig|code)"
    r"|(?:otp|2fa|mfa) seed|(?:key|secret)_base|secret_id|sessionid|wandb login|schlüssel"
    r"|密钥|令牌|キー|トークン|키|토큰|(?:окен|люч|clave|clé|chave)(?: \S+)?"
).encode()
_NAME_HINT = rb"key|token|secret|cred|bearer|auth|sig=|code=|seed|pat\b|session|login|cl[a\xc3]|chave|ssel|[\xd0-\xed]"
# A name that is given its value outright, and one that is a few words before it.
_SUFFIX = rb"(?:[ _-]?(?:value|[0-9]|prod|live|staging)|\W{1,3}\w{1,32}@\w{1,16}![\w-]{1,32})?"
_SECRET_NAME = rb"(?i)(?:%s)%s%s(?:base64:|\s*)\Z" % (_NAMES, _SUFFIX, _GIVEN)
_NEARBY_NAME = rb"(?i)(?:%s)\b(?:[^\s.;]*+[.;]?[^\s.;]*+\s++){1,8}[`\"'*(]*\Z" % _NAMES
_NAMED_AFTERWARDS = (
    rb"(?i)=*[`\"'*]* (?:as|is|for) (?:the|its|our|my|their) "
    rb"(?:(?!pub|cache|prim|idem|row|file|host|commit|fix)[\w.-]+ ){0,3}"
    rb"(?:key|token|secret)\b(?![ -](?:id|fix|rot|ref|bug|exp))"
)
_NOT_SECRET_NAME = (
    rb"(?i)(?:pub(?:lic|lishable)?|anon|site|cache|idempotency|partition|sort|primary|foreign|host|gpg|pgp|page|next"
    rb"|continuation|resume|sync|csrf|xsrf|verification|(?<![a-z])(?:file|apt|row|object|s3|redis|lock|kms|dedupe?"
    rb"|lookup|flag|issue|doc|document|sheet|item|record|unique|map|ssh|run|job|task|message|thread|zotero|content|node|entity))"
    rb"(?:[_-]\w{0,30}?|[ _-]?)(?:key|token)(?: (?:of|for)(?: \w+){1,3}?)?\W*(?:is\W+)?\Z"
)
_ID = rb"(?i)(?:(?<![a-z])(?<!secret_)(?:id|sid|uuid|guid|kid|arn|address|mint|name)s?|(?-i:I[dD]))(?:\W+is)?\W*\Z"
_ABOUT_AN_ID = (
    rb"(?i)\b(?:contract|program|folder|sheet|doc|video|nonce|public|named|called|version|project|request|trace"
    rb"|session|branch|file|bucket|recipient|sha\d*)\b[^.;]{0,24}\Z"
)
_ABOUT_A_HASH = rb"(?i)commit|\bsha(?!r)|hash|digest|checksum|fingerprint|\bfix|\bmerge|\brevert|\bgpg|\bgit\b|\bland"
_PUBLIC_VALUE = rb"pk[_.-]|phc_|pub|sb_publishable_|ssh-|AAAA[BC]3Nz|age1|sha\d|0x[0-9a-fA-F]{40}$|eyJ[^.]*\.?$"
_PUBLIC_CLAIMS = rb'"role": ?"anon"|supabase-demo'

# A literal to search for, in lower case, and the pattern from there to the password.
_USER = _QUOTES + rb"[\w.@+-]{2,64}+" + _QUOTES
_LOGIN = rb"(?:entials?|s)?(?:%s| with | )%s(?:[/:,]|with |and )%s" % (_SAID, _USER, _QUOTES)
_PASSWORD_NAMES = (
    (b"pass", rb"pass(?:word|wort|wd|phrase|code|e|(?<=sshpass) -p)?" + _GIVEN),
    (b"pw", rb"(?<![a-z])pwd?" + _GIVEN),
    # "Пароль" is without its first letter, since only ASCII is put in lower case.
    *((word, word + _GIVEN) for word in "senha contraseña kennwort wachtwoord psk ароль".encode().split()),
    *((word, word + _GIVEN) for word in "密码 密碼 パスワード 비밀번호".encode().split()),
    # A user's name and then the password: "login: kim / ...", "sign in as kim with ...".
    *((word, word + _LOGIN) for word in (b"login", b"log in", b"logs in", b"sign in", b"cred", b"account")),
    (b"admin", rb"admin(?:@[\w.-]{1,64}+)?%s(?: / |:)%s" % (_QUOTES, _QUOTES)),
    (b"mysql", rb"mysql[^\n]{1,120}? (?-i:-p)['\"]?"),
    (b"login ", rb"login [^\n]{1,120}? (?-i:-p) ['\"]?"),
    (b"redis-cli", rb"redis-cli[^\n]{0,120}? (?-i:-a) ['\"]?"),
    (b"identified by", rb"identified by ['\"]"),
    (b"curl ", rb"curl[^\n]{0,160}? (?:-u|--user) ['\"]?[^\s:]{1,64}+:"),
)
_PASSWORD_VALUE = rb"([!#-&(-+\--:<-\[\]-_a-~]{7,128}+)(?![!#-&(-+\--:<-\[\]-_a-~])"
# With its name further off, a password must be plainly a word and a number.
_PLAIN = (
    rb"[`\"'*(]*+((?:[A-Za-z]{4,24}(?:[-_.][A-Za-z]{3,24}){0,3}[-_.!@#$]?[0-9]{3,8}"
    rb"|[A-Za-z]{5,24}(?:[-_.][A-Za-z]{3,24}){0,3}[-_.!@#$]?[0-9]{2})"
    rb"[A-Za-z]{0,12}[!#$%&?@^]{0,2})(?![\w/@-]|\.\w)"
)
_ABOUT_A_LOGIN = (b"password", b"passphrase", b" / ", b" with ")
_PASSWORD_IN_A_SENTENCE = (
    rb"(?i)pass(?:word|phrase)\b[^.\n]{0,60}?(?: (?:now|to|is|was|still|try|use)|[:,=]) " + _PLAIN,
    rb"(?i)\b(?:admin\w*|root|(?:(?:log|sign)(?:s|ged|ed)?[ -]?in|auth|cred|admin|user|account|ssh|rdp|ftp)[^\n]{0,60}?"
    rb"(?<![\w.@-])(?-i:[a-z])[\w.@+-]*+)[`*]* / " + _PLAIN,
    rb"(?i)\b(?:(?:log|sign)(?:s|ged|ed)?[ -]?in|ssh|connect)[^\n]{0,60}? (?:as|with) \S{2,64}+ (?:with|and) " + _PLAIN,
    rb"(?i)(?<![\w/.-])" + _PLAIN + rb"[`\"'*]* (?:as|is|for) (?:the|its|their|my) (?:\w+ ){0,2}password",
)
_APP_PASSWORD = rb"(?i)app[ -](?:specific )?password%s((?-i:[a-z]{4}(?:[ -][a-z]{4}){3}))(?![\w-]| [a-z])" % _GIVEN
_TABLE = rb"(?m)^(\|[^\n]{1,400}+)\n[-|: ]{5,400}+\r?\n((?:\|[^\n]*+\n?)++)"
_URL_LOGIN = rb"://([^\s:/@]{0,128}+):(?![0-9]{1,5}[,;)?#|])([^\s/\"`]{1,256})@([\w.\[$<{-]{1,256})"
_ADDRESS = rb"@[a-z0-9-]+\.[a-z]{2,}"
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
    candidates += [*_described_passwords(data), *_columns(data)]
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
    start, token_end = mask.find(_LONG_RUN), -_LOOK_BACK
    while start >= 0:
        end = mask.find(0, start)
        if len(data[start:end].translate(None, _NAME_BYTES)) > 2:
            tokens = _tokens(data, start, end) or _shaped(data, start, end)
            if tokens:
                for token in filter(_is_live, tokens):
                    token_end = token.end
                    yield token
            elif 0 < start - token_end < _LOOK_BACK and _could_be_a_key(value := data[start:end].rstrip(b"."), b""):
                yield _Found(start, start + len(value), "a key or token", value)  # A key's id, and then its secret.
            elif named := _named_key(data, start, end):
                yield named
            elif _compiled(_NAMED_AFTERWARDS).match(data, end) and _could_be_a_key(value := data[start:end], b""):
                yield _Found(start, end, "a key or token", value)
        start = mask.find(_LONG_RUN, end)


def _tokens(data: bytes, start: int, end: int) -> list[_Found]:
    tokens = []
    for prefix in islice(_prefixes().finditer(data, start, end), _PREFIXES_TRIED):
        kind, pattern = TOKENS[prefix[0]]
        rest = _compiled(pattern).match(data, prefix.end(), end + _LOOK_BACK)
        if rest and randomness.could_be_random(rest[0]):
            tokens.append(_Found(prefix.start(), rest.end(), kind, prefix[0] + rest[0]))
    return tokens


def _shaped(data: bytes, start: int, end: int) -> list[_Found]:
    for kind, pattern in SHAPES:
        match = _compiled(pattern.encode(), rb"(?=\.?\Z)").match(data, start, end)
        if match and randomness.could_be_random(match[0]):
            return [_Found(start, match.end(), kind, match[0])]
    return []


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
    if not before.strip(b" \t`\"'>-"):  # The value has a line to itself, under its name.
        before = data[max(0, start - _LOOK_BACK) : start]
        before = (
            before
            if _compiled(rb"(?::|(?im:^[#*].*(?:key|token|secret)))\W{0,3}\s+(?:```\w*\s+)?\W{0,3}\Z").search(before)
            else b""
        )
        before = b" ".join(before.replace(b"```", b"").split()) + b" "
    # Most long runs are paths and identifiers in prose, which this is the cheapest way to pass over.
    lowered = before.lower()
    if not _compiled(_NAME_HINT).search(lowered):
        return None
    whole = _compiled(rb"[\w+/=~!#$%*@^-]*(?:\.[\w+/=~-]+)*").match(data, start, end + _LOOK_BACK)
    value = whole[0].rstrip(b"*") if whole else b""
    if not _could_be_a_key(value, data[start : start + len(value) + 3]) or not _is_named(value, before):
        return None
    kind = "a bearer token" if b"bearer" in lowered[-12:] else "a key or token"
    return _Found(start, start + len(value), kind, value)


def _could_be_a_key(value: bytes, with_what_follows: bytes) -> bool:
    if len(re.sub(rb"^(?:[a-z]{3,}[_-])+", b"", value)) < len(_LONG_RUN) or re.match(_PUBLIC_VALUE, value):
        return False
    # One base64 value in 64 starts like a path.
    if randomness.is_reference(value.lstrip(b"/")) or randomness.is_stand_in(with_what_follows):
        return False
    return randomness.is_random(value)


def _is_named(value: bytes, before: bytes) -> bool:
    """Whether the words before a value call it a secret. The more it looks like an id, the plainer they must be."""
    is_hex, last_words = re.fullmatch(rb"[0-9a-fA-F]+", value), max(0, len(before) - _NEAR)
    if _compiled(_NOT_SECRET_NAME).search(before, max(0, len(before) - 2 * _NEAR)):
        return False
    if _compiled(_ID).search(before, last_words) and not before.lower().endswith(b"sessionid="):
        return False
    if is_hex and re.search(_ABOUT_A_HASH, before):
        return False
    if _compiled(_SECRET_NAME).search(before):
        return not (randomness.is_uuid(value) and before.lower().endswith(b"sessionid="))
    if _compiled(_ABOUT_AN_ID).search(before):
        return False
    is_like_an_id = (
        randomness.is_uuid(value) or (is_hex and len(value) != 32) or re.match(rb"[a-z]{2,}[_-]|.*[/.]", value)
    )
    return len(value) >= 24 and not is_like_an_id and bool(_compiled(_NEARBY_NAME).search(before))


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


def _described_passwords(data: bytes) -> Iterator[_Found]:
    """Passwords that only a whole sentence, or a table's heading, shows to be so."""
    lowered, done = data.lower(), 0
    for position in sorted(at for word in _ABOUT_A_LOGIN for at in _places(lowered, word)):
        if position < done or not _compiled(rb"[a-z][-_.!@#$]?[0-9]{2}|password").search(
            lowered, position, position + _LOOK_BACK
        ):
            continue
        start, done = max(done, position - _LOOK_BACK), position + _LOOK_BACK
        matches = [
            m for form in _PASSWORD_IN_A_SENTENCE for m in _compiled(form).finditer(data, start, done + _LOOK_BACK)
        ]
        for match in matches:
            if _is_password(match[1], b""):
                yield _Found(match.start(1), match.end(1), "a password", match[1])
        match_of_words = _compiled(_APP_PASSWORD).search(data, start, done)
        if match_of_words and not re.search(rb"abcd|xxxx", words := match_of_words[1]):
            yield _Found(match_of_words.start(1), match_of_words.end(1), "a password", words)


def _columns(data: bytes) -> Iterator[_Found]:
    """The secrets in a table whose heading names them."""
    for table in _compiled(_TABLE).finditer(data) if b"|-" in data or b"| -" in data or b"|:" in data else ():
        headings = table[1].split(b"|")
        for row in _compiled(rb"[^\n]+").finditer(data, *table.span(2)):
            cells = _compiled(rb"[ `]*+([^|`\s]*+)[^|]*+\|").finditer(data, *row.span())
            for heading, cell in zip(headings, cells, strict=False):
                if _is_in_its_column(cell[1], heading.strip(b" *`")):
                    yield _Found(*cell.span(1), "a password or key", cell[1])


def _is_in_its_column(value: bytes, heading: bytes) -> bool:
    if heading.lower().endswith((b"password", b"pass", b"pw")):
        return len(value) >= 7 and _is_password(value, b"")
    return _could_be_a_key(value, value) and _is_named(value, heading[-_NEAR:] + b": ")


def _is_password(value: bytes, before: bytes) -> bool:
    if value.isalpha() and value[1:].islower():
        return False
    is_made_up = randomness.is_random(value) or randomness.is_strong(value) or randomness.is_chosen(value)
    if not is_made_up or randomness.is_default(value) or randomness.is_uuid(value) or re.search(_ADDRESS, value):
        return False
    # "Tests pass: 3f977ce1" and "the second pass is a1b2c3d4" are about commits.
    if re.fullmatch(rb"[0-9a-f]+", value) and (re.search(_ABOUT_A_HASH, before) or not re.search(rb"[_=]", before)):
        return False
    if re.search(rb"(?i)(?<![\w-])(?<!de )passe?\b[^=]{0,6}\Z", before) and not re.search(
        rb"(?i)user|login|sshpass|vnc|rdp|ssh|ftp|db\b|wi-?fi|admin|root|mail", before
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
        is_exposed = len(password) >= 6 and password.isascii() and not re.match(_NOWHERE, host)
        is_made_up = randomness.is_random(password) or (
            randomness.is_chosen(password) and not (user and user in password)
        )
        if (is_exposed or is_made_up) and not randomness.is_default(password):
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
