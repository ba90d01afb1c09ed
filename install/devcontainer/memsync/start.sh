#!/bin/sh
# The start: fetches memory and adds the hooks, as the user who will run Claude Code. It is safe to repeat.
# It always succeeds, since a failed command would skip the container's later ones. The hooks tell of any trouble.
share=$(dirname -- "$(readlink -f -- "$0")")
remote=$(cat -- "$share/remote") store=$(cat -- "$share/store")
root=${MEMSYNC_HOME:-$HOME/.memsync}
if [ -n "$store" ]; then
    root=$HOME/.memsync-$store
    unset MEMSYNC_HOME
fi

# The container starts in the project, whose own Python settings must not get in.
memsync() {
    "$share/venv/bin/python" -E -P -m memsync ${store:+--store "$store"} "$@" </dev/null
}

is_set_up() {
    grep -qs '^ephemeral = true' "$root/config.toml"
}

(
    export MEMSYNC_REMOTE="${remote:-${MEMSYNC_REMOTE-}}" MEMSYNC_TIMEOUT="${MEMSYNC_TIMEOUT:-15}" MEMSYNC_INSTALLER=1
    memsync migrate --ephemeral
    # An address or key that was refused still needs a store, to keep the notes and to warn of them.
    if ! is_set_up; then
        unset MEMSYNC_REMOTE MEMSYNC_KEY
        memsync migrate --ephemeral >/dev/null 2>&1
    fi
)

if is_set_up; then
    (unset PYTHONPATH && memsync install --no-schedule)
else
    echo "memsync: it could not be set up in this container; the reason is above." >&2
fi
exit 0
