"""What of a set-up waits for a person, as `review` shows it, and settling that."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from memsync.commands.reports import FileDiff
from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.findings import change
from memsync.device.shown import record_units, what_was_shown
from memsync.history.commit import publish
from memsync.history.devices import Names
from memsync.history.reading import changes_in
from memsync.notes.blob import Blob, differing, overlay
from memsync.notes.diff import unified
from memsync.notes.folder import original_of
from memsync.notes.lines import is_text
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.setup.arrivals import Arrival, Arrivals
from memsync.setup.carrying import Carrying
from memsync.setup.leaving import is_among
from memsync.setup.needs import SCRIPT
from memsync.setup.sources import sources
from memsync.store.repository import Store
from memsync.store.trees import is_below, is_setup, join, setup_of, split
from memsync.wording import some


@dataclass(frozen=True)
class WaitingUnit:
    """A change that has arrived and is not applied. `id` names exactly this content, for `approve`."""

    id: str
    path: str
    kind: str
    device: str
    reason: str
    changes: tuple[FileDiff, ...]
    # False for what must be corrected where it came from, such as a setting that is not JSON.
    can_allow: bool
    # Whether `review` was asked about this very unit.
    is_named: bool = False


@dataclass(frozen=True)
class SecondVersion:
    """A file or setting that two devices changed. `patch` leads from the version that stayed to the other."""

    id: str
    path: str
    # Who wrote the version that stayed, and who the other.
    devices: tuple[str, str]
    patch: str
    is_named: bool = False


def _id_of(arrival: Arrival) -> str:
    return f"{arrival.digest} {arrival.path}"


def _is_meant(path: str, top: str) -> bool:
    """A project's folder stands for its own part of the set-up too."""
    return is_below(path, top) or is_below(path, setup_of(top))


def waiting_below(device: Device, store: Store, survey: Survey, top: str) -> list[Arrival]:
    """The units that wait at or below a path of the store, or that it is a file of."""
    arrivals = Arrivals(device, store, survey)
    waiting = (each for source in sources(device, store, survey) for each in arrivals.of(source) if each.reason)
    return [each for each in waiting if _is_meant(each.stored_at, top) or is_below(top, each.stored_at)]


def waiting_units(device: Device, store: Store, survey: Survey, top: str = "") -> tuple[WaitingUnit, ...]:
    """`waiting_below`, as people are shown it."""
    waiting = waiting_below(device, store, survey, top)
    authors = _last_authors(store, waiting)
    return tuple(
        WaitingUnit(
            _id_of(arrival),
            arrival.path,
            arrival.source.kind,
            authors.get(arrival.stored_at, "unknown"),
            arrival.reason or "",
            tuple(_diffs(arrival)),
            not arrival.is_flawed,
            is_below(top, arrival.source.folder if arrival.source.file else arrival.stored_at),
        )
        for arrival in waiting
    )


def record_listed(device: Device, units: Collection[WaitingUnit], top: str) -> None:
    """Record a review of the set-up. One that lists nothing counts too, since a unit may arrive just after it."""
    if units or (device.config.carry and (not top or is_setup(top))):
        record_units(device, {unit.path: unit.id.partition(" ")[0] for unit in units})


def _last_authors(store: Store, arrivals: list[Arrival]) -> dict[str, str]:
    """For each unit, the device that last wrote one of the files that would change here."""
    wanted = {
        (join(each.source.folder, path), each.new.get(path)): each.stored_at
        for each in arrivals
        for path in differing(each.here, each.new)
    }
    authors, names = dict[str, str](), Names(store.meta)
    for commit in store.history():
        if len(authors) == len(arrivals):
            break
        for path, _, new in changes_in(store, commit):
            if unit := wanted.get((path, new)):
                authors.setdefault(unit, names.of(commit.device, commit.author))
    return authors


def _diffs(arrival: Arrival) -> Iterator[FileDiff]:
    for path in differing(arrival.here, arrival.new):
        old, new = arrival.here.get(path), arrival.new.get(path)
        yield FileDiff(join(arrival.source.folder, path), change(path, old, new).action, _patch(path, old, new))


def _patch(path: str, old: Blob | None, new: Blob | None) -> str:
    """Nothing is blanked here, as it is in `diff`: a person must see all that they approve."""
    lines = []
    if new and bool(new.executable) != bool(old and old.executable):
        lines.append("(executable)" if new.executable else "(no longer executable)")
    lines += unified(_lines(path, old), _lines(path, new))
    return "\n".join(lines or ["(no line differs, only line ends or an empty file)"]) + "\n"


