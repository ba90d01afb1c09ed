"""What is at a directory: the facts that `placement` decides by. It only reads."""

import os
from contextlib import suppress
from functools import lru_cache, partial
from time import time_ns
from typing import NamedTuple

from memsync.checkouts.repository import root_commit
from memsync.checkouts.roots import common_dir, is_checkout
from memsync.claude.settings import POINTER, doubtful_part, local_settings, pointed_folder, read_settings
from memsync.device.device import Device
from memsync.disk.cache import Signature, is_racy, signature
from memsync.disk.identity import Identity, identity_of
from memsync.errors import describe
from memsync.keys.meta import strings
from memsync.keys.origins import Repository, normalize_origin
from memsync.store.layout import MARKER
from memsync.store.remote.address import parse_address
from memsync.store.remote.gitconfig import GitConfig, read_git_settings, real_host, ssh_settings
from memsync.store.trees import PROJECTS

# As many commits as a conversation's start can wait for.
_HURRIED_COMMITS = 1000
Stamps = list[Signature | None] | None


class Pointer(NamedTuple):
    """What one settings file says."""

    file: str
    target: str | None = None  # The folder that it names.
    broken: str | None = None  # Why Claude Code would drop the file.
    doubt: str | None = None  # A digest of whatever else in it might make Claude Code drop it.
    allows: tuple[str, ...] = ()  # Those of its allow rules that could be ours.


class Sighting(NamedTuple):
    """What was at a directory when the round began."""

    path: str  # Shortened. For a native folder whose directory is not known, a guess.
    exists: bool = False
    is_checkout: bool = False
    repository: Repository | None = None  # None where it cannot be told.
    is_refused: bool = False  # Its git settings are there, and may not be read.
    root_is_pending: bool = False
    cloned_from: str | None = None  # The real path of its origin, if that is on this machine.
    pointer: Pointer = Pointer("")
    points_at: str | None = None  # The folder of this store that its pointer names.
    in_another_store: bool = False  # Its pointer names a folder of another memsync on this machine.
    other_paths: tuple[str, ...] = ()  # Those through a link in the home, shortened.
    native_name: str = ""  # All that is left of a project whose directory is not known.
    has_native: bool = False
    # Of the other directories that memsync pointed at that folder: whether all are still there, and those that are.
    pointer_has_stayed: bool = False
    sharers: tuple[Repository, ...] = ()


def look_at(device: Device, directory: str, *, hurried: bool = False) -> Sighting:
    """See what is at a directory. A `hurried` look leaves a long history's first commit for a later round."""
    path, git_dir = device.layout.shorten(directory), common_dir(directory)
    has_git = git_dir != directory if git_dir else is_checkout(directory)
    if not (git_dir or os.path.isdir(directory)):
        return Sighting(path)
    pointer, points_at, in_another_store = read_pointer(device, local_settings(directory)), None, False
    if pointer.target:
        projects, (parent, name) = device.layout.in_store(PROJECTS), os.path.split(pointer.target)
        if parent == projects or os.path.realpath(parent) == projects:
            points_at = f"{PROJECTS}/{name}"
        else:
            is_a_store = os.path.exists(os.path.join(parent, os.pardir, MARKER))
            in_another_store = is_a_store and os.path.basename(parent) == PROJECTS
    seen = Sighting(path, True, has_git, pointer=pointer, points_at=points_at, in_another_store=in_another_store)
    if git_dir is None:  # A `.git` that leads nowhere, or a directory that may not be entered, says nothing.
        return seen._replace(repository=Repository()) if not has_git and os.access(directory, os.X_OK) else seen
    try:
        return _with_repository(device, directory, git_dir, seen, _HURRIED_COMMITS if hurried else None)
    except OSError:
        return seen._replace(is_refused=True)
    except ValueError:  # Its settings are malformed, or ssh's.
        return seen


def read_pointer(device: Device, file: str) -> Pointer:
    """The pointer in a settings file."""

    def parse(path: str) -> tuple[object, str | None, str | None, tuple[str, ...]]:
        try:
            settings = read_settings(path)
        except ValueError as error:
            return None, str(error), None, ()
        allowed = strings(settings.get("permissions", {}).get("allow"))
        return settings.get(POINTER), None, doubtful_part(settings), tuple(r for r in allowed if r.endswith("*)"))

    try:
        value, broken, doubt, allows = device.cache.of_file("settings", file, parse) or (None, None, None, ())
    except OSError as error:
        value, broken, doubt, allows = None, f"cannot be read ({describe(error)})", None, ()
    return Pointer(file, pointed_folder({POINTER: value}, device.layout.home), broken, doubt, allows)


