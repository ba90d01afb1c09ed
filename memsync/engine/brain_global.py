"""The Brain's `global/`, which syncs both ways with the store's and is not adapted."""

from memsync.disk import atomic
from memsync.disk.reconcile import Merge
from memsync.disk.scan import Scan
from memsync.engine.brain_place import Brain
from memsync.engine.commit import Consent
from memsync.engine.findings import plural
from memsync.engine.guard import is_mass_deletion, vanished_files
from memsync.notes.blob import INDEX_FILES, Blob, Files, differing, overlay
from memsync.notes.folder import index_keeping_base, merge_again, merge_folder
from memsync.reports import Problem
from memsync.store.trees import GLOBAL, join


def sweep(brain: Brain, consent: Consent) -> None:
    """Merge what changed there into the store's folder, where the commit's guards see it like any other edit."""
    session = brain.session
    session.findings.problems_of("brain global", [])
    if not (session.writable or brain.is_claimed):
        return
    scan = session.scan(brain.locate(GLOBAL))
    if scan.missing:
        if brain.base.exists():
            cause = "it vanished. Nothing was deleted, and a sync puts its notes back"
            session.findings.problems_of("brain global", [Problem("brain", brain.shown(GLOBAL), cause)])
            brain.base.forget()
        return
    if scan.stamp and session.cache.get("brain", "swept") == _stamp(brain, scan):
        return
    old, new = _sides(brain, scan)
    if interrupted := brain.base.proposed(scan.files):
        old, _ = _take(brain, old, interrupted, merge_again)
    held = [] if consent.deletes else _held_deletions(brain, old, new)
    brain.state.set(held=held)
    if held:
        new = overlay(new, {path: old.get(path) for path in (*held, *INDEX_FILES)})
    left = _take(brain, old, new)[1] if new != old else {}
    problems = _problems(brain, {**left, **scan.unread}, "not copied to the store")
    if held:
        cause = f"held: {plural(len(held), 'file')} vanished at once"
        remedy = "Run `memsync brain` to put them back, or `memsync sync --allow-deletes` to delete everywhere."
        problems.append(Problem("deletions", brain.shown(GLOBAL), cause, remedy))
    session.findings.problems_of("brain global", problems)
    session.cache.put("brain", "swept", None if problems else _stamp(brain, scan))


def _stamp(brain: Brain, scan: Scan) -> object:
    return scan.stamp, brain.base.stamp(), brain.state.get("claim")


def _take(brain: Brain, old: Files, new: Files, merge: Merge = merge_folder) -> tuple[dict[str, Blob], dict[str, str]]:
    """Merge a change into the store. Returns the new base, and why any path could not be written."""
    session = brain.session
    committed, in_store = session.files(GLOBAL), session.scan(session.layout.in_store(GLOBAL)).files
    # A refresh that was killed has written these and not said so. They are no edit to merge with a later one.
    given = {p: blob for p, blob in new.items() if blob == committed.get(p) and in_store.get(p) != old.get(p)}
    brain.base.propose(new)
    left = session.change_folder(GLOBAL, {**old, **given}, new, merge=merge)
    taken = overlay(new, {path: old.get(path) for path in left})
    if left:
        brain.base.propose(taken)
    brain.base.confirm()
    return taken, left


def _sides(brain: Brain, scan: Scan) -> tuple[dict[str, Blob], dict[str, Blob]]:
    """The folder's base and its files, among which one that cannot be read is unchanged."""
    old = brain.base.load(scan.files)
    return old, {**scan.files, **{path: blob for path, blob in old.items() if scan.hidden(path)}}


def _held_deletions(brain: Brain, old: Files, new: Files) -> list[str]:
    """Deletions that were held stay held, or one new note would release a wiped folder's."""
    vanished, held_before = vanished_files(old, new), brain.state.get("held", [])
    return vanished if is_mass_deletion(old, new) or not set(held_before).isdisjoint(vanished) else []


def put_back(brain: Brain) -> None:
    """Count the held deletions as taken, though the store keeps the notes: the refresh then writes them again."""
    old, new = _sides(brain, brain.session.scan(brain.locate(GLOBAL)))
    if held := _held_deletions(brain, old, new):
        brain.base.save(overlay(index_keeping_base(old, new), {path: new.get(path) for path in held}))
    brain.session.cache.put("brain", "given", None)


def refresh(brain: Brain) -> None:
    """Merge what is committed into the Brain's folder."""
    session, folder = brain.session, brain.locate(GLOBAL)
    scan, tree = session.scan(folder), session.snapshot.folders.get(GLOBAL)
    if scan.stamp and session.cache.get("brain", "given") == (_stamp(brain, scan), tree):
        return
    atomic.make_folder(folder)
    old, committed = brain.base.load(scan.files), session.files(GLOBAL)
    # What the store holds back may have been typed here, so the committed version must not replace it.
    waiting = differing(committed, session.scan(session.layout.in_store(GLOBAL)).files)
    new = overlay(committed, {path: old[path] for path in waiting if path in old})
    new = overlay(new, {path: None for path in waiting if path not in old and path in scan.files})
    # What arrives may lift a hold, and must not leave a wiped index.
    base = index_keeping_base(old, scan.files) if brain.state.get("held") and new != old else old
    left = session.reconcile(folder, base, new).behind
    if (given := overlay(new, {path: old.get(path) for path in left})) != old:
        brain.base.save(given)
    unwritten = {path: reason for path, reason in left.items() if not scan.hidden(path)}  # The sweep named the rest.
    session.findings.problems_of("brain global written", _problems(brain, unwritten, "not copied from the store"))
    session.cache.put("brain", "given", None if left or waiting else (_stamp(brain, scan), tree))


def _problems(brain: Brain, reasons: dict[str, str], what: str) -> list[Problem]:
    remedy = "Nothing was deleted. Put that right, then run `memsync sync`."
    return [Problem("brain", brain.shown(join(GLOBAL, p)), f"{what}: {why}", remedy) for p, why in reasons.items()]
