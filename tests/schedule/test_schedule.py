"""The schedulers. cron is run for real when asked; launchd and a user's systemd are stand-ins."""

import json
import os
import plistlib
import shutil
import subprocess
import sysconfig
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import memsync
from memsync import install, uninstall
from memsync.commands.health.doctor import doctor
from memsync.device import trouble
from memsync.schedule import jobs, launchd, systemd, windows
from memsync.schedule.launcher import launcher
from tests.support import servers
from tests.support.installed import crontab, eventually, footprint_of, laptop, program, runnable, stand_in  # noqa: F401
from tests.support.lab import (
    REPOSITORY,
    SYSTEM_PATH,
    Laptop,
    Project,
    files,
    init_repository,
    kinds,
    objects_text,
    posix_only,
    put,
)

# ruff: noqa: F811

AWKWARD = "a b%h$HOME'c\"d\\%e\\\\é"
ANALYZE = shutil.which("systemd-analyze")
# A Python of this version that any user may run. The test adds a user, so it needs root.
REAL_CRON = os.environ.get("MEMSYNC_TEST_CRON")


def test_a_calendar_keeps_any_interval():
    for every in (1, 7, 15, 45, 60, 90, 360, 1440):
        times = jobs.calendar(every)
        moments = [hour * 60 + minute for hours, minutes in times for hour in hours or range(24) for minute in minutes]
        assert sorted(moments) == list(range(0, 1440, every))


@pytest.mark.skipif(not ANALYZE, reason="needs systemd-analyze")
@pytest.mark.parametrize("every", [15, 90])
def test_systemd_reads_the_units_as_meant(tmp_path, every):
    job = jobs.Job("memsync-sync", ("/bin/sh", f"/{AWKWARD}/launcher", "sync"), every)
    units = put(tmp_path / "j.service", systemd.service(job)), put(tmp_path / "j.timer", systemd.timer(job))
    assert subprocess.run([ANALYZE, "verify", *units], capture_output=True, check=True).stderr == b""
    dump = subprocess.run([ANALYZE, "verify", *units], capture_output=True, env={"SYSTEMD_LOG_LEVEL": "debug"}).stdout
    # It shows the line quoted for a shell, and before it has turned $$ into $.
    assert r"""Command Line: /bin/sh "/a b%h\$\$HOME'c\"d\\%e\\\\""" in dump.decode()
    assert "Persistent: yes" in dump.decode() and dump.count(b"OnCalendar:") == len(jobs.calendar(every))


@posix_only
def test_the_launchd_agent_is_named_for_memsync_catches_up_and_keeps_its_arguments():
    host = jobs.Host("/home", f"/<{AWKWARD}&", "", 0, {}, lambda _: jobs.Answer(1, b"", ""))
    job = jobs.Job("memsync-sync", ("printf", "%s", AWKWARD), 30, at_login=True)
    script, plist = (step for step in launchd.Launchd(host).add(job) if isinstance(step, jobs.Write))
    assert subprocess.check_output(["/bin/sh"], input=script.data, env={"PATH": SYSTEM_PATH}).decode() == AWKWARD
    agent = plistlib.loads(plist.data)
    assert agent["ProgramArguments"] == [script.path] == [f"/<{AWKWARD}&/memsync-sync"] and agent["RunAtLoad"]
    assert agent["StartCalendarInterval"] == [{"Minute": 0}, {"Minute": 30}]


def test_the_windows_task_has_no_console_and_runs_on_battery(lab):
    lab.a.root = lab.a.home / "Zoë & co"
    job = footprint_of(lab.a, windows=True).job("sync", 15)
    host = jobs.Host(str(lab.a.home), "", str(lab.root), 0, {"USERNAME": "kim"}, lambda _: jobs.Answer(0, b"", ""))
    write, create, _ = windows.TaskScheduler(host).add(job)
    assert create.arguments == ("schtasks", "/Create", "/TN", f"{job.name} (kim)", "/XML", write.path, "/F")
    assert write.data.startswith(b"\xff\xfe<\0")
    task = {element.tag.partition("}")[2]: element.text for element in ElementTree.fromstring(write.data).iter()}
    assert task["Command"].strip('"').endswith("pythonw.exe") and task["Interval"] == "PT15M"
    assert task["Arguments"] == f'-P -m memsync unattended sync --home "{lab.a.root}"'
    assert task["DisallowStartIfOnBatteries"] == task["StopIfGoingOnBatteries"] == "false"
    assert (task["StartWhenAvailable"], task["LogonType"]) == ("true", "InteractiveToken")


