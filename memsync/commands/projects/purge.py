"""`purge`: removing one project from every device's store, and from all history."""

import os
from dataclasses import dataclass, replace

from memsync.commands.paths import project_key
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError
from memsync.keys.names import folder_of
from memsync.keys.origins import redact
from memsync.keys.rules import IGNORE, PROJECT
from memsync.layout import Layout
from memsync.notes.blob import is_note
from memsync.projects.rules import Rulebook, give
from memsync.projects.survey import Survey
from memsync.reports import Problem, Report
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.repository import Store
from memsync.wording import quote


@dataclass(frozen=True, kw_only=True)
class PurgeReport(Report):
    """What was removed or, in a dry run, would be. With no `keys`, it had been purged already."""

    keys: tuple[str, ...] = ()  # More than one where projects are linked.
    origins: tuple[str, ...] = ()
    notes: int = 0
    # The directories on this device that keep the notes, outside this store.
    kept_in: tuple[str, ...] = ()
    remote: str | None = None
    outdated: tuple[str, ...] = ()  # Always empty: a device with an earlier release stops before it meets a purge.
    dry_run: bool = False
    purged: bool = False


def purge(machine: Machine, key: str | os.PathLike[str], *, dry_run: bool = False) -> PurgeReport:
    """Ignore a project on every device, and remove its notes, key and origin from all history. It cannot be undone.

    Once it has been asked for, any later round finishes it. A dry run does not contact the remote.
    """
    with opened(machine, dry_run=True) as (device, store):
        plan = _plan(device, store, os.fspath(key))
    if dry_run:
        return replace(plan, dry_run=True)
    asked: list[str] = []

    def ask(device: Device, store: Store) -> None:
        folders = {folder_of(member) for key in plan.keys for member in store.meta.group(key)}
        if folders:
            rule = Rulebook.of(device, store.meta.records).new_rule(IGNORE, PROJECT, folders)
            give(
                device,
                [rule.implying_copies(store.meta.repository(*plan.keys)._replace(origins=plan.origins))],
                purging=[rule.id],
            )
            asked.append(rule.id)

    def ask_again(round: Round) -> None:
        """What was fetched may link the project to another key."""
        ask(round.device, round.store)

    report = run_round(machine, Options(), ask_again, before=ask)
    with opened(machine, dry_run=True) as (device, store):
        rules = Rulebook.of(device, store.meta.records).rules
        purged = bool(asked or not plan.keys) and all(rules[id].purged for id in asked)
        beyond = _beyond_reach(device, store, plan) if purged and asked else []
    return replace(plan, problems=report.problems, notices=(*report.notices, *beyond), purged=purged)


def _plan(device: Device, store: Store, text: str) -> PurgeReport:
    survey, meta, remote = Survey(device, store), store.meta, redact(device.config.remote) or None
    try:
        key = project_key(device, store, text)
    except MemsyncError:
        key = _as_key(device.layout, text)
        if not survey.scope.is_purged(folder_of(key)):
            if any(place.id == key and place.excluded and place.unread_native for place in survey.places):
                cause = "it is kept out of this store, which has nothing of it"
                raise MemsyncError("usage", key, cause, "Its notes are in Claude Code's own folder.") from None
            raise
    folder = meta.folder(key)
    if survey.scope.is_purged(folder) and not (meta.key_of(folder) or folder in store.snapshot.folders):
        return PurgeReport(remote=remote)
    return PurgeReport(
        keys=tuple(sorted(meta.keys.get(member, key) for member in meta.group(key))),
        origins=tuple(sorted(meta.origins(key))),
        notes=sum(map(is_note, store.files(folder))),
        kept_in=tuple(p.id for p in survey.places if p.exists and p.key and meta.folder(p.key) == folder),
        remote=remote,
    )


def _as_key(layout: Layout, text: str) -> str:
    return layout.shorten(os.path.realpath(layout.expand(text)))


def _beyond_reach(device: Device, store: Store, plan: PurgeReport) -> list[Problem]:
    cause = (
        "a purge cannot reach the server's hidden copies and backups, other clones, earlier remotes, "
        "transcripts, or what was copied to other notes. Each device is cleared when it next syncs"
    )
    remedy = "To be sure of the server: once every device has synced, delete the repository, make it again and sync."
    notices = [Problem("beyond-reach", device.shown(""), cause, remedy if plan.remote else "")]
    for key in store.meta.keys.values():
        if not store.meta.origins(key).isdisjoint(plan.origins):
            cause = "it is another project with the same origin, and the store still has it"
            notices.append(Problem("same-origin", key, cause, f"Run `memsync purge {quote(key)}`."))
    return notices
