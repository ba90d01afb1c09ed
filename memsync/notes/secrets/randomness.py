"""Telling a generated value from a name, a placeholder or a default."""

import re

from memsync.notes.secrets.tokens import PUBLISHED

# Patterns are compiled when first used, by `re`'s own cache: most notes need none of them.
_PIECE = rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+"
_GROUP = rb"[A-Za-z0-9]+"
_SAYABLE = rb"(?i)(?:[^aeiouy0-9]{0,3}+[aeiouy]{1,2}+)++[^aeiouy0-9]{0,3}"
_STAND_IN = r"(?i)example|placeholder|redacted|change[_-]?me|dummy|your[_-]|[_-]here\b|x{6}|\*{3}|\.{3}|…|•".encode()
_REFERENCE = rb"^[$%<\[({*/~]|^\.\.?/|\$[{(]|\{\{|[<>]|://|^[A-Za-z_.]+[(\[]|\.[a-z]{2,8}$"
_UUID = rb"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DEFAULT_WORD = (
    rb"(?i)p[a@]ss(?:w[o0]r[dt]|wd)?|pwd?|s[e3]cr[e3]t|token|key|test(?:ing)?|demo|sample|local|dev|admin|root|guest"
    rb"|user(?:name)?|default|postgres(?:ql)?|mysql|mariadb|mongo|redis|rabbit(?:mq)?|minio|neo4j|elastic|oracle|docker"
    rb"|hunter2|qwerty|letmein|foo|bar|oauth|basic|hidden|masked|senha|contrasena|kennwort|motde|wachtwoord"
)
_QUALIFIER = rb"(?i)my|your|the|some|db|database|app|api|access|personal|strong|secure|[\W\d_]"
# Algorithms, versions, dates, identifiers and the passwords of development set-ups.
_TERM = (
    rb"(?i)sha-?\d|md5|argon|pbkdf|crypt|base(?:32|58|64)|utf-?\d|aes-?\d|rsa-?\d|ed25519|x509|pkcs|oauth|fido|rfc-?\d"
    rb"|iso-?\d|int\d|char\d|\d\d-\d\d|\d\.\d|\d-?(?:char|digit|bit|byte|day|hour|min)|[/=|:]|_.*_"
    rb"|^(?:android|ubuntu|debian|fedora|windows|win|python|node|java|chrome|firefox|safari|macos|iphone|pixel|office"
    rb"|server|host|issue|ticket|port|error|build|sprint|phase|version|postgres|react|angular|cloudflare)[-_#]?\d+$"
    rb"|(?:^|[\W_])(?:dev|local|test|demo|fake|mock)(?![a-z])|(?:pass(?:word)?|pwd?)[\W_]?\d*$"
)
_LOOKED_AT = 256
_FILLER_RUN = 5


def is_stand_in(value: bytes) -> bool:
    """Whether a value says that it is not the real one, or is a published sample."""
    return bool(re.search(_STAND_IN, value)) or any(sample in value for sample in PUBLISHED)


def is_reference(value: bytes) -> bool:
    """Whether a value is a variable, a template, a call or a path: it names something."""
    return bool(re.search(_REFERENCE, value))


def is_uuid(value: bytes) -> bool:
    """Whether a value is a UUID, which is an identifier unless it is plainly called a key."""
    return bool(re.fullmatch(_UUID, value))


def is_default(password: bytes) -> bool:
    """Whether a password is of the kind that manuals and development set-ups use."""
    rest, words = re.subn(_DEFAULT_WORD, b"", password)
    if words > 1 and re.search(rb"[a-z][0-9][a-z]", password) and re.search(rb"[0-9]{2}", without_filler(rest)):
        return False  # Someone took trouble over it.
    return (words > 0 and len(re.sub(_QUALIFIER, b"", rest)) < 3) or len(without_filler(password)) < 4


def is_chosen(password: bytes) -> bool:
    """Whether a value is words with digits, as people make passwords up, and not a term of the trade."""
    is_marked = re.search(rb"[0-9]{2}|[0-9].*[!#$%&*?@^]|[!#$%&*?@^].*[0-9]|[a-z][0-9][a-z].*[0-9]", password)
    is_passphrase = re.fullmatch(rb"(?:[A-Za-z]{3,}[-.]){2,}[A-Za-z]*[0-9]+|(?:[A-Z][a-z]{2,}){2,}[0-9]", password)
    has_word = re.search(rb"[A-Za-z][a-z]{2}", password)
    return bool((is_marked or is_passphrase) and has_word) and not re.search(_TERM, password)


def without_filler(value: bytes) -> bytes:
    """The start of a value, without its runs such as `00000`, `abcde` and `12345`."""
    value = value[:_LOOKED_AT]
    folded, kept, start = value.lower(), [], 0
    for end in range(1, len(value) + 1):
        if end == len(value) or folded[end] - folded[end - 1] not in (0, 1):
            if end - start < _FILLER_RUN:
                kept.append(value[start:end])
            start = end
    return b"".join(kept)


def _in_words(value: bytes) -> int:
    """How many of a value's characters are in words that could be said aloud."""
    return sum(len(piece) for piece in re.findall(_PIECE, value) if len(piece) > 3 and re.fullmatch(_SAYABLE, piece))


def could_be_random(value: bytes) -> bool:
    """Whether what follows a provider's prefix is more than filler or words."""
    rest = without_filler(value)
    return len(rest) >= 10 and len(set(rest)) >= 6 and _in_words(rest) < 0.7 * len(re.sub(rb"[\W_]", b"", rest))


def is_random(value: bytes) -> bool:
    """Whether a value is clearly generated: it keeps changing between digits and cases, and is not made of words."""
    rest = without_filler(value)
    groups = re.findall(_GROUP, rest)
    length = sum(map(len, groups))
    changes = len(re.findall(_PIECE, rest)) - len(groups) + len(re.findall(rb"[!#$%&*?@^+][A-Za-z0-9]", rest))
    return length >= 7 and changes >= max(3, length / 6) and _in_words(rest) < 0.55 * length


def is_strong(password: bytes) -> bool:
    """Whether a password mixes both cases, digits and symbols, as one made to pass a site's rules does."""
    return all(re.search(kind, password) for kind in (rb"[a-z]", rb"[A-Z]", rb"[0-9]", rb"[!#$%&*?@^]"))
