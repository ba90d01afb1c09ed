#!/bin/sh
# Installs or upgrades memsync in an environment of its own, then runs `memsync migrate` and `memsync install`.
# usage: install/install.sh [--remote URL] [--store NAME] [--encrypt | --key FILE] [--no-schedule] [any other option of those two commands]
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
store='' every='' no_schedule='' no_hooks='' garden='' dry_run='' previous=''
for argument; do
    shift
    case $previous:$argument in
    --every:*) every=$argument ;;
    --store:*) store=$argument ;;
    --remote:* | --key:* | --only:* | --origin:*) set -- "$@" "$argument" ;;
    *:--every | *:--store) ;;
    *:--store=*) store=${argument#*=} ;;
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
case $previous in --every | --store) fail "$previous needs a value." ;; esac

checkout=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}/memsync
venv=$data/venv
bin=$HOME/.local/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

quietly() { # Standard input is for `--key -`.
    "$@" </dev/null >/dev/null 2>&1
}

is_recent() {
    quietly "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))'
}

venv_works() {
    is_recent "$venv/bin/python" && quietly "$venv/bin/python" -m pip --version
}

# Sets $uv. If there is none, any Python with venv or pip can fetch one, for this run only.
find_uv() {
    for uv in uv "$bin/uv" "$HOME/.cargo/bin/uv"; do
        quietly "$uv" --version && return
    done
    uv=$scratch/uv/bin/uv
    for python in ${named:+"$named"} python3 python; do
        if quietly "$python" -m venv --clear "$scratch/uv"; then
            set -- "$scratch/uv/bin/python" -m pip install
        elif quietly "$python" -m pip --version; then
            set -- "$python" -m pip install --upgrade --target "$scratch/uv"
        else
            continue
        fi
        echo "Downloading uv with the pip of $python, for this run only."
        "$@" --quiet --disable-pip-version-check --only-binary :all: uv </dev/null && return
    done
    return 1
}

make_venv() {
    for python in ${named:+"$named"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        is_recent "$python" && quietly "$python" -m venv --clear "$venv" && return
    done
    echo "There is no Python 3.11 or later with venv on the PATH. uv will find one, or else download one."
    find_uv || fail "there is no uv, and none could be fetched. Install uv or, on Debian and Ubuntu, python3-venv."
    for request in ${UV_PYTHON:+"$UV_PYTHON"} '>=3.11'; do
        rm -rf "$venv"
        if "$uv" venv --quiet --no-project --python "$request" "$venv" </dev/null && is_recent "$venv/bin/python"; then
            quietly "$venv/bin/python" -m ensurepip || "$uv" pip install --quiet --python "$venv/bin/python" pip </dev/null
            return
        fi
    done
    fail "uv could not get Python 3.11 or later. Install one, or name it in PYTHON."
}

old=$("$venv/bin/memsync" --version </dev/null 2>/dev/null) || old=''
remembered=$(cat "$data/python" 2>/dev/null) || remembered=''
named=${PYTHON:-$remembered}
# An upgrade of the system's Python can leave the old environment unable to run.
if ! venv_works || { [ "$named" != "$remembered" ] && is_recent "$named"; }; then
    make_venv
    printf '%s' "$named" >"$data/python"
fi

# Built from a copy, so that nothing is written to the checkout and nothing stale is picked up from it.
source=$scratch/source
mkdir "$source"
cp -R "$checkout/pyproject.toml" "$checkout/README.md" "$checkout/memsync" "$source"
chmod -R u+w "$source"
echo "Installing memsync in $venv. pip will download the libraries that it needs."
pip_install() {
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

memsync() {
    MEMSYNC_INSTALLER=1 "$venv/bin/memsync" ${store:+--store "$store"} "$@"
}

new=$("$venv/bin/memsync" --version </dev/null) || fail "the memsync that was installed does not start."
echo "Installed $new${old:+, in place of $old}."

is_set_up() {
    quietly memsync status || [ $? = 3 ]
}

# With nothing to tell `migrate`, this is an upgrade, which must not add a store nor let more projects in.
code=0
if [ $# != 0 ] || [ -n "${MEMSYNC_REMOTE-}" ] || ! is_set_up; then
    memsync migrate "$@" || code=$?
fi
# 3 is "done in part", such as a held note or no network: all the more reason to go on trying unattended.
if [ "$code" != 0 ] && [ "$code" != 3 ]; then
    echo 'The hooks and the schedule were not set up. To finish, run this script again.' >&2
    exit "$code"
fi
if [ -z "$dry_run" ]; then
    printf '\nRunning memsync install\n'
    memsync install --as-before ${every:+--every "$every"} ${no_schedule:+"$no_schedule"} \
        ${no_hooks:+"$no_hooks"} ${garden:+"$garden"}
fi
exit "$code"
