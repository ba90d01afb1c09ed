"""What Claude was taught in several projects, and so belongs in `global/`. No round looks for it."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from memsync.config import Machine
from memsync.device.device import Device
from memsync.device.opening import opened
from memsync.fulltext.similar import alike
from memsync.history.commit import store_folders
from memsync.history.overlaps import kept_both
from memsync.notes.blob import Blob, is_note
from memsync.notes.entries import summarize
from memsync.notes.header import split_note
from memsync.notes.secrets import blank_secrets
from memsync.progress import counted
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, is_memory, join
from memsync.wording import plural

# An id is this, and a mark for each note. So it says by itself which notes a person chose to leave as they are.
REPEATED = "repeated-"
# Parsing every header would take as long as all the rest.
_IS_TAUGHT = re.compile(rb"""(?i)\btype["' ]*:["' \t]*(?:user|feedback)\b""")
_DESCRIPTION = re.compile(rb"(?i)\ndescription:(.*)")


@dataclass(frozen=True)
class Repeated:
    """Notes in several projects that say the same, with a description of each. `id` is for `settle`."""

    id: str
    paths: tuple[str, ...]
    descriptions: tuple[str, ...]


class _Taught(NamedTuple):
    folder: str
    name: str
    note: Blob
    text: bytes  # Its description and its body.


def find_repeated(device: Device, store: Store, survey: Survey) -> list[Repeated]:
    """The groups of `user` and `feedback` notes that no global note covers, largest first."""
    # A project that has moved to another store, or is kept out, may have left its notes in this one.
    folders = [folder for folder in store_folders(device, store) if is_memory(folder) and not survey.is_closed(folder)]
    taught = [each for folder in counted(device.progress, "Comparing", folders) for each in _taught_in(device, folder)]
    left = {mark for id in kept_both(store) if id.startswith(REPEATED) for mark in id.split("-")}
    groups, found = alike([each.text for each in taught], [each.folder for each in taught]), []
    for numbers in sorted(groups, key=len, reverse=True):
        group = [taught[number] for number in numbers]
        paths = tuple(join(each.folder, each.name) for each in group)
        marks = [hashlib.sha256(path.encode(errors="replace")).hexdigest()[:10] for path in paths]
        if not left.issuperset(marks) and all(each.folder != GLOBAL for each in group):
            descriptions = tuple(blank_secrets(summarize(each.name, each.note).description) for each in group)
            found.append(Repeated(REPEATED + "-".join(marks), paths, descriptions))
    return found


def _taught_in(device: Device, folder: str) -> Iterator[_Taught]:
    for name, note in sorted(device.scan(folder).files.items()):
        with suppress(OSError):  # It has just gone.
            header, body = split_note(note.data if is_note(name) else b"")
            if (header or body) and (folder == GLOBAL or _IS_TAUGHT.search(header)):
                yield _Taught(folder, name, note, b"\n".join([*_DESCRIPTION.findall(header), body]))


def offer_repeated(machine: Machine, survey: Survey) -> tuple[Problem, ...]:
    """The notice with which the first `migrate` ends, if there is anything to offer."""
    with opened(machine, dry_run=True) as (device, store):
        count = len(find_repeated(device, store, survey))
    cause = f"Claude was taught {plural(count, 'thing')} in several projects, which one global note could tell them all"
    return (Problem("repeated", "your notes", cause, "`memsync review` shows what."),) if count else ()
