"""Adoption: key, copy, commit, exclude, pointer, and only then retire. `Projects.adopt` has the order."""

import os
from collections.abc import Iterable

from memsync.claude.paths import native_folder
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.history.checkout import vacated_pair
from memsync.history.commit import Consent, commit, publish, store_folders
from memsync.keys.matching import automatic_links
from memsync.keys.names import fold
from memsync.keys.origins import redact
from memsync.layout import is_within
from memsync.pairs.pair import Pairing
from memsync.projects import pointers
from memsync.projects.detach import detach_excluded, send_strays_home, withdraw
from memsync.projects.folders import bring_uncommitted, fill_native, native_folders, native_pair
from memsync.projects.keys import give_keys, is_new, unrecorded_keys
from memsync.projects.new_rules import record_new_rules
from memsync.projects.places import Place, attached, kept_home
from memsync.projects.pointers import holding_back_only, seen_by_git
from memsync.projects.survey import Survey
from memsync.projects.sweep import Sweeper, clear_away, retire_replaced
from memsync.reports import Problem
from memsync.store.layout import with_records
from memsync.store.repository import Store
from memsync.store.trees import META
from memsync.wording import quote


class Projects(Pairing):
    """Brings the places of a survey into the store, and keeps them there."""

    def __init__(
        self, device: Device, store: Store, survey: Survey, consent: Consent, *, take_over: bool = False
    ) -> None:
        self.device, self.store, self.survey = device, store, survey
        self.consent = consent._replace(is_closed=self.is_closed)
        self.sweeper = Sweeper(device, store, take_over=take_over)

    def is_closed(self, folder: str) -> bool:
        """Whether this device may not commit changes to a folder of the store."""
        return self.survey.is_closed(folder)

    def take_in(self) -> None:
        """Detach what is kept off the store, and sweep the folders of the rest."""
        self._record_new_rules()
        self._separate()
        self.sweeper.sweep(self.survey)

    def _separate(self) -> None:
        send_strays_home(self.device, self.store, self.survey)
        detach_excluded(self.device, self.store, self.survey)

    def _record_new_rules(self) -> bool:
        """Record what the rules lack, until the survey goes by those in `HEAD`. Says whether a placement changed."""
        first = self.survey
        self.survey = first.renewed()
        while record_new_rules(self.device, self.store, self.survey):
            self.survey = self.survey.renewed()
        return self.survey is not first

    def commit(self, folders: Iterable[str]) -> None:
        """Commit some folders, with what `meta/` lacks about this device's projects."""
        commit(self.device, self.store, folders, self.consent, unrecorded_keys(self.device, self.store, self.survey))

    def commit_touched(self) -> None:
        """Commit the folders that this run has changed since its last commit, if there are any."""
        if self.device.touched:
            self.commit(self.device.touched)

    def adopt(self) -> None:
        """Adopt what is new, and bring every pointer into line with `HEAD`."""
        device, store = self.device, self.store
        if self._record_new_rules():  # They have just been fetched, so what has been sent is known.
            self._separate()
            withdraw(device, store, self.survey, lambda: device.sync.value.synced)
            device.touched.update(store_folders(device, store))  # A rule may have been lifted.
        survey = self.survey
        give_keys(device, store, survey, take_over=self.sweeper.take_over)
        self.sweeper.sweep(survey)
        if device.touched or unrecorded_keys(device, store, survey):
            self.commit(device.touched)
        if links := device.cache.memo(
            "meta", "links", store.snapshot.folders.get(META), lambda: automatic_links(store.meta)
        ):
            publish(device, store, with_records(store.trees, store.snapshot, links), "link")
            self.sweeper.sweep(survey)
        with atomic.batch(sum(not place.points_at for place, _ in attached(survey.places) if place.natives)):
            self.point(survey.places)
        self._announce()
        self._say_what_is_unknown()
        if self.is_all_sent or not survey.placer.policy.is_guest:  # A native folder may outlast a guest's `backups/`.
            with atomic.batch(len(survey.owners) if any(place.adopted for place in survey.places) else 0):
                retire_replaced(device, store, survey, self.sweeper)
        clear_away(device, store, survey)
        survey.save()
        self.commit_touched()

    def point(self, places: Iterable[Place]) -> None:
        """Give each of some places the pointer that it should have, or report why not."""
        device, store, survey = self.device, self.store, self.survey
        enclosed = pointers.enclosed_projects(device.layout, store, survey.places, survey.natives)
        rules = pointers.rules_to_add(device)
        for place, key in attached(places):
            if place.exists:
                place.blocked = False
                with holding_back_only(device, place):
                    problem = self._point(place, store.meta.folder(key), enclosed)
                    device.findings.problems_of(("pointer", place.id), [problem] if problem else [])
                    is_ours = place.remembered.wrote_pointer or not survey.placer.policy.is_guest
                    if is_ours and place.points_at and not place.blocked:
                        pointers.add_rules(device, place, rules)
        for place in survey.places:
            if place.unread_native and place.exists and not (place.excluded or place.key):
                device.findings.problem(pointers.shared_with_ignored(device, place, place.unread_native))

    def _point(self, place: Place, folder: str, enclosed: dict[Place, str]) -> Problem | None:
        device, survey, problem = self.device, self.survey, None
        is_settled = place.points_at == folder or pointers.kept_pointer(survey, self.store.meta, place)
        if not is_settled and not pointers.takes_no_pointer(place):
            problem = pointers.obstacle(device, survey, place)
            # Its pointer would hide the memory of a project inside it.
            would_cut_off = not place.points_at and place.directory in enclosed.values()
            place.blocked = bool(problem) or would_cut_off or not (place.points_at or self.sweeper.is_swept(place))
            if not place.blocked:
                bring_uncommitted(device, self.store, place.points_at, folder)
                with holding_back_only(device, place):  # In a checkout that is read-only, the native folder serves.
                    pointers.write_pointer(device, place, folder)
        elif place.points_at and place.remembered.checkout != bool(place.seen.is_checkout or seen_by_git(place)):
            pointers.exclude(device, place)
        if place.blocked:  # Another tool's pointer leads away from the native folder too.
            place.uses_native = self.sweeper.is_swept(place) and not (problem and problem.kind == "foreign-pointer")
        else:
            is_in_doubt = pointers.is_pointer_in_doubt(device, survey.natives, place)
            place.uses_native = is_in_doubt or pointers.needs_native(device, place)
        if place in enclosed:
            place.blocked, problem = True, pointers.enclosure_problem(device.layout, place, enclosed[place])
        return problem

    def give_out(self) -> None:
        """Put the notes in the native folder of each project whose conversations may load that."""
        device = self.device
        for place, key in attached(self.survey.places):
            natives = native_folders(device.claude_dirs, place) if place.uses_native else []
            if place is self.survey.starting and place.points_at:
                natives.append(native_folder(current_claude_dir(device.machine), place.directory))
            folder = self.store.meta.folder(key)
            if vacated := pointers.kept_pointer(self.survey, self.store.meta, place):
                pair = vacated_pair(device, vacated, folder)
                with holding_back_only(device, place):
                    fill_native(device, self.store, pair, folder)
            for native in {os.path.realpath(path): path for path in reversed(natives)}.values():
                if not (place.unread_native or is_within(os.path.realpath(native), device.layout.store)):
                    with holding_back_only(device, place):
                        fill_native(device, self.store, native_pair(device, place, native, folder), folder)

    def _announce(self) -> None:
        """Nobody sees an unattended round adopt a project, so the next conversation's start tells of it."""
        device = self.device
        if device.machine.unattended and device.config.remote and not self.survey.placer.policy.is_guest:
            for place, key in attached(self.survey.places):
                if place.adopted and fold(key) not in self.survey.placer.sent().keys:
                    cause = f"its memory now syncs to {redact(device.config.remote)}"
                    remedy = f"To stop that, run `memsync ignore {quote(place.id)}`."
                    device.findings.notice(Problem("now-syncs", place.id, cause, remedy))

    def _say_what_is_unknown(self) -> None:
        """Name the rules that cannot be read and, once, each project whose notes stay here for want of evidence."""
        findings, cause = self.device.findings, "its rules cannot be read, so no new project is sent"
        unreadable = self.survey.scope.unreadable
        findings.problems_of("rules", (Problem("config", path, cause, "Correct the file.") for path in unreadable))
        for place in self.survey.places:
            if (notice := kept_home(place)) and not (unreadable or place.remembered.was_told):
                findings.notice(notice)
                place.remember(was_told=True)

    @property
    def is_all_sent(self) -> bool:
        """Whether the remote has every note that the store has."""
        return self.store.head == self.device.sync.value.synced and not self.device.findings.problems

    def has_newcomers(self) -> bool:
        """Whether a key is about to be chosen, for which the remote should be heard first."""
        return any(is_new(self.device, place) for place in self.survey.places)
