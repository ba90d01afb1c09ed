"""A kill at every write of every kind of pair, and then an edit on each side: nothing is lost or doubled."""

import shutil

import pytest

import memsync
from memsync.commands import unattended
from tests.round.test_crashes import each_write_point, no_waiting  # noqa: F401
from tests.support.faults import injected
from tests.support.lab import files, note, put

START = note("n", "<one>\n<two>\n")


def append(path, line):
    put(path, (path.read_text() if path.exists() else "") + f"{line}\n")


def assert_once(path, *lines):
    text = path.read_text()
    assert {line: text.count(line) for line in ("<one>", "<two>", *lines)} == dict.fromkeys(
        ("<one>", "<two>", *lines), 1
    )


def alone(lab, **project):
    app = lab.a.project("code/app", {"n.md": START}, **project)
    return app, lab.a.store / "projects/code+app/n.md"


def test_a_native_folder_that_is_swept(tmp_path):
    for lab, fault in each_write_point(tmp_path):
        app, stored = alone(lab)
        app.transcript(age=0)
        lab.a.migrate()
        append(app.native / "n.md", "<outside>")
        with injected(fault):
            lab.a.sync()
        append(app.native / "n.md", "<outside later>")
        append(stored, "<inside later>")
        lab.settle(lab.a)
        assert_once(stored, "<outside>", "<outside later>", "<inside later>")


def test_a_project_with_no_pointer(tmp_path):
    for lab, fault in each_write_point(tmp_path):
        app, stored = alone(lab)
        put(app.settings, "{ not json")
        lab.a.migrate()
        append(stored, "<inside>")
        append(app.native / "n.md", "<outside>")
        with injected(fault):
            lab.a.sync()
        append(app.native / "n.md", "<outside later>")
        append(stored, "<inside later>")
        lab.a.sync()
        for path in (stored, app.native / "n.md"):
            assert_once(path, "<inside>", "<outside>", "<outside later>", "<inside later>")


def test_the_start_hooks_copy(tmp_path):
    for lab, fault in each_write_point(tmp_path):
        _, stored = alone(lab, origin="example.com:kim/app")
        lab.a.migrate()
        shutil.rmtree(lab.a.home / "code/app")
        app = lab.a.project("code/app", origin="example.com:kim/app")
        with injected(fault):
            unattended.before_conversation(lab.a.machine, str(app.path))
        append(app.native / "n.md", "<outside later>")
        append(stored, "<inside later>")
        lab.settle(lab.a)
        assert_once(stored, "<outside later>", "<inside later>")


@pytest.mark.parametrize("step", ["detaching", "draining", "returning"])
def test_an_ignored_project(tmp_path, step):
    for lab, fault in each_write_point(tmp_path):
        app, stored = alone(lab)
        lab.a.migrate()
        if step != "detaching":
            memsync.ignore(lab.a.machine, app.path)
        append(stored, "<open conversation>")
        with injected(fault):
            (memsync.unignore if step == "returning" else memsync.ignore)(lab.a.machine, app.path)
        app.append("n.md", "<later>\n")
        if step != "returning":
            memsync.ignore(lab.a.machine, app.path)
            assert_once(app.native / "n.md", "<open conversation>", "<later>")
        memsync.unignore(lab.a.machine, app.path)
        assert_once(stored, "<open conversation>", "<later>")


def test_the_brains_global_folder(tmp_path):
    for lab, fault in each_write_point(tmp_path):
        lab.a.migrate()
        stored, shown = put(lab.a.store / "global/n.md", START), lab.a.home / "Brain/global/n.md"
        memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
        append(stored, "<inside>")
        append(shown, "<outside>")
        with injected(fault):
            lab.a.sync()
        append(shown, "<outside later>")
        append(stored, "<inside later>")
        lab.settle(lab.a)
        assert stored.read_bytes() == shown.read_bytes()
        assert_once(stored, "<inside>", "<outside>", "<outside later>", "<inside later>")


def test_the_mirror(tmp_path):
    for lab, fault in each_write_point(tmp_path):
        app, stored = alone(lab)
        app.write("gone.md", note("gone"))
        lab.a.migrate()
        memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
        mirror = lab.a.home / "Brain/projects/app"
        append(stored, "<inside>")
        app.write("new.md", "<new>\n")
        (app.memory / "gone.md").unlink()
        with injected(fault):
            lab.a.sync()
        append(stored, "<inside later>")
        app.append("new.md", "<newer>\n")
        report = memsync.refresh_brain(lab.a.machine)
        assert report.complete and not report.notices, "its own file was taken for the person's"
        assert_once(mirror / "n.md", "<inside>", "<inside later>")
        assert set(files(mirror)) == {"n.md", "new.md", "MEMORY.md"}
