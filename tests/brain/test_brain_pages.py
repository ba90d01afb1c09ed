"""Names, links and headers as Obsidian gets them, read back with markdown-it and PyYAML."""

import datetime
import posixpath
from urllib.parse import unquote

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from memsync.brain.front import TABLE, Attention, Summary, front_page
from memsync.brain.names import objection, project_names
from memsync.brain.pages import plan_pages
from memsync.keys.meta import Meta, folder_record
from memsync.keys.names import fold, folder_of
from memsync.notes.blob import Blob
from tests.support.lab import note

READER = MarkdownIt("commonmark").enable("table")
PROJECT = {
    "feedback_tabs.md": note("use-tabs"),
    "my note (old).md": note("PR #12 notes"),
    "sub/deep.md": note("deep"),
    "café.md": "No header.\n",
    "chart.png": "",
}


def blobs(files):
    return {path: Blob.of(text if isinstance(text, bytes) else text.encode()) for path, text in files.items()}


def adapted(text, path="n.md"):
    return plan_pages(blobs({**PROJECT, path: text}), {}, lambda path: 0)[1][path].data


def inline_tokens(text):
    return [child for token in READER.parse(text) for child in token.children or ()]


def destinations(text):
    tokens = inline_tokens(text)
    return [unquote(t.attrs.get("href") or t.attrs["src"]) for t in tokens if t.type in ("link_open", "image")]


def properties(text):
    return yaml.safe_load(adapted(text).decode().split("\n---\n")[0])


@pytest.mark.parametrize(
    ("link", "destination"),
    [
        ("[[feedback_tabs]]", "./feedback_tabs.md"),
        ("[[feedback_tabs.md]]", "./feedback_tabs.md"),
        ("[[use-tabs]]", "./feedback_tabs.md"),
        ("[[feedback-tabs]]", "./feedback_tabs.md"),
        ("[[Use_Tabs|why]]", "./feedback_tabs.md"),
        ("[[use-tabs#Why not]]", "./feedback_tabs.md#Why not"),
        ("[[PR #12 notes]]", "./my note (old).md"),
        ("[[deep]]", "./sub/deep.md"),
        ("[[cafe\u0301]]", "./café.md"),
        ("![[chart.png]]", "./chart.png"),
        ("[[use-tabs]](説明)", "./feedback_tabs.md"),
        ("[[nowhere]]", "./nowhere.md"),
        ("[Tabs](feedback-tabs.md)", "./feedback_tabs.md"),
        ('[Tabs](feedback-tabs.md "Why tabs")', "./feedback_tabs.md"),
        ("[Tabs][1]\n\n[1]: use-tabs.md 'Why'\r\n", "./feedback_tabs.md"),
        ("[Tabs]\n\n[tabs]: <Feedback Tabs.md>", "./feedback_tabs.md"),
        ("[[memory/use-tabs]]", "./feedback_tabs.md"),
        ("[Tabs](./memory/feedback_tabs.md)", "./feedback_tabs.md"),
        ("[Why]: see [[use-tabs]]", "./feedback_tabs.md"),
        ("1. a\n   - b\n\n       [[use-tabs]]", "./feedback_tabs.md"),
        ("- a\n\n\t- [[use-tabs]]", "./feedback_tabs.md"),
        ("[Old](my note (old).md)", "./my note (old).md"),
        ("| a |\n|---|\n| [[use-tabs\\|why]] |", "./feedback_tabs.md"),
        ("- item\n\n    [[use-tabs]]", "./feedback_tabs.md"),
        ("a ` b\n\n[[use-tabs]] ` c", "./feedback_tabs.md"),
        ("- a ` b\n- [[use-tabs]] ` c", "./feedback_tabs.md"),
        ("> ```\n> code\n\n[[use-tabs]]", "./feedback_tabs.md"),
        ("```x``` [[use-tabs]]", "./feedback_tabs.md"),
        ("```\r\ncode\r\n```\r\n[[use-tabs]]", "./feedback_tabs.md"),
    ],
)
def test_a_link_leads_into_its_own_project(link, destination):
    assert destinations(adapted(link).decode()) == [destination]


def test_a_link_from_a_subfolder_is_relative():
    found = destinations(adapted("[[use-tabs]] [[deep]]", "sub/n.md").decode())
    assert [posixpath.normpath(f"sub/{path}") for path in found] == ["feedback_tabs.md", "sub/deep.md"]


@pytest.mark.parametrize(
    "text",
    [
        "`[[use-tabs]]` and ``a ` [[use-tabs]]``\n",
        "`a\n[[use-tabs]]`\n",
        "```sh\n[[use-tabs]]\n```\n",
        "````\n```\n[[use-tabs]]\n````\n",
        "1. ~~~\n   [[use-tabs]]\n   ~~~\n",
        "> ```\n> [[use-tabs]]\n> ```\n",
        "```\n[[use-tabs]], never closed\n",
        "Text.\n\n    [[use-tabs]]\n",
        "- item\n\n      [[use-tabs]]\n",
        "1. item\n\n\t\t[[use-tabs]]\n",
        '[a](feedback_tabs.md "Title") [b](../other/memory/deep.md)\n\n[c]: feedback_tabs.md\n[^1]: use-tabs.md\n',
        "if [[ -f x ]], [[1, 2]], [[:alpha:]], [[#Heading]], \\[[use-tabs]], [[1]](https://example.com)\n",
        "[a](feedback_tabs.md) [b](../other/deep.md) [c](docs/deep.md) [d](https://example.com/deep.md)\n",
        b"caf\xe9 is not UTF-8\r\n",
    ],
)
def test_code_and_what_is_no_wikilink_are_left_alone(text):
    assert adapted(text) == blobs({"": text})[""].data


