"""Small things that messages share."""

import re
import shlex
from collections.abc import Collection


def plural(count: int, noun: str) -> str:
    """A count with its noun."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = ", ".join(sorted(names)[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def for_store(name: str | None, text: str) -> str:
    """A message whose commands name the store that they are for."""
    if name is None:
        return text
    first, *commands = text.split("`memsync ")
    return first + "".join(f"`memsync {'' if c.startswith('--store ') else f'--store {name} '}{c}" for c in commands)


def for_default_store(text: str) -> str:
    """The same for the default one of several. Only the commands that go by the current directory need its name."""
    return re.sub(r"`memsync (?=(?:log|diff|undo|restore)\b)", "`memsync --store default ", text)


def quote(argument: str) -> str:
    """A path or key as it can be pasted into a command. A leading `~/` stays bare, for the shell."""
    if argument == "~":
        return argument
    return f"~/{shlex.quote(argument[2:])}" if argument.startswith("~/") else shlex.quote(argument)
