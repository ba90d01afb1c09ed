"""A crash at every write point, a real kill, and damage to what is on disk."""

import itertools
import os
import shutil
import signal
import time

import pytest

import memsync
from tests.support.faults import Crash, Fault, injected
from tests.support.lab import UNDER_WINE, Lab, files, git, kinds, let_files_age, note, objects_text, posix_only, put

# By default the sweeps try a sample of the writes, and the longer ones a thinner sample. This makes them try every one.
EVERY_POINT = "MEMSYNC_HISTORIES" in os.environ
SKIPPED = 20 if UNDER_WINE else 10


def each_write_point(tmp_path, kind="crash", stride=1):
    """A new lab for each write that a command makes, and a fault at that write. Ends when none strikes."""
    for at in itertools.count(0, 1 if EVERY_POINT else stride + SKIPPED):
        lab, fault = Lab(tmp_path.resolve() / str(at)), Fault(at, kind)
        yield lab, fault
        shutil.rmtree(lab.root, ignore_errors=True)
        if not fault.struck:
            assert at > 10, "the command's writes were not seen"
            return


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """Hundreds of crashes cannot wait for locks."""
    monkeypatch.setattr("memsync.store.refs._WAIT_SECONDS", 0)


def assert_in_step(lab, ours, theirs, *lines):
    lab.settle()
    assert ours.files() == theirs.files() and lab.a.head() == lab.b.head()
    text = b"".join(data for name, data in ours.files().items() if name != "MEMORY.md").decode()
    assert [text.count(line) for line in lines] == [1] * len(lines)
    assert not [path for path in files(lab.a.store / "projects") if "/." in path]


@pytest.mark.parametrize("kind", ["crash", "full"])
def test_a_migration_that_fails_at_any_write_is_finished_by_the_next(tmp_path, kind):
    for lab, fault in each_write_point(tmp_path, kind, 3 if kind == "crash" else 11):
        ours = lab.a.project("code/app", {"n.md": note("n", "<shared>\n\n<ours>\n"), "sub/o.md": "<own>\n"})
        theirs = lab.b.project("code/app", {"n.md": note("n", "<shared>\n\n<theirs>\n")})
        lab.b.migrate(remote=lab.remote)
        with injected(fault):
            lab.a.migrate(remote=lab.remote)
        assert "<ours>" in ours.read("n.md") and ours.read("sub/o.md") == "<own>\n", "Claude Code lost sight of it"
        ours.append("n.md", "<after>\n")
        assert lab.a.migrate(remote=lab.remote).complete
        assert_in_step(lab, ours, theirs, "<shared>", "<ours>", "<theirs>", "<own>", "<after>")
        assert not ours.native.exists()


@pytest.mark.parametrize("kind", ["crash", "once"])
def test_a_merging_round_that_fails_at_any_write_is_finished_by_the_next(tmp_path, kind):
    for lab, fault in each_write_point(tmp_path, kind, 3 if kind == "crash" else 11):
        start = {"n.md": "<base>\n<dropped>\n", "m.md": "<m>\n", "gone.md": "<gone>\n"}
        ours, theirs = lab.pair(start)
        ours.append("n.md", "<ours>\n")
        ours.write("new.md", "<new>\n")
        theirs.write("n.md", "<base>\n<theirs>\n")
        theirs.append("m.md", "<m2>\n")
        theirs.write("sub/t.md", "<t>\n")
        (theirs.memory / "gone.md").unlink()
        lab.b.sync()
        with injected(fault):
            lab.a.sync()
        assert ours.read("m.md") in ("<m>\n", "<m>\n<m2>\n")
        ours.append("n.md", "<after>\n")
        assert_in_step(lab, ours, theirs, "<base>", "<ours>", "<theirs>", "<new>", "<m>", "<m2>", "<t>", "<after>")
        assert "<dropped>" not in ours.read("n.md") and "gone.md" not in ours.files()


@posix_only
def test_claude_code_may_write_at_any_write_of_a_round(tmp_path, monkeypatch):
    let_files_age(monkeypatch)
    for lab, fault in each_write_point(tmp_path, "race", 5):
        ours, theirs = lab.pair({"n.md": "<n>\n", "m.md": "<m>\n", "gone.md": "<gone>\n"})
        ours.append("n.md", "<ours>\n")
        theirs.append("n.md", "<theirs>\n")
        theirs.append("m.md", "<m2>\n")
        theirs.write("new.md", "<new>\n")
        (theirs.memory / "gone.md").unlink()
        lab.b.sync()
        late = {name: f"<late in {name}>" for name in ("n.md", "m.md", "gone.md", "new.md", "MEMORY.md")}
        fault.meanwhile = lambda ours=ours, late=late: [ours.append(name, f"{late[name]}\n") for name in late]
        with injected(fault):
            lab.a.sync()
        assert_in_step(lab, ours, theirs, "<n>", "<ours>", "<theirs>", "<m>", "<m2>", "<new>")
        assert [theirs.read(name).count(late[name]) for name in late if fault.struck] == [1] * 5 * fault.struck