def _with_repository(device: Device, directory: str, git_dir: str, seen: Sighting, limit: int | None) -> Sighting:
    own, shared = _stamps(device, f"{git_dir}{os.sep}config"), _shared_stamps(device)
    read = partial(_addresses, device, git_dir)
    origins, remotes, source = device.cache.memo("remotes", git_dir, (own, shared), read) if own and shared else read()
    root = _root(device, git_dir, own, limit)
    device.has_more_to_do |= root is None
    return seen._replace(
        repository=Repository(origins, remotes, (root,) if root else ()),
        root_is_pending=root is None,
        cloned_from=source and os.path.realpath(os.path.join(directory, source)).removesuffix(f"{os.sep}.git"),
    )


@lru_cache(maxsize=1)
def _shared_stamps(device: Device) -> Stamps:
    """Those of the settings that bear on every repository's addresses, once for each run."""
    *shared, _ = GitConfig(device.machine, "", ask_git=False).files()
    return _stamps(device, *shared, ssh_settings(device.machine))


def _stamps(device: Device, *paths: str) -> Stamps:
    """What changes when any of some files does. None while one is too new for that to hold."""
    device.disk.files.update(paths)
    stamps: list[Signature | None] = [None] * len(paths)
    for position, path in enumerate(paths):
        with suppress(FileNotFoundError, NotADirectoryError):
            stamps[position] = signature(os.stat(path))
    return None if any(is_racy(stamp, time_ns()) for stamp in stamps if stamp) else stamps


def _addresses(device: Device, git_dir: str) -> tuple[tuple[str, ...], tuple[str, ...], str | None]:
    """Each spelling of a repository's origin and of its other remotes, and the origin's path if it is local."""
    read_git_settings(os.path.join(git_dir, "config"), b"remote")  # Unlike `config`, it raises for a bad file.
    config = GitConfig(device.machine, git_dir, ask_git=False)
    urls = config.named("remote", "url")
    origin = next((url for name, url in urls if name == "origin"), "")
    origins = _spellings(device, config, origin)
    others = (url for _, url in (*urls, *config.named("remote", "pushurl")) if url != origin)
    remotes = dict.fromkeys(found for url in others for found in _spellings(device, config, url))
    path = origin.removeprefix("file://")
    is_local = (os.path.isabs(path) or path.startswith(".")) and not path.startswith(("//", "\\\\"))  # Not a share.
    return origins, tuple(remotes), path if is_local else None


def _spellings(device: Device, config: GitConfig, url: str) -> tuple[str, ...]:
    """An address, normalized: behind any ssh alias, after `insteadOf`, and as it is written."""
    rewritten = config.rewrite(url, "insteadof") or url
    found = list(filter(None, map(normalize_origin, (rewritten, url))))
    if found and (address := parse_address(rewritten)) and address.scheme == "ssh":
        if (host := real_host(device.machine, address.host)) is None:
            raise ValueError("ssh cannot read its settings")
        found.insert(0, f"{host.lower()}/{found[0].partition('/')[2]}")
    return tuple(dict.fromkeys(found))


def _root(device: Device, git_dir: str, config: Stamps, limit: int | None) -> str | None:
    """`root_commit`, once for each repository. Where it finds none, it is asked again when git has been at work."""
    old_stamps, identity, root = device.cache.get("roots", git_dir) or (None, (), "")
    if not root and os.path.exists(f"{git_dir}{os.sep}shallow"):
        return ""
    # A new clone at the same path has new settings, and only then is the folder's identity worth a look.
    stamps = config if root else _stamps(device, git_dir, f"{git_dir}/refs/heads")
    if stamps and stamps == old_stamps:
        return str(root)
    present = identity_of(git_dir)
    found = root if root and present.matches(Identity(*identity)) else root_commit(git_dir, limit)
    if found is not None:
        device.cache.put("roots", git_dir, (config if found else stamps, tuple(present), found))
    return found
