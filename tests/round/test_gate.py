"""A round that is skipped, and everything that must stop it from being skipped."""

import json
import os
import shutil
import time
from dataclasses import replace

import pytest

import memsync
from memsync.commands import unattended
from memsync.disk.cache import RACY_NS
from memsync.round.gate import LIFETIME
from tests.support.gate import arm, was_skipped
from tests.support.lab import files, init_repository, kinds, let_files_age, note, put


@pytest.fixture
def app(lab, monkeypatch):
    let_files_age(monkeypatch)
    ours, _ = lab.pair({"one.md": note("one")})
    arm(lab.a)
    return ours


def test_a_skipped_round_counts_as_one(lab, app):
    before = lab.a.status().last_sync
    lab.a.skew += 100
    skipped = lab.a.sync()
    assert was_skipped(lab.a) and lab.a.status().last_sync > before + 99
    lab.a.skew += LIFETIME
    assert lab.a.sync() == skipped and not was_skipped(lab.a)


def test_the_command_skips_without_importing_the_round(lab):
    lab.pair({"one.md": note("one")})
    said = lab.a.run("sync")
    time.sleep(RACY_NS / 1e9)
    arm(lab.a, lambda machine: lab.a.run("sync"))
    lab.a.env["PYTHONPROFILEIMPORTTIME"] = "1"
    output = lab.a.run("sync")
    assert was_skipped(lab.a) and said in output and "memsync.round.gate" in output
    assert not [name for name in ("memsync.round.steps", "dulwich", "filelock") if name in output]


def test_files_that_come_and_go_beside_the_projects_keep_the_gate(lab, app):
    put(app.path / "build.log", "Done")
    os.replace(put(lab.a.home / "state.tmp", (lab.a.home / ".claude.json").read_text()), lab.a.home / ".claude.json")
    put(lab.a.home / ".shell_history", "ls")
    lab.a.sync()
    assert was_skipped(lab.a)


def edit_keeping_size_and_time(lab, app):
    status = (app.memory / "one.md").stat()
    app.write("one.md", app.read("one.md").replace("fact", "tact"))
    if os.name != "nt":  # There, nothing else in a file's status would show the edit.
        os.utime(app.memory / "one.md", ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "an edit": edit_keeping_size_and_time,
    "a global note": lambda lab, app: put(lab.a.store / "global/deep/new.md", note("new")),
    "a native note": lambda lab, app: put(app.native / "late.md", note("late")),
    "a new checkout": lambda lab, app: lab.a.project("code/new"),
    "a first native note": lambda lab, app: lab.a.project("code/new", {"n.md": note("n")}, used=False),
    "a new origin": lambda lab, app: init_repository(app.path / ".git", bare=False, origin="example.com:acme/app"),
    "another store's rule": lambda lab, app: put(lab.a.home / ".memsync-work/config.toml", 'only = ["~/code"]'),
    "a new folder in the store": lambda lab, app: put(lab.a.store / "projects/other/n.md", note("n")),
    "a lost pointer": lambda lab, app: app.settings.unlink(),
    "a lost copy of the index": lambda lab, app: put(lab.a.root / "local/global.md", "Wrong"),
    "lost history": lambda lab, app: shutil.rmtree(lab.a.store / ".git"),
    "news": lambda lab, app: put(lab.b.store / "global/new.md", note("new")) and lab.b.sync(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_acted_on(lab, app, change):
    CHANGES[change](lab, app)
    before = files(lab.a.home)
    lab.a.sync()
    after = files(lab.a.home)
    assert not was_skipped(lab.a)
    assert [path for path in after if after[path] != before.get(path) and "/cache/" not in path]


def test_a_detached_project_keeps_the_gate_and_its_open_conversation_is_seen(lab, app):
    in_store = app.memory
    memsync.ignore(lab.a.machine, app.path)
    arm(lab.a)
    put(in_store / "late.md", note("late"))
    lab.a.sync()
    assert app.memory == app.native and app.notes() == {"one.md", "late.md"}


def test_a_remote_that_fails_is_reported(lab, app):
    lab.unplug()
    assert kinds(lab.a.sync()) == kinds(lab.a.sync()) == ["offline"]


def test_what_pull_left_unsent_is_sent(lab, app):
    app.append("one.md", "More.\n")
    for _ in range(3):
        memsync.pull(lab.a.machine)
    assert lab.a.sync().sent


def test_a_conversation_starts_without_a_round_but_a_new_project_gets_one(lab, app):
    app.transcript()
    arm(lab.a, lambda machine: unattended.scheduled_round(replace(machine, unattended=True)))
    state = lab.a.home / ".claude.json"
    put(state, json.dumps({**json.loads(state.read_text()), "numStartups": 2}))
    app.transcript(age=0)
    unattended.before_conversation(replace(lab.a.machine, unattended=True), str(app.path))
    assert was_skipped(lab.a)
    new = lab.a.project("notes", used=False, checkout=False)
    unattended.before_conversation(replace(lab.a.machine, unattended=True), str(new.path))
    assert new.memory != new.native


@pytest.mark.parametrize("feature", ["brain", "carry", "encryption"])
def test_a_feature_that_is_on_keeps_the_gate_and_is_seen_by_it(lab, app, feature):
    if feature == "brain":
        memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
        changed = lab.a.home / "Brain/global/new.md"
    elif feature == "carry":
        memsync.carry(lab.a.machine)
        changed = lab.a.claude / "rules/new.md"
    else:
        pytest.importorskip("pyrage")
        memsync.encrypt(lab.a.machine)
        changed = app.memory / "new.md"
    arm(lab.a)
    put(changed, note("new", "A new fact.\n"))
    assert lab.a.sync().sent


def test_a_brain_that_is_checked_in_turn_gets_every_turn(lab, app, monkeypatch):
    monkeypatch.setattr("memsync.brain.mirror.CHECKED_PER_ROUND", 1)
    for name in ("two", "three"):
        lab.a.project(f"code/{name}", {"one.md": note("one")})
    memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
    pages = list(lab.a.home.glob("Brain/projects/*/one.md"))
    assert len(pages) == 3
    for page in pages:
        for _ in range(7):
            lab.a.sync()
        page.unlink()
        for _ in pages:
            lab.a.sync()
        assert page.exists()
