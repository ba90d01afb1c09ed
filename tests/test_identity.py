"""Which checkouts are one project, and which projects sync."""

import json
import os
import shutil

import pytest

import memsync
from tests.lab import TOKEN, Project, files, git, init_repository, kinds, note, put

SHOP = "git@example.com:acme/shop.git"


@pytest.mark.parametrize("met_first", [True, False])
def test_one_repository_at_different_paths(lab, met_first):
    ours = lab.a.project("work/shop", {"a.md": note("a")}, SHOP)
    theirs = lab.b.project("src/store", {"b.md": note("b")}, "https://kim:pa55word@example.com/Acme/shop")
    for laptop in () if met_first else (lab.a, lab.b):
        laptop.migrate()
    lab.join()
    assert ours.files() == theirs.files() and ours.notes() == {"a.md", "b.md"} and "pa55word" not in lab.published()
    assert [path.name for path in (lab.a.store / "projects").iterdir()] == ["work+shop" if met_first else "src+store"]
    assert git(lab.a.store, "status", "--porcelain") == ""


def test_an_origin_added_later_joins_them_too(lab):
    ours, theirs = lab.a.project("new", {"a.md": note("a")}), lab.b.project("shop", {"b.md": note("b")}, SHOP)
    lab.join()
    init_repository(ours.path / ".git", bare=False, origin=SHOP)
    lab.settle()
    assert ours.notes() == theirs.notes() == {"a.md", "b.md"}


def test_two_checkouts_on_one_device_match_nothing_by_origin(lab):
    one, two = (lab.a.project(name, {f"{name}.md": note(name)}, SHOP) for name in ("one", "two"))
    third = lab.b.project("three", {"three.md": note("three")}, SHOP)
    lab.join()
    assert [project.notes() for project in (one, two, third)] == [{"one.md"}, {"two.md"}, {"three.md"}]


@pytest.mark.parametrize("met_first", [True, False])
def test_different_repositories_at_one_path_stay_apart(lab, met_first):
    ours = lab.a.project("app", {"a.md": note("a"), "n.md": "<a>\n"}, SHOP)
    theirs = lab.b.project("app", {"b.md": note("b"), "n.md": "<b>\n", "s.md": TOKEN}, "example.com:kim/diary")
    if not met_first:
        lab.b.migrate()
    lab.join(lab.a)
    assert kinds(lab.b.migrate(remote=lab.remote)) == ["secret"]
    lab.a.sync()
    assert (ours.notes(), theirs.notes()) == ({"a.md", "n.md"}, {"b.md", "n.md", "s.md"})
    assert (ours.read("n.md"), theirs.read("n.md")) == ("<a>\n", "<b>\n")
    assert files(lab.b.store / "projects/app") == ours.files()
    assert {project.key for project in lab.a.status().projects} == {"~/app", "~/app#diary"}


def test_a_fork_at_the_same_path_is_the_same_project(lab):
    ours = lab.a.project("app", {"a.md": note("a")}, SHOP)
    lab.b.project("app", {"b.md": note("b")}, "example.com:kim/shop")
    lab.join()
    assert ours.notes() == {"a.md", "b.md"}


def test_case_and_unicode_form_do_not_split_a_project(lab):
    ours, theirs = (
        lab.a.project("Code/Cafe\u0301", {"a.md": note("a")}),
        lab.b.project("code/caf\u00e9", {"b.md": note("b")}),
    )
    lab.join()
    assert ours.notes() == theirs.notes() == {"a.md", "b.md"}


def test_a_checkout_where_claude_code_never_ran_gets_its_pointer(lab):
    lab.a.project("code/app", {"n.md": note("n")})
    theirs, unrelated = lab.b.project("code/app", used=False), lab.b.project("other", used=False)
    lab.join()
    assert theirs.notes() == {"n.md"} and not unrelated.settings.exists()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_directory_keeps_its_project(lab, carry):
    old = lab.a.project("old", {"n.md": note("n")})
    lab.a.migrate()
    carry(old.path, lab.a.home / "new")
    new = lab.a.project("new")
    assert lab.a.sync().complete and new.memory == lab.a.store / "projects/old"
    assert {(project.key, project.state) for project in lab.a.status().projects} == {("~/old", "attached")}


def test_another_repository_cloned_over_a_project_does_not_inherit_it(lab):
    app = lab.a.project("app", {"n.md": note("n")}, SHOP)
    lab.a.migrate()
    shutil.rmtree(app.path)
    app = lab.a.project("app", origin="example.com:kim/diary")
    lab.a.sync()
    assert app.memory != app.native and app.files() == {}


