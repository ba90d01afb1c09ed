"""What holds for every merge."""

import re
from collections import Counter
from itertools import groupby

from hypothesis import given, settings
from hypothesis import strategies as st

from memsync.notes.folder import merge_folder, sweep_base
from memsync.notes.header import split_note
from memsync.notes.index import reconcile_index
from memsync.notes.lines import fenced, read_lines
from memsync.notes.union import merge
from tests.shapes import Writer, folder, marks, texts

randoms = st.randoms(use_true_random=True)
many = settings(max_examples=200)
scraps = st.lists(
    st.sampled_from([b"---", b"a: 1", b"a: 2", b"metadata:", b"  a: 3", b"", b"```", b"x", b"- [a](a.md)", b"\xe9\r"])
    | st.binary(max_size=3)
).map(b"\n".join)


def diverge(random):
    """A note, what two devices made of it, and the blocks that they inserted."""
    base = Writer(random, "o").note()
    writers = Writer(random, "a"), Writer(random, "b")
    ours, theirs = (writer.edit(base).data for writer in writers)
    return base.data, ours, theirs, [run for writer in writers for run in writer.runs]


def diverge_folders(random):
    """A committed folder, and what two devices committed next."""

    def commit(parent, name):
        return reconcile_index(folder(Writer(random, name).edit_folder(texts(parent))), [parent])

    base = commit(commit({}, "o"), "p")
    return base, commit(base, "a"), commit(base, "b")


@many
@given(randoms)
def test_either_side_may_be_ours(random):
    base, ours, theirs, _ = diverge(random)
    assert merge(base, ours, theirs) == merge(base, theirs, ours)
    assert merge(None, ours, theirs) == merge(None, theirs, ours)


@given(scraps, scraps)
def test_a_one_sided_change_is_kept_byte_for_byte(base, side):
    assert merge(base, base, side) == merge(base, side, base) == merge(base, side, side) == (side, False)


@many
@given(randoms)
def test_inserted_lines_come_once_and_removed_lines_stay_removed(random):
    base, ours, theirs, _ = diverge(random)
    old, left, right = (set(marks(side)) for side in (base, ours, theirs))
    assert sorted(marks(merge(base, ours, theirs).data)) == sorted((left & right) | (left - old) | (right - old))


@many
@given(randoms)
def test_no_run_is_split(random):
    base, ours, theirs, runs = diverge(random)
    merged = merge(base, ours, theirs).data
    for run in runs:
        # A blank line or stock phrase may be the base's own, kept between two rewritten lines.
        for own, lines in groupby(run, key=lambda line: bool(marks(line))):
            assert not own or "\n".join(lines).encode() in merged
        for line in filter(marks, run):
            assert fenced(read_lines(merged))[read_lines(merged).index(line)] == run[0].startswith("```")
    assert not fenced(read_lines(merged))[-1]


@many
@given(randoms)
def test_merging_a_change_twice_doubles_nothing(random):
    base, ours, theirs, _ = diverge(random)
    for start in (base, None):
        merged = merge(start, ours, theirs).data
        assert merge(start, merged, theirs).data == merge(start, ours, merged).data == merged


@many
@given(randoms)
def test_merging_again_after_more_edits_doubles_nothing(random):
    base, ours, theirs, _ = diverge(random)
    for start in (base, None):
        merged = merge(start, ours, theirs).data
        header, body = split_note(merged)
        lines = body.decode().splitlines(keepends=True)
        lines.insert(random.randint(0, len(lines)), "later ~c0~\n")
        edited = header + "".join(lines).encode()
        assert Counter(marks(merge(start, edited, theirs).data)) == Counter(marks(edited))


@many
@given(randoms)
def test_no_header_key_repeats(random):
    base, ours, theirs, _ = diverge(random)
    for start in (base, None):
        header, body = split_note(merge(start, ours, theirs).data)
        keys = re.findall(rb"(?m)^ *(\w+):", header)
        assert len(keys) == len(set(keys)) and b"---" not in body


@many
@given(st.none() | scraps, scraps, scraps)
def test_any_bytes_merge_without_loss(base, ours, theirs):
    for path in ("n.md", "MEMORY.md"):
        old, left, right = (
            folder({} if data is None else {path: data + mark})
            for data, mark in ((base, b""), (ours, b"\n~a~"), (theirs, b"\n~b~"))
        )
        merged = merge_folder(old, left, right)
        assert merged == merge_folder(old, right, left)
        assert {mark for blob in reconcile_index(merged.files).values() for mark in marks(blob.data)} >= {"~a~", "~b~"}


@many
@given(randoms)
def test_folders_merge_alike_from_either_side_and_only_once(random):
    base, ours, theirs = diverge_folders(random)
    for start in (base, {}):
        merged = merge_folder(start, ours, theirs)
        assert merged == merge_folder(start, theirs, ours)
        assert texts(merge_folder(start, merged.files, theirs).files) == texts(merged.files)


@many
@given(randoms)
def test_a_merged_index_names_every_note_and_reconciling_it_twice_changes_nothing(random):
    base, ours, theirs = diverge_folders(random)
    parents = [ours, theirs, base]
    files = reconcile_index(merge_folder(base, ours, theirs).files, parents)
    assert reconcile_index(files, parents) == reconcile_index(files, [files]) == reconcile_index(files) == files
    index = texts(files).get("MEMORY.md", "")
    named = set(re.findall(r"\w+\.md", index))
    assert named & {*ours, *theirs, *base, *files} == files.keys() - {"MEMORY.md"}
    assert len(marks(index)) == len(set(marks(index)))


@many
@given(randoms)
def test_a_sweep_removes_no_note_and_no_index_line(random):
    base, store, _ = diverge_folders(random)
    native = folder(Writer(random, "n").edit_folder(texts(base), reword=False))
    swept = merge_folder(sweep_base(base, native), store, native).files
    assert swept.keys() >= store.keys()
    # A note that gained an entry while it lost another counts as reworded.
    reworded = re.findall(r"(\w+\.md).*~n\d+~", texts(native).get("MEMORY.md", ""))
    lines = [
        line for line in texts(store).get("MEMORY.md", "").splitlines() if not any(path in line for path in reworded)
    ]
    assert set(lines) - {""} <= set(texts(swept).get("MEMORY.md", "").splitlines())
