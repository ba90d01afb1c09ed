#!/bin/sh
# Runs the tests on Windows CPython under Wine. Needs wine, binutils and micromamba; arguments go to pytest.
set -eu
cd "$(dirname -- "$0")/.."

for program in wine ld micromamba; do
    command -v $program >/dev/null || { echo "wine.sh: $program is not on the PATH." >&2 && exit 1; }
done
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv

windows=$PWD/.tools/windows
[ -f "$windows/python.exe" ] || micromamba create -q -y -p "$windows" --platform win-64 -c conda-forge python=3.11
if ! cmp -s pyproject.toml "$windows/pyproject.toml"; then
    # pip reads markers for the platform that it runs on, so Windows' colorama is named here.
    .venv/bin/python -c '
import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], "colorama", "hypothesis", "pyrage", "pytest", "pytest-xdist", sep="\n")
' >"$windows/requirements.txt"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --upgrade --target "$windows/Lib/site-packages" \
        --platform win_amd64 --python-version 3.11 --only-binary=:all: --requirement "$windows/requirements.txt"
    cp pyproject.toml "$windows/pyproject.toml"
fi
# pyrage asks Windows for random bytes through a library that Wine 8 lacks. This one forwards to the older call.
echo 'EXPORTS ProcessPrng = advapi32.SystemFunction036' >"$windows/bcryptprimitives.def"
ld -m i386pep --shared --entry 0 -o "$windows/bcryptprimitives.dll" "$windows/bcryptprimitives.def"
.venv/bin/python -c 'import click, dulwich, pyrage' 2>/dev/null || .venv/bin/python -m pip install --quiet --editable '.[encrypt]'

scratch=$(mktemp -d)
in_wine() {
    env -i HOME="$scratch" PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 WINEPREFIX="$scratch/prefix" WINEDEBUG=-all \
        WINEDLLOVERRIDES=mscoree,mshtml= MEMSYNC_LINUX_DEVICE="$scratch/requests" "$@"
}
# Wine cannot wait for a Linux program, so the Linux device takes its commands from a folder.
mkdir "$scratch/requests"
env -i .venv/bin/python tests/support/linux_device.py "$scratch/requests" &
device=$!
# Either may have ended already, which must not become this script's exit code.
trap 'set +e; kill $device; in_wine wineserver -k; rm -rf "$scratch"' EXIT

# Wine's Python needs its output to be a pipe, which would hide its exit code.
{
    status=0
    in_wine wine "$windows/python.exe" -m pytest --quiet -p no:cacheprovider --numprocesses auto "$@" </dev/null 2>&1 || status=$?
    echo $status >"$scratch/status"
} | cat
exit "$(cat "$scratch/status")"
