"""What was removed stays removed, and what is new stays, in every kind of pair."""

import shutil
from contextlib import contextmanager

import pytest

import memsync
from memsync.commands import unattended
from tests.support.containers import container, destroy, host, mounted, start  # noqa: F401
from tests.support.lab import TOKEN, files, kinds, note, put

# ruff: noqa: F811

NOTES = {"keep.md": note("keep"), "wrong.md": note("wrong", "Deploy on Fridays.\n")}
MANY = {f"n{number}.md": note(f"n{number}", f"Fact {number}.\n") for number in range(8)}


@contextmanager
def ignored(lab, project):
    memsync.ignore(lab.a.machine, project.path, here=True)
    yield
    memsync.unignore(lab.a.machine, project.path)


@contextmanager
def uninstalled(lab, project):
    memsync.uninstall(lab.a.machine)
    yield
    lab.a.migrate()


@contextmanager
def unplugged(lab, folder):
    away = folder.rename(lab.root / "away")
    yield
    away.rename(folder)


def backed_up(lab, folder):
    """Gives a function that puts the folder back as it is now."""
    copy = shutil.copytree(folder, lab.root / "backup", symlinks=True)

    def put_back():
        shutil.rmtree(folder)
        copy.rename(folder)

    return put_back


@pytest.mark.parametrize("apart", [ignored, uninstalled])
def test_a_deletion_a_rename_and_a_corrected_index_line_in_a_native_folder_reach_every_device(lab, apart):
    ours, theirs = lab.pair({**NOTES, "old.md": note("old", "Use make.\n"), "MEMORY.md": "Never migrate.\n"})
    with apart(lab, ours):
        (ours.native / "wrong.md").unlink()
        (ours.native / "old.md").rename(ours.native / "new.md")
        ours.write("MEMORY.md", ours.read("MEMORY.md").replace("Never migrate.", "Migrate first."))
    lab.settle()
    assert theirs.notes() == {"keep.md", "new.md"} and ours.files() == theirs.files()
    assert "Migrate first." in theirs.read("MEMORY.md") and "Never" not in theirs.read("MEMORY.md")


@pytest.mark.parametrize("fresh", [{}, {"fresh.md": note("fresh", "Something else.\n")}])
def test_a_native_folder_that_was_wiped_deletes_nothing(lab, fresh):
    ours, theirs = lab.pair(NOTES)
    with ignored(lab, ours):
        shutil.rmtree(ours.native)
        for name, text in fresh.items():
            ours.write(name, text)
    lab.settle()
    assert theirs.notes() == ours.notes() == {*NOTES, *fresh}


@pytest.mark.parametrize(("answer", "left"), [(memsync.restore, set(MANY)), (memsync.confirm_deletion, {"n0.md"})])
def test_many_deletions_in_a_native_folder_are_held_until_they_are_restored_or_confirmed(lab, answer, left):
    ours, theirs = lab.pair(MANY)
    with ignored(lab, ours):
        for name in list(MANY)[1:]:
            (ours.native / name).unlink()
    (held,) = lab.a.sync().problems
    lab.b.sync()
    assert held.kind == "deletions" and theirs.notes() == set(MANY)
    answer(lab.a.machine, held.subject)
    lab.settle()
    assert theirs.notes() == ours.notes() == left


def test_confirming_one_held_deletion_leaves_another_held(lab):
    one, other = (lab.a.project(f"code/{name}", MANY) for name in ("one", "other"))
    lab.join(lab.a)
    for project in (one, other):
        shutil.rmtree(project.memory)
    assert kinds(lab.a.sync()) == ["deletions"] * 2
    (still,) = memsync.confirm_deletion(lab.a.machine, one.memory).problems
    assert still.subject.endswith("code+other")


