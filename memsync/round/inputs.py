"""What a round depends on, for the gate. Whatever it read or scanned through its `Disk` or cache is listed by those."""

import os

from memsync.claude.paths import state_files
from memsync.device.device import Device
from memsync.device.index_copy import index_copy_path
from memsync.device.stores import other_stores
from memsync.projects.survey import Survey
from memsync.round.gate import Inputs
from memsync.store.repository import Store
from memsync.store.trees import META, PROJECTS, SETUP

# The first is the folder itself, which changes when plain git begins something there.
_IN_GIT = ("", "HEAD", "config", "info/exclude", "refs/heads/main", "packed-refs", "objects", "objects/pack")


def inputs(device: Device, store: Store, survey: Survey) -> Inputs:
    """The paths, by how the gate is to stamp them."""
    layout, others = device.layout, other_stores(device.layout).values()
    states = {file for claude_dir in device.claude_dirs for file in state_files(claude_dir, layout.home)}
    files = {*device.disk.files, *device.cache.files, layout.config, layout.bases, index_copy_path(layout)}
    files.update(os.path.join(store.git_dir, name) for name in _IN_GIT)
    files.update(os.path.join(claude_dir, "projects") for claude_dir in device.claude_dirs)
    files.update(path for other in others for path in (other.config, other.rules))
    folders = {*device.disk.folders, *map(layout.in_store, ("", PROJECTS, SETUP))}
    folders.update(other.in_store(f"{META}/rules") for other in others)
    present = {os.path.join(folder, "memory") for folder, _ in survey.natives.folders}
    for directory in survey.directories:
        if os.path.join(directory, ".git", "config") not in files:  # Or else that stands for both.
            present.update((directory, os.path.join(directory, ".git")))
    return {
        "file": {path for path in files - states if not path.startswith(layout.cache)},
        "folder": folders,
        "presence": present,
        "projects": states,
        "stores": [layout.home],
    }
