"""`migrate` and `remote`."""

import os
from collections.abc import Sequence
from functools import partial

import click

import memsync
from memsync.cli.asking import KEY_FILE, agreed_to_send, ask_for_key, can_ask, read_key
from memsync.cli.environment import this_machine
from memsync.cli.output import DONE, FAILED, in_this_store, say, show_round
from memsync.commands.migrate import remote_from_environment
from memsync.device.names import DEFAULT
from memsync.keys.origins import redact
from memsync.store.remote.interface import absolute_url

DIRECTORY = click.Path(exists=True, file_okay=False)


def _is_new(machine: memsync.Machine, url: str) -> bool:
    return redact(absolute_url(url)) != memsync.get_remote(machine)


@click.command()
@click.option("--remote", metavar="URL", help="A private git repository to sync through. Or set MEMSYNC_REMOTE.")
@click.option("--only", metavar="DIR", type=DIRECTORY, multiple=True, help="Sync only the projects below DIR.")
@click.option("--origin", metavar="HOST/PATH", multiple=True, help="Give a named store these repositories.")
@click.option("--take-over", is_flag=True, help="Copy in the memory that another tool has moved.")
@click.option("--ephemeral", is_flag=True, help="This machine may vanish, as a container does. Asks nothing.")
@click.option("--encrypt", is_flag=True, help="Start an encrypted remote, and make its key.")
@click.option("--key", "key_file", metavar="FILE", type=KEY_FILE, help="Its key; - is stdin. Or set MEMSYNC_KEY.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and write nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before more projects are sent.")
def migrate(
    remote: str | None,
    only: tuple[str, ...],
    origin: tuple[str, ...],
    take_over: bool,
    ephemeral: bool,
    encrypt: bool,
    key_file: str | None,
    dry_run: bool,
    yes: bool,
) -> int:
    """Move this machine's memory into the store, and sync.

    The same command serves the first machine and the fifth, and is safe to repeat.

    \b
    Examples:
      memsync migrate --dry-run
      memsync migrate --remote git@example.com:me/memory.git
      memsync migrate --remote git@example.com:me/memory.git --encrypt
      memsync --store work migrate --remote git@example.com:acme/memory.git --only ~/clients
      MEMSYNC_REMOTE=git@example.com:me/memory.git memsync migrate --ephemeral
    """
    machine = this_machine(may_ask=not ephemeral)
    remote = remote_from_environment(machine, ephemeral=ephemeral) if remote is None else remote
    ask, key = can_ask(machine) and not (yes or ephemeral), read_key(key_file) if key_file is not None else None

    known, is_new = memsync.get_remote(machine), bool(remote) and _is_new(machine, remote or "")
    as_asked = partial(memsync.migrate, machine, remote=remote, only=only, origins=origin, take_over=take_over)

    def plan() -> Sequence[memsync.Project]:
        if is_new and known:  # The store moves, with all that it has.
            return as_asked(dry_run=True, offline=True).projects
        projects = as_asked(dry_run=True, key=key).projects  # The remote has the rules of the other machines.
        return [p for p in projects if p.state == "adopted" or (is_new and p.state != "elsewhere")]

    url, has_something_to_say = remote or known, ask or (is_new and known)
    if url and has_something_to_say and not dry_run and not agreed_to_send(machine, url, plan, ask=ask, is_new=is_new):
        return FAILED
    run = partial(as_asked, dry_run=dry_run, ephemeral=ephemeral, directory=os.curdir, encrypt=encrypt)
    report = run(key=key)
    while ask and any(problem.kind == "no-key" for problem in report.problems) and (key := ask_for_key()):
        try:
            report = run(key=key)
            refused = [problem for problem in report.problems if problem.kind == "wrong-key"]
        except memsync.MemsyncError as error:
            if error.problem.kind != "bad-key":
                raise
            refused = [error.problem]
        for problem in refused:
            say(f"That did not work: {problem.cause}. Try again, or press Enter to go on without it.", error=True)
    if not report.projects and report.complete and not (ephemeral or machine.store):
        say("Claude Code has no memory here yet. Each project syncs from its first note on.")
    code = show_round(report, list_changes=False)
    if dry_run:
        say("Next: run the same command without --dry-run.")
    elif ephemeral and not _install_follows(machine):
        say("Next: once `memsync install` has run, every turn that changes memory is sent at once.")
    elif not (ephemeral or known):
        _say_what_is_next(machine, report)
    return code


def _install_follows(machine: memsync.Machine) -> bool:
    """Whether one of the scripts in `install/` is running this, and so takes the next step itself."""
    return "MEMSYNC_INSTALLER" in machine.environ


def _say_what_is_next(machine: memsync.Machine, report: memsync.SyncReport) -> None:
    # A named store's remote is seldom the place for one's own set-up.
    if machine.store in (None, DEFAULT) and not any(notice.kind == "set-up" for notice in report.notices):
        say("`memsync carry` also syncs your CLAUDE.md, skills, agents and settings.")
    if report.complete and not report.remote:
        next_step = "Next: history is kept on this machine only. `memsync remote URL` gives it a place to sync to."
        say(in_this_store(next_step))
    elif not _install_follows(machine):
        say(in_this_store("Next: `memsync install` makes syncing automatic."))


@click.command()
@click.argument("url", required=False)
def remote(url: str | None) -> int:
    """Show or set the remote, without contacting it.

    \b
    Example:
      memsync remote git@example.com:me/memory.git
    """
    machine = this_machine()
    if url is None:
        say(memsync.get_remote(machine) or in_this_store("There is no remote. Set one with `memsync remote URL`."))
        return DONE
    ask = can_ask(machine)
    if _is_new(machine, url) and not agreed_to_send(machine, url, lambda: memsync.status(machine).projects, ask=ask):
        return FAILED
    say(f"The remote is {memsync.set_remote(machine, url)}. Next: `memsync sync`.")
    return DONE
