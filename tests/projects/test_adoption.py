"""Which directory is the project, running conversations, and other tools' arrangements."""

import json
import os
import shutil

import pytest

from memsync.checkouts.roots import project_of
from memsync.claude.paths import sanitize
from tests.support.client import converse, needs_client
from tests.support.lab import Project, files, git, kinds, note, posix_only, put


def repository(path, *options):
    git(path.parent, "init", "-q", *options, path)
    git(path, "commit", "-q", "--allow-empty", "-m", "start")
    return path


def worktree(source, path):
    git(source, "worktree", "add", "-q", "--detach", path)
    return path


def below(path):
    (path / "src").mkdir(parents=True)
    return path / "src"


def submodule(home):
    git(repository(home / "p"), "submodule", "add", "-q", repository(home / "lib"), "sub")
    return home / "p/sub"


def bare(home, path):
    git(home, "clone", "-q", "--bare", repository(home / "source"), path)
    return home / path


def dot_bare(home):
    put(home / "p/.git", f"gitdir: {bare(home, 'p/.bare')}\n")
    return home / "p"


def separate(home):
    return repository(home / "p", f"--separate-git-dir={home / 'dir'}")


def empty_dot_git(home):
    (home / "p/.git").mkdir(parents=True)
    return below(home / "p")


# How to make the directory that a conversation starts in, and the project that Claude Code takes it for.
LAYOUTS = {
    "subdirectory": (lambda home: below(repository(home / "p")), "p"),
    "inside .git": (lambda home: repository(home / "p") / ".git", "p"),
    "worktree": (lambda home: below(worktree(repository(home / "p"), home / "w")), "p"),
    "submodule": (submodule, "p/sub"),
    "nested repository": (lambda home: repository(repository(home / "p") / "inner"), "p/inner"),
    "worktree of a submodule": (lambda home: worktree(submodule(home), home / "w"), "p/.git/modules/sub"),
    "bare": (lambda home: bare(home, "x.git"), "x.git"),
    "worktree of a bare": (lambda home: worktree(bare(home, "x.git"), home / "w"), "x.git"),
    "worktree of .bare": (lambda home: worktree(dot_bare(home), home / "p/w"), "p/.bare"),
    "beside .bare": (dot_bare, "p"),
    "worktree of a bare .git": (lambda home: worktree(bare(home, "p/.git"), home / "p/w"), "p"),
    "separate git dir": (separate, "p"),
    "its worktree": (lambda home: worktree(separate(home), home / "w"), "dir"),
    "moved worktree": (lambda home: worktree(repository(home / "p"), home / "w").rename(home / "moved"), "moved"),
    "empty .git": (empty_dot_git, "p"),
    "no git": (lambda home: below(home / "p"), "p/src"),
    "the home": (lambda home: home, ""),
    "below a home that is a repository": (lambda home: below(repository(home)), ""),
    "a very long path": (lambda home: below(home.joinpath(*["é" * 70] * 3)), "/".join(["é" * 70] * 3 + ["src"])),
}


