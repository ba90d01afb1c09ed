"""Merging a fetched head, and checking the result out."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from memsync.device.device import Device
from memsync.device.findings import change
from memsync.device.names import is_named
from memsync.errors import MemsyncError, OtherStoreError, RemoteError
from memsync.history import epochs
from memsync.history.checkout import advance
from memsync.history.commit import deletion_notice, store_folders
from memsync.history.devices import is_a_default_store
from memsync.history.messages import create_commit
from memsync.history.outgoing import make_sendable
from memsync.history.recovery import already_seen, best_match, held_matches
from memsync.history.rewriting import Pruning
from memsync.keys.names import folder_of
from memsync.keys.origins import redact
from memsync.keys.rules import ORIGIN, PROJECT, Rule, are_kept_apart, rules_in, taking
from memsync.notes.blob import Blob, Files, is_note
from memsync.notes.guard import MANY_NOTES, is_mass_deletion, vanished_files
from memsync.reports import Problem
from memsync.store import lineage
from memsync.store.layout import (
    ATTRIBUTES_NAME,
    MARKER,
    check_format,
    epoch_of,
    format_of,
    is_new_repository,
    read_marker,
    with_marker,
)
from memsync.store.merge import merge_snapshots, without_removals
from memsync.store.repository import Store
from memsync.store.trees import EMPTY, META, Snapshot, holds_notes, project_folder
from memsync.wording import plural

# Given a merge's base and the other side, gives other keys to our unsent projects whose keys that side has taken.
StepAside = Callable[[Snapshot, Snapshot], None]
# Is told the folders and keys that a purge is about to remove. Gives the folders whose notes must stay on disk for now.
BeforePurge = Callable[[Collection[str], Collection[str]], Collection[str]]


class Merging:
    """One fetched head on its way into `HEAD`."""

    def __init__(
        self, device: Device, store: Store, theirs: str, step_aside: StepAside, before_purge: BeforePurge
    ) -> None:
        self._device, self._store, self._theirs, self._step_aside = device, store, theirs, step_aside
        self._commits, self._incoming = store.commits, store.commits.snapshot(theirs)
        self._subject = f"remote {redact(device.config.remote)}"
        self._before_purge = before_purge
        # The purges that arrive with it.
        self._purges = list(map(self._with_our_keys, epochs.purges_only_in(store, self._incoming, store.snapshot)))

    @property
    def _head(self) -> str:
        assert self._store.head is not None
        return self._store.head

    @property
    def _is_restored(self) -> bool:
        """Whether this store is from a backup. The remote shows that if it has commits of ours that we lack."""
        device, unheard = self._device, self._commits.since(self._theirs, [self._head])
        return device.sync.value.restored or any(commit.device == device.id for commit in unheard)

    def _with_our_keys(self, purge: Rule) -> Rule:
        """A purge that also names the keys which only we have for its repositories, having adopted them unheard."""
        ours, theirs = self._store.meta, self._store.meta_of(self._incoming)
        unheard = ours.keys.keys() - theirs.keys.keys()
        same = [key for key in unheard if any(purge.digest(ORIGIN, o) in purge.implied for o in ours.origins(key))]
        return purge._replace(names=purge.names | {purge.digest(PROJECT, folder_of(key)) for key in same})

    def run(self) -> bool:
        """Returns whether `HEAD` now has the other head. One that a `forget` of ours has ended is to be replaced."""
        device, commits, theirs = self._device, self._commits, self._theirs
        has_forgotten = lineage.has_forgotten_since_parting(commits, self._head, theirs)
        if self._purges and not lineage.meet(commits, self._head, theirs).ours_ended:
            # A project that has been let back in is a new one to a history that the purge never saw.
            self._purges = [rule for rule in self._purges if not rule.lifted]
        meeting = self._meet() if has_forgotten else None
        bases = commits.merge_bases(self._head, theirs)
        is_related = bool(meeting.bases if meeting else bases)
        self._check_is_memory(is_related)
        if not is_related and self._has_nothing_to_add():
            self._receive(theirs)
            return True
        if self._device.sync.value.recovered and not is_related:
            self._rejoin()
        elif meeting and meeting.ours_ended and device.sync.value.restored and not self._purges:
            self._start_afresh()
        elif meeting and (meeting.ours_ended or meeting.theirs_ended or not is_related):
            self._cross_epochs(meeting)
        else:
            self._receive(self._merge(epochs.base_of(commits, bases)))
        return not (meeting and meeting.theirs_ended)

    def _has_nothing_to_add(self) -> bool:
        """Whether this store is new and empty. A merge would leave two commits for every container that ever ran."""
        store = self._store
        ours, theirs = store.marker(store.snapshot), store.marker(self._incoming)
        if theirs is None or epoch_of(ours) or format_of(ours) > format_of(theirs):
            return False
        snapshots = (self._commits.snapshot(commit.id) for commit in self._commits.walk(self._head))
        return all(not each.folders and set(each.rest) <= {(MARKER,), (ATTRIBUTES_NAME,)} for each in snapshots)

    def _meet(self) -> lineage.Meeting:
        """Whatever we have committed of a purged project ends too, even if the purge never saw it."""
        pruning = Pruning(self._store, self._purges)
        own = self._commits.since(self._head, [self._theirs]) if self._purges else []
        if own:
            replaced = lineage.replaced_commits(self._commits.since(self._theirs, [self._head]))
            own = [commit for commit in own if commit.id not in replaced]
        unwanted = [commit.id for commit in own if pruning.tree(commit.tree) != commit.tree]
        return lineage.meet(self._commits, self._head, self._theirs, unwanted)

    def _check_is_memory(self, is_related: bool) -> None:
        marker = read_marker(self._store.trees, self._incoming)
        is_new = is_new_repository(self._incoming, made_by_a_forge=self._device.sync.value.synced is not None)
        if marker is None and not is_new and not is_related:
            remedy = "Nothing was sent. Make an empty repository, then run `memsync remote URL`."
            raise RemoteError("not-a-store", self._subject, "it holds something other than memory", remedy)
        self._check_is_this_store(is_related)
        try:
            check_format(marker or {}, self._subject)
        except MemsyncError as error:
            problem = error.problem
            raise RemoteError(problem.kind, problem.subject, problem.cause, problem.remedy) from None

    def _check_is_this_store(self, is_related: bool) -> None:
        """Refuse to join a named store and the default one, or two that are kept apart."""
        meta, is_named_store = self._store.meta_of(self._incoming), is_named(self._device.layout)
        ours, theirs = rules_in(self._store.meta.records), rules_in(meta.records)
        if not is_named_store and taking(theirs) - taking(ours):
            cause = "it belongs to a named store, which takes only some projects"
            remedy = "Nothing was sent. To join that store, run `memsync --store NAME migrate --remote URL`."
        elif not is_related and (are_kept_apart(ours, theirs) or (is_named_store and is_a_default_store(meta))):
            cause = "it holds another of your stores, which this one is kept apart from"
            remedy = "Nothing was sent. Run `memsync remote URL` with this store's own address."
        else:
            return
        raise OtherStoreError("not-a-store", self._subject, cause, remedy)

    def _rejoin(self) -> None:
        """Merge for a store that has lost its history, and so knows its own remote only by the devices in it."""
        device, store, theirs = self._device, self._store, self._theirs
        devices = store.meta.devices.keys()
        is_own = not devices or not devices.isdisjoint(store.meta_of(self._incoming).devices)
        epochs_missed = epoch_of(store.marker(self._incoming)) - epoch_of(store.marker(store.snapshot))
        if is_own and epochs_missed > len(self._purges):
            self._start_afresh()
        elif self._purges:  # The history that was started here holds the projects, so it is not kept.
            self._make_room(EMPTY)
            make_sendable(device, store)
            prune = Pruning(store, self._purges).snapshot
            ours = prune(store.snapshot)
            merged, overlaps = merge_snapshots(store.trees, prune(best_match(store, theirs)), ours, self._incoming)
            target = theirs
            if merged != self._incoming:
                target = create_commit(device, store, merged, [theirs], "merge", overlaps, since=ours)
            device.sync.update(purge=True)
            self._receive(target, held_matches(device, store, theirs))
        else:
            self._make_room(EMPTY)
            self._receive(self._merge(best_match(store, theirs)), held_matches(device, store, theirs))

    def _start_afresh(self) -> None:
        """Take the other side as it is, since what we have changed cannot be told from what was forgotten."""
        device, store = self._device, self._store
        sent = self._commits.snapshot(device.sync.value.synced)
        epochs.back_up_difference(device, store, sent, self._incoming, "its notes are from before a `memsync forget`")
        device.sync.update(purge=True)
        self._receive(self._theirs)

    def _cross_epochs(self, meeting: lineage.Meeting) -> None:
        device, store = self._device, self._store
        self._make_room(self._commits.snapshot(next(iter(meeting.bases), None)))
        if meeting.ours_ended:
            make_sendable(device, store)  # The commit that follows passes for checked.
        meeting = self._meet()  # Either step may have moved `HEAD`.
        target = epochs.across_epochs(device, store, self._head, self._theirs, meeting, self._purges)
        if meeting.ours_ended or meeting.theirs_ended:
            device.sync.update(purge=True)
        self._receive(target)

    def _make_room(self, base: Snapshot) -> None:
        if all(META in base.changed_folders(side) for side in (self._store.snapshot, self._incoming)):
            self._step_aside(base, self._incoming)

    def _merge(self, base: Snapshot) -> str:
        device, store = self._device, self._store
        incoming, is_store = self._incoming, "format" in (store.marker(self._incoming) or {})
        if is_store and self._commits.contains(self._theirs, self._head):
            return self._theirs
        if not is_store and (marker := store.marker(base)):
            incoming = with_marker(store.trees, incoming, marker)
            base = without_removals(store.trees, base, incoming)
            cause = f"a commit there had removed or ruined {MARKER}, so what it deleted was put back"
            device.findings.notice(Problem("emptied", self._subject, cause))
        if not device.sync.value.recovered:
            self._make_room(base)
            base = already_seen(store, base, self._theirs, restored=self._is_restored)
        merged, overlaps = merge_snapshots(store.trees, base, store.snapshot, incoming, cache(self._forks))
        device.findings.overlaps.update(overlaps)
        return create_commit(device, store, merged, [self._head, self._theirs], "merge", overlaps)

    def _forks(self) -> list[Snapshot]:
        commits = self._commits
        unshared = [*commits.since(self._head, [self._theirs]), *commits.since(self._theirs, [self._head])]
        parents = {parent for commit in unshared for parent in commit.parents}
        return [commits.snapshot(id) for id in parents - {commit.id for commit in unshared}]

    def _spare_purged(self) -> tuple[Snapshot, dict[str, dict[str, None]]]:
        """What is committed, less the purged projects, and those of their files that the checkout must leave alone."""
        store, pruning = self._store, Pruning(self._store, self._purges)
        rest = pruning.snapshot(store.snapshot)
        uncommitted = filter(pruning.is_purged, map(project_folder, store_folders(self._device, store)))
        folders = {*pruning.folders, *uncommitted}
        in_use = self._before_purge(folders, pruning.keys) if folders else ()
        return rest, {folder: dict.fromkeys(store.files(folder)) for folder in in_use}

    def _receive(self, target: str, bases: Mapping[str, Mapping[str, Blob | None]] | None = None) -> None:
        device, store, trees = self._device, self._store, self._store.trees
        before, after, last = store.snapshot, self._commits.snapshot(target), self._head
        if self._purges:
            before, spared = self._spare_purged()
            bases = {**(bases or {}), **spared}
        changes = {path: change(path, old, new) for path, old, new in trees.changes(before, after)}
        advance(device, store, target, bases)
        device.findings.received.update(changes)
        for folder in filter(holds_notes, before.changed_folders(after)):
            if folder in device.state.value.held_deletions:  # Another device may have made the same deletions.
                device.touched.add(folder)
            if folder not in store.meta.vacated():
                self._say_what_vanished(folder, trees.files(before, folder), trees.files(after, folder), last)

    def _say_what_vanished(self, folder: str, old: Files, new: Files, last: str) -> None:
        device, notes = self._device, sum(map(is_note, vanished_files(old, new)))
        if notes >= MANY_NOTES or is_mass_deletion(old, new):
            notice = deletion_notice(device, folder, f"another device deleted {plural(notes, 'note')}", last)
            is_forgotten = device.sync.value.purge
            device.findings.notice(Problem(notice.kind, notice.subject, notice.cause) if is_forgotten else notice)
