"""Pure: which of a folder's changes may be committed, and which are held."""

from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from memsync.notes.blob import INDEX_FILES, Blob, Files, differing, is_note

if TYPE_CHECKING:
    from memsync.notes.secrets import Secret

MANY_NOTES = 5
_EMPTY = Blob.of(b"")


class Staging(NamedTuple):
    """The changes to commit, by path; the files held for a secret; and the deletions held."""

    changes: dict[str, Blob | None]
    secrets: dict[str, "Secret"]
    vanished: list[str]


def _present(files: Files) -> dict[str, Blob]:
    return {path: blob for path, blob in files.items() if blob != _EMPTY}


def vanished_files(before: Files, after: Files) -> list[str]:
    """The files that are gone or cut to zero bytes. One that was only renamed has not vanished."""
    present = _present(after)
    arrived = {blob for path, blob in present.items() if path not in before}
    return sorted(path for path, blob in _present(before).items() if path not in present and blob not in arrived)


def is_mass_deletion(before: Files, after: Files) -> bool:
    """Whether a folder has no note left, or five or more and over half of its notes vanished."""
    vanished = vanished_files(before, after)
    notes, total = sum(map(is_note, vanished)), sum(map(is_note, _present(before)))
    if not total:  # An index can be all that a project has.
        return bool(vanished) and not _present(after)
    return bool(notes) and (not any(map(is_note, _present(after))) or (notes >= MANY_NOTES and notes * 2 > total))


def gained_secret(path: str, blob: Blob, committed: Iterable[tuple[str, Blob]]) -> "Secret | None":
    """The first secret in a file or its name that is not already among the committed files."""
    from memsync.notes.secrets import find_secrets

    found = find_secrets(blob.data) + find_secrets(path.encode(errors="replace"))
    for name, old in committed if found else ():
        found = [secret for secret in found if secret.text not in old.data and secret.text not in name.encode()]
    return found[0] if found else None


def stage(
    committed: Files,
    disk: Files,
    *,
    unknown: Callable[[str], object],
    held_before: Collection[str] = (),
    allow_deletes: bool = False,
    allowed: Collection[str] = (),
) -> Staging:
    """Decide. An `unknown` path counts as unchanged.

    Deletions that were `held_before` stay held, or one new note would release a wiped folder's.
    """
    disk = {
        **{path: blob for path, blob in disk.items() if not unknown(path)},
        **{path: blob for path, blob in committed.items() if unknown(path)},
    }
    changes = {path: disk.get(path) for path in differing(committed, disk)}
    vanished = vanished_files(committed, disk) if changes and not allow_deletes else []
    if vanished and (is_mass_deletion(committed, disk) or not set(held_before).isdisjoint(vanished)):
        changes = {p: blob for p, blob in changes.items() if p not in INDEX_FILES and p not in vanished}
    else:
        vanished = []
    secrets = {}
    for path, blob in changes.items():
        if blob and path not in allowed and (secret := gained_secret(path, blob, committed.items())):
            secrets[path] = secret
    # A file that a held folder has replaced, or the reverse, must wait with it.
    kept = [path for path in committed if path in vanished or path in secrets]
    for path in list(changes) if kept else ():
        if path in secrets or any(path.startswith(f"{k}/") or k.startswith(f"{path}/") for k in kept):
            del changes[path]
    return Staging({path: blob for path, blob in changes.items() if path not in secrets}, secrets, vanished)
