"""MEMSYNC_HISTORIES sets how many histories run, and MEMSYNC_SEED the number of the first."""

import os
import pkgutil
import random
import shutil
from collections import Counter
from fractions import Fraction
from importlib import import_module
from math import comb

import pytest

from tests import histories
from tests.histories.world import DEVICES, Feature, World
from tests.support.lab import UNDER_WINE, let_files_age

HISTORIES = int(os.environ.get("MEMSYNC_HISTORIES", 6 if UNDER_WINE else 10))
FIRST = int(os.environ.get("MEMSYNC_SEED", 0))
STEPS = 20
# An invariant is starved if it is really tried in fewer than this share of its feature's histories. The run fails
# only where chance would give so few tries less than once in a thousand.
FAIR_SHARE, BY_CHANCE = 0.1, 0.001
# Of the lines that are removed, this share must have no excuse for coming back. Fewer lines than this cannot tell.
MUST_STAY_AWAY, ENOUGH_LINES = 0.6, 200

for module in pkgutil.iter_modules(histories.__path__, f"{histories.__name__}."):
    import_module(module.name)
FEATURES = sorted(Feature.__subclasses__(), key=lambda feature: (feature.chance < 1, feature.__name__))


def play(world, seed):
    """One history, with a random few of the features. Each is drawn by itself, so that adding one changes no other."""
    features = [kind(world) for kind in FEATURES if random.Random(f"{seed} {kind.__name__}").random() < kind.chance]
    methods = (getattr(feature, name) for feature in features for name in vars(type(feature)))
    rules = [method for method in methods if hasattr(method, "weight")]
    for feature in features:
        feature.begin()
    for step in world.random.choices(rules, [method.weight for method in rules], k=STEPS):
        step(world.random.choice(DEVICES))
        for part in (world, *features):
            part.check()
    world.offline.clear()
    world.fault = None
    world.age_locks()
    for device in DEVICES:
        world.sync(device)
    for feature in sorted(features, key=lambda feature: feature.winds_down_last):
        feature.wind_down()
    world.converge()
    for part in (world, *features):
        part.check_the_end()
    return features


def is_starved(tries, histories):
    """Whether so few tries, or fewer, would be too unlikely if each history had a fair share's chance."""
    ways = (
        comb(histories, n) * Fraction(FAIR_SHARE) ** n * Fraction(1 - FAIR_SHARE) ** (histories - n)
        for n in range(tries + 1)
    )
    return tries < FAIR_SHARE * histories and sum(ways) < BY_CHANCE


def test_an_invariant_is_starved_only_beyond_chance():
    assert is_starved(0, 80) and is_starved(50, 1000) and not is_starved(0, 16) and not is_starved(95, 1000)


def test_the_promises_hold_in_every_history(tmp_path):
    chosen, tried, excused, failures, removed, bound = Counter(), Counter(), Counter(), {}, 0, 0
    for seed in range(FIRST, FIRST + HISTORIES):
        world = World(tmp_path.resolve() / str(seed), random.Random(seed))
        with pytest.MonkeyPatch.context() as patch:
            if seed % 4 == 0:
                let_files_age(patch)
            try:
                chosen.update(name for feature in play(world, seed) for name in feature.invariants)
            except Exception as error:
                failures[seed] = error
                print(
                    f"\nHistory {seed}: {error!r}",
                    *(line.replace(str(world.lab.root), "") for line in world.log),
                    sep="\n  ",
                    flush=True,
                )
        tried.update(world.tried)
        excused.update(world.excused)
        removed, bound = removed + len(world.ever_removed), bound + len(world.removed)
        shutil.rmtree(world.lab.root, ignore_errors=True)
    print(f"{HISTORIES} histories from {FIRST}; tried: {dict(tried)}; failed: {list(failures)}")
    print(f"{bound} of {removed} removed lines had to stay away; excused for {dict(excused)}")
    if failures:
        raise next(iter(failures.values()))
    assert not [name for name in chosen if is_starved(tried[name], chosen[name])], "an invariant is starved"
    assert removed < ENOUGH_LINES or bound >= MUST_STAY_AWAY * removed, "too many removed lines are excused"
