"""`search`."""

import json

import pytest

import memsync
from memsync.brain.search import Query
from memsync.commands.search import search
from tests.support.lab import TOKEN, files, kinds, note, put


@pytest.mark.parametrize(
    ("word", "text", "found"),
    [
        ("cafe", "Le CAFÉ", True),
        ("CAFÉ", "cafe", True),
        ("café", "cafe\u0301s", True),
        ("strasse", "Straße", True),
        ("istanbul", "İSTANBUL", True),
        ("lodz", "Łódź", True),
        ("viet", "Việt", True),
        ("οδος", "ΟΔΌΣ", True),
        ("елка", "Ёлка", True),
        ("再起動", "本番環境では再起動しない", True),
        ("ガス", "ｶﾞｽ", True),
        ("api", "ＡＰＩ", True),
        ("한글", "\u1112\u1161\u11ab\u1100\u1173\u11af", True),
        ("كتب", "كَتَبَ", True),
        ("c++ a.*b", "a.*b in C++", True),
        ("a.*b", "axb", False),
        ("ab", "aßb", False),
        ("カ", "ｶﾞ", False),
        ("かす", "か\u3099す", False),
        ("かす", "がす", False),
        ("하", "한", False),
        ("काम", "कम", False),
    ],
)
def test_case_and_accents_do_not_matter(word, text, found):
    match = Query([word]).match_note("n.md", f"First.\n{text}\n".encode())
    assert (match and (match.line, match.text)) == ((2, text) if found else None)


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_line_shown_holds_the_most_words(save):
    saved = save(note("db", "Postgres.\nPostgres is on 5433.\n", "the staging database"))
    assert Query(["5433", "postgres"]).match_note("n.md", saved)[1:] == (11, "Postgres is on 5433.")
    assert Query(["staging"]).match_note("n.md", saved)[1:] == (3, "description: the staging database")
    assert Query(["memory"]).match_note("n.md", saved) is Query(["description"]).match_note("n.md", saved) is None


def test_a_long_line_is_cut_around_the_word():
    shown = Query(["needle"]).match_note("n.md", ("é " * 900 + "needle" + " x" * 900).encode()).text
    assert "needle" in shown and len(shown) <= 202


def test_the_best_note_comes_first(lab):
    notes = {
        "a.md": note("a", "Postgres.\n\nA port.\n"),
        "b.md": note("b", "The Postgres port.\n"),
        "c.md": note("c", "5433.\n", "the Postgres port"),
        "postgres-port.md": "5433.\n",
        "x.md": note("x", "Postgres.\n"),
        "empty.md": "",
    }
    lab.a.project("code/app", notes)
    lab.a.project("code/site", {"MEMORY.md": "# Facts\n\nPostgres has no port here.\n"})
    lab.a.migrate()
    put(lab.a.store / "global/me.md", b"caf\xe9: postgres\nport\n")
    before = files(lab.a.root)
    hits = search(lab.a.machine, "postgres port").hits
    assert [hit.path.rpartition("/")[2] for hit in hits] == [
        "postgres-port.md",
        "c.md",
        "b.md",
        "me.md",
        "a.md",
        "MEMORY.md",
    ]
    assert [hit.project for hit in hits[-3:]] == [None, "~/code/app", "~/code/site"] and files(lab.a.root) == before


def test_an_index_entry_counts_only_for_what_its_note_lacks():
    index = b"- [DB](db.md) - postgres port\n- [A](a.md) - redis\n- [B](b.md) - cache\n"
    assert Query(["postgres"]).match_index(index, []).line == 1
    assert Query(["postgres"]).match_index(index, ["db.md"]) is Query(["redis", "cache"]).match_index(index, []) is None


def test_what_could_not_be_searched_is_named(lab):
    lab.a.migrate()
    put(lab.a.store / "global/.me.md.icloud", "")
    assert kinds(search(lab.a.machine, ["fish"])) == ["unreadable"]
    for words in (" ", map(str, range(33))):
        with pytest.raises(memsync.MemsyncError, match="1 to 32 words"):
            search(lab.a.machine, words)


def test_the_command(lab):
    project = lab.a.project("code/app", {"db.md": "One.\nPostgres \x1b[2J here.\n"})
    lab.a.migrate()
    heading, line = lab.a.run("search", "POSTGRES").splitlines()
    assert heading.endswith("db.md:2  (~/code/app)") and line == "  Postgres \\x1b[2J here."
    assert json.loads(lab.a.run("search", "--json", "postgres"))["hits"] == [
        {
            "path": "projects/code+app/db.md",
            "file": str(project.memory / "db.md"),
            "project": "~/code/app",
            "line": 2,
            "text": "Postgres \x1b[2J here.",
        }
    ]
    assert "No note" in lab.a.run("search", "redis")


def test_a_hit_does_not_show_a_secret():
    line = f"The token is {TOKEN}, " + "and more " * 30
    assert Query(["token"]).match_note("n.md", line.encode()).text.startswith("The token is [secret], and")


def test_a_stray_file_among_the_projects_is_no_problem(lab):
    lab.a.project("code/app", {"db.md": "Postgres.\n"})
    lab.a.migrate()
    put(lab.a.store / "projects/README.txt", "My projects.\n")
    report = search(lab.a.machine, "postgres")
    assert len(report.hits) == 1 and report.problems == ()
