"""`install.sh` and `install.ps1`. Python, uv and memsync are stand-ins, so that no package is fetched."""

import os
import shlex
import shutil
import subprocess

import pytest

from tests.support.lab import PARTIAL, REPOSITORY, SYSTEM_PATH, posix_only, put

pytestmark = posix_only

PWSH = os.environ.get("PWSH")
QUIET_POWERSHELL = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
# Each starts with the variables that `Bench` gives it. A file in the home stands for each thing that has happened.
PYTHON = """
for last; do :; done
case $* in
-c*) [ "$age" = recent ] ;;
'-m venv'*) [ "$venv" = yes ] && mkdir -p "$last/bin" && cp "$0" "$last/bin/python" ;;
*--target*) mkdir -p "$6/bin" && cp "$stock/uv" "$6/bin" ;;
*' uv') cp "$stock/uv" "${0%/*}" ;;
*install*) cp "$stock/memsync" "${0%/*}" ;;
esac
"""
UV = """
for last; do :; done
[ "$1" != venv ] || { mkdir -p "$last/bin" && cp "$stock/managed" "$last/bin/python"; }
"""
MEMSYNC = """
case $* in
--version) echo "memsync $version" ;;
*status) [ -e "$HOME/migrated" ] ;;
*migrate*) printf '<%s>' "$@" >>"$HOME/calls"; true >"$HOME/migrated"; exit "$migrated" ;;
*) printf '<%s>' "$@" >>"$HOME/calls" ;;
esac
"""


class Bench:
    """A home whose PATH has only the plain tools, and one of the two scripts."""

    def __init__(self, lab, script):
        self.home, self.bin, self.stock = lab.a.home, lab.a.bin, lab.root / "stock"
        self.env = {**lab.a.env, **QUIET_POWERSHELL}
        self.command = [PWSH, "-NoProfile", "-File"] * script.endswith(".ps1") + [REPOSITORY / "install" / script]
        for tool in ("dirname", "mkdir", "rm", "ln", "cp", "cat", "sed", "mktemp", "chmod"):
            (self.bin / tool).symlink_to(shutil.which(tool, path=SYSTEM_PATH))
        self.program(self.stock / "uv", UV)
        self.python(self.stock / "managed")
        self.release("1.0")

    def program(self, path, text, **variables):
        settings = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in variables.items())
        put(path, f"#!/bin/sh\nstock={shlex.quote(str(self.stock))}\n{settings}{text}").chmod(0o755)
        return path

    def python(self, path, age="recent", venv="yes"):
        return self.program(path, PYTHON, age=age, venv=venv, name=path.name)

    def release(self, version, migrated=0):
        self.program(self.stock / "memsync", MEMSYNC, version=version, migrated=migrated)

    def run(self, *options, code=0, **env):
        """What the script printed, and how it called memsync."""
        calls = put(self.home / "calls", "")
        done = subprocess.run([*self.command, *options], env=self.env | env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr, calls.read_text()

    def runs_on(self, name):
        return f"name={name}\n" in (self.home / ".local/share/memsync/venv/bin/python").read_text()


@pytest.fixture(params=["install.sh", "install.ps1"])
def bench(lab, request):
    if request.param.endswith(".ps1") and not PWSH:
        pytest.skip("PWSH does not name a PowerShell")
    return Bench(lab, request.param)


@pytest.mark.parametrize(("migrated", "installs"), [(PARTIAL, True), (1, False)])
def test_it_installs_unless_migrate_could_do_nothing(bench, migrated, installs):
    bench.python(bench.bin / "python3")
    bench.release("1.0", migrated)
    _, calls = bench.run("--every", "5", "--remote", "a b", "--store", "work", "--no-hooks", "--yes", code=migrated)
    install = "<--store><work><install><--as-before><--every><5><--no-hooks>"
    assert calls == "<--store><work><migrate><--remote><a b><--yes>" + install * installs


def test_an_upgrade_says_both_versions_runs_no_migrate_and_keeps_the_python(bench):
    _, calls = bench.run(PYTHON=str(bench.python(bench.stock / "chosen")))
    assert calls == "<migrate><install><--as-before>"
    bench.release("2.0")
    bench.python(bench.bin / "python3")
    (bench.home / ".local/share/memsync/venv/bin/python").unlink()
    said, calls = bench.run()
    assert "memsync 2.0, in place of memsync 1.0" in said and calls == "<install><--as-before>"
    assert bench.runs_on("chosen")


@pytest.mark.parametrize(("age", "venv", "has_uv"), [("recent", "no", True), ("old", "yes", False)])
def test_without_a_usable_python_it_gets_one_from_uv_and_says_so(bench, age, venv, has_uv):
    bench.python(bench.bin / "python3", age, venv)
    if has_uv:
        shutil.copy(bench.stock / "uv", bench.bin)
    said, _ = bench.run()
    assert bench.runs_on("managed") and "download one" in said and ("Downloading uv" in said) != has_uv


def test_an_old_python_that_has_pip_but_no_venv_can_fetch_uv(lab):
    bench = Bench(lab, "install.sh")
    bench.python(bench.bin / "python3", "old", "no")
    bench.run()
    assert bench.runs_on("managed")


def test_with_neither_python_nor_uv_it_says_what_to_install(bench):
    said, calls = bench.run(code=1)
    assert "Install uv" in said and calls == ""


def test_windows_keeps_the_environment_out_of_the_folder_that_the_stores_python_redirects():
    assert "LOCALAPPDATA" not in (REPOSITORY / "install/install.ps1").read_text()


def test_migrate_leaves_the_next_step_to_a_script_that_takes_it(lab):
    assert "Next:" in lab.a.run("migrate", "--remote", lab.remote)
    lab.a.env["MEMSYNC_INSTALLER"] = "1"
    assert "Next:" not in lab.a.run("migrate")
