"""What the tests of `install` share: stand-ins for the schedulers' programs, and waiting for a detached round."""

import json
import shlex
import sys
import time

import pytest

from memsync.commands.install.install import install
from memsync.device.device import Device
from memsync.schedule.footprint import Footprint
from tests.support.lab import REPOSITORY, put

# Each logs its calls beside itself, and keeps there what the real program would keep.
_STAND_INS = {
    "crontab": """
table=$0.table
if [ "$1" = - ]; then /bin/cat >"$table"
elif [ -e "$table" ]; then /bin/cat "$table"
else echo "no crontab for kim" >&2; exit 1
fi""",
    "systemctl": """
units=$HOME/.config/systemd/user
case $2 in
is-active) [ -e "$0.$4" ] ;;
enable) [ -e "$units/$4" ] && true >"$0.$4" ;;
disable) /bin/rm "$0.$4" ;;
start) eval "$(/usr/bin/env PATH=/usr/bin:/bin sed -n 's/^ExecStart=//p' "$units/$3")" ;;
esac""",
    "launchctl": """
case $1 in
print) [ "${2#gui/*/}" = "$2" ] || [ -e "$0.${2##*/}.plist" ] ;;
bootstrap) [ ! -e "$0.${3##*/}" ] && /bin/cp "$3" "$0.${3##*/}" ;;
bootout) /bin/rm "$0.${2##*/}.plist" ;;
kickstart) PYTHON -c 'import plistlib, subprocess, sys
subprocess.Popen(plistlib.load(open(sys.argv[1], "rb"))["ProgramArguments"], stdout=-3, stderr=-3)
' "$0.${2##*/}.plist" ;;
esac""",
}


def program(laptop, name, script):
    """Put a shell script on a laptop's PATH."""
    put(laptop.bin / name, f'#!/bin/sh\necho "$*" >>"$0.calls"\n{script}\n').chmod(0o755)


def stand_in(laptop, name):
    program(laptop, name, _STAND_INS[name].replace("PYTHON", shlex.quote(sys.executable)))


def crontab(laptop):
    return (laptop.bin / "crontab.table").read_text()


def runnable(*laptops):
    """Let hooks and jobs run memsync from this checkout."""
    for laptop in laptops:
        laptop.env["PYTHONPATH"] = str(REPOSITORY)


@pytest.fixture
def laptop(lab):
    """A laptop with one project, in step with the remote."""
    runnable(lab.a)
    lab.a.project("code/app", {"n.md": "A fact.\n"})
    assert lab.a.migrate(remote=lab.remote).complete
    return lab.a


def hooks_only(*laptops):
    runnable(*laptops)
    for laptop in laptops:
        assert install(laptop.machine, schedule=False).problems == ()


def settings_of(laptop):
    return json.loads((laptop.claude / "settings.json").read_text(encoding="utf-8-sig"))


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return True


def footprint_of(laptop, *, windows=Footprint.windows):
    footprint = Footprint(Device(laptop.machine, dry_run=True))
    footprint.windows = windows
    return footprint
