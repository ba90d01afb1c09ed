#!/bin/sh
# Installs or upgrades memsync in an environment of its own, then runs `memsync migrate` and `memsync install`.
# usage: install/install.sh [--remote URL] [--encrypt | --key FILE] [--no-schedule] [any other option of those two commands]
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

# The options of `install` are taken out, and "$@" keeps those of `migrate`.
every='' no_schedule='' no_hooks='' garden='' dry_run='' previous=''
for argument; do
    shift
    case $previous:$argument in
    --every:*) every=$argument ;;
    --remote:* | --key:* | --only:*) set -- "$@" "$argument" ;;
    *:--every) ;;
    *:--every=*) every=${argument#*=} ;;
    *:--no-schedule) no_schedule=$argument ;;
    *:--no-hooks) no_hooks=$argument ;;
    *:--garden | *:--no-garden) garden=$argument ;;
    *)
        [ "$argument" != --dry-run ] || dry_run=yes
        set -- "$@" "$argument"
        ;;
    esac
    previous=$argument
done
[ "$previous" != --every ] || fail "--every needs a number of minutes."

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
pip_install() { # Standard input is for `--key -`.
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade "$@" </dev/null
}
if ! pip_install --only-binary pyrage "${source}[encrypt]" 2>/dev/null; then
    pip_install "$source" || fail "pip could not install memsync; its reason is above. Your memory was not touched."
    echo "It cannot use an encrypted remote here: pip found no build of pyrage for this platform."
fi

case $venv in *[\$\`\"\\]*) # pip's own script would let the shell expand these.
    quoted=$(printf '%s' "$venv/bin/python" | sed "s/'/'\\\\''/g")
    printf '#!/bin/sh\nexec '"'%s'"' -P -m memsync "$@"\n' "$quoted" >"$venv/bin/memsync"
    ;;
esac

mkdir -p "$bin"
ln -sf "$venv/bin/memsync" "$bin/memsync"
case :$PATH: in
*:"$bin":*) ;;
*) echo "Add $bin to your PATH to run memsync by name." ;;
esac

# 3 is "done in part", such as a held note or no network: all the more reason to go on trying unattended.
code=0
"$venv/bin/memsync" migrate "$@" || code=$?
if [ "$code" -ne 0 ] && [ "$code" -ne 3 ]; then
    echo 'The hooks and the schedule were not set up. To finish, run this script again.' >&2
    exit "$code"
fi
if [ -z "$dry_run" ]; then
    printf '\nRunning memsync install\n'
    "$venv/bin/memsync" install ${every:+--every "$every"} ${no_schedule:+"$no_schedule"} \
        ${no_hooks:+"$no_hooks"} ${garden:+"$garden"}
fi
exit "$code"
