"""A fetched pack. It joins the store only once it is known to be whole, and to hold all that its head needs."""

import io
import os
from collections.abc import Callable, Collection, Iterable
from typing import BinaryIO

from dulwich.object_format import SHA1
from dulwich.pack import PackData

from memsync.disk import atomic
from memsync.errors import DamagedError
from memsync.store import packs
from memsync.store.commits import Commits
from memsync.store.failures import Fault
from memsync.store.objects import BLOB, Objects
from memsync.store.sharing import PRIVATE


def receive(objects: Objects, chunks: Iterable[bytes], head: str, known: Collection[str], *, keep: bool) -> None:
    """Take in a pack as it arrives. Without `keep` nothing is written."""
    if not keep:
        data = b"".join(chunks)
        objects.visiting.append(_checked(objects, lambda: io.BytesIO(data), head, known)[0])
        return
    with objects.writing(), atomic.staged(packs.temporary_in(objects.folder), chunks) as temporary:
        index = _checked(objects, lambda: open(temporary, "rb"), head, known)[1]  # noqa: SIM115
        packs.install(objects.folder, temporary, index, PRIVATE)


def _checked(
    objects: Objects, opener: Callable[[], BinaryIO], head: str, known: Collection[str]
) -> tuple[packs.Pack, bytes]:
    index = _index(opener)
    pack = packs.Pack(index, opener)
    objects.visiting.append(pack)
    try:
        for id, kind in Commits(objects).objects_since(head, known).items():
            if kind == BLOB and pack.locate(bytes.fromhex(id)) is None:
                objects.read(id)
    except DamagedError as error:
        # The gap may be in what the store claimed to have. Then this raises, and the store is repaired.
        for commit in known:
            for id, kind in Commits(objects).objects_since(commit, []).items():
                objects.read(id, kind)
        remedy = "If it is a shallow or damaged repository, replace it with an empty one; then run `memsync sync`."
        raise Fault("remote-damaged", f"what it sent is incomplete: {error.problem.cause}", remedy) from None
    finally:
        objects.visiting.remove(pack)
        pack.close()
    return pack, index


def _index(opener: Callable[[], BinaryIO]) -> bytes:
    """Every id is computed from the bytes that arrived."""
    with opener() as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        try:
            with PackData("fetched", SHA1, file=file, size=size) as data:
                data.check()
                entries = [(bytes(id), offset, crc or 0) for id, offset, crc in data.iterentries()]
                return packs.index_of(entries, data.get_stored_checksum())
        except OSError:
            raise
        except Exception as error:  # What dulwich raises for a torn pack depends on where it was torn.
            raise Fault("remote-error", "what it sent is not a whole pack", passing=True) from error
