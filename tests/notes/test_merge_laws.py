"""What holds for every merge."""

import re
from collections import Counter
from itertools import groupby
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from memsync.notes.folder import merge_folder, sweep_base
from memsync.notes.header import split_note
from memsync.notes.index import reconcile_index
from memsync.notes.lines import fenced, read_lines
from memsync.notes.union import merge
from tests.support.shapes import Writer, folder, marks, texts

randoms = st.randoms(use_true_random=True)
many = settings(max_examples=120)
scraps = st.lists(
    st.sampled_from([b"---", b"a: 1", b"a: 2", b"metadata:", b"  a: 3", b"", b"```", b"x", b"- [a](a.md)", b"\xe9\r"])
    | st.binary(max_size=3)
).map(b"\n".join)


def diverge(random, **options):
    """A note, what two devices made of it, and the blocks that they inserted."""
    base = Writer(random, "o", **options).note()
    writers = Writer(random, "a", **options), Writer(random, "b", **options)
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
    # Among stock phrases a kept line can look moved, and a moved line counts as inserted.
    base, ours, theirs, _ = diverge(random, stock=False)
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
def test_merging_a_change_twice_changes_nothing(random):
    base, ours, theirs, _ = diverge(random, stock=False)
    for start in (base, None):
        merged = merge(start, ours, theirs).data
        for side in (ours, theirs):
            assert merge(start, merged, side, again=True).data == merged
            # Unless it is told, it can take one blank line for another.
            assert merge(start, merged, side).data.split() == merged.split()


@many
@given(randoms)
def test_among_stock_phrases_nothing_is_lost_and_merging_twice_doubles_nothing(random):
    base, ours, theirs, _ = diverge(random)
    merged = merge(base, ours, theirs).data
    old, left, right = (set(marks(side)) for side in (base, ours, theirs))
    assert set(marks(merged)) >= (left & right) | (left - old) | (right - old)
    twice = marks(merge(base, merged, theirs, again=True).data)
    assert len(twice) == len(set(twice)) and set(twice) >= set(marks(merged)) - old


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
        assert Counter(marks(merge(start, edited, theirs, again=True).data)) == Counter(marks(edited))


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
        twice = merge_folder(start, merged.files, theirs).files
        assert {path: sorted(text.split()) for path, text in texts(twice).items()} == {
            path: sorted(text.split()) for path, text in texts(merged.files).items()
        }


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


def reshuffle(random, files, name):
    """A folder after some renames, copies, splits and edits among very few names."""
    files = {path: text.splitlines(keepends=True) for path, text in files.items()}
    for step in range(random.randint(1, 4)):
        path, target = random.sample(["a.md", "b.md", "c.md", "d.md"], 2)
        lines, action = files.get(path, []), random.choice(["rename", "rename", "copy", "split", "delete", "edit"])
        at = random.randint(0, len(lines))
        if action == "delete":
            files.pop(path, None)
        elif action == "edit" or not lines or target in files:
            files[path] = [*lines[:at], f"A new fact, ~{name}{step}~.\n", *lines[at + random.randint(0, 1) :]]
        elif action == "split":
            files[path], files[target] = lines[:at], lines[at:]
        else:
            files[target] = files.pop(path) if action == "rename" else lines
    return {path: "".join(lines) for path, lines in files.items()}


def test_however_notes_are_renamed_a_line_that_nobody_removed_stays():
    """Names cross in one case in a thousand, so this takes more cases than Hypothesis runs quickly."""
    notes = {f"{name}.md": "".join(f"An old fact, ~{name}{n}~.\n" for n in range(3)) for name in "ab"}
    for seed in range(6000):
        random = Random(seed)
        base, ours, theirs = map(folder, (notes, reshuffle(random, notes, "c"), reshuffle(random, notes, "d")))
        merged = merge_folder(base, ours, theirs)
        assert merged == merge_folder(base, theirs, ours), seed
        old, left, right, result = (
            set(marks("".join(texts(files).values()))) for files in (base, ours, theirs, merged.files)
        )
        assert result >= (left & right) | (left - old) | (right - old), seed
