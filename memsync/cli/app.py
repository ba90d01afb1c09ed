"""The command group."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

import click

from memsync import __version__
from memsync.cli import commands
from memsync.cli.environment import acting_on, this_machine
from memsync.cli.help import ByJob
from memsync.cli.output import DONE, FAILED
from memsync.cli.stores import route
from memsync.device.stores import named_store
from memsync.errors import MemsyncError
from memsync.keys.names import fold

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


@click.group(
    cls=ByJob,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`memsync COMMAND --help` has examples. Exit codes: 0 all done, 3 done in part, 1 nothing done, 2 usage.",
)
@click.version_option(__version__, prog_name="memsync", message="%(prog)s %(version)s")
@click.option("--store", metavar="NAME", help="Act on the store in ~/.memsync-NAME, or on the `default` one alone.")
@click.pass_context
def app(context: click.Context, store: str | None) -> None:
    """One Claude Code memory on all your machines, through any git remote.

    \b
    To start, on each machine:
      memsync migrate --remote git@example.com:me/memory.git
      memsync install
    """
    if store is not None:
        try:
            context.with_resource(acting_on(named_store(this_machine(), store)))
        except MemsyncError as error:
            raise click.UsageError(str(error)) from None


class _Key(click.types.StringParamType):
    """A project's key, which the shell can complete."""

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        from memsync.commands.health.status import known_keys

        try:
            keys = known_keys(this_machine())
        except MemsyncError:
            return []
        return [CompletionItem(key) for key in keys if key.isprintable() and fold(key).startswith(fold(incomplete))]


def with_commands() -> click.Group:
    """The group, with the `COMMANDS` of every module in `cli/commands`."""
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        for command in import_module(module.name).COMMANDS:
            if command.name in app.commands:  # The scheduled garden, and tests, run more than one command line.
                continue
            app.add_command(command)
            route(command)
            for parameter in command.params:
                if parameter.name == "key" and parameter.type is click.STRING:
                    parameter.type = _Key()
    return app


def run(arguments: list[str]) -> int:
    """Run one command line. A command returns its exit code."""
    try:
        return int(with_commands().main(arguments, "memsync", standalone_mode=False, windows_expand_args=False) or DONE)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return FAILED
