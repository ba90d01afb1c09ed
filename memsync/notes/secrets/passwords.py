"""Passwords: after their name, in a sentence, or beside a user and a host."""

import re
from collections.abc import Iterator

from memsync.notes.secrets import randomness
from memsync.notes.secrets.looking import (
    ABOUT_A_HASH,
    GIVEN,
    LOOK_BACK,
    QUOTES,
    SAID,
    Found,
    compiled,
    line_before,
    places,
)

_USER = QUOTES + rb"[\w.@+-]{2,64}+" + QUOTES
_LOGIN = rb"(?:entials?|s)?(?:%s| with | )%s(?:[/:,]|with |and )%s" % (SAID, _USER, QUOTES)
# A literal to search for, in lower case, and the pattern from there to the password.
_PASSWORD_NAMES = (
    (b"pass", rb"pass(?:word|wort|wd|phrase|code|e|(?<=sshpass) -p)?" + GIVEN),
    (b"pw", rb"(?<![a-z])pwd?" + GIVEN),
    # "Пароль" is without its first letter, since only ASCII is put in lower case.
    *((word, word + GIVEN) for word in "senha contraseña kennwort wachtwoord psk ароль".encode().split()),
    *((word, word + GIVEN) for word in "密码 密碼 パスワード 비밀번호".encode().split()),
    # A user's name and then the password: "login: kim / ...", "sign in as kim with ...".
    *((word, word + _LOGIN) for word in (b"sign in", b"cred", b"account")),
    (b"log", rb"log(?:in|s? in)" + _LOGIN),
    (b"admin", rb"admin(?:@[\w.-]{1,64}+)?%s(?: / |:)%s" % (QUOTES, QUOTES)),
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
_ABOUT_A_LOGIN = (b"pass", b" / ", b" with ")
_WORTH_A_LOOK = rb"pass(?:word|phrase)| (?:/|with) (?:\S{1,64}+ and )?[^\s0-9]{4,80}+[0-9]{2}"
_PASSWORD_IN_A_SENTENCE = (
    rb"(?i)pass(?:word|phrase)\b[^.\n]{0,60}?(?: (?:now|to|is|was|still|try|use)|[:,=]) " + _PLAIN,
    rb"(?i)\b(?:admin\w*|root|(?:(?:log|sign)(?:s|ged|ed)?[ -]?in|auth|cred|admin|user|account|ssh|rdp|ftp)[^\n]{0,60}?"
    rb"(?<![\w.@-])(?-i:[a-z])[\w.@+-]*+)[`*]* / " + _PLAIN,
    rb"(?i)\b(?:(?:log|sign)(?:s|ged|ed)?[ -]?in|ssh|connect)[^\n]{0,60}? (?:as|with) \S{2,64}+ (?:with|and) " + _PLAIN,
    rb"(?i)(?<![\w/.-])" + _PLAIN + rb"[`\"'*]* (?:as|is|for) (?:the|its|their|my) (?:\w+ ){0,2}password",
)
_APP_PASSWORD = rb"(?i)app[ -](?:specific )?password%s((?-i:[a-z]{4}(?:[ -][a-z]{4}){3}))(?![\w-]| [a-z])" % GIVEN
_URL_LOGIN = rb"://([^\s:/@]{0,128}+):(?![0-9]{1,5}[,;)?#|])([^\s/\"`]{1,256})@([\w.\[$<{-]{1,256})"
_PGPASS_FROM_PORT = (
    rb":([0-9]{4,5}+|\*):[A-Za-z_*][\w.-]{0,63}+:([A-Za-z_*][\w.@-]{0,127}+)"
    rb":((?:\\\S|[^\s:\\\"'`]){1,128}?)[.,;)]?(?![^\s\"'`])"
)
_PGPASS_HOST = rb"(?<![\w./:-])(?:[\w.-]++|\*)\Z"
_PG_PORT = rb"[56]43[0-9]\Z"
_ADDRESS = rb"@[a-z0-9-]+\.[a-z]{2,}"
_TEMPLATE = rb"^[$\[(*]|^%(?![0-9A-Fa-f]{2})|[<{]|^[A-Z_]+$"
_NOWHERE = rb"(?i)[^.]*\.?$|127\.|0\.0\.0\.0|host\.docker|(?:.*\.)?(?:example(?:\.\w+)?|test|invalid|localhost)\.?$"


def named_passwords(data: bytes) -> Iterator[Found]:
    """Passwords right after their name, a login or a command's option."""
    lowered = data.lower()
    for literal, name in _PASSWORD_NAMES:
        # One byte is found much faster than a word, and rules out the scripts that a note does not use.
        for position in places(lowered, literal) if literal[0] in lowered and literal in lowered else ():
            match = compiled(rb"(?i)", name, _PASSWORD_VALUE).match(data, position)
            if match and not lowered.endswith((b"by", b"com"), 0, position):
                value = match[1].rstrip(b".:)]}*|")
                if is_password(value, line_before(data, match.start(1))):
                    yield Found(match.start(1), match.start(1) + len(value), "a password", value)


def described_passwords(data: bytes) -> Iterator[Found]:
    """Passwords that only a whole sentence shows to be so."""
    lowered, done = data.lower(), 0
    for position in sorted(at for word in _ABOUT_A_LOGIN for at in places(lowered, word)):
        if position < done or not compiled(_WORTH_A_LOOK).match(lowered, position):
            continue
        start, done = max(done, position - LOOK_BACK), position + LOOK_BACK
        forms = map(compiled, _PASSWORD_IN_A_SENTENCE)
        matches = [match for form in forms for match in form.finditer(data, start, done + LOOK_BACK)]
        for match in matches:
            if is_password(match[1], b""):
                yield Found(match.start(1), match.end(1), "a password", match[1])
        match_of_words = compiled(_APP_PASSWORD).search(data, start, done)
        if match_of_words and not re.search(rb"abcd|xxxx", words := match_of_words[1]):
            yield Found(match_of_words.start(1), match_of_words.end(1), "a password", words)


def is_password(value: bytes, before: bytes) -> bool:
    """Whether a value that is called a password could be a real one."""
    if value.isalpha() and value[1:].islower():
        return False
    is_made_up = randomness.is_random(value) or randomness.is_strong(value) or randomness.is_chosen(value)
    if not is_made_up or randomness.is_default(value) or randomness.is_uuid(value) or re.search(_ADDRESS, value):
        return False
    # "Tests pass: 3f977ce1" and "the second pass is a1b2c3d4" are about commits.
    if re.fullmatch(rb"[0-9a-f]+", value) and (re.search(ABOUT_A_HASH, before) or not re.search(rb"[_=]", before)):
        return False
    if re.search(rb"(?i)(?<![\w-])(?<!de )passe?\b[^=]{0,6}\Z", before) and not re.search(
        rb"(?i)user|login|sshpass|vnc|rdp|ssh|ftp|db\b|wi-?fi|admin|root|mail", before
    ):
        return False
    return not (randomness.is_reference(value) or randomness.is_stand_in(value))


def url_passwords(data: bytes) -> Iterator[Found]:
    """Passwords in URLs of any scheme."""
    for position in places(data, b"://") if b"@" in data else ():
        if (match := compiled(_URL_LOGIN).match(data, position)) and _is_a_real_login(*match.groups()):
            yield Found(match.start(2), match.end(2), "a password in a URL", data[match.start(1) : match.end(2) + 1])


def pgpass_passwords(data: bytes) -> Iterator[Found]:
    """Passwords in the lines of PostgreSQL's `.pgpass`: host:port:database:user:password."""
    for match in compiled(_PGPASS_FROM_PORT).finditer(data):
        port, user, password = match.groups()
        host = compiled(_PGPASS_HOST).search(line_before(data, match.start()))
        # A cache's key, such as `user:1234:session:web:...`, has neither such a host nor such a port.
        is_a_server = host and (b"." in host[0] or host[0] in (b"*", b"localhost") or re.match(_PG_PORT, port))
        if host and is_a_server and _is_a_real_login(user, password, host[0]):
            yield Found(*match.span(3), "a password", data[match.start(2) : match.end(3)])


def _is_a_real_login(user: bytes, password: bytes, host: bytes) -> bool:
    if password == user or randomness.is_stand_in(password) or re.search(_TEMPLATE, password):
        return False
    # A word is a password only at a host that others could reach.
    is_exposed = len(password) >= 6 and password.isascii() and not re.match(_NOWHERE, host)
    is_made_up = randomness.is_random(password) or (randomness.is_chosen(password) and not (user and user in password))
    return (is_exposed or is_made_up) and not randomness.is_default(password)
