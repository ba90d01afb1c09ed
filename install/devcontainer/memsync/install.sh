#!/bin/sh
# The build: installs `memsync` and `memsync-start` for every user of the image. It touches no home and no remote.
# The feature's options arrive as REMOTE and STORE. MEMSYNC_PREFIX replaces /usr/local.
set -eu
umask 022

fail() {
    printf 'memsync: %s\n' "$*" >&2
    exit 1
}

remote=${REMOTE-} store=${STORE-}
prefix=${MEMSYNC_PREFIX:-/usr/local}
share=$prefix/share/memsync
here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)

case $store in *[!A-Za-z0-9_-]* | -*) fail "the option store takes letters, digits, - and _." ;; esac
authority=${remote#*://}
case $remote in http://* | https://*)
    case ${authority%%/*} in *:*@*) fail "a password in the option remote would stay in the image. Pass it in MEMSYNC_TOKEN." ;; esac
    ;;
esac

# A packaged feature carries the source. In a checkout it is three folders up.
checkout=$here/source
[ -d "$checkout" ] || checkout=$here/../../..
[ -f "$checkout/memsync/__init__.py" ] || fail "this feature lacks its source. Make it with install/devcontainer/package.sh."

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

# usage: add_packages "FOR DEBIAN" "FOR ALPINE" "FOR FEDORA"
# shellcheck disable=SC2086 # Each is a list of words.
add_packages() {
    if command -v apt-get >/dev/null; then
        as_root apt-get update -qq &&
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1 >/dev/null
    elif command -v apk >/dev/null; then
        as_root apk add --quiet --no-cache $2
    elif command -v dnf >/dev/null; then
        as_root dnf install -y -q $3
    else
        return 1
    fi
}

find_python() {
    for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    return 1
}

# Where the system's own Python is too old, as on Ubuntu 22.04, a later one has a name of its own.
find_python ||
    { add_packages "python3-venv ca-certificates" "python3 ca-certificates" python3 && find_python; } ||
    { add_packages python3.11-venv python3 python3.11 && find_python; } ||
    fail "there is no Python 3.11 or later, and none could be installed. Add one to the image, or name it in PYTHON."

# With no option, the address comes from MEMSYNC_REMOTE at the start, when nothing can be installed.
case $remote in http://* | https://* | git://* | file://* | /*) ;; *)
    command -v ssh >/dev/null || add_packages openssh-client openssh-client openssh-clients ||
        echo "memsync: ssh could not be installed, so a remote cannot be reached by ssh." >&2
    ;;
esac

echo "Installing memsync in $share"
"$share/venv/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv --clear "$share/venv"
# Built from a copy, since the source may be mounted read-only.
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
cp -R "$checkout/pyproject.toml" "$checkout/README.md" "$checkout/memsync" "$source"
chmod -R u+w "$source"
pip_install() {
    "$share/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir --upgrade "$@"
}
pip_install --only-binary pyrage "${source}[encrypt]" 2>/dev/null || {
    pip_install "$source" || fail "pip could not install memsync; its reason is above."
    echo "memsync: pyrage could not be installed on this image, so an encrypted remote cannot be used." >&2
}

# Files of their own, so that no shell ever reads the options as code.
printf '%s' "$remote" >"$share/remote"
printf '%s' "$store" >"$share/store"
cp "$here/start.sh" "$share/start.sh"
chmod 755 "$share/start.sh"
mkdir -p "$prefix/bin"
ln -sf "$share/venv/bin/memsync" "$prefix/bin/memsync"
ln -sf "$share/start.sh" "$prefix/bin/memsync-start"
