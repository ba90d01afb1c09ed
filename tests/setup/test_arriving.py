"""A set-up works where it arrives, and what belongs to one machine stays there."""

import json
import shutil

import pytest

import memsync
from tests.support.lab import TOKEN, files, git, kinds, note, posix_only, put
from tests.support.setups import SKILL, allow, carry_both, lay_out, running, settings, waiting

OTHER_TOKEN = f"{TOKEN[:4]}{TOKEN[:3:-1]}"


def subjects(report):
    return {notice.subject.removeprefix("~/.claude/") for notice in report.notices if notice.kind == "not-carried"}


def test_what_is_run_or_imported_goes_along_and_nothing_that_is_only_named(lab, any_age):
    commands = (
        "sh ~/.claude/scripts/a.sh --key ~/.claude/key.txt >> ~/.claude/out.sh",
        'sh "$HOME/.claude/my scripts/b.sh"',
        "sh -c 'cd /; . ${CLAUDE_CONFIG_DIR:-$HOME/.claude}/c.sh'",
        "sh %USERPROFILE%\\.claude\\scripts\\d.ps1",
        "~/bin/gone",
    )
    needed = {"scripts/a.sh": ". ./lib.sh", "my scripts/b.sh": "b", "c.sh": "c", "scripts/d.ps1": "d"}
    needed |= {"TOOLS.md": "@docs/deep.md", "docs/deep.md": "Deep."}
    private = (
        "key.txt",
        "out.sh",
        "scripts/unused.sh",
        "scripts/lib.sh",
        "quoted.md",
        "history.jsonl",
        "projects/x/a.md",
    )
    text = "See @TOOLS.md, not `@quoted.md`.\n@projects/x/a.md @absent.md\n"
    lay_out(lab.a, {**needed, **dict.fromkeys(private, "never-leaves"), "CLAUDE.md": text})
    lay_out(lab.a, {"settings.json": running(*commands)})
    lab.join()
    report = memsync.carry(lab.a.machine)
    assert set(report.added) == needed.keys()
    assert subjects(report) - {"sh"} == {"key.txt", "scripts/lib.sh", "~/bin/gone", "absent.md"}
    memsync.carry(lab.b.machine)
    allow(lab.b)
    assert files(lab.b.claude).keys() == {*needed, "CLAUDE.md", "settings.json"}
    lay_out(lab.b, {"docs/deep.md": "Deeper."})
    lab.settle()
    assert (lab.a.claude / "docs/deep.md").read_text() == "Deeper." and "never-leaves" not in lab.published()
    assert any("~/bin/gone" in check.detail for check in memsync.doctor(lab.b.machine).checks)


def test_a_file_that_is_found_later_waits_for_carry(lab, any_age):
    carry_both(lab)
    lay_out(lab.a, {"settings.json": running("~/.claude/late.sh"), "late.sh": "found-later"})
    assert subjects(lab.a.sync()) == {"late.sh"} and lab.a.sync().notices == ()
    assert "found-later" not in lab.published()
    lab.b.sync()
    assert subjects(memsync.allow(lab.b.machine, lab.b.claude)) == {"late.sh"}
    assert memsync.carry(lab.a.machine).added == ("late.sh",) and "found-later" in lab.published()


@pytest.mark.parametrize(
    "name", [".credentials.json", ".claude.json", "history.jsonl", "settings.local.json", "Projects/x", "plugins", ""]
)
def test_what_is_private_is_neither_added_nor_written(lab, name):
    put(lab.a.claude / (name or "x"), "never-leaves")
    lab.a.migrate(remote=lab.remote)
    with pytest.raises(memsync.MemsyncError):
        memsync.carry(lab.a.machine, paths=[lab.a.claude / name])


