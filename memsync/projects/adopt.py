"""Adoption: key, copy, commit, exclude, pointer, and only then retire."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from memsync.claude.paths import native_folder
from memsync.config import is_within
from memsync.device.activity import conversation_mark, current_claude_dir
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.history.checkout import vacated_pair
from memsync.history.commit import Consent, commit, publish
from memsync.history.devices import with_own_record
from memsync.keys.matching import Checkout, assign_keys, automatic_links, unmatched
from memsync.keys.meta import Records
from memsync.keys.names import fold
from memsync.keys.origins import redact
from memsync.notes.folder import sweep_base
from memsync.pairs.base import BaseFile
from memsync.pairs.keeping import take_in
from memsync.pairs.pair import Outward, Pair
from memsync.projects import evidence, pointers
from memsync.projects.detach import detach_excluded, reattach
from memsync.projects.folders import fill_native, native_folders, native_pair, report, retire
from memsync.projects.guest import kept_pointer, key_to_take
from memsync.projects.heeding import unrecorded_rules
from memsync.projects.places import Place, attached
from memsync.projects.pointers import holding_back_only
from memsync.projects.rulebook import erasure_file
from memsync.projects.survey import Survey
from memsync.projects.withdraw import withdraw
from memsync.reports import Problem
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import META
from memsync.wording import quote

if TYPE_CHECKING:
    from memsync.projects.volume import Volume


class Projects:
    """Brings the places of a survey into the store, and keeps them there."""

    def __init__(
        self, device: Device, store: Store, survey: Survey, consent: Consent, *, take_over: bool = False
    ) -> None:
        self.device, self.store, self.survey, self._take_over = device, store, survey, take_over
        self.consent = consent._replace(closed=survey.closed)
        # For each pair taken in during this round, by its outside and id, whether all of it is in the store.
        self._swept: dict[tuple[str, str], bool] = {}
        self._volume: Volume | None = None
        if device.config.ephemeral:
            from memsync.projects import volume

            self._volume = volume.Volume(device, store, lambda: self.consent.closed)

    def take_in(self) -> None:
        """Detach what is kept off the store, and sweep the folders of the rest."""
        self._heed_rules()
        detach_excluded(self.device, self.store, self.survey)
        self._sweep()

    def _heed_rules(self) -> bool:
        """Record what the rules lack, and survey again until that is by the rules in `HEAD`. Says whether it had to."""
        device, store, first = self.device, self.store, self.survey
        while True:
            if not self.survey.is_current():
                self.survey = self.survey.again()
                self.consent = self.consent._replace(closed=self.survey.closed)
            records = unrecorded_rules(store, self.survey)
            if not (
                records and publish(device, store, with_records(store.trees, store.snapshot, records), "set rules")
            ):
                return self.survey is not first

    def commit(self, folders: Iterable[str]) -> None:
        """Commit some folders, with what `meta/` lacks about this device's projects."""
        commit(self.device, self.store, folders, self.consent, self._records())

    def commit_touched(self) -> None:
        """Commit the folders that this run has changed since its last commit, if there are any."""
        if self.device.touched:
            self.commit(self.device.touched)

    def adopt(self) -> None:
        """Adopt what is new, and bring every pointer into line with `HEAD`."""
        device, store = self.device, self.store
        if self._heed_rules():  # They have just been fetched, so what has been sent is known.
            detach_excluded(device, store, self.survey)
            withdraw(device, store, self.survey, lambda: device.sync.value.synced)
        survey = self.survey
        self._assign_keys()
        self._sweep()
        if self._volume:
            self._volume.take_in()
        if device.touched or self._records():
            self.commit(device.touched)
        if links := device.cache.memo(
            "meta", "links", store.snapshot.folders.get(META), lambda: automatic_links(store.meta)
        ):
            publish(device, store, with_records(store.trees, store.snapshot, links), "link")
            self._sweep()
        with atomic.batch(sum(not place.points_at for place, _ in attached(survey.places) if place.natives)):
            self.point(survey.places)
        self._announce()
        with atomic.batch(len(survey.owners) if any(place.adopted for place in survey.places) else 0):
            self._retire()
        self._clear_away()
        survey.save()
        self.commit_touched()

    def give_out(self) -> None:
        """Put the notes in the native folder of each project whose conversations may load that."""
        device = self.device
        for place, key in attached(self.survey.places):
            natives = native_folders(device.claude_dirs, place) if place.uses_native else []
            if place is self.survey.starting and place.points_at:
                natives.append(native_folder(current_claude_dir(device.machine), place.directory))
            folder = self.store.meta.folder(key)
            if vacated := kept_pointer(device, self.store.meta, place):
                pair = vacated_pair(device, vacated, folder)._replace(outward=Outward.MERGE)
                with holding_back_only(device, place):
                    fill_native(device, self.store, pair, folder)
            for native in {os.path.realpath(path): path for path in reversed(natives)}.values():
                if not (place.tainted or is_within(os.path.realpath(native), device.layout.store)):
                    with holding_back_only(device, place):
                        fill_native(device, self.store, native_pair(device, place, native, folder), folder)
        if self._volume:
            self._volume.give_out()

    def _announce(self) -> None:
        """Nobody sees an unattended round adopt a project, so the next conversation's start tells of it."""
        device = self.device
        if device.machine.unattended and device.config.remote and not device.config.ephemeral:
            for place, key in attached(self.survey.places):
                if place.adopted and fold(key) not in self.survey.sent.keys:
                    cause = f"its memory now syncs to {redact(device.config.remote)}"
                    remedy = f"To stop that, run `memsync ignore {quote(place.id)}`."
                    device.findings.notice(Problem("now-syncs", place.id, cause, remedy))

    def is_purging(self) -> bool:
        """Whether a purge that was asked for on this device has still to rewrite history."""
        return bool(self.survey.scope.book.given.purging)

    def is_erasing(self) -> bool:
        """Whether a purge has left something to remove from this device."""
        return self.survey.scope.has_purges and bool(erasure_file(self.device).value.folders)

    def has_newcomers(self) -> bool:
        """Whether a key is about to be chosen, for which the remote should be heard first."""
        return any(map(self._is_new, self.survey.places))

    def _is_new(self, place: Place) -> bool:
        """Whether a place is to be adopted, even if the store does not have its project yet."""
        if place.key or place.excluded or (place.tainted and not place.points_at):
            return False
        if place.exists and (place.wanted or place.seen.is_checkout or place.seen.pointer.target):
            return True
        return any(scan.paths or scan.unread for scan in map(self.device.disk.scan, place.natives))

    def _is_expected(self, place: Place) -> bool:
        """Whether a place with no memory here has some in the store, or in a folder that is being taken over."""
        if not place.exists or place.key or place.excluded or place.tainted:
            return False
        is_taken_over = self._take_over and pointers.foreign_pointer(self.device, place)
        return fold(place.natural.key) in self.store.meta.keys or bool(is_taken_over)

    def _assign_keys(self) -> None:
        device, survey, meta = self.device, self.survey, self.store.meta
        survey.find_checkouts()
        for place in survey.places:
            if place.key is None:
                survey.recognise(place)
        if new := [place for place in survey.places if self._is_new(place) or self._is_expected(place)]:
            present = [Checkout(key, place.seen.origin) for place, key in attached(survey.places) if place.exists]
            keys = assign_keys([place.natural for place in new], present, meta, device.id)
            for place, proposed in zip(new, keys, strict=True):
                if not (key := key_to_take(device, meta, place, proposed)):
                    continue
                place.remember(key=key)
                self._say_how_matched(place, key)
                if place.points_at and place.points_at != meta.folder(key):  # A folder with no record.
                    place.remember(imports=(device.shown(place.points_at),), pointed=place.points_at)
        survey.save()

    def _say_how_matched(self, place: Place, key: str) -> None:
        meta, findings = self.store.meta, self.device.findings
        if place.seen.origin and fold(key) != fold(place.natural.key) and fold(key) in meta.keys:
            remedy = f"If that is wrong, run `memsync unlink {quote(place.id)}`."
            findings.notice(Problem("matched", place.id, f"by its origin, it is {key}", remedy))
        elif twins := unmatched(Checkout(key, place.seen.origin), meta, self.device.id):
            cause = f"it has its own memory, though its origin is also that of {' and '.join(twins)}"
            remedy = f"To share theirs, run `memsync link {quote(place.id)} {quote(twins[0])}`."
            findings.notice(Problem("unmatched", place.id, cause, remedy))

    def _pair(self, place: Place, source: str) -> Pair:
        return native_pair(self.device, place, source, self.store.meta.folder(place.key or place.natural.key))

    def _sources(self, place: Place) -> list[str]:
        return [*place.natives, *map(self.device.layout.expand, place.kept.imports)]

    def _may_be_writing(self, place: Place, source: str) -> bool:
        """Of the places that share a native folder, one that has moved on takes nothing more from it."""
        owners = self.survey.owners.get(source, [])
        if len(owners) < 2:
            return True
        writers = [o for o in owners if not o.points_at or BaseFile(self.device, self._pair(o, source)).exists()]
        return place in writers or not writers

    def _pairs(self) -> list[Pair]:
        device, meta = self.device, self.store.meta
        vacated = [
            vacated_pair(device, old, new) for old, new in meta.vacated().items() if old not in self.survey.detached
        ]
        pairs = [pair for pair in vacated if os.path.isdir(pair.outside)]
        for place, key in attached(self.survey.places):
            if place.kept.detached:
                reattach(device, self.store, place, meta.folder(key))
            if self._take_over and (foreign := pointers.foreign_pointer(device, place)) and foreign.target:
                place.remember(imports=tuple(sorted({*place.kept.imports, device.layout.shorten(foreign.target)})))
            pairs += [
                self._pair(place, source) for source in self._sources(place) if self._may_be_writing(place, source)
            ]
        return pairs

    def _sweep(self) -> None:
        """Merge into the store whatever was written to a folder that it has replaced, once in a round."""
        device, pairs = self.device, []
        for pair in self._pairs():
            real = os.path.realpath(pair.outside)
            if real == pair.inside:
                self._swept[pair.outside, pair.id] = True
            elif (pair.outside, pair.id) not in self._swept and not is_within(device.layout.store, real):
                pairs.append(pair)
                if self._volume:
                    self._volume.find_base(pair)
        for pair, outcome in zip(pairs, take_in(device, pairs), strict=True):
            self._swept[pair.outside, pair.id] = not outcome.left
            report(device, pair.outside, outcome.left, "not copied to the store")
            owners = self.survey.owners.get(pair.outside, [])
            if len(owners) > 1 and any(not owner.points_at for owner in owners):
                cause = f"{' and '.join(owner.id for owner in owners)} shared it, so each has its own copy of the notes"
                device.findings.notice(Problem("shared-native", device.layout.shorten(pair.outside), cause))

    def _is_swept(self, place: Place) -> bool:
        return all(self._swept.get((source, self._pair(place, source).id), True) for source in self._sources(place))

    def _records(self) -> Records:
        checkouts = [
            (key, place.seen.origin) for place, key in attached(self.survey.places) if self._is_named(place, key)
        ]
        device, meta = self.device, self.store.meta
        return with_own_record(device, meta, meta.with_checkouts(device.recorded_id, device.machine.name, checkouts))

    def _is_named(self, place: Place, key: str) -> bool:
        """A conversation can start anywhere, so a plain directory's name is not sent until it has memory."""
        meta = self.store.meta
        if self.survey.detached and meta.folder(key) in self.survey.detached:
            return False
        if place.seen.is_checkout or fold(key) in meta.keys or len(meta.group(key)) > 1:
            return True
        return bool(self.device.scan(meta.folder(key)).files)

    def point(self, places: Iterable[Place]) -> None:
        """Give each of some places the pointer that it should have, or report why not."""
        device = self.device
        enclosed = evidence.enclosed_projects(device.layout, self.store, self.survey.places, self.survey.natives)
        for place, key in attached(places):
            if place.exists:
                place.blocked = False
                with holding_back_only(device, place):
                    problem = self._point(place, self.store.meta.folder(key), enclosed)
                    device.findings.problems_of(("pointer", place.id), [problem] if problem else [])
        for place in self.survey.places:
            if place.tainted and place.exists and not (place.excluded or place.key):
                device.findings.problem(pointers.shared_with_ignored(device, place, place.tainted))

    def _point(self, place: Place, folder: str, enclosed: dict[Place, str]) -> Problem | None:
        device, problem = self.device, None
        is_settled = place.points_at == folder or kept_pointer(device, self.store.meta, place)
        if not is_settled and not pointers.takes_no_pointer(place):
            problem = pointers.obstacle(device, self.survey, place)
            # Its pointer would hide the memory of a project inside it.
            would_cut_off = not place.points_at and place.directory in enclosed.values()
            place.blocked = bool(problem) or would_cut_off or not (place.points_at or self._is_swept(place))
            if not place.blocked:
                self.bring_uncommitted(place.points_at, folder)
                with holding_back_only(device, place):  # In a checkout that is read-only, the native folder serves.
                    pointers.write_pointer(device, place, folder)
        elif place.points_at and place.seen.is_checkout != place.kept.checkout:
            pointers.exclude(device, place)
        if place.blocked:  # Another tool's pointer leads away from the native folder too.
            place.uses_native = self._is_swept(place) and not (problem and problem.kind == "foreign-pointer")
        else:
            is_in_doubt = evidence.is_pointer_in_doubt(device, self.survey.natives, place)
            place.uses_native = is_in_doubt or pointers.needs_native(device.layout, place)
        if place in enclosed:
            place.blocked, problem = True, evidence.enclosure_problem(device.layout, place, enclosed[place])
        return problem

    def bring_uncommitted(self, old: str | None, folder: str) -> None:
        """A project that leaves a folder which lives on takes along what is held there."""
        if old and old not in self.store.meta.vacated():
            disk = self.device.scan(old).files
            self.device.change(folder, sweep_base(self.store.files(old), disk), disk)

    def _has_moved_on(self, place: Place) -> bool:
        """Whether every conversation in a place now uses its folder in the store."""
        has_arrived = place.key is not None and place.points_at == self.store.meta.folder(place.key)
        return has_arrived and self._is_swept(place) and self.survey.natives.is_quiet(place.directory)

    def _retire(self) -> None:
        device, survey, meta = self.device, self.survey, self.store.meta
        if self._volume and not self._volume.is_all_sent:  # A native folder may outlast `backups/`.
            return
        for native, owners in list(survey.owners.items()):
            if all(not owner.uses_native and self._has_moved_on(owner) for owner in owners):
                self._retire_native(native, owners)
        for place in survey.places:
            if place.kept.imports and self._has_moved_on(place):
                place.remember(imports=())
        for old, folder in meta.vacated().items():
            pair = vacated_pair(device, old, folder)
            if self._swept.get((pair.outside, pair.id)) and os.path.isdir(pair.outside):
                users = [p for p in survey.places if p.exists and p.key and meta.folder(p.key) == folder]
                if all(p.points_at != old and survey.natives.is_quiet(p.directory) for p in users):
                    with suppress(OSError):  # It is swept like a native folder until it can be moved.
                        device.disk.do(retire, device, pair.outside, [pair])

    def _retire_native(self, native: str, owners: list[Place]) -> None:
        device = self.device
        if os.path.islink(native) and not self._take_over:
            if any(owner.adopted for owner in owners):
                cause = "it is a link that something else made, so it stays and its notes are copied in"
                remedy = "Run `memsync migrate --take-over` to remove the link."
                device.findings.notice(Problem("linked-native", device.layout.shorten(native), cause, remedy))
            return
        with holding_back_only(device, owners[0]):
            pairs = [self._pair(owner, native) for owner, _ in attached(owners)]
            device.disk.do(retire, device, native, [pair for pair in pairs if (native, pair.id) in self._swept])
            for owner in self.survey.owners.pop(native):
                owner.natives.remove(native)

    def _clear_away(self) -> None:
        """Leave nothing of a directory that is gone and never had a note, as temporary ones are."""
        device, store = self.device, self.store
        in_use = {place.points_at for place in self.survey.places if place.exists}
        for place, key in attached(self.survey.places):
            if place.exists or place.natives or (folder := store.meta.folder(key)) in store.snapshot.folders:
                continue
            if folder not in in_use and not atomic.names_in(path := device.layout.in_store(folder)):
                with suppress(OSError):
                    device.disk.do(os.rmdir, path)
                if fold(key) not in store.meta.keys:
                    device.disk.remove(conversation_mark(device.layout, place.directory))
                    place.remember(key=None)
