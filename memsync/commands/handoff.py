"""`handoff` and `pickup`. Each acts inside a round, which has checked the key and heard the other devices' rules."""

import io
import os
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from memsync.checkouts.roots import is_checkout, project_of
from memsync.claude import portable
from memsync.claude.paths import names_path, native_folder
from memsync.claude.transcripts import is_a_persons
from memsync.commands.encryption import is_encrypted
from memsync.commands.projects.routing import store_of
from memsync.config import Machine, StrPath
from memsync.device.activity import current_claude_dir
from memsync.device.stores import covers
from memsync.disk import atomic
from memsync.errors import BusyError, MemsyncError, RemoteError
from memsync.handoffs.parcels import TOO_LARGE, Header, Parcels, compress
from memsync.handoffs.shelf import Shelf, project_ids
from memsync.history.commit import publish
from memsync.history.devices import own_name
from memsync.keys.names import fold
from memsync.projects.places import Place
from memsync.reports import Problem, Report
from memsync.round.encryption import keyring_of
from memsync.round.options import Options
from memsync.round.steps import Round, run_round
from memsync.store.encrypted.key import Key
from memsync.store.layout import with_records
from memsync.wording import plural, quote

R = TypeVar("R", bound=Report)
_PRIVATE = 0o600


@dataclass(frozen=True, kw_only=True)
class HandoffReport(Report):
    """The conversation that was sent, or how many handoffs were `withdrawn`."""

    id: str | None = None
    title: str = ""
    size: int = 0  # In bytes, compressed.
    withdrawn: int = 0


@dataclass(frozen=True)
class Arrival:
    """A conversation from another device, which `claude --resume ID` opens."""

    id: str
    title: str
    device: str
    time: float
    path: str
    new: bool


@dataclass(frozen=True, kw_only=True)
class PickupReport(Report):
    """The conversations are oldest first."""

    conversations: tuple[Arrival, ...] = ()


@dataclass
class _Visit:
    """What both commands work with. `ids` are as `project_ids` gives them."""

    round: Round
    directory: str
    place: Place
    shelf: Shelf
    key: Key
    ids: list[str]


def handoff(
    machine: Machine, directory: StrPath, *, id: str | None = None, with_secrets: bool = False, withdraw: bool = False
) -> HandoffReport:
    """Send one of a project's conversations, encrypted: `id`, or else the one that is calling, or else the newest.

    `withdraw` deletes the project's handoffs from the remote instead.
    """
    if withdraw:
        return _visiting(machine, directory, _withdraw, sends=False)
    id = id or machine.environ.get("CLAUDE_CODE_SESSION_ID")
    return _visiting(machine, directory, lambda visit: _send(visit, id, with_secrets), sends=True)


def pickup(machine: Machine, directory: StrPath) -> PickupReport:
    """Write each conversation that another device handed off for a project, as a new one in `directory`."""
    return _visiting(machine, directory, _receive, sends=False)


def _visiting(machine: Machine, given: StrPath, work: Callable[[_Visit], R], *, sends: bool) -> R:
    if not os.path.isdir(directory := os.path.realpath(given)):
        raise MemsyncError("usage", os.fspath(given), "it is not a directory", "Name the project's directory.")
    project, done = project_of(directory), []

    def act(round: Round) -> None:
        device, store, place = round.device, round.store, round.projects.survey.place(project)
        if sends:
            _refuse_if_kept_out(round, place)
        if not (device.config.remote and is_encrypted(store)):
            cause = "they travel only through an encrypted remote, and this store has none"
            command = "encrypt" if device.config.remote else "migrate --remote URL --encrypt"
            raise MemsyncError("not-encrypted", "conversations", cause, f"Run `memsync {command}`.")
        if sends:
            round.exchange.push()  # That finishes any change of key.
        if (shelf := round.shelf()) is None:
            raise round.exchange.failure or RemoteError("offline", "the remote", "it is not being tried for now")
        keyring = keyring_of(device)
        key = keyring.current or keyring.for_writing()
        ids = project_ids(key, store.meta, place.key or place.natural.key)
        done.append(work(_Visit(round, directory, place, shelf, key, ids)))

    options = Options(send=sends, wanted=[project] if sends or is_checkout(project) else [])
    try:
        report = run_round(store_of(machine, directory), options, act)
    except RemoteError as error:  # Nothing is queued, so its usual remedy would not finish the job.
        remedy = re.sub("(?<=[Rr]un )`memsync sync`( again)?", "this command again", error.problem.remedy)
        raise RemoteError(error.problem.kind, error.problem.subject, error.problem.cause, remedy) from error
    if not done:
        busy = report.problems[-1]
        raise (BusyError if busy.kind == "busy" else MemsyncError)(busy.kind, busy.subject, busy.cause, busy.remedy)
    failures = tuple(problem for problem in report.problems if problem.stops == "remote")
    return replace(done[0], problems=done[0].problems + failures, notices=report.notices + done[0].notices)


def _refuse_if_kept_out(round: Round, place: Place) -> None:
    if place.exclusion:
        cause = f"it is kept out of this store ({place.exclusion.rule}), and so are its conversations"
        raise MemsyncError("kept-out", place.id, cause, f"To let it in, run `memsync unignore {quote(place.id)}`.")
    if not place.key:
        raise MemsyncError("kept-out", place.id, "it is not in this store yet", "`memsync status` says why.")


