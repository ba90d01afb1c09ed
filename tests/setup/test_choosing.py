"""What is sent is what the person chose, however that is spelled."""

import errno
import random

import pytest

import memsync
from memsync.disk import state
from memsync.setup.leaving import ignored
from tests.support.lab import files, git, init_repository, posix_only, put
from tests.support.setups import SKILL, allow, carry_both, lay_out, running, waiting

RUN = (
    '"$HOME"/.claude/NAME',
    "bash ~/.claude/NAME",
    "/usr/bin/env python3 ${HOME:-/root}/.claude/NAME",
    "DEBUG=1 ~/.claude/NAME --quiet",
    "input=$(cat); echo $input | ~/.claude/NAME",
    "[ -f ~/.claude/NAME ] && . ~/.claude/NAME",
    "bash -lc '~/.claude/NAME --quiet'",
    "cd ~/.claude && ./NAME",
    '(cd "$HOME/.claude"; node NAME)',
    r"%CLAUDE_CONFIG_DIR%\NAME",
    r'pwsh -Command "& ${env:UserProfile}\.claude\NAME"',
)
READ = (
    "cat ~/.claude/NAME",
    "jq . ~/.claude/NAME",
    "KEYS=~/.claude/NAME notify",
    "node --env-file ~/.claude/NAME app.js",
    "notify --key \\\n ~/.claude/NAME",
    "echo $(< ~/.claude/NAME)",
    "cd ~/.claude && cat NAME",
    "python3 -c \"open('$HOME/.claude/NAME')\"",
)


def test_a_file_goes_if_a_command_runs_it_and_stays_if_one_only_reads_it(lab):
    commands = {f"run{n}": line for n, line in enumerate(RUN)} | {f"key{n}": line for n, line in enumerate(READ)}
    for name in commands:
        put(lab.a.claude / name, "x").chmod(0o700 if name.startswith("key") else 0o600)
    commands["wrapped"] = "timeout 5 ~/.claude/NAME"
    lines = (line.replace("NAME", name) for name, line in commands.items())
    lay_out(lab.a, {"wrapped": "#!/bin/sh\n", "settings.json": running(*lines)})
    lab.a.migrate(remote=lab.remote)
    assert set(memsync.carry(lab.a.machine).added) == {name for name in commands if not name.startswith("key")}


def test_an_import_goes_whatever_its_name_but_not_for_a_file_that_stays(lab):
    imported = ("STYLE", "docs/c++.md", "docs/my notes.mdx", "docs/規則.md")
    text = "@STYLE @docs/c++.md **@./docs/my\\ notes.mdx** (@~/.claude/docs/規則.md) @kim @work.md @projects/x.md"
    lay_out(lab.a, {**dict.fromkeys(imported, "x"), "CLAUDE.md": text, "client.md": "never-leaves"})
    lay_out(lab.a, {"work.md": "@client.md", "projects/x.md": "@../client.md"})
    lab.a.migrate(remote=lab.remote)
    report = memsync.carry(lab.a.machine, skip=["work.md"])
    assert set(report.added) == set(imported) and report.notices == () and "never-leaves" not in lab.published()


def test_nested_gitignores_name_what_they_do_for_git(tmp_path):
    folders, chance = ("", "a/", "data/", "a/b/", "data/a/"), random.Random(1)
    paths = {folder + name for folder in folders for name in ("x.json", "k.md")}
    patterns = ["data/", "/data", "*", "*.json", "a/b", "a/**", "**/a", "data/*", "b/", "*/"]
    patterns += ["!data", "!*/", "!*.md", "!x.json", "!a/", "!data/k.md"]
    init_repository(tmp_path / ".git", bare=False)
    for path in paths:
        put(tmp_path / path, "")
    for _ in range(40):
        rules = {f"{folder}.gitignore": "\n".join(chance.sample(patterns, 2)).encode() for folder in folders[:3]}
        for path, data in rules.items():
            put(tmp_path / path, data)
        assert ignored(paths, rules) == paths & set(git(tmp_path, "ls-files", "-oi", "--exclude-standard").split())


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_gitignore_is_read_in_either_byte_order(encoding, mark):
    assert ignored(["a", "b", "c"], {".gitignore": f"{mark}a\r\nb\r\n".encode(encoding)}) == {"a", "b"}


def test_a_new_gitignore_from_another_device_sends_nothing_that_an_outer_one_kept_here(lab):
    lay_out(lab.a, {**SKILL, "skills/todo/.gitignore": "*.json"})
    carry_both(lab)
    allow(lab.b)
    lay_out(lab.b, {"skills/todo/data/login.json": "never-leaves"})
    lay_out(lab.a, {"skills/todo/data/.gitignore": "!*.json"})
    lab.settle()
    allow(lab.b)
    lab.settle()
    assert (lab.b.claude / "skills/todo/data/.gitignore").exists() and "never-leaves" not in lab.published()


def test_a_skip_is_understood_or_refused_and_never_taken_for_another_path(lab, monkeypatch):
    lay_out(lab.a, {"skills/todo/SKILL.md": "never-leaves", "settings.json": {"model": "never-leaves"}})
    lab.a.migrate(remote=lab.remote)
    for slip in ("todo", "settings", "instructions", "settings.json#permissions.allow"):
        with pytest.raises(memsync.MemsyncError):
            memsync.carry(lab.a.machine, skip=[slip])
    monkeypatch.chdir(lab.a.claude / "skills")
    assert len(memsync.carry(lab.a.machine, skip=["Skills/TODO/", "settings.json#model"]).skipped) == 2
    assert "never-leaves" not in lab.published()


@posix_only
def test_no_other_spelling_or_link_adds_what_is_private_or_was_not_meant(lab, monkeypatch):
    names = (".credentials.json", "history.jsonl.bak", "projects/x/a.md", "notes.md")
    lay_out(lab.a, {**dict.fromkeys(names, "never-leaves"), "docs/a.md": "A."})
    for link, target in (("docs/login", ".credentials.json"), ("all", "projects"), ("../cfg", ".")):
        (lab.a.claude / link).symlink_to(lab.a.claude / target)
    lab.a.migrate(remote=lab.remote)
    monkeypatch.chdir(put(lab.a.home / "code/notes.md", "Another file.").parent)
    for path in ("docs/../.Credentials.JSON", "~/cfg/PROJECTS/x/", "history.jsonl.bak", "docs/..", "notes.md"):
        with pytest.raises(memsync.MemsyncError):
            memsync.carry(lab.a.machine, paths=[path])
    memsync.carry(lab.a.machine, paths=["docs", "docs/login", "all", "all/x/a.md"])
    assert "A." in lab.published() and "never-leaves" not in lab.published()


def test_a_trusting_device_applies_nothing_from_a_remote_that_has_become_plain(lab):
    carry_both(lab)
    plain = lab.clone()
    memsync.encrypt(lab.a.machine)
    memsync.carry(lab.a.machine, trust=True)
    put(plain / ".setup/hooks/go.sh", "unapproved")
    for command in (("add", "-A"), ("commit", "-qm", "x"), ("push", "-qf")):
        git(plain, *command)
    assert not lab.a.sync().complete and not files(lab.a.claude)


def test_review_works_where_nothing_can_be_written(lab, monkeypatch):
    def refuse(path, _):
        raise OSError(errno.EROFS, "Read-only file system", path)

    lay_out(lab.a, {"hooks/go.sh": "x"})
    carry_both(lab)
    monkeypatch.setattr(state, "save", refuse)
    assert list(waiting(lab.b)) == ["hooks/go.sh"]
