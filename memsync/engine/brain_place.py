"""Where the Brain is, and whether this device is the one that writes it."""

import hashlib
import os
from typing import Any

from memsync.config import is_within
from memsync.disk import atomic, state
from memsync.engine.bases import Base
from memsync.engine.findings import quote
from memsync.engine.session import Session
from memsync.errors import MemsyncError, describe
from memsync.keys.names import fold
from memsync.store.trees import GLOBAL, PROJECTS

MARKER = ".memsync-brain.json"


class Brain:
    """The Brain at a place, given as `config.toml` has it."""

    def __init__(self, session: Session, place: str) -> None:
        self.session, self.place = session, place
        self.path = session.layout.expand(place)
        self.records = os.path.join(session.layout.local, "brain")
        self.state = session.local(os.path.join("brain", "state"))
        self.base = Base(session, self.locate(GLOBAL), GLOBAL)

    def locate(self, path: str) -> str:
        """Where a path inside the Brain is on disk."""
        return os.path.join(self.path, *path.split("/")) if path else self.path

    def shown(self, path: str) -> str:
        """A path inside the Brain, as a person would type it."""
        return self.session.layout.shorten(self.locate(path))

    def refusal(self, cause: str, remedy: str) -> MemsyncError:
        """Why the Brain cannot be used."""
        return MemsyncError("brain", f"Brain {self.place}", cause, remedy)

    def failure(self, error: OSError) -> MemsyncError:
        """A disk's error as the Brain's."""
        return self.refusal(describe(error), "Put that right, then run `memsync brain`.")

    def check(self) -> bool:
        """Raise unless this device may read and write the Brain. Returns whether it can do so yet.

        It picks up where local state was lost, but only history says which files are memsync's.
        """
        self._check_place()
        marker = self._marker()
        if not marker:
            cause = f"it is not there, or has no {MARKER}, so nothing in it was read or written"
            raise self.refusal(cause, f"Mount its drive, or run `memsync brain {quote(self.place)}` to make it anew.")
        if not (self._is_ours(marker) or self._was_ours(marker)):
            raise self._taken(marker)
        if not self._is_known(marker):
            state = self.session.store.state
            if self.session.config.remote and state.get("recovered") and not state.get("tip"):
                return False
            self._take(marker)
        return True

    def check_claim(self, *, take_over: bool) -> None:
        """Raise unless this device may become the one that writes the Brain."""
        self._check_place()
        marker = self._marker()
        if marker and not (take_over or self._is_ours(marker) or self._was_ours(marker)):
            raise self._taken(marker)
        if not (marker or take_over) and os.path.exists(self.locate(f".{MARKER}.icloud")):
            raise self.refusal(f"its {MARKER} is not downloaded from the cloud drive", "Download the folder first.")

    def claim(self, *, take_over: bool) -> None:
        """Make this device the one that writes the Brain, creating it if need be."""
        self.check_claim(take_over=take_over)
        if not self._is_known(marker := self._marker()):
            self._take(marker)

    def _check_place(self) -> None:
        session = self.session
        if not os.path.isabs(self.path):
            raise self.refusal("it is not a full path", "Set it with `memsync brain DIR`.")
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise self.refusal("it is a file", "Give `memsync brain` a folder.")
        others = {session.layout.store: "the store", session.layout.root: "memsync's own folder"}
        others |= {os.path.realpath(folder): "Claude Code's own folder" for folder in session.claude_dirs}
        for part in ("", GLOBAL, PROJECTS):  # Any of them can be a symlink.
            ours = fold(os.path.realpath(self.locate(part)))
            for other, what in others.items():
                if (inside := is_within(ours, fold(other))) or is_within(fold(other), ours):
                    cause = f"it is {'inside' if inside else 'around'} {what}, {session.layout.shorten(other)}"
                    raise self.refusal(cause, "Give `memsync brain` a folder of its own, such as one in your vault.")

    def _marker(self) -> dict[str, Any]:
        return state.load(self.locate(MARKER))

    def _is_ours(self, marker: dict[str, Any]) -> bool:
        return marker.get("device") == self.session.device

    def _is_known(self, marker: dict[str, Any]) -> bool:
        """Whether the records in `local/` are of this Brain."""
        return self._is_ours(marker) and self.state.get("claim") == [self.place, marker.get("claim")]

    def _was_ours(self, marker: dict[str, Any]) -> bool:
        """Whether the marker is this machine's, from before it lost `local/` and got a new id.

        A twin of this machine looks the same, so an id does this only once and the two never take turns.
        """
        session = self.session
        is_new = self.state.get("device") != session.device
        return is_new and session.config.brain == self.place and marker.get("machine") == self._machine()

    def _machine(self) -> str:
        identity = f"{self.session.machine.name}\0{self.session.layout.root}"
        return hashlib.sha256(identity.encode(errors="surrogatepass")).hexdigest()[:16]

    def _taken(self, marker: dict[str, Any]) -> MemsyncError:
        cause = f"another device, {str(marker.get('name'))[:80]!r}, writes it, so nothing in it was read or written"
        command = f"memsync brain {quote(self.place)} --take-over"
        return self.refusal(cause, f"Choose another folder, or run `{command}` to write it from here.")

    def _take(self, marker: dict[str, Any]) -> None:
        """Killed at any point, the marker and the records disagree, and the next run comes here again."""
        from memsync.engine.mirror import inherit

        session, claim = self.session, os.urandom(6).hex()
        if not session.writable:
            return
        ours = {"device": session.device, "name": session.machine.name, "machine": self._machine(), "claim": claim}
        state.save(self.locate(MARKER), ours)
        self.base.forget()
        for name in set(atomic.names_in(self.records)) - {"state.json"}:
            atomic.remove(os.path.join(self.records, name))
        inherit(self, was_brain=bool(marker) and not self._is_ours(marker))
        self.state.set(claim=[self.place, claim], device=session.device, held=None)

    @property
    def is_claimed(self) -> bool:
        """Whether the records in `local/` can be trusted, which in a dry run they may not be."""
        return self._is_known(self._marker())
