"""What a conversation must be told because of the store that its project is in, or is kept out of."""

import os

from memsync.checkouts.roots import project_of
from memsync.device.device import Device
from memsync.device.names import DEFAULT, root_of
from memsync.disk import atomic
from memsync.projects.placement import Why
from memsync.projects.places import Placer
from memsync.store.repository import Store
from memsync.wording import quote

# Claude Code shows the model only a preview of more than 10,000 characters, and a round may have more to say.
_MAX_INDEX = 6000


def briefing(device: Device, store: Store, directory: str) -> str:
    """A named store's global notes for one of its projects; for a project that is kept out, where not to write."""
    layout, placer = device.layout, Placer(device, store, hurried=True)
    scope, place = placer.scope, placer.place(project_of(os.path.realpath(directory)))
    is_ours = place.exclusion is None or place.exclusion.why is Why.UNKNOWN
    folder = layout.shorten(layout.in_store("global"))
    if scope.name in (DEFAULT, None):
        return "" if is_ours else _keep_out(folder)
    if not is_ours:
        return ""
    index = (atomic.read(layout.in_store("global/MEMORY.md")) or b"").decode("utf-8-sig", errors="replace").strip()
    default = layout.shorten(os.path.realpath(os.path.join(root_of(layout.home, DEFAULT), "store", "global")))
    parts = [
        f"This project's memory is in memsync's store `{scope.name}`, whose global memory is in `{folder}/`. "
        "Save a fact there when it holds in every project of that store. Write one fact to a file, with the same "
        "frontmatter as any other memory, and never save a secret. memsync adds it to the index. "
        f"`memsync --store {quote(scope.name)} search WORDS` searches that store.",
        _keep_out(default),
        f"The index of `{folder}/` follows. Its links are relative to that folder." if index else "",
        index[:_MAX_INDEX],
        f"The rest is in `{folder}/MEMORY.md`." if index[_MAX_INDEX:] else "",
    ]
    return "\n\n".join(filter(None, parts))


def _keep_out(folder: str) -> str:
    return (
        f"The user keeps this project apart from their other memory. Never save anything about it in `{folder}/`, "
        "which is sent elsewhere: not its name, its people or its code. Keep such facts in the project's own memory."
    )