def _find(visit: _Visit, id: str | None) -> tuple[str, portable.Stripped]:
    """A conversation's id and text. Like `claude -c`, it prefers one that began in the directory itself."""
    device, natives, project = visit.round.device, visit.round.projects.survey.natives, visit.place.directory
    if not covers(device.layout, device.config, claude_dir := current_claude_dir(device.machine)):
        cause = "this store does not cover that config directory of Claude Code's"
        raise MemsyncError("uncovered", device.layout.shorten(claude_dir), cause, "Run `memsync migrate` under it.")
    paths = [transcript.path for transcript in natives.transcripts_of(project)]
    paths.sort(key=lambda path: not names_path(os.path.basename(os.path.dirname(path)), visit.directory))
    for path in paths:
        name = os.path.basename(path).removesuffix(".jsonl")
        if name == id.lower() if id else is_a_persons(path):
            with open(path, "rb") as file:
                stripped = portable.strip(file)
            began_in = natives.project_of(next(iter(stripped.directories), project))
            if stripped.text and (id or began_in in (None, project)):
                return name, stripped
    cause = f"it has no conversation {id}" if id else "it has no conversation on this machine"
    raise MemsyncError("usage", visit.place.id, cause, "Run `memsync handoff DIR` with the directory where it began.")


def _refuse_if_it_strayed(visit: _Visit, directories: list[str]) -> None:
    layout, placer = visit.round.device.layout, visit.round.projects.survey.placer
    for directory in directories:
        if exclusion := placer.against_conversation(directory, lambda: directories[:1]):
            cause = f"it has been in {layout.shorten(directory)}, which is kept out of this store ({exclusion.rule})"
            raise MemsyncError("kept-out", "the conversation", cause, "Start a new one, and hand that off.")


def _send(visit: _Visit, id: str | None, with_secrets: bool) -> HandoffReport:
    id, stripped = _find(visit, id)
    if len(stripped.text) > portable.LONGEST_TEXT:
        cause = f"it has more than {portable.LONGEST_TEXT // 10**6} MB of text"
        raise MemsyncError("too-large", "the conversation", cause, TOO_LARGE)
    _refuse_if_it_strayed(visit, list(stripped.directories))
    device, title = visit.round.device, portable.title_of(stripped)
    with closing(Parcels(visit.shelf, visit.key, visit.ids[0])) as parcels:
        earlier = [(len(each.text), each.commit, each.ref) for each in parcels if stripped.text.startswith(each.text)]
        start, parent, _ = max(earlier, default=(0, None, None))
        header = Header(title, own_name(device, visit.round.store.meta), device.id, device.now())
        part = compress(header, memoryview(stripped.text)[start:])
        if not with_secrets and (secret := portable.first_secret(stripped.text, start)):
            remedy = "If whoever has the key may read that, run the command again with --with-secrets."
            raise MemsyncError("secret", "the conversation", f"it seems to hold {secret.kind}", remedy)
        parcels.send(part, parent)
    with suppress(RemoteError):  # They have nothing that the new one lacks, and they expire.
        visit.shelf.delete([ref for _, _, ref in earlier])
    _record_project(visit)
    subject, limit = "the conversation", portable.LONGEST_LINE // 10**6
    torn = Problem("torn", subject, f"left out {plural(stripped.torn, 'line')}: torn, or still being written")
    enormous = Problem("too-large", subject, f"left out {plural(stripped.enormous, 'line')} of more than {limit} MB")
    notices, problems = (torn,) if stripped.torn else (), (enormous,) if stripped.enormous else ()
    return HandoffReport(id=id, title=title, size=len(part), notices=notices, problems=problems)


def _record_project(visit: _Visit) -> None:
    """A project with no note has no record yet, and without one a checkout at another path would not be matched."""
    device, store, place = visit.round.device, visit.round.store, visit.place
    if place.key and fold(place.key) not in store.meta.keys:
        records = store.meta.with_checkouts(device.recorded_id, device.machine.name, [(place.key, place.repository)])
        publish(device, store, with_records(store.trees, store.snapshot, records), "add a project")


def _withdraw(visit: _Visit) -> HandoffReport:
    visit.shelf.delete(refs := [ref for ref in visit.shelf.waiting if ref.project in visit.ids])
    return HandoffReport(withdrawn=len(refs))


def _receive(visit: _Visit) -> PickupReport:
    device, arrivals, problems = visit.round.device, dict[str, Arrival](), list[Problem]()
    folder = os.path.dirname(native_folder(current_claude_dir(device.machine), visit.directory))
    for project in visit.ids:
        with closing(Parcels(visit.shelf, visit.key, project)) as parcels:
            for ref, _, header, sent in parcels:
                if header.device_id != device.id:
                    text = portable.strip(io.BytesIO(sent)).text  # Whoever has the key may have written anything.
                    path = os.path.join(folder, f"{(id := portable.id_of(text))}.jsonl")
                    if is_new := not os.path.lexists(path):
                        title = f"{header.title} (from {header.device})"
                        atomic.write(path, portable.as_transcript(text, id, visit.directory, title), _PRIVATE)
                    arrivals.setdefault(id, Arrival(id, header.title, header.device, header.time, path, is_new))
                visit.shelf.note_handled(ref)
            problems += parcels.problems
    ordered, now = sorted(arrivals.values(), key=lambda arrival: arrival.time), time.time()
    for age, arrival in enumerate(arrival for arrival in reversed(ordered) if arrival.new):
        os.utime(arrival.path, (now - age / 100,) * 2)  # `claude -c` opens the one that was changed last.
    return PickupReport(conversations=tuple(ordered), problems=tuple(problems))
