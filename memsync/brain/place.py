"""Where the Brain is, whether this device is the one that writes it, and its pairs."""

import hashlib
import os
from collections.abc import Mapping
from typing import NamedTuple

from memsync.brain.views import MARKER, ObsidianView, TwoWayView, Vault, VaultView
from memsync.device.device import Device
from memsync.device.stores import other_configs, other_stores
from memsync.disk import state
from memsync.disk.state import NOTHING
from memsync.errors import BrainError, describe
from memsync.keys.names import fold
from memsync.layout import is_within
from memsync.notes.blob import MAX_FILE_BYTES
from memsync.pairs.pair import Kind, Outward, Pair
from memsync.store.trees import GLOBAL, PROJECTS, ROOT, join
from memsync.wording import quote


class Marker(NamedTuple):
    """`.memsync-brain.json`: the device that writes the Brain, and a new `claim` for each time that it began to."""

    device: str = ""
    name: str = ""
    machine: str = ""
    claim: str = ""


class BrainState(NamedTuple):
    """`local/brain/state.json`."""

    claim: tuple[str, str] | None = None  # The place and the marker's claim that the bases belong to.
    device: str = ""
    mirrored: tuple[str, ...] = ()  # The names in `projects/` that may hold files of memsync's.
    # Those of them that are two-way, each with the folder of the store that it was given.
    paired: Mapping[str, str] = NOTHING
    shown: str | None = None  # The commit that `last-backup.txt` last named.
    strays: tuple[str, ...] = ()  # The person's own folders in `projects/` that they have been told of.
    held: tuple[str, ...] = ()  # The first release kept these here, and not in the base.


