"""A Brain whose `projects/` syncs back."""

import random
import shutil

import pytest

import memsync
from memsync.brain.edits import take_back
from memsync.brain.links import Linker, Targets
from memsync.brain.pages import adapt
from tests.round.test_crashes import each_write_point, no_waiting  # noqa: F401
from tests.support.faults import injected
from tests.support.lab import TOKEN, files, kinds, note, put

BODY = "See [[use-tabs]] and [[nowhere]].\n\nThe port is 5432, as [[use-tabs|agreed]].\n\n```\n[[use-tabs]]\n```\n"
NOTE = note("db", BODY, "staging: the #1 database")
SHAPES = {
    "plain": NOTE.encode(),
    "windows": NOTE.replace("\n", "\r\n").encode("utf-8-sig"),
    "no header": BODY.encode("utf-8-sig"),
    "no last end": NOTE.rstrip().encode(),
    "stray line": NOTE.replace("metadata:", "# see [[use-tabs]]\nmetadata:").encode(),
    "latin-1": (NOTE + "Caf\xe9.\n").encode("latin-1"),
}


def edited(original, change):
    def linker():
        return Linker("db.md", Targets({"db.md": "db", "feedback_tabs.md": "use-tabs"}))

    return take_back("db.md", original, change(adapt("db.md", original, linker())), linker())


@pytest.mark.parametrize("shape", SHAPES)
def test_only_what_was_edited_changes(shape):
    original = SHAPES[shape]
    assert edited(original, lambda page: page) == original
    assert edited(original, lambda page: page.replace(b"\r\n", b"\n")) == original
    for old, new in ((b"5432", b"5433"), (b"staging", b"live"), (b"type: project", b"type: user")):
        wanted = original.replace(old, new)
        if old == b"staging":  # The page's spelling of the value is the one that the person saw.
            wanted = wanted.replace(b"live: the #1 database", b'"live: the #1 database"')
        assert edited(original, lambda page, old=old, new=new: page.replace(old, new)) == wanted


@pytest.mark.parametrize(
    "change",
    [
        lambda page: page.replace(b"---\n", b"---\nupdated: 2026-05-01T10:00\n", 1),
        lambda page: b"---\ncreated: 2026-05-01\n---\n" + page,
        lambda page: page.replace(b'"staging: the #1 database"', b"'staging: the #1\n  database'"),
        lambda page: page.replace(b"2026-01-01T00:00:00.000Z", b"2026-01-01T00:00:00Z"),
    ],
)
def test_what_programs_do_to_a_header_is_no_edit(change):
    assert edited(NOTE.encode(), change) == NOTE.encode()


def test_properties_come_and_go():
    tagged = edited(
        NOTE.encode(), lambda page: page.replace(b"node_type: memory\n", b"tags:\n  - db\ndue: 2026-05-01\n")
    )
    wanted = NOTE.replace("  node_type: memory\n", "").replace("Z\n---", "Z\ntags:\n  - db\ndue: 2026-05-01\n---")
    assert tagged.decode() == wanted
    assert edited(b"Text.\n", lambda page: b"---\ntype: user\n---\n" + page) == b"---\ntype: user\n---\nText.\n"


def test_a_line_typed_anywhere_is_kept_once_with_all_the_others():
    chance = random.Random(0)
    for original in list(SHAPES.values()) * 25:

        def type_a_line(page):
            lines = page.splitlines()
            lines.insert(chance.randint(1, len(lines)), chance.choice([b"typed", b"key: typed", b"# typed"]))
            return b"\n".join(lines)

        result = edited(original, type_a_line)
        assert result.count(b"typed") == 1 and b"The port is 5432, as [[use-tabs|agreed]]." in result


def set_up(lab):
    ours, theirs = lab.pair({"db.md": NOTE, "feedback_tabs.md": note("use-tabs"), "old.md": note("old", "Gone.\n")})
    assert memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain", two_way=True).problems == ()
    return ours, theirs, lab.a.home / "Brain/projects/app"


def change(page, old, new):
    page.write_bytes(page.read_bytes().replace(old.encode(), new.encode()))


