"""Claude Code, other rounds, other devices and plain git, all at work at once."""

import errno
import os
import threading

import pytest
from filelock import FileLock, Timeout

from memsync.device.opening import opened
from memsync.disk import atomic
from memsync.round.options import Options
from memsync.round.steps import run_round
from memsync.store.remote.drive import DriveRemote
from tests.support.lab import DONE, git, kinds, note, posix_only, put


def once_before(monkeypatch, function, path, action):
    """Do something just before the first call of an `os` function that names a path."""
    real, pending = getattr(os, function), [action]

    def wrapper(*arguments, **options):
        if pending and any(path(str(argument)) for argument in arguments):
            pending.pop()()
        return real(*arguments, **options)

    monkeypatch.setattr(os, function, wrapper)
    return pending


@pytest.fixture
def arriving(lab, any_age):
    """Laptop `a`, about to receive an edit, a new note and a deletion."""
    ours, theirs = lab.pair({"n.md": "<base>\n", "old.md": "<old>\n"})
    theirs.append("n.md", "<theirs>\n")
    theirs.write("new.md", "<theirs>\n")
    (theirs.memory / "old.md").unlink()
    lab.b.sync()
    return ours, theirs


def test_a_note_replaced_while_its_successor_is_staged(lab, arriving, monkeypatch):
    ours, theirs = arriving

    def save_by_rename():
        put(ours.memory / ".saving", "<base>\n<late>\n").replace(ours.memory / "n.md")

    create, pending = atomic.create, [save_by_rename]

    def staging(path, *arguments, **options):
        if pending and path == atomic.temporary_for(str(ours.memory / "n.md")):
            pending.pop()()
        create(path, *arguments, **options)

    monkeypatch.setattr(atomic, "create", staging)
    lab.settle()
    assert not pending and theirs.read("n.md") == "<base>\n<late>\n<theirs>\n"


@posix_only
@pytest.mark.parametrize(
    ("function", "name", "expected"),
    [
        ("replace", "n.md", "<base>\n<late>\n<theirs>\n"),
        ("link", "new.md", None),
        ("unlink", "old.md", "<old>\n<late>\n"),
    ],
)
def test_a_write_in_the_last_instant_is_merged(lab, arriving, monkeypatch, function, name, expected):
    ours, theirs = arriving
    target = str(ours.memory / name)
    pending = once_before(monkeypatch, function, lambda path: path == target, lambda: ours.append(name, "<late>\n"))
    lab.settle()
    assert not pending and theirs.read(name).split() == (expected or "<late> <theirs>").split()


@posix_only
@pytest.mark.parametrize(("function", "is_old"), [("replace", False), ("replace", True), ("listdir", True)])
def test_a_note_saved_as_its_native_folder_is_retired(lab, monkeypatch, function, is_old):
    if is_old:  # Then the files' stamps are trusted.
        monkeypatch.setattr("memsync.disk.scan.RACY_NS", -(10**9))
    app = lab.a.project("code/app", {"n.md": "<base>\n"})
    native = str(app.native)
    pending = once_before(monkeypatch, function, lambda p: p == native, lambda: put(app.native / "l.md", "<late>\n"))
    lab.a.migrate()
    assert not pending and app.read("l.md") == "<late>\n"


def test_a_file_that_cannot_be_replaced_is_owed_and_not_read_back_as_an_edit(lab, arriving, monkeypatch):
    ours, theirs = arriving
    replace = os.replace

    def refusing(source, target):
        if target == str(ours.memory / "n.md"):
            raise OSError(5, "Input/output error")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refusing)
        assert kinds(lab.a.sync()) == ["skipped"] and "new.md" in ours.files()
        ours.append("n.md", "<ours>\n")
        assert kinds(lab.a.sync()) == ["skipped"] and not lab.a.status().safe
        lab.b.sync()
        assert theirs.read("n.md") == "<base>\n<theirs>\n"
    lab.settle()
    assert theirs.read("n.md") == "<base>\n<ours>\n<theirs>\n"


