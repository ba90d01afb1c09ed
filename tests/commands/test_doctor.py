"""`doctor`, the rest of `status`, completion and colour."""

import json
import os
import shutil
from contextlib import suppress

import pytest

import memsync
from memsync.commands.health.doctor import doctor
from tests.support.installed import hooks_only, laptop, program  # noqa: F401
from tests.support.lab import PARTIAL, TOKEN, files, note, posix_only, put

# ruff: noqa: F811

FOLDER = ".memsync/store/projects/code+app"


def findings(laptop):
    """What is wrong, apart from there being no schedule."""
    checks = [c for c in doctor(laptop.machine).checks if c.grade in ("warning", "failed") and c.name != "schedule"]
    assert all(check.remedy for check in checks)
    return {(check.name, check.grade): check.detail for check in checks}


def test_a_healthy_device_passes_and_is_not_written_to(laptop):
    hooks_only(laptop)
    before = files(laptop.home)
    report = json.loads(laptop.run("doctor", "--json"))
    assert files(laptop.home) == before and set(report) == {"problems", "notices", "checks"}
    not_ok = {check["name"]: check["grade"] for check in report["checks"] if check["grade"] != "ok"}
    assert not_ok == {"client": "unknown", "schedule": "warning"} and len(report["checks"]) == 18


@pytest.mark.parametrize(
    ("path", "content", "name", "grade", "words"),
    [
        (".claude/settings.json", "{\n,}", "settings", "failed", "line 2"),
        (".claude/settings.json", '{"autoMemoryEnabled": false}', "auto-memory", "failed", "turns auto-memory off"),
        (".claude/settings.json", "{}", "hooks", "warning", "does not have"),
        (".claude/CLAUDE.md", "<!-- memsync:start -->", "block", "failed", "line 1"),
        ("code/app/.claude/settings.local.json", "{", "pointers", "failed", "settings.local.json"),
        ("code/app/.claude/settings.local.json", "{}", "pointers", "warning", "does not point"),
        ("code/app/.claude/settings.json", '{"autoMemoryEnabled": false}', "auto-memory", "warning", "code/app"),
        ("code/app/.devcontainer/devcontainer.json", "{}", "containers", "warning", "~/code/app"),
        (".stfolder/x", "", "location", "failed", "cloud drive"),
        (f"{FOLDER}/key.md", TOKEN, "notes", "failed", "key.md"),
        (f"{FOLDER}/MEMORY.md", "- [Gone](gone.md)\n", "links", "warning", "gone.md"),
        (f"{FOLDER}/MEMORY.md", "Free text.\n" * 300, "indexes", "warning", "first 200"),
    ],
    ids=lambda value: value[:20],
)
def test_each_fault_is_found(laptop, path, content, name, grade, words):
    hooks_only(laptop)
    put(laptop.home / path, content)
    assert words in findings(laptop)[name, grade]


@posix_only
def test_an_old_client_and_a_python_that_is_gone(laptop):
    hooks_only(laptop)
    program(laptop, "claude", "echo '2.1.140 (Claude Code)'")
    put(laptop.root / "launcher", "exec /gone/python\n")
    assert set(findings(laptop)) == {("client", "failed"), ("hooks", "failed"), ("search", "failed")}


def test_a_missing_remote_and_a_damaged_store(lab, laptop):
    hooks_only(laptop)
    lab.unplug()
    assert set(findings(laptop)) == {("remote", "failed")}
    shutil.rmtree(laptop.store / ".git/objects", onerror=lambda remove, path, _: (os.chmod(path, 0o700), remove(path)))
    assert ("store", "failed") in findings(laptop)


@pytest.mark.parametrize("damage", ["a note's bytes", "the pack's index", "a lost pack"])
def test_damage_in_a_pack_is_found_though_no_round_reads_there(lab, damage):
    lab.a.project("code/app", {f"n{n}.md": note(f"n{n}", "A fact.\n" * n) for n in range(30)})
    lab.a.migrate()
    put(lab.a.store / "global/later.md", note("later"))
    lab.a.sync()
    assert ("store", "failed") not in findings(lab.a)
    [pack] = (lab.a.store / ".git/objects/pack").glob("*.pack")
    file = pack.with_suffix(".idx") if "index" in damage else pack
    data = file.read_bytes()
    file.chmod(0o600)
    file.unlink()
    if "lost" not in damage:
        file.write_bytes(data[:1300] + bytes(40) + data[1340:])
    assert ("store", "failed") in findings(lab.a)


def test_before_migrate_there_is_still_a_report(lab):
    assert "memsync migrate" in json.loads(lab.a.run("doctor", "--json", code=PARTIAL))["checks"][0]["remedy"]


def test_status_names_what_a_wipe_would_lose_and_an_index_that_is_cut(laptop):
    private = laptop.project("private", {"n.md": note("n")})
    memsync.ignore(laptop.machine, private.path)
    put(laptop.home / FOLDER / "MEMORY.md", "Free text.\n" * 300)
    hooks_only(laptop)
    laptop.sync()
    lines = laptop.run("status").splitlines()
    assert lines[0].endswith("except 1 project that you keep out.")
    assert "Kept out  ~/private (you ignored ~/private)" in lines
    assert "Syncs     when a conversation starts and ends" in lines
    assert "~/private  ignore ~/private  never sent" in laptop.run("status", "--all")
    assert any("MEMORY.md" in line and "first 200" in line for line in lines)


@pytest.mark.parametrize(("typed", "offered"), [("doc", "doctor"), ("link . ~/CO", "~/code/app")])
def test_the_shell_completes_commands_and_keys(laptop, typed, offered):
    assert "_MEMSYNC_COMPLETE" in laptop.run("completion", "zsh")
    words = {"COMP_WORDS": f"memsync {typed}", "COMP_CWORD": str(len(typed.split()))}
    laptop.env |= {"_MEMSYNC_COMPLETE": "bash_complete", **words}
    assert laptop.run().split() == [f"plain,{offered}"]


@posix_only
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_is_for_a_terminal_that_wants_it(laptop, no_colour):
    laptop.env["NO_COLOR"] = no_colour
    assert "\x1b" not in laptop.run("status")
    ours, theirs = os.openpty()
    shown = b""
    with laptop.start("status", stdout=theirs), suppress(OSError):  # The far end closes when the command ends.
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"Everything here" in shown and (b"\x1b[" in shown) == (not no_colour)
