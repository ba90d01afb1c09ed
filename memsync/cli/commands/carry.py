"""`carry`."""

import os
import re

import click

import memsync
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, say, show_round
from memsync.device.activity import current_claude_dir
from memsync.setup.sources import KINDS, NO_MCP
from memsync.wording import some


@click.command()
@click.argument("names", metavar="[KIND|PATH]...", nargs=-1)
@click.option("--off", is_flag=True, help="Stop carrying these kinds on this device. Every file stays.")
@click.option("--skip", metavar="PATH", multiple=True, help="Leave a file, folder or settings.json#KEY as it is here.")
@click.option("--unskip", metavar="PATH", multiple=True, help="Carry it again.")
@click.option("--trust/--no-trust", default=None, help="Apply all that arrives here. Needs an encrypted remote.")
def carry(names: tuple[str, ...], off: bool, skip: tuple[str, ...], unskip: tuple[str, ...], trust: bool | None) -> int:
    """Also sync CLAUDE.md, skills, settings and the rest.

    KIND is instructions, rules, skills, agents, commands, styles, hooks, agent-memory or settings; with none, all.
    What they run or import in ~/.claude goes too, and PATH adds any other file there. MCP servers are not carried.
    What arrives and could run a program or read a file waits for `memsync review`.

    \b
    Examples:
      memsync carry
      memsync carry ~/.claude/scripts
      memsync carry --skip settings.json#model
    """
    machine, paths = this_machine(), [name for name in names if name not in KINDS]
    for word in (name for name in paths if re.fullmatch(r"[\w-]+", name)):
        if not os.path.lexists(os.path.join(current_claude_dir(machine), word)) and not os.path.lexists(word):
            raise click.BadParameter(f"{word!r} is not a path, nor one of {', '.join(KINDS)}.", param_hint="KIND")
    kinds = [name for name in names if name in KINDS]
    report = memsync.carry(machine, kinds, off=off, paths=paths, skip=skip, unskip=unskip, trust=trust)
    if report.kinds:
        say(f"Carrying from {report.directory}: {', '.join(report.kinds)}.")
    if off:
        say(f"{'The rest' if report.kinds else 'The set-up'} no longer syncs here. Every file stays where it is.")
        return DONE
    if report.added:
        say(f"Added: {', '.join(report.added)}.")
    if report.skipped:
        say(f"Left as this device has it: {some(report.skipped)}.")
    if report.trusting:
        say("All that arrives applies here without approval.")
    say(f"{NO_MCP}.")
    return show_round(report, remind=True)
