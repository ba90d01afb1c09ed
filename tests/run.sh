#!/bin/sh
# Sets up what the tests need, inside the checkout, and runs them. Arguments go to pytest.
set -eu
cd "$(dirname -- "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'

# A copy of Claude Code that only ever sees scratch homes, a dummy key and a mock.
if [ -z "${CLAUDE_BIN-}" ] && command -v npm >/dev/null; then
    CLAUDE_BIN=$PWD/.tools/claude/node_modules/.bin/claude
    [ -x "$CLAUDE_BIN" ] || npm install --silent --prefix .tools/claude @anthropic-ai/claude-code@2.1.358
    export CLAUDE_BIN
fi

# One worker more than cores, since many tests wait for a server or the disk.
exec .venv/bin/python -m pytest --quiet --numprocesses "$(($(getconf _NPROCESSORS_ONLN) + 1))" --dist worksteal "$@"
