"""The gate's check for news over ssh."""

import pytest

from tests.store.test_remotes import ssh_calls, sshd  # noqa: F401
from tests.support.gate import arm, was_skipped
from tests.support.lab import git, kinds, let_files_age, note, put


@pytest.fixture
def app(lab, sshd, monkeypatch):  # noqa: F811
    let_files_age(monkeypatch)
    sshd.client(lab.a.home, lab.a.bin / "ssh")
    project = lab.a.project("code/app", {"one.md": note("one")})
    lab.a.migrate(remote=f"forge:{lab.remote}")
    git(lab.remote, "tag", "old", "main")
    arm(lab.a)
    return project


def sync_counting_sessions(laptop):
    before = len(ssh_calls(laptop))
    report = laptop.sync()
    return report, len(ssh_calls(laptop)) - before


@pytest.mark.parametrize("change", [(), ("tag", "new", "main"), ("tag", "--delete", "old")])
def test_a_round_is_skipped_with_one_session_whatever_other_refs_do(lab, app, change):
    if change:
        git(lab.remote, *change)
    for _ in range(2):
        assert sync_counting_sessions(lab.a)[1] == 1 and was_skipped(lab.a)


def test_news_arrives_through_the_session_that_found_it(lab, app):
    lab.b.migrate(remote=str(lab.remote))
    put(lab.b.store / "global/new.md", note("new"))
    lab.b.sync()
    report, sessions = sync_counting_sessions(lab.a)
    assert "global/new.md" in [change.path for change in report.received] and sessions == 1


def test_an_edit_is_sent(lab, app):
    app.append("one.md", "More.\n")
    assert lab.a.sync().sent and "More." in lab.published()


def test_a_new_default_branch_at_the_same_commit_is_noticed(lab, app):
    git(lab.remote, "branch", "trunk", "main")
    arm(lab.a)
    git(lab.remote, "symbolic-ref", "HEAD", "refs/heads/trunk")
    lab.a.sync()
    assert not was_skipped(lab.a)


def test_a_repository_that_has_gone_is_reported(lab, app):
    lab.unplug()
    assert kinds(lab.a.sync()) == ["no-repository"]


def test_the_round_after_a_failure_is_not_skipped(lab, app):
    put(lab.a.root / "cache/failure.json", "{}")
    assert lab.a.sync().complete and not was_skipped(lab.a)


def test_a_setting_that_forbids_ssh_is_heeded_before_the_call(lab, app):
    put(lab.a.home / ".gitconfig", '[protocol "ssh"]\nallow = never\n')
    report, sessions = sync_counting_sessions(lab.a)
    assert kinds(report) == ["git-setting"] and sessions == 0
