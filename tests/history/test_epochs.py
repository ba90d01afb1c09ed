"""Every meeting of two histories and two epochs: nothing unrelated is dropped, and nothing forgotten returns."""

import shutil

import pytest

import memsync
from tests.support.lab import git, init_repository, note, objects_text, put


def regret(project, name, times=1):
    """Write a line, take it out, and forget."""
    for number in range(times):
        project.write(f"{name}.md", f"<{name} stays>\n<{name} regrets {number}>\n")
        project.laptop.sync()
        project.write(f"{name}.md", f"<{name} stays>\n")
        assert memsync.forget(project.laptop.machine).complete


def history(git_dir):
    return git(git_dir, "log", "--all", "-p", "-m")


def second_remote(lab):
    return init_repository(lab.root / "second.git", bare=True)


@pytest.mark.parametrize("their_epoch", [0, 1, 2])
@pytest.mark.parametrize("our_epoch", [0, 1, 2])
def test_unrelated_histories_unite_whatever_their_epochs(lab, our_epoch, their_epoch):
    ours, theirs = lab.a.project("code/app", {"a.md": "<a>\n"}), lab.b.project("code/app", {"b.md": "<b>\n"})
    lab.a.migrate(remote=second_remote(lab))
    lab.b.migrate(remote=lab.remote)
    regret(ours, "a", our_epoch)
    regret(theirs, "b", their_epoch)
    heads = {lab.a.head(), lab.b.head()}
    memsync.set_remote(lab.a.machine, lab.remote)
    lab.settle()
    assert heads <= set(git(lab.remote, "rev-list", "main").split()) and lab.a.head() == lab.b.head()
    assert ours.notes() == theirs.notes() == {"a.md", "b.md"} and "regrets" not in history(lab.remote)
    assert f'"epoch": {max(our_epoch, their_epoch)}' in (lab.b.store / "memsync.json").read_text()


@pytest.mark.parametrize("their_epoch", [0, 1, 2])
@pytest.mark.parametrize("our_epoch", [1, 2])
@pytest.mark.parametrize("mover", ["a", "b"])
def test_what_one_of_two_parted_histories_forgot_stays_forgotten(lab, our_epoch, their_epoch, mover):
    ours, theirs = lab.pair({"n.md": "<n>\n<old regret>\n", "gone.md": "<whole regret>\n", "m.md": "<m>\n"})
    memsync.set_remote(lab.a.machine, second := second_remote(lab))
    ours.write("n.md", "<n>\n")
    (ours.memory / "gone.md").unlink()
    regret(ours, "a", our_epoch)
    theirs.append("m.md", "<meanwhile>\n")
    lab.b.sync()
    regret(theirs, "b", their_epoch)
    meeting_place = lab.remote if mover == "a" else second
    memsync.set_remote(getattr(lab, mover).machine, meeting_place)
    lab.settle()
    assert ours.files() == theirs.files() and lab.a.head() == lab.b.head()
    assert (ours.read("n.md"), ours.read("m.md")) == ("<n>\n", "<m>\n<meanwhile>\n") and "gone.md" not in ours.files()
    assert "regret" not in history(meeting_place) + objects_text(lab.a.store / ".git")


def test_a_forget_ends_only_its_own_part_of_a_united_history(lab):
    theirs = lab.b.project("code/site", {"b.md": "<b stays>\n<b regrets>\n"})
    lab.join(lab.b)
    ours = lab.a.project("code/app", {"a.md": "<only in history>\n"})
    lab.a.migrate()
    ours.write("a.md", "<a>\n")
    memsync.set_remote(lab.a.machine, lab.remote)
    memsync.pull(lab.a.machine)
    theirs.write("b.md", "<b stays>\n")
    memsync.forget(lab.b.machine)
    lab.settle()
    assert "<only in history>" in history(lab.remote) and "regrets" not in history(lab.remote) + history(lab.a.store)


def test_a_history_restarted_from_disk_does_not_bring_forgotten_text_back(lab):
    ours, _ = lab.pair({"n.md": "<n>\n<regret>\n"})
    shutil.rmtree(lab.b.store / ".git")
    memsync.pull(lab.b.machine)
    ours.write("n.md", "<n>\n")
    memsync.forget(lab.a.machine)
    lab.settle()
    assert "<regret>" not in history(lab.remote) + objects_text(lab.b.store / ".git")


def test_a_store_that_lost_its_history_unites_with_a_strangers_later_epoch(lab):
    theirs = lab.b.project("code/site", {"b.md": "<b>\n"})
    lab.join(lab.b)
    regret(theirs, "b")
    ours = lab.a.project("code/app", {"a.md": "<a>\n"})
    lab.a.migrate(remote=second_remote(lab))
    shutil.rmtree(lab.a.store / ".git")
    lab.join(lab.a)
    assert ours.read("a.md") == "<a>\n" and "<a>" in lab.published()


def by_hand(folder, *, push=True):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "By hand")
    if push:
        git(folder, "push", "-q", "origin", "HEAD:main")


@pytest.mark.parametrize("edited_here", [False, True])
@pytest.mark.parametrize("left", ["README.md", "memsync.json"])
def test_a_remote_head_with_no_marker_deletes_nothing(lab, edited_here, left):
    ours, theirs = lab.pair({"n.md": note("n"), "MEMORY.md": "Never on Friday.\n"})
    clone = lab.clone()
    git(clone, "rm", "-rq", ".")
    put(clone / left, "Starting over.\n")
    by_hand(clone)
    if edited_here:
        ours.write("m.md", note("m"))
    assert [notice.kind for notice in lab.a.sync().notices] == ["emptied"]
    lab.settle()
    assert ours.files() == theirs.files() and theirs.read("n.md") == note("n") and "Friday" in theirs.read("MEMORY.md")
    assert (lab.b.store / "memsync.json").exists() and (lab.b.store / "meta/folders/code+app.json").exists()


@pytest.mark.parametrize("folder", ["docs", "docs/deep/er", ".obsidian", "global/.trash"])
def test_files_added_with_plain_git_in_one_new_folder_all_survive(lab, folder):
    lab.pair({"n.md": note("n")})
    for checkout, name in ((lab.a.store, "mine"), (lab.clone(), "other")):
        put(checkout / folder / f"{name}.md", f"<{name}>\n")
        put(checkout / folder / "both.md", f"<both by {name}>\n")
        git(checkout, "add", "-f", folder)
        by_hand(checkout, push=name == "other")
    lab.settle()
    found = git(lab.remote, "grep", "-h", "^<", "main")
    assert sorted(found.splitlines()) == ["<both by mine>", "<both by other>", "<mine>", "<other>"]


def test_a_removed_line_stays_away_when_two_devices_have_made_the_same_merge(lab):
    ours, theirs = lab.pair({"n.md": "<n>\n", "m.md": "<m>\n"})
    third = lab.laptop("c")
    other = third.project("code/app")
    lab.join(third)
    theirs.append("n.md", "<removed>\n")
    lab.settle(lab.b, lab.a)
    second = second_remote(lab)
    for laptop in (lab.a, lab.b, third):
        memsync.set_remote(laptop.machine, second)
    third.skew = 3600  # So that its commit passes for the better of the two bases.
    other.append("m.md", "<other>\n")
    third.sync()
    memsync.pull(lab.b.machine)
    ours.write("n.md", "<n>\n")
    lab.settle()
    assert theirs.read("n.md") == "<n>\n"
