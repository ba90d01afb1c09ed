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
from memsync.store.layout import check_format, epoch_of, is_new_repository, read_marker
from memsync.store.remote import Remote, Tip
from memsync.store.trees import META, Snapshot, holds_notes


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
        """Merge a fetched commit, unless it is of a lower epoch: that is replaced, never merged."""
        session, store = self._session, self._session.store
        incoming = store.commits.snapshot(theirs)
        marker = read_marker(store.trees, incoming)
        if marker is None and not is_new_repository(incoming) and not self._base(theirs):
            remedy = "Nothing was sent. Make an empty repository, then run `memsync remote URL`."
            raise RemoteError("not-a-store", self._subject, "it holds something other than memory", remedy)
        try:
            check_format(marker or {}, self._subject)
        except MemsyncError as error:
            raise RemoteError(*vars(error.problem).values()) from None
        ahead = epoch_of(marker) - epoch_of(store.marker(session.snapshot)) if marker else 0
        if not ahead:
            restarted = store.state.get("recovered") and not self._base(theirs)
            self._receive(self._merge(theirs), held_matches(session, theirs) if restarted else None)
            return True
        from memsync.engine import epochs

        if ahead > 0:
            from memsync.engine.outgoing import make_sendable

            self._step_aside(store.commits.snapshot(store.state.get("synced")), incoming)
            make_sendable(session)  # The commit that follows passes for checked.
            target = epochs.onto_higher_epoch(session, self._head, theirs)
            store.state.set(purge=True)
            self._receive(target)
        elif theirs not in epochs.replaced_commits(session, self._head):
            epochs.back_up_difference(session, incoming, session.snapshot, "the remote missed a `memsync forget`")
        return ahead > 0

    def _merge(self, theirs: str) -> str:
        session, commits = self._session, self._session.store.commits
        ancestor = self._base(theirs)
        if ancestor == self._head:
            return theirs
        from memsync.store.merge import merge_snapshots

        base, incoming = commits.snapshot(ancestor), commits.snapshot(theirs)
        if all(META in base.changed_folders(side) for side in (session.snapshot, incoming)):
            self._step_aside(base, incoming)
        if ancestor is None and session.store.state.get("recovered"):
            base = best_match(session, theirs)
        merged, overlaps = merge_snapshots(commits.trees, base, session.snapshot, incoming)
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