@needs_client
@pytest.mark.parametrize(("make", "project"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_real_client_finds_its_memory_in_every_layout(lab, make, project):
    start = make(lab.a.home)
    directory = project.replace(".git/modules/", "")  # A submodule is one project with its worktrees.
    assert project_of(str(start)) == str(lab.a.home / directory)
    first = converse(lab.a, start, {"old.md": note("old", description="saved-before")})
    assert first.saved and first.memory_dir == str(Project(lab.a, lab.a.home / project).native)
    lab.a.skew = 3600  # Long enough for the native folder to be retired, where it can be.
    report = lab.a.migrate()
    (adopted,) = [found for found in report.projects if found.notes]
    assert report.complete and adopted.key == f"~/{directory}".rstrip("/")
    put(lab.a.store / adopted.folder / "arrived.md", note("arrived", description="from-elsewhere"))
    lab.a.sync()
    second = converse(lab.a, start, {"new.md": note("new")})
    assert second.saved and "saved-before" in second.loaded and "from-elsewhere" in second.loaded
    assert lab.a.sync().complete and (lab.a.store / adopted.folder / "new.md").exists()


@needs_client
def test_a_real_conversation_that_stays_open_across_migrate(lab):
    app = lab.a.project("code/app", {"old.md": note("old")})
    conversation = converse(lab.a, app.path, {"late.md": note("late")}, meanwhile=lab.a.migrate)
    assert conversation.saved and conversation.memory_dir == str(app.native) and (app.native / "old.md").exists()
    assert lab.a.sync().complete and app.memory != app.native and app.notes() == {"old.md", "late.md"}


def test_a_sweep_takes_in_edits_and_deletions(lab):
    app = lab.a.project(
        "code/app", {"n.md": "one\ntwo\n", "m.md": "m\n", "MEMORY.md": "- [N](n.md)\nFree text.\n- [M](m.md)\n"}
    )
    transcript = Project(lab.a, below(app.path)).transcript(age=0)
    lab.a.migrate()
    put(app.native / "n.md", "one\n2\n")
    put(app.native / "MEMORY.md", "- [N](n.md)\n")
    (app.native / "m.md").unlink()
    app.append("n.md", "three\n")
    lab.a.sync()
    assert app.files() == {"n.md": b"one\n2\nthree\n", "MEMORY.md": b"- [N](n.md)\n"}
    os.utime(transcript, (1e9, 1e9))
    lab.a.sync()
    assert not app.native.exists()
    put(app.native / "n.md", "resumed\n")
    lab.a.sync()
    assert sorted(app.read("n.md").split()) == ["2", "one", "resumed", "three"]


def test_a_siblings_conversation_does_not_keep_a_native_folder(lab):
    app = lab.a.project("app", {"n.md": note("n")})
    lab.a.project("app-old").transcript(age=0)
    lab.a.migrate()
    assert not app.native.exists()


def test_a_pointer_that_goes_missing_comes_back(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    shutil.rmtree(app.settings.parent)
    app.write("meanwhile.md", note("meanwhile"))
    lab.a.sync()
    assert app.memory != app.native and app.notes() == {"n.md", "meanwhile.md"}


def test_settings_that_break_later_leave_claude_code_its_memory(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    put(app.settings, "{broken")
    assert kinds(lab.a.sync()) == ["settings"] and app.memory == app.native and app.notes() == {"n.md"}


@pytest.mark.parametrize("state", ["present", "removed", "removed from .claude"])
def test_a_worktrees_own_old_memory_joins_the_main_checkout(lab, state):
    app = lab.a.project("code/app", {"main.md": note("main")})
    path = app.path / ".claude/worktrees/fix" if "claude" in state else lab.a.home / "code/fix"
    Project(lab.a, worktree(repository(app.path), path)).write("fix.md", note("fix"))
    if state != "present":
        shutil.rmtree(path)
    if "claude" in state:
        git(app.path, "worktree", "prune")
    assert [project.key for project in lab.a.migrate().projects] == ["~/code/app"]
    assert app.notes() == {"main.md", "fix.md"}


def test_paths_that_share_a_native_folder_each_get_a_copy(lab):
    one, two = lab.a.project("日本", {"n.md": note("n")}), lab.a.project("中国")
    assert [notice.kind for notice in lab.a.migrate().notices] == ["shared-native"]
    assert one.memory != two.memory and one.notes() == two.notes() == {"n.md"} and not one.native.exists()


def test_a_name_from_an_older_release(lab):
    app, other = (
        lab.a.project("my_app", {"new.md": note("new")}, used=False),
        lab.a.project("my.app", used=False, checkout=False),
    )
    put(lab.a.claude / "projects" / f"{sanitize(str(lab.a.home))}-my_app/memory/old.md", note("old"))
    lab.a.migrate()
    assert app.notes() == {"new.md", "old.md"} and not other.settings.exists()


def test_corrupt_lines_in_claude_codes_files_are_skipped(lab):
    gone = lab.a.project("my code/gone", {"n.md": note("n")}, used=False)
    shutil.rmtree(gone.path)
    put(lab.a.home / ".claude.json", '{"projects": {"')
    lines = [
        b'{"project": "\xff',
        b'{"project": 3}',
        b'{"project": "/a\\u0000b"}',
        json.dumps({"project": str(gone.path)}).encode(),
    ]
    put(lab.a.claude / "history.jsonl", b"\n".join(lines))
    put(gone.native.parent / "torn.jsonl", b'{"cwd": null}\n{"cwd": "\xfe\n[]\n"cwd"')
    assert [(project.key, project.state) for project in lab.a.migrate().projects] == [("~/my code/gone", "orphan")]


def test_two_config_directories_share_a_project(lab):
    app = lab.a.project("code/app", {"home.md": note("home")})
    put(lab.a.home / ".claude-work/projects" / sanitize(str(app.path)) / "memory/work.md", note("work"))
    lab.a.migrate()
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(lab.a.home / ".claude-work")
    lab.a.sync()
    assert app.notes() == {"home.md"} and lab.a.status().uncovered == ("~/.claude-work",)
    lab.a.migrate()
    assert app.notes() == {"home.md", "work.md"}


def test_a_project_outside_the_home(lab):
    app = lab.a.project(lab.root / "workspace", {"n.md": note("n")}, "example.com:acme/shop")
    assert [project.key for project in lab.a.migrate().projects] == [f"{app.path.as_posix()}#shop"]
    assert app.memory != app.native and app.notes() == {"n.md"}


@pytest.mark.parametrize("version", ["2", "4"])
def test_tracked_settings_get_no_pointer(lab, version):
    app = lab.a.project("code/app", {"n.md": note("n")})
    put(app.settings, "{}")
    put(app.settings.with_name("settings.json"), "{}")
    git(app.path, "add", ".")
    git(app.path, "update-index", "--index-version", version)
    assert kinds(lab.a.migrate()) == ["tracked"] and app.settings.read_text() == "{}"
    assert app.notes() == {"n.md"} and (lab.a.store / "projects/code+app/n.md").exists()


def test_an_old_client_gets_no_pointer_until_it_is_updated(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    app.transcript(version="2.1.210")
    assert kinds(lab.a.migrate()) == ["old-client"] and app.memory == app.native
    app.transcript(age=3000)
    assert lab.a.sync().complete and app.memory != app.native


@posix_only
def test_a_settings_file_that_two_projects_share_gets_no_pointer(lab):
    shared = put(lab.a.home / "dotfiles/local.json", "{}")
    for name in ("one", "two"):
        project = lab.a.project(name, {"n.md": name})
        project.settings.parent.mkdir()
        project.settings.symlink_to(shared)
    assert kinds(lab.a.migrate()) == ["settings", "settings"] and shared.read_text() == "{}"


@posix_only
def test_the_home_and_the_dotfiles_that_it_links_to_each_keep_their_own_memory(lab):
    (lab.a.home / "dotfiles/.claude").mkdir(parents=True)
    lab.a.claude.symlink_to(lab.a.home / "dotfiles/.claude")
    dotfiles = lab.a.project("dotfiles", {"d.md": note("d")})
    home = lab.a.project("", {"h.md": note("h")}, checkout=False)
    assert kinds(lab.a.migrate(remote=lab.remote)) == ["settings", "settings"]
    lab.a.sync()
    assert (dotfiles.notes(), home.notes()) == ({"d.md"}, {"h.md"})
    assert "about d" in lab.published() and "about h" in lab.published()


@pytest.mark.parametrize(
    "file", ["code/app/.claude/settings.local.json", "code/app/.claude/settings.json", ".claude/settings.json"]
)
def test_another_tools_pointer_is_respected_until_taken_over(lab, file):
    app = lab.a.project("code/app", {"native.md": note("native")})
    put(lab.a.home / file, json.dumps({"autoMemoryDirectory": "~/theirs"}))
    put(lab.a.home / "theirs/n.md", note("n"))
    (problem,) = lab.a.migrate().problems
    assert "--take-over" in problem.remedy and not app.memory.is_relative_to(lab.a.store)
    assert lab.a.migrate(take_over=True).complete and app.memory.is_relative_to(lab.a.store)
    assert app.notes() == {"native.md", "n.md"} and list(files(lab.a.home / "theirs")) == ["n.md"]
    assert lab.a.sync().complete


@posix_only
def test_a_native_folder_that_is_a_link_is_copied_never_moved(lab):
    app, theirs = lab.a.project("code/app"), put(lab.a.home / "Dropbox/app/n.md", note("n")).parent
    app.native.parent.mkdir(parents=True)
    app.native.symlink_to(theirs)
    assert "--take-over" in lab.a.migrate().notices[0].remedy and app.native.is_symlink()
    put(theirs / "later.md", note("later"))
    lab.a.migrate(take_over=True)
    assert not os.path.lexists(app.native) and app.notes() == set(files(theirs)) == {"n.md", "later.md"}
