#!/bin/sh
# Makes the Dev Container feature, with memsync's source inside, as FOLDER/devcontainer-feature-memsync.tgz.
# usage: install/devcontainer/package.sh FOLDER    It needs `devcontainer`, from the npm package @devcontainers/cli.
set -eu

if [ $# != 1 ] || [ "${1#-}" != "$1" ]; then
    sed -n '2,3s/^# //p' "$0" >&2
    exit 2
fi

here=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cp -R "$here/memsync" "$stage/memsync"
mkdir "$stage/memsync/source"
cp -R "$here/../../pyproject.toml" "$here/../../README.md" "$here/../../memsync" "$stage/memsync/source"
find "$stage" -name __pycache__ -prune -exec rm -rf {} +

# Not straight into FOLDER: the tool refuses one that exists, or else empties it.
"${DEVCONTAINER_BIN:-devcontainer}" features package "$stage/memsync" --output-folder "$stage/out" >"$stage/log" 2>&1 || {
    cat "$stage/log" >&2
    exit 1
}
mkdir -p -- "$1"
cp -- "$stage/out/devcontainer-feature-memsync.tgz" "$1/"
echo "$1/devcontainer-feature-memsync.tgz"
