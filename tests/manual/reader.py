"""Someone who follows a guide: types its commands on scratch laptops, and compares what they print."""

import io
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from memsync import cli
from memsync.claude.paths import sanitize
from memsync.schedule import cron
from tests.manual import pages
from tests.support.installed import runnable, stand_in
from tests.support.lab import DONE, FAILED, PARTIAL, SYSTEM_PATH, Laptop, init_repository, put

REMOTE = "git@example.com:me/memory.git"
# What differs from one run to the next. A commit's id is remembered, since a later command may name it.
_COMMIT = r"\b[0-9a-f]{10}\b"
_VARIES = (_COMMIT, r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::[\d.]+Z)?)?", r"[\d.]+ kB", r" +")


class Screen(io.TextIOWrapper):
    """A stream in memory, which may claim to be a terminal."""

    def __init__(self, *, is_terminal):
        super().__init__(io.BytesIO(), encoding="utf-8", write_through=True)
        self.is_terminal = is_terminal

    def isatty(self):
        return self.is_terminal

    def text(self):
        return self.buffer.getvalue().decode()


class Keyboard(io.StringIO):
    """Answers, which appear on the screen as they are read."""

    def __init__(self, typed, screen):
        super().__init__("".join(f"{answer}\n" for answer in typed))
        self.screen = screen

    def isatty(self):
        return self.screen.isatty()

    def readline(self, *_):
        self.screen.write(line := super().readline())
        return line


def exit_code_of(command, printed):
    """The exit code that a command's output stands for."""
    if "grep" in command:
        return int(printed == ["0"])
    if any(line.startswith(("! ", "failed ")) for line in printed):
        return PARTIAL
    return FAILED if any(line.startswith("memsync: ") for line in printed) else DONE


def compare(shown, printed):
    """The real id of each commit that is shown, or None if more than blank lines differ. `...` is any lines."""
    pattern, commits = "", []
    for line in filter(None, shown):
        if line == "...":
            pattern += r"(?:.*\n)*?"
            continue
        for part in re.split(f"({'|'.join(_VARIES)})", line):
            if re.fullmatch(_COMMIT, part):
                commits.append(part)
                pattern += f"({_COMMIT})"
            else:
                pattern += next((f"(?:{varies})" for varies in _VARIES if re.fullmatch(varies, part)), re.escape(part))
        pattern += r"\n"
    match = re.fullmatch(pattern, "".join(f"{line}\n" for line in printed if line))
    return dict(zip(commits, match.groups(), strict=True)) if match else None


def _no_network(*arguments, **_):
    pytest.fail(f"a guide's command tried to reach the network: {arguments}")


class Reader:
    """One page, read from top to bottom. Its addresses lead to bare repositories below `root`."""

    def __init__(self, page, root):
        self.page, self.root, self.blocks = page, root, pages.blocks_to_run(page)
        self.unread, self.commits, self.directories = list(self.blocks), {}, {}
        self.remote = init_repository(root / "example.com/me/memory.git", bare=True)
        init_repository(root / "work.example.com/me/memory.git", bare=True)

    def start_again(self):
        """Make the remote anew, for a part of a guide that starts from nothing."""
        shutil.rmtree(self.remote)
        init_repository(self.remote, bare=True)

    def laptop(self, name):
        """A new machine, with a stand-in for cron. Git's settings there forbid every protocol but files."""
        laptop = Laptop(self.root / name / "home/kim", name)
        settings = '[protocol]\nallow = never\n[protocol "file"]\nallow = always\n'
        for host in ("example.com", "work.example.com"):
            settings += f'[url "{self.root / host}/"]\ninsteadOf = git@{host}:\n'
        put(laptop.home / ".gitconfig", settings)
        stand_in(laptop, "crontab")
        runnable(laptop)
        return laptop

    def follows(self, laptop, start, *, typed=(), inside=None):
        """Run the page's next block, whose first command has `start` in it. With `typed`, it is on a terminal."""
        assert self.unread and start in self.unread[0][0].command, f"the next block has no `{start}`"
        for step in self.unread.pop(0):
            command = re.sub(_COMMIT, lambda shown: self.commits[shown[0]], step.command)
            code, output = self.types(laptop, command, typed=typed, inside=inside)
            printed = [line.rstrip() for line in self._as_shown(laptop, output).rstrip().splitlines()]
            if pages.REWRITE and compare(step.shown, printed) is None:
                step.command, step.shown = command, printed
            commits = compare(step.shown, printed)
            assert commits is not None, "\n".join([f"$ {step.command}", *printed, "", pages.HOW_TO_REWRITE])
            assert code == exit_code_of(command, printed), (command, output)
            self.commits |= commits

    def finish(self):
        assert self.blocks, "nothing in this guide is run"
        if pages.REWRITE:
            pages.rewrite_blocks(self.page, self.blocks)
        assert not self.unread, f"no scene runs `{self.unread[0][0].command}`"

    def types(self, laptop, command, *, typed=(), inside=None):
        """Run one line, and give its exit code and output. memsync runs in this process, and the rest in a shell."""
        directory = inside or self.directories.get(laptop.name, laptop.home)
        command = command.replace(" /workspaces/", f" {self.root}/workspaces/")
        line, *redirection = re.split(r" (?=[|>] )", command, maxsplit=1)
        program, *words = (re.sub(r"^~(?=/)", str(laptop.home), word) for word in shlex.split(line, comments=True))
        if program == "export":
            laptop.env.update(word.split("=", 1) for word in words)
            return DONE, ""
        if program == "cd":
            self.directories[laptop.name] = directory / words[0]
            return DONE, ""
        if program != "memsync":
            return _shell(laptop, command, directory)
        code, output = _memsync(laptop, words, directory, typed)
        if redirection:
            output = _shell(laptop, f"cat {redirection[0]}", directory, output)[1]
        return code, output

    def _as_shown(self, laptop, output):
        output = re.sub(r"(?:[A-Z][\w ]+(?:\.\.\.|: [\d, of]+))? *\r(?!\n)", "", output)  # Progress is drawn over.
        output = output.replace(sanitize(str(laptop.home)), "-home-kim")
        return output.replace(str(laptop.home), "~").replace(str(self.root), "")


def _shell(laptop, command, directory, given=""):
    env = {**laptop.env, "PATH": SYSTEM_PATH}
    done = subprocess.run(["/bin/sh", "-c", command], cwd=directory, env=env, input=given.encode(), capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def _memsync(laptop, arguments, directory, typed):
    screen = Screen(is_terminal=bool(typed))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**laptop.env, "NO_COLOR": "1", "TERM": "dumb", "COLUMNS": "100"}.items():
            patch.setenv(name, value)
        patch.chdir(directory)
        real = os.uname()
        names = {name: getattr(real, name) for name in ("sysname", "release", "version", "machine")}
        patch.setattr(os, "uname", lambda: SimpleNamespace(nodename=laptop.name, **names))
        patch.setattr(socket, "getaddrinfo", _no_network)
        patch.setattr(cron, "daemon_is_stopped", lambda: False)
        patch.setattr(sys, "argv", ["memsync", *arguments])
        for name, stream in (("stdin", Keyboard(typed, screen)), ("stdout", screen), ("stderr", screen)):
            patch.setattr(sys, name, stream)
        code = cli.dispatch()
    return code, screen.text()
