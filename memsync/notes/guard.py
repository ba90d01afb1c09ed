"""Pure: which of a folder's changes may be committed, and which are held."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from memsync.notes.blob import INDEX_FILES, Blob, Files, differing, is_note
from memsync.notes.header import split_note
from memsync.notes.secrets import Secret, find_secrets

MANY_NOTES = 5
_EMPTY = Blob.of(b"")


class Staging(NamedTuple):
    """The changes to commit, by path; the files held for a secret; and the deletions held."""

    changes: dict[str, Blob | None]
    secrets: dict[str, list[Secret]]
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


def gained_secrets(path: str, blob: Blob, committed: Iterable[tuple[str, Blob]]) -> list[Secret]:
    """The secrets in a file or its name that are not already among the committed files."""
    found = find_secrets(blob.data) + find_secrets(path.encode(errors="replace"))
    for name, old in committed if found else ():
        text = old.data.replace(b"\0", b"") if found else b""
        found = [secret for secret in found if secret.text not in text and secret.text not in name.encode()]
    return found


def _lives_on(old: Blob, new_lines: set[bytes]) -> bool:
    lines = [line for line in split_note(old.data)[1].splitlines() if line.strip()]
    return sum(line in new_lines for line in lines) * 2 > len(lines)


def stage(
    committed: Files,
    disk: Files,
    *,
    unknown: Callable[[str], object],
    held_before: Collection[str] = (),
    allow_deletes: bool = False,
    allowed: Callable[[str], Collection[str]] = lambda path: (),
    is_too_much: Callable[[Files, Files], bool] = is_mass_deletion,
) -> Staging:
    """Decide. An `unknown` path counts as unchanged. `allowed` gives the digests of the secrets that a file may gain.

    Deletions that were `held_before` stay held, or one new note would release a wiped folder's.
    """
    disk = {
        **{path: blob for path, blob in disk.items() if not unknown(path)},
        **{path: blob for path, blob in committed.items() if unknown(path)},
    }
    changes = {path: disk.get(path) for path in differing(committed, disk)}
    vanished = vanished_files(committed, disk) if changes and not allow_deletes else []
    if vanished and (is_too_much(committed, disk) or not set(held_before).isdisjoint(vanished)):
        changes = {p: blob for p, blob in changes.items() if p not in INDEX_FILES and p not in vanished}
    else:
        vanished = []
    secrets = {}
    for path, blob in changes.items():
        found = gained_secrets(path, blob, committed.items()) if blob else []
        if {secret.digest for secret in found}.difference(allowed(path)):
            secrets[path] = found
    # A note that was renamed as it gained a secret waits under its old name too.
    held_lines = {line for path in secrets.keys() - committed.keys() for line in disk[path].data.splitlines()}
    renamed = [p for p, blob in changes.items() if held_lines and blob is None and _lives_on(committed[p], held_lines)]
    kept = [path for path in (*vanished, *secrets, *renamed) if path in committed]

    def waits(path: str) -> bool:
        """A file that replaces a held folder, or the reverse, must wait with it."""
        return path in secrets or any(f"{path}/".startswith(f"{k}/") or k.startswith(f"{path}/") for k in kept)

    return Staging({path: blob for path, blob in changes.items() if not waits(path)}, secrets, vanished)
