"""`status` and `doctor` on what is not covered: "everything" must mean that the laptop can be wiped."""

import json

import pytest

import memsync
from memsync.schedule import cron
from tests.support.client import converse, needs_client
from tests.support.installed import hooks_only, laptop, settings_of, stand_in  # noqa: F401
from tests.support.lab import init_repository, note, posix_only, put

# ruff: noqa: F811


def warnings(laptop, name):
    return [
        check.detail
        for check in memsync.doctor(laptop.machine).checks
        if (check.name, check.grade) == (name, "warning")
    ]


@pytest.mark.parametrize(
    ("folder", "below"),
    [
        (".claude-work", "projects/-code-site/memory"),
        (".config/claude", "projects/-code-site/memory"),
        (".claude/agent-memory", "reviewer"),
        ("code/app/.claude/agent-memory-local", "reviewer"),
    ],
)
def test_memory_that_is_not_synced_is_named(laptop, folder, below):
    assert laptop.status().safe
    put(laptop.home / folder / below / "m.md", note("m"))
    assert not laptop.status().safe and laptop.status().uncovered == (f"~/{folder}",)
    said = laptop.run("status")
    assert not said.startswith("Everything") and folder in said.splitlines()[0] and warnings(laptop, "coverage")


@pytest.mark.parametrize(
    ("accident", "kind"), [("deleted", "no-repository"), ("emptied", "no-repository"), ("unplugged", "offline")]
)
def test_a_repository_that_is_gone_from_its_drive_is_not_safe(lab, laptop, accident, kind):
    lab.unplug()
    if accident == "deleted":
        lab.remote.rmdir()
    elif accident == "emptied":
        init_repository(lab.remote, bare=True)
    assert not laptop.status().safe and [problem.kind for problem in laptop.status().problems] == [kind]


def test_a_project_is_shown_by_its_path_here(lab):
    lab.a.project("code/shop", {"n.md": note("n")}, "example.com:acme/shop")
    lab.b.project("src/store", origin="example.com:acme/shop")
    lab.join()
    assert "~/src/store (~/code/shop)" in lab.b.run("status")


@posix_only
def test_no_schedule_is_claimed_while_cron_is_not_running(laptop, monkeypatch):
    stand_in(laptop, "crontab")
    memsync.install(laptop.machine)
    for is_stopped in (False, True):
        monkeypatch.setattr(cron, "daemon_is_stopped", lambda is_stopped=is_stopped: is_stopped)
        assert laptop.status().scheduler == (None if is_stopped else "cron")


def test_hooks_that_another_tool_removed_are_reported(laptop):
    hooks_only(laptop)
    assert laptop.status().notices == ()
    put(laptop.claude / "settings.json", '{"model": "opus"}')
    assert [notice.kind for notice in laptop.status().notices] == ["hooks"] and "gone" in warnings(laptop, "hooks")[0]


@needs_client
@pytest.mark.parametrize("days", [90, 0])
def test_hooks_that_a_conversation_did_not_run_are_reported(laptop, days):
    hooks_only(laptop)
    put(laptop.claude / "settings.json", json.dumps({**settings_of(laptop), "cleanupPeriodDays": days}))
    converse(laptop, laptop.home / "code/app")
    assert laptop.status().hooks == bool(days) != bool(warnings(laptop, "hooks"))


@pytest.mark.parametrize(
    ("package", "rules", "ships"),
    [
        ({}, {}, True),
        ({"private": True}, {}, False),
        ({"files": ["dist"]}, {}, False),
        ({}, {".gitignore": ".claude/\n"}, False),
        ({}, {".gitignore": ".claude/\n", ".npmignore": "test\n"}, True),
        ({}, {".npmignore": "*.local.json\n"}, False),
    ],
)
def test_doctor_says_when_npm_would_ship_the_pointer(laptop, package, rules, ships):
    for name, text in {"package.json": json.dumps({"name": "app", **package}), **rules}.items():
        put(laptop.home / "code/app" / name, text)
    assert bool(warnings(laptop, "packages")) == ships


@pytest.mark.parametrize("command", [["remote"], ["migrate", "--remote"]])
def test_a_new_remote_is_told_to_get_an_ignored_projects_history(lab, laptop, command):
    memsync.ignore(laptop.machine, laptop.home / "code/app")
    assert "~/code/app" in laptop.run(*command, init_repository(lab.root / "second.git", bare=True)).splitlines()[1]
