"""How the store's folders look in a vault, where cloud drives and plugins write too."""

import marshal
import os
import posixpath
import re
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from memsync.brain.edits import take_back
from memsync.brain.links import Linker, Targets
from memsync.brain.pages import Page, plan_pages
from memsync.device.device import Device
from memsync.keys.names import fold
from memsync.notes.blob import Blob, Files, differing, overlay
from memsync.notes.header import field, split_note
from memsync.notes.renames import find_renames
from memsync.pairs.pair import View
from memsync.store.trees import PROJECTS, join

MARKER = ".memsync-brain.json"
ADAPTATION = 3  # Raise it when notes are adapted differently, so that nothing cached is used.
_SHELVES = 64
# What Syncthing, Dropbox, Nextcloud, Obsidian Sync, Seafile, pCloud, Proton, Synology and Resilio put in a name.
_SAYS_CONFLICT = (
    r"(?i)\.sync-conflict-\d{8}|_conflict-\d{8}"
    r"|[(\[][^()]*(?:conflicted|edit conflict|sfconflict|konflikt|conflit|conflicto)[^()]*[)\]]"
    r"|_\d{4}_\w*conflict\.|\.conflict\d*\."
)
# Others add words of any language, a number or the machine's name. A person may too, so the text must agree.
_BEFORE_AN_ADDITION = r"[ .(\[_-]"


class Vault:
    """The person's own pages, around the Brain. They are listed only once a link names nothing in its project."""

    def __init__(self, brain: str) -> None:
        self._brain = Path(brain)

    def has(self, target: str) -> bool:
        """Whether a wikilink's target is a file of the vault, outside the projects of any Brain."""
        return fold(target).removesuffix(".md").lstrip("/") in self._names

    @cached_property
    def _names(self) -> set[str]:
        """Obsidian takes any ending of a file's path."""
        around = (self._brain, *self._brain.parents)
        top, names = next((each for each in around if os.path.isdir(each / ".obsidian")), self._brain), set[str]()
        for folder, folders, files in os.walk(top):
            is_brain = MARKER in files
            folders[:] = [name for name in folders if not (name.startswith(".") or (is_brain and name == PROJECTS))]
            parts = Path(folder).relative_to(top).parts
            starts = ["".join(f"{part}/" for part in parts[cut:]) for cut in range(len(parts) + 1)]
            names.update(fold(start + name).removesuffix(".md") for name in files for start in starts)
        return names


class VaultView(View):
    """Files as they are. A drive's conflict copy is no note, and what a plugin stamps on a header is no edit."""

    def is_unedited(self, shown: Blob, found: Blob) -> bool:
        is_described_alike = field(shown.data, "description") in (None, field(found.data, "description"))
        return is_described_alike and _body(shown) == _body(found)

    def strays(self, base: Files, outside: Files) -> dict[str, str]:
        copies = (path for path in outside.keys() - base.keys() if _is_conflict_copy(path, outside))
        return dict.fromkeys(copies, "it is a cloud drive's conflict copy")


def _body(note: Blob) -> list[bytes]:
    text = note.data
    for _ in range(2):  # A plugin may put its header above the note's.
        text = split_note(text.lstrip())[1]
    return text.strip().splitlines()


def _is_conflict_copy(path: str, files: Files) -> bool:
    if re.search(_SAYS_CONFLICT, path):
        return True
    stem, extension = posixpath.splitext(path)
    originals = (stem[: cut.start()] + extension for cut in re.finditer(_BEFORE_AN_ADDITION, stem))
    return any(_is_a_version(files[path], files[name]) for name in originals if name in files)


def _is_a_version(copy: Blob, original: Blob) -> bool:
    if name := field(original.data, "name"):
        return name == field(copy.data, "name")
    lines, theirs = ({line for line in blob.data.splitlines() if line.strip()} for blob in (copy, original))
    return len(lines & theirs) * 2 >= len(lines) > 0


class ObsidianView(VaultView):
    """One folder's notes, with flat properties and links that Obsidian can follow."""

    def __init__(self, device: Device, folder: str, vault: Vault) -> None:
        self._device, self._folder, self._vault = device, folder, vault

    def show(self, inside: Files) -> Files:
        return self._adapt(inside)[1]

    def pages(self, inside: Files) -> dict[str, Page]:
        """What the front page needs to know of each file."""
        return self._adapt(inside)[0]

    @property
    def _shelf(self) -> str:
        """The cache's section for the folder's pages. There are many, so that a round loads few pages."""
        return f"brain-{ADAPTATION}-{zlib.crc32(self._folder.encode()) % _SHELVES}"

    def _age(self, path: str) -> float:
        with suppress(OSError):
            return os.stat(self._device.layout.in_store(join(self._folder, path))).st_mtime
        return self._device.now()

    def _adapt(self, inside: Files) -> tuple[dict[str, Page], dict[str, Blob]]:
        packed = self._device.cache.get(self._shelf, self._folder)
        known = {path: Page._make(page) for path, page in marshal.loads(packed).items()} if packed else {}
        pages, files = plan_pages(inside, known, self._age, self._vault.has)
        if pages != known:
            packed = marshal.dumps({path: tuple(page) for path, page in pages.items()})
            self._device.cache.put(self._shelf, self._folder, packed)
        return pages, files


class TwoWayView(ObsidianView):
    """The same pages, whose edits go back to the notes."""

    translates = True

    def take_change(self, inside: Files, before: Files, after: Files) -> tuple[Files, Files]:
        """Only the pages that changed are translated, so no other note can change, whatever `show` did to it."""
        if not (paths := differing(before, after)):
            return {}, {}
        pages, shown = self._adapt(inside)
        targets = Targets({path: page.name for path, page in pages.items()}, self._vault.has)
        # A page may have been renamed here, or its note in the store.
        gone = [(path, before[path]) for path in paths if path in inside and path not in after]
        sources = {new: old for old, new in find_renames(gone, {p: after[p] for p in paths if p not in before}).items()}
        moved = [(path, before[path]) for path in paths if path in before and path not in inside]
        sources |= find_renames(moved, {path: blob for path, blob in shown.items() if path not in before})

        def note(path: str, page: Blob | None) -> Blob | None:
            source = path if path in inside else sources.get(path)
            if page is None or source is None:
                return page
            if page == shown[source]:
                return inside[source]
            return Blob.of(take_back(source, inside[source].data, page.data, Linker(source, targets)), page.mtime)

        # The other notes are on both sides, so that a merge of the index knows of them.
        others = {path: blob for path, blob in inside.items() if path in before}
        old, new = (overlay(others, {path: note(path, side.get(path)) for path in paths}) for side in (before, after))
        return old, new