@posix_only
@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_ssh_gets_no_connect_timeout_on_windows_where_it_would_wait_it_out(laptop, monkeypatch, platform):
    program(laptop, "ssh", "echo 'Host key verification failed.' >&2; exit 255")
    monkeypatch.setattr("memsync.store.remote.ssh.sys", SimpleNamespace(platform=platform))
    memsync.set_remote(laptop.machine, "nas:memory.git")
    assert kinds(laptop.sync()) == ["host-key"]
    assert ("ConnectTimeout" in (laptop.bin / "ssh.calls").read_text()) == (platform == "linux")


def test_a_job_can_be_told_its_folders_without_an_environment(lab):
    lab.a.root, lab.a.claude = lab.a.home / "work", lab.a.home / "claude-work"
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(lab.a.claude)
    app = lab.a.project("code/app", {"n.md": "A fact.\n"})
    lab.a.migrate(remote=lab.remote)
    arguments = footprint_of(lab.a, windows=True).job("sync", 15).command[4:]
    del lab.a.env["CLAUDE_CONFIG_DIR"]
    app.write("new.md", "sent-by-the-task\n")
    lab.a.run(*arguments)
    assert "sent-by-the-task" in lab.published() and '"~/.claude"' not in (lab.a.root / "config.toml").read_text()


def schedule_check(laptop):
    return [check.grade for check in doctor(laptop.machine).checks if check.name == "schedule"]


@posix_only
@pytest.mark.parametrize(("name", "scheduler"), [("systemctl", "systemd"), ("launchctl", "launchd")])
def test_the_scheduler_runs_a_trial_round_and_uninstall_removes_the_job(lab, laptop, name, scheduler):
    stand_in(laptop, "crontab")
    stand_in(laptop, name)
    put(laptop.bin / "crontab.table", "*/15 * * * * stale # memsync-sync\n")
    Project(laptop, laptop.home / "code/app").write("new.md", "sent-by-the-job\n")
    for _ in range(2):
        report = install(laptop.machine)
        assert (report.problems, report.scheduler, report.every, report.proved) == ((), scheduler, 15, True)
    assert "sent-by-the-job" in lab.published() and crontab(laptop) == ""
    assert schedule_check(laptop) == ["ok"]
    (loaded,) = laptop.bin.glob(f"{name}.*memsync-sync*")
    loaded.unlink()
    assert schedule_check(laptop) == ["failed"]
    assert f"the {scheduler} job memsync-sync" in uninstall(laptop.machine).removed
    assert not [path for path in files(laptop.home) if "memsync-sync" in path]


@posix_only
def test_a_job_gets_the_git_proxy_and_certificate_variables_and_no_token(tmp_path):
    names = ["GIT_SSL_CERT", "GIT_SSL_KEY", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "HTTP_PROXY"]
    environ = dict.fromkeys([*names, "MEMSYNC_TOKEN"], AWKWARD)
    python = servers.script(tmp_path / "python", "/usr/bin/env")
    script = put(tmp_path / "launcher", launcher(str(python), str(tmp_path), environ))
    lines = subprocess.check_output(["/bin/sh", script, "unattended", "sync"], env={}).decode().splitlines()
    assert {line.partition("=")[0] for line in lines if line.endswith(AWKWARD)} == set(names)


@posix_only
def test_cron_keeps_the_users_lines_and_remembers_its_options(laptop):
    stand_in(laptop, "crontab")
    own = put(laptop.bin / "crontab.table", "MAILTO=kim\n\n0 3 * * * backup # not-memsync-sync\n").read_text()
    report = install(laptop.machine, every=5, garden=True)
    assert kinds(report) == ["garden"] and report.proved and not report.garden
    program(laptop, "claude", "")
    laptop.env["SSH_AUTH_SOCK"] = "/tmp/agent-of-this-login"
    assert install(laptop.machine, garden=True).complete
    sync, garden = crontab(laptop).removeprefix(own).splitlines()
    assert sync.startswith("*/5 * * * * ") and garden.startswith("0 0,6,12,18 * * * ") and " garden " in garden
    launcher = (laptop.root / "launcher").read_text()
    assert f"PATH={laptop.bin}" in launcher and "agent-of-this-login" not in launcher
    assert install(laptop.machine).garden and crontab(laptop) == f"{own}{sync}\n{garden}\n"
    assert install(laptop.machine, garden=False).complete and crontab(laptop) == f"{own}{sync}\n"
    assert uninstall(laptop.machine).complete and crontab(laptop) == own


