"""`purge`: one project leaves every history, and the others keep theirs."""

import shutil

import pytest

import memsync
from tests.histories.apart import reachable_text
from tests.round.test_crashes import each_write_point
from tests.support.faults import injected
from tests.support.lab import FAILED, files, git, kinds, note, objects_text, posix_only, put
from tests.support.servers import git_daemon

ACME = "git@example.com:acme/billing.git"
KEY = "~/clients/acme"


def with_a_client(lab):
    """A shared project with two wordings in its history, and a client's on `a` alone."""
    client = lab.a.project("clients/acme", {"n.md": note("n", "<nda>\n")}, ACME)
    ours, theirs = lab.a.project("code/app", {"n.md": "<first>\n"}), lab.b.project("code/app")
    for laptop in (lab.a, lab.b):
        laptop.migrate(remote=lab.remote)
    ours.write("n.md", "<second>\n")
    client.append("n.md", "<nda again>\n")
    lab.a.sync()
    return client, ours, theirs


def assert_purged(lab):
    for text in (reachable_text(lab.remote), *(objects_text(laptop.store / ".git") for laptop in (lab.a, lab.b))):
        assert "<nda" not in text and "acme" not in text and "<first>" in text
    for laptop in (lab.a, lab.b):
        assert not [path for path, data in files(laptop.root).items() if b"<nda" in data]


def test_nothing_is_left_on_a_device_without_the_checkout(lab):
    client, ours, theirs = with_a_client(lab)
    memsync.refresh_brain(lab.b.machine, lab.b.home / "Brain")
    memsync.name_project(lab.b.machine, KEY, "Acme")
    put(lab.b.home / "Brain/projects/Acme/n.md", "<nda, scribbled>\n")
    memsync.search(lab.b.machine, "nda")
    put(lab.b.store / "projects/clients+acme/offline.md", "<nda offline>\n")
    theirs.write("offline.md", "<offline>\n")
    plan = memsync.purge(lab.a.machine, client.path, dry_run=True)
    assert (plan.keys, plan.notes, plan.kept_in) == ((KEY,), 1, (KEY,)) and client.memory != client.native
    assert memsync.purge(lab.a.machine, KEY).purged
    lab.settle()
    assert_purged(lab)
    left = [path for path, data in files(lab.b.home).items() if b"acme" in (path.encode() + data).lower()]
    assert not left and "offline.md" in ours.notes()
    assert client.memory == client.native and "<nda again>" in client.read("n.md")
    assert len(memsync.log(lab.b.machine, theirs.memory / "n.md")) == 2
    git(lab.remote, "fsck", "--strict")


@pytest.mark.parametrize("how", ["committed", "uncommitted", "lost history", "never joined", "blocked"])
def test_a_device_with_the_checkout_keeps_its_offline_edits_and_sends_none(lab, how):
    _, ours, theirs = with_a_client(lab)
    if how == "never joined":
        shutil.rmtree(lab.b.root)
    client = lab.b.project("src/billing", origin=ACME)
    lab.b.migrate(**({} if how == "never joined" else {"remote": lab.remote}))
    lab.unplug()
    client.write("offline.md", "<nda offline>\n")
    theirs.write("offline.md", "<offline>\n")
    expected = client.notes()
    if how != "uncommitted":
        lab.b.sync()
    lab.plug_in()
    if how == "lost history":
        shutil.rmtree(lab.b.store / ".git")
    memsync.purge(lab.a.machine, KEY)
    if how == "blocked":
        stub = client.write(".old.md.icloud", "")
        assert not lab.b.sync().complete and client.notes() >= expected and "<nda" not in reachable_text(lab.remote)
        stub.unlink()
    lab.b.migrate(remote=lab.remote)
    lab.settle()
    assert_purged(lab)
    assert client.memory == client.native and client.notes() == expected and "offline.md" in ours.notes()


@pytest.mark.parametrize("who", ["asker", "other"])
def test_a_purge_that_is_killed_is_finished_by_the_next_round(tmp_path, who):
    for lab, fault in each_write_point(tmp_path, stride=53):
        client, _, _ = with_a_client(lab)
        if who == "other":
            client = lab.b.project("src/billing", origin=ACME)
            lab.b.sync()
            memsync.purge(lab.a.machine, KEY)
        client.append("n.md", "<nda last>\n")
        with injected(fault):
            memsync.purge(lab.a.machine, KEY) if who == "asker" else lab.b.sync()
        assert "<nda last>" in client.read("n.md")
        if not (lab.a.root / "rules.json").exists():  # It died before it had been asked.
            continue
        for laptop in (lab.a, lab.b):
            assert laptop.sync().complete
        assert_purged(lab)
        assert client.read("n.md") == note("n", "<nda>\n<nda again>\n<nda last>\n")


def test_a_purge_waits_for_the_remote(lab):
    client, _, _ = with_a_client(lab)
    lab.unplug()
    report = memsync.purge(lab.a.machine, KEY)
    assert not report.purged and "not-purged" in kinds(report) and client.memory == client.native
    lab.plug_in()
    lab.settle()
    assert_purged(lab)


@posix_only
def test_a_remote_that_refuses_goes_on_syncing(lab):
    _, ours, _ = with_a_client(lab)
    git(lab.remote, "config", "receive.denyNonFastForwards", "true")
    with git_daemon(lab.root, "--enable=receive-pack") as base:
        memsync.set_remote(lab.a.machine, f"{base}/remote.git")
        report = memsync.purge(lab.a.machine, KEY)
        assert not report.purged and kinds(report) == ["not-purged", "refused"]
        assert "allow forced pushes" in str(report.problems)
        ours.write("new.md", "<new>\n")
        report = lab.a.sync()
        assert report.complete and "<new>" in lab.published() and "allow forced pushes" in str(report.notices)
        git(lab.remote, "config", "receive.denyNonFastForwards", "false")
        assert memsync.purge(lab.a.machine, KEY).purged and lab.a.sync().notices == ()