def test_a_line_removed_elsewhere_stays_away_from_a_project_that_was_ignored_with_its_history_lost(lab):
    ours, theirs = lab.pair({"db.md": note("db", "One.\nWrong.\n")})
    theirs.write("db.md", note("db", "One.\nRight.\n"))
    lab.b.sync()
    shutil.rmtree(lab.a.store / ".git")
    with ignored(lab, ours):
        lab.a.sync()
    lab.settle()
    assert ours.read("db.md") == theirs.read("db.md") == note("db", "One.\nRight.\n")


@pytest.mark.parametrize("command", [memsync.sync, memsync.forget])
def test_an_unplugged_checkout_brings_no_removed_line_back(lab, command):
    ours, theirs = lab.pair(NOTES)
    local = put(ours.path / "CLAUDE.local.md", "- Stay.\n- Go away.\n")
    for laptop in (lab.a, lab.b):
        memsync.carry(laptop.machine)
    lab.settle()
    with unplugged(lab, theirs.path):
        put(local, "- Stay.\n")
        command(lab.a.machine)
        lab.b.sync()
    lab.settle()
    assert local.read_text() == (theirs.path / "CLAUDE.local.md").read_text() == "- Stay.\n"
    assert command is memsync.sync or "Go away" not in str(files(lab.clone()))


@pytest.mark.parametrize("part", ["", "store"])
def test_a_restored_backup_revives_no_line_and_removes_no_newer_one(lab, part):
    ours, theirs = lab.pair({**NOTES, "db.md": note("db", "One.\nWrong.\n")})
    put_back = backed_up(lab, lab.a.root / part)
    (ours.memory / "wrong.md").unlink()
    ours.write("db.md", note("db", "One.\nRight.\n"))
    lab.settle()
    put_back()
    lab.settle()
    assert theirs.notes() == {"keep.md", "db.md"} and ours.read("db.md") == note("db", "One.\nRight.\n")


def test_a_two_way_brain_that_is_rolled_back_revives_no_line_and_removes_no_newer_one(lab):
    _, theirs = lab.pair({"db.md": note("db", "One.\n\nWrong.\n")})
    memsync.refresh_brain(lab.a.machine, brain := lab.a.home / "Brain", two_way=True)
    put_back = backed_up(lab, brain)
    theirs.write("db.md", newer := note("db", "Newer.\n\nOne.\n"))
    lab.settle()
    put_back()
    lab.settle()
    assert theirs.read("db.md") == newer and "Newer." in (brain / "projects/app/db.md").read_text()


@pytest.mark.parametrize("is_meant", [True, False])
def test_a_deletion_stays_held_when_a_link_moves_its_folder(lab, is_meant):
    ours, theirs = lab.pair({"wrong.md": NOTES["wrong.md"]})
    site = lab.b.project("code/site", {"keep.md": NOTES["keep.md"]})
    lab.settle(lab.b, lab.a)
    memsync.link(lab.b.machine, theirs.path, "~/code/site")
    (ours.memory / "wrong.md").unlink()
    assert kinds(lab.a.sync()) == kinds(lab.a.sync()) == ["deletions"]
    assert (lab.a.sync(allow_deletes=True) if is_meant else memsync.restore(lab.a.machine)).complete
    lab.settle(lab.a, lab.b)
    assert ours.notes() == site.notes() == ({"keep.md"} if is_meant else {"keep.md", "wrong.md"})


def test_a_held_note_that_was_deleted_and_comes_back_is_merged_from_its_last_version(lab):
    ours, theirs = lab.pair({"n.md": "One.\nTwo.\n", "keep.md": NOTES["keep.md"]})
    third = (laptop := lab.laptop("c")).project("code/app")
    lab.join(laptop)
    ours.write("n.md", f"A.\nB.\nOne.\nTwo.\n{TOKEN}\n")
    third.write("n.md", "One.\nC.\nD.\nE.\n")
    (theirs.memory / "n.md").unlink()
    for each in (lab.b, lab.a, laptop, lab.a):
        each.sync()
    assert sorted(ours.read("n.md").split()) == ["A.", "B.", "C.", "D.", "E.", "One.", TOKEN]