@posix_only
def test_the_scheduled_garden_finds_claude_and_its_failure_is_told(laptop):
    stand_in(laptop, "crontab")
    reply = {"type": "result", "is_error": True, "api_error_status": 401, "result": "Not logged in"}
    program(laptop, "claude", f"/bin/cat >/dev/null; echo '{json.dumps(reply)}'; exit 1")
    Project(laptop, laptop.home / "code/app").transcript()
    assert install(laptop.machine, garden=True).complete
    subprocess.run(crontab(laptop).splitlines()[1].split(None, 5)[5], shell=True, env={"PATH": "/nowhere"})
    (problem,) = trouble.untold(laptop.machine)
    assert (
        problem.kind == "garden" and "/login" in problem.cause and "/login" in (laptop.root / "cache/log").read_text()
    )


@posix_only
def test_a_crontab_that_cannot_be_read_is_not_replaced(laptop):
    program(laptop, "crontab", 'echo "crontab: input/output error" >&2; exit 1')
    report = install(laptop.machine)
    assert "input/output error" in report.problems[0].cause and report.hooks and report.scheduler is None
    assert set((laptop.bin / "crontab.calls").read_text().split()) == {"-l"}


@posix_only
def test_install_says_when_the_trial_round_cannot_use_the_remote(lab, laptop):
    stand_in(laptop, "systemctl")
    lab.unplug()
    report = install(laptop.machine)
    assert not report.proved and report.problems[0].cause.startswith("in systemd's environment, ")


@posix_only
def test_install_says_when_the_job_has_no_key_and_tries_again_at_once(lab, laptop, tmp_path):
    stand_in(laptop, "crontab")
    with servers.Sshd(tmp_path).running() as sshd:
        memsync.set_remote(laptop.machine, f"forge:{lab.remote}")
        sshd.client(laptop.home, laptop.bin / "ssh", key="stranger")
        report = install(laptop.machine)
        assert kinds(report) == ["credentials"] and "ssh agent" in report.problems[0].remedy
        sshd.client(laptop.home, laptop.bin / "ssh")
        assert "failed" in schedule_check(laptop) and install(laptop.machine).proved


def test_with_no_scheduler_the_hooks_are_still_added(laptop):
    report = install(laptop.machine)
    assert kinds(report) == ["schedule"] and report.hooks == ("~/.claude/settings.json",)
    with pytest.raises(memsync.MemsyncError, match="1 to 1440"):
        install(laptop.machine, every=0)


# In a mount namespace of its own, this cron sees no table but the scratch user's.
_PRIVATE_CRON = """
set -e
for folder in /var/spool/cron/crontabs /etc/cron.d /run; do mount -t tmpfs none "$folder"; done
mount --bind /dev/null /etc/crontab
chgrp crontab /var/spool/cron/crontabs
chmod 1730 /var/spool/cron/crontabs
as_user() { setpriv --reuid "$NAME" --regid "$NAME" --clear-groups env PATH="$BIN" "$PYTHON" -P -m memsync "$@"; }
as_user migrate --remote "$REMOTE"
as_user install --every 1
echo sent-by-cron >"$HOME/.memsync/store/global/late.md"
exec cron -f
"""


@pytest.mark.skipif(not REAL_CRON, reason="waits for cron's minute: as root, set MEMSYNC_TEST_CRON=/usr/bin/python3")
def test_a_real_cron_job_syncs():
    name, system = f"memsync{uuid.uuid4().hex[:8]}", {"PATH": f"{SYSTEM_PATH}:/usr/sbin:/sbin"}
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        device, remote = Laptop(top / AWKWARD, "cron"), init_repository(top / "remote.git", bare=True)
        (device.bin / "crontab").symlink_to(shutil.which("crontab", path=system["PATH"]))
        shutil.copytree(REPOSITORY / "memsync", top / "code/memsync")
        env = {**device.env, **system, "PYTHONPATH": f"{top}/code:{sysconfig.get_path('purelib')}", "PYTHON": REAL_CRON}
        env |= {"NAME": name, "BIN": str(device.bin), "REMOTE": str(remote)}
        subprocess.run(["useradd", "--system", "--user-group", "-M", "--home-dir", top, name], env=system, check=True)
        try:
            subprocess.run(["chown", "-hR", name, top], env=system, check=True)
            with subprocess.Popen(["unshare", "--mount", "sh", "-c", _PRIVATE_CRON], env=env, cwd=top) as daemon:
                try:
                    eventually(lambda: daemon.poll() is not None or "sent-by-cron" in objects_text(remote), 120)
                    assert daemon.poll() is None
                    eventually(lambda: not (device.root / "local/running").exists())
                    assert json.loads((device.root / "cache/scheduled-sync.json").read_text())["problems"] == []
                finally:
                    daemon.terminate()
        finally:
            subprocess.run(["userdel", "--force", name], env=system, check=True)