def test_a_forget_that_dies_at_any_write_loses_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=3):
        ours, theirs = lab.pair({"n.md": "<keep>\n<regret>\n"})
        ours.write("n.md", "<keep>\n")
        theirs.write("o.md", "<offline>\n")
        with injected(fault):
            memsync.forget(lab.a.machine)
        assert_in_step(lab, ours, theirs, "<keep>", "<offline>")
        forgotten = b'"epoch": 1' in (lab.a.store / "memsync.json").read_bytes()
        assert forgotten == ("<regret>" not in objects_text(lab.a.store / ".git"))


def test_a_link_that_dies_at_any_write_loses_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=3):
        one, two = lab.a.project("one", {"1.md": "<1>\n"}), lab.a.project("two", {"2.md": "<2>\n"})
        lab.a.migrate()
        with injected(fault):
            memsync.link(lab.a.machine, two.path, "~/one")
        two.append("2.md", "<after>\n")
        assert memsync.link(lab.a.machine, two.path, "~/one").complete
        assert one.memory == two.memory and (one.read("1.md"), one.read("2.md")) == ("<1>\n", "<2>\n<after>\n")


def test_an_unlink_that_dies_at_any_write_loses_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=7):
        one, two = lab.a.project("one", {"1.md": "<1>\n"}), lab.b.project("two", {"2.md": "<2>\n"})
        lab.join()
        memsync.link(lab.a.machine, one.path, "~/two")
        lab.settle()
        with injected(fault):
            memsync.unlink(lab.b.machine, two.path)
        lab.settle()
        assert one.notes() == two.notes() == {"1.md", "2.md"}


def test_a_late_clash_that_dies_at_any_write_mixes_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=7):
        ours = lab.a.project("app", {"a.md": "<a>\n"}, "example.com:acme/shop")
        theirs = lab.b.project("app", {"b.md": "<b>\n"}, "example.com:kim/diary")
        lab.a.migrate(remote=lab.remote)
        lab.b.migrate()
        with injected(fault):
            lab.b.migrate(remote=lab.remote)
        lab.join()
        assert (ours.notes(), theirs.notes()) == ({"a.md"}, {"b.md"})


def test_taking_a_higher_epoch_that_dies_at_any_write_loses_and_keeps_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=7):
        ours, theirs = lab.pair({"n.md": "<keep>\n<regret>\n"})
        ours.write("n.md", "<keep>\n")
        memsync.forget(lab.a.machine)
        theirs.append("n.md", "<offline>\n")
        with injected(fault):
            lab.b.sync()
        assert_in_step(lab, ours, theirs, "<keep>", "<offline>")
        assert "<regret>" not in objects_text(lab.b.store / ".git")


def test_an_ignore_that_dies_at_any_write_loses_and_sends_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=3):
        ours, theirs = lab.pair({"n.md": "<base>\n"})
        ours.append("n.md", "<before>\n")
        with injected(fault):
            memsync.ignore(lab.a.machine, ours.path)
        ours.append("n.md", "<after>\n")
        memsync.ignore(lab.a.machine, ours.path)
        lab.settle()
        assert ours.memory == ours.native and ours.read("n.md") == "<base>\n<before>\n<after>\n"
        assert "<before>" not in lab.published()
        memsync.unignore(lab.a.machine, ours.path)
        assert_in_step(lab, ours, theirs, "<base>", "<before>", "<after>")


def test_a_line_rewritten_before_a_checkout_resumes_doubles_nothing(lab, monkeypatch):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    theirs.append("n.md", "<one>\n<two>\n<three>\n")
    lab.b.sync()

    def die(*_):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr("memsync.store.repository.Store.move_head", die)
        lab.a.sync()
    ours.write("n.md", ours.read("n.md").replace("<two>", "<2>"))
    assert_in_step(lab, ours, theirs, "<base>", "<one>", "<2>", "<three>")


