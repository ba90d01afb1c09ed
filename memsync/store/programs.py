"""Starting ssh and `git credential`, so that with nobody there they cannot prompt, and can be stopped."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from memsync.config import Machine

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # Empty, it also turns off core.askPass and SSH_ASKPASS.
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# They speak of whichever repository memsync was started from.
_NOT_PASSED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_PROTOCOL")


def start(machine: Machine, command: list[str], extra: Mapping[str, str], cwd: str = "") -> "subprocess.Popen[bytes]":
    """A program with three unbuffered pipes. Unless a person is there, it gets no terminal and no window."""
    environ = {name: value for name, value in machine.environ.items() if name not in _NOT_PASSED}
    environ |= {"HOME": os.fspath(machine.home), **extra, **({} if machine.interactive else _NO_PROMPTS)}
    flags = 0
    if sys.platform == "win32" and not machine.interactive:
        flags = subprocess.CREATE_NO_WINDOW
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command,
        bufsize=0,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=environ,
        cwd=cwd if os.path.isdir(cwd) else None,
        start_new_session=not machine.interactive,
        creationflags=flags,
    )


def stop(machine: Machine, process: "subprocess.Popen[bytes]") -> None:
    """End a program and, where it has a session of its own, whatever it started."""
    with suppress(OSError):
        if machine.interactive or sys.platform == "win32":
            process.terminate()  # Gently, so that a prompt gives the terminal its echo back.
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
