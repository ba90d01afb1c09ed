"""The rows of the union merge, each tried from both sides and merged in twice."""

import pytest

from memsync.notes.blob import Blob
from memsync.notes.folder import merge_folder, sweep_base
from memsync.notes.header import field, split_note
from memsync.notes.union import merge
from tests.support.lab import note
from tests.support.shapes import folder, texts

LATER, LATEST = "2026-02-01T00:00:00.000Z", "2026-03-01T00:00:00.000Z"
STORY = "The deploy waits for the health check.\n\n**Why:** slow starts.\n"


def merged(*versions, overlap=False):
    base, ours, theirs = (text.encode() if isinstance(text, str) else text for text in versions)
    result = merge(base, ours, theirs)
    assert result == merge(base, theirs, ours) and result.overlap == overlap
    assert merge(base, result.data, ours).data == merge(base, result.data, theirs).data == result.data
    return result.data.decode(errors="backslashreplace")


def merged_folder(*versions):
    base, ours, theirs = map(folder, versions)
    result = merge_folder(base, ours, theirs)
    assert result == merge_folder(base, theirs, ours)
    assert (
        merge_folder(base, result.files, ours).files == merge_folder(base, result.files, theirs).files == result.files
    )
    return texts(result.files), result.overlaps


def lines(short):
    return short.replace("|", "\n") + "\n"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "result"),
    [
        ("a|b|c", "a|c", "a|b|n|c", "a|n|c"),
        ("a", "a|y", "a|x", "a|x|y"),
        ("a|z", "p|a|x|z", "a|x|y|z|q", "p|a|x|y|z|q"),
        ("a|b|c", "a|B|c", "a|c", "a|B|c"),
        ("a|b|c", "a|B|c", "a|b|C", "a|B|C"),
        ("a|b|c", "c|a|b", "a|b|c|d", "c|a|b|d"),
        ("a|b", "x|a|b", "a|x|b|y", "a|x|b|y"),
        ("# A|# B", "p|# A|done|# B", "# A|# B|done|q", "p|# A|done|# B|done|q"),
        ("a|b", "p|a|x|y|b", "a|b|x|y|q", "p|a|b|x|y|q"),
        ("a||z", "a||y||z", "a||x||z", "a||x||y||z"),
        ("a", "a|```|x|```", "a|```|y|```", "a|```|x|```|```|y|```"),
        ("```|o|```", "```|x|```||```|o|```", "t", "```|x|```||t"),
        ("a|```|o|```", "a|```|o|x|```", "a", "a|```|x|```"),
        ("```|o|```", "```|o|x|```||```|y|```", "```|p|o|```", "```|p|o|x|```||```|y|```"),
    ],
)
def test_bodies(base, ours, theirs, result):
    assert merged(*map(lines, (base, ours, theirs))) == lines(result)


def test_both_rewrites_stay():
    sides = map(lines, ["a|port 8000|z", "a|port 9000|z", "a|port 8080|z"])
    assert merged(*sides, overlap=True) == lines("a|port 8080|port 9000|z")


def test_again_an_edited_run_is_not_doubled():
    base, edited, theirs = (lines(text).encode() for text in ("a", "a|mine|one|TWO|three", "a|one|two|three"))
    assert merge(base, edited, theirs, again=True).data.decode() == lines("a|mine|one|TWO|two|three")


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ("s||x", "s||y", "s||x||y"),
        ("x1|x2", "y1|x2", "x1|x2||y1|x2"),
        ("# T|- s|- x", "# T|- y|- s", "# T|- y|- s|- x"),
        ("```|a||x|```", "```|a||y|```", "```|a||x|```||```|a||y|```"),
        ("# T||## X|x", "# T||y", "# T||y||## X|x"),
        ("s||t||x", "t||s||y", "t||s||x||y"),
    ],
)
def test_both_create_the_note(ours, theirs, result):
    assert merged(None, note("n", lines(ours)), note("n", lines(theirs)), overlap=True) == note("n", lines(result))


