"""What is about to be pushed: the last check on what leaves, and sending it all as one commit."""

from collections.abc import Iterator, Sequence

from memsync.device.device import Device
from memsync.history.messages import create_commit
from memsync.history.overlaps import carried_trailers
from memsync.notes.blob import Blob, overlay
from memsync.notes.guard import gained_secrets
from memsync.reports import Problem
from memsync.store.commits import Commit
from memsync.store.lineage import REPLACES, RESTARTS
from memsync.store.repository import Store
from memsync.store.trees import Contents, Snapshot, holds_notes, split
from memsync.wording import plural


def make_sendable(device: Device, store: Store) -> None:
    """Replace the unsent commits by one, if they hold what must not leave or the server refused them.

    A file in which plain git committed a secret goes back to being uncommitted, and so is held like any other.
    """
    synced = device.sync.value.synced
    assert store.head is not None
    unsent = store.commits.since(store.head, [synced])
    secrets = {text for commit in unsent if not commit.ours for text in _secrets_added(store, commit)}
    if device.sync.value.withdrawn:
        why = "they held notes of a project that is now ignored"
    elif secrets:
        why = "one made with git held secret-like text"
    elif device.sync.value.refused and len(unsent) > 1:
        why = "the remote refused them last time"
    else:
        return
    head = store.head
    snapshot = _without(store, head, synced, secrets) if secrets else store.snapshot
    lines = carried_trailers(store, snapshot, unsent)
    lines += [f"{REPLACES}: {id}" for commit in unsent for id in commit.trailers(REPLACES)]
    if not synced:
        lines += [f"{RESTARTS}: {why}" for commit in unsent for why in commit.trailers(RESTARTS)]
    verb = f"send {plural(len(unsent), 'commit')} as one"
    store.keep(f"refs/memsync/unsent/{head[:12]}", head)
    device.state.update(head=None)  # Or else the next round would take the store for a restored backup.
    device.touched.update(filter(holds_notes, store.snapshot.changed_folders(snapshot)))
    store.move_head(create_commit(device, store, snapshot, [synced], verb, trailers=lines, since=snapshot))
    device.sync.update(withdrawn=False)
    cause = f"the changes that waited to be sent now go as one, because {why}"
    device.findings.notice(Problem("squashed", device.shown(""), cause, "No note was lost."), backup="")


def _secrets_added(store: Store, commit: Commit) -> Iterator[bytes]:
    commits, trees = store.commits, store.trees
    added = [("", Blob.of(commit.message.encode()))]
    added += [(path, trees.blob(id)) for path, id in _changed(store, commit.id, commit.parents)]
    for path, blob in added:
        before = (trees.files(commits.snapshot(parent), split(path)[0]) for parent in commit.parents)
        known = (item for files in before for item in files.items())
        yield from (secret.text for secret in gained_secrets(path, blob, known))


def _changed(store: Store, id: str, parents: Sequence[str | None]) -> Iterator[tuple[str, str]]:
    commits = store.commits
    return commits.trees.changed_files(commits[id].tree, [commits[parent].tree for parent in parents if parent])


def _without(store: Store, head: str, synced: str | None, secrets: set[bytes]) -> Snapshot:
    trees, snapshot, sent = store.trees, store.snapshot, store.commits.snapshot(synced)
    for path, id in _changed(store, head, [synced]):
        data = trees.blob(id).data.replace(b"\0", b"") + path.encode(errors="replace")
        if any(secret in data for secret in secrets):
            folder, name = split(path)
            now, then = trees.contents(snapshot, folder), trees.contents(sent, folder)
            if name in now.files:
                contents = Contents(overlay(now.files, {name: then.files.get(name)}), now.odd)
            else:
                contents = Contents(now.files, then.odd)
            snapshot = trees.with_contents(snapshot, {folder: contents})
    return snapshot
