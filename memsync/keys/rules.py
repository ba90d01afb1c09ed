"""Rules about where memory goes, as `meta/rules/` holds them: salted digests, and no names."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from memsync.keys.meta import Record, strings
from memsync.keys.names import fold
from memsync.keys.origins import Repository, repository_name

FOLDER = "rules"
# What a rule does: keep projects off this store, bring them into it, or say that another store has taken them.
IGNORE, TAKE, ELSEWHERE = "ignore", "take", "elsewhere"
# What a digest stands for. `FLAT` is a directory as the name of a native folder spells it.
DIRECTORY, FLAT, ORIGIN, PROJECT = "directory", "flat", "origin", "project"
# `ROOT` is a repository's first commit. `MOVED` is the origin or folder of a project that a named store has taken.
ROOT, MOVED = "root", "moved"
# What parts the segments of a name. A project has nothing below it.
_SEPARATORS = {DIRECTORY: "/", ORIGIN: "/", FLAT: "-"}
# The distance of an implied match: any rule that a person gave is more exact.
IMPLIED = 1000
_ID = re.compile(r"[0-9a-f]{1,64}")


class Rule(NamedTuple):
    """One record. Its lists only grow and its flags are only set, so that two versions always merge."""

    id: str
    effect: str
    kind: str
    salt: str
    names: frozenset[str]
    # What it covers because of what was found under it: the origins of checkouts, less those spared since.
    implied: frozenset[str] = frozenset()
    spared: frozenset[str] = frozenset()
    lifted: bool = False
    # Whether history has been rewritten without the projects that it names.
    purged: bool = False

    def digest(self, kind: str, name: str) -> str:
        """A name as this rule would hold it."""
        return digest(self.salt, kind, name)

    def has(self, kind: str, name: str) -> bool:
        """Whether the rule was given for exactly this name."""
        return self.digest(kind, name) in self.names

    def implying(self, kind: str, names: Iterable[str]) -> "Rule":
        """The rule, covering some more names."""
        return self._replace(implied=self.implied | {self.digest(kind, name) for name in names})

    def implying_copies(self, repository: Repository) -> "Rule":
        """The rule, covering a repository's other clones, its forks, and its copies that have no origin."""
        roots = {*repository.roots, *root_names(repository)}
        return self.implying(ORIGIN, repository.origins).implying(ROOT, roots)

    def united(self, other: "Rule") -> "Rule":
        """What two versions of one rule say together."""
        return self._replace(
            implied=self.implied | other.implied,
            spared=self.spared | other.spared,
            lifted=self.lifted or other.lifted,
            purged=self.purged or other.purged,
        )

    @property
    def path(self) -> str:
        """Its record's path below `meta/`."""
        return f"{FOLDER}/{self.id}.json"

    @property
    def record(self) -> Record:
        """Its record. What is empty or false is left out, so that it never wins a merge."""
        fields = {name: value for name, value in self._asdict().items() if value and name != "id"}
        return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in fields.items()}


def digest(salt: str, kind: str, name: str) -> str:
    """What is stored in place of a name. This is part of the format."""
    return hashlib.sha256(f"{salt}\0{kind}\0{fold(name)}".encode(errors="surrogatepass")).hexdigest()[:32]


def root_names(repository: Repository) -> list[str]:
    """What a repository's first commit is matched as. Starter projects share one, so an origin's name goes with it."""
    names = {f"#{repository_name(origin)}" for origin in repository.origins} or {""}
    return [f"{root}{name}" for root in repository.roots for name in sorted(names)]


def rules_in(records: Mapping[str, object]) -> dict[str, Rule]:
    """The rules among the records of `meta/`, by id, the lifted ones too. What is malformed is passed over."""
    rules = {}
    for path, record in records.items():
        if not (path.startswith(f"{FOLDER}/") and isinstance(record, dict)):
            continue
        id = path[len(FOLDER) + 1 :].removesuffix(".json")
        effect, kind, salt = (str(record.get(name)) for name in ("effect", "kind", "salt"))
        if _ID.fullmatch(id) and effect in (IGNORE, TAKE, ELSEWHERE):
            names, implied, spared = (frozenset(strings(record.get(name))) for name in ("names", "implied", "spared"))
            lifted, purged = (record.get(name) is True for name in ("lifted", "purged"))
            rules[id] = Rule(id, effect, kind, salt, names, implied, spared, lifted, purged)
    return rules


def damaged_rules(records: Mapping[str, object]) -> list[str]:
    """The paths of the records that should be rules, and are not."""
    readable = {rule.path for rule in rules_in(records).values()}
    return sorted(path for path in records if path.startswith(f"{FOLDER}/") and path not in readable)


def united(some: Mapping[str, Rule], others: Mapping[str, Rule]) -> dict[str, Rule]:
    """The rules of two sources."""
    return {**others, **{id: rule.united(others.get(id, rule)) for id, rule in some.items()}}


class Evidence(Enum):
    """How surely a name is a project's. Any of them keeps it out of a store; it takes more to bring it into one."""

    OWN = "own"  # Its path, key or origin.
    REMOTE = "remote"  # Another of its remotes, or a path to it through a link.
    LIKELY = "likely"  # Its first commit, or an origin that it once had or has on another device.


class Match(NamedTuple):
    """A rule that covers something, the name by which it does, and how many segments lie between the two."""

    rule: Rule
    kind: str
    name: str
    distance: int
    evidence: Evidence = Evidence.OWN

    @property
    def is_direct(self) -> bool:
        """Whether a person gave the rule for that name."""
        return self.distance < IMPLIED


class Matcher:
    """Finds the rules in force that cover a name. It costs one digest for each salt, however many rules there are."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_salt: dict[str, dict[str, list[Rule]]] = {}
        self._known: dict[tuple[str, str], list[Match]] = {}
        for rule in rules:
            if not rule.lifted:
                for name in rule.names | (rule.implied - rule.spared):
                    self._by_salt.setdefault(rule.salt, {}).setdefault(name, []).append(rule)

    def __bool__(self) -> bool:
        return bool(self._by_salt)

    def covering(self, kind: str, name: str) -> list[Match]:
        """The rules for a name, and for each directory or origin above it."""
        found = self._known.get((kind, name))
        if found is None:
            found = self._known[kind, name] = []
            for salt, rules in self._by_salt.items():
                hidden = digest(salt, kind, name)
                for rule in rules.get(hidden, ()):
                    found.append(Match(rule, kind, name, 0 if hidden in rule.names else IMPLIED))
            separator = _SEPARATORS.get(kind)
            if separator and separator in name and name != separator:
                for match in self.covering(kind, name.rpartition(separator)[0] or separator):
                    if match.is_direct:
                        found.append(match._replace(distance=match.distance + 1))
        return found


def are_kept_apart(ours: Mapping[str, Rule], theirs: Mapping[str, Rule]) -> bool:
    """Whether some rules are two stores': one takes what the other leaves to it."""
    both = ((ours[id], theirs[id]) for id in ours.keys() & theirs.keys())
    return any({rule.effect for rule in pair if not rule.lifted} == {TAKE, ELSEWHERE} for pair in both)


def taking(rules: Mapping[str, Rule]) -> set[str]:
    """The ids of the rules that give a store projects. Only a named store has any."""
    return {id for id, rule in rules.items() if rule.effect == TAKE}