def test_linked_keys_go_together_and_a_project_below_stays(lab):
    lab.a.project("work", {"n.md": "<nda>\n"}, checkout=False)
    lab.a.project("work/inner", {"n.md": "<inner>\n"})
    other = lab.a.project("acme", {"m.md": "<nda too>\n"})
    lab.a.migrate()
    memsync.link(lab.a.machine, other.path, "~/work")
    assert memsync.purge(lab.a.machine, "~/work").keys == ("~/acme", "~/work")
    lab.join(lab.a)
    assert "<inner>" in lab.published() and "<nda" not in lab.published() and "acme" not in lab.published()
    assert other.notes() == {"n.md", "m.md"}


def test_its_part_of_the_set_up_and_commits_made_with_git_go_too(lab):
    with_a_client(lab)
    put(lab.a.store / ".setup/projects/clients+acme/instructions/CLAUDE.local.md", "<nda rules>\n")
    lab.a.sync()
    for folder in ("clients+acme", "code+app"):
        put(lab.a.store / "projects" / folder / "plain.md", "Plain.\n")
    git(lab.a.store, "add", "-A")
    git(lab.a.store, "commit", "-m", "What the acme people said")
    lab.settle()
    memsync.purge(lab.a.machine, KEY)
    lab.settle()
    assert_purged(lab)


def test_a_purged_project_can_be_let_back_in(lab):
    client, _, _ = with_a_client(lab)
    memsync.purge(lab.a.machine, KEY)
    client.write("n.md", note("n", "<afresh>\n"))
    memsync.unignore(lab.a.machine, client.path)
    lab.settle()
    assert (lab.b.store / "projects/clients+acme/n.md").read_text() == note("n", "<afresh>\n")
    assert "<nda" not in reachable_text(lab.remote)


def test_a_device_that_missed_a_forget_and_two_purges_brings_nothing_back(lab):
    _, ours, theirs = with_a_client(lab)
    lab.a.project("second", {"n.md": "<nda second>\n"})
    ours.write("secret.md", "<forgotten>\n")
    lab.settle()
    (ours.memory / "secret.md").unlink()
    memsync.purge(lab.a.machine, KEY)
    memsync.forget(lab.a.machine)
    memsync.purge(lab.a.machine, "~/second")
    theirs.write("offline.md", "<offline>\n")
    lab.settle()
    text = reachable_text(lab.remote) + objects_text(lab.b.store / ".git")
    assert "<offline>" in text and "<nda" not in text and "<forgotten>" not in text


@posix_only
def test_with_no_terminal_it_shows_the_plan_and_wants_a_yes(lab):
    with_a_client(lab)
    output = lab.a.run("purge", KEY, code=FAILED)
    assert "1 note" in output and "example.com/acme/billing" in output and "--yes" in output
    assert "<nda>" in reachable_text(lab.remote)


def test_backups_of_undone_edits_and_of_an_earlier_name_in_the_brain_go_too(lab):
    _, _, theirs = with_a_client(lab)
    lab.b.sync()
    memsync.refresh_brain(lab.b.machine, lab.b.home / "Brain")
    for name, text in (("acme", "<nda, scribbled>\n"), ("app", "<scribbled>\n")):
        put(lab.b.home / "Brain/projects" / name / "n.md", text)
    memsync.name_project(lab.b.machine, KEY, "Client")
    memsync.undo(lab.b.machine, path=put(lab.b.store / "projects/clients+acme/n.md", "<nda, undone>\n"))
    memsync.undo(lab.b.machine, path=theirs.write("n.md", "<undone>\n"))
    assert len(saved := set(files(lab.b.root / "backups").values())) == 4
    memsync.purge(lab.a.machine, KEY)
    lab.settle()
    assert set(files(lab.b.root / "backups").values()) == {data for data in saved if b"<nda" not in data}


def test_the_backup_of_a_subdirectorys_native_folder_goes_too(lab):
    client = lab.a.project("clients/acme", {"n.md": "<nda>\n"}, ACME)
    lab.a.project("clients/acme/api", {"old.md": "<nda below>\n"}, checkout=False)
    lab.a.project("clients/acme-fans", {"n.md": "<fans>\n"})
    lab.join(lab.a)
    assert b"<nda below>\n" in files(lab.a.root / "backups").values()
    memsync.purge(lab.a.machine, KEY)
    assert set(files(lab.a.root / "backups").values()) == {b"<fans>\n"} and client.notes() == {"n.md", "old.md"}


def test_a_device_that_hears_of_it_counts_the_notes_that_it_keeps(lab):
    lab.pair({"n.md": note("n")})
    memsync.purge(lab.a.machine, "~/code/app")
    assert [(project.state, project.notes) for project in lab.b.sync().projects] == [("detached", 1)]


def test_a_project_that_was_never_sent_has_nothing_to_purge(lab):
    memsync.ignore(lab.a.machine, lab.a.project("clients/acme", {"n.md": note("n")}).path)
    lab.join(lab.a)
    with pytest.raises(memsync.MemsyncError, match="has nothing of it"):
        memsync.purge(lab.a.machine, KEY)
