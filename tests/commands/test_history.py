"""`log`, `diff`, `undo`, `restore`, `sync --dry-run` and `forget`."""

import shutil

import pytest

import memsync
from memsync import Change
from tests.support.lab import FAILED, TOKEN, files, git, init_repository, kinds, note, objects_text

N = "projects/code+app/n.md"


def test_log_says_which_device_changed_what(lab):
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m")})
    theirs.append("n.md", "<theirs>\n")
    ours.append("m.md", "<ours>\n")
    lab.settle()
    newest, first = memsync.log(lab.a.machine, ours.memory / "n.md")
    assert (newest.device, newest.summary, newest.changes) == (
        "linux",
        "update ~/code/app",
        (memsync.LoggedChange(N, "changed", "about n"),),
    )
    assert (first.device, first.changes) == ("mac", (memsync.LoggedChange(N, "added", "about n"),))
    assert len(memsync.log(lab.a.machine, ours.path)) == 3 and memsync.log(lab.a.machine, N) == [newest, first]
    assert f"{newest.commit[:10]}" in lab.a.run("log", "code/app")


def test_diff_shows_what_is_uncommitted_and_then_the_commit(lab):
    ours, _ = lab.pair({"n.md": "one\n"})
    ours.append("n.md", "two\x1b[2J\n")
    (change,) = memsync.diff(lab.a.machine)
    assert change.patch == f"--- a/{N}\n+++ b/{N}\n@@ -1 +1,2 @@\n one\n+two\x1b[2J\n"
    lab.a.sync()
    assert memsync.diff(lab.a.machine) == [] and memsync.diff(lab.a.machine, "HEAD") == [change]
    assert "+two\\x1b[2J" in lab.a.run("diff", lab.a.head()[:7])
    assert "no such commit" in lab.a.run("diff", "HEAD~99", code=FAILED)


def test_a_dry_run_shows_both_directions_and_writes_nothing(lab):
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m")})
    theirs.append("m.md", "<theirs>\n")
    lab.b.sync()
    ours.append("n.md", "<ours>\n")
    before, plan = files(lab.root), lab.a.sync(dry_run=True)
    assert files(lab.root) == before and plan.sent
    assert (plan.committed, plan.received) == ((Change(N, "changed"),), (Change(N.replace("n.md", "m.md"), "changed"),))


def test_undo_keeps_later_work_and_can_itself_be_undone(lab):
    ours, theirs = lab.pair({"n.md": "one\ntwo\nthree\n"})
    ours.write("n.md", "one\nRUINED\nthree\n")
    lab.a.sync()
    mistake = lab.a.head()
    ours.append("n.md", "later\n")
    memsync.undo(lab.a.machine, mistake[:8])
    lab.b.sync()
    assert theirs.read("n.md") == "one\ntwo\nthree\nlater\n"
    memsync.undo(lab.b.machine)
    assert theirs.read("n.md") == "one\nRUINED\nthree\nlater\n"


