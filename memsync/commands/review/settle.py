"""`review --keep`. The wording that is dropped stays in history."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Literal

from memsync.commands.review.repeated import REPEATED
from memsync.config import Machine
from memsync.errors import MemsyncError
from memsync.history.checkout import advance
from memsync.history.commit import is_open, publish
from memsync.history.messages import KEPT_BOTH, create_commit
from memsync.history.overlaps import Open, find_open
from memsync.history.sides import Side
from memsync.notes.blob import Blob, Files, overlay
from memsync.notes.clashes import keep
from memsync.notes.lines import read_lines, write_lines
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.trees import kind_of, split

Keep = Literal["1", "2", "both"]


def settle(machine: Machine, choices: Mapping[str, Keep]) -> SyncReport:
    """Settle things on every device, and sync. `choices` says what to keep of each, by its id from `review`."""
    if wrong := [choice for choice in choices.values() if choice not in ("1", "2", "both")]:
        raise MemsyncError("usage", repr(wrong[0]), "it is not a side to keep", 'Give "1", "2" or "both".')
    if any(id.startswith(REPEATED) and choice != "both" for id, choice in choices.items()):
        raise MemsyncError("usage", "repeated notes", "they have no sides", "Keep them all, or promote one of them.")
    return run_round(machine, Options(), partial(_settle, choices))


def _settle(choices: Mapping[str, Keep], round: Round) -> None:
    """After the fetch, which may have changed the note or settled the overlap."""
    device, store = round.device, round.store
    snapshot, kept_both, is_any_open = store.snapshot, list[str](), False
    for id, choice in choices.items():
        if re.fullmatch(f"{REPEATED}[-0-9a-f]+", id):
            is_any_open = True
            kept_both.append(id)
            device.findings.notice(Problem("settled", "repeated notes", "each project keeps its own"))
            continue
        overlap = next((each for each in find_open(store, snapshot) if id in each.ids), None)
        if overlap is None or not is_open(round.projects.is_closed, split(overlap.path)[0]):
            continue
        folder, name = split(overlap.path)
        is_any_open, subject = True, device.shown(overlap.path)
        if choice == "both":
            kept_both += overlap.ids
            device.findings.notice(Problem("settled", subject, "kept both wordings"))
        elif overlap.sides[0] == Side():
            cause, remedy = "history does not tell its two sides apart", "Edit the note, or keep both."
            device.findings.problem(Problem("overlap", subject, cause, remedy))
        else:
            files = store.trees.files(snapshot, folder)
            settled = kind_of(folder).indexed(_with_one_side(files, name, overlap, int(choice) - 1), [files])
            snapshot = store.trees.with_files(snapshot, {folder: settled})
            remedy = "`memsync undo` brings the other back."
            device.findings.notice(Problem("settled", subject, f"kept wording {choice}", remedy))
    trailers = [f"{KEPT_BOTH}: {id}" for id in kept_both]
    if not publish(device, store, snapshot, "settle an overlap in", trailers=trailers) and trailers:
        is_overlap = not all(id.startswith(REPEATED) for id in kept_both)
        verb = "keep both wordings of an overlap" if is_overlap else "leave repeated notes in their projects"
        advance(device, store, create_commit(device, store, snapshot, [store.head], verb, trailers=trailers))
    if choices and not is_any_open:
        device.findings.notice(Problem("settled", "review", "that was settled meanwhile, so nothing was changed"))


def _with_one_side(files: Files, name: str, overlap: Open, number: int) -> Files:
    kept, dropped = overlap.sides[number], overlap.sides[1 - number]
    if kept.file:
        return overlay(files, {kept.file: None, dropped.file: None, name: files[kept.file]})
    data = files[name].data
    return {**files, name: Blob.of(write_lines(keep(read_lines(data), kept.wording, dropped.wording), [data]))}
