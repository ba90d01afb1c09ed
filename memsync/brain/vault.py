"""The person's own pages, in the vault around the Brain."""

import os
from functools import cached_property
from pathlib import Path

from memsync.keys.names import fold
from memsync.store.trees import PROJECTS

MARKER = ".memsync-brain.json"


class Vault:
    """It is listed only once a link that names nothing in its project asks for it."""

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
