"""The command group."""

from importlib import import_module
from pkgutil import iter_modules

import click

from memsync import __version__
from memsync.cli import commands
from memsync.cli.output import DONE, FAILED


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="memsync", message="%(prog)s %(version)s")
def app() -> None:
    """One Claude Code memory on all your machines, through any git remote.

    \b
    Examples:
      memsync migrate --remote git@example.com:me/memory.git   once on each machine
      memsync sync                                             exchange notes now
      memsync status                                           has everything been sent?

    Exit codes: 0 all done, 3 done in part, 1 nothing could be done, 2 usage.
    """


def run(arguments: list[str]) -> int:
    """Run one command line. A command returns its exit code."""
    for module in iter_modules(commands.__path__, f"{commands.__name__}."):
        for command in import_module(module.name).COMMANDS:
            app.add_command(command)
    try:
        return int(app.main(arguments, "memsync", standalone_mode=False, windows_expand_args=False) or DONE)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return FAILED