def test_a_purge_reaches_a_brain_that_was_unplugged(lab):
    _, theirs = lab.pair({"deal.md": note("deal", "The price is high.\n")})
    memsync.refresh_brain(lab.a.machine, brain := lab.a.home / "Brain", two_way=True)
    with unplugged(lab, brain):
        memsync.purge(lab.b.machine, theirs.path)
        lab.a.sync()
    lab.a.sync()
    assert b"price is high" not in b"".join(files(brain).values())


@pytest.mark.parametrize("command", [memsync.sync, memsync.forget])
def test_a_rebuilt_container_sends_no_removed_line_again(lab, host, command):
    volume = lab.root / "volume"
    with mounted(lab, first := container(lab, "first", volume=volume), host) as inside:
        start(first, inside)
        lab.unplug()
        inside.append("n.md", "\nLearnt offline.\n")
        unattended.after_turn(first.machine)
        destroy(first)
    lab.plug_in()
    host.write("n.md", host.read("n.md").replace("One.\n\n", ""))
    command(lab.a.machine)
    with mounted(lab, second := container(lab, "second", volume=volume), host) as inside:
        start(second, inside)
    lab.settle(lab.a)
    assert host.read("n.md").endswith("---\n\nTwo.\n\nLearnt offline.\n")


def test_undo_reverses_the_change_that_had_not_arrived_yet(lab):
    ours, theirs = lab.pair({"db.md": note("db", "One.\n\nTwo.\n")})
    ours.append("db.md", "Good.\n")
    lab.settle()
    theirs.write("db.md", theirs.read("db.md").replace("One.", "Ruined."))
    lab.b.sync()
    memsync.undo(lab.a.machine, None, "db.md")
    assert ours.read("db.md") == note("db", "One.\n\nTwo.\nGood.\n")


def test_restore_brings_back_a_note_whose_deletion_had_not_arrived_yet(lab):
    ours, theirs = lab.pair(NOTES)
    (theirs.memory / "wrong.md").unlink()
    lab.b.sync()
    memsync.restore(lab.a.machine, ours.memory / "wrong.md")
    lab.settle()
    assert theirs.notes() == set(NOTES)


def test_a_withdrawal_revives_nothing_in_a_checkout_that_left_the_folder_earlier(lab):
    site = lab.a.project("code/site", {"s.md": note("s", "Right.\nWrong.\n")})
    app, theirs = lab.pair({"keep.md": note("keep")})
    memsync.link(lab.a.machine, site.path, "~/code/app")
    lab.settle()
    memsync.ignore(lab.a.machine, site.path, here=True)
    theirs.write("s.md", note("s", "Right.\n"))
    lab.settle(lab.b, lab.a)
    app.write("new.md", note("new"))
    lab.unplug()
    assert lab.a.sync().committed
    memsync.ignore(lab.a.machine, app.path, here=True)
    lab.plug_in()
    lab.settle()
    memsync.unignore(lab.a.machine, app.path)
    memsync.unignore(lab.a.machine, site.path)
    lab.settle()
    assert theirs.notes() == {"keep.md", "new.md", "s.md"} and "Wrong." not in theirs.read("s.md")


def test_a_two_way_brain_revives_nothing_after_the_store_lost_its_history(lab):
    ours, theirs = lab.pair({"n.md": note("n", "Right.\nWrong.\n")})
    memsync.refresh_brain(lab.a.machine, brain := lab.a.home / "Brain", two_way=True)
    lab.settle()
    theirs.write("n.md", note("n", "Right.\n"))
    lab.b.sync()
    shutil.rmtree(lab.a.store / ".git")
    lab.settle()
    assert ours.read("n.md") == theirs.read("n.md") == note("n", "Right.\n")
    assert "Wrong." not in (brain / "projects/app/n.md").read_text()
