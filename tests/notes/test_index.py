"""Reconciling the index with the notes, and merging it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsync.notes.blob import Blob
from memsync.notes.entries import MORE_LINE
from memsync.notes.folder import merge_folder
from memsync.notes.index import dangling_links, overflow, reconcile_index
from tests.support.lab import TOKEN, note
from tests.support.shapes import folder, texts

MAIN, MORE = "MEMORY.md", "MEMORY-more.md"
STORY = "The deploy waits for the health check.\n\n**Why:** slow starts.\n"


def entry(name, description=None):
    return f"- [{name}]({name}.md) — {description or 'about ' + name}\n"


def notes(*names, **options):
    return {f"{name}.md": note(name, **options) for name in names}


def many(count, leading=()):
    return {f"n{i:03}.md": note(f"n{i:03}", kind="feedback" if i in leading else "project") for i in range(count)}


def reconciled(files, *parents):
    files, parents = folder(files), list(map(folder, parents))
    result = reconcile_index(files, parents)
    assert reconcile_index(result, parents) == reconcile_index(result, [result]) == reconcile_index(result) == result
    return texts(result)


def merged(base, ours, theirs):
    """The merge of what changed on each side, where None deletes, and its overlaps."""
    old, left, right = (
        folder({path: text for path, text in {**base, **side}.items() if text is not None})
        for side in ({}, ours, theirs)
    )
    files, overlaps = merge_folder(old, left, right)
    assert (files, overlaps) == merge_folder(old, right, left)
    assert merge_folder(old, files, left).files == merge_folder(old, files, right).files == files
    return texts(files), overlaps


@pytest.mark.parametrize(
    "line",
    [
        "1. **[T](./sub/my_note.md#part)**",
        '| x | [T [1]](sub/My_Note.md "title") |',
        "- [T](sub\\my%5Fnote.md), [web](https://example.com/other.md)",
        "See [[my-note|this]].",
        "See [[The Name]].",
        "Read `sub/my_note.md` first.",
        "详见：my_note.md。",
        "详见my_note.md中的说明",
        "\ufeff[t]: sub/my_note.md\r",
    ],
)
def test_an_index_that_needs_nothing_is_not_touched(line):
    files = folder({"sub/my_note.md": note("the-name"), MAIN: line})
    assert reconcile_index(files)[MAIN] is files[MAIN]


@pytest.mark.parametrize("line", ["data.md", "[x](../a.md)", "docs/a.md", "a.mdx", "https://example.com/a.md", "```"])
def test_what_does_not_name_a_note(line):
    assert reconciled({**notes("a"), MAIN: line})[MAIN] == f"{line}\n{entry('a')}"


def test_missing_notes_are_added_with_user_and_feedback_first():
    files = {**notes("a"), **notes("z", kind="user"), "plain.md": "text", "x.png": "", MAIN: "# Mine\r\n"}
    expected = f"# Mine\n{entry('z')}{entry('a')}- [plain](plain.md) — text\n"
    assert reconciled(files)[MAIN] == expected.replace("\n", "\r\n")


odd = st.lists(st.sampled_from([*"ab []()<>#%\\`|\"'*é", "%20", "a.md", "[x](b.md)", "<!--"]), min_size=1).map("".join)


@given(st.dictionaries(odd, odd, min_size=1, max_size=3))
def test_any_name_gets_one_entry_which_goes_with_the_note(names):
    files = reconciled({f"{path}.md": note(text, description=text) for path, text in names.items()})
    assert len(files[MAIN].splitlines()) == len(names)
    assert reconciled({MAIN: files[MAIN]}, files) == {MAIN: ""}


@pytest.mark.parametrize(
    ("text", "hook"),
    [
        ("\ufeff\r\n# I prefer tabs.\r\nMore.\r\n", " — I prefer tabs."),
        ("---\ntype: user\n---\n\n***\n- 我喜欢制表符\n", " — 我喜欢制表符"),
        (f"The token is {TOKEN}\n", " — The token is [secret]"),
        ("word " * 100, f" — {'word ' * 29}word…"),
        ("I prefer tabs.".encode("utf-16"), ""),
        ("", ""),
    ],
)
def test_a_note_with_no_description_is_indexed_by_its_first_line(text, hook):
    assert reconciled({"a.md": text})[MAIN] == f"- [a](a.md){hook}\n"


def test_an_entry_follows_the_first_line_and_a_bare_one_stays_until_its_note_changes():
    before = reconciled({"a.md": "Tabs.\n", MAIN: "- [a](a.md)\n"})
    assert before[MAIN] == "- [a](a.md)\n"
    assert reconciled({**before, "a.md": "Spaces.\n"}, before)[MAIN] == entry("a", "Spaces.")


def test_only_a_generated_entry_follows_the_description():
    before = {**notes("a", "b"), MAIN: entry("a") + entry("b", "my words")}
    after = {**before, **notes("a", "b", description="new")}
    assert reconciled(after, before)[MAIN] == entry("a", "new") + entry("b", "my words")


def test_a_generated_entry_goes_when_an_authored_one_turns_up():
    assert reconciled({**notes("a"), MAIN: entry("a") + "| [[a]] | mine |\n"})[MAIN] == "| [[a]] | mine |\n"


def test_an_entry_goes_with_its_note_and_everything_else_stays():
    stays = "## [A](a.md)\nProse about [A](a.md).\n- [A](a.md) and [B](b.md)\n- [Old](old.md)\n```\n- [A](a.md)\n```\n"
    stays += "- Never deploy on a Friday, see [A](a.md)\n"
    index = (
        f"- [A](a.md) — replaces b.md\n- All about the deploy: [A](a.md)\n{stays}| [A](./a.md) | row |\n- [[a]]: wiki\n"
    )
    files = reconciled({**notes("b"), MAIN: index}, {**notes("a", "b"), MAIN: index})
    assert files[MAIN] == stays and dangling_links(folder(files)) == ["a.md", "old.md"]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("new.md", "- [Mine](old.md#top) — words\n", "- [Mine](new.md#top) — words\n"),
        ("Old.md", "- [Mine](old.md)\n", "- [Mine](Old.md)\n"),
        ("a b.md", "- [Mine](old.md)\n", "- [Mine](<a b.md>)\n"),
        ("new.md", "- [[old]] — words\n", "- [[new]] — words\n"),
        ("new.md", entry("old"), entry("new")),
        ("new.md", "- [Mine](old.md)\n- [Rewritten](new.md)\n", "- [Rewritten](new.md)\n"),
    ],
)
def test_an_entry_keeps_its_words_through_a_rename(path, before, after):
    parent = {"old.md": note("old", STORY), MAIN: before}
    assert reconciled({path: note("new", STORY), MAIN: before}, parent)[MAIN] == after


@pytest.mark.parametrize("description", ["short", "😀" * 100])
def test_generated_entries_fill_the_index_only_so_far(description):
    files = {path: text.replace("about", description) for path, text in many(300, leading=[299]).items()}
    result = reconciled(files)
    lines, units = result[MAIN].splitlines(), len(result[MAIN].encode("utf-16-le")) // 2
    assert (len(lines) == 140 and units < 17_000) or (len(lines) < 140 and 16_700 < units <= 17_000)
    assert "n299" in lines[0] and lines[-1] == MORE_LINE
    assert all((result[MAIN] + result[MORE]).count(f"({path})") == 1 for path in files)

    grown = reconciled({**result, **notes("late", kind="user")}, result)
    assert entry("late") in grown[MAIN] and len(grown[MAIN].splitlines()) <= 140
    shrunk = reconciled({path: text for path, text in result.items() if not "n010" <= path < "n299"}, result)
    assert MORE not in shrunk and len(shrunk[MAIN].splitlines()) == 11


def test_authored_entries_move_only_past_the_load_limit():
    entries = [entry(f"n{i:03}", "mine") for i in range(250)]
    full = "<!--\nnot loaded\n-->\n" + "".join(entries[:200])
    assert reconciled({**many(200), MAIN: full}) == {**many(200), MAIN: full}

    result = reconciled({**many(250, leading=[249]), MAIN: "# Top\n" + "".join(entries) + "Free text.\n"})
    assert result[MAIN] == "".join(["# Top\n", *entries[:196], entries[249], "Free text.\n", MORE_LINE, "\n"])
    assert result[MORE] == "".join(entries[196:249]) and overflow(folder(result)) is None


@pytest.mark.parametrize(("text", "cause"), [("Free.\n" * 210, "211 lines"), ("字" * 26_000 + "\n", "characters")])
def test_free_text_never_moves(text, cause):
    result = reconciled({**notes("a"), MAIN: text})
    assert result[MAIN] == f"{MORE_LINE}\n{text}" and result[MORE] == entry("a")
    assert cause in overflow(folder(result))


def test_an_index_that_is_not_text_is_left_alone_and_reported():
    files = folder({**notes("a"), MAIN: "# Mine\n".encode("utf-16")})
    assert reconcile_index(files) == files and "not UTF-8" in overflow(files)


def test_an_edit_to_a_body_reads_no_other_note():
    before = reconcile_index(folder(many(300)))
    before = {
        path: blob if path in (MAIN, MORE, "n001.md") else Blob(blob.id, pytest.fail) for path, blob in before.items()
    }
    after = {**before, **folder(notes("n001", body="New.\n"))}
    assert reconcile_index(after, [before]) == after


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ("- [A](a.md) — port 80", "- [A](a.md) — port 8080", "- [A](a.md) — port 8080 / port 80"),
        ("- [Title](a.md) — old", "- [A](a.md) — new", "- [Title](a.md) — new"),
        ("- [One](a.md) — first", "- **[Two](a.md)**: second", "- **[Two / One](a.md)**: second / first"),
        ("| [A](a.md) | x | one |", "| [A](a.md) | x | two |", "| [A](a.md) | x | one / two |"),
        ("- [A](a.md) — new and more", "- [A](a.md) — new", "- [A](a.md) — new and more"),
    ],
)
def test_two_wordings_share_one_line(ours, theirs, result):
    base = {**notes("a"), MAIN: "# Top\n- [A](a.md) — old\n"}
    files, overlaps = merged(base, {MAIN: f"# Top\n{ours}\n"}, {MAIN: f"# Top\n{theirs}\n"})
    assert files[MAIN] == f"# Top\n{result}\n" and overlaps == ([MAIN] if " / " in result else [])


def test_indexes_that_never_met():
    ours = {**notes("a", "b", "c"), MAIN: "# Memory\n" + entry("a", "mac") + entry("b") + entry("c", "same")}
    theirs = {
        **notes("a", "b", "c"),
        MAIN: "# Memory\n" + entry("c", "same") + entry("b", "mine") + entry("a", "linux"),
    }
    lines = merged({}, ours, theirs)[0][MAIN].splitlines(keepends=True)
    assert sorted(lines) == ["# Memory\n", entry("a", "linux / mac"), entry("b", "mine"), entry("c", "same")]


def test_two_generated_wordings_are_not_joined():
    sides = [{**notes("a", description=text), MAIN: entry("a", text)} for text in ("old", "the longer", "x")]
    files, overlaps = merged(*sides)
    assert files[MAIN] == entry("a", "the longer") and overlaps == ["a.md"]


def test_an_entry_returns_when_an_edit_beats_the_delete():
    base = {**notes("a", "b", "c"), MAIN: entry("a") + entry("b", "mine") + entry("c")}
    files, _ = merged(base, {"b.md": None, MAIN: entry("a") + entry("c")}, notes("b", body="New.\n"))
    assert files[MAIN] == base[MAIN]


def test_a_rewording_follows_a_rename():
    base = {"a.md": STORY, MAIN: "- [A](a.md) — old\n"}
    files, _ = merged(base, {"a.md": None, "b.md": STORY, MAIN: "- [A](b.md) — old\n"}, {MAIN: "- [A](a.md) — new\n"})
    assert files == {"b.md": STORY, MAIN: "- [A](b.md) — new\n"}


def test_the_two_files_merge_as_one_list():
    a, b, c = (entry(name, "mine") for name in "abc")
    moved = {MAIN: f"{a}{MORE_LINE}\n", MORE: b + c}
    files, _ = merged({**notes(*"abc"), MAIN: a + b + c}, moved, {MAIN: a + entry("b", "new")})
    assert sorted(files[MAIN].splitlines(keepends=True)) == sorted([a, entry("b", "new"), f"{MORE_LINE}\n"])
    assert MORE not in files


def test_a_merge_makes_up_no_entry():
    files, _ = merged({MAIN: "a\n"}, {MAIN: "a\nx\n", **notes("held")}, {MAIN: "a\ny\n"})
    assert files[MAIN] == "a\nx\ny\n"


def test_an_edit_to_the_index_beats_its_deletion():
    assert merged({MAIN: "a\n"}, {MAIN: None}, {MAIN: "a\nx\n"}) == ({MAIN: "a\nx\n"}, [])


def test_lines_about_a_file_that_is_no_note_are_free_text():
    x, y = "- CLAUDE.md says x\n", "- CLAUDE.md says y\n"
    assert merged({MAIN: "a\n"}, {MAIN: "a\n" + x}, {MAIN: "a\n" + y}) == ({MAIN: "a\n" + x + y}, [])
    assert reconciled({MAIN: x * 201}) == {MAIN: x * 201}


def test_an_index_of_absurd_length_is_left_alone_and_reported():
    files = folder({**notes("a"), MAIN: "x\n" * 50_001})
    assert reconcile_index(files) == files and "50,000 lines" in overflow(files)


def test_a_huge_description_is_cut():
    assert reconciled(notes("a", description="x" * 100_000))[MAIN] == entry("a", "x" * 4000)


def test_a_note_keeps_its_generated_entry_when_each_side_drops_another():
    files, _ = merged({**notes("a"), MAIN: entry("a") + "- [[a]]\n"}, {MAIN: entry("a")}, {MAIN: "- [[a]]\n"})
    assert files[MAIN] == entry("a")
