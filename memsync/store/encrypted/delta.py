"""Git deltas, by whole lines. dulwich's `create_delta` takes time that grows with the square of a rewrite."""

import re
import struct

# A line of a note, or about one entry of a tree.
_PIECE = re.compile(rb"[^\n\0]*[\n\0]|[^\n\0]+")
_COPY_BYTES, _LONGEST_COPY, _LONGEST_INSERT = 8, 0xFFFFFF, 127


def make_delta(base: bytes, target: bytes) -> bytes:
    """The instructions that turn `base` into `target`."""
    offsets = {piece[0]: piece.start() for piece in _PIECE.finditer(base) if len(piece[0]) > _COPY_BYTES}
    delta = bytearray(_size(len(base)) + _size(len(target)))
    start = end = 0  # The run of `base` that is being copied.
    for piece in _PIECE.findall(target):
        if base.startswith(piece, end):
            end += len(piece)
            continue
        delta += _copy(start, end)
        if piece in offsets:
            start, end = offsets[piece], offsets[piece] + len(piece)
        else:
            delta += _insert(piece)
            start = end
    return bytes(delta + _copy(start, end))


def target_size(delta: bytes) -> int:
    """The size of what a delta makes, which is the second number in it."""
    sizes = re.match(rb"[\x80-\xff]{0,9}[\0-\x7f]([\x80-\xff]{0,9}[\0-\x7f])", delta)
    if sizes is None:
        raise ValueError("a delta in it is malformed")
    return sum((byte & 127) << 7 * place for place, byte in enumerate(sizes[1]))


def _size(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _size(number >> 7)


def _copy(start: int, end: int) -> bytes:
    runs = ((at, min(end - at, _LONGEST_COPY)) for at in range(start, end, _LONGEST_COPY))
    return b"".join(struct.pack("<BI", 0xFF, at) + size.to_bytes(3, "little") for at, size in runs)


def _insert(text: bytes) -> bytes:
    runs = (text[at : at + _LONGEST_INSERT] for at in range(0, len(text), _LONGEST_INSERT))
    return b"".join(bytes([len(run)]) + run for run in runs)
