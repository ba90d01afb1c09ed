"""Two laptops that carry their set-ups."""

import os
import shutil

import pytest

import memsync
from tests.round.test_crashes import each_write_point, no_waiting  # noqa: F401
from tests.support.faults import Fault, injected
from tests.support.lab import TOKEN, files, git, kinds, note, posix_only, put
from tests.support.setups import HOOKS, allow, carry_both, lay_out, prompt, settings, waiting

PLAIN = {
    "CLAUDE.md": b"\xef\xbb\xbfMine.\r\n",
    "rules/sub/tabs.md": b"Use tabs.",
    "skills/ship/SKILL.md": prompt("ship").encode(),
    "skills/ship/more/é.txt": b"",
    "agents/critic.md": prompt("critic").encode(),
    "commands/tidy.md": b"Tidy.\n",
    "commands/lint.md": b"Lint.\n",
    "output-styles/dry.md": b"Be dry.\n",
}
SCRIPTED = {"skills/go/SKILL.md": prompt("go"), "skills/go/go.sh": "echo one\n", "skills/go/.gitignore": "out\n"}


def test_plain_text_arrives_byte_for_byte_and_nothing_else_leaves(lab, any_age):
    lay_out(lab.a, PLAIN)
    private = ("skills/ship/node_modules/x/a.md", "skills/ship/env/pyvenv.cfg", "skills/ship/env/a.md")
    lay_out(lab.a, dict.fromkeys((*private, "skills/ship/.env", ".credentials.json", "plugins/a.md"), "never-leaves"))
    carry_both(lab)
    assert files(lab.b.claude) == PLAIN and "never-leaves" not in lab.published()
    (lab.b.claude / "commands/tidy.md").unlink()
    put(lab.b.claude / "rules/sub/tabs.md", "Use spaces.")
    lab.settle()
    assert not (lab.a.claude / "commands/tidy.md").exists()
    assert (lab.a.claude / "rules/sub/tabs.md").read_text() == "Use spaces."
    assert lab.a.sync().committed == () and lab.a.status().safe


def test_only_the_named_kinds_travel_and_off_leaves_every_file(lab):
    lay_out(lab.a, PLAIN)
    lab.join()
    assert memsync.carry(lab.a.machine, ["rules", "commands"]).kinds == ("rules", "commands")
    assert [notice.kind for notice in lab.b.migrate().notices] == ["set-up"] and not lab.b.claude.exists()
    assert lab.b.run("migrate").count("`memsync carry`") == 1
    memsync.carry(lab.b.machine)
    assert memsync.carry(lab.b.machine, off=True).kinds == () and "Mine." not in lab.published()
    (lab.a.claude / "commands/tidy.md").unlink()
    lab.settle()
    memsync.uninstall(lab.a.machine)
    assert set(files(lab.b.claude)) == {"rules/sub/tabs.md", "commands/tidy.md", "commands/lint.md"}
    assert PLAIN.keys() - files(lab.a.claude).keys() == {"commands/tidy.md"}
    with pytest.raises(memsync.MemsyncError, match="not a kind"):
        memsync.carry(lab.b.machine, ["plugins"])


def test_an_approval_is_for_one_content_and_serves_once(lab, any_age):
    lay_out(lab.a, SCRIPTED)
    carry_both(lab)
    script, first = lab.b.claude / "skills/go/go.sh", waiting(lab.b)["skills/go"]
    assert first.device == "mac" and "+echo one" in first.changes[-1].patch and not script.parent.exists()
    assert [notice.kind for notice in lab.b.sync().notices] == ["waiting"] and not waiting(lab.a)
    allow(lab.b, "skills/go")
    assert files(lab.b.claude) == files(lab.a.claude) and lab.b.sync().notices == ()
    lay_out(lab.a, {"skills/go/go.sh": "echo two\n"})
    lab.settle()
    assert kinds(memsync.approve(lab.b.machine, [first.id])) == ["approval"] and script.read_text() == "echo one\n"
    assert kinds(memsync.allow(lab.b.machine, script)) == ["approval"] and script.read_text() == "echo one\n"
    assert "+echo two" in waiting(lab.b)["skills/go"].changes[0].patch
    allow(lab.b, "skills/go/go.sh")
    memsync.undo(lab.a.machine)
    lab.settle()
    assert script.read_text() == "echo two\n" and list(waiting(lab.a)) == list(waiting(lab.b)) == ["skills/go"]


