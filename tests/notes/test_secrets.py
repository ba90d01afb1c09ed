"""The secret detector."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memsync.notes.secrets import blank_secrets, find_secrets
from tests.support.secret_lines import fill, labelled

SEEDS = range(10)
DEVELOP = labelled("develop")
KNOWN_MISSES = [
    "Deploy hook: https://api.render.com/deploy/srv-«lower 20»?key=«url 11»",
    "E2E account: e2e+owner@acme.io, password `Testing«digits 3»!`",
]
KEY = "-----BEGIN «»OPENSSH PRIVATE KEY-----⏎" + "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUA" * 2 + "⏎«b64 70»⏎«b64 70»⏎"
KEY += "-----END OPENSSH PRIVATE KEY-----⏎"


def found(text):
    return find_secrets(text.encode())


def test_no_harmless_line_is_a_secret():
    alarms = {line for line, secret in DEVELOP if not secret for seed in SEEDS if found(fill(line, seed))}
    assert not alarms


def test_each_kind_of_secret_is_found():
    # A short random value sometimes reads like words.
    hits = {line: sum(bool(found(fill(line, seed))) for seed in SEEDS) for line, secret in DEVELOP if secret}
    assert [line for line, count in hits.items() if count < 6] == KNOWN_MISSES
    assert sum(hits.values()) >= 0.97 * len(hits) * len(SEEDS)


def test_lines_that_the_patterns_were_not_fitted_to_are_found_too():
    fresh = [bool(found(fill(line, seed))) for line, secret in labelled("fresh") if secret for seed in SEEDS]
    assert sum(fresh) >= 0.97 * len(fresh)


def test_a_secret_is_the_same_text_however_the_file_was_saved():
    for line, _ in DEVELOP:
        text = f"First.\n{fill(line)}\nLast.\n"
        saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"\xff"
        assert find_secrets(saved) == found(text)
        assert all(secret.text in saved and 2 <= secret.line <= 2 + line.count("⏎") for secret in found(text))


def test_blanking_leaves_nothing_to_find_and_keeps_the_rest():
    for line, secret in DEVELOP:
        text = f"é \ud800 before\n{fill(line)}\nafter"
        blanked = blank_secrets(text)
        assert not find_secrets(blanked.encode(errors="replace"))
        assert blanked.startswith("é \ud800 before\n") and blanked.endswith("\nafter")
        assert secret or blanked == text


def test_secrets_come_once_each_with_their_kind_and_line():
    text = fill("DB_PASSWORD=«alnum 30»⏎⏎https://kim:ghp_«alnum 36»@github.com⏎API_KEY=sk-ant-«url 90»")
    kinds = [(secret.line, secret.kind) for secret in found(text)]
    assert kinds == [(1, "a password"), (3, "a GitHub token"), (4, "an Anthropic API key")]


def test_a_private_key_is_blanked_whole_and_told_from_another_of_its_type():
    assert blank_secrets(fill(KEY)).split("-----")[2] == "[secret]"
    (secret,) = found(fill(KEY))
    assert secret.text.decode() not in fill(KEY, seed=1)


def test_a_token_in_a_file_name_is_found():
    assert found(fill("notes/old-ghp_«alnum 36».md"))


@pytest.mark.parametrize("unit", ["eyJ-", "sk-A1", "://a:", "a@://a:b", "password=", "-----BEGIN «»PRIVATE KEY-----"])
def test_a_secret_after_a_long_repetition_is_found(unit):
    text = fill(unit) * 30_000 + fill("⏎ghp_«alnum 36»")
    assert [secret.kind for secret in found(text)] == ["a GitHub token"]


def test_a_pgpass_line_loses_only_its_password_when_blanked():
    line = fill("db.acme.io:5432:shop:report:«alnum 16»")
    assert blank_secrets(f"Use `{line}`.") == "Use `db.acme.io:5432:shop:report:[secret]`."
    assert not found("db.acme.io:5432:shop:report:" + "\\" * 1000)


PIECES = [b"password", b"token", b"=", b": ", b"://", b"@", b"eyJ", b".", b"\n", b"aB3xK9mQ2zL7pW4v", "密码".encode()]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=20).map(b"".join))
def test_any_bytes_can_be_searched_and_blanked(data):
    assert all(secret.text and secret.text in data for secret in find_secrets(data))
    text = data.decode(errors="replace")
    assert (blank_secrets(text) != text) == bool(found(text))
