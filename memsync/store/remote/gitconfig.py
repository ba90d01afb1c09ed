"""Git's settings as plain git sees them, ssh's names for hosts, and the environment in which both are run."""

import io
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from memsync import programs
from memsync.config import Machine
from memsync.disk import atomic
from memsync.programs import find_program
from memsync.store.remote.address import Address

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # Empty, it also turns off core.askPass and SSH_ASKPASS.
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# They speak of whichever repository memsync was started from.
_NOT_PASSED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_PROTOCOL")


def for_git(machine: Machine) -> dict[str, str]:
    """The machine's environment, as git and the programs that git would start should have it."""
    environ = {name: value for name, value in machine.environ.items() if name not in _NOT_PASSED}
    return environ | {"HOME": os.fspath(machine.home), **({} if machine.interactive else _NO_PROMPTS)}


def ssh_settings(machine: Machine) -> str:
    """The file in which a person gives hosts other names."""
    return os.path.join(machine.home, ".ssh", "config")


def real_host(machine: Machine, host: str) -> str | None:
    """The host that an alias in the person's ssh settings stands for, or None if ssh cannot read them.

    ssh is asked, and connects to nothing.
    """
    if host.startswith("-") or not os.path.exists(settings := ssh_settings(machine)):
        return host
    answer = programs.run(["ssh", "-G", "-F", settings, host], for_git(machine), timeout=5)
    found = re.search(r"(?m)^hostname (\S+)", answer.output.decode(errors="replace"))
    return found[1].lower() if found else host if answer.code in (0, programs.NOT_FOUND) else None


# A section, subsection, key and value. Sections and keys are in lower case.
Setting = tuple[str, str, str, str]
_MAX_INCLUDE_DEPTH = 10


def _setting(name: str, value: str) -> Setting:
    section, _, rest = name.partition(".")
    subsection, _, key = rest.rpartition(".")
    return section.lower(), subsection, key.lower(), value


def _listed(output: bytes) -> list[Setting]:
    rows = (row.partition("\n") for row in output.decode(errors="surrogateescape").split("\0") if row)
    return [_setting(name, value if has_value else "true") for name, has_value, value in rows]


def read_git_settings(path: str, about: bytes = b"") -> list[Setting]:
    """One file's own settings, if it has the pattern `about`. Raises ValueError if it is malformed."""
    text = atomic.read(path)
    if not (text and re.search(about, text, re.IGNORECASE)):
        return []
    from dulwich.config import ConfigFile

    file = ConfigFile.from_file(io.BytesIO(text), expand_includes=False)
    rows = ((b".".join((*section, key)), value) for section in file.sections() for key, value in file.items(section))
    return [_setting(name.decode(errors="surrogateescape"), os.fsdecode(value)) for name, value in rows]


def is_true(value: str) -> bool:
    """A setting as git reads a boolean."""
    return value.lower() not in ("", "false", "no", "off", "0")