def test_offline_edits_follow_a_link(lab):
    one, two = lab.a.project("one", {"1.md": note("1")}), lab.a.project("two", {"2.md": "<base>\n"})
    theirs = lab.b.project("two")
    lab.join()
    theirs.append("2.md", "<offline>\n")
    theirs.write("held.md", TOKEN)
    assert memsync.link(lab.a.machine, two.path, str(one.path)).complete
    assert kinds(lab.b.sync()) == ["secret"] and theirs.memory.name == "one" and "held.md" in theirs.files()
    lab.a.sync()
    assert one.memory == two.memory and one.read("2.md") == "<base>\n<offline>\n"


def test_a_conversation_open_across_a_link_is_swept(lab):
    one, two = lab.a.project("one", {"1.md": note("1")}), lab.a.project("two", {"2.md": "<base>\n"})
    lab.a.migrate()
    vacated, transcript = two.memory, two.transcript(age=0)
    memsync.link(lab.a.machine, two.path, "~/one")
    put(vacated / "2.md", "<base>\n<late>\n")
    lab.a.sync()
    assert one.read("2.md") == "<base>\n<late>\n"
    os.utime(transcript, (1e9, 1e9))
    assert lab.a.sync().complete and not vacated.exists()


@pytest.mark.parametrize("leaving", ["one", "two"])
def test_a_wrong_link_is_undone_with_nothing_lost(lab, leaving):
    ours = {name: lab.a.project(name, {f"{name}.md": f"<{name}>\n"}) for name in ("one", "two")}
    theirs = lab.b.project("two")
    lab.join()
    memsync.link(lab.a.machine, ours["two"].path, "~/one")
    lab.b.sync()
    theirs.append("two.md", "<offline>\n")
    assert memsync.unlink(lab.a.machine, ours[leaving].path).complete
    ours["one"].write("later.md", "<later>\n")
    lab.settle()
    assert [project.memory.name for project in (*ours.values(), theirs)] == ["one", "two", "two"]
    assert theirs.read("two.md") == "<two>\n<offline>\n" and theirs.notes() == {"one.md", "two.md"}
    assert ours["one"].notes() == {"one.md", "two.md", "later.md"}


def test_a_match_by_origin_can_be_undone_for_good(lab):
    ours, theirs = lab.a.project("shop", {"a.md": note("a")}, SHOP), lab.b.project("store", origin=SHOP)
    lab.join()
    memsync.unlink(lab.b.machine, theirs.path)
    theirs.write("b.md", note("b"))
    lab.settle()
    assert (ours.notes(), theirs.notes()) == ({"a.md"}, {"a.md", "b.md"})
    with pytest.raises(memsync.MemsyncError, match="already has a project of its own"):
        memsync.unlink(lab.b.machine, theirs.path)


def test_an_unknown_key_gets_the_nearest_matches(lab):
    app = lab.a.project("work/shop", {"n.md": note("n")})
    lab.a.migrate()
    with pytest.raises(memsync.MemsyncError, match="nearest are: ~/work/shop"):
        memsync.link(lab.a.machine, app.path, "~/wrok/shop")


@pytest.mark.parametrize(("used", "key"), [(True, "~/code/rug"), (False, "~/code-rug")])
def test_an_orphan_is_backed_up_and_status_tells_how_to_link_it(lab, used, key):
    old = lab.a.project("code/rug", {"n.md": "<orphan>\n"}, used=used)
    shutil.rmtree(old.path)
    new = lab.a.project("src/rug")
    lab.join(lab.a)
    assert "<orphan>" in lab.published() and (old.native / "n.md").exists()
    status = lab.a.status()
    assert (key, "orphan") in [(project.key, project.state) for project in status.projects]
    assert f"memsync link ~/src/rug {key}" in status.notices[0].remedy
    memsync.link(lab.a.machine, new.path, key)
    assert new.read("n.md") == "<orphan>\n" and not lab.a.status().notices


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
    assert "memsync forget" in report.notices[-1].remedy and not ours.settings.parent.exists()
    put(folder / "open.md", "<open conversation>\n")
    theirs.append("n.md", "<theirs>\n")
    lab.settle(lab.b, lab.a)
    assert ours.read("open.md") == "<open conversation>\n" and "<open conversation>" not in lab.published()
    ours.append("n.md", "<ignored>\n")
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert theirs.read("n.md") == "<base>\n<ignored>\n<theirs>\n" and "open.md" in theirs.files()


def test_the_steps_that_ignore_names_remove_a_project_from_history(lab):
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
