"""All that the rest of memsync may do with a base."""

from collections.abc import Iterable

from memsync.device.device import Device
from memsync.notes.blob import Files
from memsync.pairs.base import BaseFile
from memsync.pairs.finding import Lost, closest_base, find_bases, folder_in_store, sent_history, versions_in
from memsync.pairs.outside import read_outside, scan_outside
from memsync.pairs.pair import Pair
from memsync.pairs.plan import Base, with_held_put_back
from memsync.store.trees import is_below, join


def _outside(device: Device, pair: Pair) -> Files:
    return read_outside(pair, scan_outside(device, pair)).files


def base_of(device: Device, pair: Pair, outside: Files | None = None) -> Base:
    """What a pair's folders last had in common, as far as that can be trusted."""

    def inside() -> Files:
        return pair.view.show(device.disk.scan(pair.inside, kind=pair.kind.folder).files)

    return BaseFile(device, pair).load(_outside(device, pair) if outside is None else outside, inside)


def unconfirmed(device: Device, pair: Pair) -> Files:
    """The base that a run which was killed was on its way to."""
    killed = BaseFile(device, pair).proposed(_outside(device, pair), dict)
    return killed[1].files if killed else {}


def has_base(device: Device, pair: Pair) -> bool:
    """Whether a pair has been in step before."""
    return BaseFile(device, pair).exists()


def base_stamp(device: Device, pair: Pair) -> object:
    """Changes with a pair's base. None while a change is under way."""
    return BaseFile(device, pair).stamp()


def start_from(device: Device, pair: Pair, files: Files, held: tuple[str, ...] = ()) -> None:
    """Say what a pair's folders have in common. With no files, all that either has counts as added."""
    BaseFile(device, pair).save(Base(files, held))


def hand_over(device: Device, old: Pair, new: Pair) -> None:
    """Let one pair go on from where another is."""
    if has_base(device, old):
        start_from(device, new, base_of(device, old).files)


def forget(device: Device, pairs: Iterable[Pair]) -> None:
    """Drop some bases. Should such a pair be used again, its base is looked for in history."""
    for pair in pairs:
        BaseFile(device, pair).forget()


def put_back(device: Device, pair: Pair, top: str = "") -> tuple[str, ...]:
    """Have the next giving out write again the files whose deletion is held, at or below a path of the store."""
    outside = _outside(device, pair)
    base = base_of(device, pair, outside)
    if paths := tuple(path for path in base.held if is_below(join(folder_in_store(device, pair), path), top)):
        still_held = tuple(path for path in base.held if path not in paths)
        start_from(device, pair, with_held_put_back(base._replace(held=paths), outside).files, still_held)
    return paths


def keep_only_what_was_sent(device: Device, pair: Pair) -> None:
    """After a withdrawal, drop from a base what the store has given up. That is no edit for the outside to follow."""
    file = BaseFile(device, pair)
    if file.exists() and not file.is_sealed():
        start_from_what_was_sent(device, pair, file.recorded())


def start_from_what_was_sent(device: Device, pair: Pair, files: Files) -> None:
    """Make a base of all that history has seen of some files, which are known to come from the pair's inside."""
    versions = versions_in(device.store, sent_history(device), [folder := folder_in_store(device, pair)])[folder]
    start_from(device, pair, closest_base(files, versions, is_same_folder=True))


def find_again(device: Device, pairs: Iterable[Pair], shown: str | None = None) -> None:
    """Replace some pairs' bases by what history says of their outsides. `shown` is the commit that those name."""
    find_again_from(device, ((pair, _outside(device, pair)) for pair in pairs), shown)


def find_again_from(device: Device, outsides: Iterable[tuple[Pair, Files]], shown: str | None = None) -> None:
    """The same, where each pair's outside has been read already."""
    lost = [Lost(pair, files, base_of(device, pair, files).files) for pair, files in outsides if files]
    for each, files in zip(lost, find_bases(device, lost, shown) if lost else (), strict=True):
        if files or each.recorded:
            start_from(device, each.pair, files)
