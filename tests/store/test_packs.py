"""Reading what git wrote, and consolidation: its cost, kills, and devices that share a drive."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memsync.errors import DamagedError
from memsync.notes.blob import object_id
from memsync.store import consolidate, packs
from memsync.store.objects import BLOB, Objects
from memsync.store.sharing import PRIVATE
from tests.support.lab import REPOSITORY, git, init_repository, note, objects_text, posix_only, put


@pytest.fixture
def bare(tmp_path):
    return init_repository(tmp_path / "bare.git", bare=True)


@pytest.fixture(autouse=True)
def no_fsync(monkeypatch):
    """Only a power cut could tell, and these tests write thousands of files."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def write(repository, label, count):
    """Flush some blobs: a few are loose, many are a pack. Returns them by id."""
    with closing(Objects(str(repository))) as objects:
        blobs = {objects.add(BLOB, data): data for data in (f"{label} {n}\n".encode() for n in range(count))}
        objects.flush()
    return blobs


def assert_has(repository, blobs):
    with closing(Objects(str(repository))) as objects:
        assert {id: objects.read(id) for id in blobs} == blobs


def count(repository, pattern):
    return len(list(repository.glob(f"objects/{pattern}")))


def git_history(tmp_path, *options):
    """A repository with ten overlapping packs of git's, full of deltas. Returns its git directory and blobs."""
    git(tmp_path, "init", "-q", "work")
    work, lines, blobs = tmp_path / "work", [os.urandom(30).hex() + "\n" for _ in range(200)], {}
    for number in range(10):
        lines[number * 7] = f"Edit {number}\n"
        data = put(work / "a.md", "".join(lines)).read_bytes()
        git(work, "add", "-A")
        git(work, "-c", "maintenance.auto=false", "commit", "-m", "Edit")
        git(work, *options, "repack", "-af")
        blobs[git(work, "rev-parse", "HEAD:a.md").strip()] = data
    git(work, "prune-packed")
    return work / ".git", blobs


@pytest.mark.parametrize("offsets", ["true", "false"])
def test_gits_deltas_are_read_and_survive_consolidation(tmp_path, offsets):
    repository, blobs = git_history(tmp_path, "-c", f"repack.useDeltaBaseOffset={offsets}")
    git(repository, "multi-pack-index", "write")
    assert count(repository, "pack/*.pack") == 10
    assert_has(repository, blobs)
    blobs |= write(repository, "new", 1)
    (index,) = repository.glob("objects/pack/*.idx")
    assert "chain length" in git(repository, "verify-pack", "-v", index)
    assert_has(repository, blobs)
    git(repository, "fsck", "--strict")


def test_a_flipped_bit_is_damage_and_never_wrong_text(bare):
    blobs = write(bare, "note", 65)
    chance, damaged = random.Random(1), 0
    for path in bare.glob("objects/pack/*"):
        whole = path.read_bytes()
        for at in chance.sample(range(len(whole)), 60):
            for spoiled in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]):
                path.write_bytes(spoiled)
                try:
                    assert_has(bare, blobs)
                except DamagedError:
                    damaged += 1
        path.write_bytes(whole)
    assert damaged > 120


def test_damage_is_not_consolidated_away_and_stops_nothing(bare):
    write(bare, "damaged", 65)
    (pack,) = bare.glob("objects/pack/*.pack")
    pack.write_bytes(spoiled := pack.read_bytes()[:40] + b"rot" + pack.read_bytes()[43:])
    empty, blobs = put(bare / "objects/00" / ("0" * 38), ""), {}
    for number in range(30):
        blobs |= write(bare, number, 16 + number % 2)
    assert_has(bare, blobs)
    assert pack.read_bytes() == spoiled and empty.exists()
    assert count(bare, "pack/*.pack") <= 10


def test_consolidation_is_amortised_and_bounded():
    sizes, copied, rounds, step = {}, 0, 5000, 100_000
    for number in range(rounds):
        sizes[str(number)] = step
        if chosen := consolidate.choose(sizes):
            sizes[f"{number}+"] = merged = sum(sizes.pop(name) for name in chosen)
            assert merged <= 32 << 20
            copied += merged
        assert sum(size < 16 << 20 for size in sizes.values()) <= 9
    assert copied < 8 * rounds * step


class Killed(BaseException):
    pass


