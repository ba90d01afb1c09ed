"""Arguments in, reports out: the only code that prints, prompts or reads the environment."""

import gc
import os
import sys


def main() -> None:
    """The `memsync` command. It ends the process, so every write must have been flushed where it was made."""
    # A run is short and makes few cycles. Looking for them as usual, and freeing all at exit, only delays it.
    gc.set_threshold(100_000)
    os._exit(dispatch())


def dispatch() -> int:
    """Run the command line in `sys.argv`, and give its exit code."""
    # Claude Code waits for a hook, so it imports nothing that it can do without.
    if sys.argv[1:3] in (["hook", "start"], ["hook", "end"]) and not {"-h", "--help"} & set(sys.argv):
        from memsync.cli.hook import hook

        return hook(sys.argv[2], sys.argv[3:])
    if sys.argv[1:2] == ["unattended"] and sys.argv[2:]:  # What the hooks leave running, and the scheduler starts.
        from memsync.cli.unattended import unattended

        return unattended(sys.argv[2], sys.argv[3:])
    from memsync.cli.app import run

    return run(sys.argv[1:])
