"""`doctor`: small graded checks, each with its remedy. It writes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from memsync.checkouts.repository import npm_ships
from memsync.claude.settings import LOCAL_SETTINGS
from memsync.commands.health import coverage, setup_checks
from memsync.commands.health.containers import cut_off_containers
from memsync.commands.health.kept_out import unshared_rules
from memsync.commands.health.setup_checks import graded
from memsync.commands.health.status import long_indexes
from memsync.commands.reports import Check, DoctorReport
from memsync.config import Machine
from memsync.device import trouble
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.errors import MemsyncError, describe
from memsync.notes.blob import INDEX, Files
from memsync.notes.index import dangling_links
from memsync.problems import Trait, has
from memsync.projects.pointers import dropped_settings
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.steps import preview
from memsync.schedule.footprint import Footprint
from memsync.setup.sources import NO_MCP
from memsync.store.encrypted.key import KEEP_A_COPY
from memsync.store.encrypted.keyring import Keyring
from memsync.store.layout import says_encrypted
from memsync.store.repository import Store
from memsync.store.trees import holds_notes
from memsync.wording import plural, quote, some

_CLOUD_NAMES = (
    *("dropbox", "onedrive", "google drive", "googledrive", "my drive", "nextcloud", "owncloud", "pclouddrive"),
    *("mobile documents", "cloudstorage", "icloud drive", "iclouddrive"),
)
_CLOUD_MARKERS = (".dropbox.cache", ".stfolder")
_SHOWN_LINKS = 10


def doctor(machine: Machine) -> DoctorReport:
    """Check Claude Code, the pointers, the hooks, the schedule, the remote and the store."""
    checks: list[Check] = []
    try:
        with opened(machine, dry_run=True) as (device, store):
            _examine(device, store, checks)
    except MemsyncError as error:
        checks.append(graded("setup", "failed", error.problem))

    def with_grade(grade: str) -> tuple[Problem, ...]:
        return tuple(Problem(c.name, c.name, c.detail, c.remedy) for c in checks if c.grade == grade)

    return DoctorReport(problems=with_grade("failed"), notices=with_grade("warning"), checks=tuple(checks))


def _examine(device: Device, store: Store, checks: list[Check]) -> None:
    def check(name: str, find: Callable[[], Iterable[Check]], if_none: str = "") -> None:
        try:
            checks.extend(list(find()) or [Check(name, "ok", if_none)])
        except OSError as error:
            checks.append(Check(name, "unknown", f"{error.filename}: {describe(error)}"))
        except MemsyncError as error:
            checks.append(graded(name, "failed", error.problem))

    footprint = Footprint(device)
    if device.config.uninstalled:
        checks.append(Check("setup", "warning", "memsync is uninstalled", "Run `memsync migrate` to start again."))
    check("client", lambda: setup_checks.client(device.machine))
    check("settings", lambda: setup_checks.user_settings(device), "Claude Code's settings are valid")
    check("auto-memory", lambda: setup_checks.auto_memory(device), "it is on")
    check("hooks", lambda: setup_checks.hooks(footprint), "conversations start a sync")
    check("block", lambda: setup_checks.block(footprint), "CLAUDE.md loads global memory")
    check("search", lambda: setup_checks.search(footprint), "Claude may search unasked")
    check("schedule", lambda: setup_checks.schedule(footprint))
    check("location", lambda: _location(device), "the store is in no cloud drive that memsync knows")
    check("store", lambda: _store(device, store))
    try:
        round = preview(device, store, fetch=True)
    except MemsyncError as error:
        if (failure := graded("store", "failed", error.problem)) not in checks:
            checks.append(failure)
        for name in ("remote", "pointers", "notes", "indexes", "links", "containers", "packages", "coverage"):
            checks.append(Check(name, "unknown", "the store cannot be used"))
        return
    plan, survey = round.report, round.projects.survey
    check("remote", lambda: _remote(device, plan))
    if says_encrypted(store.marker(store.snapshot)):
        check("key", lambda: _key(device), "this device has it, and encrypts all that it sends")
    pointed = plural(sum(bool(place.points_at) for place in survey.places), "project")
    check("pointers", lambda: _pointers(device, survey, plan), f"Claude Code uses the store in {pointed}")
    rest = [p for p in plan.problems if p.stops != "remote" and not has(p, Trait.POINTER)]
    check("notes", lambda: (graded("notes", "failed", problem) for problem in rest), "nothing is held")
    folders = cache(lambda: {folder: store.files(folder) for folder in filter(holds_notes, store.snapshot.folders)})
    check("indexes", lambda: _warnings("indexes", long_indexes(device, folders())), "no MEMORY.md is too long to load")
    check("links", lambda: _links(device, folders()), "no MEMORY.md links to a missing note")
    check("rules", lambda: unshared_rules(device, survey), "your other machines know what you keep out")
    if device.config.carry:
        from memsync.commands.setup.checks import setup_warnings

        check("set-up", lambda: setup_warnings(device, store, survey), "all that it runs or imports is here")
        check("mcp", list, NO_MCP)
    check("packages", lambda: _packages(survey), "no npm package would ship memsync's settings")
    check("coverage", lambda: _warnings("coverage", coverage.uncovered(device, survey)), "no memory is overlooked")
    check("containers", lambda: cut_off_containers(device, survey), "no dev container is cut off from the store")


def _warnings(name: str, problems: Iterable[Problem]) -> list[Check]:
    return [graded(name, "warning", problem) for problem in problems]


def _location(device: Device) -> Iterator[Check]:
    layout = device.layout
    for folder in Path(layout.store).parents:
        marked = any(os.path.exists(folder / marker) for marker in _CLOUD_MARKERS)
        if marked or folder.name.lower().startswith(_CLOUD_NAMES):
            detail = f"{device.shown('')} is in {layout.shorten(str(folder))}, which a cloud drive syncs and can damage"
            remedy = "Run `memsync uninstall`, move the folder out, then `memsync migrate` and `memsync install`."
            yield Check("location", "failed", detail, remedy)
            return


def _store(device: Device, store: Store) -> Iterator[Check]:
    if head := store.head:
        store.commits.verify(head)
        yield Check("store", "ok", f"all the history in {device.shown('')} can be read")
    else:
        yield Check("store", "failed", f"{device.shown('')} has no history", "Run `memsync sync`, which rebuilds it.")


def _remote(device: Device, plan: SyncReport) -> Iterator[Check]:
    if not plan.remote:
        yield Check("remote", "warning", "there is none, so memory is only here", "Run `memsync remote URL`.")
        return
    # Only a push shows that the remote refuses one.
    earlier = trouble.last_result(device.layout).remote_problems
    problems = [problem for problem in plan.problems if problem.stops == "remote"]
    yield from (graded("remote", "failed", problem) for problem in problems)
    if not problems:
        yield Check("remote", "ok", f"{plan.remote} answers")
        for problem in (problem for problem in earlier if not has(problem, Trait.PASSES)):
            yield Check("remote", "warning", f"in the last sync that tried, {problem.cause}", problem.remedy)
    if late := trouble.overdue(device.layout, device.now()):
        yield graded("remote", "warning", late)


def _key(device: Device) -> Iterator[Check]:
    """Raises `MemsyncError` if the key is missing or malformed."""
    keyring = Keyring(device.layout, device.disk, device.machine.environ)
    key, shown = keyring.for_writing(), device.layout.shorten(keyring.path)
    if keyring.is_changing:
        yield Check("key", "warning", "a change of key has not reached the remote", "Run `memsync sync`.")
    elif keyring.state.value.only_here == key.id:
        yield Check("key", "warning", "no other device is known to have the key", KEEP_A_COPY)
    if os.name == "posix" and os.path.exists(keyring.path) and os.stat(keyring.path).st_mode & 0o077:
        yield Check("key", "warning", f"{shown} is not private", f"Run `chmod 600 {quote(shown)}`.")


def _pointers(device: Device, survey: Survey, plan: SyncReport) -> Iterator[Check]:
    layout = device.layout
    problems = [problem for problem in plan.problems if has(problem, Trait.POINTER)]
    yield from (graded("pointers", "failed", problem) for problem in problems)
    for place in survey.places:
        if place.excluded or place.blocked or not place.points_at:
            continue
        folder, target, file = layout.in_store(place.points_at), place.seen.pointer.target, place.seen.pointer.file
        if not target or (real := os.path.realpath(target)) != os.path.realpath(folder):
            detail = f"{layout.shorten(file)} does not point to {layout.shorten(folder)}"
            yield Check("pointers", "warning", detail, "Run `memsync sync`.")
        elif os.path.normcase(target) != os.path.normcase(real):
            detail = f"{layout.shorten(file)} points through a symlink, so Claude must ask before it saves a note"
            remedy = f"Set autoMemoryDirectory there to {layout.shorten(real)}."
            yield Check("pointers", "warning", detail, remedy)
        if dropped := dropped_settings(layout, survey.natives, place):
            yield graded("pointers", "warning", dropped)
        files = (os.path.join(place.directory, ".claude", "settings.json"), file)
        yield from setup_checks.turned_off(layout, files, "warning")
        yield from setup_checks.overriding_rules(device, files)


def _links(device: Device, folders: Mapping[str, Files]) -> Iterator[Check]:
    for folder in sorted(folders):
        on_disk = device.layout.in_store(folder)  # A note that is held is there all the same.
        dangling = dangling_links(folders[folder])
        if missing := [path for path in dangling if not os.path.exists(os.path.join(on_disk, path))]:
            detail = f"{device.shown(f'{folder}/{INDEX}')} links to missing {some(missing, _SHOWN_LINKS)}"
            remedy = f"Remove the lines, or look for the notes with `memsync log {quote(device.shown(folder))}`."
            yield Check("links", "warning", detail, remedy)


def _packages(survey: Survey) -> Iterator[Check]:
    """npm reads neither `.git/info/exclude` nor the user's own excludes."""
    for place in survey.places:
        if place.points_at and npm_ships(place.directory, LOCAL_SETTINGS):
            detail = f"`npm pack` and `npm publish` in {place.id} would ship {LOCAL_SETTINGS}, which names your store"
            yield Check(
                "packages", "warning", detail, "Add `.claude` to its .npmignore or, if it has none, .gitignore."
            )
