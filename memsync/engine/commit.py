"""Scan, index, commit."""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from memsync.disk import atomic
from memsync.disk.names import is_accepted
from memsync.disk.scan import Scan
from memsync.engine.checkout import advance, owed
from memsync.engine.findings import change, plural, quote
from memsync.engine.guard import Staging, stage, vanished_files
from memsync.engine.messages import message
from memsync.engine.session import Session
from memsync.errors import describe
from memsync.keys.meta import Records
from memsync.notes.blob import INDEX, Blob, Files, differing, is_note, overlay
from memsync.reports import Problem
from memsync.store.layout import with_marker, with_records
from memsync.store.trees import GLOBAL, PROJECTS, Snapshot, holds_notes, join


class Consent(NamedTuple):
    """What the person has said may pass the guards. `secrets` are paths in the store."""

    deletes: bool = False
    secrets: Collection[str] = ()


def store_folders(session: Session) -> list[str]:
    """Every folder of notes, on disk or committed, that no link has vacated."""
    names = atomic.names_in(session.layout.in_store(PROJECTS))
    folders = set(filter(holds_notes, session.snapshot.folders))
    for name in names:
        folder = f"{PROJECTS}/{name}"
        if folder not in folders and is_accepted(name) and os.path.isdir(session.layout.in_store(folder)):
            folders.add(folder)
    return sorted({GLOBAL, *folders, *session.touched} - session.meta.vacated().keys())


def commit(
    session: Session,
    folders: Iterable[str],
    consent: Consent | None = None,
    *,
    records: Records | None = None,
) -> bool:
    """Commit what changed in some folders, with any records of `meta/`. Returns whether `HEAD` moved."""
    snapshot, folders = session.snapshot, sorted(set(folders) - session.meta.vacated().keys())
    staged: dict[str, Mapping[str, Blob | None]] = {}
    for done, folder in enumerate(folders):
        session.progress("Scanning", done, len(folders))
        try:
            if taken := _take(session, folder, consent or Consent()):
                snapshot = session.store.trees.with_files(snapshot, {folder: taken[1]})
                staged[folder] = taken[0]
        except OSError as error:
            problem = Problem("unreadable", session.shown(folder), describe(error), "Run `memsync sync` again.")
            session.findings.problems_of(("held", folder), [problem])
    if session.store.marker(snapshot) is None:
        snapshot = with_marker(session.store.trees, snapshot, {})
    verb = "update" if staged else "record projects"
    waiting = session.state.get("overlaps", [])
    named = {join(folder, path) for folder, changes in staged.items() for path in changes}.intersection(waiting)
    moved = publish(session, with_records(session.store.trees, snapshot, records or {}), verb, named, staged)
    session.state.set(overlaps=[path for path in waiting if path not in named])
    session.touched.difference_update(folders, session.meta.vacated())
    return moved


def publish(
    session: Session,
    snapshot: Snapshot,
    verb: str,
    overlaps: Collection[str] = (),
    staged: Mapping[str, Mapping[str, Blob | None]] | None = None,
) -> bool:
    """Commit a snapshot and check it out, moving whatever its links vacate. Returns whether `HEAD` moved."""
    trees = session.store.trees
    vacated = session.store.meta(snapshot).vacated()
    if not vacated.keys().isdisjoint(snapshot.folders):
        from memsync.store.merge import relocate

        snapshot, more = relocate(trees, snapshot, vacated)
        overlaps = [*overlaps, *more]
    if snapshot == session.snapshot:
        if staged and session.head:  # An edit that the index undoes: a generated line was removed.
            advance(session, session.head, staged)
        return False
    target = session.create_commit(snapshot, [session.head], message(session, verb, snapshot, overlaps))
    changes = {path: change(path, old, new) for path, old, new in trees.changes(session.snapshot, snapshot)}
    advance(session, target, staged)
    session.findings.committed.update(changes)
    session.findings.overlaps.update(overlaps)
    return True


def _take(session: Session, folder: str, consent: Consent) -> tuple[Mapping[str, Blob | None], Files] | None:
    """A folder's staged changes and its files to commit, unless there is nothing to do."""
    scan, tree = session.scan(session.layout.in_store(folder)), session.snapshot.folders.get(folder)
    if (scan.missing and tree is None) or (folder in session.detached and not scan.missing):
        return None
    stamp, behind = scan.stamp, owed(session).get(folder, {})
    held = session.state.get("held_deletions", {})
    if stamp and not behind and folder not in held and session.cache.get("settled", folder) == (stamp, tree):
        return None
    from memsync.notes.index import reconcile_index

    for leftover in scan.leftovers if session.writable else ():
        atomic.remove(leftover)
    committed = session.files(folder)
    staging = stage(
        committed,
        scan.files,
        unknown=lambda path: path in behind or scan.hidden(path),
        held_before=held.get(folder, ()),
        allow_deletes=consent.deletes,
        allowed=[path[len(folder) + 1 :] for path in consent.secrets if path.startswith(f"{folder}/")],
    )
    session.state.set(held_deletions={f: v for f, v in {**held, folder: staging.vanished}.items() if v})
    session.findings.problems_of(("held", folder), _holds(session, folder, scan, staging))
    files = reconcile_index(overlay(committed, staging.changes), [committed, *_before_git(session, folder)])
    if INDEX in staging.changes and not consent.deletes and INDEX in vanished_files(committed, scan.files):
        _say_index_vanished(session, folder)
    if staging.changes or files != committed:
        return staging.changes, files
    if stamp and not (scan.unread or scan.leftovers) and not differing(committed, scan.files):
        session.cache.put("settled", folder, (stamp, tree))
    return None


def _say_index_vanished(session: Session, folder: str) -> None:
    from memsync.notes.index import has_authored_text

    if session.head and has_authored_text(session.files(folder)):
        shown, cause = session.shown(join(folder, INDEX)), "it was deleted or emptied, so only generated entries remain"
        remedy = f"To bring its text back, run `memsync restore {quote(shown)} --from {session.head[:10]}`."
        session.findings.notice(Problem("deleted", shown, cause, remedy))


def _before_git(session: Session, folder: str) -> list[Files]:
    """The folder before the latest commits made with plain git, which did not look after the index."""
    commits = session.store.commits
    if session.head is None or commits[session.head].ours:
        return []
    last = next((commit for commit in commits.walk(session.head) if commit.ours), None)
    return [commits.trees.files(commits.snapshot(last.id), folder)] if last else []


def _holds(session: Session, folder: str, scan: Scan, staging: Staging) -> list[Problem]:
    from memsync.notes.secrets import blank_secrets

    problems = []
    for path, reason in scan.unread.items():
        remedy = "It stays on this device only. Change that or move it away, then run `memsync sync`."
        problems.append(Problem("held", session.shown(join(folder, path)), f"held: {reason}", remedy))
    for path, secret in staging.secrets.items():
        shown = blank_secrets(session.shown(join(folder, path)))
        remedy = f"Take it out, or run `memsync allow {quote(shown)}`."
        problems.append(Problem("secret", shown, f"held: line {secret.line} looks like {secret.kind}", remedy))
    if staging.vanished:
        notes = sum(map(is_note, staging.vanished))
        count = plural(notes, "note") if notes else plural(len(staging.vanished), "file")
        remedy = "Run `memsync restore` to undo that, or `memsync sync --allow-deletes` to delete everywhere."
        problems.append(Problem("deletions", session.shown(folder), f"held: {count} vanished at once", remedy))
    return problems
