"""The rules that one store knows of on this device: those in its `meta/`, and those that were given here."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memsync.claude.paths import flatten
from memsync.config import Config
from memsync.device.device import Device
from memsync.device.names import DEFAULT, name_of
from memsync.device.settings import load_config
from memsync.device.stores import other_stores
from memsync.disk import atomic, state
from memsync.disk.state import NOTHING, StateFile
from memsync.errors import MemsyncError
from memsync.keys import rules
from memsync.keys.meta import Record, Records, parse_record
from memsync.keys.rules import DIRECTORY, ELSEWHERE, FLAT, IGNORE, ORIGIN, TAKE, Rule, damaged_rules, rules_in, united
from memsync.layout import Layout
from memsync.projects.scope import Scope, Source


class Given(NamedTuple):
    """`rules.json`. It is beside the settings, since a rule may be given before there is a store."""

    # The rules that were given or accepted on this device, as records by their path below `meta/`.
    records: Mapping[str, object] = NOTHING
    # By a rule's id, the directory that it was given for.
    directories: Mapping[str, str] = NOTHING
    # The ids of the rules whose projects are still to be purged.
    purging: tuple[str, ...] = ()


def _checked(data: bytes | None, layout: Layout) -> Given:
    """What `rules.json` holds. A damaged file is refused: to read it as empty would send what must stay here."""
    given = Given() if data is None else state.parse_whole(data, Given)
    if given is None or damaged_rules(given.records):
        cause = "it is damaged, so memsync cannot tell what must stay on this machine, and sends nothing"
        remedy = "Correct it. Or delete it, and give again any rule that had not reached the remote."
        raise MemsyncError("config", layout.shorten(layout.rules), cause, remedy)
    return given


def given_file(device: Device) -> StateFile[Given]:
    """What was given on this device."""
    file = StateFile(device.disk, device.layout.rules, Given)
    file.value = _checked(device.disk.read(device.layout.rules), device.layout)
    return file


class Rulebook:
    """`rules` has every rule by its id, and `own` those that were given or accepted here, as they were then."""

    def __init__(self, given: Given, records: Mapping[str, Record]) -> None:
        self.given, self.recorded, self.own = given, rules_in(records), rules_in(given.records)
        self.rules = united(self.recorded, self.own)
        # The paths below `meta/` of the rules that cannot be read, and that this device has no copy of.
        self.damaged = [path for path in damaged_rules(records) if path not in given.records]

    @classmethod
    def of(cls, device: Device, records: Records) -> "Rulebook":
        """For a run that has the store open."""
        return cls(given_file(device).value, records)

    @classmethod
    def on_disk(cls, layout: Layout) -> "Rulebook":
        """For a reader that has not, such as another store's round."""
        folder = layout.in_store(f"meta/{rules.FOLDER}")
        names = (name for name in atomic.names_in(folder) if name.endswith(".json"))
        found = {name: atomic.read(os.path.join(folder, name)) or b"" for name in names}
        records = {f"{rules.FOLDER}/{name}": parse_record(data) or {} for name, data in found.items()}
        return cls(_checked(atomic.read(layout.rules), layout), records)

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


def read_scope(layout: Layout, config: Config, book: Rulebook) -> Scope:
    """The rules of a store, with those of the machine's other stores."""
    beside, unreadable = other_stores(layout), []
    books: dict[str | None, tuple[Layout, Config, Rulebook]] = {None: (layout, config, book)}
    for name, theirs in beside.items():
        try:
            books[name] = (theirs, load_config(theirs), Rulebook.on_disk(theirs))
        except MemsyncError as error:
            unreadable.append(layout.shorten(error.problem.subject))
        except OSError:
            unreadable.append(layout.shorten(theirs.root))
    sources: dict[Rule, Source] = {}
    for store, (where, settings, each) in books.items():
        sources |= _sources(store, settings, each)
        unreadable += [layout.shorten(where.in_store(f"meta/{path}")) for path in each.damaged]
    # Settings match as rules do. They borrow a salt, which saves a digest of every name.
    salt = min((rule.salt for rule in sources), default="")
    for store, (_, settings, _) in books.items():
        for effect, kind, entry in _entries(store, settings):
            short = layout.shorten(layout.expand(entry)) if kind == DIRECTORY else entry
            sources[rule_for(store or "", effect, kind, salt, [short])] = Source(store, is_own=True, is_setting=True)
    return Scope(
        sources,
        home=layout.home.replace(os.sep, "/"),
        name=name_of(layout.home, layout.root),
        is_limited=bool(config.only or config.by_rule or book.in_force(TAKE)),
        has_a_default_beside=DEFAULT in beside,
        unreadable=unreadable,
    )


def _sources(store: str | None, config: Config, book: Rulebook) -> dict[Rule, Source]:
    """One store's rules. Others may add to a rule, so one that takes projects is also there as it was accepted."""
    found = {rule: Source(store) for rule in book.rules.values() if store is None or rule.effect != ELSEWHERE}
    for id, own in book.own.items() if not (store and config.uninstalled) else ():
        if own.effect == TAKE:
            found[own._replace(spared=book.rules[id].spared, lifted=book.rules[id].lifted)] = Source(store, is_own=True)
    return found


def _entries(store: str | None, config: Config) -> list[tuple[str, str, str]]:
    """The effect, kind and name of each of a store's settings that bears on this store."""
    takes = [(TAKE, DIRECTORY, path) for path in config.only]
    if store:
        return [] if config.uninstalled else takes
    ignored = [(IGNORE, DIRECTORY, path) for path in config.ignore]
    return [*takes, *ignored, *((IGNORE, ORIGIN, origin) for origin in config.ignore_origins)]


def ignored_directories(device: Device, book: Rulebook) -> list[str]:
    """Those that were named to `ignore` on this device."""
    shared = [book.given.directories.get(rule.id) for rule in book.in_force(IGNORE)]
    return [device.layout.expand(path) for path in (*device.config.ignore, *filter(None, shared))]
