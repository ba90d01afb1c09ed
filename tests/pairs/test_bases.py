"""What a base is worth after the folders, the store or the state have changed under it."""

import json
import shutil
import time

import pytest

import memsync
from memsync.disk.identity import identity_of
from tests.support.lab import files, note, posix_only, put


@pytest.mark.parametrize("away", ["ignore", "uninstall"])
def test_a_note_deleted_or_renamed_while_this_laptop_was_away_stays_so(lab, away):
    ours, theirs = lab.pair({"n.md": note("n"), "stale.md": note("stale", "No.\n"), "old.md": note("old", "Old.\n")})
    memsync.ignore(lab.a.machine, ours.path, here=True) if away == "ignore" else memsync.uninstall(lab.a.machine)
    (theirs.memory / "stale.md").unlink()
    (theirs.memory / "old.md").rename(theirs.memory / "new.md")
    lab.settle()
    memsync.unignore(lab.a.machine, ours.path) if away == "ignore" else lab.a.migrate()
    lab.settle()
    assert ours.notes() == theirs.notes() == {"n.md", "new.md"}


def test_a_native_folder_made_anew_replaces_no_line_though_its_inode_is_the_same(lab):
    app = lab.a.project("code/app", {"n.md": note("n", "<first>\n"), "m.md": note("m")})
    app.transcript(age=0)
    lab.a.migrate()
    if identity_of(str(app.native)).born is None:
        pytest.skip("needs a disk that keeps a folder's time of birth")
    time.sleep(0.02)  # The clock of a file system is coarse.
    shutil.rmtree(app.native)
    put(app.native / "n.md", note("n", "<second>\n"))
    put(app.native / "m.md", note("m"))
    (base,) = (lab.a.root / "local/bases").iterdir()
    put(base, json.dumps({**json.loads(base.read_text()), "inode": app.native.stat().st_ino}))
    lab.a.sync()
    assert [app.read("n.md").count(line) for line in ("<first>", "<second>")] == [1, 1]


@pytest.mark.parametrize("has_remote", [False, True])
@pytest.mark.parametrize("is_copied_over", [False, pytest.param(True, marks=posix_only)])
def test_a_store_restored_from_a_backup_gets_back_what_the_brain_has(lab, has_remote, is_copied_over):
    lab.a.migrate(remote=lab.remote if has_remote else None)
    put(lab.a.store / "global/old.md", note("old", "<old>\n"))
    memsync.refresh_brain(lab.a.machine, brain := lab.a.home / "Brain")
    shutil.copytree(lab.a.store, lab.root / "backup")
    put(brain / "global/old.md", note("old", "<old>\n<added>\n"))
    put(brain / "global/new.md", note("new"))
    lab.a.sync()
    expected = files(brain / "global")
    if is_copied_over:
        for path in files(lab.root / "backup"):
            (lab.a.store / path).unlink(missing_ok=True)
    else:
        lab.a.store.rename(lab.root / "lost")
    shutil.copytree(lab.root / "backup", lab.a.store, dirs_exist_ok=True)
    lab.settle(lab.a)
    assert files(brain / "global") == files(lab.a.store / "global") == expected


@pytest.mark.parametrize("forgetter", ["a", "b"])
def test_a_forget_leaves_no_text_in_a_base_and_the_native_folder_does_not_bring_it_back(lab, forgetter):
    ours = lab.a.project("code/app", {"n.md": note("n", "<keep>\n<regret>\n<cut later>\n")})
    ours.transcript(age=0)
    lab.join()
    ours.write("n.md", note("n", "<keep>\n<cut later>\n"))
    lab.settle()
    memsync.forget(getattr(lab, forgetter).machine)
    lab.settle()
    assert not [path for path, data in files(lab.a.root).items() if b"<regret>" in data]
    put(ours.native / "n.md", note("n", "<keep>\n<regret>\n<late>\n"))
    lab.a.sync()
    assert ours.read("n.md") == note("n", "<keep>\n<late>\n")


@pytest.mark.parametrize("second", ["here", "there", "there, offline", "after a forget"])
def test_promoting_a_note_again_doubles_nothing(lab, second):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\nThree.\n")})
    if second == "there, offline":
        ours.append("n.md", "Added first.\n")
    memsync.promote(lab.a.machine, ours.memory / "n.md")
    promoted = lab.a.store / "global/n.md"
    put(promoted, promoted.read_text() + "Added to the copy.\n")
    (memsync.forget if second == "after a forget" else memsync.sync)(lab.a.machine)
    project = ours if second == "here" else theirs
    if second == "there, offline":
        lab.unplug()
    for line in ("Added to the note.", "Added again."):
        project.append("n.md", f"{line}\n")
        memsync.promote(project.laptop.machine, project.memory / "n.md")
    if second == "there, offline":
        lab.plug_in()
    lab.settle()
    lines = ("Two.", "Added to the copy.", "Added to the note.", "Added again.")
    assert [promoted.read_text().count(line) for line in lines] == [1] * 4


def test_a_forgotten_note_does_not_come_back_with_an_edit_to_its_native_copy(lab):
    ours, theirs = lab.pair({"n.md": note("n"), "s.md": note("s", "<regret>\n")})
    memsync.ignore(lab.b.machine, theirs.path, here=True)
    (ours.memory / "s.md").unlink()
    memsync.forget(lab.a.machine)
    lab.settle()
    theirs.append("s.md", "<new>\n")
    memsync.unignore(lab.b.machine, theirs.path)
    lab.settle()
    assert "<new>" in ours.read("s.md") and "<regret>" not in ours.read("s.md")


def test_a_rename_in_a_native_folder_is_no_second_note(lab):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\nThree.\nCut.\n"), "m.md": note("m")})
    memsync.ignore(lab.a.machine, ours.path)
    (ours.memory / "n.md").unlink()
    ours.write("renamed.md", text := note("n", "One.\nTwo.\nThree.\n"))
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.notes() == {"m.md", "renamed.md"} and theirs.read("renamed.md") == text


def test_a_deleted_note_that_two_edits_bring_back_has_its_lines_once(lab):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\n"), "m.md": note("m")})
    third = lab.laptop("c")
    deleter = third.project("code/app")
    lab.join(third)
    memsync.ignore(lab.a.machine, ours.path, here=True)
    (deleter.memory / "n.md").unlink()
    lab.settle(third, lab.a)
    ours.append("n.md", "Ours.\n")
    theirs.append("n.md", "Theirs.\n")
    lab.b.sync()
    memsync.unignore(lab.a.machine, ours.path)
    assert [ours.read("n.md").count(line) for line in ("One.", "Two.", "Ours.", "Theirs.")] == [1] * 4
