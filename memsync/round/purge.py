"""Rewriting history for the purges that were asked for on this device, and what a remote's refusal leaves."""

from memsync.device.device import Device
from memsync.device.trouble import DAY
from memsync.history.epochs import purged_history
from memsync.history.outgoing import make_sendable
from memsync.projects.adopt import Projects
from memsync.projects.rules import given_file
from memsync.reports import Problem
from memsync.round.exchange import Exchange

_REFUSED = "Run `memsync purge` again once it can be done. The project stays ignored meanwhile."
_REMINDED = 7 * DAY


def erase(device: Device, exchange: Exchange, root: str, command: str) -> bool:
    """`Exchange.replace_history` for `forget` or `purge`. A refusal is remembered until that command works."""
    is_done = exchange.replace_history(root)
    if is_done or _was_refused(device):
        others = {name: time for name, time in device.state.value.refused_erasures.items() if name != command}
        device.state.update(refused_erasures=others if is_done else {**others, command: device.now()})
    return is_done


def _was_refused(device: Device) -> bool:
    return any(problem.kind == "refused" for problem in device.findings.problems)


def _remind(device: Device) -> None:
    """No round repeats a refused erasure unasked. So for a week, each that a person watches says that it is undone."""
    for command, time in device.state.value.refused_erasures.items():
        if device.now() - time < _REMINDED and not (device.machine.unattended or _was_refused(device)):
            cause = f"it refused the last `{command}`, and still has the old text"
            remedy = f"To erase that, allow forced pushes to the branch, then run `memsync {command}` again."
            device.findings.notice(Problem("not-replaced", "the remote", cause, remedy))


def rewrite_history(projects: Projects, exchange: Exchange) -> None:
    """Carry out the purges that were asked for here. The remote goes first, and is then merged like any other news."""
    device, store, given = projects.device, projects.store, given_file(projects.device)
    if not given.value.purging:
        _remind(device)
        return
    book = projects.survey.placer.book
    rules = [book.rules[id] for id in given.value.purging if id in book.rules]
    if rules := [rule for rule in rules if not (rule.purged or rule.lifted)]:
        if not device.config.remote:
            make_sendable(device, store)
            exchange.merge_in(purged_history(device, store, rules))
        elif not (exchange.in_step and erase(device, exchange, purged_history(device, store, rules), "purge")):
            if not _was_refused(device):
                cause = "a purge is waiting for the remote"
                device.findings.problem(Problem("not-purged", device.shown(""), cause, "The next sync finishes it."))
                return
            device.findings.problem(Problem("not-purged", device.shown(""), "nothing was purged", _REFUSED))
    given.update(purging=())
    projects.adopt()
