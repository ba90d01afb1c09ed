"""Sanitized names, keys, folder names, origins and meta records."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsync.claude.paths import sanitize
from memsync.keys.meta import merge_records
from memsync.keys.names import fold, folder_name, is_valid, natural_key
from memsync.keys.origins import normalize_origin, redact

BELOW = "/home/ann/project/"


@pytest.mark.parametrize(
    ("last", "name"),
    [
        ("MyApp2", "MyApp2"),
        ("my.app_v2 ", "my-app-v2-"),
        ("caf\u00e9", "caf-"),
        ("cafe\u0301", "cafe-"),
        ("项目", "--"),
        ("z👩\u200d💻z", "z-----z"),
        ("b" * 182, "b" * 182),
        ("c" * 183, "c" * 182 + "-qla9cy"),
        ("i" * 181 + "😀", "i" * 181 + "--o1idp5"),
    ],
)
def test_names_are_sanitized_as_claude_code_does(last, name):
    assert sanitize(BELOW + last) == "-home-ann-project-" + name


@pytest.mark.parametrize(
    ("key", "folder"),
    [
        ("~/code/app", "code+app"),
        ("~/Code/App", "code+app"),
        ("~", "+home"),
        ("~/home", "home"),
        ("~/my_app.v2", "my_app.v2"),
        ("~/code+app", "code+app=7751a26565ba"),
        ("~/.config/nvim", "config+nvim=90296f4ccf77"),
        ("~/my code/app", "my-code+app=22fd25832a4b"),
        ("~/仕事/日報", "仕事+日報=d1d3dfb11776"),
        ("~/aux", "aux=ede95de4ef3d"),
        ("~/code/build.tmp", "code+build.tmp=997a42677a35"),
        ("~/con.d", "con-d=74c09f18b0aa"),
        ("/workspace#shop", "workspace-shop=8aa2e1b8f4d6"),
        ("~/work/app#diary", "work+app-diary=a9ee7ee62bfc"),
        ("D:/src/app", "d-+src+app=1aae71aa5c92"),
        (
            "~/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/end",
            "ong+long+long+long+long+long+long+long+long+long+long+long+long+end=961c1d437cca",
        ),
    ],
)
def test_folder_names_are_part_of_the_format(key, folder):
    assert folder_name(key) == folder


keys = st.lists(st.sampled_from([*"aB+. #é日/=~-", "con", "x" * 50, "e\u0301"]), min_size=1).map(
    lambda p: "~/" + "".join(p)
)


@given(keys, keys)
def test_folder_names_are_flat_short_legal_and_distinct(one, other):
    name = folder_name(one)
    assert len(name.encode()) <= 80
    assert not re.search(r'[<>:"/\\|?* ]|^\.|\.$|^con(\.|$)', name)
    assert (name == folder_name(other)) == (fold(one) == fold(other))


def test_a_key_outside_the_home_names_its_repository():
    assert natural_key("/workspace", "shop") == "/workspace#shop"
    assert natural_key("/workspace", None) == "/workspace"
    assert natural_key("~/cafe\u0301", "shop") == "~/caf\u00e9"


@pytest.mark.parametrize("key", ["~/../x", "relative", "~/a\x1b[2J", "~/a\\..\\b", "~other/x", "", None, 3])
def test_what_cannot_be_a_key(key):
    assert not is_valid(key)


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:Acme/shop.git",
        "example.com:/acme/shop",
        "ssh://git@example.com:2222/acme/shop.git/",
        "https://kim:p@ss@Example.com/acme/shop",
        "git://example.com/acme/shop.git",
    ],
)
def test_every_spelling_of_an_origin_is_one(url):
    assert normalize_origin(url) == "example.com/acme/shop"


@pytest.mark.parametrize("url", ["/srv/shop.git", "../shop", "file:///srv/shop", "C:\\src\\shop", ""])
def test_a_local_origin_identifies_nothing(url):
    assert normalize_origin(url) is None


def test_passwords_leave_addresses():
    assert redact("see https://kim:p@s/s@example.com/x now") == "see https://example.com/x now"
    assert redact("ssh://git:pw@example.com/x") == "ssh://git@example.com/x"


def test_records_merge_field_by_field():
    base = {"name": "old", "origins": ["a"], "state": "joined"}
    ours = {"name": "zed", "origins": ["a", "c"], "state": "apart", "future": 1}
    theirs = {"name": "abe", "origins": ["a", "b"], "state": "joined"}
    merged = {"name": "abe", "origins": ["a", "b", "c"], "state": "apart", "future": 1}
    assert merge_records(base, ours, theirs) == merge_records(base, theirs, ours) == merged
