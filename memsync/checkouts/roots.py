"""Which directory Claude Code takes for the project."""

import os
from contextlib import suppress

from memsync.disk import atomic


def _follow(file: str, prefix: str = "") -> str | None:
    """The path that one of git's one-line files names."""
    with suppress(OSError, ValueError):
        text = os.fsdecode(atomic.read(file) or b"").strip()
        if text and text.startswith(prefix):
            return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(prefix).strip()))
    return None


def is_checkout(directory: str) -> bool:
    """Whether a directory has a `.git`, of any kind."""
    return os.path.exists(f"{directory}{os.sep}.git")


def git_dir(directory: str) -> str | None:
    """The git directory of a checkout, or a bare repository itself."""
    dot_git = f"{directory}{os.sep}.git"
    if os.path.isdir(dot_git):
        return dot_git
    if os.path.isfile(dot_git):
        return _follow(dot_git, "gitdir:")
    return directory if is_bare(directory) else None


def is_bare(directory: str) -> bool:
    """Whether a directory is itself a git directory."""
    return all(os.path.exists(os.path.join(directory, name)) for name in ("HEAD", "objects", "refs"))


def common_dir(directory: str) -> str | None:
    """The git directory that a checkout shares with its worktrees."""
    own = git_dir(directory)
    if own is None or own == f"{directory}{os.sep}.git":
        return own
    return _follow(os.path.join(own, "commondir")) or own


def checkout_around(directory: str) -> str | None:
    """The top of the checkout that a real path is in."""
    while not is_checkout(directory):
        directory, below = os.path.dirname(directory), directory
        if directory == below:
            return None
    return directory


def project_of(directory: str) -> str:
    """The project of a real path: its repository's main checkout, or else itself."""
    if is_bare(directory) and os.path.basename(directory) != ".git":
        return submodule_of(directory) or directory
    if (top := checkout_around(directory)) is None:
        return directory
    own = git_dir(top)
    # A worktree counts only while git's own record of it still points back.
    if own and _follow(os.path.join(own, "gitdir")) == os.path.join(top, ".git") and (common := common_dir(top)):
        return os.path.dirname(common) if os.path.basename(common) == ".git" else submodule_of(common) or common
    return top


def submodule_of(directory: str) -> str | None:
    """The checkout of the submodule whose git directory this is. Claude Code keeps its worktrees' memory there."""
    if f"{os.sep}modules{os.sep}" not in directory:
        return None
    from dulwich.config import ConfigFile

    with suppress(OSError, ValueError, KeyError):
        relative = ConfigFile.from_path(os.path.join(directory, "config")).get(b"core", b"worktree")
        checkout = os.path.realpath(os.path.join(directory, os.fsdecode(relative)))
        return checkout if git_dir(checkout) == directory else None
    return None


def worktrees(directory: str) -> list[str]:
    """A project's linked worktrees, including those whose directory is gone."""
    common = common_dir(directory)
    if common is None:
        return []
    folder = os.path.join(common, "worktrees")
    found = (_follow(os.path.join(folder, name, "gitdir")) for name in atomic.names_in(folder))
    return [os.path.dirname(path) for path in found if path]
