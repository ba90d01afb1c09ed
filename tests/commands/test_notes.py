"""`ls` and `show`."""

import json

import pytest

import memsync
from tests.support.lab import FAILED, note, put

NOTES = {
    "db.md": note("db", "The port is 5433.\n", "where Postgres listens"),
    "sub/plain.md": "\ufeff# Tabs\r\n\r\nI prefer \x1b[31mtabs.\r\n",
}


def test_notes_are_listed_and_read_as_they_are_on_disk(lab):
    app = lab.a.project("code/app", NOTES)
    lab.a.project("code/site", {"MEMORY.md": "It is all here.\n"})
    lab.a.migrate()
    app.write("new.md", note("new"))
    put(lab.a.store / "global/me.md", note("me"))
    machine = lab.a.machine
    assert [(each.name, each.key, each.notes) for each in memsync.list_projects(machine)] == [
        ("global", None, 1),
        ("app", "~/code/app", 3),
        ("site", "~/code/site", 0),
    ]
    assert [(each.path, each.description) for each in memsync.list_notes(machine, "app")] == [
        ("projects/code+app/db.md", "where Postgres listens"),
        ("projects/code+app/new.md", "about new"),
        ("projects/code+app/sub/plain.md", "Tabs"),
    ]
    everything = memsync.list_notes(machine)
    assert len(everything) == 4 and everything[:1] == memsync.list_notes(machine, "global")
    for name in (everything[1].path, everything[1].file, "db", "app/db.md"):
        assert memsync.read_note(machine, name) == NOTES["db.md"]
    assert memsync.read_note(machine, "site") == "It is all here.\n"
    for name in (lab.a.store / ".git/config", "projects/code+app/none.md", "projects/code+app/../../../config.toml"):
        with pytest.raises(memsync.MemsyncError, match=r"note|neither"):
            memsync.read_note(machine, name)


def test_the_commands(lab):
    lab.a.project("code/app", NOTES)
    lab.a.migrate()
    assert lab.a.run("ls").splitlines()[-1].split() == ["app", "2", "~/code/app"]
    assert json.loads(lab.a.run("ls", "app", "--json"))[0]["description"] == "where Postgres listens"
    assert lab.a.run("show", "plain") == "# Tabs\n\nI prefer \\x1b[31mtabs.\n"
    assert "~/code/app" in lab.a.run("ls", "ap", code=FAILED)


def test_a_listed_note_can_be_read_before_its_folder_is_committed(lab):
    lab.a.migrate()
    put(lab.a.store / "global/tabs.md", "I prefer tabs.\n")
    (listed,) = memsync.list_notes(lab.a.machine)
    assert memsync.read_note(lab.a.machine, listed.path) == "I prefer tabs.\n"
