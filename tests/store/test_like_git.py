"""Whatever works with git works with memsync, or is refused by name."""

import os
import time
from dataclasses import replace

import pytest

import memsync
from memsync.checkouts.repository import is_tracked
from memsync.store.remote.address import parse_address
from memsync.store.remote.credentials import logins
from memsync.store.remote.gitconfig import GitConfig
from tests.store.test_packs import assert_has, count, git_history, write
from tests.store.test_remotes import certificate, failure, forge, start, with_password  # noqa: F401
from tests.support import lab as laboratory
from tests.support.forge import FORGE_BIN
from tests.support.lab import files, git, kinds, note, put
from tests.support.servers import HOST, PASSWORD, USER, program, script


@pytest.fixture
def new_git(lab, monkeypatch):
    """The forge's git, which is a current one, for the tests and for laptop `a`."""
    if not FORGE_BIN:
        pytest.skip("FORGE_BIN is not set")
    path = os.path.join(os.path.dirname(FORGE_BIN), "git")
    monkeypatch.setattr(laboratory, "GIT", path)
    script(lab.a.bin / "git", f'exec {path} "$@"')
    lab.a.env["GIT_CONFIG_NOSYSTEM"] = "1"


def offered(laptop, url, challenges=()):
    config = GitConfig(laptop.machine, str(laptop.store / ".git"), url)
    return list(logins(laptop.machine, config, parse_address(url), challenges, redirected=False))


def test_a_helper_chosen_by_the_remote_gets_the_challenge(lab, forge, new_git):  # noqa: F811
    answer = f"echo username={USER}; echo password={PASSWORD}"
    helper = script(
        lab.root / "helper", f'while read -r line; do case "$line" in wwwauth*realm*) {answer};; esac; done'
    )
    put(lab.a.home / ".gitconfig", f'[includeIf "hasconfig:remote.*.url:https://{HOST}:*/**"]\npath = work\n')
    put(lab.a.home / "work", f"[credential]\nhelper = {helper}\n")
    assert start(lab.a, forge.url).sent


def test_a_helper_may_give_a_bearer_token(lab, new_git):
    helper = script(lab.root / "helper", "printf 'capability[]=authtype\\nauthtype=Bearer\\ncredential=abc\\n'")
    put(lab.a.home / ".gitconfig", f"[credential]\nhelper = {helper}\n")
    assert [login.header for login in offered(lab.a, "https://git.example/a")] == ["Bearer abc"]


@pytest.mark.parametrize("path", ["my%20memory.git", "my%20memory.git/"])
def test_a_password_saved_for_one_path(lab, path):
    script(lab.a.bin / "git", f'exec {program("git")} "$@"')
    lab.a.env["GIT_CONFIG_NOSYSTEM"] = "1"
    put(lab.a.home / ".gitconfig", "[credential]\nhelper = store\nuseHttpPath = true\n")
    put(lab.a.home / ".git-credentials", "https://k:no@git.example/other\nhttps://k:yes@git.example/my%20memory.git\n")
    assert [login.password for login in offered(lab.a, f"https://git.example/{path}")] == ["yes"]


def test_a_netrc_with_other_programs_words(lab):
    lines = ["# machine git.example login no password no", "machine mail.example port 993 login a password machine"]
    lines += ["macdef init", "machine git.example login no password no", ""]
    lines += ['machine Git.Example protocol https login kim password "a \\"b"', "default login any password one"]
    put(lab.a.home / ".netrc", "\r\n".join(lines))
    assert [login[:2] for login in offered(lab.a, "https://git.example/a")] == [("kim", 'a "b')]
    assert [login[:2] for login in offered(lab.a, "https://other.example/a")] == [("any", "one")]


@pytest.mark.parametrize("has_git", [False, True])
@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ('[http "{url}"]\npinnedPubkey = sha256//AAAA', "http.pinnedPubkey"),
        ('[protocol "https"]\nallow = never', "protocol.https.allow"),
        ("[http\n", "cannot be read"),
    ],
)
def test_a_safeguard_is_never_ignored(lab, forge, setting, name, has_git):  # noqa: F811
    if has_git:
        script(lab.a.bin / "git", f'exec {program("git")} "$@"')
    put(lab.a.home / ".gitconfig", setting.format(url=forge.url) + "\n")
    assert name in failure(start(lab.a, with_password(forge.url)), "git-setting").cause and not forge.seen
    put(lab.a.home / ".gitconfig", '[http "https://other.example"]\npinnedPubkey = sha256//AAAA\n')
    assert lab.a.sync().sent


def test_a_server_that_asks_for_a_pause_gets_it(lab, forge):  # noqa: F811
    times = []
    forge.before = lambda request: times.append(time.monotonic()) or (len(times) == 1 and (429, {"Retry-After": "1"}))
    assert start(lab.a, with_password(forge.url)).sent and times[1] - times[0] >= 1
    forge.seen.clear()
    forge.before = lambda request: (429, {"Retry-After": "600"})
    assert "600 s" in failure(lab.a.sync(), "offline").cause
    assert kinds(memsync.sync(replace(lab.a.machine, unattended=True))) == ["offline"] and len(forge.seen) == 1
    forge.before, lab.a.skew = lambda request: None, 601
    assert memsync.sync(replace(lab.a.machine, unattended=True)).problems == ()


def test_a_version_1_index_is_read_and_merged(tmp_path):
    repository, blobs = git_history(tmp_path, "-c", "pack.indexVersion=1")
    assert_has(repository, blobs)
    blobs |= write(repository, "new", 1)
    assert count(repository, "pack/*.pack") == 1
    assert_has(repository, blobs)


def test_an_incremental_multi_pack_index_goes_with_its_packs(tmp_path, new_git):
    repository, _ = git_history(tmp_path)
    git(repository, "multi-pack-index", "write", "--incremental")
    write(repository, "new", 1)
    assert count(repository, "pack/*.pack") == 1
    git(repository, "fsck", "--strict")


@pytest.mark.parametrize("version", [2, 4])
def test_a_tracked_file_of_a_sha256_checkout(tmp_path, version):
    git(tmp_path, "init", "--object-format=sha256")
    for name in (".claude/settings.json", ".claude/settings.local.json", "sub/other.json"):
        put(tmp_path / name, "{}")
    git(tmp_path, "-c", f"index.version={version}", "add", "-A")
    with_git = {"PATH": os.path.dirname(program("git")), "GIT_CONFIG_NOSYSTEM": "1"}
    assert all(is_tracked(str(tmp_path), ".claude/settings.local.json", environ) for environ in ({}, with_git))
    assert not is_tracked(str(tmp_path), "other.json", with_git)


def test_a_store_moved_to_reftable_is_refused_with_advice_that_works(lab, new_git):
    ours, _ = lab.pair({"one.md": note("one")})
    git(lab.a.store, "refs", "migrate", "--ref-format=reftable")
    ours.append("one.md", "More.\n")
    before = files(lab.a.store)
    with pytest.raises(memsync.MemsyncError, match=r"reftable.*git refs migrate --ref-format=files"):
        lab.a.sync()
    assert files(lab.a.store) == before
    git(lab.a.store, "refs", "migrate", "--ref-format=files")
    assert lab.a.sync().sent
