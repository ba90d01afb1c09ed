"""The reverse of adoption, for a project that is kept off the store.

Detaching gives the notes to the native folder, and then removes the pointer. Withdrawing takes back what was
committed and not yet sent.
"""

import os
from collections.abc import Callable, Collection

from memsync.device.device import Device
from memsync.history.checkout import disk_base
from memsync.history.commit import publish
from memsync.keys.matching import own_key
from memsync.keys.meta import folder_record
from memsync.keys.names import fold, folder_of
from memsync.notes.blob import INDEX, INDEX_FILES, Blob, Files, differing, is_note, overlay
from memsync.notes.folder import common_parts
from memsync.notes.header import field
from memsync.notes.index import reconcile_index
from memsync.pairs.bases import base_of, forget, has_base, start_from, start_from_what_was_sent
from memsync.pairs.pair import Pair
from memsync.progress import counted
from memsync.projects import pointers
from memsync.projects.folders import drain, drain_pair, fill_native, native_folders, native_pair, report
from memsync.projects.places import Place
from memsync.projects.pointers import holding_back_only
from memsync.projects.survey import Survey
from memsync.store.commits import Commit, Commits
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import META, Snapshot, is_below, project_folder, setup_of

_ANY_NOTE = Blob.of(b"A note.\n")


def detach_excluded(device: Device, store: Store, survey: Survey) -> None:
    """Detach what is now kept off the store, and send back what open conversations still write to it."""
    emptied, rules = [], set(pointers.project_rules(device))
    for place in survey.places:
        was_copied = place.seen.points_at or not rules.isdisjoint(place.seen.pointer.allows)
        if place.excluded and was_copied and not (place.points_at or place.seen.in_another_store):
            with holding_back_only(device, place):
                pointers.remove_pointer(device, place)
    for place, folder in counted(device.progress, "Detaching", survey.leaving.items()):
        with holding_back_only(device, place):
            if place.points_at or (place.remembered.pointed and not place.remembered.detached):
                _detach(device, store, place, folder, is_shared=folder not in survey.detached)
            elif folder not in store.snapshot.folders:
                emptied.append((place, folder))
            place.remember(detached=not place.blocked)
    if survey.leaving:
        survey.save()  # From here each folder is put back as committed, which must not be given out.
    for folder in sorted(survey.detached):
        users = [place for place, used in survey.leaving.items() if used == folder and place.directory]
        if users and all(place.remembered.detached for place in users):
            with holding_back_only(device, users[0]):
                pairs = [pair for place in users for pair in _own_pairs(device, place, folder)]
                drain(device, store, folder, {pair.outside: pair for pair in pairs})
    for place, folder in emptied:  # Empty the bases, so that if the project syncs again, its notes count as added.
        with holding_back_only(device, place):
            for pair in _detached_pairs(device, place, folder):
                if base_of(device, pair).files:
                    start_from(device, pair, {})


def send_strays_home(device: Device, store: Store, survey: Survey) -> None:
    """Move to a project's native folder the new notes that its conversations wrote in another project's folder.

    A conversation keeps the pointer that it started with. Each note names the conversation that first wrote it.
    """
    meta = store.meta
    for place in (place for place in survey.places if place.remembered.borrowed and place.directory):
        folder = meta.vacated().get(place.remembered.borrowed or "", place.remembered.borrowed or "")
        if folder in survey.detached or (place.key and not place.excluded and meta.folder(place.key) == folder):
            continue
        with holding_back_only(device, place):
            there, committed = device.scan(folder).files, store.files(folder)
            writers = {
                p: field(b.data, "originSessionId") for p, b in there.items() if is_note(p) and p not in committed
            }
            transcripts = survey.natives.transcripts_of(place.directory) if any(writers.values()) else ()
            own = {os.path.basename(transcript.path).removesuffix(".jsonl") for transcript in transcripts}
            strays = {path: there[path] for path, writer in writers.items() if writer in own}
            place.remember(strays=tuple(sorted({*place.remembered.strays, *strays})))
            # A note's index line may be written a round later than the note.
            moved = {path: strays.get(path, _ANY_NOTE) for path in place.remembered.strays if path not in committed}
            if moved and there != committed and (strays or moved.keys().isdisjoint(there)):
                _move_to_native(device, survey, place, folder, {**moved, **there}, strays, moved)


