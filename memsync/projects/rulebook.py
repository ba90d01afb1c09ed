"""The rules that one store knows of on this device: those in its `meta/`, and those that were given here."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memsync.claude.paths import flatten
from memsync.device.device import Device
from memsync.disk import atomic, state
from memsync.disk.state import NOTHING, StateFile
from memsync.keys import rules
from memsync.keys.meta import Record, Records, parse_record
from memsync.keys.rules import DIRECTORY, ELSEWHERE, FLAT, Rule, rules_in, united
from memsync.layout import Layout


class Given(NamedTuple):
    """`rules.json`. It is beside the settings, since a rule may be given before there is a store."""

    # The rules that were given or accepted on this device, as records by their path below `meta/`.
    records: Mapping[str, object] = NOTHING
    # By a rule's id, the directory that it was given for.
    directories: Mapping[str, str] = NOTHING
    # The ids of the rules whose projects are still to be purged.
    purging: tuple[str, ...] = ()


class Erasure(NamedTuple):
    """`local/erasure.json`: what a purge has still to remove from this device, outside history."""

    folders: tuple[str, ...] = ()
    backups: tuple[str, ...] = ()  # Paths below each folder of `backups/`.


def erasure_file(device: Device) -> StateFile[Erasure]:
    """The erasure under way."""
    return device.state_file("erasure", Erasure)


def _path(layout: Layout) -> str:
    return os.path.join(layout.root, "rules.json")


def given_file(device: Device) -> StateFile[Given]:
    """What was given on this device."""
    return StateFile(device.disk, _path(device.layout), Given)


class Rulebook:
    """`rules` has every rule by its id. Those in `own` also bind what this device already syncs."""

    def __init__(self, given: Given, records: Mapping[str, Record]) -> None:
        self.given, self.recorded, self.own = given, rules_in(records), rules_in(given.records)
        self.rules = united(self.recorded, self.own)

    @classmethod
    def of(cls, device: Device, records: Records) -> "Rulebook":
        """For a run that has the store open."""
        return cls(given_file(device).value, records)

    @classmethod
    def on_disk(cls, layout: Layout) -> "Rulebook":
        """For a reader that has not, such as another store's round."""
        folder = layout.in_store(f"meta/{rules.FOLDER}")
        found = {name: parse_record(atomic.read(os.path.join(folder, name)) or b"") for name in atomic.names_in(folder)}
        records = {f"{rules.FOLDER}/{name}": record for name, record in found.items() if record}
        return cls(state.load(_path(layout), Given), records)

    def in_force(self, effect: str) -> list[Rule]:
        """The rules with one effect that have not been lifted."""
        return [rule for rule in self.rules.values() if rule.effect == effect and not rule.lifted]

    def new_rule(self, effect: str, kind: str, names: Iterable[str]) -> Rule:
        """A rule for some names, or the one that was already given here for them."""
        names = list(names)
        for rule in self.in_force(effect):
            if rule.id in self.own and not rule.purged and all(rule.has(kind, name) for name in names):
                return rule
        # Rules share a salt where they can, since each salt costs a digest of every project's names.
        salts = [rule.salt for rule in self.rules.values() if rule.effect != ELSEWHERE]
        salt = min(salts, default=os.urandom(16).hex())
        return rule_for(os.urandom(8).hex(), effect, kind, salt, names)


def rule_for(id: str, effect: str, kind: str, salt: str, names: list[str]) -> Rule:
    """A directory's rule also holds its name as a native folder has it, which may be all that is left of a project."""
    digests = {rules.digest(salt, kind, name) for name in names}
    if kind == DIRECTORY:
        digests |= {rules.digest(salt, FLAT, flat_name(name)) for name in names}
    return Rule(id, effect, kind, salt, frozenset(digests))


def flat_name(path: str) -> str:
    """A shortened path as the name of its native folder would have it, but for the home."""
    return f"~{flatten(path[1:])}" if path[:1] == "~" else flatten(path)


def give(
    device: Device, given: Iterable[Rule], *, directories: Mapping[str, str] = NOTHING, purging: Iterable[str] = ()
) -> None:
    """Record some rules on this device, in one write. The next round puts them in `meta/`."""
    file = given_file(device)
    file.update(
        records={**file.value.records, **{rule.path: rule.record for rule in given}},
        directories={**file.value.directories, **directories},
        purging=tuple(dict.fromkeys((*file.value.purging, *purging))),
    )
