"""Fetch, merge and push."""

import hashlib
from collections.abc import Callable, Mapping

from memsync.engine.checkout import advance
from memsync.engine.findings import change, plural, quote
from memsync.engine.guard import is_mass_deletion, vanished_files
from memsync.engine.messages import message
from memsync.engine.recovery import best_match, held_matches
from memsync.engine.session import Session
from memsync.errors import MemsyncError, RemoteError
from memsync.keys.origins import redact
from memsync.notes.blob import Files, is_note
from memsync.reports import Problem
from memsync.store import lineage
from memsync.store.layout import MARKER, check_format, epoch_of, is_new_repository, read_marker
from memsync.store.remote import Remote, Tip
from memsync.store.trees import EMPTY, META, Snapshot, holds_notes


def remote_digest(url: str) -> str:
    """The store must not hold the address, which may hold a password."""
    return hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]


def last_tip(session: Session) -> Tip | None:
    """Where the configured remote was when this device last saw it."""
    remote, *tip = session.store.state.get("tip") or [None]
    return Tip(*tip) if remote == remote_digest(session.config.remote) else None


class Exchange:
    """A round's dealings with the remote. `tip` is known once the remote's head needs no merging."""

    def __init__(
        self,
        session: Session,
        remote: Remote,
        *,
        withdraw: Callable[[str | None], None],
        step_aside: Callable[[Snapshot, Snapshot], None],
    ) -> None:
        self._session, self._remote, self._withdraw, self._step_aside = session, remote, withdraw, step_aside
        self._subject = f"remote {redact(session.config.remote)}"
        self.sent = False
        tip, synced = last_tip(session), session.store.state.get("synced")
        if synced and not self._has(synced):  # Plain git moved the branch back.
            session.store.state.set(synced=session.store.objects.find(synced) and self._base(synced))
        self.tip = tip if tip and tip.head and tip.head == session.store.state.get("synced") else None

    @property
    def _head(self) -> str:
        assert self._session.head is not None
        return self._session.head

    @property
    def in_step(self) -> bool:
        """Whether the remote had `HEAD` when it was last seen."""
        return self.tip is not None and self.tip.head == self._head

    def _has(self, id: str) -> bool:
        store = self._session.store
        return id == self._head or bool(store.objects.find(id) and store.commits.contains(self._head, id))

    def _base(self, theirs: str) -> str | None:
        return self._session.store.commits.merge_base(self._head, theirs)

    def _record(self, tip: Tip, **state: object) -> None:
        self.tip = tip
        self._session.store.state.set(tip=[remote_digest(self._session.config.remote), *tip], **state)
        self._session.state.set(has_met_remote=True)

    def pull(self) -> None:
        """Fetch the remote's head and merge it."""
        session, store = self._session, self._session.store
        session.progress("Fetching", 0, 1)
        synced = store.state.get("synced")
        known = list(dict.fromkeys(filter(None, (synced, self._head))))
        tip = self._remote.fetch(store.commits, known, keep=session.writable)
        if session.config.ignore or session.config.only:
            # A run that died just after its push never recorded it.
            common = self._base(tip.head) if tip.head and tip.head != synced else None
            self._withdraw(synced if not common or (synced and store.commits.contains(synced, common)) else common)
        if tip.head is None or tip.head == synced:
            self._record(tip, recovered=None)
        elif self._has(tip.head):
            rewound = synced and store.commits.contains(synced, tip.head)
            self._record(tip, synced=synced if rewound else tip.head)
        elif self.take(tip.head):
            self._record(tip, synced=tip.head, recovered=None)
        else:
            self._record(tip, purge=True)

    def take(self, theirs: str) -> bool:
        """Merge a fetched commit. Returns whether `HEAD` now has it: a history that ours has ended is replaced."""
        store = self._session.store
        incoming = store.commits.snapshot(theirs)
        marker = read_marker(store.trees, incoming)
        is_forgetful = lineage.has_forgotten_since_parting(store.commits, self._head, theirs)
        meeting = lineage.meet(store.commits, self._head, theirs) if is_forgetful else None
        is_related = bool(meeting.bases if meeting else self._base(theirs))
        if marker is None and not is_new_repository(incoming) and not is_related:
            remedy = "Nothing was sent. Make an empty repository, then run `memsync remote URL`."
            raise RemoteError("not-a-store", self._subject, "it holds something other than memory", remedy)
        try:
            check_format(marker or {}, self._subject)
        except MemsyncError as error:
            raise RemoteError(*vars(error.problem).values()) from None
        if store.state.get("recovered") and not is_related:
            self._rejoin(theirs)
        elif meeting and (meeting.ours_ended or meeting.theirs_ended or not is_related):
            self._cross_epochs(theirs, meeting)
        else:
            self._receive(self._merge(theirs, store.commits.snapshot(self._base(theirs))))
        return not (meeting and meeting.theirs_ended)

    def _rejoin(self, theirs: str) -> None:
        """Merge for a store that has lost its history, and so knows its own remote only by the devices in it."""
        from memsync.engine import epochs

        session, store = self._session, self._session.store
        incoming = store.commits.snapshot(theirs)
        devices = session.meta.devices.keys()
        is_own = not devices or not devices.isdisjoint(store.meta(incoming).devices)
        if is_own and epoch_of(store.marker(incoming)) > epoch_of(store.marker(session.snapshot)):
            # What it changed since cannot be told from what was forgotten.
            epochs.back_up_difference(
                session, session.snapshot, incoming, "its notes are from before a `memsync forget`"
            )
            store.state.set(purge=True)
            self._receive(theirs)
        else:
            self._make_room(EMPTY, incoming)
            self._receive(self._merge(theirs, best_match(session, theirs)), held_matches(session, theirs))

    def _cross_epochs(self, theirs: str, meeting: lineage.Meeting) -> None:
        from memsync.engine import epochs
        from memsync.engine.outgoing import make_sendable

        session, commits = self._session, self._session.store.commits
        self._make_room(commits.snapshot(next(iter(meeting.bases), None)), commits.snapshot(theirs))
        if meeting.ours_ended:
            make_sendable(session)  # The commit that follows passes for checked.
        target = epochs.across_epochs(session, self._head, theirs, lineage.meet(commits, self._head, theirs))
        if meeting.ours_ended or meeting.theirs_ended:
            session.store.state.set(purge=True)
        self._receive(target)

    def _make_room(self, base: Snapshot, incoming: Snapshot) -> None:
        if all(META in base.changed_folders(side) for side in (self._session.snapshot, incoming)):
            self._step_aside(base, incoming)

    def _merge(self, theirs: str, base: Snapshot) -> str:
        session, store = self._session, self._session.store
        incoming = store.commits.snapshot(theirs)
        is_store = store.marker(incoming) is not None
        if is_store and store.commits.contains(theirs, self._head):
            return theirs
        from memsync.store.merge import merge_snapshots, without_removals

        if not is_store and store.marker(base) is not None:
            base = without_removals(store.trees, base, incoming)
            cause = f"a commit there had removed {MARKER}, so what it deleted was put back"
            session.findings.notice(Problem("emptied", self._subject, cause))
        if not store.state.get("recovered"):
            self._make_room(base, incoming)
        merged, overlaps = merge_snapshots(store.trees, base, session.snapshot, incoming)
        session.findings.overlaps.update(overlaps)
        return session.create_commit(merged, [self._head, theirs], message(session, "merge", merged, overlaps))

    def _receive(self, target: str, bases: Mapping[str, Files] | None = None) -> None:
        session, trees = self._session, self._session.store.trees
        before, after, last = session.snapshot, session.store.commits.snapshot(target), self._head
        changes = {path: change(path, old, new) for path, old, new in trees.changes(before, after)}
        advance(session, target, bases)
        session.findings.received.update(changes)
        for folder in filter(holds_notes, before.changed_folders(after)):
            if folder in session.state.get("held_deletions", {}):  # Another device may have made the same deletions.
                session.touched.add(folder)
            old, new = trees.files(before, folder), trees.files(after, folder)
            if is_mass_deletion(old, new) and folder not in session.meta.vacated():
                cause = f"another device deleted {plural(sum(map(is_note, vanished_files(old, new))), 'note')}"
                remedy = f"To bring them back, run `memsync restore {quote(session.shown(folder))} --from {last[:10]}`."
                forgotten = session.store.state.get("purge")
                session.findings.notice(Problem("deleted", session.shown(folder), cause, "" if forgotten else remedy))

    def push(self, commit: str | None = None) -> None:
        """Send `HEAD`, or the commit given. Raises `RemoteMovedError` if there is news to merge first."""
        session, head = self._session, commit or self._head
        assert self.tip is not None
        session.progress("Sending", 0, 1)
        try:
            self._remote.push(session.store.commits, self.tip, head)
        except RemoteError as error:
            if error.problem.kind == "refused":
                session.store.state.set(refused=True)
            raise
        self.sent |= head != self.tip.head
        self._record(Tip(self.tip.branch, head), refused=None, **({} if commit else {"synced": head}))
