"""Adoption: key, copy, commit, exclude, pointer, and only then retire."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from memsync.config import is_within
from memsync.disk import atomic
from memsync.engine import pointers
from memsync.engine.bases import Base
from memsync.engine.commit import Consent, commit, publish
from memsync.engine.findings import quote
from memsync.engine.places import Place, attached
from memsync.engine.session import Session
from memsync.engine.survey import Survey
from memsync.engine.sweep import fill_native, first_copies, native_folders, retire, sweep
from memsync.errors import describe
from memsync.keys.matching import Checkout, assign_keys, automatic_links, unmatched
from memsync.keys.meta import Records
from memsync.keys.names import fold
from memsync.notes.folder import common_parts, sweep_base
from memsync.reports import Problem
from memsync.store.layout import with_records
from memsync.store.trees import META


@contextmanager
def holding_back_only(session: Session, place: Place) -> Iterator[None]:
    """Turn one project's failure into a problem, so that the others go on."""
    try:
        yield
    except (OSError, ValueError) as error:
        subject = getattr(error, "filename", None) or place.pointer.file
        cause = describe(error) if isinstance(error, OSError) else str(error)
        remedy = "Put that right, then run `memsync sync`."
        session.findings.problem(Problem("project", session.layout.shorten(str(subject)), cause, remedy))
        place.blocked = True


