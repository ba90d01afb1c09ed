"""`status`: a dry run that leaves the remote alone, and what the last real round left."""

import os
from collections.abc import Mapping
from dataclasses import replace

from memsync.claude.paths import flatten
from memsync.commands.health import coverage
from memsync.commands.health.kept_out import going_on, kept_out, local_only_projects, unsent_edits, waiting
from memsync.commands.history.devices import silent_devices
from memsync.commands.reports import KeptOut, StatusReport
from memsync.config import Machine
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import BusyError, DamagedError, RemoteError
from memsync.history.devices import own_name
from memsync.history.overlaps import open_overlaps
from memsync.history.tips import last_tip, remote_digest, unsent_commits
from memsync.keys.names import fold
from memsync.keys.origins import redact, usual
from memsync.notes.blob import INDEX, Files
from memsync.notes.index import overflow
from memsync.problems import Trait, has
from memsync.projects.pointers import dropped_settings
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.steps import preview
from memsync.schedule import cron
from memsync.schedule.footprint import Footprint
from memsync.store.encrypted.keyring import Keyring
from memsync.store.layout import says_encrypted
from memsync.store.remote.drive import DriveRemote
from memsync.store.remote.interface import is_path
from memsync.store.repository import Store
from memsync.store.trees import holds_notes, split
from memsync.wording import quote


def status(machine: Machine) -> StatusReport:
    """Whether everything here has reached the remote, and what has not. It writes nothing, and asks no server."""
    with opened(machine, dry_run=True) as (device, store):
        last, footprint = trouble.last_result(device.layout), Footprint(device)
        unsent, overlaps, notices, local_only, not_synced = 0, [], [], [], []
        kept: list[KeptOut] = []
        name, changes, lacks_key = machine.name, 0, any(p.kind in ("no-key", "wrong-key") for p in last.remote_problems)
        try:
            unsent, name = unsent_commits(device, store), own_name(device, store.meta)
            changes = unsent - 1 if unsent and lacks_key and _is_newly_marked(device, store) else unsent
            round = preview(device, store, every_project=True)
            plan, survey = round.report, round.projects.survey
            local_only, not_synced = local_only_projects(survey), coverage.uncovered(device, survey)
            kept = kept_out(survey)
            overlaps = [path for path in open_overlaps(store) if not survey.is_closed(split(path)[0])]
            indexes = {f: store.trees.index(store.snapshot, f) for f in store.snapshot.folders if holds_notes(f)}
            notices = [
                *not_synced,
                *going_on(survey),
                *waiting(survey),
                *unsent_edits(device, store, survey),
                *_link_hints(store, survey, plan),
                *long_indexes(device, indexes),
            ]
            notices += [notice for notice in plan.notices if notice.kind == "waiting"]
            notices += silent_devices(device, store)
            notices += filter(None, (dropped_settings(device.layout, survey.natives, p) for p in survey.places))
        except (BusyError, DamagedError) as error:
            plan = SyncReport(problems=(error.problem,))
        missing = _lost_drive(device, store)
        remembered = [*last.remote_problems, *missing]
        remembered += [replace(problem, stops="remote") for problem in device.state.value.lost_remote]
        remembered += [problem for problem in last.problems if problem.kind == "skipped"]
        silent, is_cron_stopped = coverage.silent_hooks(footprint), footprint.is_cron_stopped()
        notices += [*silent, *([cron.STOPPED] if is_cron_stopped else [])]
        notices += [problem for problem in trouble.failures(device.layout) if problem.kind != "busy"]
        recent = trouble.recent_notices(last, device.now())
        notices += [notice for notice in recent if not has(notice, Trait.FOUND_AFRESH)]
        notices += filter(None, [trouble.overdue(device.layout, device.now())])
        remote = redact(device.config.remote) or None
        is_held = any(not has(problem, Trait.HOLDS_NOTHING) for problem in plan.problems)
        is_lost = bool(missing) or any(has(problem, Trait.LOSES_REMOTE) for problem in remembered)
        is_waiting = unsent or plan.committed or is_held
        return StatusReport(
            problems=tuple(dict.fromkeys((*plan.problems, *remembered))),
            notices=tuple(notices),
            safe=bool(remote) and not (is_waiting or is_lost or not_synced or device.config.uninstalled),
            remote=remote,
            device=name,
            last_sync=last.good,
            unsent_commits=changes,
            uncommitted=plan.committed,
            projects=plan.projects,
            overlaps=tuple(overlaps),
            local_only=tuple(local_only),
            uncovered=tuple(problem.subject for problem in not_synced),
            kept_out=tuple(kept),
            uninstalled=device.config.uninstalled,
            hooks=all(map(footprint.has_hooks, device.claude_dirs)) and not silent,
            scheduler=None if is_cron_stopped else footprint.state.value.scheduler,
            every=None if is_cron_stopped else footprint.state.value.every,
            encrypted=lacks_key or _is_encrypted(device),
            carried=device.config.carry,
            brain=device.config.brain or None,
        )