def test_the_merged_result_is_what_is_judged(lab):
    lay_out(lab.a, {"commands/x.md": prompt("x", "One.\n\nTwo.\n")})
    carry_both(lab)
    lay_out(lab.a, {"commands/x.md": prompt("x", "One.\n\nTwo.\n\nFrom a.\n")})
    lay_out(lab.b, {"commands/x.md": (own := prompt("x", "One.\n\nTwo.\n", "allowed-tools: Bash\n"))})
    lab.settle()
    assert (lab.b.claude / "commands/x.md").read_text() == own
    for laptop in (lab.a, lab.b):
        allow(laptop)
    assert files(lab.a.claude) == files(lab.b.claude) == {"commands/x.md": f"{own}\nFrom a.\n".encode()}


def test_two_versions_of_a_script_are_never_united_and_a_person_chooses(lab):
    lay_out(lab.a, {"hooks/go.sh": "one\ntwo\nthree\n"})
    carry_both(lab)
    allow(lab.b)
    versions = {"mac": b"ONE\ntwo\nthree\n", "linux": b"one\ntwo\nTHREE\n"}
    for laptop in (lab.a, lab.b):
        lay_out(laptop, {"hooks/go.sh": versions[laptop.name]})
    lab.settle()
    assert [files(laptop.claude) for laptop in (lab.a, lab.b)] == [{"hooks/go.sh": each} for each in versions.values()]
    (second,) = memsync.review(lab.b.machine).versions
    (unit,) = (*waiting(lab.a).values(), *waiting(lab.b).values())
    assert unit.device == second.devices[0] != second.devices[1]
    memsync.choose_version(lab.b.machine, [second.id], second=True)
    lab.settle()
    for laptop in (lab.a, lab.b):
        allow(laptop)
        assert files(laptop.claude) == {"hooks/go.sh": versions[second.devices[1]]}
        assert memsync.review(laptop.machine).versions == ()


def test_a_skill_that_one_side_edits_and_the_other_removes_stays_whole(lab):
    lay_out(lab.a, {**SCRIPTED, "skills/other/SKILL.md": prompt("other")})
    carry_both(lab)
    allow(lab.b)
    shutil.rmtree(lab.b.claude / "skills/go")
    lay_out(lab.a, {"skills/go/SKILL.md": prompt("go", "Run go.sh.\n")})
    edited = files(lab.a.claude)
    lab.settle()
    allow(lab.b)
    assert files(lab.a.claude) == files(lab.b.claude) == edited


def test_one_value_that_both_sides_set_does_not_keep_their_lists_apart(lab):
    for laptop, mode in ((lab.a, "plan"), (lab.b, "default")):
        lay_out(laptop, {"settings.json": {"permissions": {"deny": [laptop.name], "defaultMode": mode}}})
    carry_both(lab)
    (second,) = memsync.review(lab.b.machine).versions
    assert all("defaultMode" in line for line in second.patch.splitlines() if line[0] in "+-")
    allow(lab.b)
    assert sorted(settings(lab.b)["permissions"]["deny"]) == ["linux", "mac"]


@pytest.mark.parametrize("way", ["from the home", "in full", "from the project"])
def test_a_file_that_uncarried_instructions_import_is_held_to_their_test(lab, way):
    _, theirs = lab.pair({"n.md": note("n")})
    put(theirs.path / "CLAUDE.md", "@AGENTS.md\n")
    imported = lab.b.home / ".claude/agents/imported.md"
    mentions = {
        "from the home": "~/.claude/agents/imported.md",
        "in full": imported,
        "from the project": os.path.relpath(imported, theirs.path),
    }
    put(theirs.path / "AGENTS.md", f"@{mentions[way]}\n")
    lay_out(lab.a, dict.fromkeys(("agents/imported.md", "agents/other.md"), "See @~/diary\n"))
    carry_both(lab)
    assert list(waiting(lab.b)) == ["agents/imported.md"]


def test_text_that_cannot_go_beside_memsyncs_block_waits_and_fails_no_sync(lab):
    lab.join()
    memsync.install(lab.b.machine, schedule=False)
    lay_out(lab.a, {"CLAUDE.md": "Mine.\r\n".encode("utf-16")})
    carry_both(lab)
    unit = waiting(lab.b)["CLAUDE.md"]
    assert not unit.can_allow and "UTF-8" in unit.reason and "+Mine." in unit.changes[0].patch
    assert kinds(memsync.allow(lab.b.machine, lab.b.claude)) == ["approval"] and lab.b.sync().complete


