"""Rounds between two laptops."""

import errno
import shutil
import time

import pytest

import memsync
from tests.support.client import converse, needs_client
from tests.support.lab import files, git, kinds, note, put


@pytest.mark.parametrize("meanwhile", [(), ("status",), ("read-tree", "--empty")])
def test_gits_index_follows_whatever_git_did_to_it(lab, meanwhile):
    first, _, last = (lab.a.project(f"code/{name}", {"n.md": note("n")}) for name in ("a", "a-b", "z"))
    lab.a.migrate()
    for number, project in enumerate((first, last, first)):
        project.write(f"{'long' * number}-name.md", note("new"))
        if meanwhile:
            git(lab.a.store, *meanwhile)
        lab.a.sync()
        in_head = git(lab.a.store, "ls-tree", "-r", "--format=%(objectmode) %(objectname) 0%x09%(path)", "HEAD")
        assert git(lab.a.store, "ls-files", "--stage") == in_head


@pytest.mark.parametrize("more", ["", "More.\n"])
def test_an_index_that_cannot_be_read_is_replaced(lab, monkeypatch, more):
    project = lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    project.append("n.md", more)
    index = lab.a.store / ".git/index"
    closed, real = index.stat().st_ino, open

    def refusing(path, *arguments, **options):
        if path == str(index) and index.stat().st_ino == closed:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", refusing)
    assert lab.a.sync().complete and git(lab.a.store, "status", "--porcelain") == ""


@pytest.mark.parametrize("remote_first", [True, False])
def test_two_laptops_that_both_have_memory(lab, remote_first):
    ours = lab.a.project("code/app", {"a.md": note("a"), "MEMORY.md": "- [A](a.md) — from the Mac\n"})
    theirs = lab.b.project("code/app", {"b.md": note("b"), "MEMORY.md": "- [B](b.md) — from Linux\n"})
    for laptop in () if remote_first else (lab.a, lab.b):
        laptop.migrate()
    lab.join()
    assert ours.files() == theirs.files() and ours.notes() == {"a.md", "b.md"}
    assert sorted(ours.read("MEMORY.md").splitlines()) == ["- [A](a.md) — from the Mac", "- [B](b.md) — from Linux"]
    assert lab.a.head() == lab.b.head()
    for repository in (lab.a.store, lab.b.store, lab.remote):
        git(repository, "fsck", "--strict")
    assert git(lab.a.store, "status", "--porcelain") == git(lab.b.store, "status", "--porcelain") == ""