def test_a_paragraph_that_one_creator_continued_counts_once():
    ours, theirs = note("n", lines("s|more||x")), note("n", lines("s||y"))
    assert merged(None, ours, theirs, overlap=True) == note("n", lines("s|more||x||y"))


def test_an_older_copy_adds_nothing():
    newer = note("n", "one\nnew\ntwo\n", modified=LATER)
    assert merged(None, note("n", "one\ntwo\n"), newer) == newer


def test_the_later_stamp_stays_whatever_its_zone():
    early = "2026-03-01T05:00:00+09:00"
    result = merged(note("n", "a\n"), note("n", "a\nx\n", modified=early), note("n", "a\ny\n", modified=LATEST))
    assert result == note("n", "a\nx\ny\n", modified=LATEST)


def test_a_value_that_gives_way_goes_to_the_body():
    result = merged(note("n"), note("n", description="port: 8080 #1"), note("n", description="9000"), overlap=True)
    assert result == note("n", "A fact.\n\nOther description (kept by memsync): 9000\n", description="port: 8080 #1")


def test_claude_codes_rewriting_of_a_header_is_no_change():
    base = "---\nname: My Note\ndescription: 'a: b'\ntype: project\ntags: [x, y]\n---\nA.\n"
    stamped = (
        "---\nname: {}\ndescription: {}\nmetadata:\n  type: {}\n  tags:\n    - x\n    - y\n  modified: t\n---\nA.\n"
    )
    edited = base.replace("My Note", "Other").replace("'a: b'", "c: d").replace("project", "user")
    result = merged(base, stamped.format("my-note", '"a: b"', "project"), edited)
    assert result == stamped.format("Other", "c: d", "user")


def test_keys_come_and_go_one_by_one():
    sides = ["---|a: 1|# why|b: 2|c: 3|---|t", "---|a: 1|# why|x: 4|c: 3|---|t", "---|# why|b: 5|c: 3|y: >|  z|---|t"]
    result = merged(*map(lines, sides))
    assert sorted(result.splitlines()) == sorted(lines("---|# why|b: 5|x: 4|c: 3|y: >|  z|---|t").splitlines())


def test_a_key_that_plain_git_repeated_comes_once():
    damaged = note("n", modified=f"{LATEST}\n  modified: {LATER}")
    assert merged(note("n"), damaged, note("n", description="d")) == note("n", description="d", modified=LATEST)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip("\n").encode(),
        lambda text: text.encode("latin-1"),
    ],
)
def test_the_way_a_file_is_saved_is_no_change(save):
    base, edited = note("café", "thé\ncrème\n"), note("café", "thé\ncrème\nend\n", modified=LATER)
    assert merged(base, save(base), edited) == merged(None, save(base), edited) == edited
    both = merged(base, save(base.replace("thé", "top\nthé")), edited)
    assert both == edited.replace("thé", "top\nthé")


def test_windows_files_stay_windows_files():
    sides = [lines(text).replace("\n", "\r\n").encode("utf-8-sig") for text in ("a", "a|x", "a|y", "a|x|y")]
    assert merged(*sides[:3]) == sides[3].decode()


@pytest.mark.parametrize("body", ["a\n", "a\n\n---\n\nb\n"])
@pytest.mark.parametrize("damage", [lambda text: text.replace("\n---\n", "\n", 1), lambda text: "Title\n" + text])
def test_a_damaged_header_is_not_doubled(body, damage):
    edited = note("n", body + "x\n", modified=LATER)
    assert merged(note("n", body), damage(note("n", body)), edited) == damage(edited)


def test_one_side_adds_a_header():
    result = merged("a\n", note("n", "a\n"), "a\nx\n").encode()
    assert field(result, "name") == "n" and split_note(result)[1] == b"\na\nx\n"