def _move_to_native(
    device: Device, survey: Survey, place: Place, folder: str, there: Files, strays: Files, moved: Files
) -> None:
    """Move the `strays` out of a folder of the store, and the index lines of all that have been `moved`."""
    left = overlay(there, dict.fromkeys(moved))
    left = overlay(left, {name: reconcile_index(left, [there]).get(name) for name in INDEX_FILES if name in there})
    kept = set(_index_lines(left))
    if not (lines := [line + b"\n" for line in _index_lines(there) if line not in kept]) and not strays:
        return
    native = native_folders(device.claude_dirs, place)[0]
    arriving = {**strays, INDEX: Blob.of(b"".join(lines))} if lines else strays
    behind = device.disk.reconcile(native, {}, arriving).behind
    report(device, native, behind, "not copied from the store")
    if not behind:
        device.change(folder, overlay(there, dict.fromkeys(moved.keys() - strays.keys())), left)
    if not (place.excluded or place.unread_native or native in place.natives):
        place.natives.append(native)
        survey.owners.setdefault(native, []).append(place)


def _index_lines(files: Files) -> list[bytes]:
    return [line for name in INDEX_FILES if name in files for line in files[name].data.splitlines()]


def _own_pairs(device: Device, place: Place, folder: str) -> list[Pair]:
    natives = native_folders(device.claude_dirs, place) if place.directory else []
    return [native_pair(device, place, native, folder) for native in natives]


def _detached_pairs(device: Device, place: Place, folder: str) -> list[Pair]:
    """The pairs that a detached place will have again when it comes back."""
    pairs = _own_pairs(device, place, folder)
    if place.unread_native and all(pair.outside != place.unread_native for pair in pairs):
        pairs.append(native_pair(device, place, place.unread_native, folder))
    return pairs


def _detach(device: Device, store: Store, place: Place, folder: str, *, is_shared: bool) -> None:
    pairs = _own_pairs(device, place, folder)
    for pair in pairs:
        if os.path.islink(pair.outside) and os.path.realpath(pair.outside) == pair.inside:
            device.disk.do(os.unlink, pair.outside)
    if not all(fill_native(device, store, pair, folder) for pair in pairs):
        place.blocked = True
        return
    if place.points_at:
        pointers.remove_pointer(device, place)
    if is_shared:
        place.remember(borrowed=folder)
    else:  # What is not committed has been given, and is about to leave the store's folder.
        for pair in pairs:
            start_from(device, drain_pair(device, folder, pair.outside), base_of(device, pair).files)
            start_from(device, pair, disk_base(store, device.sync.value.owed, folder))
    place.remember(pointed=None)
    place.adopted = True


def reattach(device: Device, store: Store, place: Place, folder: str) -> None:
    """Make a detached place's bases ready for its return."""
    forget(device, [drain_pair(device, folder, native) for native in place.natives])
    for native in place.natives:
        pair = native_pair(device, place, native, folder)
        # Its folder has left the store, by a purge or by hand. Whatever is there now has one origin with our copy.
        if folder not in store.snapshot.folders:
            start_from(device, pair, common_parts(device.scan(folder).files, device.disk.scan(native).files))
        elif has_base(device, pair) and not base_of(device, pair).files:
            ours, there = device.disk.scan(native).files, store.files(folder)
            start_from_what_was_sent(device, pair, {path: blob for path, blob in ours.items() if path in there})
    place.remember(detached=False)


def may_withdraw(store: Store, survey: Survey, sent: str | None) -> bool:
    """Whether `withdraw` has anything to do."""
    return bool(_unsent_and_kept_out(store, survey, sent))


