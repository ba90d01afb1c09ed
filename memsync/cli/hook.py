"""`hook start` and `hook end`. They leave the work to a detached process, and always succeed."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_START_SECONDS = 1.6  # Of the 2 s allowed; the rest is for Python to start and stop.
_INPUT_SECONDS = 0.5
_VARIABLES = {"--home": "MEMSYNC_HOME", "--claude-dir": "CLAUDE_CONFIG_DIR"}


def take_options(arguments: list[str]) -> dict[str, str]:
    """Read `--name value` pairs. Some stand for variables, which a Windows hook or task cannot set."""
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    for option, name in _VARIABLES.items():
        if value := options.get(option) or os.environ.get(name):
            os.environ[name] = os.path.abspath(os.path.expanduser(value))
    return options


def hook(verb: str, arguments: list[str]) -> int:
    """Serve one of Claude Code's events."""
    deadline = time.monotonic() + _START_SECONDS
    with suppress(Exception):  # Whatever is wrong, Claude Code must not be the one to suffer.
        take_options(arguments)
        event = _event()
        root = os.environ.get("MEMSYNC_HOME") or os.path.expanduser(os.path.join("~", ".memsync"))
        if not os.path.exists(os.path.join(root, "config.toml")):
            return 0
        conversation = ["--conversation", str(event.get("session_id"))[:100]]
        if verb == "start":
            _start(os.path.abspath(str(event.get("cwd") or os.getcwd())), conversation, deadline)
        else:
            _detach(["turn" if event.get("hook_event_name") == "Stop" else "end", *conversation], subprocess.DEVNULL)
    return 0


def _in_background(work: Callable[[], None]) -> threading.Thread:
    """A thread is the one way to wait for a pipe, with a limit, that works on Windows too."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def _read(descriptor: int, into: list[bytes]) -> None:
    with suppress(OSError):
        while chunk := os.read(descriptor, 1 << 16):
            into.append(chunk)


def _event() -> dict[str, object]:
    chunks: list[bytes] = []
    if not os.isatty(0):
        _in_background(lambda: _read(0, chunks)).join(_INPUT_SECONDS)
    with suppress(ValueError):
        if isinstance(event := json.loads(b"".join(chunks)), dict):
            return event
    return {}


def _detach(arguments: list[str], output: int) -> "subprocess.Popen[bytes]":
    """Start a process that outlives Claude Code and its terminal, and holds none of its pipes or folders."""
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "memsync", "unattended", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.DEVNULL,
        cwd=os.path.expanduser("~"),
        start_new_session=True,
        creationflags=flags,
    )


def _start(directory: str, options: list[str], deadline: float) -> None:
    process = _detach(["start", "--directory", directory, *options], subprocess.PIPE)
    assert process.stdout is not None
    descriptor, chunks = process.stdout.fileno(), list[bytes]()
    if sys.platform == "win32":  # Closing a pipe there waits for the thread that reads it, so that one is never closed.
        descriptor = os.dup(descriptor)
    reader = _in_background(lambda: _read(descriptor, chunks))
    from memsync.cli.greeting import greeting

    reader.join(max(0, deadline - time.monotonic()))
    offers = b"".join(chunks).split(b"\n")[:-1]
    if reply := greeting(directory, json.loads(offers[-1]) if offers else ""):
        os.write(1, json.dumps(reply).encode() + b"\n")
