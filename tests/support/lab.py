"""Scratch laptops and a bare remote. Most tests call the library with `laptop.machine`."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

import memsync
from memsync.claude.paths import sanitize
from memsync.disk import cache, scan

REPOSITORY = Path(__file__).resolve().parents[2]
# Looked up on import, before the environment is sealed.
_FOLDERS = os.environ.get("PATH", os.defpath).split(os.pathsep)
# Without any folder that holds this machine's own Claude Code.
SYSTEM_PATH = os.pathsep.join(f for f in _FOLDERS if not os.path.lexists(os.path.join(f, "claude")))
SYSTEM_ENV = {name: os.environ[name] for name in ("SYSTEMROOT", "TEMP", "TMP") if name in os.environ}
# Set by wine.sh. Every file operation there is a round trip to Wine's server, so the long sweeps take samples.
UNDER_WINE = "MEMSYNC_LINUX_DEVICE" in os.environ
GIT = shutil.which("git")
DONE, FAILED, USAGE, PARTIAL = 0, 1, 2, 3
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "u7Hd2KqX9mWz4TbN6cRy1VfL8sJe3GaP5oDk"

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file semantics")


def git(cwd, *arguments, check=True):
    """Run plain git, with none of the user's configuration. The test is skipped where there is no git."""
    if GIT is None:
        pytest.skip("needs a git program")
    env = {**SYSTEM_ENV, "PATH": SYSTEM_PATH, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    options = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    done = subprocess.run([GIT, *options, *map(str, arguments)], cwd=cwd, env=env, capture_output=True)
    assert not (check and done.returncode), done.stdout.decode() + done.stderr.decode()
    return done.stdout.decode(errors="replace")


def init_repository(git_dir, *, bare, origin=None):
    """What `git init` leaves, without the cost of running it."""
    for folder in ("objects/pack", "refs/heads"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    remote = f'[remote "origin"]\n\turl = {origin}\n' if origin else ""
    put(git_dir / "config", f"[core]\n\trepositoryformatversion = 0\n\tbare = {str(bare).lower()}\n{remote}")
    put(git_dir / "HEAD", "ref: refs/heads/main\n")
    return git_dir


def note(name, body="A fact.\n", description=None, modified="2026-01-01T00:00:00.000Z", kind="project"):
    """A note in the form that Claude Code saves."""
    header = [f"name: {name}", f"description: {description or 'about ' + name}", "metadata:", "  node_type: memory"]
    return "\n".join(["---", *header, f"  type: {kind}", f"  modified: {modified}", "---", "", body])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def files(folder):
    """Every file below a folder, by relative path."""
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def objects_text(git_dir):
    """Every object in a repository, reachable or not, as dulwich reads it."""
    from dulwich.object_store import DiskObjectStore

    store = DiskObjectStore(os.path.join(git_dir, "objects"))
    try:
        return b"\n".join(store.get_raw(id)[1] for id in store).decode(errors="replace")
    finally:
        store.close()


def kinds(report):
    """The kinds of a report's problems."""
    return sorted(problem.kind for problem in report.problems)


@dataclass
class Project:
    laptop: "Laptop"
    path: Path

    @property
    def native(self):
        return self.laptop.claude / "projects" / sanitize(str(self.path)) / "memory"

    @property
    def settings(self):
        return self.path / ".claude" / "settings.local.json"

    @property
    def memory(self):
        """The folder that a conversation started now would use."""
        try:
            pointer = json.loads(self.settings.read_text(encoding="utf-8-sig"))["autoMemoryDirectory"]
        except (OSError, ValueError, KeyError):
            return self.native
        return self.laptop.home / pointer.removeprefix("~/")

    def write(self, name, content):
        return put(self.memory / name, content)

    def append(self, name, text):
        with open(self.memory / name, "ab") as file:
            file.write(text.encode())

    def read(self, name):
        return (self.memory / name).read_bytes().decode(errors="replace")

    def files(self):
        return files(self.memory)

    def notes(self):
        return {name for name in self.files() if not name.startswith("MEMORY")}

    def with_history(self, first, commits=1):
        """Give the checkout some commits. The first is the same wherever `first` is."""
        from dulwich.objects import Commit, Tree
        from dulwich.repo import Repo

        objects, parents = [Tree()], []
        for number in range(commits):
            commit = Commit()
            commit.tree, commit.parents, commit.message = objects[0].id, parents, f"{first} {number}".encode()
            commit.author = commit.committer = b"test <test@example.com>"
            commit.author_time = commit.commit_time = commit.author_timezone = commit.commit_timezone = 0
            objects.append(commit)
            parents = [commit.id]
        with Repo(self.path) as repository:
            repository.object_store.add_objects([(each, None) for each in objects])
        put(self.path / ".git/refs/heads/main", parents[0] + b"\n")
        return self

    def transcript(self, *said, age=3600, version="2.1.358", **more):
        """Leave a conversation's transcript, last written `age` seconds ago."""
        common = {"cwd": str(self.path), "sessionId": str(uuid.uuid4()), "isSidechain": False, "version": version}
        common |= more
        records = [{"type": "queue-operation"}]
        for text in said or ("Hello.",):
            for role, content in (("user", text), ("assistant", [{"type": "text", "text": "Noted."}])):
                records.append({"type": role, "message": {"role": role, "content": content}, **common})
        path = put(self.native.parent / f"{common['sessionId']}.jsonl", "".join(json.dumps(r) + "\n" for r in records))
        os.utime(path, (time.time() - age,) * 2)
        return path


class Laptop:
    """A home of its own, and a PATH with nothing on it: no git, no scheduler and no Claude Code."""

    def __init__(self, home, name):
        self.home, self.name, self.claude, self.bin = home, name, home / ".claude", home.parent / "bin"
        self.bin.mkdir(parents=True)
        home.mkdir()
        self.root = home / ".memsync"
        self.env = {**SYSTEM_ENV, "HOME": str(home), "USERPROFILE": str(home), "PATH": str(self.bin), "LANG": "C.UTF-8"}
        self.skew = 0.0

    @property
    def store(self):
        return self.root / "store"

    @property
    def machine(self):
        return memsync.Machine(
            home=self.home,
            name=self.name,
            memsync_home=self.root,
            claude_dir=self.env.get("CLAUDE_CONFIG_DIR"),
            environ=self.env,
            clock=lambda: time.time() + self.skew,
        )

    def project(self, relative, notes=None, origin=None, *, used=True, checkout=True):
        """A directory, by default a git checkout that `.claude.json` lists."""
        project = Project(self, self.home / relative)
        project.path.mkdir(parents=True, exist_ok=True)
        if checkout:
            init_repository(project.path / ".git", bare=False, origin=origin)
        if used:
            record = Path(self.env.get("CLAUDE_CONFIG_DIR", self.home), ".claude.json")
            known = json.loads(record.read_text()) if record.exists() else {"projects": {}}
            known["projects"][str(project.path)] = {}
            put(record, json.dumps(known))
        for name, content in (notes or {}).items():
            project.write(name, content)
        return project

    def migrate(self, **options):
        return memsync.migrate(self.machine, **options)

    def sync(self, **options):
        return memsync.sync(self.machine, **options)

    def status(self):
        return memsync.status(self.machine)

    def head(self):
        return (self.store / ".git/refs/heads/main").read_text().strip()

    def start(self, *arguments, **options):
        """Start the command line, from this checkout."""
        env = {**self.env, "PYTHONPATH": str(REPOSITORY)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [sys.executable, "-m", "memsync", *map(str, arguments)]
        return subprocess.Popen(command, **{"cwd": self.home, "env": env, **pipes, **options})

    def run(self, *arguments, code=DONE, stdin="", cwd=None):
        """Run the command line, check its exit code and return what it printed."""
        with self.start(*arguments, cwd=cwd or self.home) as process:
            try:
                output = process.communicate(stdin.encode(), 120)[0].decode(errors="replace")
            finally:
                process.kill()
        assert "Traceback" not in output and "memsync: unexpected" not in output, output
        assert process.returncode == code, (process.returncode, output)
        return output.replace(os.linesep, "\n")


def let_files_age(patch):
    """Make every file count as old when a command starts, as most real ones are: the cache then vouches for it."""
    tick_ns, machine = 16_000_000, Laptop.machine.fget  # The coarsest that file times are, which is on Windows.

    def after_a_tick(laptop):
        time.sleep(tick_ns / 1e9)
        return machine(laptop)

    patch.setattr(cache, "RACY_NS", tick_ns)
    patch.setattr(scan, "RACY_NS", tick_ns)
    patch.setattr(Laptop, "machine", property(after_a_tick))


class Lab:
    def __init__(self, root):
        self.root, self.remote = root, init_repository(root / "remote.git", bare=True)
        self.a, self.b = Laptop(root / "a/Users/kim", "mac"), Laptop(root / "b/home/k.im", "linux")

    def laptop(self, name):
        return Laptop(self.root / name / "home/kim", name)

    def join(self, *laptops):
        """Migrate some laptops, by default `a` and `b`, and bring them into step."""
        for laptop in laptops or (self.a, self.b):
            assert laptop.migrate(remote=self.remote).problems == ()
        self.settle(*laptops)

    def settle(self, *laptops):
        for laptop in (laptops or (self.a, self.b)) * 2:
            assert laptop.sync().problems == ()

    def pair(self, notes):
        """One project with these notes, in step on both laptops."""
        ours, theirs = self.a.project("code/app", notes), self.b.project("code/app")
        self.join()
        assert ours.files() == theirs.files() and set(notes) <= set(theirs.files())
        return ours, theirs

    def unplug(self):
        """Take the remote's drive away, leaving its empty mount point."""
        self.remote.rename(self.root / "unplugged")
        self.remote.mkdir()

    def plug_in(self):
        self.remote.rmdir()
        (self.root / "unplugged").rename(self.remote)

    def clone(self):
        """A plain git clone of the remote."""
        git(self.root, "clone", "-q", self.remote, path := self.root / f"clone-{uuid.uuid4().hex[:6]}")
        return path

    def published(self):
        return objects_text(self.remote)
