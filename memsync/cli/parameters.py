"""The kinds of argument that several commands take, and what the shell offers for each."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import click
from click.shell_completion import CompletionItem

import memsync
from memsync.cli.environment import machine_here, this_machine
from memsync.commands import completion
from memsync.keys.names import fold

JSON = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
# Bash puts what is offered on the command line as it is, and names come from the remote.
_NEEDS_NO_QUOTES = re.compile(r"[\w~/.][\w~/.+@=-]*")

Names = Callable[[memsync.Machine, str], Iterable[str]]


def _offer(names: Names, context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """The names that begin so, in the current directory's store. Where there is none, a PATH is left to the shell."""
    found, wanted = set[str](), fold(start)
    with suppress(memsync.MemsyncError):
        machine = this_machine() if names is completion.device_names else machine_here()
        found = {name for name in names(machine, start) if fold(name).startswith(wanted)}
    items = [CompletionItem(name) for name in sorted(found) if _NEEDS_NO_QUOTES.fullmatch(name)]
    return items or parameter.type.shell_complete(context, parameter, start)


complete_key = partial(_offer, completion.keys_or_names)
complete_note = partial(_offer, completion.note_names)
complete_device = partial(_offer, completion.device_names)
