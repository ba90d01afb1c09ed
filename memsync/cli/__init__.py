"""Arguments in, reports out: the only code that prints, prompts or reads the environment."""

import sys


def main() -> None:
    """The `memsync` command."""
    from memsync.cli.output import guarded

    sys.exit(guarded(lambda: _run(sys.argv[1:])))


def _run(arguments: list[str]) -> int:
    # Rounds run all day, and importing click would be a good part of their time.
    if arguments in (["sync"], ["push"], ["pull"]):
        import memsync
        from memsync.cli.environment import this_machine
        from memsync.cli.output import show_round

        return show_round(getattr(memsync, arguments[0])(this_machine()))
    from memsync.cli.app import run

    return run(arguments)
