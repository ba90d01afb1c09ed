"""MEMSYNC_HISTORIES sets how many histories run, and MEMSYNC_SEED the number of the first."""

import os
import pkgutil
import random
import shutil
from collections import Counter
from importlib import import_module

import pytest

from tests import histories
from tests.histories.world import DEVICES, Feature, World
from tests.support.lab import UNDER_WINE, let_files_age

HISTORIES = int(os.environ.get("MEMSYNC_HISTORIES", 6 if UNDER_WINE else 16))
FIRST = int(os.environ.get("MEMSYNC_SEED", 0))
STEPS = 20
# An invariant is starved if fewer than this share of its feature's histories really try it.
FAIR_SHARE, ENOUGH_TO_TELL = 0.15, 80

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
    for feature in features:
        feature.wind_down()
    world.converge()
    for part in (world, *features):
        part.check_the_end()
    return features


def test_the_promises_hold_in_every_history(tmp_path):
    chosen, tried, failures = Counter(), Counter(), {}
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
        shutil.rmtree(world.lab.root, ignore_errors=True)
    print(f"{HISTORIES} histories from {FIRST}; tried: {dict(tried)}; failed: {list(failures)}")
    if failures:
        raise next(iter(failures.values()))
    invariants = [name for feature in FEATURES for name in feature.invariants] if HISTORIES >= ENOUGH_TO_TELL else []
    assert not [name for name in invariants if tried[name] <= FAIR_SHARE * chosen[name]], "an invariant is starved"
