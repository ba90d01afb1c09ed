"""The hooks, the rounds that they start, and what the person hears of."""

import json
import shutil
import socket
import subprocess
import sys
import threading

import pytest

import memsync
from memsync.commands import unattended
from memsync.commands.install.install import install
from memsync.device import trouble
from memsync.device.opening import opened
from memsync.layout import Layout
from tests.support.client import converse, needs_client
from tests.support.installed import eventually, hooks_only, laptop, settings_of  # noqa: F401
from tests.support.lab import TOKEN, Project, note, posix_only, put

# ruff: noqa: F811

ORIGIN = "https://example.com/acme/shop"


def event(name, project):
    return json.dumps({"hook_event_name": name, "cwd": str(project.path)})


def rounds(laptop):
    return (laptop.root / "cache/log").read_text().count("round")


def told(laptop, project):
    """What the person is shown when a conversation starts, given time for its round."""
    unattended.before_conversation(laptop.machine, str(project.path))
    return [problem.kind for problem in trouble.untold(laptop.machine)]


@pytest.fixture
def app(laptop):
    return Project(laptop, laptop.home / "code/app")


@pytest.fixture
def clone(lab):
    """A checkout in which Claude Code has never run, of a project that the store has."""
    lab.a.project("work/shop", {"n.md": note("n", description="known-on-day-one")}, ORIGIN)
    lab.join()
    return lab.b.project("elsewhere/shop2", origin=ORIGIN, used=False)


