"""The Brain's `projects/` and front page: a mirror of what is committed."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from memsync.brain import front
from memsync.brain.front import Attention, summarise
from memsync.brain.names import names_in
from memsync.brain.pages import is_markdown
from memsync.brain.place import Brain
from memsync.brain.views import ADAPTATION, ObsidianView
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.disk.scan import Scan
from memsync.history.overlaps import open_overlaps
from memsync.keys.names import fold
from memsync.keys.rules import PROJECT, rules_in
from memsync.notes.blob import Blob, differing
from memsync.notes.secrets import blank_secrets
from memsync.pairs.apply import Outcome
from memsync.pairs.bases import base_of, forget
from memsync.pairs.pair import Kind, Pair, Side
from memsync.pairs.sync import give_out
from memsync.progress import counted
from memsync.reports import Problem
from memsync.store.lineage import replaced_commits
from memsync.store.repository import Store
from memsync.store.trees import GLOBAL, PROJECTS, ROOT, is_memory, join, split
from memsync.wording import quote, some

# Looking at every file of a large Brain would double a round's cost, so projects take turns.
CHECKED_PER_ROUND = 500
_FRONT_PAGE, _LAST_BACKUP = TOP_FILES = ("BRAIN.md", "last-backup.txt")


class _Shown(NamedTuple):
    """What the cache knows of a project's mirror."""

    tree: str | None  # None while some of it could not be written.
    files: int
    summary: tuple[Any, ...]


def look_at_everything(device: Device) -> None:
    """Make the next refresh check every project."""
    device.cache.put("brain", "projects", None)
    device.cache.put("brain", "looked", device.now())  # The vault may have gained a page that a link names.


def backed_up_commit(brain: Brain) -> str | None:
    """The commit that `last-backup.txt` names, if memsync wrote it."""
    text = brain.read(_LAST_BACKUP)
    found = re.search(rb"(?m)^Written by memsync on: .*\nCommit: ([0-9a-f]{40})\r?$", text)
    return found[1].decode() if found else None


def committed_side(store: Store, folder: str, scan: Scan) -> Side:
    """A committed folder. What the store holds back may have been typed in the Brain, so it is not replaced there."""
    return Side(store.files(folder), dict.fromkeys(differing(store.files(folder), scan.files), "held"))