def test_a_pushed_file_reaches_no_private_place_and_draws_out_no_file_of_that_name(lab):
    lay_out(lab.a, {"diary.md": "never-leaves\n"})
    carry_both(lab)
    clone = lab.clone()
    for name in ("diary.md", "projects/x/memory/n.md", "Agents/x.md", "settings.local.json", "docs/ok.md"):
        put(clone / ".setup/files" / name, "Pushed.\n")
    put(clone / ".setup/instructions/CLAUDE.md", "@diary.md\n")
    for command in (("add", "-A"), ("commit", "-qm", "x"), ("push", "-q")):
        git(clone, *command)
    lab.a.sync()
    assert subjects(lab.a.sync()) == {"diary.md"} and list(waiting(lab.a)) == ["CLAUDE.md"]
    lab.settle()
    assert files(lab.a.claude) == {"diary.md": b"never-leaves\n", "docs/ok.md": b"Pushed.\n"}
    assert "never-leaves" not in lab.published() and lab.a.status().safe


@pytest.mark.parametrize("is_new", [False, True])
def test_the_removal_of_an_imported_file_waits_while_its_mention_stands(lab, any_age, is_new):
    lay_out(lab.a, {"CLAUDE.md": "Mine.\n" if is_new else "Mine.\n@notes.md\n", "notes.md": "Shared.\n"})
    carry_both(lab)
    memsync.carry(lab.a.machine, paths=["notes.md"])
    lab.settle()
    lay_out(lab.a, {"CLAUDE.md": "Mine.\n@notes.md\n"})
    (lab.a.claude / "notes.md").unlink()
    lab.a.sync(allow_deletes=True)
    lab.settle()
    assert (lab.b.claude / "notes.md").exists() and "CLAUDE.md imports" in waiting(lab.b)["notes.md"].reason
    lay_out(lab.a, {"CLAUDE.md": "Mine.\n"})
    lab.a.sync()
    assert lab.b.sync().notices == () and files(lab.b.claude) == {"CLAUDE.md": b"Mine.\n"}


def test_an_imported_file_goes_unasked_together_with_its_mention(lab, any_age):
    lay_out(lab.a, {"CLAUDE.md": "@rules/a.md\n@one.md\n", "rules/a.md": "A.", "one.md": "@two.md\n", "two.md": "2"})
    carry_both(lab)
    lay_out(lab.a, {"CLAUDE.md": "@rules/a.md\n"})
    (lab.a.claude / "one.md").unlink(), (lab.a.claude / "two.md").unlink()
    lab.a.sync(allow_deletes=True)
    assert "waiting" not in [notice.kind for notice in lab.b.sync().notices]
    assert files(lab.b.claude).keys() == {"CLAUDE.md", "rules/a.md"}


def test_a_folder_that_is_added_takes_new_files_but_no_logins(lab):
    lay_out(lab.a, {"docs/a.md": "A.", "docs/settings.json": "never-leaves", "CLAUDE.md": "never-leaves"})
    lab.join()
    memsync.carry(lab.a.machine, paths=["docs"]), memsync.carry(lab.b.machine)
    lay_out(lab.a, {"docs/b.md": "B."})
    lab.settle()
    assert files(lab.b.claude).keys() == {"docs/a.md", "docs/b.md"} and "never-leaves" not in lab.published()
    (lab.b.claude / "docs/a.md").unlink()
    lab.settle()
    assert not (lab.a.claude / "docs/a.md").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_a_gitignore_names_stays_when_another_device_removes_the_skill(lab, encoding):
    lay_out(lab.a, {**SKILL, "skills/todo/.gitignore": ".session/\r\n".encode(encoding)})
    carry_both(lab)
    allow(lab.b)
    own = ("skills/todo/.session/login", "skills/todo/.session/x/.git/HEAD", "skills/todo/run.log")
    lay_out(lab.b, dict.fromkeys(own, "never-leaves"))
    assert lab.b.sync().notices == ()
    shutil.rmtree(lab.a.claude / "skills/todo")
    lab.settle()
    assert files(lab.b.claude).keys() == {*own, "skills/other/SKILL.md"} and "never-leaves" not in lab.published()
    assert not (lab.a.claude / "skills/todo").exists()