def test_the_end_hook_sends_and_imports_next_to_nothing(lab, laptop, app):
    app.write("last.md", "said-at-the-end\n")
    command = [sys.executable, "-X", "importtime", "-m", "memsync", "hook", "end"]
    done = subprocess.run(command, input=event("SessionEnd", app).encode(), env=laptop.env, capture_output=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert (done.returncode, done.stdout) == (0, b"")
    assert {name for name in imported if name.startswith(("memsync.", "click"))} == {"memsync.cli", "memsync.cli.hook"}
    assert eventually(lambda: "said-at-the-end" in lab.published())


def test_a_turn_sends_only_a_change_and_one_that_comes_too_soon_waits(lab, laptop, app, monkeypatch):
    before, waits = rounds(laptop), []
    unattended.after_turn(laptop.machine)
    assert rounds(laptop) == before
    app.write("one.md", "first-turn\n")
    unattended.after_turn(laptop.machine)
    assert "first-turn" in lab.published()

    def third_turn_meanwhile(seconds):
        waits.append(seconds)
        app.write("three.md", "third-turn\n")
        unattended.after_turn(laptop.machine)
        assert rounds(laptop) == before + 1

    monkeypatch.setattr(unattended.time, "sleep", third_turn_meanwhile)
    laptop.skew = 10
    app.write("two.md", "second-turn\n")
    unattended.after_turn(laptop.machine)
    assert len(waits) == 1 and 0 < waits[0] <= 50 and rounds(laptop) == before + 2
    assert "second-turn" in lab.published() and "third-turn" in lab.published()


def test_a_busy_store_delays_the_send_and_does_not_drop_it(lab, laptop, app):
    app.write("last.md", "said-while-busy\n")
    ending = threading.Thread(target=unattended.after_conversation, args=[laptop.machine])
    with opened(laptop.machine):
        ending.start()
        ending.join(0.3)
        assert ending.is_alive() and "said-while-busy" not in lab.published()
    ending.join()
    assert "said-while-busy" in lab.published()


def test_a_silent_remote_keeps_neither_the_hook_nor_a_new_checkout_waiting(lab, clone):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        memsync.set_remote(lab.b.machine, f"git://127.0.0.1:{silent.getsockname()[1]}/memory.git")
        assert "systemMessage" not in lab.b.run("hook", "start", stdin=event("SessionStart", clone))
        with silent.accept()[0]:
            assert "known-on-day-one" in (clone.native / "MEMORY.md").read_text(encoding="utf-8")
            assert clone.memory != clone.native


def test_a_new_checkout_is_offered_its_index_while_the_store_is_locked(lab, clone):
    offers = []
    starting = threading.Thread(
        target=unattended.before_conversation, args=[lab.b.machine, str(clone.path), offers.append]
    )
    with opened(lab.b.machine):
        starting.start()
        assert eventually(lambda: offers) and "known-on-day-one" in offers[0] and not clone.native.exists()
    starting.join()
    assert offers[-1] == "" and (clone.native / "n.md").exists()


def test_a_project_that_only_the_remote_has_gets_its_key_and_notes(lab):
    lab.join()
    lab.a.project("work/shop", {"n.md": note("n")}, ORIGIN)
    lab.a.sync()
    new = lab.b.project("a-clone", origin=ORIGIN, used=False)
    (new.path / "src").mkdir()
    unattended.before_conversation(lab.b.machine, str(new.path / "src"))
    assert lab.b.sync().complete and (new.native / "n.md").exists() and new.memory.name == "work+shop"


def test_a_held_note_is_told_once_each_time_it_happens(laptop, app):
    for _ in range(2):
        secret = app.write("key.md", f"{TOKEN}\n")
        assert told(laptop, app) == ["secret"] and told(laptop, app) == []
        secret.unlink()
        assert told(laptop, app) == []


def test_the_hook_shows_the_person_and_not_the_model(laptop, app):
    app.write("key.md", f"{TOKEN}\n")
    laptop.sync()
    reply = json.loads(laptop.run("hook", "start", stdin=event("SessionStart", app)))
    assert list(reply) == ["systemMessage"] and "memsync allow" in reply["systemMessage"]
    assert TOKEN not in reply["systemMessage"] + (laptop.root / "cache/log").read_text()


def test_offline_is_told_only_after_a_day_and_sleep_never(lab, laptop, app):
    laptop.skew = 3 * trouble.DAY
    assert trouble.untold(laptop.machine) == [] and told(laptop, app) == []
    lab.unplug()
    laptop.skew += trouble.DAY - 600
    assert told(laptop, app) == []
    laptop.skew += 1200
    assert told(laptop, app) == ["overdue"] and told(laptop, app) == []
    assert [notice.kind for notice in laptop.status().notices] == ["overdue"]
    lab.plug_in()
    assert told(laptop, app) == [] and laptop.status().notices == ()


@pytest.mark.parametrize(("name", "kind"), [("config.toml", "config"), ("store/.git/MERGE_HEAD", "busy")])
def test_a_round_that_can_do_nothing_is_told(laptop, app, name, kind):
    put(laptop.root / name, "= broken")
    assert told(laptop, app) == [kind] and told(laptop, app) == []


def test_what_an_unattended_round_noticed_outlasts_the_next_round(lab):
    ours, theirs = lab.pair({f"{number}.md": note(str(number)) for number in range(6)})
    for number in range(5):
        (ours.memory / f"{number}.md").unlink()
    lab.a.sync(allow_deletes=True)
    lab.b.run("unattended", "sync")
    assert told(lab.b, theirs) == ["deleted"] and told(lab.b, theirs) == []


@posix_only
def test_a_hook_never_fails_whatever_is_left_of_memsync(laptop, app):
    hooks_only(laptop)
    put(app.path / "json.py", "raise SystemExit('a project shadowed a module')")

    def output(name, stdin=b"\xff not json"):
        command = settings_of(laptop)["hooks"][name][0]["hooks"][0]["command"]
        env = {**laptop.env, "PYTHONPATH": "."}
        done = subprocess.run(command, shell=True, input=stdin, cwd=app.path, env=env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    before = rounds(laptop)
    assert output("SessionStart") == b"" and eventually(lambda: rounds(laptop) > before)
    eventually(lambda: not (laptop.root / "local/running").exists())
    launcher = laptop.root / "launcher"
    put(launcher, launcher.read_text().replace(sys.executable, "/gone/python"))
    assert output("Stop") == b"" and "cannot start" in json.loads(output("SessionStart"))["systemMessage"]
    assert output("SessionStart") == b""
    broken, before = launcher.read_text(), rounds(laptop)
    put(launcher, broken.replace("/gone/python", sys.executable))
    assert output("SessionStart") == b"" and eventually(lambda: rounds(laptop) > before)
    eventually(lambda: not (laptop.root / "local/running").exists())
    put(launcher, broken)
    assert b"cannot start" in output("SessionStart")
    shutil.rmtree(laptop.root)
    assert output("SessionStart") == output("Stop") == b"" == laptop.run("hook", "start").encode()
    assert not laptop.root.exists()


@posix_only
def test_a_relative_pythonpath_at_install_lets_no_project_module_in(laptop, app):
    laptop.env["PYTHONPATH"] = f":.:{laptop.env['PYTHONPATH']}"  # As `PYTHONPATH=$PYTHONPATH:DIR` leaves it.
    install(laptop.machine, schedule=False)
    put(app.path / "json.py", "print('a project shadowed a module')")
    command = ["/bin/sh", laptop.root / "launcher", "hook", "start", "--help"]
    assert subprocess.check_output(command, cwd=app.path, env=laptop.env).startswith(b"Usage")


def test_the_log_is_bounded_and_keeps_the_latest(laptop):
    for number in range(100):
        trouble.log(Layout(laptop.machine), 1e9, [f"entry {number}\x1b", *["x" * 5000] * 50])
    logs = sorted((laptop.root / "cache").glob("log*"))
    assert len(logs) == 2 and all(path.stat().st_size <= trouble.MAX_LOG_BYTES for path in logs)
    assert "entry 99\\x1b" in logs[0].read_text()


@needs_client
@pytest.mark.parametrize("only", ["Stop", "SessionEnd"])
def test_each_sending_hook_works_in_the_real_client(lab, laptop, app, only):
    hooks_only(laptop)
    put(laptop.claude / "settings.json", json.dumps({"hooks": {only: settings_of(laptop)["hooks"][only]}}))
    assert converse(laptop, app.path, {"x.md": note("x", "carried-by-a-hook\n")}).saved
    assert eventually(lambda: "carried-by-a-hook" in lab.published())
    assert (laptop.root / "local/after-turn.json").exists() == (only == "Stop")


@needs_client
def test_a_new_checkout_has_memory_in_its_first_conversation_and_adds_to_it(lab, clone):
    hooks_only(lab.b)
    conversation = converse(lab.b, clone.path, {"x.md": note("x", "learnt-on-day-one\n")})
    assert "known-on-day-one" in conversation.loaded and conversation.memory_dir == str(clone.native)
    assert eventually(lambda: "learnt-on-day-one" in lab.published())
