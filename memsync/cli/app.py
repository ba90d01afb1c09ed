"""The command group. A command's module is imported only when it is used, since rounds run all day."""

from functools import partial
from importlib import import_module

import click

from memsync import __version__, named_store
from memsync.cli.environment import this_machine, use_store
from memsync.cli.output import DONE, FAILED, guarded
from memsync.device.names import names_in_home
from memsync.errors import MemsyncError

# `memsync --help` lists the commands by job, commonest first.
JOBS = {
    "Every day": ("status", "sync", "search", "ls", "show", "review"),
    "Continue on another machine": ("handoff", "pickup"),
    "Set up a machine": ("migrate", "install", "carry", "remote", "devices", "completion", "uninstall"),
    "Look back, and take back": ("log", "diff", "undo", "restore"),
    "Keep things private": ("ignore", "unignore", "encrypt", "key", "purge", "forget"),
    "Read and grow memory": ("brain", "name", "promote", "garden"),
    "Put things right": ("doctor", "allow", "link", "unlink"),
    "For git's habits": ("pull", "push"),
}
# The commands of each module in `cli/commands`.
_MODULES = {
    "brain": "brain name promote",
    "carry": "carry",
    "encryption": "encrypt key",
    "garden": "garden",
    "handoff": "handoff pickup",
    "history": "log diff undo devices restore allow forget",
    "install": "install uninstall hook completion",
    "migrate": "migrate remote",
    "notes": "ls show",
    "projects": "link unlink ignore unignore purge",
    "review": "review",
    "search": "search claude-search",
    "status": "status doctor",
    "sync": "sync pull push",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def summary(command: click.Command) -> str:
    """The first paragraph of a command's help, whole. click would cut it at a full stop, or to fit."""
    return " ".join((command.help or "").partition("\n\n")[0].split())


def _choose_store(context: click.Context, option: click.Parameter, name: str | None) -> None:
    if name is not None:
        try:
            use_store(named_store(this_machine(), name))
        except MemsyncError as error:
            raise click.UsageError(str(error)) from None


def _store_names(context: click.Context, option: click.Parameter, start: str) -> list[str]:
    return [name for name in names_in_home(this_machine().home) if name.startswith(start)]


def _store_option(*, hidden: bool) -> click.Option:
    text = "Act on the store in ~/.memsync-NAME, or on the `default` one alone. It may also follow the command."
    option = partial(click.Option, expose_value=False, callback=_choose_store, shell_complete=_store_names)
    return option(["--store"], metavar="NAME", help=text, hidden=hidden)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _HOMES and cmd_name not in self.commands:
            command = getattr(import_module(f"memsync.cli.commands.{_HOMES[cmd_name]}"), cmd_name.replace("-", "_"))
            command.params.append(_store_option(hidden=True))
            self.add_command(command)
        return self.commands.get(cmd_name)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for names in JOBS.values() for name in names)
        for job, names in JOBS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(job):
                formatter.write_dl([(f"{command.name:{width}}", summary(command)) for command in commands])
        click.Command.format_options(self, ctx, formatter)


@click.group(
    cls=_Commands,
    params=[_store_option(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`memsync COMMAND --help` has examples. Exit codes: 0 all done, 3 done in part, 1 nothing done, 2 usage.",
)
@click.version_option(__version__, prog_name="memsync", message="%(prog)s %(version)s")
def app() -> None:
    """One Claude Code memory on all your machines, through any git remote.

    \b
    To start, on each machine:
      memsync migrate --remote git@example.com:me/memory.git
      memsync install
    """


def run(arguments: list[str]) -> int:
    """Run one command line, and give its exit code."""

    def parse_and_run() -> int:
        try:
            return int(app.main(arguments, "memsync", standalone_mode=False, windows_expand_args=False) or DONE)
        except click.ClickException as error:
            error.show()
            return error.exit_code
        except click.Abort:
            return FAILED

    try:
        return guarded(parse_and_run)
    finally:
        use_store(None)
