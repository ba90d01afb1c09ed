"""A fetched pack. It joins the store only once it is known to be whole, and to hold all that its head needs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import chain, islice
from tempfile import SpooledTemporaryFile

from memsync.disk import atomic
from memsync.errors import DamagedError
from memsync.store import loose, packs
from memsync.store.commits import Commits
from memsync.store.objects import BLOB, Objects
from memsync.store.remote.failures import Fault
from memsync.store.remote.interface import Tip
from memsync.store.remote.server import Server
from memsync.store.sharing import PRIVATE

# Commits to offer beyond those known, in case the remote was rewound.
_RECENT = 16
_IN_MEMORY = 4 << 20


def fetch(server: Server, commits: Commits, known: Collection[str], *, keep: bool, ref: str) -> Tip:
    """Bring in the head of `ref`, or else of the default branch. Without `keep` nothing is written."""
    objects = commits.objects

    def is_wanted(head: str) -> bool:
        return head not in known and not objects.find(head)

    def write(data: bytes) -> int:
        with objects.blamed():
            return pack.write(data)

    if keep:
        atomic.make_folder(objects.folder)
    recent = (commit.id for id in known for commit in islice(commits.walk(id), _RECENT))
    with SpooledTemporaryFile(_IN_MEMORY, prefix=loose.TEMPORARY, dir=objects.folder) if keep else BytesIO() as pack:
        tip = server.fetch(is_wanted, dict.fromkeys((*known, *recent)), write, ref)
        if tip.head and is_wanted(tip.head):
            pack.seek(0)
            _receive(objects, iter(lambda: pack.read(1 << 20), b""), tip.head, known, keep=keep)
    return tip


def _receive(objects: Objects, chunks: Iterable[bytes], head: str, known: Collection[str], *, keep: bool) -> None:
    with _landed(objects, chunks, keep) as source:
        index, bases = _index(objects, source, known)
        with closing(packs.Pack(index, source)) as pack:
            if bases:  # A thin pack, whose deltas refer to objects of ours. In the store each must stand alone.
                whole = packs.encode(len(bases) + len(pack.ids()), chain(objects.records(bases), pack.records()))
                _receive(objects, whole, head, known, keep=keep)
                return
            _check(objects, pack, head, known)
        if isinstance(source, str):
            packs.install(objects.folder, source, index, PRIVATE)
        else:
            objects.visiting.append(pack)


@contextmanager
def _landed(objects: Objects, chunks: Iterable[bytes], keep: bool) -> Iterator[str | bytes]:
    if keep:
        with objects.writing(), atomic.staged(loose.temporary_in(objects.folder), chunks) as temporary:
            yield temporary
    else:
        yield b"".join(chunks)


def _check(objects: Objects, pack: packs.Pack, head: str, known: Collection[str]) -> None:
    objects.visiting.append(pack)
    try:
        for id, kind in Commits(objects).objects_since(head, known).items():
            if kind == BLOB and bytes.fromhex(id) not in pack:
                objects.read(id)
    except DamagedError as error:
        Commits(objects).verify(*known)  # A gap in what the store claimed to have is the store's to repair.
        remedy = "If it is a shallow or damaged repository, replace it with an empty one; then run `memsync sync`."
        raise Fault("remote-damaged", f"what it sent is incomplete: {error.problem.cause}", remedy) from None
    finally:
        objects.visiting.remove(pack)


def _index(objects: Objects, source: str | bytes, known: Collection[str]) -> tuple[bytes, dict[str, int]]:
    """The index, with every id computed from the bytes that arrived, and the bases that the pack lacks."""
    bases: dict[str, int] = {}

    def base(raw_id: bytes) -> tuple[int, list[bytes]]:
        if (found := objects.find(raw_id.hex())) is None:
            raise KeyError(raw_id)
        bases[raw_id.hex()] = found[0]
        return found[0], [found[1]]

    try:
        with loose.reading():
            data = packs.open_data(source)
        with data, loose.reading():
            data.check()
            entries = [(bytes(id), at, crc or 0) for id, at, crc in data.iterentries(resolve_ext_ref=base)]
            checksum = data.get_stored_checksum()
    except loose.TornError as error:
        Commits(objects).verify(*known)
        raise Fault("remote-error", "what it sent is cut short", passing=True) from error
    for id, _, _ in entries:
        bases.pop(id.hex(), None)
    return packs.index_of(entries, checksum), bases
