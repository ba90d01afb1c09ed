"""Editing Claude Code's settings and our own."""

import json

import pytest

import memsync
from memsync.claude.settings import parse_settings, with_setting
from tests.support.lab import put


@pytest.mark.parametrize(
    "text",
    [
        '{"a":1}',
        '{"cleanupPeriodDays": 1e5}',
        '\ufeff{\r\n\t"a": [1,  2.50],\r\n\t"é": "\\u00e9"\r\n}',
        '{\n    "nested": {"pointer": "x"},\n    "s": "}, \\"pointer\\": 1"\n}\n\n',
    ],
)
def test_adding_and_removing_a_setting_keeps_every_other_byte(text):
    added = with_setting(text.encode(), "pointer", "~/日 $x")
    assert parse_settings(added) == {**json.loads(text.lstrip("\ufeff")), "pointer": "~/日 $x"}
    assert with_setting(added, "pointer", None) == text.encode()


@pytest.mark.parametrize("text", [None, b"", b" \n", b"{ }", b'{"p": null}', b'{"p": 1, "p": 2}'])
def test_an_empty_or_repeated_setting(text):
    assert parse_settings(with_setting(text, "p", "x")) == {"p": "x"}
    assert parse_settings(with_setting(text, "p", None)) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{\n"a": 1,\n}', "line [23]"),  # From Python 3.13 it is the comma's own line.
        (b"// mine\n{}", "line 1"),
        (b"[]", "not a JSON object"),
        (b'{"a": NaN}', "NaN"),
        ('{"a": 1}'.encode("utf-16"), "UTF-8"),
        (b'{"permissions": "all"}', "`permissions` is not an object"),
    ],
)
def test_a_file_that_claude_code_would_drop_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        with_setting(text, "p", "x")


def test_comments_in_config_survive_a_change(lab):
    put(lab.a.root / "config.toml", "\ufeff# mine\r\nfuture = 1\r\n")
    lab.a.migrate(remote=lab.remote)
    text = (lab.a.root / "config.toml").read_text()
    assert "# mine" in text and "future = 1" in text and memsync.get_remote(lab.a.machine) == str(lab.remote)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('ignore = ["~/a"', "TOML"),
        ('ignore = "~/a"', "a list of strings"),
        ('ignore = ["work"]', "not a full path"),
        ('only = ["$HOME/work"]', "not a full path"),
        ('ignore = ["~/work/*"]', "pattern"),
        ('[memsync]\nignore = ["~/a"]', "must stand above"),
    ],
)
def test_a_doubtful_config_stops_everything(lab, text, cause):
    put(lab.a.root / "config.toml", text)
    with pytest.raises(memsync.MemsyncError, match=cause):
        lab.a.migrate(remote=lab.remote)