def _lines(path: str, blob: Blob | None) -> list[str]:
    """A shell passes over NUL bytes, so whatever could be a script is shown without them."""
    data = blob.data if blob else b""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff") and not re.search(rb"[ -~]{6}", data):  # Nothing hides as other letters.
        data = data.decode("utf-16", "backslashreplace").encode()
    elif blob and b"\0" in data:
        data = data.replace(b"\0", b"")
        if not (is_text(data) or data.startswith((b"#!", b"\xff\xfe", b"\xfe\xff")) or SCRIPT.fullmatch(path)):
            return [f"(not shown: {len(blob.data)} bytes that are not plain text and may be a program, {blob.id[:8]})"]
    return [line.decode(errors="backslashreplace") for line in data.splitlines()]


def second_versions(device: Device, store: Store, survey: Survey, top: str = "") -> tuple[SecondVersion, ...]:
    """The versions that did not stay, of the files at or below a path of the store."""
    found = {}
    for source in sources(device, store, survey):
        files = store.files(source.folder)
        for other, blob in files.items():
            if (path := original_of(other)) and _is_meant(stored_at := join(source.folder, path), top):
                if is_among(path, source.skipped):
                    continue
                id, shown = join(source.folder, other), device.layout.shorten(source.locate(path))
                devices = _writer(store, stored_at, files.get(path)), _writer(store, stored_at, blob)
                found[id] = SecondVersion(id, shown, devices, _patch(path, files.get(path), blob), top == stored_at)
    return tuple(found.values())


def _writer(store: Store, path: str, version: Blob | None) -> str:
    """The device that first committed a version of a file, under its own name or as its second version."""
    author = "unknown"
    for commit in store.history():
        for changed, _, new in changes_in(store, commit, split(path)[0]):
            if path in (changed, original_of(changed)) and new == version:
                author = Names(store.meta).of(commit.device, commit.author)
    return author


def approve(machine: Machine, ids: Iterable[str]) -> SyncReport:
    """Apply the waiting units with these ids from `review`, on this device. One that has changed since waits on."""
    wanted = set(ids)

    def act(round: Round) -> None:
        device, store, survey = round.device, round.store, round.projects.survey
        units = [each for each in waiting_below(device, store, survey, "") if _id_of(each) in wanted]
        for id in sorted(wanted.difference(map(_id_of, units))):
            cause, remedy = "`review` has not shown this version, so it was not approved", "Run `memsync review`."
            device.findings.problem(Problem("approval", id.partition(" ")[2], cause, remedy))
        for unit in (unit for unit in units if unit.is_flawed):
            cause, remedy = f"it cannot be applied: {unit.reason}", "Correct it, or run `memsync undo`."
            device.findings.problem(Problem("approval", unit.path, cause, remedy))
        if sound := [unit for unit in units if not unit.is_flawed]:
            Carrying(device, store, survey).approve(sound)
            device.findings.notice(Problem("approved", some([unit.path for unit in sound]), "approved on this device"))

    report = run_round(machine, Options(fetch=False, names_secrets=False), act)
    return replace(report, problems=tuple(p for p in report.problems if p.kind in ("busy", "approval", "skipped")))


def approve_listed(device: Device, arrivals: Iterable[Arrival]) -> SyncReport:
    """`approve` some units: after a review, only in the versions that it listed."""
    listed = what_was_shown(device).units
    ids = (_id_of(each) if listed is None else f"{listed.get(each.path, '')} {each.path}" for each in arrivals)
    return approve(device.machine, ids)


def choose_version(machine: Machine, ids: Collection[str], *, second: bool) -> SyncReport:
    """Settle second versions on every device: each replaces its file if `second`, and is dropped otherwise."""

    def act(round: Round) -> None:
        store, snapshot = round.store, round.store.snapshot
        for folder, other in map(split, filter(is_setup, ids)):
            files = store.trees.files(snapshot, folder)
            if (path := original_of(other)) and other in files:
                # A file and a folder may have been given one name.
                replaced = {name: None for name in files if is_below(name, path)} | {path: files[other]}
                snapshot = store.trees.with_files(
                    snapshot, {folder: overlay(files, {other: None, **(replaced if second else {})})}
                )
        if not publish(round.device, store, snapshot, "choose a version in"):
            round.device.findings.notice(Problem("settled", "review", "that was settled meanwhile"))

    return run_round(machine, Options(), act)