class Adoption:
    """Brings the places of a survey into the store, and keeps them there."""

    def __init__(self, session: Session, survey: Survey, consent: Consent, *, take_over: bool = False) -> None:
        self.session, self.survey, self._consent, self._take_over = session, survey, consent, take_over
        # For each source folder and recipient swept in this round, whether all of it is in the store.
        self._swept: dict[tuple[str, str], bool] = {}

    def _has_memory(self, place: Place) -> bool:
        scans = map(self.session.scan, place.natives)
        return any(scan.paths or scan.unread for scan in scans)

    def _is_new(self, place: Place) -> bool:
        """Whether a place is to be adopted, even if the store does not have its project yet."""
        if place.key or place.excluded or (place.tainted and not place.points_at):
            return False
        own_pointer = place.wanted or place.is_checkout or place.pointer.target
        return bool(place.exists and own_pointer) or self._has_memory(place)

    def has_newcomers(self) -> bool:
        """Whether a key is about to be chosen, for which the remote should be heard first."""
        return any(map(self._is_new, self.survey.places))

    def _assign_keys(self) -> None:
        session, survey = self.session, self.survey
        survey.find_checkouts()
        for place in survey.places:
            if place.key is None:
                survey.recognise(place)
        new = [
            place
            for place in survey.places
            if self._is_new(place)
            or (place.exists and not (place.key or place.excluded or place.tainted) and self._in_store(place))
        ]
        if new:
            present = [Checkout(key, place.origin) for place, key in attached(survey.places) if place.exists]
            keys = assign_keys([place.natural for place in new], present, session.meta, session.device)
            for place, key in zip(new, keys, strict=True):
                place.key = key
                if place.origin and fold(key) != fold(place.natural.key) and fold(key) in session.meta.keys:
                    remedy = f"If that is wrong, run `memsync unlink {quote(place.id)}`."
                    session.findings.notice(Problem("matched", place.id, f"by its origin, it is {key}", remedy))
                elif twins := unmatched(Checkout(key, place.origin), session.meta, session.device):
                    cause = f"it has its own memory, though its origin is also that of {' and '.join(twins)}"
                    remedy = f"To share theirs, run `memsync link {quote(place.id)} {quote(twins[0])}`."
                    session.findings.notice(Problem("unmatched", place.id, cause, remedy))
                if place.points_at and place.points_at != session.meta.folder(key):  # A folder with no record.
                    place.imports, place.pointed = [session.shown(place.points_at)], place.points_at
        survey.save()

    def _in_store(self, place: Place) -> bool:
        session = self.session
        foreign = pointers.foreign_pointer(session, place)
        return fold(place.natural.key) in session.meta.keys or bool(foreign and self._take_over)

    def _recipients(self, native: str) -> list[Place]:
        """Of the places that share a native folder, those that may still be writing to it."""
        owners = self.survey.owners[native]
        if len(owners) == 1:
            return owners
        return [o for o in owners if not o.points_at or Base(self.session, native, o.recipient).exists()] or owners

    def sweep(self) -> None:
        """Merge into the store whatever was written to a folder that it has replaced."""
        session, meta = self.session, self.session.meta
        vacated = {old: owner for old, owner in meta.vacated().items() if old not in session.detached}
        jobs = [(session.layout.in_store(old), "", owner) for old, owner in vacated.items()]
        jobs = [job for job in jobs if os.path.isdir(job[0])]
        for place, key in attached(self.survey.places):
            if place.detached:
                self._reattach(place, meta.folder(key))
            if self._take_over and (foreign := pointers.foreign_pointer(session, place)) and foreign.target:
                place.imports = sorted({*place.imports, session.layout.shorten(foreign.target)})
            natives = [native for native in place.natives if place in self._recipients(native)]
            for source in (*natives, *map(session.layout.expand, place.imports)):
                if not is_within(session.layout.store, os.path.realpath(source)):
                    jobs.append((source, place.recipient, meta.folder(key)))
        jobs = [job for job in jobs if job[:2] not in self._swept]
        first_copies(session, jobs)
        for done, (source, recipient, folder) in enumerate(jobs):
            session.progress("Copying", done, len(jobs))
            itself = os.path.realpath(source) == session.layout.in_store(folder)
            self._swept[source, recipient] = itself or sweep(session, source, recipient, folder)
            if len(owners := self.survey.owners.get(source, ())) > 1 and any(not o.points_at for o in owners):
                cause = f"{' and '.join(o.id for o in owners)} shared it, so each has its own copy of the notes"
                session.findings.notice(Problem("shared-native", session.layout.shorten(source), cause))

    def _reattach(self, place: Place, folder: str) -> None:
        """What was deleted from the store while a project was detached is new to it again."""
        stored = self.session.scan(self.session.layout.in_store(folder)).files
        for native in place.natives:
            base, files = Base(self.session, native, place.recipient), self.session.scan(native).files
            # A base goes when history or local state is lost, but the two copies still have one origin.
            shared = base.load(files) if base.exists() else common_parts(stored, files)
            base.save({path: blob for path, blob in shared.items() if path in stored})
        place.detached = False

    def records(self) -> Records:
        """What `meta/` lacks about this device's projects."""
        session = self.session
        checkouts = [(key, place.origin) for place, key in attached(self.survey.places) if self._is_named(place, key)]
        return session.meta.with_checkouts(session.device, session.machine.name, checkouts)

    def _is_named(self, place: Place, key: str) -> bool:
        """A conversation can start anywhere, so a plain directory's name is not sent until it has memory."""
        session, meta = self.session, self.session.meta
        if session.detached and meta.folder(key) in session.detached:
            return False
        if place.is_checkout or fold(key) in meta.keys or len(meta.group(key)) > 1:
            return True
        return bool(session.scan(session.layout.in_store(meta.folder(key))).files)

    def settle(self) -> None:
        """Adopt what is new, and bring every pointer and native folder into line with `HEAD`."""
        session = self.session
        self._assign_keys()
        self.sweep()
        commit(session, session.touched, self._consent, records=self.records())
        tree = session.snapshot.folders.get(META)
        if links := session.cache.memo("meta", "links", tree, lambda: automatic_links(session.meta)):
            publish(session, with_records(session.store.trees, session.snapshot, links), "link")
            self.sweep()
        with atomic.batch(sum(not place.points_at for place, _ in attached(self.survey.places) if place.natives)):
            self.point(self.survey.places)
        with atomic.batch(len(self.survey.owners) if any(place.adopted for place in self.survey.places) else 0):
            self._retire()
        self.survey.save()
        if session.touched:
            commit(session, session.touched, self._consent)

    def point(self, places: Iterable[Place]) -> None:
        """Give each of some places the pointer that it should have, or report why not."""
        session = self.session
        for place, key in attached(places):
            if not place.exists:
                continue
            folder, problem = session.meta.folder(key), None
            place.blocked = False
            with holding_back_only(session, place):
                if place.points_at != folder and not pointers.takes_no_pointer(place):
                    problem = pointers.obstacle(session, self.survey, place)
                    if place.tainted and not place.points_at:
                        problem = pointers.shared_with_ignored(session, place, place.tainted)
                    place.blocked = bool(problem) or not (place.points_at or self._is_swept(place))
                    if not place.blocked:
                        self.bring_uncommitted(place.points_at, folder)
                        pointers.write_pointer(session, place, folder)
                elif place.points_at and place.is_checkout != place.was_checkout:
                    pointers.exclude(session, place)
                # Where the pointer has stopped working, or never can, the native folder must have the notes.
                if not place.tainted and (place.pointed if place.blocked else pointers.needs_native(session, place)):
                    for native in native_folders(session, place):
                        fill_native(session, place, folder, native)
            session.findings.problems_of(("pointer", place.id), [problem] if problem else [])
        for place in self.survey.places:
            if place.tainted and place.exists and not (place.excluded or place.key):
                session.findings.problem(pointers.shared_with_ignored(session, place, place.tainted))

    def bring_uncommitted(self, old: str | None, folder: str) -> None:
        """A project that leaves a folder which lives on takes along what is held there."""
        session = self.session
        if old and old not in session.meta.vacated():
            committed, disk = session.files(old), session.scan(session.layout.in_store(old)).files
            session.change_folder(folder, sweep_base(committed, disk), disk)

    def _is_swept(self, place: Place) -> bool:
        sources = (*place.natives, *map(self.session.layout.expand, place.imports))
        return all(self._swept.get((source, place.recipient), True) for source in sources)

    def _has_moved_on(self, place: Place) -> bool:
        """Whether every conversation in a place now uses its folder in the store."""
        arrived = place.key is not None and place.points_at == self.session.meta.folder(place.key)
        return arrived and self._is_swept(place) and self.survey.natives.is_quiet(place.directory)

    def _retire(self) -> None:
        session, survey, meta = self.session, self.survey, self.session.meta
        for native, owners in list(survey.owners.items()):
            if not all(self._has_moved_on(o) and not pointers.needs_native(session, o) for o in owners):
                continue
            if os.path.islink(native) and not self._take_over:
                cause = "it is a link that something else made, so it stays and its notes are copied in"
                remedy = "Run `memsync migrate --take-over` to remove the link."
                if any(owner.adopted for owner in owners):
                    session.findings.notice(Problem("linked-native", session.layout.shorten(native), cause, remedy))
                continue
            with holding_back_only(session, owners[0]):
                takers = attached(owner for owner in owners if (native, owner.recipient) in self._swept)
                retire(session, native, [(owner.recipient, meta.folder(key)) for owner, key in takers])
                for owner in survey.owners.pop(native):
                    owner.natives.remove(native)
        for place in survey.places:
            if place.imports and self._has_moved_on(place):
                place.imports = []
        for old, folder in meta.vacated().items():
            source = session.layout.in_store(old)
            if self._swept.get((source, "")) and os.path.isdir(source):
                users = [p for p in survey.places if p.exists and p.key and meta.folder(p.key) == folder]
                if all(p.points_at != old and survey.natives.is_quiet(p.directory) for p in users):
                    with suppress(OSError):  # It is swept like a native folder until it can be moved.
                        retire(session, source, [("", folder)])
