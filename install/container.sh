#!/bin/sh
# Sets memsync up in a container that is already running, as the Dev Container feature does. It is for dotfiles.
# usage: install/container.sh [--remote URL] [--store NAME]    MEMSYNC_REMOTE stands in for --remote.
set -u

usage() {
    sed -n '2,3s/^# //p' "$0"
}

remote='' store=''
while [ $# -gt 0 ]; do
    case $#:$1 in
    *:-h | *:--help) usage && exit 0 ;;
    *:--remote=*) remote=${1#*=} ;;
    *:--store=*) store=${1#*=} ;;
    1:*) usage >&2 && exit 2 ;;
    *:--remote) remote=$2 && shift ;;
    *:--store) store=$2 && shift ;;
    *) usage >&2 && exit 2 ;;
    esac
    shift
done

prefix=${MEMSYNC_PREFIX:-$HOME/.local}
if REMOTE=$remote STORE=$store MEMSYNC_PREFIX=$prefix sh "$(dirname -- "$0")/devcontainer/memsync/install.sh"; then
    "$prefix/bin/memsync-start"
else
    echo "memsync: it is not installed, so notes written in this container will vanish with it." >&2
fi
# The rest of the dotfiles must still be installed.
exit 0
