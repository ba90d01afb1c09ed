"""`migrate` on one machine."""

import json
import os

import pytest

import memsync
from tests.support.lab import FAILED, files, git, kinds, note, posix_only, put

NOTES = {
    "MEMORY.md": b"# Memory\r\n\r\n- [Tabs](tabs.md) \xe2\x80\x94 always\r\nStaging resets.\r\n- [DB](ops/db.md)",
    "tabs.md": note("tabs", "Des tabulations, 日本語.\n").encode(),
    "ops/db.md": b"Latin-1 caf\xe9, no header, no final newline",
    "plan.png": b"\x89PNG\0\r\n",
}


def test_memory_moves_whole_and_the_originals_are_kept(lab):
    app = lab.a.project("code/app", NOTES)
    os.utime(app.native / "ops/db.md", (1e9, 1e9))
    report = lab.a.migrate()
    assert report.projects == (memsync.Project("~/code/app", "adopted", str(app.path), "projects/code+app", 2),)
    assert json.loads(app.settings.read_text()) == {"autoMemoryDirectory": "~/.memsync/store/projects/code+app"}
    assert app.files() == NOTES and not app.native.exists()
    assert (app.memory / "ops/db.md").stat().st_mtime == 1e9
    assert set(NOTES.values()) <= set(files(lab.a.root / "backups").values())


def test_plain_git_finds_the_project_and_the_store_clean(lab):
    app = lab.a.project("code/app", NOTES)
    lab.a.migrate()
    put(app.memory / ".DS_Store", "litter")
    assert git(app.path, "status", "--porcelain") == git(lab.a.store, "status", "--porcelain") == ""
    assert git(lab.a.store, "fsck", "--strict") == ""


def test_a_dry_run_reports_the_real_plan_and_writes_nothing(lab):
    lab.b.project("code/app", {"b.md": note("b")})
    lab.join(lab.b)
    lab.a.project("code/app", NOTES)
    before = files(lab.root), sorted(lab.root.rglob("*"))
    plan = lab.a.migrate(remote=lab.remote, dry_run=True)
    assert (files(lab.root), sorted(lab.root.rglob("*"))) == before
    done = lab.a.migrate(remote=lab.remote)
    assert (plan.projects, plan.committed, plan.received) == (done.projects, done.committed, done.received)


def test_repeating_changes_nothing(lab):
    app = lab.a.project("code/app", NOTES)
    lab.a.migrate()
    head, settings = lab.a.head(), app.settings.stat().st_mtime_ns
    assert [project.state for project in lab.a.migrate().projects] == ["attached"]
    assert (lab.a.head(), app.settings.stat().st_mtime_ns) == (head, settings)


def test_nothing_works_before_migrate(lab):
    with pytest.raises(memsync.MemsyncError, match="memsync migrate"):
        lab.a.sync()
    assert not lab.a.root.exists()


def test_other_settings_stay_and_are_backed_up(lab):
    app = lab.a.project("code/app", NOTES)
    original = put(app.settings, '\ufeff{\n\t"permissions": {"deny": ["Bash(rm *)"]}\n}').read_bytes()
    lab.a.migrate()
    assert app.settings.read_bytes().startswith(original[:-2]) and app.memory != app.native
    assert original in files(lab.a.root / "backups").values()


def test_broken_settings_hold_back_only_their_project_until_mended(lab):
    broken, fine = lab.a.project("broken", NOTES), lab.a.project("fine", NOTES)
    put(broken.settings, '{"a": 1,}')
    assert kinds(lab.a.migrate()) == ["settings"]
    assert broken.settings.read_text() == '{"a": 1,}' and fine.memory != fine.native
    assert files(broken.native) == files(lab.a.store / "projects/broken") == NOTES
    put(broken.settings, "{}")
    assert lab.a.sync().complete and broken.memory != broken.native and broken.files() == NOTES


def test_an_unreadable_folder_holds_back_only_its_project(lab, monkeypatch):
    locked, fine = lab.a.project("locked", NOTES), lab.a.project("fine", NOTES)
    scandir = os.scandir

    def refusing(path):  # Root reads anything, whatever the mode says.
        if os.path.samestat(os.stat(path), (locked.native / "ops").stat()):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        (problem,) = lab.a.migrate().problems
    assert "permission denied" in problem.cause and problem.subject.endswith("memory/ops")
    assert locked.memory == locked.native and fine.memory != fine.native
    assert lab.a.sync().complete and locked.files() == NOTES and not locked.native.exists()


@posix_only
def test_what_cannot_sync_stays_visible_to_claude_code(lab):
    app = lab.a.project("code/app", {"n.md": note("n"), "big.md": b"x" * (5 * 1024 * 1024 + 1)})
    (app.native / "link.md").symlink_to(os.path.relpath(put(lab.a.home / "mine.md", "linked\n"), app.native))
    assert kinds(lab.a.migrate(remote=lab.remote)) == ["held", "held"]
    assert app.memory != app.native and app.read("link.md") == "linked\n" and len(app.read("big.md")) > 5e6
    assert "linked" not in lab.published() and "xxxx" not in lab.published()


@pytest.mark.parametrize("relative", ["my code/web_app.v2", ".config/nvim", "仕事/日報"])
def test_a_path_is_recovered_from_its_sanitized_name_alone(lab, relative):
    app = lab.a.project(relative, NOTES, used=False)
    assert [project.key for project in lab.a.migrate().projects] == [f"~/{relative}"]
    assert app.memory != app.native and app.files() == NOTES


def test_a_config_directory_is_remembered_for_runs_that_are_not_told_of_it(lab):
    lab.a.claude = lab.a.home / ".claude-work"
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(lab.a.claude)
    lab.a.migrate()
    app = lab.a.project("code/app", NOTES)
    del lab.a.env["CLAUDE_CONFIG_DIR"]
    lab.a.sync()
    assert app.memory != app.native and app.files() == NOTES


@posix_only
def test_a_pointer_crosses_no_symlink(lab):
    (lab.a.home / "real").mkdir()
    lab.a.root.symlink_to("real")
    app = lab.a.project("code/app", NOTES)
    lab.a.migrate()
    assert app.memory == lab.a.home / "real/store/projects/code+app"
    assert lab.a.root.stat().st_mode & 0o777 == 0o700


@posix_only
def test_a_native_file_with_an_odd_name_holds_back_only_itself(lab):
    app = lab.a.project("code/app", {"n.md": note("n"), "tab\there.md": "<odd>\n"})
    assert kinds(lab.a.migrate()) == ["held"]
    assert app.memory != app.native and app.read("tab\there.md") == "<odd>\n"


def test_a_remote_that_is_neither_an_address_nor_a_directory_is_refused(lab):
    lab.a.migrate()
    assert "neither an address nor a directory" in lab.a.run("remote", "example.com/me/memory", code=FAILED)
    assert memsync.get_remote(lab.a.machine) is None


def test_a_project_with_no_pointer_is_safe_once_its_notes_are_sent(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    put(app.settings, "{")
    lab.a.migrate(remote=lab.remote)
    assert lab.a.status().safe and kinds(lab.a.status()) == ["settings"]
    app.append("n.md", "More.\n")
    assert not lab.a.status().safe