def test_review_shows_a_script_that_replaces_a_binary(lab):
    lay_out(lab.a, {"hooks/go": b"\x7fELF\0"})
    carry_both(lab)
    allow(lab.b)
    lay_out(lab.a, {"hooks/go": "echo new\n"})
    lab.settle()
    assert "+echo new" in waiting(lab.b)["hooks/go"].changes[0].patch


@posix_only
def test_the_executable_bit_travels_and_a_disk_without_one_keeps_it(lab, monkeypatch):
    lay_out(lab.a, {"hooks/go.sh": "one\n"})
    carry_both(lab)
    allow(lab.b)
    (lab.a.claude / "hooks/go.sh").chmod(0o755)
    lab.settle()
    allow(lab.b)
    assert os.access(lab.b.claude / "hooks/go.sh", os.X_OK)
    for script in lab.b.home.rglob("go.sh"):
        script.chmod(0o644)
    lay_out(lab.b, {"hooks/go.sh": "two\n"})
    with monkeypatch.context() as patch:
        patch.setattr("memsync.disk.scan.HAS_EXECUTABLE_BITS", False)
        lab.b.sync()
    lab.a.sync()
    allow(lab.a)
    assert (lab.a.claude / "hooks/go.sh").read_text() == "two\n" and os.access(lab.a.claude / "hooks/go.sh", os.X_OK)


def test_settings_unite_by_key_and_keep_their_order_and_memsyncs_entries(lab):
    lay_out(
        lab.a, {"settings.json": {"model": "opus", "hooks": HOOKS, "env": {"X": "never-leaves"}}, "CLAUDE.md": "A.\n"}
    )
    lay_out(
        lab.b, {"settings.json": {"theme": "dark", "permissions": {"deny": ["b"], "ask": []}, "plansDirectory": "p"}}
    )
    lab.join()
    memsync.install(lab.b.machine, schedule=False)
    before = settings(lab.b)
    carry_both(lab)
    assert list(settings(lab.b).items()) == [*before.items(), ("model", "opus")]
    assert set(waiting(lab.b)) == {"settings.json#hooks"} and set(waiting(lab.a)) == {"settings.json#permissions"}
    lay_out(lab.a, {"settings.json": {**settings(lab.a), "permissions": {"deny": ["a"]}}})
    lab.settle()
    allow(lab.a, "settings.json")
    allow(lab.b, "settings.json#permissions")
    assert settings(lab.b)["hooks"] == before["hooks"] and list(settings(lab.b)["permissions"]) == [
        "deny",
        "ask",
        "allow",
    ]
    allow(lab.b)
    assert (
        sorted(settings(lab.a)["permissions"]["deny"]) == sorted(settings(lab.b)["permissions"]["deny"]) == ["a", "b"]
    )
    assert lab.b.status().hooks and HOOKS["Stop"][0] in settings(lab.b)["hooks"]["Stop"]
    assert (lab.b.claude / "CLAUDE.md").read_text().startswith("A.\n\n<!-- memsync:start -->")
    lay_out(lab.a, {"settings.json": {"theme": "dark", "hooks": HOOKS}})
    lab.settle()
    assert "model" not in settings(lab.b) and "removes" in waiting(lab.b)["settings.json#permissions"].reason
    assert not any(word in lab.published() for word in ("never-leaves", "launcher", "store/global", "memsync:start"))


@posix_only
def test_each_bad_unit_holds_back_only_itself(lab, any_age):
    lay_out(lab.a, {"skills/ok/SKILL.md": prompt("ok"), "settings.json": {"model": "opus"}})
    lay_out(lab.a, {f"skills/{name}/SKILL.md": "never-leaves" for name in ("big", "cloned", "linking")})
    lay_out(
        lab.a, {"skills/big/a.bin": bytes(26 << 20), "skills/big/b.bin": bytes(26 << 20), "skills/cloned/.git/HEAD": ""}
    )
    (lab.a.claude / "skills/linked").symlink_to(lab.a.claude / "skills/cloned")
    (lab.a.claude / "skills/linking/x.md").symlink_to("SKILL.md")
    lay_out(lab.b, {"settings.json": "{ // mine\n}"})
    lab.join()
    report = memsync.carry(lab.a.machine)
    assert report.problems == ()
    assert [notice.subject.rpartition("/")[2] for notice in report.notices] == ["big", "cloned", "linked", "linking"]
    assert lab.a.sync().notices == () and "never-leaves" not in lab.published()
    (problem,) = memsync.carry(lab.b.machine).problems
    assert problem.subject == "~/.claude/settings.json" and "not valid JSON at line 1" in problem.cause
    assert files(lab.b.claude) == {"skills/ok/SKILL.md": prompt("ok").encode(), "settings.json": b"{ // mine\n}"}
    lay_out(lab.b, {"settings.json": "{}"})
    assert lab.b.sync().complete and settings(lab.b) == {"model": "opus"}


