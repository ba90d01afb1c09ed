"""`carry`."""

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, say, show_round
from memsync.setup.sources import KINDS


@click.command()
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice(KINDS))
@click.option("--off", is_flag=True, help="Stop carrying these kinds on this device. Every file stays.")
def carry(kinds: tuple[str, ...], off: bool) -> int:
    """Also sync CLAUDE.md, skills, settings and the rest.

    KIND is instructions, rules, skills, agents, commands, styles, hooks, agent-memory or settings; with none, all.
    What arrives and could run a program or read a file waits until you approve it: see `memsync review`.

    \b
    Examples:
      memsync carry
      memsync carry instructions skills
      memsync carry --off settings
    """
    report = memsync.carry(this_machine(), kinds, off=off)
    if report.kinds:
        say(f"Carrying from {report.directory}: {', '.join(report.kinds)}.")
    if not off:
        return show_round(report, remind=True)
    say(f"{'The rest' if report.kinds else 'The set-up'} no longer syncs here. Every file stays where it is.")
    return DONE
