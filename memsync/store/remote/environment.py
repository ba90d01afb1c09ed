"""The environment of ssh and git, in which they cannot prompt when nobody is there."""

import os

from memsync.surroundings import Surroundings

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # Empty, it also turns off core.askPass and SSH_ASKPASS.
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# They speak of whichever repository memsync was started from.
_NOT_PASSED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_PROTOCOL")


def for_git(machine: Surroundings) -> dict[str, str]:
    """The machine's environment, as git and the programs that git would start should have it."""
    environ = {name: value for name, value in machine.environ.items() if name not in _NOT_PASSED}
    return environ | {"HOME": os.fspath(machine.home), **({} if machine.interactive else _NO_PROMPTS)}


def find_program(machine: Surroundings, name: str) -> str | None:
    """A program on the machine's PATH. Unlike `shutil.which`, it never looks in the current directory."""
    file = f"{name}.exe" if os.name == "nt" and not os.path.splitext(name)[1] else name
    folders = filter(os.path.isabs, machine.environ.get("PATH", os.defpath).split(os.pathsep))
    paths = (os.path.join(folder, file) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