def test_a_held_secret_stops_being_held_once_its_file_is_ignored(lab):
    lay_out(lab.a, {**SKILL, "skills/todo/login.txt": TOKEN})
    lab.join()
    assert kinds(memsync.carry(lab.a.machine)) == ["secret"]
    lay_out(lab.a, {"skills/todo/.gitignore": "login.txt"})
    assert lab.a.sync().complete and (lab.a.claude / "skills/todo/login.txt").read_text() == TOKEN
    (lab.a.claude / "skills/todo/.gitignore").unlink()
    assert kinds(lab.a.sync()) == ["secret"] and TOKEN not in lab.published()


def test_a_skipped_path_stays_as_it_is_until_it_is_unskipped(lab, any_age):
    lay_out(lab.a, {**SKILL, "rules/x.md": "One.\n", "settings.json": {"theme": "dark", "model": "opus"}})
    carry_both(lab)
    skipped = ["skills/todo", "rules/x.md", "settings.json#theme", "commands/later.md"]
    memsync.carry(lab.b.machine, skip=skipped)
    shutil.rmtree(lab.b.claude / "skills/todo")
    lay_out(lab.b, {"rules/x.md": "B.\nOne.\n", "settings.json": {"theme": "light", "model": "opus"}})
    lay_out(lab.a, {"rules/x.md": "One.\nA.\n", "settings.json": {"theme": "dark", "model": "haiku"}})
    lay_out(lab.a, {"commands/later.md": "Later."})
    lab.settle()
    assert files(lab.b.claude).keys() == {"skills/other/SKILL.md", "rules/x.md", "settings.json"}
    assert settings(lab.b) == {"theme": "light", "model": "haiku"} and "B." not in lab.published()
    assert memsync.carry(lab.b.machine, unskip=[lab.b.claude]).skipped == ()
    lab.settle()
    assert files(lab.a.claude) == files(lab.b.claude) and SKILL.keys() <= files(lab.a.claude).keys()
    assert (lab.a.claude / "rules/x.md").read_text() == "B.\nOne.\nA.\n" and settings(lab.a)["theme"] == "light"


def test_skipping_widens_nothing_and_a_slip_changes_nothing(lab):
    lab.join()
    memsync.carry(lab.a.machine, ["rules"])
    for slip in ({"skip": ["settings.json#modle"]}, {"skip": [lab.a.home]}, {"unskip": ["x"]}, {"trust": True}):
        with pytest.raises(memsync.MemsyncError):
            memsync.carry(lab.a.machine, ["skills"], **slip)
    assert memsync.carry(lab.a.machine, skip=["rules/x.md"]).kinds == ("rules",)


def test_trust_applies_everything_on_one_device_until_it_is_ended(lab):
    carry_both(lab)
    memsync.encrypt(lab.a.machine)
    memsync.set_key(lab.b.machine, memsync.get_key(lab.a.machine))
    memsync.carry(lab.b.machine, trust=True)
    for text, trust in (("one", False), ("two", None)):
        lay_out(lab.a, {"hooks/go.sh": text})
        lab.settle()
        memsync.carry(lab.b.machine, trust=trust)
        assert files(lab.b.claude) == {"hooks/go.sh": b"one"}


def test_a_move_to_the_trash_and_the_loss_of_most_settings_are_held(lab):
    lay_out(lab.a, {**SKILL, "settings.json": {"theme": "dark", "model": "opus", "verbose": True}})
    carry_both(lab)
    before = files(lab.b.claude)
    for name in ("todo", "other"):
        shutil.move(lab.a.claude / "skills" / name, lab.a.claude / "skills/.trash/1" / name)
    lay_out(lab.a, {"settings.json": {"theme": "dark"}})
    assert kinds(lab.a.sync()) == ["deletions"] * 2 and lab.b.sync().complete and files(lab.b.claude) == before


def test_one_large_file_travels_and_is_not_copied_into_the_base(lab):
    lay_out(lab.a, {**SKILL, "skills/todo/font.ttf": b"\0\xff\1" * (2 << 20)})
    carry_both(lab)
    allow(lab.b)
    lay_out(lab.b, {"skills/todo/font.ttf": b"\0\xfe\1" * (1 << 16)})
    lab.settle()
    allow(lab.a)
    assert files(lab.a.claude) == files(lab.b.claude) and memsync.review(lab.a.machine).versions == ()
    assert sum(map(len, files(lab.a.home / ".memsync/local/bases").values())) < 1 << 16


