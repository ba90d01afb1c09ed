"""Reading a key from a file, standard input or a person. It is never an argument, which other users could see."""

import sys

import click

from memsync.errors import MemsyncError, describe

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
