"""The command line, from outside."""

import json
import os
import re

import pytest

import memsync
from memsync.cli.app import app
from tests.support.lab import DONE, FAILED, PARTIAL, USAGE, note, posix_only, put


def test_version_help_and_usage(lab):
    assert lab.a.run("--version").strip() == f"memsync {memsync.__version__}"
    assert "Examples:" in lab.a.run("migrate", "--help")
    assert "for help" in lab.a.run("sync", "--nope", code=USAGE)
    assert "memsync migrate" in lab.a.run("sync", code=FAILED)


def test_help_lists_every_command_once_by_job_but_not_hook(lab):
    listed = re.findall(r"^  ([a-z]+)  ", lab.a.run("--help"), re.M)
    assert listed[:2] == ["status", "sync"]
    assert sorted([*listed, "hook", "claude-search"]) == app.list_commands(None)


def test_every_command_has_an_example_and_every_example_names_real_options():
    for name in app.list_commands(None):
        command = app.get_command(None, name)
        examples = re.findall(rf"memsync (?:--store \w+ )?{name}\b(.*)", command.help.partition("Example")[2])
        used = {word for example in examples for word in re.split("  | -- ", example)[0].split() if word[0] == "-"}
        assert examples, name
        assert used <= {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}, name


def test_every_public_name_can_be_imported():
    assert all(getattr(memsync, name).__doc__ for name in memsync.__all__)


def test_migrate_ends_with_a_table_and_the_next_command(lab):
    lab.a.project("code/app", {"n.md": note("n")})
    put(lab.a.project("code/broken", {"n.md": note("n")}).settings, "{")
    lines = lab.a.run("migrate", "--remote", lab.remote, code=PARTIAL).splitlines()
    assert lines[1].split(None, 2) == ["~/code/app", "1", "moved into the store"]
    assert any("settings.local.json: not valid JSON at line 1" in line for line in lines)
    assert lines[-1].startswith("Next: `memsync install`")
    assert "Next" not in lab.a.run("migrate", code=PARTIAL)


def test_status_starts_with_the_answer(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    assert lab.a.run("status").startswith("Everything here has reached")
    ours.append("n.md", "More.\n")
    assert lab.a.run("status").startswith("Not everything here has reached the remote: 1 changed file")
    assert json.loads(lab.a.run("status", "--json"))["projects"][0]["key"] == "~/code/app"


def test_a_password_in_the_remote_is_never_shown(lab):
    lab.a.migrate()
    said = lab.a.run("remote", "https://kim:hunter2@example.invalid/m.git") + lab.a.run("remote") + lab.a.run("status")
    said += lab.a.run("remote", "https://kim:my hunter2@example.invalid/m.git", code=FAILED)
    assert "example.invalid/m.git" in said and "hunter2" not in said


@posix_only
@pytest.mark.parametrize(("answer", "code"), [("y", DONE), ("n", FAILED)])
def test_a_terminal_is_asked_before_the_first_send(lab, answer, code):
    lab.a.project("code/app", {"n.md": "a-private-fact\n"})
    ours, theirs = os.openpty()
    with lab.a.start("migrate", "--remote", lab.remote, stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        assert b"~/code/app" in shown and not lab.a.root.exists()
        os.write(ours, f"{answer}\n".encode())
        with pytest.raises((OSError, EOFError)):  # The far end closes when the command ends.
            while os.read(ours, 4096):
                pass
            raise EOFError
    os.close(ours)
    assert process.returncode == code and ("a-private-fact" in lab.published()) == (answer == "y")


@posix_only
def test_a_terminal_is_told_that_a_new_remote_gets_an_ignored_projects_history(lab):
    project, _ = lab.pair({"n.md": note("n")})
    memsync.ignore(lab.a.machine, project.path)
    ours, theirs = os.openpty()
    with lab.a.start("remote", lab.root / "other.git", stdin=theirs, stdout=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert b"the old remote was sent of ~/code/app" in shown
