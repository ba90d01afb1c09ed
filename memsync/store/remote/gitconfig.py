"""Git's settings, found through a `Machine`. dulwich would look in this process's home and environment."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from memsync.config import Machine
from memsync.store.remote.address import Address

# A section, subsection, key and value. Sections and keys are in lower case.
Setting = tuple[str, str, str, str]

_TOKEN = r"""(?x)
    \[ (?P<section>[\w.-]+) (?:[ \t]+ "(?P<subsection>(?:\\.|[^"\\\n])*+)")? \]
  | (?P<key>[A-Za-z][\w-]*+) [ \t]* (?:= (?P<value>(?:"(?:\\[\s\S]|[^"\\\n])*+"|\\[\s\S]|[^"\\\n\#;])*+))?
  | \S.*
"""
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}
_MAX_INCLUDE_DEPTH = 10


def _unquote(value: str) -> str:
    return re.sub(r'(?s)\\(.)|"', lambda match: _ESCAPES.get(match[1], match[1] or ""), value.strip(" \t"))


def read_settings(path: str) -> Iterator[Setting]:
    """One file's settings. A file or a line that cannot be read has none."""
    text = section = subsection = ""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read()
    for match in re.finditer(_TOKEN, text) if text else ():
        if match["section"]:
            section, _, subsection = match["section"].lower().partition(".")
            subsection = re.sub(r"\\(.)", r"\1", match["subsection"]) if match["subsection"] else subsection
        elif match["key"]:
            yield (
                section,
                subsection,
                match["key"].lower(),
                _unquote("true" if match["value"] is None else match["value"]),
            )


def is_true(value: str) -> bool:
    """A setting as git reads a boolean."""
    return value.lower() not in ("", "false", "no", "off", "0")


class GitConfig:
    """What plain git would see in the store: the system's, the user's, the store's and the environment's."""

    def __init__(self, machine: Machine, git_dir: str, url: str) -> None:
        self._machine, self._git_dir, self._url = machine, git_dir, url
        self._settings = [setting for path in self._files() for setting in self._with_includes(path, 0)]
        environ = machine.environ
        count = environ.get("GIT_CONFIG_COUNT", "")
        for number in range(min(int(count), len(environ)) if count.isdecimal() else 0):
            section, _, rest = environ.get(f"GIT_CONFIG_KEY_{number}", "").partition(".")
            subsection, _, key = rest.rpartition(".")
            value = environ.get(f"GIT_CONFIG_VALUE_{number}", "")
            self._settings.append((section.lower(), subsection, key.lower(), value))

    def _files(self) -> Iterator[str]:
        environ, home = self._machine.environ, self._machine.home
        if not is_true(environ.get("GIT_CONFIG_NOSYSTEM", "")):
            yield environ.get("GIT_CONFIG_SYSTEM") or self._system_file()
        if "GIT_CONFIG_GLOBAL" in environ:
            yield environ["GIT_CONFIG_GLOBAL"]
        else:
            yield os.path.join(environ.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"), "git", "config")
            yield os.path.join(home, ".gitconfig")
        yield os.path.join(self._git_dir, "config")

    def _system_file(self) -> str:
        """The system's file is under the prefix that git was installed to, which for /usr is the root."""
        git = find_program(self._machine, "git")
        prefix = os.path.dirname(os.path.dirname(git)) if git else "/usr"
        return "/etc/gitconfig" if prefix in ("/usr", "/") else os.path.join(prefix, "etc", "gitconfig")

    def _with_includes(self, path: str, depth: int) -> Iterator[Setting]:
        for setting in read_settings(path):
            section, condition, key, value = setting
            if key != "path" or section not in ("include", "includeif"):
                yield setting
            elif depth < _MAX_INCLUDE_DEPTH and (section == "include" or self._holds(condition, path)):
                yield from self._with_includes(os.path.join(os.path.dirname(path), self.expand(value)), depth + 1)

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

    def get(self, section: str, key: str) -> str:
        """A setting's last value, or nothing."""
        return next((value for *name, value in reversed(self._settings) if name == [section, "", key]), "")

    def http(self, key: str, address: Address) -> list[str]:
        """The values of `http.KEY` and of each `http.URL.KEY` that covers an address, the closest match last."""
        scoped = [(scope, value) for section, scope, name, value in self._settings if (section, name) == ("http", key)]
        ranked = [(address.closeness(scope) if scope else 0, value) for scope, value in scoped]
        return [value for rank, value in sorted(ranked, key=lambda item: item[0]) if rank >= 0]

    def rewrite(self, url: str, key: str) -> str | None:
        """An address after the longest `insteadof` or `pushinsteadof` that it starts with."""
        rules = [(old, new) for section, new, name, old in self._settings if (section, name) == ("url", key)]
        rule = max((rule for rule in rules if url.startswith(rule[0])), key=lambda rule: len(rule[0]), default=None)
        return rule[1] + url.removeprefix(rule[0]) if rule else None


def find_program(machine: Machine, name: str) -> str | None:
    """A program on the machine's PATH. Unlike `shutil.which`, it never looks in the current directory."""
    file = f"{name}.exe" if os.name == "nt" and not os.path.splitext(name)[1] else name
    folders = filter(os.path.isabs, machine.environ.get("PATH", os.defpath).split(os.pathsep))
    paths = (os.path.join(folder, file) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
