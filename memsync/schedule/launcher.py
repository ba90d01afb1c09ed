"""The script through which hooks and jobs reach memsync on POSIX. It holds all that differs between devices."""

import json
from collections.abc import Mapping
from shlex import quote

# What a job needs of the installing shell. Never a token, nor SSH_AUTH_SOCK, which changes at every login.
_CARRIED = (
    *("PATH", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "MEMSYNC_TIMEOUT"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
    *("GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT", "GIT_SSL_CERT", "GIT_SSL_KEY"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)
_BROKEN = "memsync cannot start, so memory is not syncing. Run its install script again."


def launcher(python: str, home: str, environ: Mapping[str, str]) -> str:
    """The script, which lives at the top of memsync's folder."""
    carried = {"HOME": home, **{name: environ[name] for name in _CARRIED if environ.get(name)}}
    exports = "".join(f"    export {name}={quote(value)}\n" for name, value in carried.items())
    # A hook starts in the project, where an empty or relative entry would find the project's modules.
    folders = ":".join(folder for folder in environ.get("PYTHONPATH", "").split(":") if folder.startswith("/"))
    modules = f"export PYTHONPATH={quote(folders)}\n" if folders else ""
    return f"""\
#!/bin/sh
# Written by `memsync install`. Claude Code's hooks and the scheduler run memsync through it.
export MEMSYNC_HOME="${{0%/*}}"
# A project's own Python settings and modules must not get in.
unset PYTHONHOME PYTHONPATH
{modules}python={quote(python)}

if [ "$1" != hook ]; then
{exports}    exec "$python" -P -m memsync "$@"
fi

told=$MEMSYNC_HOME/local/cannot-start
if "$python" -P -m memsync "$@" 2>/dev/null; then
    [ ! -s "$told" ] || true >"$told"
elif [ "$2" = start ] && [ ! -s "$told" ]; then
    echo {quote(json.dumps({"systemMessage": _BROKEN}))}
    echo told >"$told"
fi
exit 0
"""
