"""What macOS does to a scheduled job and to a write. Each test has a stand-in for the system's part."""

import errno
import os
import signal
import sys
import threading
from dataclasses import replace

import pytest

import memsync
from memsync.commands import scouting
from memsync.commands.unattended import scheduled_round
from memsync.disk import atomic
from memsync.schedule import applying
from tests.support.installed import footprint_of, laptop, program, stand_in  # noqa: F401
from tests.support.lab import PARTIAL, kinds, note, posix_only, put

# ruff: noqa: F811

pytestmark = posix_only

F_FULLFSYNC, F_BARRIERFSYNC = 51, 85
# For jobs alone, `stat` works in ~/Documents, and nothing there opens.
PRIVACY = """
import errno, os, sys

def check(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and "/Documents/" in f"{arguments[0]}/":
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), arguments[0])

if "unattended" in sys.orig_argv:
    sys.addaudithook(check)
"""


def as_job(laptop):
    return replace(laptop.machine, unattended=True)


def with_site(laptop, code):
    site = put(laptop.bin / "site/sitecustomize.py", code).parent
    laptop.env["PYTHONPATH"] += f":{site}"


@pytest.mark.parametrize("inside", ["project", "Brain"])
def test_install_names_the_folder_that_the_job_is_refused_and_the_rest_syncs(lab, laptop, inside):
    if inside == "project":
        laptop.project("Documents/clients/site", {"s.md": note("s")})
    else:
        (laptop.home / "Documents").mkdir()
        laptop.run("brain", laptop.home / "Documents/Brain")
    assert laptop.sync().complete
    stand_in(laptop, "launchctl")
    with_site(laptop, PRIVACY)
    put(laptop.store / "global/new.md", "sent-by-the-job\n")
    report = memsync.install(laptop.machine)
    (problem,) = report.problems
    assert problem.subject == "~/Documents" and "Privacy & Security" in problem.remedy and not report.proved
    assert "sent-by-the-job" in lab.published() and "~/Documents" in str(memsync.doctor(laptop.machine).problems)


def test_a_refused_folder_that_has_only_ignored_projects_is_no_problem(laptop, monkeypatch):
    laptop.project("Documents/site", {"s.md": note("s")})
    memsync.ignore(laptop.machine, laptop.home / "Documents")
    scandir = os.scandir

    def refuse(path):
        if "Documents" in str(path):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    assert scheduled_round(as_job(laptop)).problems == ()


def test_a_job_waits_at_the_dialog_without_the_lock_and_then_ends(lab, laptop, monkeypatch):
    site = laptop.project("Documents/site", {"s.md": note("s")})
    asked, clicked, scandir, reports = threading.Event(), threading.Event(), os.scandir, []

    def ask(path):
        if path == str(site.path) and not asked.is_set():
            asked.set()
            reports.append(laptop.sync())
            finished.set()
            clicked.wait()
        return scandir(path)

    finished = threading.Event()
    monkeypatch.setattr(os, "scandir", ask)
    monkeypatch.setattr(scouting, "DIALOG_SECONDS", 0.3)
    try:
        (problem,) = scheduled_round(as_job(laptop)).problems
        assert finished.wait(60) and reports[0].complete and reports[0].sent
    finally:
        clicked.set()
    assert "Privacy & Security" in problem.remedy


def test_a_job_that_hangs_anywhere_ends_itself(laptop):
    hang = "import signal, time\nsignal.alarm = lambda _: (signal.setitimer(signal.ITIMER_REAL, 0.01), time.sleep(60))"
    command = f"{hang}\nfrom memsync.cli import main\nmain()"
    done = applying.programs.run([sys.executable, "-c", command, "unattended", "sync"], laptop.env)
    assert done.code == -signal.SIGALRM


@pytest.mark.parametrize("jobs_agent", ["", "apples-agent"])
def test_a_job_whose_agent_lacks_the_key_does_not_silence_the_hooks(lab, laptop, jobs_agent):
    refuse = 'echo "git@example.com: Permission denied (publickey)." >&2; exit 255'
    serve = 'for last; do :; done; PATH=/usr/bin:/bin exec /bin/sh -c "$last"'
    program(laptop, "ssh", f'if [ "$SSH_AUTH_SOCK" = shells-agent ]; then {serve}; fi; {refuse}')
    memsync.set_remote(laptop.machine, f"git@example.com:{lab.remote}")
    laptop.env["SSH_AUTH_SOCK"] = jobs_agent
    assert kinds(scheduled_round(as_job(laptop))) == ["credentials"]
    laptop.env["SSH_AUTH_SOCK"] = "shells-agent"
    put(laptop.store / "global/new.md", "sent-by-the-hook\n")
    laptop.run("unattended", "end")
    assert "sent-by-the-hook" in lab.published()


def test_a_job_with_no_route_to_the_remote_is_told_of_the_local_network(laptop):
    program(laptop, "ssh", 'echo "ssh: connect to host nas port 22: No route to host" >&2; exit 255')
    memsync.set_remote(laptop.machine, "nas:memory.git")
    laptop.run("unattended", "sync", code=PARTIAL)
    remedies = {name: applying.job_problems(footprint_of(laptop), name)[0].remedy for name in ("launchd", "cron")}
    assert "Local Network" in remedies["launchd"] and "Local Network" not in remedies["cron"]


@pytest.fixture
def drive(monkeypatch):
    """The commands that a Mac's drive is given, among the renames."""
    calls, rename = [], os.replace
    monkeypatch.setattr(atomic, "sys", type("sys", (), {"platform": "darwin"}))
    monkeypatch.setattr(atomic.fcntl, "fcntl", lambda descriptor, command: calls.append(command))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    monkeypatch.setattr(os, "replace", lambda *paths: (calls.append("rename"), rename(*paths)))
    return calls


def test_a_file_is_ordered_before_its_rename_and_stored_after_it(tmp_path, drive):
    atomic.write(str(tmp_path / "file"), b"text")
    assert drive == ["fsync", F_BARRIERFSYNC, "rename", "fsync", F_FULLFSYNC]


def test_a_batch_hands_every_file_and_folder_to_the_drive_and_waits_for_it_once(tmp_path, drive):
    with atomic.batch(100):
        for number in range(100):
            atomic.write(str(tmp_path / str(number)), b"text")
    assert drive == ["fsync", "rename"] * 100 + ["fsync", "fsync", F_FULLFSYNC]


def test_a_drive_that_knows_neither_command_is_still_written_to(tmp_path, drive, monkeypatch):
    def refuse(descriptor, command):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(atomic.fcntl, "fcntl", refuse)
    atomic.write(str(tmp_path / "file"), b"text")
    assert drive == ["fsync", "rename", "fsync"] and (tmp_path / "file").read_bytes() == b"text"
