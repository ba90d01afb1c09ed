"""A pointer or a folder's name is weighed against what else is known."""

import json
import os
import shutil
import time

import pytest

import memsync
from memsync.commands import unattended
from tests.support.client import converse, needs_client
from tests.support.lab import Project, files, init_repository, kinds, note, posix_only, put

SHOP = "git@example.com:acme/shop.git"


def age_transcripts(laptop):
    for path in laptop.claude.glob("projects/*/*.jsonl"):
        os.utime(path, (time.time() - 3600,) * 2)


@needs_client
@pytest.mark.parametrize("wrong", [{"cleanupPeriodDays": 0}, {"permissions": {"defaultMode": "accept-edits"}}])
@pytest.mark.parametrize("when", ["before", "after"])
def test_memory_works_both_ways_though_the_client_drops_the_settings(lab, wrong, when):
    ours, theirs = lab.a.project("code/app", {"n.md": note("n", description="walrus")}), lab.b.project("code/app")
    if when == "after":
        lab.join()
    put(ours.settings, json.dumps({**(json.loads(ours.settings.read_text()) if when == "after" else {}), **wrong}))
    lab.join()
    theirs.write("t.md", note("t", description="narwhal"))
    lab.settle(lab.b, lab.a)
    conversation = converse(lab.a, ours.path, {"new.md": note("new")})
    assert "walrus" in conversation.loaded and "narwhal" in conversation.loaded and conversation.saved
    lab.a.skew = 3600
    lab.settle()
    assert "new.md" in theirs.files() and ours.native.exists()
    assert [notice.kind for notice in lab.a.status().notices] == ["settings"]


