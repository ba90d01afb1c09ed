"""`carry`."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from memsync.commands.setup.checks import unmet_needs
from memsync.config import Machine, StrPath
from memsync.device.activity import current_claude_dir
from memsync.device.device import Device
from memsync.device.names import is_named
from memsync.device.opening import opened
from memsync.device.stores import running_stores
from memsync.disk import atomic
from memsync.errors import MemsyncError
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.projects.survey import Survey
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.setup.arrivals import takes_only_ciphertext
from memsync.setup.carrying import Carrying
from memsync.setup.imports import as_location
from memsync.setup.leaving import is_private
from memsync.setup.needs import needs_of, to_add
from memsync.setup.settings import CARRIED
from memsync.setup.sources import (
    FILES,
    KINDS,
    LOCAL_AGENT_MEMORY,
    LOCAL_INSTRUCTIONS,
    NAMES_OF_THE_KINDS,
    can_be_added,
    config_dir,
    relative,
    setup_owner,
    sources,
    yield_to_owner,
)
from memsync.store.repository import Store
from memsync.store.trees import is_setup
from memsync.wording import some


@dataclass(frozen=True, kw_only=True)
class CarryReport(SyncReport):
    """What this device now carries, from which config directory, and the round that followed."""

    kinds: tuple[str, ...]
    directory: str
    # The other files that this run added, by their path in the directory.
    added: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    trusting: bool = False


def carry(
    machine: Machine,
    kinds: Iterable[str] = (),
    *,
    off: bool = False,
    paths: Sequence[StrPath] = (),
    skip: Sequence[StrPath] = (),
    unskip: Sequence[StrPath] = (),
    trust: bool | None = None,
) -> CarryReport:
    """Sync more of the set-up from now on, by default all, with what it runs or imports. `off` stops that.

    `paths` adds other files of the config directory, and `skip` leaves some as this device has them. With `trust`,
    what arrives from an encrypted remote needs no approval.
    """
    named = {kinds} if isinstance(kinds, str) else set(kinds)
    if unknown := sorted(named.difference(KINDS)):
        raise MemsyncError("usage", unknown[0], "it is not a kind of set-up", f"The kinds are: {', '.join(KINDS)}.")
    if off and (paths or skip or unskip or trust):
        raise MemsyncError("usage", "--off", "it takes only kinds", "To stop carrying a path, use `--skip PATH`.")
    notices: list[Problem] = []
    with opened(machine) as (device, store):
        before = device.config
        if off:
            _stop(device, named or set(KINDS))
        else:
            # Narrowing what a device carries must not widen it too.
            only_adjusts = paths or unskip or trust is False or (before.carry and (skip or trust))
            named = named or set(() if only_adjusts else KINDS)
            notices = _start(device, store, named, _Choices(paths, skip, unskip, trust))
    for other in running_stores(machine).values() if not (off or is_named(device.layout)) else ():
        with suppress(MemsyncError), opened(other) as (each, _):  # Before anything arrives that it could take in.
            yield_to_owner(each)
    report, config = SyncReport() if off else run_round(machine, Options()), device.config
    if not off:
        with opened(machine, dry_run=True) as (after, store):
            notices += unmet_needs(after, store, Survey(after, store))
    return CarryReport(
        **vars(replace(report, notices=tuple(dict.fromkeys((*notices, *report.notices))))),
        kinds=config.carry,
        directory=device.layout.shorten(config_dir(device)),
        added=tuple(path for path in config.carry_paths if path not in before.carry_paths),
        skipped=config.carry_skip,
        trusting=config.carry_trust,
    )


class _Choices(NamedTuple):
    paths: Sequence[StrPath]
    skip: Sequence[StrPath]
    unskip: Sequence[StrPath]
    trust: bool | None


def _stop(device: Device, kinds: set[str]) -> None:
    """The paths that were added or skipped are remembered, in case the device carries again."""
    remaining = tuple(kind for kind in device.config.carry if kind not in kinds)
    if remaining in ((), (FILES,)):
        device.configure(carry=(), carry_trust=False)
    else:
        device.configure(carry=remaining)


def _start(device: Device, store: Store, kinds: set[str], choices: _Choices) -> list[Problem]:
    """Every choice is checked before any is saved, and what is skipped is saved with what is carried."""
    if choices.trust and not (device.config.remote and takes_only_ciphertext(device, store)):
        cause = "it needs an encrypted remote, since anyone who can push to a plain one could run programs here"
        raise MemsyncError("usage", "--trust", cause, "Run `memsync encrypt` first.")
    notices, config = _choose_directory(device), device.config
    added = [_addable(device, path) for path in choices.paths]
    skipped = dict.fromkeys((*config.carry_skip, *(_skippable(device, path) for path in choices.skip)))
    for location in (_located(device, path) for path in choices.unskip):
        if not (ended := [path for path in skipped if is_within(device.layout.expand(path), location)]):
            remedy = f"These are: {some(skipped)}." if skipped else ""
            raise MemsyncError("usage", device.layout.shorten(location), "it is not skipped", remedy)
        for path in ended:
            Carrying(device, store, Survey(device, store)).unskip(device.layout.expand(path))
            del skipped[path]
    carried = {*config.carry, *kinds, *([FILES] if added else [])}
    device.configure(
        carry=tuple(kind for kind in (*KINDS, FILES) if kind in carried),
        carry_paths=tuple(dict.fromkeys((*config.carry_paths, *added))),
        carry_skip=tuple(skipped),
        carry_trust=config.carry_trust if choices.trust is None else choices.trust,
    )
    if kinds:
        found = sources(device, store, Survey(device, store))
        needed = [path for path, need in to_add(device, found, needs_of(device, found)).items() if need.verb != "names"]
        device.configure(carry_paths=(*device.config.carry_paths, *sorted(needed)))
    return notices


def _located(device: Device, path: StrPath) -> str:
    """The full path that a person means. A relative one that names nothing here is in the config directory."""
    given, top = device.layout.expand(os.fspath(path)), config_dir(device)
    is_here = os.fspath(path).startswith(("./", "../")) or os.path.lexists(given) or _is_a_projects_own(given)
    full = os.path.abspath(given if is_here else os.path.join(top, given))
    real = os.path.join(os.path.realpath(os.path.dirname(full)), os.path.basename(full))
    for each, folder in ((full, top), (real, os.path.realpath(top))):
        if is_within(each, folder):
            return reduce(_as_on_disk, filter(None, each[len(folder) :].split(os.sep)), top)
    return real


def _as_on_disk(folder: str, name: str) -> str:
    """A path in a folder, in the letter case that a scan gives it."""
    names = atomic.names_in(folder) if os.path.isdir(folder) else []
    alike = [each for each in names if fold(each) == fold(name)]
    return os.path.join(folder, alike[0] if alike and name not in alike else name)


def _is_a_projects_own(location: str) -> bool:
    return os.path.basename(location) == LOCAL_INSTRUCTIONS or f"/{LOCAL_AGENT_MEMORY}/" in f"/{as_location(location)}/"


def _addable(device: Device, given: StrPath) -> str:
    location, top = _located(device, given), device.layout.shorten(config_dir(device))
    path, shown = relative(location, config_dir(device)), device.layout.shorten(location)
    if not path or not os.path.lexists(location):
        cause = f"it is neither a kind of set-up nor a file or folder in {top}"
        raise MemsyncError("usage", os.fspath(given), cause, f"The kinds are: {', '.join(KINDS)}.")
    if is_private(path):
        raise MemsyncError("usage", shown, "it may hold logins, conversations or settings, so it is never carried", "")
    if not can_be_added(device, path):
        raise MemsyncError("usage", shown, "it cannot be added by its path", "`memsync carry` takes every kind.")
    return path


def _skippable(device: Device, given: StrPath) -> str:
    """A slip must be refused, or what was meant to stay is sent. But a path may be skipped before it exists."""
    location, top = _located(device, given), config_dir(device)
    path, shown = relative(location, top), device.layout.shorten(location)
    file, _, key = (path or "").partition("#")
    is_sure = os.path.isabs(device.layout.expand(os.fspath(given)))
    is_sure = is_sure or file.partition("/")[0] in (*NAMES_OF_THE_KINDS, *atomic.names_in(top))
    if not (is_sure if path else _is_a_projects_own(location)):
        remedy = "Give a full path, or one such as `skills/NAME` or `settings.json#model`."
        raise MemsyncError("usage", shown, "it is not a part of the set-up", remedy)
    if file == "settings.json" and key and key not in CARRIED.values():
        raise MemsyncError("usage", shown, "no setting of that name is carried", "Name a key at the top of the file.")
    return shown


def _choose_directory(device: Device) -> list[Problem]:
    layout, config = device.layout, device.config
    if config.uninstalled:
        raise MemsyncError(
            "not-migrated", layout.shorten(layout.root), "memsync was uninstalled", "Run `memsync migrate`."
        )
    before, now = (layout.shorten(path) for path in (config_dir(device), current_claude_dir(device.machine)))
    if config.carry and before != now:  # Two set-ups on one device are apart on purpose.
        remedy = "Run `memsync carry --off` first, or carry this one in a named store."
        raise MemsyncError("usage", now, f"this store already carries the set-up in {before}", remedy)
    owner = setup_owner(device, layout.expand(now))
    paths = config.carry_paths if before == now else ()
    device.configure(carry_from=now, carry_only_projects=owner is not None, carry_paths=paths)
    cause = f"its set-up belongs to the {owner} store, so this one carries only the files in its own projects"
    return [Problem("not-carried", now, cause)] if owner else []


def offer_to_carry(device: Device, store: Store) -> None:
    """Say so, if other devices carry a set-up and this one does not."""
    if not device.config.carry and any(map(is_setup, store.snapshot.folders)):
        cause, remedy = "it already has a Claude Code set-up", "`memsync carry` brings that to this machine."
        device.findings.notice(Problem("set-up", device.shown(""), cause, remedy))
