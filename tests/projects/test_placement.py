"""`placement` alone: as a table, and by its laws."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsync.device.state import Remembered
from memsync.keys.meta import Meta
from memsync.keys.names import folder_of
from memsync.keys.origins import Repository
from memsync.keys.rules import DIRECTORY, ELSEWHERE, IGNORE, MOVED, ORIGIN, TAKE
from memsync.projects.placement import Policy, Why, placement
from memsync.projects.rules import rule_for
from memsync.projects.scope import Scope, Source
from memsync.projects.sighting import Sighting

PATH, ACME, MINE = "~/code/app", "github.com/acme/app", "github.com/kim/app"
CLIENT = Repository((ACME,), roots=("1" * 40,))
FORK, COPY = Repository((MINE,), (ACME,)), Repository(roots=CLIENT.roots)
SYNCED = Remembered(PATH, folder_of(PATH))
RECORDS = Meta({}).with_checkouts("d1", "mac", [(PATH, Repository())])
POLICY = Policy("d1", has_remote=True, has_met_remote=True, sent=Meta(RECORDS))


def rule(effect, kind, name):
    return rule_for(f"{effect} {name}", effect, kind, "salt", [name])


def here(repository=CLIENT, **facts):
    return Sighting(PATH, True, True, repository, **facts)


def scope(sources, **options):
    return Scope(sources, home="/home/kim", **{"name": "default", **options})


def work(sources):
    return scope(sources, name="work", is_limited=True)


GONE, REFUSED, POINTED = Sighting(PATH), here(None, is_refused=True), here(points_at=folder_of(PATH))
NO_RULE = scope({})
BY_ORIGIN = scope({rule(IGNORE, ORIGIN, "github.com/acme"): Source()})
BY_DIRECTORY = scope({rule(IGNORE, DIRECTORY, "~/code"): Source()})
BY_COPIES = scope({rule(IGNORE, DIRECTORY, "~/clients").implying_copies(CLIENT): Source()})
THEIR_DIRECTORY = rule(ELSEWHERE, DIRECTORY, "~/code")
TAKES = rule(TAKE, ORIGIN, "github.com/acme")
ACCEPTED, ARRIVED = work({TAKES: Source(is_own=True)}), work({TAKES: Source()})
NEW = Remembered()

TABLE = {
    "no rule": (here(), NEW, NO_RULE, None),
    "an orphan, with no rule": (GONE, NEW, NO_RULE, None),
    "a directory": (here(), NEW, BY_DIRECTORY, Why.IGNORED),
    "a directory, though it was sent": (POINTED, SYNCED, BY_DIRECTORY, Why.IGNORED),
    "an origin": (here(), NEW, BY_ORIGIN, Why.IGNORED),
    "a forge's second name": (here(Repository(("ssh.github.com/acme/app",))), NEW, BY_ORIGIN, Why.IGNORED),
    "another remote": (here(FORK), NEW, BY_ORIGIN, Why.IGNORED),
    "a name that only starts alike": (here(Repository(("github.com/acme-fans/app",))), NEW, BY_ORIGIN, None),
    "a plain directory": (here(Repository()), NEW, BY_ORIGIN, None),
    "a copy with no origin": (here(COPY), NEW, BY_COPIES, Why.IGNORED),
    "a fork with no upstream": (here(Repository((MINE,), roots=CLIENT.roots)), NEW, BY_COPIES, Why.IGNORED),
    "a project from the same starter": (here(COPY._replace(origins=("github.com/kim/blog",))), NEW, BY_COPIES, None),
    "a copy that was released": (here(COPY), Remembered(released=True), BY_COPIES, None),
    "gone, and never seen": (GONE, NEW, BY_ORIGIN, Why.UNKNOWN),
    "gone, and released": (GONE, Remembered(released=True), BY_ORIGIN, None),
    "gone, and known to be the person's": (GONE, Remembered(repository=Repository((MINE,))), BY_ORIGIN, None),
    "gone, and already syncing": (GONE, SYNCED, BY_ORIGIN, None),
    "refused": (REFUSED, NEW, NO_RULE, Why.UNKNOWN),
    "rules that cannot be read": (here(), NEW, scope({}, unreadable=["rules.json"]), Why.UNKNOWN),
    "the same, already syncing": (POINTED, SYNCED, scope({}, unreadable=["rules.json"]), None),
    "another store's pointer": (here(in_another_store=True), NEW, NO_RULE, Why.ELSEWHERE),
    "the same, gone": (GONE, Remembered(in_another_store=True), NO_RULE, Why.ELSEWHERE),
    "another laptop's directory, new": (here(), NEW, scope({THEIR_DIRECTORY: Source()}), Why.ELSEWHERE),
    "another laptop's directory, sent": (POINTED, SYNCED, scope({THEIR_DIRECTORY: Source()}), None),
    "the same, moved": (POINTED, SYNCED, scope({THEIR_DIRECTORY.implying(MOVED, [ACME]): Source()}), Why.ELSEWHERE),
    "another store's origin, sent": (POINTED, SYNCED, scope({TAKES: Source("work")}), Why.ELSEWHERE),
    "accepted": (here(), NEW, ACCEPTED, None),
    "arrived": (here(), NEW, ARRIVED, Why.WAITS),
    "accepted, by another remote": (here(FORK), NEW, ACCEPTED, Why.WAITS),
    "the same, after its migrate": (here(FORK), Remembered(PATH), ACCEPTED, None),
    "not taken": (here(Repository((MINE,))), NEW, ACCEPTED, Why.UNTAKEN),
    "a copy is never taken": (here(COPY), NEW, work({TAKES.implying_copies(CLIENT): Source(None, True)}), Why.UNTAKEN),
}


@pytest.mark.parametrize(("seen", "kept", "rules", "why"), TABLE.values(), ids=TABLE)
def test_where_a_project_belongs(seen, kept, rules, why):
    exclusion = placement(seen, kept, rules, Meta(RECORDS), POLICY).exclusion
    assert (exclusion and exclusion.why) == why


def test_only_migrate_takes_a_project_by_another_remote():
    assert placement(here(FORK), NEW, ACCEPTED, Meta({}), POLICY._replace(is_migrating=True)).exclusion is None


RULES = [
    rule(effect, kind, name).implying_copies(copies)
    for effect in (IGNORE, ELSEWHERE)
    for kind, name in ((ORIGIN, "github.com/acme"), (DIRECTORY, "~/code"), (DIRECTORY, "~/clients"))
    for copies in (Repository(), CLIENT)
]
rules = st.dictionaries(st.sampled_from(RULES), st.just(Source()), max_size=3)
repositories = st.sampled_from([CLIENT, FORK, COPY, Repository(), Repository((MINE,))])
memories = st.sampled_from([NEW, SYNCED, SYNCED._replace(detached=True)])
with_less = st.sampled_from([GONE, REFUSED, here(None), here(Repository()), here(Repository(("example.com/a/b",)))])


def decide(seen, kept, sources):
    return placement(seen, kept, scope(sources), Meta(RECORDS), POLICY)


@given(rules, repositories, memories, st.lists(with_less, min_size=1, max_size=4))
def test_taking_evidence_away_never_sends_what_was_kept_out(sources, repository, kept, later):
    found = decide(here(repository), kept, sources)
    if found.exclusion:
        for seen in later:
            found = decide(seen, found.remembered, sources)
            assert found.exclusion


@given(rules)
def test_nor_does_losing_all_state_as_well_under_an_origin_rule(sources):
    sources |= BY_ORIGIN.sources
    assert decide(GONE, NEW, sources).exclusion and decide(REFUSED, NEW, sources).exclusion


@given(rules, st.sampled_from(RULES), repositories, memories)
def test_one_more_rule_never_sends_what_was_kept_out(sources, more, repository, kept):
    before, after = (decide(here(repository), kept, each) for each in (sources, {**sources, more: Source()}))
    assert after.exclusion or not before.exclusion


@given(rules, repositories, memories)
def test_asking_again_changes_nothing(sources, repository, kept):
    first = decide(here(repository), kept, sources)
    again = decide(here(repository), first.remembered, sources)
    assert (bool(again.exclusion), again.remembered) == (bool(first.exclusion), first.remembered)


@given(repositories, memories)
def test_a_rule_that_was_not_accepted_takes_no_new_project(repository, kept):
    found = placement(here(repository), kept._replace(key=None), ARRIVED, Meta({}), POLICY)
    assert found.exclusion and not found.claims