class Mirror:
    """One refresh."""

    def __init__(self, brain: Brain, store: Store) -> None:
        self._brain, self._device, self._store = brain, brain.device, store
        self._names = names_in(brain.device, store, store.snapshot)
        self._version = (ADAPTATION, brain.state.value.claim, brain.is_two_way)
        cached = brain.device.cache.get("brain", "projects")
        known = cached[1] if cached and cached[0] == self._version else {}
        self._shown = {name: _Shown(*known[name]) for name in self._names.values() if name in known}
        self._problems: list[Problem] = []

    def refresh(self) -> list[Problem]:
        """Write what changed, and nothing else. Returns what could not be written."""
        self._remove_old_folders()
        self._device.disk.files.add(self._brain.locate(PROJECTS))
        present = set(atomic.names_in(self._brain.locate(PROJECTS)))
        checked, unchanged = 0, {}
        for folder, name in counted(self._device.progress, "Writing the Brain", self._names.items()):
            shown = self._shown.get(name)
            if name in present and shown and shown.tree == self._store.snapshot.folders[folder]:
                unchanged[name] = folder
            else:
                checked += self._project(folder, name)
        self._check_in_turn(unchanged, CHECKED_PER_ROUND - checked)
        cached = {name: tuple(shown) for name, shown in self._shown.items()}
        self._device.cache.put("brain", "projects", (self._version, cached))
        self._front(self._strays())
        return self._problems

    @cached_property
    def _kind(self) -> Kind:
        """A mirror that shows a commit which the store has lost may be the only copy of some notes."""
        commit = backed_up_commit(self._brain)
        is_kept = (
            commit is None or self._store.objects.find(commit) or commit in replaced_commits(self._store.history())
        )
        return Kind(is_last_copy=not is_kept)

    def _remove_old_folders(self) -> None:
        """First, since a project's new name may be its old one in another case."""
        brain, folders = self._brain, {name: folder for folder, name in self._names.items()}
        kept, paired = set(folders), dict(brain.state.value.paired)
        for name in brain.state.value.mirrored:
            if name in folders and paired.get(name, folders[name]) == folders[name]:
                continue
            pair = brain.two_way_pair(name, paired[name]) if name in paired else brain.one_way_pair(name)
            ours = base_of(self._device, pair).files.keys() if name in paired else ()
            if self._give(pair._replace(kind=self._kind), join(PROJECTS, name), lambda: Side({}), None):
                self._clear_edited(pair, paired.get(name), ours)
                forget(self._device, [pair])
                paired.pop(name, None)
                self._shown.pop(name, None)
                with suppress(OSError):
                    self._device.disk.do(os.rmdir, pair.outside)
            else:
                kept.add(name)
        brain.state.update(mirrored=tuple(sorted(kept)), paired={**folders, **paired} if brain.is_two_way else {})

    def _clear_edited(self, pair: Pair, folder: str | None, ours: Collection[str]) -> None:
        """Remove the edited pages of a project that was purged. Those of one that was deleted stay, and are named."""
        left = {path: blob for path, blob in self._device.disk.scan(pair.outside).files.items() if path in ours}
        rules = rules_in(self._store.meta.records).values()
        if folder and any(rule.purged and rule.has(PROJECT, folder) for rule in rules):
            self._device.disk.reconcile(pair.outside, left, {})
        elif left and folder not in self._store.snapshot.folders:
            cause = f"its project is gone from the store, so what was edited here stays only here: {some(left)}"
            self._device.findings.notice(Problem("brain", self._device.layout.shorten(pair.outside), cause))

    def _check_in_turn(self, folders: dict[str, str], files: int) -> None:
        """Look at about this many files, for those that were edited, deleted or evicted. `folders` is by name."""
        cache = self._device.cache
        last = cache.get("brain-turn", "last") or ""
        for name in sorted(folders, key=lambda name: (name <= last, name)):
            if files <= 0:
                self._device.has_more_to_do = True
                break
            files -= self._project(folders[name], name)
            last = name
        cache.put("brain-turn", "last", last)

    def _project(self, folder: str, name: str) -> int:
        """Bring one project's mirror into step. Returns how many files that looked at."""
        tree, shown = self._store.snapshot.folders[folder], self._shown.get(name)
        brain, path = self._brain, join(PROJECTS, name)
        adaptation = (ADAPTATION, self._device.cache.get("brain", "looked"))
        if not brain.is_two_way:
            pair = brain.one_way_pair(name, folder)._replace(kind=self._kind)
            is_whole = self._give(pair, path, lambda: Side(self._store.files(folder)), (adaptation, tree))
        elif is_whole := brain.state.value.paired[name] == folder:  # Or the project that had the name is still there.
            scan = self._device.scan(folder)
            version = scan.stamp and (adaptation, tree, scan.stamp)
            inside = partial(committed_side, self._store, folder, scan)
            is_whole = self._give(brain.two_way_pair(name, folder), path, inside, version)
        if shown is None or shown.tree != tree:
            shown = _Shown(tree, len(self._store.files(folder)), self._summary(folder))
        self._shown[name] = shown._replace(tree=tree if is_whole else None)
        return shown.files

    def _summary(self, folder: str) -> tuple[Any, ...]:
        pages = ObsidianView(self._device, folder, self._brain.vault).pages(self._store.files(folder))
        return tuple(summarise(pages, is_global=folder == GLOBAL))

    def _give(self, pair: Pair, path: str, inside: Callable[[], Side], version: object) -> bool:
        """Give out some files. Returns whether all of them are there."""
        if path != ROOT and os.path.islink(pair.outside):
            outcome = Outcome({"": "it is a symbolic link"})
        else:
            outcome = give_out(self._device, pair, inside, version)
        self._say_what_was_saved(path, outcome.saved, pair.kind)
        self._problems += self._not_refreshed(path, outcome.left)
        return not outcome.left

    def _say_what_was_saved(self, folder: str, saved: Mapping[str, str], kind: Kind) -> None:
        for path, backup in saved.items():
            if kind.is_last_copy:
                cause = f"the store has lost the history that this showed; what was replaced is in {backup}"
                notice = Problem("backed-up", self._brain.shown(folder), cause)
            else:
                cause = f"it was edited by hand, and is replaced; your version is in {backup}"
                remedy = "Only global/ syncs back. `memsync brain --two-way` lets projects/ do so too."
                remedy = "" if folder == ROOT else remedy
                notice = Problem("replaced", self._brain.shown(join(folder, path)), cause, remedy)
            self._device.findings.notice(notice, backup=backup)

    def _not_refreshed(self, folder: str, reasons: Mapping[str, str]) -> list[Problem]:
        """One problem for each cause, since a cloud drive evicts whole folders."""
        paths: dict[str, list[str]] = {}
        for path, reason in reasons.items():
            paths.setdefault(reason, []).append(path)
        problems = []
        for reason, (first, *others) in paths.items():
            cause = f"not refreshed{f', like {len(others)} more in its folder' if others else ''}: {reason}"
            remedy = "It was left as it is. Put that right or move it away, then run `memsync brain`."
            problems.append(Problem("skipped", self._brain.shown(join(folder, first)), cause, remedy))
        return problems

    def _strays(self) -> list[Problem]:
        """The person's own notes in `projects/`, outside any project's folder. Each folder is a notice once."""
        brain, device = self._brain, self._device
        ours, listed = set(brain.state.value.mirrored), set(atomic.names_in(brain.locate(PROJECTS)))
        respelled = set(map(fold, ours - listed))  # The disk ignores case, or has its own form of accents.
        strays = {}
        for name in sorted(name for name in listed - ours if is_accepted(name) and fold(name) not in respelled):
            path = join(PROJECTS, name)
            inside = device.disk.scan(brain.locate(path)).paths if os.path.isdir(brain.locate(path)) else [name]
            if any(map(is_markdown, inside)):
                cause = "no project has this name, so what is in it stays only here"
                remedy = (
                    f"Move the notes to a project's folder or to {GLOBAL}/. "
                    f"To give a project this name, run `memsync name PROJECT {quote(name)}`."
                )
                strays[name] = Problem("brain", brain.shown(path), cause, remedy)
                if name not in brain.state.value.strays:
                    device.findings.notice(strays[name])
        brain.state.update(strays=tuple(strays))
        return list(strays.values())

    def _front(self, strays: list[Problem]) -> None:
        device, store = self._device, self._store
        overlaps = open_overlaps(store)
        found = dict.fromkeys((*device.findings.problems, *self._problems, *strays))
        problems = [(problem.subject, f"{problem.cause}. {problem.remedy}") for problem in found]
        there = {name: Blob.of(self._brain.read(name)) for name in TOP_FILES}
        version = (self._version, store.head, problems, overlaps)
        if device.cache.get("brain", "front") == (version, [blob.id for blob in there.values()]):
            return
        tree = store.snapshot.folders.get(GLOBAL)
        shared = front.Summary(*device.cache.memo("brain", "global", tree, lambda: self._summary(GLOBAL)))
        projects = {name: front.Summary(*shown.summary) for name, shown in self._shown.items()}
        keys = {name: store.meta.key_of(folder) or "" for folder, name in self._names.items()}
        page = front.front_page(projects, keys, shared, self._attention(problems, overlaps), self._brain.is_two_way)
        backup = front.last_backup(device.now(), device.machine.name, store.head or "", projects, shared)
        is_current = front.without_time(there[_LAST_BACKUP].data) == front.without_time(backup)
        files = {_FRONT_PAGE: Blob.of(page), _LAST_BACKUP: there[_LAST_BACKUP] if is_current else Blob.of(backup)}
        is_whole = self._give(self._brain.front_pair, ROOT, lambda: Side(files), None)
        self._brain.state.update(shown=backed_up_commit(self._brain))
        device.cache.put("brain", "front", (version, [blob.id for blob in files.values()]) if is_whole else None)

    def _attention(self, problems: list[tuple[str, str]], overlaps: list[str]) -> list[Attention]:
        items = [Attention(blank_secrets(subject), blank_secrets(text)) for subject, text in problems]
        for overlap in overlaps:
            folder, path = split(overlap)
            if not is_memory(folder):
                continue
            shown = join(GLOBAL if folder == GLOBAL else join(PROJECTS, self._names[folder]), path)
            text = "two devices rewrote the same text, and both wordings were kept. `memsync review` settles it."
            items.append(Attention(shown.removeprefix(f"{PROJECTS}/"), text, shown))
        return items