def test_a_kill_at_any_point_of_consolidation_loses_nothing(tmp_path, monkeypatch):
    left = [0]

    def dying(real):
        def call(*arguments):
            left[0] -= 1
            if left[0] < 0:  # From then on every call fails, so nothing is cleaned up either.
                raise Killed
            return real(*arguments)

        return call

    for step in range(1000):
        repository, blobs = init_repository(tmp_path / str(step), bare=True), {}
        with monkeypatch.context() as patch:
            patch.setattr(consolidate, "_MAX_PACKS", 99)
            for number in range(3):
                blobs |= write(repository, number, 65)
            blobs |= (single := write(repository, "loose", 2))
            patch.setattr(consolidate, "_MAX_PACKS", 2)
            patch.setattr(consolidate, "_CROWDED", 1)
            left[0] = step
            try:
                with monkeypatch.context() as kill:
                    kill.setattr(os, "replace", dying(os.replace))
                    kill.setattr(os, "unlink", dying(os.unlink))
                    consolidate.consolidate(str(repository / "objects"), single, PRIVATE)
                break
            except Killed:
                assert_has(repository, blobs)
            consolidate.consolidate(str(repository / "objects"), single, PRIVATE)
        assert_has(repository, blobs)
        assert count(repository, "??/*") == 0 and count(repository, "pack/*.pack") <= 2
    assert step >= 4 + 2 + 8  # The files of two new packs, two loose objects, and the files of four old packs.


def test_a_reader_follows_objects_that_another_device_moves(bare):
    blobs = write(bare, "first", 65) | write(bare, "loose", 3)
    with closing(Objects(str(bare))) as reader:
        assert reader.find("0" * 40) is None
        old = [*bare.glob("objects/pack/*"), *bare.glob("objects/??/*")]
        for number in range(100):
            write(bare, number, 16 + number % 2)
        assert not any(path.exists() for path in old)
        assert {id: reader.read(id) for id in blobs} == blobs


def test_devices_that_write_and_consolidate_at_once_lose_nothing(bare):
    def device(name):
        blobs = {}
        for number in range(20):
            blobs |= (latest := write(bare, f"{name} {number}", 16 + number % 2))
            assert_has(bare, latest)
        return blobs

    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(device, "abcd"))
    for blobs in written:
        assert_has(bare, blobs)
    assert "d 19 16" in objects_text(bare)


def test_only_old_litter_is_cleared(bare):
    old = [put(bare / "objects" / name, "") for name in ("tmp_obj_old", "pack/pack-old.idx")]
    kept = [put(bare / "objects/pack/pack-unindexed.pack", "")]
    for path in old + kept:
        os.utime(path, (time.time() - 3 * 86400,) * 2)
    kept += [put(bare / "objects" / name, "") for name in ("tmp_obj_new", "pack/pack-new.idx")]
    write(bare, "note", 1)
    assert not any(path.exists() for path in old) and all(path.exists() for path in kept)


def test_borrowed_objects_are_found(bare, tmp_path):
    borrower = init_repository(tmp_path / "borrower.git", bare=True)
    put(borrower / "objects/info/alternates", "../../bare.git/objects\n")
    assert_has(borrower, write(bare, "packed", 65) | write(bare, "loose", 1))


ROUNDS = """
import os, resource, sys, memsync
from memsync.store import consolidate
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
os.fsync = lambda descriptor: None
consolidate._CROWDED = 2  # Loose objects are packed ten times as often, so these rounds stand for a thousand.
homes = sys.argv[1:]
machines = [memsync.Machine(home=home, name=str(number)) for number, home in enumerate(homes)]
packs = set()
for number in range(120):
    machine = machines[number % 20 == 0]
    with open(f"{machine.home}/.memsync/store/projects/code+app/{machine.name}.md", "w") as file:
        file.write(f"Round {number}\\n")
    report = memsync.sync(machine)
    assert report.sent and not report.problems and not report.notices, report
    packs.update(os.listdir(f"{homes[0]}/.memsync/store/.git/objects/pack"))
print(len(os.listdir("/dev/fd")), len(packs) // 2)
"""


@posix_only
def test_many_rounds_leave_few_files_and_no_descriptors(lab):
    lab.pair({"a.md": note("a")})
    command = [sys.executable, "-c", ROUNDS, lab.a.home, lab.b.home]
    done = subprocess.run(command, env={**lab.a.env, "PYTHONPATH": str(REPOSITORY)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    descriptors, packs_written = map(int, done.stdout.split())
    assert descriptors < 10 and packs_written > 15
    for repository in (lab.remote, lab.a.store / ".git", lab.b.store / ".git"):
        assert count(repository, "pack/*.pack") <= 9 and count(repository, "??/*") <= 256
        git(repository, "fsck", "--strict")


@posix_only
def test_more_packs_than_descriptors_can_be_read(bare):
    import resource

    blobs = {}
    for number in range(300):
        data = b"%d" % number
        id = object_id(b"blob", data)
        packs.write_pack(str(bare / "objects"), 1, [packs.record_of(id, BLOB, data)], PRIVATE)
        blobs[id] = data
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert_has(bare, blobs)
        write(bare, "one more", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert count(bare, "pack/*.pack") == 1
    assert_has(bare, blobs)
