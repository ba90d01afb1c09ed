"""The garden's scan: which transcripts have something new, and whose they are."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from memsync.checkouts.roots import is_checkout
from memsync.claude.transcripts import QUIET_SECONDS, transcripts_in, working_directory
from memsync.device.device import Device
from memsync.device.trouble import DAY
from memsync.garden import changes
from memsync.garden.state import REST_DAYS, GardenState, Watermark
from memsync.history.overlaps import open_overlaps
from memsync.layout import is_within
from memsync.notes.blob import Blob, is_note
from memsync.projects.places import Place
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, split
from memsync.wording import plural

_FIRST_RUN = ""  # In the table of when each place's look-back starts.


class Unread(NamedTuple):
    """A finished transcript with something past its watermark. `path` is shortened."""

    mtime: float
    path: str
    size: int
    mark: Watermark

    @property
    def claude_dir(self) -> str:
        """The config directory that it is in, shortened."""
        return self.path.rsplit("/", 3)[0]

    @property
    def version(self) -> str:
        """What changes when the file does."""
        return f"{self.size} {self.mtime}"


class Plot(NamedTuple):
    """One project's work. It needs no store, so the store's lock can be let go."""

    name: str
    place: str
    transcripts: list[Unread]  # Oldest first.
    seen: set[str]
    memory: dict[str, dict[str, Blob]]  # By scope. All plots share the global notes.
    overlaps: set[tuple[str, str]]


def takes_part(place: Place) -> bool:
    """Whether a place's conversations may be sent, and its notes changed."""
    return place.exists and not place.excluded and bool(place.key or not place.unread_native)


def scan(device: Device, store: Store, survey: Survey, state: GardenState) -> list[Plot]:
    """The projects that have work, those that have waited longest for a call first."""
    marks = {path: mark for path, mark in state.value.marks.items() if os.path.exists(device.layout.expand(path))}
    state.update(marks=marks)  # Claude Code has cleaned up the other transcripts.
    found: dict[Place, list[Unread]] = defaultdict(list)
    for folder, name in survey.natives.folders:
        for unread in _unread(device, folder, marks):
            place = _place_of(device, survey, folder, name, device.layout.expand(unread.path))
            if place and takes_part(place):
                found[place].append(unread._replace(mark=unread.mark._replace(project=place.id)))
    starts = _look_back_starts(device, state, found)
    # Joined checkouts are one project.
    projects: dict[str, dict[Place, list[Unread]]] = defaultdict(dict)
    for place, transcripts in found.items():
        if due := _due(device, place, transcripts, marks, starts[place.id]):
            projects[store.meta.folder(place.key) if place.key else place.id][place] = due
    seen: dict[str, set[str]] = defaultdict(set)
    for mark in marks.values():
        seen[mark.project].update(mark.seen.split())
    shared = _read(store, GLOBAL) if projects else {}
    plots = [_plot(store, places, seen, shared) for places in projects.values()]
    called = state.value.called
    return sorted(plots, key=lambda plot: (called.get(plot.place, 0), -plot.transcripts[-1].mtime))


def _unread(device: Device, folder: str, marks: Mapping[str, Watermark]) -> Iterator[Unread]:
    for mtime, path in transcripts_in(folder):
        with suppress(OSError):  # Claude Code may just have cleaned it up.
            short = device.layout.shorten(path)
            unread = Unread(mtime, short, os.path.getsize(path), marks.get(short, Watermark()))
            over = mtime <= device.now() - QUIET_SECONDS
            if over and unread.version != unread.mark.finished and os.path.isfile(path):
                yield unread


def _place_of(device: Device, survey: Survey, folder: str, name: str, transcript: str) -> Place | None:
    """A conversation's project, from where it started. A folder's name may be shared with an ignored directory."""
    natives = survey.natives
    started = working_directory(transcript)
    directories = [started] if started else natives.paths_named(folder, name)
    if len(directories) != 1:
        return None
    directory = os.path.realpath(directories[0])
    rule = survey.placer.rule_against(directory)
    if (rule and rule.binds) or is_within(directory, device.layout.root):  # The latter are the garden's own calls.
        return None
    project = natives.project_of(directory) or natives.main_checkout(name, [directory])
    if project is None:  # A removed subdirectory still belongs to its checkout.
        while not os.path.isdir(directory) and directory != os.path.dirname(directory):
            directory = os.path.dirname(directory)
        above = natives.project_of(directory)
        project = above if above and is_checkout(above) and above != device.layout.home else None
    return survey.place(project) if project else None


def _look_back_starts(device: Device, state: GardenState, found: dict[Place, list[Unread]]) -> dict[str, float]:
    """The time that each place's look-back counts from: its last conversation before the garden's first run.

    Counted from today, a project that was left for a fortnight would get nothing. It is fixed when first seen,
    so that work which waits never ages out.
    """
    starts = {_FIRST_RUN: device.now(), **state.value.starts}
    for place, transcripts in found.items():
        starts.setdefault(place.id, min(starts[_FIRST_RUN], max(unread.mtime for unread in transcripts)))
    state.update(starts=starts)
    days = device.config.garden_look_back_days
    return {id: start - days * DAY if days > 0 else starts[_FIRST_RUN] for id, start in starts.items()}


def _due(
    device: Device, place: Place, transcripts: list[Unread], marks: Mapping[str, Watermark], since: float
) -> list[Unread]:
    recent = [unread for unread in transcripts if unread.mtime >= since or unread.path in marks]
    older = len(transcripts) - len(recent)
    if older and (device.disk.is_dry or all(mark.project != place.id for mark in marks.values())):
        cause = f"{plural(older, 'conversation')} from before the look-back will not be sent"
        remedy = "To reach further back, raise `garden_look_back_days` in config.toml."
        device.findings.notice(Problem("look-back", place.id, cause, remedy))
    due = []
    for unread in recent:
        if unread.mark.rests_until > device.now():
            cause = f"every call with it has failed, so it is tried only every {REST_DAYS} days"
            device.findings.notice(Problem("resting", unread.path, cause))
        else:
            due.append(unread)
    return due


def _read(store: Store, folder: str) -> dict[str, Blob]:
    """A folder's notes and index, read while the store is open."""
    files = store.files(folder)
    return {path: Blob(blob.id, blob.data) for path, blob in files.items() if path.lower().endswith(".md")}


def _plot(store: Store, places: dict[Place, list[Unread]], seen: dict[str, set[str]], shared: dict[str, Blob]) -> Plot:
    place = min(places, key=lambda place: place.id)
    own = store.meta.folder(place.key) if place.key else None
    memory = {changes.PROJECT: _read(store, own) if own else {}, changes.GLOBAL: shared}
    scopes = {own: changes.PROJECT, GLOBAL: changes.GLOBAL}
    overlaps = {
        (scopes[folder], path)
        for folder, path in map(split, open_overlaps(store))
        if folder in scopes and is_note(path)
    }
    transcripts = sorted(unread for each in places.values() for unread in each)
    hashes = set[str]().union(*(seen[each.id] for each in places))
    return Plot(place.key or place.id, place.id, transcripts, hashes, memory, overlaps)