def _is_encrypted(device: Device) -> bool:
    """Whether the remote was last seen to be. Having a key says nothing, since it may have refused the change."""
    return Keyring(device.layout, device.disk, {}).state.value.verified == remote_digest(device.config.remote)


def _is_newly_marked(device: Device, store: Store) -> bool:
    """Whether an unsent commit only records that another device has encrypted the remote, which changes no memory."""
    synced = device.sync.value.synced
    if not (synced and store.objects.find(synced)):
        return False
    before, now = store.marker(store.commits.snapshot(synced)), store.marker(store.snapshot)
    return says_encrypted(now) and not says_encrypted(before)


def _lost_drive(device: Device, store: Store) -> list[Problem]:
    """A remote on a drive can be looked at for nothing, and an unplugged one cannot be told from a deleted one."""
    url, tip = device.config.remote, last_tip(device)
    if not (url and tip and tip.head and is_path(url)):
        return []
    try:
        if DriveRemote(url, lambda: False).look(store.objects).head is None:
            return [RemoteError("no-repository", f"remote {url}", "it has been emptied", "Run `memsync sync`.").problem]
    except RemoteError as error:
        return [error.problem] if has(error.problem, Trait.LOSES_REMOTE | Trait.PASSES) else []
    return []


def long_indexes(device: Device, folders: Mapping[str, Files]) -> list[Problem]:
    """The indexes in some folders that Claude Code cannot load whole, and that no round can shorten."""
    remedy = "Move some of its text into notes."
    causes = {folder: overflow(files) for folder, files in folders.items()}
    return [Problem("index", device.shown(f"{f}/{INDEX}"), cause, remedy) for f, cause in causes.items() if cause]


def _link_hints(store: Store, survey: Survey, plan: SyncReport) -> list[Problem]:
    """For each orphan, the one directory that has its origin or, failing that, its name."""
    meta, hints = store.meta, []
    places = [place for place in survey.places if place.exists and not place.excluded]
    for orphan in plan.projects:
        if orphan.state != "orphan":
            continue
        group = [place for place in places if place.key and meta.folder(place.key) == orphan.folder]
        same_origin = [place for place in places if place.natural.origins & usual(meta.origins(orphan.key))]
        endings = {place: fold(os.path.basename(place.directory)) for place in places}
        same_name = [p for p, name in endings.items() if fold(orphan.key).endswith((f"/{name}", f"-{name}"))]
        same_folder = [place for place in places if flatten(place.id) == flatten(orphan.key)]
        if not group and len(found := same_origin or same_folder or same_name) == 1:
            remedy = f"If so, run `memsync link {quote(found[0].id)} {quote(orphan.key)}`."
            hints.append(Problem("orphan", orphan.key, f"its directory is gone, and may now be {found[0].id}", remedy))
    return hints
