"""Asking a person: about what waits in `review`, before anything is sent or removed for good, and for a key."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import click

import memsync
from memsync.cli.output import clean, notes_of, say, show_problems, show_table
from memsync.errors import MemsyncError, describe
from memsync.keys.origins import redact
from memsync.layout import Layout
from memsync.wording import quote

_HOW_TO_ANSWER = """
The repository should be private. Whatever your other machines keep out stays out.
To leave more out, type their numbers, or a directory such as ~/clients, which covers later projects too."""


class Answer(NamedTuple):
    """What a key means, what it does, and how many of the next questions it answers too."""

    label: str
    act: Callable[[], memsync.SyncReport]
    covers: int = 0


class Question(NamedTuple):
    """One thing that waits: how to show it, the answers by key, and how to answer from the command line."""

    show: Callable[[], None]
    answers: Mapping[str, Answer]
    hint: str = ""


def can_ask(machine: memsync.Machine) -> bool:
    """Whether a person is at the keyboard. The output may be piped all the same, so questions go to stderr."""
    return not machine.unattended and sys.stdin is not None and sys.stdin.isatty()


def answer(question: str) -> str:
    """What the person types. The end of input is an empty answer."""
    sys.stderr.write(f"{clean(question)}: ")
    sys.stderr.flush()
    return sys.stdin.readline().strip()


def is_yes(text: str) -> bool:
    """Anything else, an empty answer too, is a no."""
    return text.lower() in ("y", "yes")


def agreed_to_send(
    machine: memsync.Machine, url: str, plan: Callable[[], Sequence[memsync.Project]], *, ask: bool, is_new: bool = True
) -> bool:
    """Say what a remote would newly get, and let the person leave projects out before anything is sent there."""
    has_left_out = False
    while True:
        leaving = [project for project in plan() if project.folder and project.state != "detached"]
        in_history = is_new and _say_what_history_has(machine, error=ask)
        if not (ask and (leaving or in_history or has_left_out)):
            return True
        rows = ((str(number), project.key, notes_of(project)) for number, project in enumerate(leaving, 1))
        if leaving:
            show_table(("", "Project", "Notes"), rows, error=True)
        say(_HOW_TO_ANSWER, error=True)
        if is_yes(text := answer(f"Send these to {redact(url)}? [y/N]")):
            return True
        if text.lower() in ("", "n", "no"):
            done = "Nothing was sent" if has_left_out else "Nothing was changed or sent"
            say(f"{done}. Run the same command again when you are ready.", error=True)
            return False
        for name in _chosen(machine, text, leaving):
            show_problems(memsync.ignore(machine, name, offline=True).problems)
            say(f"Left out: {name}. `memsync unignore {quote(name)}` lets it sync.", error=True)
            has_left_out = True
        say(error=True)


def _say_what_history_has(machine: memsync.Machine, *, error: bool) -> bool:
    if not (old := memsync.get_remote(machine)):
        return False
    say(f"This store moves from {old}, and all its history goes along.", "warning", error=error)
    keys = sorted({kept.sent_as for kept in memsync.status(machine).kept_out if kept.sent_as})
    if keys:
        say(f"History goes too, with whatever the old remote was sent of {', '.join(keys)}.", "warning", error=error)
        say(f"To take that out first, run `memsync purge {quote(keys[0])}`.", error=error)
    return bool(keys)


def _chosen(machine: memsync.Machine, text: str, projects: Sequence[memsync.Project]) -> list[str]:
    """The directories that an answer names, by number, key or path. One that cannot be understood names none."""
    layout, named = Layout(machine), {project.key: project for project in projects}
    named |= {str(number): project for number, project in enumerate(projects, 1)}
    if text not in named and os.path.isabs(directory := layout.expand(text)) and os.path.isdir(directory):
        return [layout.shorten(directory)]
    words = [text] if text in named else list(filter(None, re.split(r"[\s,]+", text)))
    if unknown := [word for word in words if word not in named]:
        say(f"{unknown[0]} is not in the list. Type y, n, a directory, or numbers such as: 2 3", "warning", error=True)
        return []
    chosen = [named[word] for word in words]
    for project in chosen:
        if project.state == "elsewhere":
            remedy = f"`memsync purge {quote(project.key)}` takes it out of the store"
            say(f"{project.key} came from another device, so it goes with the history: {remedy}.", error=True)
    return [layout.shorten(p.directory) if p.directory else p.key for p in chosen if p.state != "elsewhere"]


# Not checked by click, whose message would repeat a key that was given in place of its file.
KEY_FILE = click.Path(readable=False, allow_dash=True)
_MAX_BYTES = 64 << 10


def ask_for_key() -> str:
    """What a person pastes, which is not shown."""
    return str(
        click.prompt(
            "The remote's key, as `memsync key` prints it (not shown)",
            default="",
            show_default=False,
            hide_input=True,
            err=True,
        )
    )


def read_key(path: str) -> str:
    """The text of a key's file; `-` is standard input."""
    if "AGE-SECRET-KEY-" in path.upper():
        remedy = "Give the name of a file that holds it, or - to paste it. Clear it from your shell's history."
        raise MemsyncError("usage", "the key", "it cannot be an argument", remedy)
    if path == "-" and sys.stdin.isatty():
        return ask_for_key()
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise MemsyncError("bad-key", path, describe(error), "Give the file that holds the key.") from error
    if len(data) > _MAX_BYTES:
        raise MemsyncError("bad-key", path, "it is too large to be a key's file", "Give the file that holds the key.")
    return data.decode(errors="replace")
