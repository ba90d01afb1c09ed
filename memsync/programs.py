"""Running another program, found on the machine's own PATH."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from memsync.errors import describe

# The codes of a program that is not there, could not be started, or did not end in time.
NOT_FOUND, NOT_STARTED, TIMED_OUT = 127, 126, 124


class Answer(NamedTuple):
    """How a program ended. `errors` is what it said on stderr, on one line, or why it gave no answer."""

    code: int
    output: bytes
    errors: str


def start(
    command: Sequence[str], environ: Mapping[str, str], *, cwd: str | None = None, interactive: bool = False
) -> "subprocess.Popen[bytes]":
    """A program with three unbuffered pipes. Unless it is `interactive`, it gets no terminal and no window."""
    flags = 0
    if sys.platform == "win32" and not interactive:
        flags = subprocess.CREATE_NO_WINDOW
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command,
        bufsize=0,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=dict(environ),
        cwd=cwd,
        start_new_session=not interactive,
        creationflags=flags,
    )


def stop(process: "subprocess.Popen[bytes]", *, interactive: bool = False) -> None:
    """End a program and, where it has a session of its own, whatever it started."""
    with suppress(OSError):
        if interactive or sys.platform == "win32":
            process.terminate()  # Gently, so that a prompt gives the terminal its echo back.
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def find_program(name: str, environ: Mapping[str, str]) -> str | None:
    """A program on an environment's PATH. Unlike `shutil.which`, it never looks in the current directory."""
    suffixes = (".exe", ".cmd", ".bat") if os.name == "nt" and not os.path.splitext(name)[1] else ("",)
    folders = [""] if os.path.isabs(name) else filter(os.path.isabs, environ.get("PATH", os.defpath).split(os.pathsep))
    paths = (os.path.join(folder, name + suffix) for folder in folders for suffix in suffixes)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def run(
    arguments: Sequence[str],
    environ: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float = 30,
    *,
    cwd: str | None = None,
    interactive: bool = False,
) -> Answer:
    """Run a program to its end. Not finding it, or not being able to wait for it, is an answer too."""
    program = find_program(arguments[0], environ)
    if program is None:
        return Answer(NOT_FOUND, b"", f"there is no `{arguments[0]}` on the PATH")
    try:
        process = start([program, *arguments[1:]], environ, cwd=cwd, interactive=interactive)
    except OSError as error:
        return Answer(NOT_STARTED, b"", describe(error))
    try:
        output, errors = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        return Answer(TIMED_OUT, b"", f"no answer in {timeout:.0f} s")
    finally:
        if process.returncode is None:
            stop(process, interactive=interactive)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=1)
    return Answer(process.returncode, output, " ".join(errors.decode(errors="replace").split())[:2000])
