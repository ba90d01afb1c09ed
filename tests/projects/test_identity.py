"""Which checkouts are one project."""

import os
import shutil
import sys

import pytest

import memsync
from memsync.round.options import Options
from memsync.round.steps import run_round
from tests.support.lab import TOKEN, Lab, files, git, init_repository, kinds, note, put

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


@pytest.mark.parametrize(
    ("origin", "code", "is_one"),
    [
        ("example.com:kim/shop", "same", True),  # A fork.
        ("example.com:kim/shop", "other", False),  # A stranger with the same name.
        ("example.com:kim/shop", None, False),  # Nothing tells the two apart.
        ("example.com:kim/blog", "same", False),  # From the same starter.
        (None, "same", True),
        (None, "other", False),
        (SHOP, "other", True),  # Its history was rewritten.
    ],
)
def test_which_repositories_at_one_path_are_one_project(lab, origin, code, is_one):
    ours = lab.a.project("app", {"a.md": note("a")}, SHOP).with_history("same")
    theirs = lab.b.project("app", {"b.md": note("b")}, origin)
    if code:
        theirs.with_history(code)
    lab.join(lab.a)
    notices = lab.b.migrate(remote=lab.remote).notices
    lab.settle()
    assert (ours.notes(), theirs.notes()) == (({"a.md", "b.md"},) * 2 if is_one else ({"a.md"}, {"b.md"}))
    assert is_one or "memsync link ~/app ~/app" in notices[0].remedy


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


def test_a_project_with_no_pointer_keeps_its_notes_when_its_origin_is_renamed(lab):
    app = lab.a.project("code/app", {"n.md": note("n")}, SHOP)
    app.transcript(version="2.1.100", age=7200)
    assert not lab.a.migrate().complete
    init_repository(app.path / ".git", bare=False, origin="example.com:acme/renamed")
    app.transcript()
    lab.settle(lab.a)
    assert app.memory != app.native and app.notes() == {"n.md"}


@pytest.mark.parametrize("path", ["code/build.tmp", "code/x.swp"])
def test_a_project_named_like_litter_syncs(lab, path):
    ours, theirs = lab.a.project(path, {"n.md": note("n")}), lab.b.project(path)
    lab.join()
    shutil.rmtree(lab.a.root / "cache")
    ours.write("later.md", note("later"))
    lab.settle()
    assert theirs.notes() == {"n.md", "later.md"}


def test_a_clash_that_shows_only_after_a_forget_keeps_both_apart(lab):
    ours = lab.a.project("app", {"a.md": note("a")}, SHOP)
    lab.join(lab.a)
    memsync.forget(lab.a.machine)
    theirs = lab.b.project("app", {"b.md": note("b")}, "example.com:kim/diary")
    lab.b.migrate()
    lab.join()
    assert (ours.notes(), theirs.notes()) == ({"a.md"}, {"b.md"})


@pytest.mark.skipif(sys.platform != "linux", reason="needs a disk that tells case apart")
def test_different_repositories_whose_paths_differ_only_in_case_stay_apart(lab):
    one = lab.a.project("App", {"1.md": note("1")}, SHOP)
    two = lab.a.project("app", {"2.md": note("2")}, "example.com:kim/diary")
    lab.a.migrate()
    assert (one.notes(), two.notes()) == ({"1.md"}, {"2.md"})


def test_a_moved_directory_can_be_parted_from_the_one_that_took_its_path(lab):
    lab.a.project("app", {"n.md": note("n")})
    lab.a.migrate()
    (lab.a.home / "app").rename(lab.a.home / "old")
    old, new = lab.a.project("old"), lab.a.project("app")
    lab.a.sync()
    memsync.unlink(lab.a.machine, old.path)
    assert old.memory != new.memory and old.notes() == {"n.md"}


def test_a_plain_directory_is_not_named_to_the_remote_until_it_has_memory(lab):
    plain = lab.a.project("letters-to-my-lawyer", checkout=False)
    lab.join(lab.a)
    run_round(lab.a.machine, Options(wanted=[str(plain.path)]))
    assert plain.memory != plain.native and "lawyer" not in lab.published()
    plain.write("n.md", note("n"))
    lab.a.sync()
    assert "~/letters-to-my-lawyer" in lab.published()


def test_discovery_on_a_new_laptop_grows_with_the_projects(tmp_path, monkeypatch):
    def stats(count):
        lab, calls, stat = Lab(tmp_path.resolve() / str(count)), [], os.stat
        for number in range(count):
            lab.a.project(f"p{number}", {"n.md": note("n")})
            lab.b.project(f"p{number}", used=False)
        lab.a.migrate(remote=lab.remote)
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", lambda *args, **kwargs: calls.append(1) or stat(*args, **kwargs))
            assert lab.b.migrate(remote=lab.remote).complete
        return len(calls)

    assert stats(40) <= 4.2 * stats(10)


def test_a_vacated_folder_that_cannot_be_moved_holds_nothing_back(lab, monkeypatch):
    first, second = (lab.a.project(name, {f"{name}.md": note(name)}) for name in ("aaa", "zzz"))
    lab.join(lab.a)
    vacated, replace = second.memory, os.replace

    def refuse(source, target):
        if source == str(vacated):
            raise PermissionError(13, "Permission denied", source)
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        memsync.link(lab.a.machine, second.path, "~/aaa")
        first.write("new.md", "<new>\n")
        assert lab.a.sync().complete and "<new>" in lab.published() and vacated.exists()
    lab.a.sync()
    assert not vacated.exists()


def test_unlinking_does_not_take_a_native_folder_in_again(lab):
    lab.a.project("code/zzz", {"n.md": note("n")}, SHOP)
    lab.join(lab.a)
    theirs = lab.b.project("work/app", {"m.md": note("m", "Port 80.\n")}, SHOP)
    theirs.transcript(age=0)
    lab.join()
    theirs.write("m.md", note("m", "Port 443.\n"))
    memsync.unlink(lab.b.machine, theirs.path)
    lab.settle()
    assert theirs.read("m.md") == note("m", "Port 443.\n")


def test_an_origin_that_matches_two_projects_is_mentioned(lab):
    for name in ("one", "two"):
        lab.a.project(name, {f"{name}.md": note(name)}, SHOP)
    assert lab.a.migrate(remote=lab.remote).notices == ()
    lab.b.project("three", {"three.md": note("three")}, SHOP)
    (notice,) = lab.b.migrate(remote=lab.remote).notices
    assert "~/one and ~/two" in notice.cause and "`memsync link ~/three ~/one`" in notice.remedy


def test_a_project_with_no_pointer_keeps_its_held_note_when_it_is_unlinked(lab):
    lab.a.project("code/app", {"n.md": note("n")}, SHOP)
    lab.join(lab.a)
    theirs = lab.b.project("work/shop", {"held.md": note("held", f"{TOKEN}\n")}, SHOP)
    put(theirs.settings, "{")
    lab.b.migrate(remote=lab.remote)
    memsync.unlink(lab.b.machine, theirs.path)
    theirs.settings.unlink()
    assert kinds(lab.b.sync())[0] == "secret"
    assert theirs.memory != theirs.native and theirs.notes() == {"n.md", "held.md"}