def test_a_link_follows_a_note_that_arrives_or_is_renamed():
    pages = {}
    for files, destination in [
        ({}, "./tabs.md"),
        ({"a.md": note("tabs")}, "./a.md"),
        ({"a.md": note("tabs"), "b.md": note("b")}, "./a.md"),
        ({"a.md": note("spaces"), "b.md": note("tabs")}, "./b.md"),
    ]:
        pages, mirrored = plan_pages(blobs({"n.md": "[[tabs]]", **files}), pages, lambda path: 0)
        assert destinations(mirrored["n.md"].data.decode()) == [destination]
        assert mirrored["n.md"] == Blob.of(mirrored["n.md"].data)


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_header_becomes_flat_and_valid(save):
    header = [
        "name: 2024",
        "description: Ports: use #5433",
        "type: user",
        "related: [[use-tabs]], [[deep]]",
        "metadata:",
        "  type: project",
        "  tags:",
        "    - no",
        "    - a, b",
        "  pinned: true",
        "  due: 2026-13-45",
        "  modified: 2026-01-02T03:04:05.000Z",
    ]
    assert properties(save("\n".join(["---", *header, "---", "Body."]))) == {
        "name": "2024",
        "description": "Ports: use #5433",
        "type": "user",
        "related": ["[[./feedback_tabs|use-tabs]]", "[[./sub/deep|deep]]"],
        "tags": ["no", "a, b"],
        "pinned": True,
        "due": "2026-13-45",
        "modified": datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC),
    }


@pytest.mark.parametrize("header", ["Only prose here.", "Prose here.\nname: n", "name: n\n# Prose here.\ntype: user"])
def test_text_in_a_header_that_is_no_property_is_kept(header):
    assert b"rose here." in adapted(f"---\n{header}\n---\nBody.\n")


@settings(max_examples=150)
@given(st.text(st.characters(exclude_characters="\r\n", exclude_categories=["Cs"]), max_size=20))
def test_any_description_survives(text):
    assert properties(note("n", description=f"<{text}>"))["description"] == f"<{text}>"


@settings(max_examples=150)
@given(st.text("ab1 []()|*_`<>#\\&!~=-:\n", max_size=20))
def test_text_on_the_front_page_stays_text(text):
    line = (0.0, "n [1].md", f"x{text}x", f"y{text}y")
    summary = Summary(1, 0.0, "n [1].md", [line])
    page = front_page({"p": summary}, {"p": "~/p"}, summary, [Attention(f"z{text}z", "held.")], False).decode()
    forms = {"text": "{}", "code_inline": "`{}`"}
    shown = "".join(forms.get(token.type, "").format(token.content) for token in inline_tokens(page))
    for mark, times in zip("xyz", (3, 3, 1), strict=True):
        assert shown.count(" ".join(f"{mark}{text}{mark}".split())) >= times
    assert set(destinations(page)) == {"./All notes.base", "./projects/p/n [1].md", "./global/n [1].md"}


def test_the_table_is_valid_yaml():
    table = yaml.safe_load(TABLE)
    assert table["views"][0]["type"] == "table" and isinstance(table["formulas"]["project"], str)
    assert all(isinstance(test, str) for test in table["filters"]["and"][-1]["or"])


def names_of(keys, given=None):
    records = {folder_record(key): {"key": key, "name": (given or {}).get(key)} for key in keys}
    names = project_names(Meta(records), [folder_of(key) for key in keys])
    return [names[folder_of(key)] for key in keys]


def test_default_names_are_short_and_unique():
    expected = {
        "~/code/app": "app",
        "~/work/api": "api (work)",
        "~/personal/API": "API (personal)",
        "~/a/src/web": "web (a)",
        "~/b/src/web": "web (b)",
        "~": "home",
        "~/.dotfiles": "dotfiles",
        "/workspace#shop": "shop",
        "~/x/aux": "_aux",
        "~/x/what?": "what-",
    }
    assert names_of(expected) == list(expected.values())


@pytest.mark.parametrize("name", ["..", "../../x", "a\\b", "C:", ".git", "NUL.txt", "a#b", "a\x1b", "x" * 101, "", 7])
def test_a_name_from_the_remote_is_checked(name):
    assert names_of(["~/code/app"], {"~/code/app": name}) == ["app"]


def test_a_given_name_comes_before_a_default_and_two_alike_stay_apart():
    keys = ["~/a/one", "~/b/two", "~/c/shop"]
    assert names_of(keys, {"~/a/one": "Shop", "~/b/two": "SHOP"}) == ["Shop", "SHOP 2", "shop (c)"]


@given(st.lists(st.lists(st.sampled_from(["a", "A?", "a*", "con", "...", " a", "é" * 60]), min_size=1, max_size=3)))
def test_names_are_always_legal_and_distinct(paths):
    names = names_of({fold("~/" + "/".join(parts)) for parts in paths})
    assert not any(map(objection, names)) and len(set(map(fold, names))) == len(names)
