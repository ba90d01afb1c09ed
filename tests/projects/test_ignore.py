"""Choosing what syncs: `ignore`, `unignore` and `--only`."""

import json
import os
import shutil
import sys

import pytest

import memsync
from tests.support.lab import Project, files, git, kinds, note, put

SHOP = "git@example.com:acme/shop.git"


def test_an_ignored_project_leaves_no_trace(lab):
    client = lab.a.project("clients/acme", {"n.md": "<nda>\n"}, SHOP)
    shutil.rmtree(lab.a.project("clients/gone-acme", {"n.md": "<nda>\n"}, used=False).path)
    lab.a.project("code/app", {"n.md": note("n")})
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.join(lab.a)
    assert "about n" in lab.published() and "<nda>" not in lab.published()
    assert "acme" not in lab.published() and client.memory == client.native and client.notes() == {"n.md"}


def test_a_project_ignored_before_the_first_send_leaves_no_trace_either(lab):
    client = lab.a.project("acme", {"n.md": "<nda>\n"}, SHOP)
    lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    memsync.ignore(lab.a.machine, client.path)
    lab.join(lab.a)
    assert "about n" in lab.published() and "acme" not in lab.published() and "<nda>" not in lab.published()
    memsync.unignore(lab.a.machine, client.path)
    assert client.memory != client.native and client.read("n.md") == "<nda>\n"


def test_a_native_folder_shared_with_an_ignored_directory_is_left_unread(lab):
    secret, fine = lab.a.project("a/b", {"n.md": "<nda>\n"}), lab.a.project("a-b")
    memsync.ignore(lab.a.machine, secret.path)
    assert kinds(lab.a.migrate(remote=lab.remote)) == ["shared-native"]
    assert "<nda>" not in lab.published() and not fine.settings.exists() and secret.notes() == {"n.md"}


def test_detaching_gives_memory_back_and_keeps_open_conversations_private(lab):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    folder = ours.memory
    report = memsync.ignore(lab.a.machine, ours.path)
    assert "memsync purge" in report.notices[-1].remedy and not ours.settings.parent.exists()
    put(folder / "open.md", "<open conversation>\n")
    theirs.append("n.md", "<theirs>\n")
    lab.settle(lab.b, lab.a)
    assert ours.read("open.md") == "<open conversation>\n" and "<open conversation>" not in lab.published()
    ours.append("n.md", "<ignored>\n")
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.read("n.md") == "<base>\n<ignored>\n<theirs>\n" and "open.md" in theirs.files()


def test_deleting_its_folder_and_forgetting_removes_a_project_from_history(lab):
    app = lab.a.project("acme", {"n.md": "<nda>\n"}, SHOP)
    lab.join(lab.a)
    memsync.ignore(lab.a.machine, app.path)
    shutil.rmtree(lab.a.store / "projects/acme")
    assert lab.a.sync(allow_deletes=True).complete and memsync.forget(lab.a.machine).complete
    history = git(lab.remote, "log", "--all", "-p")
    assert "<nda>" not in history and "acme" not in history and app.read("n.md") == "<nda>\n"


