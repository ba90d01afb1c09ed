"""`encrypt` and `key`."""

import sys

import click

import memsync
from memsync.cli.asking import KEY_FILE, read_key
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, FAILED, finish, say, show_round


def _consequence(*, new_key: bool, repair: bool) -> str:
    if repair:
        text = "This replaces the remote with this device's history, and whatever there still passes its check."
    else:
        text = "This replaces the remote's branch with an encrypted one. Your history is kept, inside it."
    if new_key or not repair:
        text += " Every other device stops syncing until it is given the new key."
    return text


@click.command()
@click.option("--new-key", is_flag=True, help="Replace the key, so that a lost laptop can read nothing more.")
@click.option("--repair", is_flag=True, help="Replace a remote that fails its check with this device's history.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def encrypt(new_key: bool, repair: bool, yes: bool) -> int:
    """Encrypt the remote, so that it holds no note, name or path.

    The remote must allow a forced push. If every copy of the key is lost, give both options.

    \b
    Examples:
      memsync encrypt
      memsync encrypt --new-key
    """
    machine = this_machine()
    if not yes:
        say(_consequence(new_key=new_key, repair=repair))
        if not machine.interactive:
            say("memsync: there is no terminal to ask on. Pass --yes.", "bad", error=True)
            return FAILED
        if not click.confirm("Go on?"):
            return FAILED
    return show_round(memsync.encrypt(machine, new_key=new_key, repair=repair))


@click.command()
@click.argument("key_file", metavar="[FILE]", type=KEY_FILE, required=False)
def key(key_file: str | None) -> int:
    """Print an encrypted remote's key, or take the one in FILE.

    With - for FILE, it is read from standard input, or asked for on a terminal.

    \b
    Examples:
      memsync key > key.txt
      memsync key key.txt
    """
    machine = this_machine()
    if key_file is None:
        sys.stdout.buffer.write(f"{memsync.get_key(machine)}\n".encode())  # No CR, on Windows either.
        sys.stdout.flush()
        return DONE
    report = memsync.set_key(machine, read_key(key_file))
    say("This device has the key. Next: `memsync sync`.")
    return finish(report)