def test_a_push_never_overwrites_one_that_came_in_between(lab, monkeypatch):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    ours.write("a.md", "<a>\n")
    theirs.write("b.md", "<b>\n")
    tip, pending = DriveRemote._tip, [lab.b.sync]

    def overtaken(self):
        seen = tip(self)
        if pending:
            assert pending.pop()().sent
        return seen

    monkeypatch.setattr(DriveRemote, "_tip", overtaken)
    assert lab.a.sync().sent
    assert {"a.md", "b.md"} <= set(git(lab.remote, "ls-tree", "--name-only", "main:projects/code+app").split())


def test_four_devices_push_at_once(lab):
    laptops = [lab.a, lab.b, lab.laptop("c"), lab.laptop("d")]
    projects = [laptop.project("code/app", {"n.md": note("n")}) for laptop in laptops]
    lab.join(*laptops)
    for laptop, project in zip(laptops, projects, strict=True):
        project.append("n.md", f"<{laptop.name}>\n")
    running = [laptop.start("sync") for laptop in laptops]
    outputs = [process.communicate(timeout=120)[0] for process in running]
    assert [process.returncode for process in running] == [DONE] * 4, outputs
    sent = git(lab.remote, "show", "main:projects/code+app/n.md")
    assert [sent.count(f"<{laptop.name}>") for laptop in laptops] == [1] * 4


def test_a_second_round_waits_for_the_first_and_then_gives_up(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.append("n.md", "<more>\n")
    lock = FileLock(lab.a.root / "local/lock", thread_local=False)
    lock.acquire()
    assert kinds(run_round(lab.a.machine, Options(wait=0))) == ["busy"] and "<more>" not in lab.published()
    threading.Timer(0.2, lock.release).start()
    assert lab.a.sync().sent


def test_a_round_keeps_out_filelock_which_the_first_release_uses(lab):
    lab.a.migrate()
    lock = FileLock(lab.a.root / "local/lock")
    with opened(lab.a.machine), pytest.raises(Timeout):
        lock.acquire(timeout=0)
    with lock.acquire(timeout=0):
        assert lock.is_locked


@posix_only
@pytest.mark.filterwarnings("ignore:flock")
def test_a_disk_without_flock_is_locked_another_way(lab, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    lab.a.migrate()
    assert kinds(run_round(lab.a.machine, Options(wait=0))) == []
    with opened(lab.a.machine):
        assert kinds(run_round(lab.a.machine, Options(wait=0))) == ["busy"]


def test_commits_made_with_git_sync_like_any_other(lab):
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m"), "old.md": note("old")})
    ours.append("n.md", "<by hand>\n")
    git(lab.a.store, "rm", "-q", ours.memory / "old.md")
    git(lab.a.store, "commit", "-qam", "by hand")
    lab.settle()
    assert "<by hand>" in theirs.read("n.md") and "old.md" not in theirs.read("MEMORY.md")
    ours.append("m.md", "<mistake>\n")
    lab.a.sync()
    git(lab.a.store, "revert", "--no-edit", "HEAD")
    git(lab.a.store, "gc", "-q")
    lab.settle()
    assert theirs.read("m.md") == note("m") and git(lab.a.store, "status", "--porcelain") == ""


def test_a_branch_moved_back_with_git_catches_up(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    ours.write("m.md", note("m"))
    lab.settle()
    git(lab.a.store, "reset", "-q", "--hard", "HEAD~1")
    lab.settle()
    assert "m.md" in ours.files()


@pytest.mark.parametrize(
    ("start", "finish"),
    [(("switch", "-qc", "other"), ("switch", "-q", "main")), (("revert", "-n", "HEAD"), ("revert", "--abort"))],
)
def test_a_round_changes_nothing_under_someone_using_git(lab, start, finish):
    ours, theirs = lab.pair({"n.md": note("n")})
    ours.append("n.md", "<one>\n")
    lab.settle()
    theirs.write("t.md", note("t"))
    lab.b.sync()
    git(lab.a.store, *start)
    head = lab.a.head()
    assert kinds(lab.a.sync()) == ["busy"] and lab.a.head() == head and "t.md" not in ours.files()
    git(lab.a.store, *finish)
    assert lab.a.sync().complete and "t.md" in ours.files()
