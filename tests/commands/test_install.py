"""`install` and `uninstall`, as far as Claude Code's files go."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memsync
from memsync import install, uninstall
from memsync.claude import block, hooks
from tests.support.client import converse, needs_client
from tests.support.installed import crontab, footprint_of, hooks_only, laptop, runnable, settings_of, stand_in  # noqa: F401
from tests.support.lab import Project, files, git, kinds, note, posix_only, put

# ruff: noqa: F811

OWN = {"hooks": [{"type": "command", "command": "echo memsync hook end"}]}
HOOKS, RULES = hooks.shell_hooks("~/.memsync/launcher"), hooks.allow_rules("~/.memsync/store/global")


def added(data):
    return hooks.with_rules(hooks.with_hooks(data, HOOKS), RULES)


@pytest.mark.parametrize(
    "original",
    [
        None,
        b"",
        b"{}",
        b'\xef\xbb\xbf{\r\n\t"model": "opus",\r\n\t"permissions": {"allow": []}\r\n}\r\n',
        json.dumps({"hooks": {"Stop": [OWN, "odd", {"matcher": "é"}], "SessionEnd": []}}).encode(),
    ],
)
def test_settings_are_added_to_once_and_come_back_byte_for_byte(original):
    once = added(original)
    assert added(once) == once and once.count(b"/launcher hook ") == 3
    assert hooks.without_ours(once, HOOKS, RULES, original) == original


def test_what_the_user_added_meanwhile_stays():
    settings = json.loads(added(None))
    settings["hooks"]["Stop"][0]["hooks"] += OWN["hooks"]
    settings["hooks"]["SessionStart"][0]["hooks"][0]["timeout"] = 3
    settings["permissions"]["deny"] = ["WebFetch"]
    data = json.dumps(settings).encode()
    assert added(data) == data
    left = json.loads(hooks.without_ours(data, HOOKS, RULES, None))
    assert left == {"hooks": {"Stop": [OWN]}, "permissions": {"deny": ["WebFetch"]}}


def test_two_memsyncs_leave_nothing_when_the_first_goes_first():
    work, first = hooks.shell_hooks("~/work/launcher"), added(b'{"model": "opus"}')
    left = hooks.without_ours(hooks.with_hooks(first, work), HOOKS, RULES, b'{"model": "opus"}')
    assert hooks.without_ours(left, work, [], first) == b'{"model": "opus"}'


def test_windows_hooks_need_no_shell_and_follow_a_new_python(lab):
    hook = footprint_of(lab.a, windows=True).hooks.wanted["Stop"]
    assert hook["args"] == ["-P", "-m", "memsync", "hook", "end", "--home", str(lab.a.root)]
    data = None
    for python, root in (("C:\\old.exe", "C:\\m"), ("C:\\old.exe", "C:\\work"), ("C:\\new.exe", "C:\\m")):
        data = hooks.with_hooks(data, hooks.direct_hooks(python, root))
    found = [(g["hooks"][0]["command"], g["hooks"][0]["args"][-1]) for g in json.loads(data)["hooks"]["Stop"]]
    assert found == [("C:\\old.exe", "C:\\work"), ("C:\\new.exe", "C:\\m")]
    assert hooks.allow_rules("D:/m/global") == ["Read(//d/m/global/**)", "Edit(//d/m/global/**)"]


@given(st.lists(st.sampled_from(["rule", "\n", " ", "é"])), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_the_block_is_added_once_and_leaves_no_trace(parts, newline, bom):
    original = ("\ufeff" * bom + "".join(parts).replace("\n", newline)).encode()
    once = block.with_block(original, "old\n", "")
    assert once.startswith(original) and block.with_block(once, "old\n", "") == once
    assert block.with_block(once, "new\n", "") == once.replace(b"old", b"new")
    assert block.without_block(once, "") == original
    both = block.with_block(once, "work\n", "work")
    assert block.without_block(both, "work") == once
    assert block.without_block(block.without_block(both, ""), "work") == original


@pytest.mark.parametrize("after", [b"Later.\n", b"\n", b"\n\nLater."])
def test_text_after_the_block_stays(after):
    assert block.without_block(block.with_block(b"Mine.\n", "x\n", "") + after, "") == b"Mine.\n" + after


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("settings.json", '{\n"model": "opus",\n"a" 1}', "line 3"),
        ("settings.json", '{"hooks": {"Stop": {}}}', "`Stop` is not a list"),
        ("CLAUDE.md", "Mine.\n<!-- memsync:start -->\nMine too.\n", "line 2 has no `<!-- memsync:end -->`"),
        ("CLAUDE.md", "<!-- memsync:end -->\n", "line 1 has no `<!-- memsync:start -->`"),
        ("CLAUDE.md", "Mine.\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_reported_and_left(laptop, name, content, cause):
    before = put(laptop.claude / name, content).read_bytes()
    report = install(laptop.machine, schedule=False)
    assert [cause in problem.cause and name in problem.subject for problem in report.problems] == [True]
    assert bool(report.hooks) != bool(report.blocks)
    uninstall(laptop.machine)
    assert (laptop.claude / name).read_bytes() == before


@posix_only
def test_devices_that_share_their_files_by_symlink_add_the_same_text(lab):
    shared = {
        name: put(lab.root / "dotfiles" / name, text) for name, text in (("settings.json", "{}"), ("CLAUDE.md", ""))
    }
    lab.join()
    put(lab.b.root / "config.toml", (lab.b.root / "config.toml").read_text() + 'brain = "~/Vault/Brain"\n')
    seen = []
    for device in (lab.a, lab.b):
        device.claude.mkdir(exist_ok=True)
        for name, target in shared.items():
            (device.claude / name).symlink_to(target)
        hooks_only(device)
        seen.append(files(lab.root / "dotfiles"))
    assert seen[0] == seen[1] and b"~/.memsync/launcher claude-search WORDS" in seen[0]["CLAUDE.md"]
    assert "~/Vault/Brain" in (lab.b.root / "local/global.md").read_text()
    assert uninstall(lab.a.machine).complete
    assert all((lab.a.claude / name).is_symlink() for name in shared)
    assert files(lab.root / "dotfiles") == {"settings.json": b"{}", "CLAUDE.md": b""}


def test_uninstall_sends_detaches_and_can_be_undone(lab, laptop):
    app = Project(laptop, laptop.home / "code/app")
    hooks_only(laptop)
    app.write("last.md", "said-last\n")
    before = files(laptop.home)
    planned = uninstall(laptop.machine, dry_run=True)
    assert files(laptop.home) == before
    report = uninstall(laptop.machine)
    assert report.complete and report.removed == planned.removed and len(report.removed) == 2
    assert "said-last" in lab.published() and app.memory == app.native and app.notes() == {"n.md", "last.md"}
    assert [path.name for path in laptop.claude.iterdir()] == ["projects"]
    assert not laptop.status().safe and uninstall(laptop.machine).removed == ()
    with pytest.raises(memsync.MemsyncError, match="memsync migrate"):
        install(laptop.machine, schedule=False)
    assert laptop.migrate().complete and install(laptop.machine, schedule=False).complete
    assert app.memory != app.native and laptop.status().hooks


def test_uninstall_works_offline_and_says_so(lab, laptop):
    lab.unplug()
    report = uninstall(laptop.machine)
    assert kinds(report) == ["offline"] and [project.state for project in report.projects] == ["detached"]


@posix_only
def test_work_and_personal_keep_apart(lab):
    device = lab.a
    runnable(device)
    stand_in(device, "crontab")
    job, hobby = (
        device.project("work/job", {"w.md": "work-fact\n"}),
        device.project("own/hobby", {"p.md": "own-fact\n"}),
    )
    personal, work = device.root, device.home / "work memory"
    assert device.migrate(only=[device.home / "own"]).complete and install(device.machine).complete
    alone = crontab(device), files(device.claude)["settings.json"], files(device.claude)["CLAUDE.md"]
    device.root = work
    assert device.migrate(remote=lab.remote, only=[device.home / "work"]).complete
    assert install(device.machine).complete
    assert len(crontab(device).splitlines()) == len(settings_of(device)["hooks"]["SessionStart"]) == 2
    assert (device.claude / "CLAUDE.md").read_text().count("memsync:start") == 2
    new = device.project("work/new", used=False)
    for group in settings_of(device)["hooks"]["SessionStart"]:
        subprocess.run(group["hooks"][0]["command"], shell=True, input=b"{}", cwd=new.path, env=device.env, check=True)
    assert device.sync().complete
    assert work in job.memory.parents and work in new.memory.parents and personal in hobby.memory.parents
    assert "work-fact" in lab.published() and "own-fact" not in lab.published()
    assert uninstall(device.machine).complete and personal in hobby.memory.parents
    assert (crontab(device), files(device.claude)["settings.json"], files(device.claude)["CLAUDE.md"]) == alone


@needs_client
@pytest.mark.parametrize("folder", [".memsync", "my [work] (1) memory", "../outside"])
def test_claude_loads_the_global_index_and_saves_a_global_note_unasked(lab, folder):
    device = lab.a
    device.root = (device.home / folder).resolve()
    put(device.home / "diary.md", "private-diary-text\n")
    assert device.migrate().complete and install(device.machine, schedule=False, add_hooks=False).complete
    put(device.store / "global/me.md", note("me", description="likes-fish @~/diary.md, **@~/diary.md**"))
    project = device.project("new")
    assert device.sync().complete
    saved = device.store / "global/new.md"
    conversation = converse(device, project.path, {str(saved): note("new")})
    assert "likes-fish" in conversation.loaded and "private-diary-text" not in conversation.loaded
    assert conversation.saved and "A fact." in saved.read_text()


@posix_only
def test_a_folder_that_is_a_link_into_dotfiles_shows_no_pointer_there(lab):
    dotfiles = lab.a.project("dotfiles", used=False).path
    (dotfiles / "claude [mine]").mkdir()
    lab.a.claude.symlink_to(dotfiles / "claude [mine]")
    home = lab.a.project("", {"h.md": note("h")}, checkout=False)
    assert lab.a.migrate().complete and home.memory != home.native
    assert "settings.local.json" not in git(dotfiles, "status", "--porcelain", "-uall")
    assert uninstall(lab.a.machine).complete and lab.a.claude.is_symlink()
    assert (dotfiles / ".git/info/exclude").read_text() == ""


@posix_only
@pytest.mark.parametrize("before", [None, "{ }"])
def test_two_profiles_that_share_their_settings_are_left_no_dangling_link(laptop, before):
    settings, work = laptop.claude / "settings.json", laptop.home / ".claude-work"
    work.mkdir()
    if before:
        put(settings, before)
    for name in ("settings.json", "CLAUDE.md"):
        (work / name).symlink_to(laptop.claude / name)
    laptop.env["CLAUDE_CONFIG_DIR"] = str(work)
    hooks_only(laptop)
    del laptop.env["CLAUDE_CONFIG_DIR"]
    assert uninstall(laptop.machine).complete
    assert files(work) == {"settings.json": (before or "{}\n").encode(), "CLAUDE.md": b""}


@pytest.mark.parametrize(("declined", "on_record"), [("schedule", True), ("add_hooks", True), ("schedule", False)])
@posix_only
def test_as_before_leaves_out_what_was_declined_until_it_is_asked_for(laptop, declined, on_record):
    stand_in(laptop, "crontab")
    first = install(laptop.machine, **{declined: False})
    if not on_record:  # As 0.2.0 left it.
        path = laptop.root / "local/install.json"
        put(path, json.dumps({**json.loads(path.read_text()), "declined": None}))
    again = install(laptop.machine, as_before=True)
    assert (again.hooks, again.scheduler) == (first.hooks, first.scheduler) and not (again.hooks and again.scheduler)
    install(laptop.machine)
    again = install(laptop.machine, as_before=True)
    assert again.hooks and again.scheduler


@posix_only
def test_as_before_tries_again_what_had_only_failed(laptop):
    assert kinds(install(laptop.machine)) == ["schedule"]
    stand_in(laptop, "crontab")
    assert install(laptop.machine, as_before=True).scheduler == "cron"
