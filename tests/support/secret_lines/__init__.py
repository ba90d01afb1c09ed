"""Model-labelled lines like those in memory notes. `+` marks one with a secret and `-` one without.

A line is a template: `«hex 40»` becomes 40 seeded random characters, `«»` nothing and `⏎` a line end, so that no
scanner takes these files for a leak.
"""

import base64
import json
import random
import re
import string
import uuid
from pathlib import Path

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "alnum": ALNUM,
    "url": ALNUM + "-_",
    "b64": ALNUM + "+/",
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "b32": string.ascii_uppercase + "234567",
    "lower": string.ascii_lowercase + string.digits,
    "letters": string.ascii_letters,
    "digits": string.digits,
    "pw": ALNUM + "!#$%&*@^",
}


def fill(template, seed=0):
    """A template's text."""
    generator = random.Random(f"{seed} {template}")

    def encoded(record):
        return base64.urlsafe_b64encode(json.dumps(record, separators=(",", ":")).encode()).decode().rstrip("=")

    def value(match):
        kind, _, argument = match[1].partition(" ")
        if kind == "uuid":
            return str(uuid.UUID(int=generator.getrandbits(128), version=4))
        if kind == "jwt":
            claims = {"sub": generator.getrandbits(40), "role": argument, "exp": 1900000000}
            signature = "".join(generator.choices(ALPHABETS["url"], k=43))
            return f"{encoded({'alg': 'HS256', 'typ': 'JWT'})}.{encoded(claims)}.{signature}"
        return "".join(generator.choices(ALPHABETS[kind], k=int(argument))) if kind else ""

    return re.sub("«([^«»]*)»", value, template).replace("⏎", "\n")


def labelled(name):
    """The templates of a set, each with whether it holds a secret."""
    lines = Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [(line[2:], line[0] == "+") for line in lines]