def test_concurrent_edits_both_survive_and_the_next_round_commits_nothing(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", "From the Mac.\n")
    theirs.append("n.md", "From Linux.\n")
    lab.settle()
    assert ours.read("n.md") == theirs.read("n.md") == note("n", "A fact.\nFrom Linux.\nFrom the Mac.\n")
    assert lab.a.sync() == lab.b.sync() == memsync.SyncReport(remote=str(lab.remote))


def test_a_note_that_two_edits_save_from_one_deletion_doubles_no_line(lab):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\nThree.\n"), "keep.md": note("keep")})
    third = lab.laptop("c")
    deleting = third.project("code/app")
    lab.join(third)
    ours.write("n.md", note("n", "First.\nTwo.\nThird.\n"))
    theirs.append("n.md", "Four.\n")
    (deleting.memory / "n.md").unlink()
    third.sync()
    memsync.pull(lab.b.machine)
    lab.settle()
    lines = ours.read("n.md").splitlines()
    assert [lines.count(line) for line in ("First.", "Two.", "Third.", "Four.")] == [1, 1, 1, 1]


def test_pull_receives_and_sends_nothing(lab):
    ours, theirs = lab.pair({"old.md": note("old"), "keep.md": note("keep")})
    ours.write("new.md", note("new"))
    (ours.memory / "old.md").unlink()
    theirs.write("later.md", "not-yet-sent\n")
    assert memsync.push(lab.a.machine).sent
    report = memsync.pull(lab.b.machine)
    assert memsync.Change("projects/code+app/old.md", "deleted") in report.received and not report.sent
    assert theirs.notes() == {"keep.md", "new.md", "later.md"} and "not-yet-sent" not in lab.published()
    assert "(new.md)" in theirs.read("MEMORY.md") and "(old.md)" not in theirs.read("MEMORY.md")


def test_offline_work_is_committed_and_status_tells_the_truth(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    assert lab.a.status().safe
    ours.write("train.md", note("train"))
    before, status = files(lab.root), lab.a.status()
    assert not status.safe and memsync.Change("projects/code+app/train.md", "added") in status.uncommitted
    assert files(lab.root) == before
    lab.unplug()
    assert kinds(lab.a.sync()) == kinds(status := lab.a.status()) == ["offline"]
    assert (status.safe, status.unsent_commits, status.uncommitted) == (False, 1, ())
    lab.plug_in()
    lab.settle()
    assert "train.md" in theirs.files() and lab.a.status().safe


def test_a_new_remote_has_nothing_yet(lab):
    lab.pair({"n.md": note("n")})
    memsync.set_remote(lab.a.machine, lab.root / "other.git")
    assert not lab.a.status().safe


def test_an_arriving_note_keeps_its_age_and_a_replaced_one_looks_newer(lab):
    ours, theirs = lab.pair(
        {"n.md": note("n", modified="2020-01-01T00:00:00Z"), "f.md": note("f", modified="2999-01-01T00:00:00Z")}
    )
    assert (theirs.memory / "n.md").stat().st_mtime == 1577836800
    assert (theirs.memory / "f.md").stat().st_mtime <= time.time()
    before = (ours.memory / "n.md").stat().st_mtime
    theirs.append("n.md", "Same stamp.\n")
    lab.settle(lab.b, lab.a)
    assert (ours.memory / "n.md").stat().st_mtime >= before + 1


@pytest.mark.parametrize("branch", ["main", "master"])
def test_a_new_forge_repository_is_used_on_its_own_branch(lab, branch):
    git(lab.remote, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    clone = lab.clone()
    put(clone / "README.md", "# memory\n")
    put(clone / ".gitignore", "*.md\n")
    git(clone, "add", "-f", ".")
    git(clone, "commit", "-qm", "Initial commit")
    git(clone, "push", "-q", "origin", f"HEAD:{branch}")
    lab.pair({"n.md": note("n")})
    assert git(lab.remote, "for-each-ref", "--format=%(refname:short)").split() == [branch]
    assert {"README.md", ".gitignore", "memsync.json"} <= set(git(lab.remote, "ls-tree", "--name-only", branch).split())
    assert git(lab.b.store, "status", "--porcelain") == ""


def test_a_copied_memsync_folder_is_a_new_device(lab):
    ours = lab.a.project("code/app", {"n.md": note("n")})
    lab.join(lab.a)
    shutil.copytree(lab.a.root, lab.b.root)
    theirs = lab.b.project("code/app")
    lab.settle()
    assert theirs.files() == ours.files() and len(list((lab.a.store / "meta/devices").iterdir())) == 2


@needs_client
def test_what_the_real_client_learns_on_one_laptop_it_knows_on_the_other(lab):
    ours, theirs = (laptop.project("code/app", used=False) for laptop in (lab.a, lab.b))
    assert converse(lab.a, ours.path, {"before.md": note("before", description="learnt-before")}).saved
    assert converse(lab.b, theirs.path, {"own.md": note("own", description="learnt-there")}).saved
    lab.join()
    (ours.path / "src").mkdir()
    assert converse(lab.a, ours.path / "src", {"after.md": note("after", description="learnt-after")}).saved
    lab.settle()
    conversation = converse(lab.b, theirs.path)
    assert conversation.memory_dir == str(lab.b.store / "projects/code+app")
    assert all(f"learnt-{word}" in conversation.loaded for word in ("before", "there", "after"))


def test_a_join_that_pushes_links_out_of_the_loaded_index_says_so_once_on_each_device(lab):
    def prose(who, count):
        return "".join(f"- {who} fact {number}\n" for number in range(count))

    notes = {f"n{number}.md": note(f"n{number}") for number in range(9)}
    links = "".join(f"- [A note]({name}) — my words\n" for name in notes)
    ours = lab.a.project("code/app", {**notes, "MEMORY.md": prose("laptop", 40) + links})
    lab.b.project("code/app", {"MEMORY.md": prose("desk", 160)})
    reports = [lab.a.migrate(remote=lab.remote), lab.b.migrate(remote=lab.remote), lab.a.sync()]
    ours.write("new.md", note("new"))
    reports += [lab.a.sync(), lab.b.sync()]
    told = [["9 links moved to MEMORY-more.md" in n.cause for n in r.notices if n.kind == "index"] for r in reports]
    assert told == [[], [True], [True], [], []]