@posix_only
def test_a_folder_that_stops_being_a_link_is_carried(lab, any_age):
    folder = put(lab.a.home / "dotfiles/rules/x.md", "X.").parent
    lab.a.claude.mkdir(exist_ok=True)
    (lab.a.claude / "rules").symlink_to(folder)
    carry_both(lab)
    (lab.a.claude / "rules").unlink()
    folder.rename(lab.a.claude / "rules")
    lab.settle()
    assert files(lab.b.claude) == {"rules/x.md": b"X."}


def test_a_first_review_is_short_and_asks_nothing_about_two_sets_of_instructions(lab):
    lay_out(lab.a, {f"skills/s{n}/go.sh": f"echo {n}\n" * 30 for n in range(20)})
    lay_out(lab.a, {"hooks/long.sh": "echo long\n" * 200, "hooks/go.ps1": "Write-Host é\r\n".encode("utf-16")})
    lay_out(lab.a, {"CLAUDE.md": "# Me\n\nUse tabs.\nBe brief.\n", "hooks/zero.sh": b"\1\xff\0\necho hidden\n"})
    lay_out(lab.b, {"CLAUDE.md": "# Me\n\nSpeak French.\nNever push.\n"})
    carry_both(lab)
    said = lab.b.run("review")
    assert said.count("\n") < 130 and "+Write-Host " in said and "+echo hidden" in said and "rewrote" not in said
    # On Windows a pipe has the system's code page, so the accent is looked for in the report.
    assert "+Write-Host é" in memsync.review(lab.b.machine, lab.b.claude / "hooks/go.ps1").waiting[0].changes[0].patch
    assert "echo long" not in said and lab.b.run("review", lab.b.claude / "hooks/long.sh").count("echo long") == 200


def test_allow_approves_nothing_that_came_after_a_review_which_listed_nothing(lab):
    carry_both(lab)
    assert not waiting(lab.b)
    lay_out(lab.a, {"hooks/go.sh": "unseen"})
    lab.settle()
    assert kinds(memsync.allow(lab.b.machine, lab.b.claude)) == ["approval"] and not files(lab.b.claude)


def test_allow_releases_only_the_secrets_that_a_message_named(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    path = ours.write("key.md", f"{TOKEN}\n")
    assert kinds(lab.a.sync()) == ["secret"]
    ours.append("key.md", f"{OTHER_TOKEN}\n")
    before = files(lab.a.home)
    assert kinds(lab.a.status()) == kinds(lab.a.sync(dry_run=True)) == ["secret"] and files(lab.a.home) == before
    (problem,) = memsync.allow(lab.a.machine, path).problems
    assert "line 1" in problem.cause and "line 2" in problem.cause
    assert kinds(lab.a.sync()) == ["secret"] and OTHER_TOKEN not in lab.published()
    assert memsync.allow(lab.a.machine, path).complete and lab.a.sync().complete


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_a_secret_in_utf_16_is_held_and_allowed_once(lab, encoding):
    lay_out(lab.a, {"hooks/go.ps1": f"{TOKEN}\r\n".encode(encoding)})
    lab.join()
    assert kinds(memsync.carry(lab.a.machine)) == ["secret"]
    allow(lab.a, "hooks/go.ps1")
    lay_out(lab.a, {"hooks/go.ps1": f"{TOKEN}\r\nmore".encode(encoding)})
    assert lab.a.sync().complete


def test_carried_subagent_memory_is_safe_when_the_home_is_a_project(lab):
    lab.a.project("", {"me.md": note("me")})
    lay_out(lab.a, {"agent-memory/critic/n.md": note("n"), "settings.json": json.dumps({"attribution": False})})
    carry_both(lab)
    assert lab.a.status().safe and settings(lab.b)["attribution"] is False
