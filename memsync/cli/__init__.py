"""Arguments in, reports out: the only code that prints, prompts or reads the environment."""

import gc
import sys


def main() -> None:
    """The `memsync` command."""
    # A run is short and makes few cycles. Looking for them as usual, and once more at exit, is a tenth of a round.
    gc.set_threshold(100_000)
    code = _dispatch()
    gc.freeze()
    sys.exit(code)


def _dispatch() -> int:
    # Claude Code waits for a hook, so it imports nothing that it can do without.
    if sys.argv[1:3] in (["hook", "start"], ["hook", "end"]) and not {"-h", "--help"} & set(sys.argv):
        from memsync.cli.hook import hook

        return hook(sys.argv[2], sys.argv[3:])
    from memsync.cli.output import guarded
    from memsync.disk import looks

    looks.may_watch = True
    return guarded(lambda: _run(sys.argv[1:]))


def _run(arguments: list[str]) -> int:
    # Rounds run all day, and importing click would be a good part of their time.
    if arguments in (["sync"], ["push"], ["pull"]):
        from memsync.cli.environment import surroundings
        from memsync.cli.output import show_nothing_new, show_round
        from memsync.device.names import has_a_choice
        from memsync.round.asked import asked_round
        from memsync.round.gate import Skipped

        if not has_a_choice(here := surroundings()):
            round = asked_round(here, send=arguments != ["pull"])
            return show_nothing_new(round.remote) if isinstance(round, Skipped) else show_round(round)
    words = [word for word in arguments[1:] if word != "--json"]
    if arguments[:1] == ["search"] and words and not any(word.startswith("-") for word in words):
        from memsync.cli.environment import this_machine
        from memsync.cli.searching import run_search

        return run_search(this_machine(), words, as_json="--json" in arguments)
    if arguments[:1] == ["unattended"] and arguments[1:]:
        from memsync.cli.unattended import unattended

        return unattended(arguments[1], arguments[2:])
    from memsync.cli.app import run

    return run(arguments)
