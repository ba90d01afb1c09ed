"""Rewriting history for the purges that were asked for on this device."""

from memsync.history.epochs import purged_history
from memsync.history.outgoing import make_sendable
from memsync.projects.adopt import Projects
from memsync.projects.rules import given_file
from memsync.reports import Problem
from memsync.round.exchange import Exchange

_REFUSED = "Let the remote take a forced push, then run `memsync purge` again. The project stays ignored meanwhile."


def rewrite_history(projects: Projects, exchange: Exchange) -> None:
    """Carry out the purges that were asked for here. The remote goes first, and is then merged like any other news."""
    device, store, given = projects.device, projects.store, given_file(projects.device)
    if not given.value.purging:
        return
    book = projects.survey.placer.book
    rules = [book.rules[id] for id in given.value.purging if id in book.rules]
    if rules := [rule for rule in rules if not (rule.purged or rule.lifted)]:
        if not device.config.remote:
            make_sendable(device, store)
            exchange.merge_in(purged_history(device, store, rules))
        elif not (exchange.in_step and exchange.replace_history(purged_history(device, store, rules))):
            if not any(problem.kind == "refused" for problem in device.findings.problems):
                cause = "a purge is waiting for the remote"
                device.findings.problem(Problem("not-purged", device.shown(""), cause, "The next sync finishes it."))
                return
            device.findings.problem(Problem("not-purged", device.shown(""), "nothing was purged", _REFUSED))
    given.update(purging=())
    projects.adopt()