def test_a_project_moved_below_an_ignored_directory_is_detached(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    (lab.a.home / "private/old").mkdir(parents=True)
    memsync.ignore(lab.a.machine, lab.a.home / "private")
    lab.a.migrate()
    moved = Project(lab.a, app.path.rename(lab.a.home / "private/old/app"))
    lab.a.sync()
    assert moved.memory == moved.native and moved.notes() == {"n.md"}


def test_two_stores_never_take_each_others_projects(lab):
    work, home = lab.a.project("work/app", {"w.md": "<work>\n"}), lab.a.project("play/app", {"p.md": "<play>\n"})
    lab.a.migrate(remote=lab.remote, only=[lab.a.home / "work"])
    lab.a.root = lab.a.home / ".memsync-personal"
    assert lab.a.migrate(take_over=True).complete
    assert "play" not in lab.published() and list(files(lab.a.store / "projects")).count("play+app/p.md") == 1
    pointers = [json.loads(project.settings.read_text())["autoMemoryDirectory"] for project in (work, home)]
    assert pointers == ["~/.memsync/store/projects/work+app", "~/.memsync-personal/store/projects/play+app"]


def test_unignoring_inside_an_ignored_directory_names_it(lab):
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    with pytest.raises(memsync.MemsyncError, match="inside ~/clients"):
        memsync.unignore(lab.a.machine, lab.a.home / "clients/acme")


def test_unignoring_a_directory_keeps_what_is_ignored_inside_it(lab):
    acme = lab.a.project("clients/acme", {"n.md": "<nda>\n"})
    lab.a.project("clients/open", {"n.md": "<open>\n"})
    for directory in (acme.path, acme.path.parent):
        memsync.ignore(lab.a.machine, directory)
    lab.join(lab.a)
    assert "~/clients/acme" in memsync.unignore(lab.a.machine, acme.path.parent).notices[0].remedy
    assert "<open>" in lab.published() and "<nda>" not in lab.published()


@pytest.mark.parametrize(
    ("path", "origin"),
    [("app", SHOP), ("elsewhere", SHOP), ("app", "example.com:kim/diary")],
    ids=["same key", "same origin", "clashing key"],
)
def test_unsent_notes_stay_here_whatever_the_remote_has(lab, path, origin):
    lab.a.project("app", {"a.md": note("a")}, SHOP)
    lab.join(lab.a)
    private = lab.b.project(path, {"n.md": "<nda>\n"}, origin)
    lab.b.migrate()
    memsync.ignore(lab.b.machine, private.path)
    lab.join()
    assert "<nda>" not in lab.published() and private.read("n.md") == "<nda>\n"


@pytest.mark.parametrize("loss", ["directory before migrate", "directory", "local"])
def test_unsent_notes_stay_here_when_their_project_is_hard_to_recognise(lab, loss):
    private = lab.a.project("clients/acme", {"n.md": "<nda>\n"})
    lab.a.project("code/app", {"n.md": note("n")})
    if loss == "directory before migrate":
        shutil.rmtree(private.path)
    lab.a.migrate()
    memsync.ignore(lab.a.machine, private.path.parent)
    shutil.rmtree(lab.a.root / "local" if loss == "local" else private.path, ignore_errors=True)
    lab.join(lab.a)
    assert "about n" in lab.published() and "<nda>" not in lab.published()


def test_an_unsent_commit_of_a_project_that_is_then_ignored_is_withdrawn(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.write("private.md", "<nda>\n")
    memsync.pull(lab.a.machine)
    memsync.ignore(lab.a.machine, ours.path)
    lab.settle()
    assert "<nda>" not in lab.published() and ours.read("private.md") == "<nda>\n"


@pytest.mark.parametrize("returning", ["app", "site"])
def test_a_line_withdrawn_from_linked_projects_returns_with_either(lab, returning):
    projects = {name: lab.a.project(f"code/{name}", {"n.md": note("n", "One.\n")}) for name in ("app", "site")}
    lab.join(lab.a)
    memsync.link(lab.a.machine, projects["site"].path, "~/code/app")
    lab.unplug()
    projects["app"].append("n.md", "Unsent.\n")
    for project in projects.values():
        memsync.ignore(lab.a.machine, project.path, here=True)
    lab.plug_in()
    lab.a.sync()
    assert "Unsent" not in lab.published()
    memsync.unignore(lab.a.machine, projects[returning].path)
    assert projects[returning].read("n.md") == note("n", "One.\nUnsent.\n")


@pytest.mark.parametrize("how", ["uninstall", "ignore"])
def test_forget_keeps_the_notes_of_a_detached_project_that_has_just_been_linked(lab, how):
    ours = lab.a.project("code/site", {"s.md": note("s"), "gone.md": note("gone")})
    theirs = lab.b.project("code/site")
    lab.pair({"n.md": note("n")})
    memsync.uninstall(lab.a.machine) if how == "uninstall" else memsync.ignore(lab.a.machine, ours.path, here=True)
    (theirs.memory / "gone.md").unlink()
    memsync.link(lab.b.machine, theirs.path, "~/code/app")
    memsync.forget(lab.a.machine)
    lab.b.sync()
    assert theirs.notes() == {"n.md", "s.md"}
    lab.a.migrate() if how == "uninstall" else memsync.unignore(lab.a.machine, ours.path, here=True)
    lab.settle()
    assert ours.notes() == theirs.notes() == {"n.md", "s.md"}


def test_a_project_moved_below_an_ignored_directory_before_it_is_sent_is_withdrawn_once(lab):
    private = lab.a.project("code/acme", {"n.md": "<nda>\n"})
    (lab.a.home / "clients").mkdir()
    memsync.ignore(lab.a.machine, lab.a.home / "clients")
    lab.a.migrate()
    private.path.rename(lab.a.home / "clients/acme")
    lab.join(lab.a)
    assert "acme" not in lab.published() and lab.a.sync() == memsync.SyncReport(remote=str(lab.remote))


def test_a_withdrawn_project_unites_with_another_devices_once_unignored(lab):
    ours = lab.b.project("code/app", {"b.md": note("b")})
    lab.b.migrate()
    memsync.ignore(lab.b.machine, ours.path, here=True)
    lab.a.project("code/app", {"a.md": note("a")})
    lab.join(lab.b, lab.a)
    assert ours.notes() == {"b.md"}
    memsync.unignore(lab.b.machine, ours.path)
    assert ours.notes() == {"a.md", "b.md"}


def test_an_ignored_directory_with_a_stale_pointer_sends_nothing(lab):
    private = lab.a.project("clients/acme")
    put(private.settings, json.dumps({"autoMemoryDirectory": "~/.memsync/store/projects/code+acme"}))
    memsync.ignore(lab.a.machine, private.path.parent)
    lab.a.migrate(remote=lab.remote)
    private.write("n.md", "<nda>\n")
    lab.a.sync()
    assert "<nda>" not in lab.published() and private.read("n.md") == "<nda>\n"


def test_detaching_a_wiped_folder_gives_back_the_committed_notes(lab):
    ours, _ = lab.pair({"a.md": note("a"), "b.md": note("b")})
    shutil.rmtree(ours.memory)
    memsync.ignore(lab.a.machine, ours.path)
    assert ours.memory == ours.native and ours.notes() == {"a.md", "b.md"}


def test_notes_deleted_from_the_store_while_detached_are_new_again(lab):
    ours, theirs = lab.pair({"a.md": note("a"), "b.md": note("b")})
    folder = ours.memory
    memsync.ignore(lab.a.machine, ours.path, here=True)
    shutil.rmtree(folder)
    lab.a.sync(allow_deletes=True)
    lab.b.sync()
    theirs.write("c.md", note("c"))
    lab.settle()
    memsync.unignore(lab.a.machine, ours.path)
    assert ours.notes() == {"a.md", "b.md", "c.md"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has names that are not Unicode")
def test_a_directory_that_the_settings_cannot_name_is_refused(lab):
    with pytest.raises(memsync.MemsyncError, match="UTF-8"):
        memsync.ignore(lab.a.machine, lab.a.home / os.fsdecode(b"caf\xe9"), here=True)


def test_a_misspelled_setting_stops_the_round_before_it_sends_anything(lab):
    lab.join(lab.a)
    lab.a.project("clients/acme", {"n.md": "<nda>\n"})
    config = lab.a.root / "config.toml"
    put(config, config.read_text() + 'ignored = ["~/clients"]\n')
    with pytest.raises(memsync.MemsyncError, match="ignored"):
        lab.a.sync()
    assert "<nda>" not in lab.published()


@pytest.mark.parametrize("how", ["withdrawn", "deleted"])
def test_an_unchanged_native_folder_comes_back_though_the_store_dropped_its_notes(lab, any_age, how):
    ours = lab.a.project("code/app", {"n.md": note("n"), "MEMORY.md": "- [n](n.md) — about n\n"})
    ours.transcript(age=0)
    lab.a.migrate(remote=lab.remote if how == "deleted" else None)
    lab.a.sync()
    memsync.ignore(lab.a.machine, ours.path)
    if how == "deleted":
        shutil.rmtree(lab.a.store / "projects/code+app")
        lab.a.sync(allow_deletes=True)
    lab.a.migrate(remote=lab.remote)
    assert not (lab.a.store / "projects/code+app/n.md").exists()
    lab.a.skew = 3600
    memsync.unignore(lab.a.machine, ours.path)
    assert ours.notes() == {"n.md"} and not ours.native.exists()


@pytest.mark.parametrize("command", [memsync.restore, memsync.undo])
def test_history_commands_do_not_reverse_a_withdrawal(lab, command):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.write("private.md", "<nda>\n")
    memsync.pull(lab.a.machine)
    memsync.ignore(lab.a.machine, ours.path, offline=True)
    memsync.pull(lab.a.machine)
    assert "brought back" not in str(command(lab.a.machine).notices)
    assert "<nda>" not in lab.published() and ours.read("private.md") == "<nda>\n"


def test_a_sync_after_an_offline_uninstall_sends_all_but_what_is_ignored(lab):
    other = lab.a.project("code/other", {"o.md": note("o")})
    ours, _ = lab.pair({"n.md": note("n")})
    away = lab.remote.rename(lab.root / "away")
    ours.write("private.md", "<nda>\n")
    other.write("public.md", "<public>\n")
    lab.a.sync()
    memsync.ignore(lab.a.machine, ours.path)
    memsync.uninstall(lab.a.machine)
    away.rename(lab.remote)
    lab.a.sync()
    assert "<nda>" not in lab.published() and "<public>" in lab.published()


@pytest.mark.parametrize("linked", [False, True])
def test_a_blocked_detach_sends_nothing_and_loses_nothing(lab, linked):
    lab.b.project("code/aaa", {"x.md": note("x")})
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", "<nda 1>\n")
    memsync.pull(lab.a.machine)
    stub = ours.write(".old.md.icloud", "")
    assert kinds(memsync.ignore(lab.a.machine, ours.path, here=linked)) == ["unreadable"]
    ours.write("private.md", "<nda 2>\n")
    if linked:
        memsync.link(lab.b.machine, theirs.path, "~/code/aaa")
    for unblocked in (False, False, True, True):
        if unblocked:
            stub.unlink(missing_ok=True)
        lab.a.sync()
        assert (ours.memory == ours.native) == unblocked and "<nda" not in lab.published()
        assert ours.read("n.md") == note("n") + "<nda 1>\n" and ours.read("private.md") == "<nda 2>\n"
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.read("n.md") == note("n") + "<nda 1>\n" and theirs.read("private.md") == "<nda 2>\n"


@pytest.mark.parametrize("has_remote", [True, False])
def test_losing_history_leaves_an_ignored_projects_memory_alone(lab, has_remote):
    ours = lab.a.project("code/app", {"n.md": note("n", "Use npm.\n"), "old.md": note("old")})
    lab.a.migrate(remote=lab.remote if has_remote else None)
    memsync.ignore(lab.a.machine, ours.path)
    lab.a.sync()
    ours.write("n.md", note("n", "Use pnpm.\n"))
    (ours.memory / "old.md").unlink()
    before = ours.files()
    shutil.rmtree(lab.a.store / ".git")
    lab.settle(lab.a)
    assert ours.files() == before
    memsync.unignore(lab.a.machine, ours.path)
    # With the remote's history as the only witness, the older line may be one that this device never saw.
    assert ours.read("n.md") == note("n", "Use npm.\n\n" * has_remote + "Use pnpm.\n")


@pytest.mark.parametrize("syncs_first", [True, False])
def test_an_unsent_line_outlives_history_that_is_lost_while_its_project_is_ignored(lab, syncs_first):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\n")})
    away = lab.remote.rename(lab.root / "away")
    ours.append("n.md", "Unsent.\n")
    lab.a.sync()
    memsync.ignore(lab.a.machine, ours.path)
    away.rename(lab.remote)
    (lab.a.store / ".git").rename(lab.root / "lost")
    if syncs_first:
        lab.a.sync()
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.read("n.md") == note("n", "One.\nTwo.\nUnsent.\n")


@pytest.mark.parametrize("lost", ["store/.git", "local"])
def test_state_that_is_lost_while_a_project_is_ignored_doubles_no_line(lab, lost):
    ours, theirs = lab.pair({"n.md": note("n", "One.\nTwo.\n")})
    memsync.ignore(lab.a.machine, ours.path)
    ours.append("n.md", "Ours.\n")
    theirs.append("n.md", "Theirs.\n")
    lab.settle(lab.b, lab.a)
    (lab.a.root / lost).rename(lab.root / "lost")
    lab.a.sync()
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.read("n.md") == note("n", "One.\nTwo.\nOurs.\nTheirs.\n")


def test_detaching_a_wiped_folder_gives_back_the_committed_index_too(lab):
    ours, _ = lab.pair({"a.md": note("a"), "MEMORY.md": "Never deploy on Friday.\n"})
    shutil.rmtree(ours.memory)
    ours.write("MEMORY.md", "Ask first.\n")
    assert kinds(lab.a.sync()) == ["deletions"]
    memsync.ignore(lab.a.machine, ours.path)
    assert "Friday" in ours.read("MEMORY.md") and "Ask first" in ours.read("MEMORY.md")


@pytest.mark.parametrize(
    ("path", "cause"), [(".memsync/store/projects/code+app", "in the store"), ("code/*", "pattern")]
)
def test_a_path_that_would_keep_nothing_here_is_refused(lab, path, cause):
    lab.pair({"n.md": note("n")})
    with pytest.raises(memsync.MemsyncError, match=cause):
        memsync.ignore(lab.a.machine, lab.a.home / path)
    assert lab.a.sync().complete


def test_uninstall_says_that_a_moved_directory_keeps_its_pointer(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    moved = Project(lab.a, ours.path.rename(lab.a.home / "moved"))
    assert [notice.kind for notice in memsync.uninstall(lab.a.machine).notices] == ["orphan"]
    moved.transcript()
    memsync.uninstall(lab.a.machine)
    assert moved.memory == moved.native and moved.notes() == {"n.md"}


@pytest.mark.parametrize("path", ["code/app", "work/shop"], ids=["same key", "same origin"])
def test_a_project_that_was_sent_before_stays_detached_when_local_state_is_lost(lab, path):
    lab.b.project("code/app", {"n.md": note("n")}, SHOP)
    ours = lab.a.project(path, origin=SHOP)
    lab.join(lab.b, lab.a)
    in_store = ours.memory
    ours.write("unsent.md", "<nda>\n")
    memsync.pull(lab.a.machine)
    memsync.ignore(lab.a.machine, ours.path)
    shutil.rmtree(lab.a.root / "local")
    put(in_store / "late.md", "<nda> from an open conversation\n")
    lab.settle()
    assert "<nda>" not in lab.published() and ours.notes() == {"n.md", "unsent.md", "late.md"}
    memsync.unignore(lab.a.machine, ours.path)
    assert ours.notes() == {"n.md", "unsent.md", "late.md"} and ours.memory == in_store