def test_edits_renames_deletions_and_new_notes_reach_the_other_laptop(lab, any_age):
    _, theirs, pages = set_up(lab)
    change(pages / "db.md", "5432", "5433")
    (pages / "db.md").rename(pages / "database.md")
    (pages / "old.md").unlink()
    put(pages / "ideas/new.md", "Typed, with [[database]].\n")
    theirs.append("db.md", "From the other laptop.\n")
    lab.settle()
    assert theirs.read("database.md") == NOTE.replace("5432", "5433") + "From the other laptop.\n"
    assert theirs.read("ideas/new.md") == "Typed, with [[database]].\n"
    assert theirs.notes() == {"database.md", "feedback_tabs.md", "ideas/new.md"} and "old.md" not in theirs.read(
        "MEMORY.md"
    )
    assert theirs.read("feedback_tabs.md") == note("use-tabs") and files(pages).keys() == theirs.files().keys()
    head = lab.a.head()
    lab.settle()
    assert lab.a.head() == head


def test_an_edit_meets_claudes_on_the_same_laptop(lab):
    ours, _, pages = set_up(lab)
    change(pages / "db.md", "5432", "5433")
    change(pages / "old.md", "Gone.", "Gone for good.")
    ours.write("db.md", NOTE.replace("[[nowhere]]", "[[old]]").replace("type: project", "type: reference"))
    (ours.memory / "old.md").rename(ours.memory / "older.md")
    wanted = ours.read("db.md").replace("5432", "5433")
    assert lab.a.sync().overlaps == () and ours.read("db.md") == wanted
    assert ours.read("older.md") == note("old", "Gone for good.\n") and "old.md" not in ours.notes()


def test_the_guards_apply(lab):
    ours, _, pages = set_up(lab)
    before = ours.files()
    for name in ours.files():
        (pages / name).unlink()
    assert kinds(lab.a.sync()) == ["deletions"] and ours.files() == before
    assert [problem.kind for problem in memsync.review(lab.a.machine).held] == ["deletions"]
    assert memsync.refresh_brain(lab.a.machine).problems == () and files(pages).keys() == before.keys()
    shutil.rmtree(pages)
    lab.a.sync()
    assert ours.files() == before and files(pages).keys() == before.keys()
    change(pages / "old.md", "Gone.", TOKEN)
    assert kinds(lab.a.sync()) == kinds(lab.a.sync()) == ["secret"]
    assert TOKEN not in lab.published() and TOKEN in (pages / "old.md").read_text()


@pytest.mark.parametrize("event", ["lost state", "one-way and back", "new name", "forget"])
def test_no_note_changes_unless_its_page_is_edited(lab, event):
    ours, theirs, pages = set_up(lab)
    before = ours.files()
    if event == "lost state":
        shutil.rmtree(lab.a.root / "local")
        shutil.rmtree(lab.a.root / "cache")
    elif event == "one-way and back":
        memsync.refresh_brain(lab.a.machine, two_way=False)
        change(pages / "db.md", "5432", "a scribble")
        assert [notice.kind for notice in lab.a.sync().notices] == ["replaced"]
        memsync.refresh_brain(lab.a.machine, two_way=True)
    elif event == "new name":
        memsync.name_project(lab.b.machine, "app", "Shop")
        pages = pages.with_name("Shop")
    else:
        memsync.forget(lab.b.machine)
    lab.settle()
    assert theirs.files() == before and [path.name for path in pages.parent.iterdir()] == [pages.name]
    change(pages / "db.md", "5432", "5433")
    lab.settle()
    assert theirs.files() == {**before, "db.md": NOTE.replace("5432", "5433").encode()}


def test_an_edit_goes_to_the_project_that_was_shown_when_names_change_hands(lab):
    ours, _, pages = set_up(lab)
    site = lab.b.project("code/site", {"db.md": note("db", "The port is 5432.\n")})
    lab.b.sync()
    memsync.name_project(lab.b.machine, "~/code/app", "Shop")
    memsync.name_project(lab.b.machine, "~/code/site", "app")
    change(pages / "db.md", "5432", "5433")
    lab.settle()
    assert "5433" in ours.read("db.md") and site.notes() == {"db.md"} and "5433" not in site.read("db.md")
    assert files(pages).keys() == site.files().keys()


def test_a_kill_at_any_write_loses_and_doubles_nothing(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=3):
        app = lab.a.project("code/app", {"db.md": NOTE})
        lab.a.migrate()
        memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain", two_way=True)
        page = lab.a.home / "Brain/projects/app/db.md"
        change(page, "5432", "5433")
        app.append("db.md", "From Claude.\n")
        with injected(fault):
            lab.a.sync()
        change(page, "See ", "Read ")
        lab.settle(lab.a)
        assert app.read("db.md") == NOTE.replace("5432", "5433").replace("See ", "Read ") + "From Claude.\n"