def test_what_plain_git_pushes_is_judged_too(lab):
    lay_out(lab.a, {"settings.json": {"model": "opus"}})
    carry_both(lab)
    clone = lab.clone()
    pushed = {"settings/env.json": '{"PATH": "x"}', "settings/model.json": "5", "settings/theme.json": '"a", "env": {}'}
    pushed |= {"instructions/CLAUDE.md": "<!-- memsync:start -->\n", "instructions/settings.json": "{}"}
    for name, text in {**pushed, "rules/x.md": "@~/diary", "rules/ok.md": "Fine.", "plugins/x.md": "x"}.items():
        put(clone / ".setup" / name, text)
    for command in (("add", "-A"), ("commit", "-qm", "x"), ("push", "-q")):
        git(clone, *command)
    lab.settle()
    allowable = {path: unit.can_allow for path, unit in waiting(lab.b).items()}
    assert allowable == {
        "CLAUDE.md": False,
        "rules/x.md": True,
        "settings.json#model": False,
        "settings.json#theme": False,
    }
    assert kinds(memsync.allow(lab.b.machine, lab.b.claude / "settings.json")) == ["approval"] * 2
    assert set(files(lab.b.claude)) == {"settings.json", "rules/ok.md"} and settings(lab.b) == {"model": "opus"}


