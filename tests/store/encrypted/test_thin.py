"""Deltas and packs."""

import hashlib
import struct
import zlib

import pytest
from dulwich.object_format import SHA1
from dulwich.pack import REF_DELTA, apply_delta, pack_object_header
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memsync.store.encrypted import thin
from memsync.store.encrypted.delta import make_delta, target_size
from memsync.store.objects import BLOB, Objects

PIECES = st.lists(st.sampled_from([b"a long enough line\n", b"\n", b"x" * 300, b"\0", b"another line\r\n", b"\xff"]))


@settings(max_examples=100)
@given(PIECES.map(b"".join), PIECES.map(b"".join))
@example(b"0123456789\n" * 7000, b"0123456789\n" * 7000 + b"end")
def test_a_delta_makes_its_target(base, target):
    delta = make_delta(base, target)
    assert b"".join(apply_delta(base, delta)) == target and target_size(delta) == len(target)


def test_a_delta_holds_only_the_lines_that_changed():
    lines = [b"Line number %d.\n" % number for number in range(2000)]
    assert len(make_delta(b"".join(lines), b"".join([b"first\n", *lines[1:], b"last\n"]))) < 40


def pack_of(*records):
    body = struct.pack(">4sII", b"PACK", 2, len(records)) + b"".join(records)
    return body + hashlib.sha1(body).digest()


def record(kind, data, base=None, size=None):
    return bytes(pack_object_header(kind, base, size or len(data), SHA1)) + zlib.compress(data)


def delta_to(megabytes):
    """A delta that claims a size, from a base that is never looked for."""
    return record(REF_DELTA, b"\1\x80\x80" + bytes([128 | megabytes % 2 << 6, megabytes // 2]), bytes(20))


@pytest.mark.parametrize(
    ("pack", "cause"),
    [
        (pack_of(record(BLOB, b"small", size=1 << 40)), "an object of more than 64 MB"),
        (pack_of(delta_to(65)), "an object of more than 64 MB"),
        (pack_of(*[delta_to(60)] * 18), "expands to more than 1024 MB"),
        (pack_of(record(BLOB, bytes(100_000), size=5)), "not a whole pack"),
        (pack_of(record(BLOB, b"text"))[:-1], "not a whole pack"),
        (pack_of(record(BLOB, b"text"), b""), "whole pack|kind of object|MB"),
        (b"", "not a whole pack"),
        (pack_of(delta_to(1)), "never sent"),
    ],
    ids=range(8),
)
def test_a_bad_pack_is_refused_before_its_first_object(tmp_path, pack, cause):
    with pytest.raises(ValueError, match=cause):
        next(thin.read_pack(pack, Objects(str(tmp_path))))