class Brain:
    """The Brain at a place, given as `config.toml` has it."""

    def __init__(self, device: Device, place: str) -> None:
        self.device, self.place = device, place
        self.path = device.layout.expand(place)
        self.vault = Vault(self.path)
        self.state = device.state_file(os.path.join("brain", "state"), BrainState)

    def locate(self, path: str) -> str:
        """Where a path inside the Brain is on disk."""
        return os.path.join(self.path, *path.split("/")) if path else self.path

    def read(self, name: str) -> bytes:
        """One of memsync's own files at the top, over which anything may have been saved. Empty if it is missing."""
        path = self.locate(name)
        if os.path.exists(path) and (not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES):
            cause = f"{name} is not a file of {MAX_FILE_BYTES >> 20} MB or less"
            raise self.refusal(cause, f"Move that file away, then run `memsync brain {quote(self.place)}`.")
        return self.device.disk.read(path) or b""

    def shown(self, path: str) -> str:
        """A path inside the Brain, as a person would type it."""
        return self.device.layout.shorten(self.locate(path))

    @property
    def global_pair(self) -> Pair:
        """`global/`, which syncs both ways and is not adapted."""
        inside = self.device.layout.in_store(GLOBAL)
        return Pair(GLOBAL, self.locate(GLOBAL), inside, Outward.MERGE, VaultView())

    @property
    def is_two_way(self) -> bool:
        """Whether edits in `projects/` are to go back."""
        return self.device.config.brain_two_way

    def two_way_pair(self, name: str, folder: str) -> Pair:
        """A project's folder, whose edits go back. Its base is void for any other project that gets the name."""
        path, inside = join(PROJECTS, name), self.device.layout.in_store(folder)
        view = TwoWayView(self.device, folder, self.vault)
        return Pair(f"brain/{folder}/two-way", self.locate(path), inside, Outward.MERGE, view)

    def one_way_pair(self, name: str, folder: str = ROOT) -> Pair:
        """A project's mirror under its name, given its folder in the store if it still has one."""
        path, inside = join(PROJECTS, name), self.device.layout.in_store(folder)
        view = ObsidianView(self.device, folder, self.vault)
        return Pair(f"brain/{path}", self.locate(path), inside, Outward.REPLACE, view)

    @property
    def front_pair(self) -> Pair:
        """The files at the top, which sum up the whole store."""
        inside = self.device.layout.store
        return Pair("brain", self.path, inside, Outward.REPLACE, VaultView(), Kind(deep=False))

    def refusal(self, cause: str, remedy: str) -> BrainError:
        """Why the Brain cannot be used."""
        return BrainError("brain", f"Brain {self.place}", cause, remedy)

    def failure(self, error: OSError) -> BrainError:
        """A disk's error as the Brain's."""
        return self.refusal(describe(error), "Put that right, then run `memsync brain`.")

    def check(self) -> None:
        """Raise unless this device may read and write the Brain."""
        self._check_place()
        if not self.marker.device:
            cause = f"it is not there, or has no {MARKER}, so nothing in it was read or written"
            raise self.refusal(cause, f"Mount its drive, or run `memsync brain {quote(self.place)}` to make it anew.")
        self._check_not_taken()

    def check_claim(self, *, take_over: bool) -> None:
        """Raise unless this device may become the one that writes the Brain."""
        self._check_place()
        if take_over:
            return
        if self.marker.device:
            self._check_not_taken()
        elif os.path.exists(self.locate(f".{MARKER}.icloud")):
            raise self.refusal(f"its {MARKER} is not downloaded from the cloud drive", "Download the folder first.")

    def _check_place(self) -> None:
        device = self.device
        if not os.path.isabs(self.path):
            raise self.refusal("it is not a full path", "Set it with `memsync brain DIR`.")
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise self.refusal("it is a file", "Give `memsync brain` a folder.")
        others = {device.layout.store: "the store", device.layout.root: "memsync's own folder"}
        others |= {os.path.realpath(folder): "Claude Code's own folder" for folder in device.claude_dirs}
        others |= {layout.root: f"the {name} store" for name, layout in other_stores(device.layout).items()}
        for name, config in other_configs(device.layout).items():
            if config.brain:
                others[os.path.realpath(device.layout.expand(config.brain))] = f"the Brain of the {name} store"
        for part in ("", GLOBAL, PROJECTS):  # Any of them can be a symlink.
            ours = fold(os.path.realpath(self.locate(part)))
            for other, what in others.items():
                if (inside := is_within(ours, fold(other))) or is_within(fold(other), ours):
                    cause = f"it is {'inside' if inside else 'around'} {what}, {device.layout.shorten(other)}"
                    raise self.refusal(cause, "Give `memsync brain` a folder of its own, such as one in your vault.")

    @property
    def marker(self) -> Marker:
        """The marker as it is now; an empty one if there is none."""
        return state.parse(self.read(MARKER), Marker)

    @property
    def is_claimed(self) -> bool:
        """Whether the bases in `local/` are of this Brain."""
        marker = self.marker
        return marker.device == self.device.id and self.state.value.claim == (self.place, marker.claim)

    def mark(self) -> tuple[str, str]:
        """Write a new marker. Returns the claim to record once the bases fit it."""
        marker = Marker(self.device.id, self.device.machine.name, self._machine(), os.urandom(6).hex())
        self.device.disk.write(self.locate(MARKER), state.dump(marker))
        return self.place, marker.claim

    def _check_not_taken(self) -> None:
        marker = self.marker
        if marker.device != self.device.id and not self._was_ours(marker):
            cause = f"another device, {marker.name[:80]!r}, writes it, so nothing in it was read or written"
            command = f"memsync brain {quote(self.place)} --take-over"
            raise self.refusal(cause, f"Choose another folder, or run `{command}` to write it from here.")

    def _was_ours(self, marker: Marker) -> bool:
        """Whether the marker is this machine's, from before it lost `local/` and got a new id.

        A twin of this machine looks the same, so an id does this only once and the two never take turns.
        """
        is_new = self.state.value.device != self.device.id
        return is_new and self.device.config.brain == self.place and marker.machine == self._machine()

    def _machine(self) -> str:
        identity = f"{self.device.machine.name}\0{self.device.layout.root}"
        return hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:16]