def test_removing_a_script_applies_unless_the_settings_run_it(lab):
    guard = {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/guard.sh"}]}]}
    lay_out(
        lab.a, {"settings.json": {"hooks": guard}, **{f"hooks/{name}.sh": name for name in ("guard", "old", "new")}}
    )
    carry_both(lab)
    allow(lab.b)
    for name in ("guard", "old"):
        (lab.a.claude / f"hooks/{name}.sh").unlink()
    lab.settle()
    assert set(files(lab.b.claude / "hooks")) == {"guard.sh", "new.sh"} and list(waiting(lab.b)) == ["hooks/guard.sh"]
    allow(lab.b)
    assert files(lab.b.claude / "hooks") == {"new.sh": b"new"}


def test_undo_does_not_take_a_whole_set_up_away_unless_it_is_named(lab):
    lay_out(lab.a, PLAIN)
    carry_both(lab)
    with pytest.raises(memsync.MemsyncError, match="began to carry"):
        memsync.undo(lab.a.machine)
    assert files(lab.a.claude) == PLAIN


def test_a_secret_is_held_until_it_is_allowed(lab):
    lay_out(lab.a, {"rules/key.md": f"Use {TOKEN}\n", "rules/ok.md": "Fine.\n"})
    lab.join()
    assert kinds(memsync.carry(lab.a.machine)) == ["secret"] and TOKEN not in lab.published()
    allow(lab.a, "rules")
    assert kinds(lab.a.sync()) == ["secret"]
    allow(lab.a, "rules/key.md")
    assert lab.a.sync().complete and TOKEN in lab.published()


def test_allowing_a_project_approves_its_own_files_and_never_a_secret_with_them(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    put(ours.path / "CLAUDE.local.md", "@.env\n")
    carry_both(lab)
    secret = theirs.write("key.md", TOKEN)
    with pytest.raises(memsync.MemsyncError, match="both"):
        memsync.allow(lab.b.machine, theirs.path)
    secret.unlink()
    memsync.allow(lab.b.machine, theirs.path)
    assert (theirs.path / "CLAUDE.local.md").exists()


def test_a_wipe_is_held_and_restore_needs_no_approval(lab):
    lay_out(lab.a, {**SCRIPTED, "CLAUDE.md": "Mine.\n", "settings.json": {"model": "opus", "hooks": HOOKS}})
    carry_both(lab)
    before, published = files(lab.a.claude), lab.a.head()
    shutil.rmtree(lab.a.claude / "skills/go")
    for name in ("CLAUDE.md", "settings.json"):
        (lab.a.claude / name).unlink()
    assert kinds(lab.a.sync()) == ["deletions"] * 3 and lab.a.head() == published
    assert memsync.restore(lab.a.machine).problems == () and lab.a.sync().complete
    assert settings(lab.a) == {"model": "opus", "hooks": HOOKS}
    assert {**files(lab.a.claude), "settings.json": b""} == {**before, "settings.json": b""}


def test_log_undo_and_restore_take_a_path_in_the_set_up(lab):
    lay_out(lab.a, PLAIN)
    carry_both(lab)
    (rule := lab.b.claude / "commands/tidy.md").unlink()
    lab.settle(lab.b, lab.a)
    assert [entry.device for entry in memsync.log(lab.b.machine, rule)] == ["linux", "mac"]
    memsync.restore(lab.b.machine, rule)
    put(lab.b.claude / "CLAUDE.md", "A slip.\n")
    memsync.undo(lab.b.machine)
    lab.settle()
    assert files(lab.a.claude) == files(lab.b.claude) == PLAIN


@pytest.mark.parametrize("killed_at", [None, 8, 14])
def test_a_store_that_never_checked_the_set_up_out_deletes_nothing(lab, killed_at):
    lay_out(lab.a, {**PLAIN, "settings.json": {"model": "opus"}})
    carry_both(lab)
    before = files(lab.b.claude)
    shutil.rmtree(lab.b.store / ".setup")
    with injected(Fault(killed_at)):
        lab.b.sync()
    assert lab.b.sync().complete and lab.b.head() == lab.a.head() and files(lab.b.claude) == before
    assert files(lab.b.store / ".setup") == files(lab.a.store / ".setup")


def test_subagents_memory_and_a_projects_own_files(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    put(ours.path / "CLAUDE.local.md", "Only mine.\n")
    for laptop, project in ((lab.a, ours), (lab.b, theirs)):
        for folder in (laptop.claude / "agent-memory", project.path / ".claude/agent-memory-local"):
            put(folder / f"critic/{laptop.name}.md", note(laptop.name))
    assert all("memsync carry" in notice.remedy for notice in lab.a.status().notices) and not lab.a.status().safe
    carry_both(lab)
    for folder in (lab.b.claude / "agent-memory", theirs.path / ".claude/agent-memory-local"):
        index = (folder / "critic/MEMORY.md").read_text()
        assert index.count("(mac.md)") == index.count("(linux.md)") == 1 and (folder / "critic/mac.md").exists()
    assert (theirs.path / "CLAUDE.local.md").read_text() == "Only mine.\n" and lab.a.status().safe
    assert git(theirs.path, "status", "--porcelain") == ""


def test_an_ignored_project_sends_no_more_and_keeps_its_files(lab):
    ours, _ = lab.pair({"n.md": note("n")})
    carry_both(lab)
    lab.unplug()
    own = put(ours.path / "CLAUDE.local.md", "never-leaves\n")
    lab.a.sync()
    memsync.ignore(lab.a.machine, ours.path)
    lab.plug_in()
    lab.settle()
    assert "never-leaves" not in lab.published()
    memsync.unignore(lab.a.machine, ours.path)
    lab.settle()
    assert own.read_text() == "never-leaves\n" and "never-leaves" in lab.published()


def test_doctor_names_another_machines_home(lab):
    texts = {"theirs": "Run /Users/sam/bin/x", "own": f"See {lab.a.home}/x", "web": "https://example.com/home/page"}
    lay_out(lab.a, {f"agents/{name}.md": text for name, text in texts.items()})
    carry_both(lab)
    (check,) = (check for check in memsync.doctor(lab.a.machine).checks if check.name == "set-up")
    assert "agents/theirs.md names /Users/sam," in check.detail


def test_a_kill_at_any_write_loses_nothing_and_applies_nothing_unapproved(tmp_path):
    for lab, fault in each_write_point(tmp_path, stride=23):
        lay_out(lab.a, {"CLAUDE.md": "<one>\n"})
        lab.a.migrate(remote=lab.remote), lab.b.migrate(remote=lab.remote)
        memsync.carry(lab.a.machine), memsync.carry(lab.b.machine)
        lay_out(lab.a, {"CLAUDE.md": "<a>\n<one>\n", "settings.json": {"model": "opus", "hooks": HOOKS}, **SCRIPTED})
        lay_out(lab.b, {"CLAUDE.md": "<one>\n<b>\n"})
        lab.a.sync()
        with injected(fault):
            lab.b.sync()
        put(lab.b.claude / "CLAUDE.md", (lab.b.claude / "CLAUDE.md").read_text() + "<later>\n")
        assert lab.b.sync().complete
        assert (lab.b.claude / "CLAUDE.md").read_text() == "<a>\n<one>\n<b>\n<later>\n"
        assert settings(lab.b) == {"model": "opus"} and not (lab.b.claude / "skills").exists()
