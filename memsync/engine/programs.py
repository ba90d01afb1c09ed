"""Running another program, found on the machine's own PATH."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence

from memsync.errors import describe
from memsync.schedule.jobs import NOT_FOUND, Answer

_FAILED = -1


def run(arguments: Sequence[str], environ: Mapping[str, str], stdin: bytes = b"", timeout: float = 30) -> Answer:
    """Run a program to its end. Not finding it, or not being able to wait for it, is an answer too."""
    program = shutil.which(arguments[0], path=environ.get("PATH", ""))
    if program is None:
        return Answer(NOT_FOUND, b"", f"there is no `{arguments[0]}` on the PATH")
    try:
        done = subprocess.run(
            [program, *arguments[1:]], input=stdin, env=dict(environ), capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return Answer(_FAILED, b"", f"no answer in {timeout:.0f} s")
    except OSError as error:
        return Answer(_FAILED, b"", describe(error))
    return Answer(done.returncode, done.stdout, " ".join(done.stderr.decode(errors="replace").split())[:300])
