"""What `hook start` tells the person and the model."""

from contextlib import suppress

from memsync.cli.environment import this_machine
from memsync.cli.output import clean
from memsync.config import Layout, Machine
from memsync.device.settings import load_config
from memsync.device.trouble import untold
from memsync.errors import MemsyncError
from memsync.reports import Problem

_SHOWN = 5
_NOT_SAFE = "notes written here are not yet safe, and would vanish with this machine."
# It leaves out the cause, which may hold a server's words.
_FOR_THE_MODEL = (
    f"memsync: {_NOT_SAFE} Save memory as usual, and when you do, tell the user that. `memsync status` gives the cause."
)


def greeting(directory: str, offered: str) -> dict[str, object]:
    """The hook's reply. `offered` is what the round has for the model."""
    machine = this_machine()
    problems, lines, context = untold(machine), [], [offered] if offered else []
    if risk := _risk(machine, directory):  # Unlike other trouble, it is told to every conversation.
        problems = [risk, *(problem for problem in problems if problem != risk)]
        lines.append(f"memsync: {_NOT_SAFE}")
        context.insert(0, _FOR_THE_MODEL)
    lines += [f"memsync: {problem}" for problem in problems[:_SHOWN]]
    if problems[_SHOWN:]:
        lines.append(f"memsync: and {len(problems) - _SHOWN} more. Run `memsync status`.")
    reply: dict[str, object] = {}
    if context:
        reply["hookSpecificOutput"] = {"hookEventName": "SessionStart", "additionalContext": "\n\n".join(context)}
    if lines:
        reply["systemMessage"] = clean("\n".join(lines))
    return reply


def _risk(machine: Machine, directory: str) -> Problem | None:
    layout = Layout(machine)
    with suppress(MemsyncError):  # The round reports settings that cannot be read.
        if (config := load_config(layout)).ephemeral and not config.uninstalled:
            from memsync.device.at_risk import risk

            return risk(layout, config, directory)
    return None
