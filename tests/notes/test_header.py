"""Reading headers as people and Claude Code write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsync.notes.header import field, fields, modified_time, split_note
from tests.support.lab import note


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("description: fixed in PR #456: retries", "fixed in PR #456: retries"),
        ("description:tight", "tight"),
        ("Description: capital", "capital"),
        ('description: "a: b"', "a: b"),
        ('description: "say \\"hi\\" \\ud83d\\ude00"', 'say "hi" 😀'),
        ('description: "C:\\Users\\kim"', "C:\\Users\\kim"),
        ('description: "this" or "that"', '"this" or "that"'),
        ("description: 'it''s'", "it's"),
        ("description: [WIP] ünï 项目", "[WIP] ünï 项目"),
        ("description: >-\n  one\n  two: three", "one two: three"),
        ("description: |\n  one\n    # two", "one\n  # two"),
        ("description: one\n  two\n# comment", "one two"),
        ("metadata:\n  # comment\n  description: nested\n  other: x", "nested"),
        ("metadata: {type: user, description: 'in, line'}", "in, line"),
        ("other:\n  description: not ours", None),
    ],
)
@pytest.mark.parametrize(("bom", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_values(written, value, bom, end):
    text = bom + f"---\nname: n\n{written}\n---\ndescription: body\n".replace("\n", end)
    assert field(text.encode(), "description") == value


def test_fields_are_flattened():
    text = b"---\nname: n\ntags: [a, 'b c']\nmetadata:\n  type: user\n  see:\n  - x\n  - y\n---\n"
    assert fields(text) == {"name": "n", "tags": ["a", "b c"], "type": "user", "see": ["x", "y"]}


@pytest.mark.parametrize("text", [b"", b"plain\n---\n", b"---\nname: unclosed\n", b"----\nname: n\n---\n"])
def test_no_header(text):
    assert split_note(text) == (b"", text) and fields(text) == {}


def test_a_time_without_a_zone_is_utc():
    stamps = ["1970-01-02T00:00:00.000Z", "1970-01-02", "'1970-01-02T01:00:00+01:00'", "yesterday"]
    assert [modified_time(note("n", modified=stamp).encode()) for stamp in stamps] == [86400, 86400, 86400, None]


@given(st.lists(st.sampled_from([*"\n\r\"'\\[]{}|#- ", "a:", "metadata:", "---", "\udcff"])))
def test_any_header_can_be_read(parts):
    text = ("---\n" + "".join(parts) + "\n---\nbody").encode(errors="surrogateescape")
    header, body = split_note(text)
    assert header + body == text and header.rstrip().endswith(b"---")
    assert (field(text, "a") is None) == ("a" not in fields(text))