def test_many_identical_lines():
    base = ["- [ ] check\n", "\n", "same\n"] * 3000
    ours, theirs = list(base), list(base)
    for side, start in ((ours, 302), (theirs, 602)):
        side[start::900] = [f"line {at}\n" for at in range(start, len(base), 900)]
    result = merge(*("".join(side).encode() for side in (base, ours, theirs))).data.decode()
    assert result.count("line ") == 20 and result.count("same") == 2980 and result.count("check") == 3000


def test_an_edit_beats_a_delete_but_a_new_note_is_no_rename():
    edited = note("a", "A fact.\nMore.\n")
    files, _ = merged_folder({"a.md": note("a")}, {"c.md": note("c")}, {"a.md": edited})
    assert files == {"a.md": edited, "c.md": note("c")}


@pytest.mark.parametrize("name", ["old", "new"])
def test_an_edit_follows_a_rename(name):
    base = {"old.md": note("old", STORY)}
    files, _ = merged_folder(base, {"sub/new.md": note(name, STORY)}, {"old.md": note("old", STORY + "More.\n")})
    assert files == {"sub/new.md": note(name, STORY + "More.\n")}


def test_both_make_the_same_rename():
    sides = {"old.md": STORY + "x\n"}, {"new.md": STORY}, {"new.md": "y\n" + STORY + "x\n"}
    assert merged_folder(*sides) == ({"new.md": "y\n" + STORY}, [])


def test_each_renames_a_note_to_the_name_of_the_others_new_note():
    files, _ = merged_folder({"a.md": STORY}, {"b.md": STORY, "c.md": "x\n"}, {"b.md": "y\n", "c.md": STORY})
    assert all(STORY in files[path] and own in files[path] for path, own in (("b.md", "y\n"), ("c.md", "x\n")))


def test_both_make_the_same_rename_and_one_uses_the_old_name_again():
    sides = {"old.md": STORY}, {"new.md": STORY + "x\n", "old.md": "z\n"}, {"new.md": "y\n" + STORY}
    assert merged_folder(*sides) == ({"new.md": "y\n" + STORY + "x\n", "old.md": "z\n"}, [])


@pytest.mark.parametrize("size", [1, 3_000_000])
def test_what_cannot_be_merged_is_kept_twice(size):
    ours, theirs = (letter * size + (b"\0" if size == 1 else b"") for letter in (b"a", b"b"))
    files, overlaps = merged_folder({}, {"d/plan.png": ours}, {"d/plan.png": theirs})
    aside = min(Blob.of(ours).id, Blob.of(theirs).id)[:8]
    assert set(files) == {"d/plan.png", f"d/plan-{aside}.png"} and overlaps == ["d/plan.png"]
    assert set(files.values()) == {ours.decode(), theirs.decode()}


def test_a_file_gives_way_to_a_folder():
    aside = "ops-" + Blob.of(b"file").id[:8]
    assert merged_folder({}, {"ops": "file"}, {"ops/a.md": "a"}) == ({aside: "file", "ops/a.md": "a"}, [aside])


def test_files_that_need_no_merging_are_not_read():
    same, new = (Blob(digit * 40, pytest.fail) for digit in "12")
    base, ours, theirs = (folder({"n.md": f"a\n{x}", "MEMORY.md": f"- [s](s.md)\n{x}"}) for x in ("", "x\n", "y\n"))
    files = merge_folder({**base, "s.md": same}, {**ours, "s.md": same, "new.md": new}, {**theirs, "s.md": same}).files
    assert files["s.md"] is same and files["new.md"] is new


def test_a_sweep_follows_rewordings_but_no_removals():
    base = {"a.md": "a", "b.md": "b", "MEMORY.md": lines("Rule.|- [A](a.md) — old|- [B](b.md) — b")}
    store = {**base, "MEMORY.md": "# Top\n" + base["MEMORY.md"]}
    native = folder({"a.md": "", "MEMORY.md": "- [A](a.md) — new\n"})
    swept = texts(merge_folder(sweep_base(folder(base), native), folder(store), native).files)
    assert swept == {**store, "MEMORY.md": store["MEMORY.md"].replace("old", "new")}