def test_a_bare_undo_does_not_delete_what_was_just_migrated(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    with pytest.raises(memsync.MemsyncError, match="uninstall"):
        memsync.undo(lab.a.machine)
    assert app.notes() == {"n.md"}


@pytest.mark.parametrize("path", [None, "n.md", ""])
def test_restore_brings_back_a_note_with_its_own_entry(lab, path):
    entry = "- [Mine](n.md) — in my words\n"
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m"), "MEMORY.md": entry})
    (theirs.memory / "n.md").unlink()
    lab.settle(lab.b, lab.a)
    ours.append("m.md", "<later>\n")
    lab.settle()
    assert entry not in ours.read("MEMORY.md")
    memsync.restore(lab.a.machine, None if path is None else ours.memory / path)
    lab.b.sync()
    assert theirs.read("n.md") == note("n") and entry in theirs.read("MEMORY.md") and "<later>" in theirs.read("m.md")


def test_restoring_an_earlier_version_keeps_the_present_one_in_history(lab):
    ours, _ = lab.pair({"n.md": "first\n"})
    first = lab.a.head()
    ours.write("n.md", "second\n")
    memsync.restore(lab.a.machine, ours.memory / "n.md", commit=first)
    assert ours.read("n.md") == "first\n" and "second" in lab.published()


@pytest.fixture
def regret(lab):
    ours, theirs = lab.pair({"n.md": "<keep>\n<regret>\n", "bad.md": "<regret> too\n"})
    ours.write("n.md", "<keep>\n")
    (ours.memory / "bad.md").unlink()
    return ours, theirs


def assert_forgotten(lab, *laptops):
    assert "<regret>" not in git(lab.remote, "log", "--all", "-p")
    for laptop in laptops or (lab.a, lab.b):
        assert "<regret>" not in objects_text(laptop.store / ".git") + str(files(laptop.store / "projects"))
        git(laptop.store, "fsck", "--strict")


def test_forgotten_text_does_not_come_back_with_offline_edits(lab, regret):
    ours, theirs = regret
    theirs.append("n.md", "<offline>\n")
    theirs.append("bad.md", "<also offline>\n")
    assert memsync.forget(lab.a.machine).complete
    memsync.forget(lab.a.machine)
    lab.settle(lab.b, lab.a)
    assert (ours.read("n.md"), ours.read("bad.md")) == ("<keep>\n<offline>\n", "<also offline>\n")
    assert_forgotten(lab)


def test_a_lower_epoch_is_replaced_and_what_it_alone_had_is_kept(lab, regret):
    ours, theirs = regret
    old = shutil.copytree(lab.remote, lab.root / "old.git")
    memsync.forget(lab.a.machine)
    shutil.rmtree(lab.remote)
    old.rename(lab.remote)
    theirs.write("t.md", "<unseen>\n")
    lab.b.sync()
    lab.settle()
    assert ours.read("t.md") == "<unseen>\n"
    assert_forgotten(lab)


def test_notes_of_an_older_epoch_that_lost_their_history_go_to_backups(lab, regret):
    _, theirs = regret
    memsync.forget(lab.a.machine)
    theirs.append("n.md", "<unsynced>\n")
    shutil.rmtree(lab.b.store / ".git")
    lab.settle(lab.b, lab.a)
    assert b"<keep>\n<regret>\n<unsynced>\n" in files(lab.b.root / "backups").values()
    assert_forgotten(lab)


def test_a_device_that_joins_after_a_forget_brings_its_memory(lab, regret):
    memsync.forget(lab.a.machine)
    new = lab.laptop("c")
    new.project("code/app", {"c.md": "<c>\n"})
    new.migrate()
    lab.join(new, lab.a)
    assert regret[0].notes() == {"n.md", "c.md"}


def test_forgetting_before_any_remote_does_not_replace_the_one_joined_later(lab):
    theirs = lab.b.project("code/app", {"b.md": "<b>\n"})
    lab.join(lab.b)
    first, ours = lab.b.head(), lab.a.project("code/app", {"a.md": "<regret>\n"})
    lab.a.migrate()
    ours.write("a.md", "<a>\n")
    memsync.forget(lab.a.machine)
    lab.join()
    assert theirs.notes() == {"a.md", "b.md"} and first in git(lab.remote, "rev-list", "main")
    assert_forgotten(lab)


def test_forget_needs_the_remote_and_consent(lab, regret):
    assert "--yes" in lab.a.run("forget", code=FAILED)
    shutil.rmtree(lab.remote)
    assert "not-forgotten" in kinds(memsync.forget(lab.a.machine))
    init_repository(lab.remote, bare=True)
    lab.settle()
    assert "<regret>" in lab.published()


@pytest.mark.parametrize("change", ["rename", "edit of a file that is no note"])
def test_a_forgotten_file_does_not_come_back_with_a_change_to_it(lab, change):
    name = "s.md" if change == "rename" else "s.txt"
    ours, theirs = lab.pair({"n.md": note("n"), name: note("s", "one\n\n<regret>\n\ntwo\n")})
    (ours.memory / name).unlink()
    memsync.forget(lab.a.machine)
    if change == "rename":
        (theirs.memory / name).rename(theirs.memory / "t.md")
    else:
        theirs.append(name, "more\n")
    lab.settle(lab.b, lab.a)
    assert_forgotten(lab)


@pytest.mark.parametrize("forgetting", ["another device", "this device, before it has a remote"])
def test_a_secret_committed_with_git_does_not_leave_through_a_forget(lab, forgetting):
    ours, elsewhere = lab.b.project("code/app", {"n.md": note("n")}), forgetting == "another device"
    if elsewhere:
        lab.join()
        memsync.forget(lab.a.machine)
    else:
        lab.b.migrate()
    ours.write("s.md", f"{TOKEN}\n")
    git(lab.b.store, "add", ".")
    git(lab.b.store, "commit", "-qm", "by hand")
    (memsync.pull if elsewhere else memsync.forget)(lab.b.machine)
    assert kinds(lab.b.migrate(remote=lab.remote)) == ["secret"]
    assert "about n" in lab.published() and TOKEN not in lab.published()


def test_a_store_rebuilt_with_no_remote_brings_its_memory_to_a_later_epoch(lab, regret):
    memsync.forget(lab.a.machine)
    new = lab.laptop("c")
    own = new.project("code/own", {"c.md": note("c")})
    new.migrate()
    shutil.rmtree(new.store / ".git")
    new.sync()
    lab.join(new)
    assert own.notes() == {"c.md"}


def test_a_marker_removed_with_git_after_a_forget_loses_nothing(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    memsync.forget(lab.a.machine)
    lab.settle()
    clone = lab.clone()
    for command in ("rm memsync.json", "commit -m tidy", "push"):
        git(clone, *command.split())
    lab.a.sync()
    ours.write("a.md", note("a"))
    lab.a.sync()
    theirs.write("b.md", note("b"))
    lab.settle()
    assert ours.notes() == theirs.notes() == {"n.md", "a.md", "b.md"}


def test_undo_and_restore_follow_a_link(lab):
    one, two = lab.a.project("one", {"1.md": note("1")}), lab.a.project("two", {"2.md": "<2>\n", "3.md": "<3>\n"})
    lab.a.migrate()
    two.append("2.md", "<wrong>\n")
    lab.a.sync()
    wrong = lab.a.head()
    (two.memory / "3.md").unlink()
    memsync.link(lab.a.machine, two.path, "~/one")
    memsync.undo(lab.a.machine, wrong)
    memsync.restore(lab.a.machine, two.path)
    assert (one.read("2.md"), one.read("3.md")) == ("<2>\n", "<3>\n")


def test_an_offline_rename_survives_a_link_and_a_forget(lab):
    lab.a.project("code/aaa", {"x.md": note("x", "X.\n")})
    ours, theirs = lab.pair({"old.md": note("old", "<precious>\n"), "o.md": note("o", "O.\n")})
    (theirs.memory / "old.md").rename(theirs.memory / "new.md")
    memsync.link(lab.a.machine, ours.path, "~/code/aaa")
    memsync.forget(lab.a.machine)
    lab.settle()
    assert ours.notes() == {"x.md", "o.md", "new.md"} and "<precious>" in ours.read("new.md")


def test_an_offline_edit_follows_a_rename_through_a_forget(lab):
    ours, theirs = lab.pair({"a.md": note("a", "One.\n<regret>\n"), "b.md": note("b", "B.\n")})
    (ours.memory / "a.md").unlink()
    ours.write("c.md", note("a", "One.\n"))
    memsync.forget(lab.a.machine)
    theirs.append("a.md", "Two.\n")
    lab.settle()
    assert ours.notes() == {"b.md", "c.md"} and ours.read("c.md") == note("a", "One.\nTwo.\n")
    assert_forgotten(lab)


def test_a_forget_that_meets_damage_still_forgets(unpacked, lab, regret):
    lab.a.sync()
    damaged = lab.a.head()
    for number in range(3):
        regret[0].append("n.md", f"<{number}>\n")
        lab.a.sync()
    path = lab.a.store / ".git/objects" / damaged[:2] / damaged[2:]
    path.chmod(0o600)
    path.unlink()
    assert [notice.kind for notice in memsync.forget(lab.a.machine).notices] == ["repaired", "forgotten"]
    assert_forgotten(lab, lab.a)


def test_a_note_written_through_a_pointer_that_outlived_the_store_is_new(lab, regret):
    memsync.forget(lab.a.machine)
    shutil.rmtree(lab.b.root)
    regret[1].write("new.md", note("new"))
    lab.join()
    assert regret[0].notes() == {"n.md", "new.md"}


def test_restore_does_not_take_a_rename_with_an_edit_for_a_deletion(lab):
    ours, theirs = lab.pair({"a.md": note("a", "One.\nTwo.\nThree.\n"), "b.md": note("b"), "c.md": note("c", "C\n")})
    (ours.memory / "b.md").unlink()
    lab.settle()
    (theirs.memory / "a.md").rename(theirs.memory / "a2.md")
    theirs.append("a2.md", "Four.\n")
    lab.b.sync()
    passed_over, _ = memsync.restore(lab.a.machine).notices
    assert ours.notes() == {"a2.md", "b.md", "c.md"}
    follow(lab, passed_over)
    assert "a.md" in ours.notes()


def test_restore_looks_past_deletions_that_were_held_in_a_project_now_ignored(lab):
    web = lab.a.project("code/web", {"x.md": note("x"), "y.md": note("y")})
    ours, _ = lab.pair({"n.md": note("n")})
    (ours.memory / "n.md").unlink()
    lab.a.sync()
    memsync.ignore(lab.a.machine, ours.path)
    (web.memory / "x.md").unlink()
    lab.a.sync()
    memsync.restore(lab.a.machine)
    assert web.notes() == {"x.md", "y.md"}


def test_deletions_that_another_device_has_made_too_are_not_held(lab):
    for project in lab.pair({"n.md": note("n")}):
        (project.memory / "n.md").unlink()
    assert not lab.a.sync().complete
    lab.b.sync(allow_deletes=True)
    assert lab.a.sync().complete


@pytest.mark.parametrize(
    "index",
    [
        "## Infra\r\n- [DB](<my db.md>) — ports\r\n\r\n## Style\r\n- [Tabs](tabs.md) — never\r\n",
        "# Notes\n\n- [DB](<my db.md>) — ports\n- [Tabs](tabs.md), [DB](<my db.md>) — both\n",
    ],
)
def test_a_restored_entry_returns_to_its_place(lab, index):
    ours, _ = lab.pair({"my db.md": note("db"), "tabs.md": note("tabs"), "MEMORY.md": index})
    (ours.memory / "my db.md").unlink()
    lab.settle()
    memsync.restore(lab.a.machine, "~/code/app")
    assert ours.read("MEMORY.md") == index


def follow(lab, notice):
    """Run the command that a notice names."""
    lab.a.run(*notice.remedy.split("`")[1].split()[1:])


@pytest.mark.parametrize(
    ("text", "commit", "cause"),
    [(None, "HEAD", "does not have it"), ("ruined\n", "HEAD", "already as"), ("ruined\n", None, "not been deleted")],
)
def test_a_restore_that_does_nothing_names_the_command_that_will(lab, text, commit, cause):
    ours, _ = lab.pair({"n.md": note("n"), "m.md": note("m")})
    ours.write("n.md", text) if text else (ours.memory / "n.md").unlink()
    lab.a.sync()
    (notice,) = memsync.restore(lab.a.machine, ours.memory / "n.md", commit=commit).notices
    assert cause in notice.cause
    follow(lab, notice)
    assert ours.read("n.md") == note("n")


@pytest.mark.parametrize("authored", ["Never deploy on Friday.\n\n- [n](n.md) — mine\n", "- [n](n.md) — about n\n"])
def test_a_deleted_index_is_reported_if_it_had_words_of_its_own(lab, authored):
    ours, _ = lab.pair({"n.md": note("n"), "MEMORY.md": authored})
    (ours.memory / "MEMORY.md").unlink()
    report = lab.a.sync()
    assert report.complete and len(report.notices) == ("Friday" in authored)
    for notice in report.notices:
        follow(lab, notice)
    assert ours.read("MEMORY.md") == authored


def test_undo_of_a_commit_names_what_it_reversed_and_keeps_later_work(lab):
    ours, _ = lab.pair({"n.md": note("n"), "m.md": note("m")})
    ours.append("n.md", "<committed>\n")
    lab.a.sync()
    ours.append("m.md", "<pending>\n")
    (undone,) = memsync.undo(lab.a.machine, "HEAD").notices
    assert undone.cause.endswith(N) and "<pending>" in ours.read("m.md")


@pytest.mark.parametrize("mistake", ["edit", "secret", "deletion", "wipe", "new note"])
def test_undo_takes_an_uncommitted_edit_as_the_last_change(lab, mistake):
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m")})
    theirs.write("other.md", note("other"))
    lab.settle()
    before = ours.files()
    if mistake == "wipe":
        shutil.rmtree(ours.memory)
    elif mistake == "deletion":
        (ours.memory / "n.md").unlink()
    else:
        ours.write("new.md" if mistake == "new note" else "n.md", f"<ruined> {TOKEN if mistake == 'secret' else ''}\n")
    if mistake == "secret":
        lab.a.sync()  # It is held, and so still the last change.
    assert memsync.undo(lab.a.machine).complete
    lab.settle()
    assert ours.files() == theirs.files() == before and "<ruined>" not in lab.published()
    assert (b"<ruined>" in b"".join(files(lab.a.root / "backups").values())) == (mistake not in ("deletion", "wipe"))


@pytest.mark.parametrize("command", [memsync.undo, memsync.restore, memsync.diff])
def test_an_empty_commit_name_is_not_the_default(lab, command):
    lab.pair({"n.md": note("n")})
    with pytest.raises(memsync.MemsyncError, match="no such commit"):
        command(lab.a.machine, commit="")


def test_undo_after_a_link_or_unlink_names_the_right_command(lab):
    lab.a.project("code/aaa", {"x.md": note("x")})
    ours, _ = lab.pair({"n.md": note("n")})
    for command, arguments in ((memsync.link, ["~/code/aaa"]), (memsync.unlink, [])):
        command(lab.a.machine, ours.path, *arguments)
        with pytest.raises(memsync.MemsyncError, match="joined or parted"):
            memsync.undo(lab.a.machine)


def test_log_reads_only_the_descriptions_that_are_asked_for(lab):
    lab.a.project("code/app", {f"{name}.md": note(name) for name in "abc"})
    lab.a.migrate()
    for described, expected in ((None, ["", "about a", "about b", "about c"]), (2, ["", "about a", "", ""])):
        [entry] = memsync.log(lab.a.machine, described=described)
        assert [change.description for change in entry.changes] == expected
