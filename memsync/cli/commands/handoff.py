"""`handoff` and `pickup`."""

import os

import click

import memsync
from memsync.cli.environment import machine_for
from memsync.cli.output import DONE, FAILED, finish, say
from memsync.wording import plural

_DIRECTORY = click.argument("directory", metavar="[DIR]", default=".", type=click.Path(file_okay=False))


@click.command()
@_DIRECTORY
@click.option("--id", metavar="ID", help="Send this conversation.")
@click.option("--with-secrets", is_flag=True, help="Send it even if it seems to hold a secret.")
@click.option("--withdraw", is_flag=True, help="Delete the project's handoffs from the remote.")
def handoff(directory: str, id: str | None, with_secrets: bool, withdraw: bool) -> int:
    """Send the open or newest conversation, encrypted.

    \b
    Example:
      memsync handoff ~/code/app
    """
    if withdraw and (id or with_secrets):
        raise click.UsageError("--withdraw deletes all of the project's handoffs, and takes no other option.")
    machine = machine_for(os.path.abspath(directory))
    report = memsync.handoff(machine, directory, id=id, with_secrets=with_secrets, withdraw=withdraw)
    if withdraw:
        say(f"Withdrew {plural(report.withdrawn, 'handoff')}.")
    else:
        say(f'Handed off "{report.title}". The project\'s files were not sent: commit and push them.')
        say("Within 7 days, run `memsync pickup` in the project on another machine.")
    return finish(report)


@click.command()
@_DIRECTORY
def pickup(directory: str) -> int:
    """Get the conversations that other devices handed off.

    \b
    Example:
      memsync pickup ~/code/app
    """
    report = memsync.pickup(machine_for(os.path.abspath(directory)), directory)
    for each in report.conversations:
        say(f'"{each.title}", from {each.device}{"" if each.new else ", picked up before"}:')
        say(f"  claude --resume {each.id}")
    if report.complete and not report.conversations:
        say("No other device has handed off a conversation in this project.")
    code = finish(report)
    return code if code == DONE or report.conversations else FAILED
