"""The store's own files: `memsync.json` and `meta/`."""

from collections.abc import Mapping

from memsync.errors import MemsyncError
from memsync.keys.meta import Meta, Record, Records, dump_record, parse_record
from memsync.notes.blob import Blob, Files, overlay
from memsync.store.objects import BLOB
from memsync.store.trees import FILE_MODE, META, ROOT, Contents, Entry, Place, Snapshot, Trees

# A store stays in the first format until it is encrypted or has a rule. In the third, a field says if it is encrypted.
FORMAT, ENCRYPTED_FORMAT, RULES_FORMAT = 1, 2, 3
# A device's key, in `local/`, and the message of each commit on an encrypted remote.
KEY_FILE, OUTER_MESSAGE = "key", "(full|next) [0-9a-f]{64}\n"
MARKER = "memsync.json"
ATTRIBUTES_NAME, ATTRIBUTES = ".gitattributes", b"* -text\n*.md merge=union\n"
# What a forge puts in a new repository.
_FORGE_FILES = (
    "readme",
    "license",
    "licence",
    "copying",
    "unlicense",
    ".gitignore",
    ".gitattributes",
    ".gitlab-ci",
)


def format_of(marker: Record | None) -> float:
    """The format that a `memsync.json` states."""
    number = (marker or {}).get("format")
    return number if isinstance(number, int | float) else FORMAT


def says_encrypted(marker: Record | None) -> bool:
    """Whether a `memsync.json` is that of a store which is sent only as ciphertext."""
    return format_of(marker) == ENCRYPTED_FORMAT or (marker or {}).get("encrypted") is True


def raised(marker: Record, number: float, *, encrypted: bool = False) -> Record:
    """A `memsync.json` in at least some format. One that says it is encrypted goes on saying so."""
    number = max(format_of(marker), number)
    needs_field = number > ENCRYPTED_FORMAT and (encrypted or says_encrypted(marker))
    return {**marker, "format": number, **({"encrypted": True} if needs_field else {})}


def check_format(marker: Record, where: str) -> None:
    """Refuse a store that a later release has changed."""
    if format_of(marker) > RULES_FORMAT:
        cause = f"it is in format {format_of(marker)}, and this release knows formats up to {RULES_FORMAT}"
        raise MemsyncError("newer-format", where, cause, "Please upgrade memsync, then run `memsync sync`.")


def read_marker(trees: Trees, snapshot: Snapshot) -> Record | None:
    """A snapshot's `memsync.json`, if it has one."""
    blob = trees.files(snapshot, ROOT).get(MARKER)
    return (parse_record(blob.data) or {}) if blob else None


def epoch_of(marker: Record | None) -> int:
    """How many times history has been forgotten."""
    epoch = (marker or {}).get("epoch")
    return epoch if isinstance(epoch, int) else 0


def with_marker(trees: Trees, snapshot: Snapshot, marker: Record) -> Snapshot:
    """A snapshot with this `memsync.json`, and our `.gitattributes`."""
    files, odd = trees.contents(snapshot, ROOT)
    attributes: dict[Place, Entry] = {(ATTRIBUTES_NAME,): (FILE_MODE, trees.objects.add(BLOB, ATTRIBUTES))}
    marked = {**files, MARKER: Blob.of(dump_record({"format": FORMAT, "epoch": 0, **marker}))}
    return trees.with_contents(snapshot, {ROOT: Contents(marked, {**odd, **attributes})})


def is_new_repository(snapshot: Snapshot, *, made_by_a_forge: bool = False) -> bool:
    """Whether a snapshot holds only what a new repository starts with.

    A store that has been sent before asks for more: that it was `made_by_a_forge`, whose README is markdown.
    """
    names = [place[0].lower() for place in snapshot.rest]
    is_by_hand = made_by_a_forge and any(name.startswith("readme") and name != "readme.md" for name in names)
    return not (snapshot.folders or is_by_hand) and all(name.startswith(_FORGE_FILES) for name in names)


def read_records(files: Files) -> Records:
    """The records among the files of `meta/`. A rule that cannot be read is there, and empty."""
    parsed = ((path, parse_record(blob.data)) for path, blob in files.items() if path.endswith(".json"))
    return {path: record or {} for path, record in parsed if record is not None or path.startswith("rules/")}


def read_links(trees: Trees, snapshot: Snapshot) -> Meta:
    """A snapshot's links alone, which spares reading a record for every project."""
    files = trees.files(snapshot, META)
    return Meta(read_records({path: blob for path, blob in files.items() if path.startswith("links/")}))


def with_records(trees: Trees, snapshot: Snapshot, records: Mapping[str, Record | None]) -> Snapshot:
    """A snapshot with some records of `meta/` written, and those that map to None removed."""
    if not records:
        return snapshot
    written = {path: None if record is None else Blob.of(dump_record(record)) for path, record in records.items()}
    return trees.with_files(snapshot, {META: overlay(trees.files(snapshot, META), written)})
