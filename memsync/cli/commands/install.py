"""`install`, `uninstall`, `hook` and `completion`."""

import click
from click.shell_completion import get_completion_class

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.hook import hook as serve
from memsync.cli.output import DONE, STATES, finish, say, show_each, show_projects
from memsync.schedule.jobs import DAY_MINUTES
from memsync.wording import plural


@click.command()
@click.option("--every", metavar="MINUTES", type=click.IntRange(1, DAY_MINUTES), help="Between syncs; at first 15.")
@click.option("--no-schedule", is_flag=True, help="Leave the scheduler alone.")
@click.option("--no-hooks", is_flag=True, help="Leave Claude Code's hooks alone.")
@click.option("--garden/--no-garden", default=None, help="Run `memsync garden` every six hours. It spends model quota.")
@click.option("--as-before", is_flag=True, help="Also leave out what was left out last time.")
def install(every: int | None, no_schedule: bool, no_hooks: bool, garden: bool | None, as_before: bool) -> int:
    """Sync by itself from now on.

    Adds a scheduled job, Claude Code's hooks, and a block in CLAUDE.md that loads global memory.
    It is safe to repeat, and remembers --every and --garden.

    \b
    Examples:
      memsync install
      memsync install --every 5 --garden
    """
    if no_schedule and (every or garden is not None):
        raise click.UsageError("--every, --garden and --no-garden change the schedule: leave out --no-schedule.")
    options = {"every": every, "schedule": not no_schedule, "add_hooks": not no_hooks, "garden": garden}
    return show_each(memsync.install_all(this_machine(), as_before=as_before, **options), _show_installed)


def _show_installed(report: memsync.InstallReport) -> int:
    for path in report.hooks:
        say(f"Conversations now start a sync, through hooks in {path}.")
    for path in report.blocks:
        say(f"Global memory loads from {path}.")
    if report.scheduler and report.every:
        also = ", and the garden every six hours" if report.garden else ""
        say(f"{report.scheduler} runs a sync every {plural(report.every, 'minute')}{also}.")
    if report.proved:
        how = "in an environment like cron's" if report.scheduler == "cron" else f"run by {report.scheduler}"
        say(f"A trial sync {how} worked.", "good")
    return finish(report)


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what would happen, and write nothing.")
def uninstall(dry_run: bool) -> int:
    """Put memory back in Claude Code's folders, and undo `install`.

    The store and the remote stay. `memsync migrate` and `memsync install` start again.

    \b
    Example:
      memsync uninstall --dry-run
    """
    reports = memsync.uninstall_all(this_machine(), dry_run=dry_run)
    code = show_each(reports, _show_uninstalled)
    if not dry_run and any(report.projects for report in reports.values()):
        say("A conversation that is open now goes on using the store. When it has ended, run `memsync sync` once.")
    return code


def _show_uninstalled(report: memsync.UninstallReport) -> int:
    dry_run = report.dry_run
    show_projects(report.projects, {**STATES, "detached": "to go back to its native folder"} if dry_run else STATES)
    for thing in report.removed:
        say(f"{'Would remove' if dry_run else 'Removed'} {thing}.")
    if dry_run:
        say("Dry run: nothing was written.")
    elif not (report.removed or report.projects or report.problems):
        say("There was nothing to remove.")
    if report.store:
        say(f"History, global notes and other devices' projects stay in {report.store}.")
    return finish(report)


@click.command(hidden=True)
@click.argument("event", type=click.Choice(["start", "end"]))
def hook(event: str) -> int:
    """What Claude Code's hooks call, with the event's JSON as input.

    `start` fetches the directory's memory, for 2 s at most. `end` sends in the background. Both always exit 0.

    \b
    Example:
      echo '{"hook_event_name": "SessionEnd"}' | memsync hook end
    """
    return serve(event, [])


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> int:
    """Print the script that completes commands, options and keys.

    \b
    Examples:
      eval "$(memsync completion bash)"    in ~/.bashrc; the same for zsh
      memsync completion fish | source     in ~/.config/fish/config.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    say(completer(context.find_root().command, {}, "memsync", "_MEMSYNC_COMPLETE").source())
    return DONE
