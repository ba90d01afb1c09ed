"""What a person reads: which store a command meant, and each notice where it matters."""

import json
import os

import pytest

import memsync
from tests.support.lab import PARTIAL, TOKEN, files, init_repository, note, posix_only, put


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


def test_status_fits_on_a_screen_with_two_stores(lab, two_stores):
    for number in range(20):
        lab.a.project(f"code/p{number}", {"n.md": note("n")})
        lab.a.project(f"private/p{number}", {"n.md": note("n")})
    emptied = lab.a.project("code/aaa", {"n.md": note("n")})
    memsync.ignore(lab.a.machine, lab.a.home / "private")
    for name in emptied.files():
        (emptied.memory / name).unlink()
    lab.a.sync(allow_deletes=True)
    said = lab.a.run("status")
    assert said.startswith("Everything here has reached the remote of its store, except 20 projects")
    assert len(said.splitlines()) <= 24 and "22 notes in 21 projects: ~/code/app, " in said
    assert said.count("not encrypted") == 2 and "~/private/p19" in lab.a.run("status", "--all")


def test_the_first_line_of_status_names_what_is_wrong_and_nothing_repeats_it(lab, two_stores):
    two_stores[1].append("db.md", f"{TOKEN}\n")
    first, remedy, *rest = lab.a.run("status", code=PARTIAL).splitlines()
    assert first.startswith("Store work: Not everything") and "db.md: held: line 12 looks like a GitHub token" in first
    assert "`memsync --store work allow " in remedy and "token" not in "".join(rest)


def test_status_says_what_is_encrypted_carried_and_kept(lab):
    pytest.importorskip("pyrage")
    _, theirs = lab.pair({"n.md": note("n")})
    assert (lab.a.status().encrypted, lab.a.status().carried, lab.a.status().brain) == (False, (), None)
    memsync.carry(lab.a.machine, ["skills"])
    memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
    memsync.encrypt(lab.a.machine)
    said = lab.a.run("status")
    assert all(text in said for text in (".git, encrypted;", "carried: skills\n", "kept in ~/Brain\n"))
    lab.b.sync()
    assert lab.b.status().encrypted  # Though it has no key.
    assert (lab.b.status().unsent_commits, lab.b.status().safe) == (0, False)
    assert lab.b.run("status", code=PARTIAL).startswith("Nothing shows that this memory is still on the remote: it is")
    theirs.append("n.md", "More.\n")
    lab.b.sync()
    assert (lab.b.status().unsent_commits, lab.b.status().safe) == (1, False)


@posix_only
def test_the_list_before_the_first_send_has_what_would_be_sent(lab):
    lab.join(lab.a)
    lab.a.project("clients/acme")
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.b.project("clients/acme", {"n.md": note("n")})
    lab.b.project("code/app", {"MEMORY.md": "The merger closes in March.\n"})
    ours, theirs = os.openpty()
    with lab.b.start("migrate", "--remote", lab.remote, stdin=theirs) as process:
        os.write(ours, b"n\n")
        said = process.stdout.read().decode()
    os.close(ours)
    os.close(theirs)
    assert "1  ~/code/app  all in MEMORY.md\n" in said and "acme" not in said and not lab.b.root.exists()


def test_the_shell_is_offered_notes_stores_and_devices(lab, two_stores):
    own, client = two_stores
    lab.join(lab.b)
    lab.a.sync()
    for name in ("deploy.md", "d$(reboot).md"):
        own.write(name, note("d"))
    before = files(lab.a.home)

    def offered(typed, cwd=None):
        words = {"COMP_WORDS": f"memsync {typed}", "COMP_CWORD": str(len(typed.split()))}
        lab.a.env |= {"_MEMSYNC_COMPLETE": "bash_complete", **words}
        return [line.removeprefix("plain,") for line in lab.a.run(cwd=cwd).split()]

    assert offered("undo d") == ["db.md", "deploy.md"] and offered("show app/de") == ["app/deploy.md"]
    assert offered("log a", cwd=client.path) == offered("--store work log a") == ["api"]
    assert offered("log ./") == ["file,./"]
    assert offered("sync --store w") == ["work"] and offered("devices --retire l") == ["linux"]
    assert files(lab.a.home) == before


def test_review_covers_every_store(lab, two_stores):
    two_stores[1].append("db.md", f"{TOKEN}\n")
    default, work = lab.a.run("review").split("Store work:")
    assert "Nothing waits" in default and "`memsync --store work allow " in work