class GitConfig:
    """The settings that apply to one remote of a repository. Without `ask_git`, only their files are read."""

    def __init__(self, machine: Machine, git_dir: str, url: str = "", *, ask_git: bool = True) -> None:
        self._machine, self._git_dir, self._url = machine, git_dir, url
        self._git, self._failure = find_program("git", machine.environ) if ask_git else None, ""
        self._matched: dict[str, dict[str, str]] = {}
        # On macOS, `git` may be a stub that only offers to install it.
        answer = self.git("config", "--list", "-z") if self._git else None
        self._gits = _listed(answer.output) if answer and answer.code == 0 else None

    def named(self, section: str, key: str) -> list[tuple[str, str]]:
        """Each subsection and value of a key. ssh need not wait for dulwich to load, if no file has that key."""
        settings = self._gits or self._without_git(f"{key}|include".encode())
        return [(scope, value) for part, scope, name, value in settings if (part, name) == (section, key)]

    @property
    def failure(self) -> str:
        """Why some settings could not be read."""
        if not self._gits:
            list(self._without_git())
        return self._failure

    def git(self, *arguments: str, stdin: bytes = b"", timeout: float = 30, prompts: bool = False) -> programs.Answer:
        """Run git as if in the store, with this remote among its remotes, which `includeIf` may ask about."""
        if self._git is None:
            return programs.Answer(programs.NOT_FOUND, b"", "")
        environ = for_git(self._machine)
        count = self._count()
        # In the environment, since other users can see a program's arguments.
        environ |= {f"GIT_CONFIG_KEY_{count}": "remote.memsync.url", f"GIT_CONFIG_VALUE_{count}": self._url}
        environ |= {"GIT_CONFIG_COUNT": str(count + 1), "GIT_DIR": self._git_dir}
        environ.pop("GIT_CONFIG", None)  # It would make `git config` alone read another file.
        store = os.path.dirname(self._git_dir)
        cwd = store if os.path.isdir(store) else os.fspath(self._machine.home)
        return programs.run([self._git, *arguments], environ, stdin, timeout, cwd=cwd, interactive=prompts)

    def _count(self) -> int:
        count = self._machine.environ.get("GIT_CONFIG_COUNT", "")
        return min(int(count), len(self._machine.environ)) if count.isdecimal() else 0

    def files(self) -> Iterator[str]:
        """The files that git starts from, in order."""
        environ, home = self._machine.environ, self._machine.home
        if not is_true(environ.get("GIT_CONFIG_NOSYSTEM", "")):
            yield environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig"
        if "GIT_CONFIG_GLOBAL" in environ:
            yield environ["GIT_CONFIG_GLOBAL"]
        else:
            yield os.path.join(environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"), "git", "config")
            yield os.path.join(home, ".gitconfig")
        yield os.path.join(self._git_dir, "config")

    def _without_git(self, about: bytes = b"") -> Iterator[Setting]:
        """dulwich would look for the files, and for what they include, in this process's home and not the machine's."""
        environ = self._machine.environ
        for path in self.files():
            yield from self._included(path, about, 0)
        for number in range(self._count()):
            yield _setting(environ.get(f"GIT_CONFIG_KEY_{number}", ""), environ.get(f"GIT_CONFIG_VALUE_{number}", ""))

    def _included(self, path: str, about: bytes, depth: int) -> Iterator[Setting]:
        try:
            settings = read_git_settings(path, about)
        except (OSError, ValueError):
            self._failure = f"{path} is malformed or closed to you"
            return
        for setting in settings:
            section, condition, key, value = setting
            if key != "path" or section not in ("include", "includeif"):
                yield setting
            elif depth < _MAX_INCLUDE_DEPTH and (section == "include" or self._holds(condition, path)):
                yield from self._included(os.path.join(os.path.dirname(path), self.expand(value)), about, depth + 1)

    def _holds(self, condition: str, file: str) -> bool:
        kind, _, pattern = condition.partition(":")
        if kind == "hasconfig":
            return fnmatchcase(self._url, pattern.removeprefix("remote.*.url:"))
        if kind not in ("gitdir", "gitdir/i"):
            return kind == "onbranch" and fnmatchcase("main", pattern)
        if pattern[:2] in ("~/", "./"):
            start = self._machine.home if pattern[0] == "~" else os.path.dirname(file)
            pattern = os.path.realpath(start).replace(os.sep, "/") + pattern[1:]
        elif not os.path.isabs(pattern):
            pattern = f"*/{pattern}"
        pattern, path = pattern + "*" * pattern.endswith("/"), self._git_dir.replace(os.sep, "/")
        return fnmatchcase(path, pattern) if kind == "gitdir" else fnmatchcase(path.lower(), pattern.lower())

    def expand(self, path: str) -> str:
        """A path that may start with `~/`."""
        return os.path.join(self._machine.home, path[2:]) if path.startswith("~/") else path

    def get(self, section: str, key: str, subsection: str = "") -> str:
        """A setting's last value, or nothing."""
        return dict(self.named(section, key)).get(subsection, "")

    def http(self, key: str, address: Address) -> str | None:
        """The value of `http.KEY`, or of the `http.URL.KEY` that covers an address most closely."""
        is_scoped = any(scope for scope, _ in self.named("http", key))
        if not (self._gits and is_scoped):
            return next(reversed(self.http_values(key, address)), None)
        url = address.with_user
        if url not in self._matched:
            found = _listed(self.git("config", "-z", "--get-urlmatch", "http", url).output)
            self._matched[url] = {name: value for _, _, name, value in found}
        return self._matched[url].get(key)

    def http_values(self, key: str, address: Address) -> list[str]:
        """Every such value, the closest match last. `git config --get-urlmatch` gives only one."""
        ranked = [(address.closeness(scope) if scope else 0, value) for scope, value in self.named("http", key)]
        return [value for rank, value in sorted(ranked, key=lambda item: item[0]) if rank >= 0]

    def rewrite(self, url: str, key: str) -> str | None:
        """An address after the longest `insteadof` or `pushinsteadof` that it starts with."""
        rules = [(old, new) for new, old in self.named("url", key)]
        rule = max((rule for rule in rules if url.startswith(rule[0])), key=lambda rule: len(rule[0]), default=None)
        return rule[1] + url.removeprefix(rule[0]) if rule else None
