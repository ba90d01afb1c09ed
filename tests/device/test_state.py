"""State files of the wrong shape, and the order in which writes reach the disk."""

import json
import os

import pytest

import memsync
from memsync.device.state import SyncState
from memsync.disk import state
from tests.support.installed import hooks_only
from tests.support.lab import note, posix_only, put


@pytest.mark.parametrize("wrong", [[1], {"a": 1}, {"a": {"b": [None]}}, "text", 7, True, None])
def test_state_of_the_wrong_shape_counts_as_lost(lab, wrong):
    busy = lab.a.project("code/busy", {"b.md": note("b")})
    busy.transcript(age=0)
    ours, theirs = lab.pair({"n.md": note("n")})
    hooks_only(lab.a)
    memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
    paths = [*lab.a.root.glob("local/**/*.json"), *lab.a.root.glob("cache/*.json"), lab.a.store / ".git/memsync.json"]
    assert len(paths) >= 9
    for path in paths:
        put(path, json.dumps(dict.fromkeys(json.loads(path.read_text()), wrong)))
    ours.append("n.md", "<more>\n")
    memsync.doctor(lab.a.machine)
    lab.a.status()
    lab.settle()
    assert theirs.read("n.md") == note("n") + "<more>\n" and busy.read("b.md") == note("b")


def test_state_reads_back_as_it_was_written_and_ignores_a_later_releases_fields():
    value = SyncState(tip=("digest", "refs/heads/main", None), synced="a" * 40, owed={"global": {"n.md": None}})
    assert state.parse(state.dump(value), SyncState) == value
    assert state.parse(b'{"purge": true, "newer": [1]}', SyncState) == SyncState(purge=True)
    assert state.parse(b'{"purge": true, "synced": "not an id"}', SyncState) == SyncState()


@posix_only
def test_every_file_is_flushed_before_it_is_renamed_into_place(lab, monkeypatch):
    ours, theirs = lab.pair({"n.md": note("n")})
    theirs.append("n.md", "<theirs>\n")
    theirs.write("new.md", note("new"))
    lab.b.sync()
    ours.append("n.md", "<ours>\n")
    flushed, placed = set(), {}

    def identity(status):
        return status.st_ino, status.st_size

    def placing(real):
        def place(source, target, **options):
            placed[str(target)] = identity(os.stat(source)) in flushed
            real(source, target, **options)

        return place

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(identity(os.fstat(descriptor))))
    for name in ("replace", "rename", "link"):
        monkeypatch.setattr(os, name, placing(getattr(os, name)))
    assert lab.a.sync().sent
    assert {
        str(ours.memory / "n.md"),
        str(ours.memory / "new.md"),
        str(lab.remote / "refs/heads/main"),
    } <= placed.keys()
    assert [path for path, was_flushed in placed.items() if not was_flushed] == []
