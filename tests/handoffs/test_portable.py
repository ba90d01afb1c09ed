"""What travels of a transcript."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsync.claude import portable
from memsync.claude.conversation import Conversation
from tests.support.handoffs import lines, said
from tests.support.lab import TOKEN

VALUES = st.recursive(
    st.none() | st.integers() | st.text('}\n"\\é\u2028') | st.sampled_from(["\ud83d", "user", "goal_status"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "cwd"]), inner),
    max_leaves=3,
)
FIELDS = dict.fromkeys(("uuid", "parentUuid", "cwd", "attachment", "message", "customTitle"), VALUES)
RECORDS = st.fixed_dictionaries({"type": st.sampled_from(["user", "attachment", "other", []])}, optional=FIELDS)


def strip(data):
    return portable.strip(io.BytesIO(data))


def records(data):
    return [json.loads(line) for line in bytes(strip(data).text).splitlines()]


@settings(max_examples=40)
@given(st.lists(RECORDS.map(lines) | st.just(b'{"torn\n'), max_size=5), RECORDS)
def test_text_survives_a_round_trip_and_only_grows(parts, more):
    text = strip(b"".join(parts)).text
    arrived = portable.as_transcript(text, portable.id_of(text), '/a "b"}\n', "title")
    assert strip(text).text == text == strip(arrived).text
    assert strip(b"".join(parts) + lines(more)).text.startswith(text)


def test_nothing_that_steers_is_kept():
    data = lines(
        said("hello", uuid="1", permissionMode="auto", cwd="/x", slug="s", sessionId="i", toolUseResult={"id": "cron"}),
        {"type": "attachment", "uuid": "2", "parentUuid": "1", "attachment": {"type": "goal_status", "condition": "c"}},
        {"type": "permission-mode", "permissionMode": "auto"},
        {"type": "from-a-later-client"},
    )
    removed = {"type": "attachment", "uuid": "2", "parentUuid": "1", "attachment": {"type": "memsync_removed"}}
    assert records(data) == [said("hello", uuid="1"), removed]


def test_a_file_saved_by_an_editor_gives_the_same_text():
    data = lines(said("héllo"), said("again"))
    saved = strip(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip())
    assert (saved.text, saved.torn) == (strip(data).text, 0)


@pytest.mark.parametrize(("lost", "torn"), [(b'{"uuid":"2","mess\n', 1), (lines(said("x" * 500, uuid="2")), 0)])
def test_a_lost_line_does_not_cut_off_the_turns_before_it(monkeypatch, lost, torn):
    monkeypatch.setattr(portable, "LONGEST_LINE", 200)
    data = lines(said("first", uuid="1")) + lost + lines(said("third", uuid="3", parentUuid="2"))
    assert records(data) == [said("first", uuid="1"), said("third", uuid="3", parentUuid="1")]
    assert (strip(data).torn, strip(data).enormous) == (torn, 1 - torn)


def test_nor_does_it_when_its_child_comes_later():
    data = lines(said("first", uuid="1")) + b'{"uuid":"2","mess\n'
    data += lines(said("one result", uuid="3", parentUuid="1"), said("another", uuid="4", parentUuid="2"))
    assert records(data)[-1]["parentUuid"] == "3"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{before}{TOKEN}" for before in ("é\ud83d:\n", "\t", "\f", "A=1\0", "\x1b[32m", 'a "max_tokens":1 ')),
        f"\x1b[01;31m\x1b[K{TOKEN[:4]}\x1b[m\x1b[K{TOKEN[4:]}",
        "\0".join(TOKEN),
        'password = "Tr0ub4dor&3x"',
    ],
)
def test_an_escape_hides_no_secret(text):
    before = strip(lines(said("hello"))).text
    whole = strip(lines(said("hello"), said(text))).text
    assert portable.first_secret(whole, len(before)) and not portable.first_secret(whole + before, len(whole))


def test_only_the_turns_after_an_arrival_are_this_machines():
    arrived = portable.as_transcript(strip(lines(said("there"), said("x" * 5000))).text, "id", "/app", "title")
    forked = arrived.partition(b"\n")[2]
    for data, expected in ((arrived, ["here"]), (forked, ["here"]), (lines(said("before")), ["before", "here"])):
        file = io.BytesIO(data + lines(said("here")))
        assert [turn.text for turn in Conversation(file, 0, len(file.getvalue()))] == expected