@posix_only
def test_a_real_kill_in_the_middle_of_a_checkout(lab):
    notes = {f"n{number:03}.md": "<base>\n" for number in range(400)}
    ours, theirs = lab.pair(notes)
    for name in notes:
        ours.append(name, "<ours>\n")
        theirs.append(name, "<theirs>\n")
    lab.b.sync()
    with lab.a.start("sync") as process:
        while process.poll() is None and "<theirs>" not in ours.read("n005.md"):
            time.sleep(0.001)
        process.kill()
    assert process.returncode == -signal.SIGKILL and (lab.a.root / "local/running").exists(), "the kill came too late"
    assert {ours.read(name) for name in notes} <= {"<base>\n<ours>\n", "<base>\n<ours>\n<theirs>\n"}
    lab.settle()
    assert {theirs.read(name) for name in notes} == {"<base>\n<ours>\n<theirs>\n"} and ours.files() == theirs.files()
    assert git(lab.a.store, "status", "--porcelain") == ""


@pytest.mark.parametrize("lock", ["a/index.lock", "a/refs/heads/main.lock", "remote/refs/heads/main.lock"])
def test_a_git_lock_is_respected_while_fresh_and_cleared_when_old(lab, lock):
    ours, theirs = lab.pair({"n.md": note("n")})
    where, _, name = lock.partition("/")
    path = put((lab.remote if where == "remote" else lab.a.store / ".git") / name, "")
    ours.append("n.md", "<after>\n")
    assert kinds(lab.a.sync()) == ["busy"] and path.exists()
    os.utime(path, (1e9, 1e9))
    assert_in_step(lab, ours, theirs, "<after>")


def test_a_command_without_a_round_leaves_a_killed_runs_lock_for_the_next_to_clear(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    put(lab.a.root / "local/running", "")
    put(lab.a.store / ".git/refs/heads/main.lock", "")
    ours.append("n.md", "<after>\n")
    memsync.set_remote(lab.a.machine, lab.remote)
    assert lab.a.sync().sent and not (lab.a.root / "local/running").exists()
    assert_in_step(lab, ours, theirs, "<after>")


def truncate(paths, keep):
    for path in paths:
        if path.is_file():
            data = path.read_bytes()
            path.chmod(0o644)
            path.write_bytes(data[: int(len(data) * keep)])


@pytest.mark.parametrize("keep", [0, 0.5])
@pytest.mark.parametrize(
    "pattern",
    ["local/**/*", "cache/*", "store/.git/objects/**/*", "store/.git/refs/heads/main", "store/.git/[Hcim]*"],
)
def test_truncated_files_end_in_recovery(lab, pattern, keep):
    ours, theirs = lab.pair({"n.md": "<base>\n<dropped>\n", "gone.md": "<gone>\n", "m.md": "<m>\n"})
    theirs.write("n.md", "<base>\n<theirs>\n")
    theirs.write("t.md", "<t>\n")
    (theirs.memory / "gone.md").unlink()
    lab.b.sync()
    ours.append("n.md", "<ours>\n")
    truncate(lab.a.root.glob(pattern), keep)
    assert_in_step(lab, ours, theirs, "<base>", "<ours>", "<theirs>", "<m>", "<t>")
    assert "<dropped>" not in ours.read("n.md") and "gone.md" not in ours.files()
    git(lab.a.store, "fsck", "--strict")
    assert git(lab.a.store, "status", "--porcelain") == ""


def test_one_empty_object_is_noticed_by_a_quiet_round(unpacked, lab):
    ours, theirs = lab.pair({"n.md": "<base>\n"})
    ours.append("n.md", "<more>\n")
    lab.settle()
    id = git(lab.a.store, "rev-parse", "HEAD:projects/code+app/n.md").strip()
    truncate([lab.a.store / ".git/objects" / id[:2] / id[2:]], 0)
    assert [notice.kind for notice in lab.a.sync().notices] == ["repaired"]
    git(lab.a.store, "fsck", "--strict")
    assert_in_step(lab, ours, theirs, "<base>", "<more>")


@pytest.mark.parametrize("lost", ["cache", "local", "store/.git", "store", "store/meta"])
def test_a_lost_folder_deletes_nothing(lab, lost):
    ours, theirs = lab.pair({"n.md": "<n>\n", "m.md": "<m>\n"})
    shutil.rmtree(lab.a.root / lost)
    assert_in_step(lab, ours, theirs, "<n>", "<m>")
    assert git(lab.a.store, "status", "--porcelain") == ""


def test_a_damaged_store_with_no_remote_keeps_its_notes_and_links(lab):
    one, two = lab.a.project("one", {"1.md": "<1>\n"}), lab.a.project("two", {"2.md": "<2>\n"})
    lab.a.migrate()
    memsync.link(lab.a.machine, two.path, "~/one")
    truncate(lab.a.store.glob(".git/objects/**/*"), 0.5)
    one.append("1.md", "<more>\n")
    assert lab.a.sync().complete and one.memory == two.memory and one.notes() == {"1.md", "2.md"}
    assert "<more>" in objects_text(lab.a.store / ".git")
