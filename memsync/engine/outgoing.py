"""What is about to be pushed: the last check on what leaves, and sending it all as one commit."""

from collections.abc import Iterator, Sequence

from memsync.engine.checkout import move_head
from memsync.engine.findings import plural
from memsync.engine.guard import gained_secrets
from memsync.engine.messages import OVERLAP, named_overlaps, still_open
from memsync.engine.session import Session
from memsync.notes.blob import Blob, overlay
from memsync.reports import Problem
from memsync.store.commits import Commit
from memsync.store.lineage import REPLACES, RESTARTS
from memsync.store.trees import Contents, Snapshot, holds_notes, split


def make_sendable(session: Session) -> None:
    """Replace the unsent commits by one, if they hold what must not leave or the server refused them.

    A file in which plain git committed a secret goes back to being uncommitted, and so is held like any other.
    """
    store, synced = session.store, session.store.state.get("synced")
    assert session.head is not None
    unsent = store.commits.since(session.head, [synced])
    secrets = {text for commit in unsent if not commit.ours for text in _secrets_added(session, commit)}
    if store.state.get("withdrawn"):
        why = "they held notes of a project that is now ignored"
    elif secrets:
        why = "one made with git held secret-like text"
    elif store.state.get("refused") and len(unsent) > 1:
        why = "the last push was refused"
    else:
        return
    head = session.head
    snapshot = _without(session, head, synced, secrets) if secrets else session.snapshot
    lines = [f"{OVERLAP}: {line}" for line in still_open(session, named_overlaps(unsent))]
    lines += [f"{REPLACES}: {id}" for commit in unsent for id in commit.trailers(REPLACES)]
    if not synced:
        lines += [f"{RESTARTS}: {why}" for commit in unsent for why in commit.trailers(RESTARTS)]
    text = "\n".join([f"{session.machine.name}: send {plural(len(unsent), 'commit')} as one", "", *lines])
    kept = f"refs/memsync/unsent/{head[:12]}"
    store.move(kept, store.ref(kept), head)
    session.touched.update(filter(holds_notes, session.snapshot.changed_folders(snapshot)))
    move_head(session, session.create_commit(snapshot, [synced], text))
    store.state.set(withdrawn=None)
    cause = f"the unsent commits became one, because {why}; the originals stay here, under {kept}"
    session.findings.notice(Problem("squashed", session.shown(""), cause))


def _secrets_added(session: Session, commit: Commit) -> Iterator[bytes]:
    commits, trees = session.store.commits, session.store.trees
    added = [("", Blob.of(commit.message.encode()))]
    added += [(path, trees.blob(id)) for path, id in _changed(session, commit.id, commit.parents)]
    for path, blob in added:
        before = (trees.files(commits.snapshot(parent), split(path)[0]) for parent in commit.parents)
        known = (item for files in before for item in files.items())
        yield from (secret.text for secret in gained_secrets(path, blob, known))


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
