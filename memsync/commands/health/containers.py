"""`doctor`'s check of dev containers. One has the project's pointer, and a home in which that leads nowhere."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from memsync.commands.reports import Check
from memsync.device.device import Device
from memsync.disk import atomic
from memsync.projects.survey import Survey

# Where VS Code keeps its user's settings on Linux, macOS and Windows, below the home.
_EDITOR_FOLDERS = (".config", "Library/Application Support", "AppData/Roaming")
_EDITORS = ("Code", "Code - Insiders", "Cursor")
_DEFAULT_FEATURES = b"dev.containers.defaultFeatures"


def cut_off_containers(device: Device, survey: Survey) -> Iterator[Check]:
    """The synced projects that have a dev container, with no sign that memsync runs in it."""
    if device.config.ephemeral:
        return
    places = [place for place in survey.places if place.points_at and not place.excluded]
    configured = {place: files for place in places if (files := _configurations(Path(place.directory))) is not None}
    if not configured or _editor_adds_the_feature(device.layout.home):
        return
    for place, files in configured.items():
        if not _mention_memsync(files):
            detail = f"notes written in the dev container of {place.id} vanish with it, unless memsync runs there"
            yield Check("containers", "warning", detail, _remedy(device))


def _configurations(top: Path) -> list[Path] | None:
    """A project's `devcontainer.json` files, or None if it has no dev container."""
    single, folder = top / ".devcontainer.json", top / ".devcontainer"
    if not (os.path.isfile(single) or os.path.isdir(folder)):
        return None
    files = (single, folder / "devcontainer.json", *folder.glob("*/devcontainer.json"))
    return [file for file in files if file.is_file()]


def _mention_memsync(files: Iterable[Path]) -> bool:
    return any(b"memsync" in (atomic.read_limited(str(file)) or b"") for file in files)


def _editor_adds_the_feature(home: str) -> bool:
    files = (Path(home, folder, editor, "User/settings.json") for folder in _EDITOR_FOLDERS for editor in _EDITORS)
    return any(b"memsync" in (atomic.read_limited(str(f)) or b"").partition(_DEFAULT_FEATURES)[2] for f in files)


def _remedy(device: Device) -> str:
    _, is_named, name = os.path.basename(device.layout.root).partition(".memsync-")
    options = f'"remote" and "store": "{name}"' if is_named else '"remote"'
    return (
        f"Add memsync's Dev Container feature, with {options}, to `dev.containers.defaultFeatures` in your editor's"
        " settings. Or have your dotfiles run install/container.sh, which runs `memsync migrate --ephemeral`."
        " See docs/guides/containers.md."
    )
