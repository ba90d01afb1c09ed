"""`search`."""

import json

import pytest

import memsync
from memsync.commands.search import search
from memsync.disk.scan import Scan
from memsync.fulltext.index import FILE_NAME, with_index
from memsync.fulltext.text import Query, excerpt, fold
from tests.support.lab import TOKEN, files, kinds, note, put


@pytest.fixture
def find(tmp_path):
    """Search some notes with no store around them. Gives the hits, and the nearest, each as path and line."""

    def find(words, notes):
        for name, content in notes.items():
            put(tmp_path / "notes" / name, content)

        def look(index):
            index.update({"folder": Scan(str(tmp_path / "notes"))})
            return index.find(Query([words]), None, None, 10)

        hits, _, near = with_index(str(tmp_path / "cache"), look)
        return [[(found.path, found.line + 1) for found in each] for each in (hits, near)]

    return find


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
def test_case_and_accents_do_not_matter(find, word, text, found):
    assert find(word, {"n.md": f"First.\n{text}\n"})[0] == [("n.md", 2)] * found


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_line_shown_holds_the_most_words(find, save):
    notes = {"n.md": save(note("db", "Postgres.\nPostgres is on 5433.\n", "the staging database"))}
    assert find("5433 postgres", notes)[0] == [("n.md", 11)] and find("staging", notes)[0] == [("n.md", 3)]
    assert find("memory", notes) == find("description", notes) == [[], []]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("how do we roll back a deployment", "deploy.md"),
        ("本番を再起動してもいいですか", "jp.md"),
        ("数据库备份在哪里", "zh.md"),
        ("ou est le depot prefere", "fr.md"),
        ("is user_id nullable", "ids.md"),
        ('rolled AND NOT "switch* NEAR(x y) body:z ^ - \0 \udcff', "deploy.md"),
        ("canary xyzzy", "release.md"),
    ],
)
def test_a_question_finds_its_note(find, words, wanted):
    notes = {
        "deploy.md": "Deployments are rolled back with the blue switch.\n",
        "chat.md": "How do we do it? We do a user test, with an id card.\n",
        "jp.md": "本番環境では再起動しない。\n",
        "zh.md": "每天晚上备份数据库。\n",
        "fr.md": "Le dépôt préféré.\n",
        "ids.md": "Every row of the orders table has a `user_id`.\n",
        "release.md": "Ship to one host first.\n",
        "MEMORY.md": "- [Releases](release.md) — canaries\n",
    }
    hits, near = find(words, notes)
    assert not hits and near[0][0] == wanted


def test_words_without_letters_are_found_too(find):
    assert find('" *', {"n.md": 'a " and a *\n', "m.md": "neither\n"}) == [[("n.md", 1)], []]


@pytest.mark.parametrize("damage", ["lost", "garbage", "cut", "zeroed", "folder"])
def test_a_damaged_index_is_rebuilt(find, tmp_path, damage):
    wanted = find("alpaca", {"n.md": "Alpaca.\n"})
    path = tmp_path / "cache" / FILE_NAME
    data = path.read_bytes()
    path.unlink()
    if damage == "folder":
        path.mkdir()
    elif damage != "lost":
        path.write_bytes(
            {"garbage": b"x" * 999, "cut": data[:20000], "zeroed": data[:16384].ljust(len(data), b"\0")}[damage]
        )
    assert find("alpaca", {}) == wanted == [[("n.md", 1)], []]


def test_any_part_of_a_note_finds_it_however_many_other_words_hold_that(find):
    text = "Run `Db_Migrate --to=v2.7`—на сервере,备份数据库\0done"
    notes = {"n.md": text, "m.md": " ".join(f"migrate{number} e{number}" for number in range(300))}
    find("x", notes)
    for word in text.split():
        for start in range(len(word)):
            for part in (word[start : start + 3], word[start:]):
                assert ("n.md", 1) in find(part, {})[0], part
    assert find("migrate7 v2", {})[0] == find("serverx", {})[0] == []


def test_an_index_of_another_kind_is_removed(find, tmp_path):
    old = put(tmp_path / "cache/search-1-3.40.1.sqlite", "Its text.")
    assert find("alpaca", {"n.md": "Alpaca.\n"})[0] and not old.exists()


def test_a_letter_folds_alike_among_few_others_and_among_many():
    letters = [chr(code) for code in (*range(0xA0, 0x530), *range(0x1E00, 0x2190))]
    assert fold(" ".join(letters).encode()) == b" ".join(fold(letter.encode()) for letter in letters)


def test_the_index_follows_the_notes_and_a_forget_clears_it(lab, any_age):
    app = lab.a.project("code/app", {"n.md": "Title\nalpaca\n", "m.md": "llama\n"})
    lab.a.project("code/site", {"n.md": "vicuna\n"})
    lab.a.migrate()
    assert search(lab.a.machine, "alpaca").hits
    app.write("n.md", "vicuna\n")
    assert not search(lab.a.machine, "alpaca").hits and len(search(lab.a.machine, "vicuna").hits) == 2
    assert [hit.project for hit in search(lab.a.machine, "vicuna", project="site").hits] == ["~/code/site"]
    assert search(lab.a.machine, "vicuna", limit=1).more == 1
    memsync.forget(lab.a.machine)
    assert not any(b"alpaca" in data or b"llama" in data for data in files(lab.a.root / "cache").values())


def test_a_long_line_is_cut_around_the_word():
    shown = excerpt(("é " * 900 + "needle" + " x" * 900).encode(), 0, [b"needle"])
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
    before = files(lab.a.store)
    report = search(lab.a.machine, "postgres port")
    found = {hit.path.rpartition("/")[2]: hit.project for hit in report.hits}
    assert [name for name in found if name not in ("me.md", "MEMORY.md")] == [
        "postgres-port.md",
        "c.md",
        "b.md",
        "a.md",
    ]
    assert files(lab.a.store) == before
    assert [found.pop(name) for name in ("me.md", "a.md", "MEMORY.md")] == [None, "~/code/app", "~/code/site"]
    assert len(found) == 3 and [hit.path for hit in report.near] == ["projects/code+app/x.md"]


def test_an_index_entry_counts_only_for_what_its_note_lacks(find):
    index = {"MEMORY.md": "- [DB](db.md) - postgres port\n- [A](a.md) - redis\n- [B](b.md) - cache\n"}
    assert find("postgres", index)[0] == [("MEMORY.md", 1)] and not find("redis cache", index)[0]
    assert find("postgres", {"db.md": "Postgres.\n"})[0] == [("db.md", 1)]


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
    assert excerpt(line.encode(), 0, [b"token"]).startswith("The token is [secret], and")


def test_a_stray_file_among_the_projects_is_no_problem(lab):
    lab.a.project("code/app", {"db.md": "Postgres.\n"})
    lab.a.migrate()
    put(lab.a.store / "projects/README.txt", "My projects.\n")
    report = search(lab.a.machine, "postgres")
    assert len(report.hits) == 1 and report.problems == ()
