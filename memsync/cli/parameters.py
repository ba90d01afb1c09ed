"""The kinds of argument that several commands take."""

import click
from click.shell_completion import CompletionItem

import memsync
from memsync.cli.environment import this_machine
from memsync.keys.names import fold

JSON = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


def complete_key(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """The projects' keys that begin so."""
    try:
        keys = [project.key for project in memsync.status(this_machine()).projects if project.folder]
    except memsync.MemsyncError:
        return []
    return [CompletionItem(key) for key in sorted(set(keys)) if key.isprintable() and fold(key).startswith(fold(start))]
