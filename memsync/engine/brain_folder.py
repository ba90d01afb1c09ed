"""One folder of the Brain that memsync writes one way, among a person's own files."""

import hashlib
import os
from contextlib import suppress

from memsync.disk import atomic, state
from memsync.disk.scan import Scan
from memsync.engine.brain_place import Brain
from memsync.notes.blob import Blob, Files, overlay
from memsync.notes.folder import MergedFolder
from memsync.reports import Problem
from memsync.store.trees import ROOT, join

LEDGER_PREFIX = "folder-"


def ledger_name(folder: str) -> str:
    """The file in `local/brain/` that lists what memsync wrote in a folder of the Brain."""
    return f"{LEDGER_PREFIX}{hashlib.sha256(folder.encode()).hexdigest()[:24]}.json"


class OneWayFolder:
    """Its ledger has, for each path that is memsync's, the ids of the versions that may be there."""

    def __init__(self, brain: Brain, folder: str) -> None:
        self._brain, self._folder = brain, folder
        self._path, self._ledger = brain.locate(folder), os.path.join(brain.records, ledger_name(folder))

    def scan(self) -> Scan:
        """The folder as it is now."""
        return self._brain.session.scan(self._path, deep=self._folder != ROOT)

    def record(self, versions: dict[str, list[str]]) -> None:
        """Replace the ledger."""
        if versions:
            state.save(self._ledger, {"folder": self._folder, "files": versions})
        else:
            atomic.remove(self._ledger)

    def write(self, target: Files, scan: Scan, *, last_copy: bool = False) -> list[Problem]:
        """Make memsync's files equal to `target`. Returns what could not be done.

        `last_copy` says that history may not have what is there now.
        """
        ledger: dict[str, list[str]] = state.load(self._ledger).get("files", {})
        if self._folder != ROOT and os.path.islink(self._path):
            return self._problems({"": "it is a symbolic link"})
        disk, left = scan.files, {}
        wanted: dict[str, Blob | None] = {}
        versions = {}
        for path in sorted(ledger.keys() | target.keys()):
            found, blob = disk.get(path), target.get(path)
            if reason := scan.hidden(path):
                left[path] = reason
                if path in ledger:
                    versions[path] = ledger[path]
            elif found and found != blob and path not in ledger:
                left[path] = "a file of yours has this name"
            elif found or blob:
                versions[path] = [blob.id] if blob else []
                if found != blob:
                    wanted[path] = blob
                    versions[path] += [found.id] if found and found.id in ledger[path] else []
        if last_copy and (leaving := {path: disk[path] for path in wanted if path in disk}):
            cause = f"the store has lost the history that this showed; what was replaced is in {self._save(leaving)}"
            self._brain.session.findings.notice(Problem("backed-up", self._brain.shown(self._folder), cause))
        # Before the writes, or a kill would leave files that look like the person's.
        if versions != ledger:
            self.record(versions)
        behind = self._apply(wanted, disk, versions)
        gone = {path for path in wanted if (path not in disk if path in behind else path not in target)}
        if gone:
            self.record({path: ids for path, ids in versions.items() if path not in gone})
        if not target:
            with suppress(OSError):
                os.rmdir(self._path)
        return self._problems({**left, **behind})

    def _apply(self, wanted: dict[str, Blob | None], seen: Files, versions: dict[str, list[str]]) -> dict[str, str]:
        def replace(base: Files, disk: Files, target: Files) -> MergedFolder:
            """Also called for a file that is saved while we write it, hence the look at `disk` here."""
            paths = base.keys() | target.keys()
            if edited := {p: disk[p] for p in paths if p in disk and disk[p].id not in versions[p]}:
                self._save_edits(edited)
                versions.update({path: [*versions[path], blob.id] for path, blob in edited.items()})
                self.record(versions)  # A file that cannot be replaced is not saved again by every round.
            return MergedFolder(overlay(disk, {path: target.get(path) for path in paths}), [])

        base = {path: seen[path] for path in wanted if path in seen}
        deep = self._folder != ROOT
        return self._brain.session.reconcile(self._path, base, overlay({}, wanted), merge=replace, deep=deep).behind

    def _save(self, files: Files) -> str:
        return self._brain.session.back_up("brain", {join(self._folder, path): blob for path, blob in files.items()})

    def _save_edits(self, edited: Files) -> None:
        session, saved = self._brain.session, self._save(edited)
        for path in edited:
            cause = f"it was edited by hand, and is replaced; your version is in {saved}"
            remedy = "Only global/ syncs back from the Brain. Edit a project's notes in the store."
            session.findings.notice(Problem("replaced", self._brain.shown(join(self._folder, path)), cause, remedy))

    def _problems(self, reasons: dict[str, str]) -> list[Problem]:
        """One problem for each cause, since a cloud drive evicts whole folders."""
        paths: dict[str, list[str]] = {}
        for path, reason in reasons.items():
            paths.setdefault(reason, []).append(path)
        problems = []
        for reason, (first, *others) in paths.items():
            cause = f"not refreshed{f', like {len(others)} more in its folder' if others else ''}: {reason}"
            remedy = "It was left as it is. Put that right or move it away, then run `memsync brain`."
            problems.append(Problem("skipped", self._brain.shown(join(self._folder, first)), cause, remedy))
        return problems
