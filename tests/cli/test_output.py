"""What a person reads: which store a command meant, and each notice where it matters."""

import json

import pytest

import memsync
from tests.support.lab import PARTIAL, init_repository, note, put


@pytest.fixture
def two_stores(lab):
    """A project in the default store and one in `work`, each with a `db.md` that has changed once."""
    own, client = (lab.a.project(name, {"db.md": note("db"), "b.md": note("b")}) for name in ("code/app", "job/api"))
    work = memsync.named_store(lab.a.machine, "work")
    memsync.migrate(work, remote=init_repository(lab.root / "work.git", bare=True), only=[client.path])
    lab.join(lab.a)
    own.append("db.md", "<own>\n")
    client.append("db.md", "<client>\n")
    assert lab.a.sync().complete and memsync.sync(work).complete
    return own, client


def test_history_is_that_of_the_store_one_stands_in(lab, two_stores):
    own, client = two_stores
    (below := client.path / "src").mkdir()
    said = lab.a.run("diff", "HEAD", cwd=below)
    assert said.startswith("Store work:\n") and "+<client>" in said
    assert lab.a.run("log").startswith("Store default:\n")
    newest = json.loads(lab.a.run("log", "--json", cwd=below))[0]
    assert newest["summary"] == "update ~/job/api" and "+<client>" in lab.a.run("diff", newest["commit"])
    assert lab.a.run("undo", cwd=below).startswith("Store work:\n")
    assert "<client>" not in client.read("db.md") and "<own>" in own.read("db.md")


def test_a_remedy_reaches_its_own_store_from_another_stores_project(lab, two_stores):
    own, client = two_stores
    for name in own.files():
        (own.memory / name).unlink()
    assert "`memsync --store default restore`" in lab.a.run("sync", code=PARTIAL, cwd=client.path)
    lab.a.run("--store", "default", "restore", cwd=client.path)
    assert own.notes() == {"db.md", "b.md"}


def test_log_has_only_commits_that_changed_a_note(lab):
    lab.pair({"n.md": note("n")})
    memsync.rename_device(lab.a.machine, "studio")
    assert [entry.summary for entry in memsync.log(lab.a.machine)] == ["update ~/code/app"]


def test_only_a_command_that_bears_on_it_reminds_of_what_waits(lab):
    lab.pair({"n.md": note("n")})
    put(lab.a.claude / "skills/deploy/run.sh", "echo deploy\n")
    for laptop in (lab.a, lab.b):
        memsync.carry(laptop.machine)
    assert "skills/deploy" in lab.b.run("sync")
    assert "skills/deploy" not in lab.b.run("devices", "--rename", "desk")
