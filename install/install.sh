#!/bin/sh
# Installs or upgrades memsync in an environment of its own, then runs `memsync migrate`.
# usage: install/install.sh [--remote URL] [any other option of `memsync migrate`]
set -eu

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

case ${1-} in -h | --help)
    sed -n '2,3s/^# //p' "$0"
    exit 0
    ;;
esac

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
venv=${XDG_DATA_HOME:-$HOME/.local/share}/memsync/venv
bin=$HOME/.local/bin

python=
for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        python=$candidate
        break
    fi
done
[ -n "$python" ] || fail "there is no Python 3.11 or later on the PATH. Install one, or name it in PYTHON."

# An upgrade of the system's Python can leave the old environment unable to run.
if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    "$python" -m venv --clear "$venv" >/dev/null ||
        fail "$python cannot create an environment. On Debian and Ubuntu, install python3-venv."
fi

# Built from a copy, so that nothing is written to the checkout and nothing stale is picked up from it.
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
cp -R "$checkout/pyproject.toml" "$checkout/README.md" "$checkout/memsync" "$source"
chmod -R u+w "$source"
echo "Installing memsync in $venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade "$source" ||
    fail "pip could not install memsync; its reason is above. Your memory was not touched."

mkdir -p "$bin"
ln -sf "$venv/bin/memsync" "$bin/memsync"
case :$PATH: in
*:"$bin":*) ;;
*) echo "Add $bin to your PATH to run memsync by name." ;;
esac

"$venv/bin/memsync" migrate "$@"
