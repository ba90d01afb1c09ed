"""Starting or joining a named store."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memsync.commands.projects.routing import in_store
from memsync.commands.projects.rules import Target, say_if_nothing_is_covered, sent_before
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.names import DEFAULT
from memsync.device.stores import running_stores, without_secrets
from memsync.errors import MemsyncError
from memsync.keys.rules import TAKE
from memsync.layout import Layout
from memsync.projects.placement import Why
from memsync.projects.places import Placer
from memsync.projects.rules import Rulebook, give
from memsync.reports import Problem, Project, SyncReport
from memsync.round.options import Options
from memsync.round.report import memory_among
from memsync.round.steps import Act, Round, run_round
from memsync.store.repository import Store

Step = Callable[[Device, Store], None]


def migrate_named(machine: Machine, targets: Sequence[Target], options: Options, set_up: Step, act: Act) -> SyncReport:
    """`migrate` for a named store: learn its rules, let the other stores give up what those cover, and adopt that."""
    root, moving = Layout(machine).root, list[Project]()
    # What a token or key in the environment is meant for is this store.
    beside = running_stores(without_secrets(machine), uninstalled=False)
    others = {name: each for name, each in beside.items() if Layout(each).root != root}

    def before(device: Device, store: Store) -> None:
        if machine.store and not device.config.migrated:
            device.configure(by_rule=True)
        set_up(device, store)
        for target in targets:  # The other stores obey these at once, so they come after all that can be refused.
            say_if_nothing_is_covered(device, store, target)
            give(device, [target.rule(device, store, TAKE)])

    def accept(round: Round) -> None:
        """Only a rule that was accepted here takes a project from another store: anyone who can push can add one."""
        act(round)
        device, survey = round.device, round.projects.survey
        takes = Rulebook.of(device, round.store.meta.records).in_force(TAKE)
        give(device, takes)
        if device.config.by_rule and not (takes or device.config.only):
            remedy = "Run the command again with --only DIR or --origin HOST/PATH, unless the remote was away."
            device.findings.notice(Problem("no-rule", device.shown(""), "it has no rule, so it takes nothing", remedy))
        moving.clear()
        placer = Placer(device, round.store, migrating=True)
        for place in survey.places:
            if place.seen.in_another_store and (folder := place.seen.pointer.target):
                freed = placer.decide(place.seen._replace(in_another_store=False), place.remembered)
                if freed.claims and not freed.exclusion:
                    memory = memory_among(device.disk.scan(folder).paths)
                    moving.append(Project(place.natural.key, "adopted", place.directory, folder, *memory))

    first = run_round(machine, options, accept, before=before, migrated=False)
    if options.dry_run or not others:
        return replace(first, projects=(*first.projects, *moving))
    told = [_give_up_projects(name, each, targets, fetch=options.fetch) for name, each in others.items()]
    last = run_round(machine, options)
    adopted = {project.directory for project in first.projects if project.state == "adopted"}
    return replace(
        last,
        projects=tuple(replace(p, state="adopted") if p.directory in adopted - {None} else p for p in last.projects),
        problems=(*last.problems, *(problem for report in told for problem in report.problems)),
        notices=tuple(dict.fromkeys(notice for report in (first, last, *told) for notice in report.notices)),
        committed=tuple({change.path: change for change in (*first.committed, *last.committed)}.values()),
        received=tuple({change.path: change for change in (*first.received, *last.received)}.values()),
        sent=first.sent or last.sent,
    )


def _give_up_projects(name: str, machine: Machine, targets: Sequence[Target], *, fetch: bool) -> SyncReport:
    """Another store's round, which detaches what it must and sends the rule. Gives only what bears on that."""
    notices: list[Problem] = []

    def say_what_was_sent(round: Round) -> None:
        survey = round.projects.survey
        moved = [p for p in survey.places if p.exclusion and p.exclusion.why is Why.ELSEWHERE]
        notices[:] = sent_before(survey, moved, targets if name == DEFAULT else (), f"it left the {name} store")

    try:
        problems = run_round(machine, Options(fetch=fetch), say_what_was_sent).problems
    except MemsyncError as error:
        problems = (error.problem,)
    return SyncReport(
        problems=tuple(in_store(name, p) for p in problems), notices=tuple(in_store(name, n) for n in notices)
    )
