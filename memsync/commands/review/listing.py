"""`review`: it is offline, and writes only the record of what it has shown."""

from dataclasses import dataclass

from memsync.commands.paths import store_path
from memsync.commands.review.repeated import Repeated, find_repeated
from memsync.commands.setup.waiting import SecondVersion, WaitingUnit, record_listed, second_versions, waiting_units
from memsync.config import Machine, StrPath
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.device.shown import record_secrets
from memsync.history.devices import Names
from memsync.history.overlaps import Open, find_open
from memsync.notes.lines import encode
from memsync.notes.secrets import blank_secrets
from memsync.problems import Trait, has
from memsync.reports import Problem, Report
from memsync.round.steps import preview
from memsync.setup.sources import shown_outside
from memsync.store.repository import Store
from memsync.store.trees import is_below, is_setup, split


@dataclass(frozen=True)
class OverlapSide:
    """What one device wrote, from which line of the note. Where history cannot tell, all three are empty."""

    device: str
    text: str
    line: int | None


@dataclass(frozen=True)
class Overlap:
    """Two wordings that a merge kept. `path` is relative to the store, and `id` is for `settle`."""

    id: str
    path: str
    file: str
    project: str | None
    sides: tuple[OverlapSide, OverlapSide]


@dataclass(frozen=True, kw_only=True)
class ReviewReport(Report):
    """All that waits for a person. Each kind of thing has a field here, and questions in `cli/commands/review.py`."""

    overlaps: tuple[Overlap, ...]
    # What stays out of every commit: a secret, a mass deletion, or a file that cannot sync.
    held: tuple[Problem, ...]
    # Of the set-up: what has arrived and needs approval, and the other version of what two devices changed.
    waiting: tuple[WaitingUnit, ...]
    versions: tuple[SecondVersion, ...]
    repeated: tuple[Repeated, ...] = ()


def review(machine: Machine, path: StrPath | None = None, *, shown: bool = True) -> ReviewReport:
    """List what waits for a person: in all memory, or at or below a path. If it is `shown`, `allow` keeps to it."""
    with opened(machine, dry_run=True) as (device, store):
        top = "" if path is None else store_path(device, store, path, {each.path for each in find_open(store)})
        round = preview(device, store)  # An edit that is not yet committed may have settled something.
        overlaps = (each for each in find_open(store) if not round.projects.is_closed(split(each.path)[0]))
        held = (problem for problem in round.report.problems if has(problem, Trait.HELD))
        survey = round.projects.survey
        tops = [device.shown(top), *shown_outside(device, store, survey, top)]
        repeated = () if is_setup(top) else find_repeated(device, store, survey)
        report = ReviewReport(
            overlaps=tuple(describe(device, store, each) for each in overlaps if is_below(each.path, top)),
            held=tuple(problem for problem in held if not top or any(is_below(problem.subject, t) for t in tops)),
            waiting=waiting_units(device, store, survey, top),
            versions=second_versions(device, store, survey, top),
            repeated=tuple(each for each in repeated if any(is_below(note, top) for note in each.paths)),
        )
        if shown:
            record_secrets(device, report.held)
            record_listed(device, report.waiting, top)
        return report


def describe(device: Device, store: Store, overlap: Open) -> Overlap:
    """An open overlap as people are shown it."""
    names = Names(store.meta)
    one, other = (
        OverlapSide(
            names.of(side.device) or "unknown",
            f"(the file {side.file})" if side.file else _readable("\n".join(side.text)),
            side.places[0] + 1 if side.places else None,
        )
        for side in overlap.sides
    )
    key = store.meta.key_of(split(overlap.path)[0])
    return Overlap(overlap.ids[0], overlap.path, device.layout.in_store(overlap.path), key, (one, other))


def _readable(text: str) -> str:
    return blank_secrets(encode(text).decode(errors="replace"))