def withdraw(device: Device, store: Store, survey: Survey, last_sent: Callable[[], str | None]) -> None:
    """Take back what this device has committed, since the last commit to leave, of the projects that are kept out.

    Their native folders have it. Where there is none, or a detach is blocked, it stays on disk, uncommitted.
    The next push sends the unsent commits as one.
    """
    if not (survey.scope.shared or any(place.is_private for place in survey.places)):
        return
    sent = last_sent()
    for folder, (key, users) in _unsent_and_kept_out(store, survey, sent).items():
        device.sync.update(withdrawn=True)
        target = reverted(store, store.meta.group(key), store.commits.snapshot(sent))
        committed, left = store.files(folder), store.trees.files(target, folder)
        if not users or any(place.blocked for place in users):
            untouched = {folder: {path: left.get(path) for path in differing(committed, left)}}
            publish(device, store, target, "withdraw", staged=untouched)
            continue
        if committed != left:  # What the store gives up is no edit for the native folders to follow.
            for pair in (pair for place in users for pair in _detached_pairs(device, place, folder)):
                given = base_of(device, pair).files
                # A place that left the folder earlier has an older base, which holds where nothing is given up.
                older = {path: given[path] for path in given.keys() & left.keys() if left[path] == committed.get(path)}
                start_from(device, pair, left if given == committed else {**common_parts(left, given), **older})
        publish(device, store, target, "withdraw")


def _unsent_and_kept_out(store: Store, survey: Survey, sent: str | None) -> dict[str, tuple[str, list[Place]]]:
    """Each folder that may not be sent and to which an unsent commit adds, with a key of it and its places here."""
    private = [place for place in survey.places if place.is_private]
    if not (private or survey.scope.shared) or store.head is None or store.head == sent:
        return {}
    meta, before = store.meta, store.commits.snapshot(sent)
    in_use = {meta.folder(p.key) for p in survey.places if p.key and p.exists and not p.is_private}
    kept_out: dict[str, tuple[str, list[Place]]] = {}
    for place in private:
        key = place.key or own_key(place.natural, meta)
        # If local/ was lost, only its record in an unsent commit says that it was ever adopted.
        was_adopted = place.key or (fold(key) in meta.keys and fold(key) not in store.meta_of(before).keys)
        if was_adopted and meta.folder(key) not in in_use:
            kept_out.setdefault(meta.folder(key), (key, []))[1].append(place)
    unsent = store.commits.since(store.head, [sent])
    for folder in {name for c in unsent for name in before.changed_folders(store.commits.snapshot(c.id))}:
        if folder not in kept_out and (other := meta.key_of(folder)) and survey.is_ruled_out(folder):
            kept_out[folder] = (other, [])  # It was edited in the Brain, or came from a container's spare copy.
    return {f: found for f, found in kept_out.items() if any(_adds_to(store.commits, c, f, found[0]) for c in unsent)}


def _adds_to(commits: Commits, commit: Commit, folder: str, key: str) -> bool:
    def version(id: str) -> tuple[object, object, object]:
        snapshot = commits.snapshot(id)
        own_setup = {name: tree for name, tree in snapshot.folders.items() if is_below(name, setup_of(folder))}
        return snapshot.folders.get(folder), own_setup, commits.trees.files(snapshot, META).get(folder_record(key))

    before = [version(parent) for parent in commit.parents]
    return any(part and all(part != old[n] for old in before) for n, part in enumerate(version(commit.id)))


def reverted(store: Store, keys: Collection[str], to: Snapshot) -> Snapshot:
    """What is committed, with some folded keys' folders and records as in another snapshot."""
    snapshot = with_records(store.trees, store.snapshot, store.meta.reverted(keys, store.meta_of(to)))
    # A folder that is gone was deleted on purpose, unless a link moved it.
    gone = {folder_of(key) for key in keys if store.meta.folder(key) not in snapshot.folders}
    folders = set(map(folder_of, keys))
    folders |= {folder for folder in snapshot.folders if project_folder(folder) in folders}
    return store.trees.with_files(snapshot, {folder: store.trees.files(to, folder) for folder in folders - gone})
