#!/bin/sh
# Packages the Dev Container feature with the reference tool, then builds and starts it in a scratch prefix and home.
# It needs npm and a run of tests/run.sh before it, but no Docker.
set -eu
cd "$(dirname -- "$0")/.."

export DEVCONTAINER_BIN="$PWD/.tools/devcontainer/node_modules/.bin/devcontainer" MEMSYNC_WHEELS="$PWD/.tools/wheels"
export CLAUDE_BIN="${CLAUDE_BIN:-$PWD/.tools/claude/node_modules/.bin/claude}"
[ -x "$DEVCONTAINER_BIN" ] || npm install --silent --prefix .tools/devcontainer @devcontainers/cli@0.91.0

# The build has an environment made from nothing, so its packages are fetched here. memsync itself must not be among them.
.venv/bin/python -m pip wheel --quiet --disable-pip-version-check --wheel-dir "$MEMSYNC_WHEELS" '.[encrypt]' 'flit_core<5'
rm "$MEMSYNC_WHEELS"/memsync-*.whl

exec .venv/bin/python -m pytest --quiet tests/install/test_feature.py
