"""What is about to be pushed: the check of commits made with plain git, and sending it all as one."""

from collections.abc import Iterator, Sequence

from memsync.engine.checkout import move_head
from memsync.engine.guard import gained_secret
from memsync.engine.messages import OVERLAP, named_overlaps, still_open
from memsync.engine.session import Session
from memsync.notes.blob import Blob, overlay
from memsync.reports import Problem
from memsync.store.commits import Commit
from memsync.store.trees import Contents, Snapshot, holds_notes, split


def make_sendable(session: Session, head: str) -> None:
    """Replace the unsent commits by one, if the server refused them or plain git committed a secret.

    A file that still holds such a secret goes back to being uncommitted, and so is held like any other.
    """
    store, synced = session.store, session.store.state.get("synced")
    unsent = store.commits.since(head, [synced])
    secrets = {text for commit in unsent if not commit.ours for text in _secrets_added(session, commit)}
    if not secrets and not (store.state.get("refused") and len(unsent) > 1):
        return
    snapshot = _without(session, head, synced, secrets) if secrets else session.snapshot
    overlaps = "\n".join(f"{OVERLAP}: {line}" for line in still_open(session, named_overlaps(unsent)))
    text = f"{session.machine.name}: send {len(unsent)} commits as one\n\n{overlaps}"
    kept = f"refs/memsync/unsent/{head[:12]}"
    target = session.create_commit(snapshot, [synced], text)
    if session.writable:
        store.move(kept, store.ref(kept), head)
    session.touched.update(filter(holds_notes, session.snapshot.changed_folders(snapshot)))
    move_head(session, target)
    why = "a commit made with git held secret-like text" if secrets else "the last push was refused"
    cause = f"{why}, so the unsent commits became one; the originals are under {kept}"
    session.findings.notice(Problem("squashed", session.shown(""), cause))


def _secrets_added(session: Session, commit: Commit) -> Iterator[bytes]:
    commits, trees = session.store.commits, session.store.trees
    added = [("", Blob.of(commit.message.encode()))]
    added += [(path, trees.blob(id)) for path, id in _changed(session, commit.id, commit.parents)]
    for path, blob in added:
        before = [trees.files(commits.snapshot(parent), split(path)[0]) for parent in commit.parents]
        known = [item for files in before for item in files.items()]
        while secret := gained_secret(path, blob, known):
            yield secret.text
            known.append(("", Blob.of(secret.text)))


def _changed(session: Session, id: str, parents: Sequence[str | None]) -> Iterator[tuple[str, str]]:
    commits = session.store.commits
    return commits.trees.changed_files(commits[id].tree, [commits[parent].tree for parent in parents if parent])


def _without(session: Session, head: str, synced: str | None, secrets: set[bytes]) -> Snapshot:
    trees, snapshot, sent = session.store.trees, session.snapshot, session.store.commits.snapshot(synced)
    for path, id in _changed(session, head, [synced]):
        data = trees.blob(id).data + path.encode(errors="replace")
        if any(secret in data for secret in secrets):
            folder, name = split(path)
            now, then = trees.contents(snapshot, folder), trees.contents(sent, folder)
            if name in now.files:
                contents = Contents(overlay(now.files, {name: then.files.get(name)}), now.odd)
            else:
                contents = Contents(now.files, then.odd)
            snapshot = trees.with_contents(snapshot, {folder: contents})
    return snapshot