@needs_client
def test_the_native_folder_is_retired_once_the_client_is_seen_to_obey(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    put(app.settings, json.dumps({"cleanupPeriodDays": 90}))
    lab.a.migrate()
    assert app.native.exists() and converse(lab.a, app.path).memory_dir == str(app.memory)
    lab.a.skew = 3600
    lab.settle(lab.a)
    assert not app.native.exists()
    put(app.settings, json.dumps({**json.loads(app.settings.read_text()), "permissions": {"allow": ["Bash(ls)"]}}))
    lab.a.sync()
    assert not app.native.exists()


@pytest.mark.parametrize("origin", ["git@example.com:kim/diary.git", "git@example.com:kim/shop.git", None])
@pytest.mark.parametrize("is_adopted", [False, True])
def test_a_copied_pointer_does_not_mix_two_projects(lab, origin, is_adopted):
    shop = lab.a.project("code/shop", {"shop.md": note("shop")}, SHOP)
    lab.join(lab.a)
    diary = lab.a.project("code/diary", {"diary.md": note("diary")}, origin)
    if is_adopted:
        lab.a.sync()
    shutil.copytree(shop.settings.parent, diary.settings.parent, dirs_exist_ok=True)
    (notice,) = lab.a.sync().notices
    assert (shop.notes(), diary.notes()) == ({"shop.md"}, {"diary.md"}) and "memsync link ~/code/diary" in notice.remedy
    assert lab.a.sync() == memsync.SyncReport(remote=str(lab.remote))


@pytest.mark.parametrize("outer_is_adopted", [False, True])
def test_a_repository_made_around_a_project_is_reported_until_they_are_linked(lab, outer_is_adopted):
    inner = lab.a.project("work/notes", {"n.md": note("n")}, checkout=False)
    outer = lab.a.project("work", {"o.md": note("o")} if outer_is_adopted else None, checkout=False)
    lab.a.migrate()
    init_repository(outer.path / ".git", bare=False)
    lab.a.sync()
    status = lab.a.status()
    assert kinds(status) == ["enclosed"] and "memsync link ~/work ~/work/notes" in status.problems[0].remedy
    assert ("~/work/notes", "blocked") in [(project.key, project.state) for project in status.projects]
    assert outer.settings.exists() == outer_is_adopted, "its pointer would hide the inner one"
    assert memsync.link(lab.a.machine, outer.path, "~/work/notes").complete and "n.md" in outer.notes()
    assert inner.memory == outer.memory


def test_a_native_folder_belongs_to_the_directory_that_its_transcripts_name(lab):
    gone = lab.a.project("a/b", {"n.md": note("n")}, used=False)
    gone.transcript()
    shutil.rmtree(gone.path)
    namesake = lab.a.project("a-b")
    lab.a.migrate()
    assert namesake.notes() == set() and (lab.a.store / "projects/a+b/n.md").exists()
    assert "memsync link ~/a-b ~/a/b" in lab.a.status().notices[0].remedy


@posix_only
@pytest.mark.parametrize("target", [".claude/settings.json", "code/other/.claude/settings.local.json"])
def test_a_pointer_is_never_written_through_a_link_to_shared_settings(lab, target):
    lab.a.project("code/other", {"o.md": note("o")}, SHOP)
    put(lab.a.claude / "settings.json", "{}")
    lab.a.migrate()
    app, before = lab.a.project("code/app", {"n.md": note("n")}), (lab.a.home / target).read_bytes()
    app.settings.parent.mkdir()
    app.settings.symlink_to(lab.a.home / target)
    assert kinds(lab.a.sync()) == kinds(lab.a.sync()) == ["settings"] and (lab.a.home / target).read_bytes() == before
    assert "n.md" not in files(lab.a.store / "projects/code+other")


@posix_only
def test_two_config_directories_that_share_their_projects_give_each_note_once(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    app.transcript(age=0)
    lab.a.migrate()
    (lab.a.home / ".claude-work").mkdir()
    (lab.a.home / ".claude-work/projects").symlink_to(lab.a.claude / "projects")
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(lab.a.home / ".claude-work")
    app.write("n.md", note("n", "Reworded.\n"))
    lab.settle(lab.a)
    assert app.read("n.md") == note("n", "Reworded.\n") and lab.a.status().uncovered == ()


@pytest.mark.parametrize("file", [".claude.json", "code/big/.claude/settings.local.json", ".claude/settings.json"])
def test_a_huge_file_of_claude_codes_holds_back_only_itself(lab, file):
    app, _ = (lab.a.project(f"code/{name}", {"n.md": note("n")}) for name in ("app", "big"))
    os.truncate(put(lab.a.home / file, ""), 65 << 20)
    report = lab.a.migrate(remote=lab.remote)
    problems = report.problems + memsync.install(lab.a.machine, schedule=False).problems
    assert report.sent and app.memory != app.native
    assert [problem.subject for problem in problems if "larger than" in problem.cause] == [f"~/{file}"]


def test_a_conversation_in_a_temporary_directory_leaves_nothing(lab):
    lab.a.migrate()
    temporary = Project(lab.a, lab.a.home / "tmp/x")
    temporary.path.mkdir(parents=True)
    unattended.before_conversation(lab.a.machine, str(temporary.path))
    temporary.memory.mkdir(parents=True)  # As Claude Code does.
    shutil.rmtree(temporary.path)
    lab.a.sync()
    assert not list(lab.a.store.glob("projects/*")) and "tmp" not in (lab.a.root / "local/projects.json").read_text()


def test_a_pointer_copied_into_an_ignored_repository_is_removed_and_brings_no_note(lab):
    shop = lab.a.project("code/shop", {"shop.md": note("shop")}, SHOP)
    diary = lab.a.project("private/diary", {"diary.md": note("diary")}, "git@example.com:kim/diary.git")
    memsync.ignore(lab.a.machine, diary.path)
    lab.join(lab.a)
    shutil.copytree(shop.settings.parent, diary.settings.parent)
    lab.a.sync()
    assert diary.memory == diary.native and diary.notes() == {"diary.md"}


@pytest.mark.parametrize("is_copy", [True, False])
def test_a_new_origin_parts_a_copied_checkout_but_not_a_renamed_repository(lab, is_copy):
    shop = lab.a.project("code/shop", {"shop.md": note("shop")}, SHOP)
    lab.join(lab.a)
    folder, other = shop.memory, lab.a.project("code/diary", origin=SHOP) if is_copy else shop
    if is_copy:
        shutil.copytree(shop.settings.parent, other.settings.parent)
    lab.a.sync()
    init_repository(other.path / ".git", bare=False, origin="git@example.com:kim/diary.git")
    lab.a.sync()
    assert shop.memory == folder and (other.memory != folder) == is_copy
