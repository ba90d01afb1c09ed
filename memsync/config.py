"""What a device is given (`Machine`) and what it was told (`Config`)."""

import os
import sys
import time
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

from memsync.errors import MemsyncError
from memsync.progress import Progress, untold

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Machine:
    """Everything the library knows about its surroundings; it reads none of this for itself."""

    home: StrPath
    name: str
    memsync_home: StrPath | None = None
    claude_dir: StrPath | None = None
    # The environment of the programs that memsync starts, such as ssh.
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Whether a person is there to answer those programs' prompts.
    interactive: bool = False
    # Whether a hook or the scheduler started this run. Such runs back off from a remote that refuses them.
    unattended: bool = False
    clock: Callable[[], float] = time.time
    # The name by which `memsync_home` was chosen, as `named_store` sets it.
    store: str | None = None
    # Told each stage of a command, with how many of its steps are done and how many there are, and "" at the end.
    progress: Progress = field(default=untold, repr=False, compare=False)

    @classmethod
    def from_environ(cls, environ: Mapping[str, str], *, interactive: bool = False) -> "Machine":
        """The machine that an environment describes, as the command line reads it."""
        home = environ.get("USERPROFILE" if sys.platform == "win32" else "HOME") or os.path.expanduser("~")
        host = environ.get("COMPUTERNAME", "windows") if sys.platform == "win32" else os.uname().nodename

        def folder(name: str) -> str | None:
            path = environ.get(name) or None
            return home + path[1:] if path and path[:2] in ("~", "~/", f"~{os.sep}") else path

        unattended = bool(environ.get("MEMSYNC_UNATTENDED"))
        return cls(
            home=home,
            name=host.partition(".")[0] or "device",
            memsync_home=folder("MEMSYNC_HOME"),
            claude_dir=folder("CLAUDE_CONFIG_DIR"),
            environ=dict(environ),
            interactive=interactive and not unattended,
            unattended=unattended,
        )


class Config(NamedTuple):
    """`config.toml`. Paths are as `Layout.shorten` gives them; a default's type is its setting's type.

    The comment above a setting is its entry in the manual.
    """

    # The remote's address, from `migrate --remote` or `remote`. Remove it to keep history on this device alone.
    remote: str = ""
    # Claude Code's config directories. Each one that `migrate` or `install` runs under is added.
    claude_dirs: tuple[str, ...] = ()
    # The directories that this device alone ignores, from `ignore --here`.
    ignore: tuple[str, ...] = ()
    # The origins that this device alone ignores, as HOST/PATH, from `ignore --here --origin`.
    ignore_origins: tuple[str, ...] = ()
    # The directories outside which this store takes no project, from `migrate --only`.
    only: tuple[str, ...] = ()
    # Whether a store with no rule takes no project, instead of all. `migrate` sets it in a named store.
    by_rule: bool = False
    # Set by `uninstall`, and cleared by `migrate`.
    uninstalled: bool = False
    # Whether this machine may vanish, from `migrate --ephemeral`: it leaves no device record, and sends at once.
    ephemeral: bool = False
    # Whether plain notes may go to a repository that anyone can read.
    public: bool = False
    # Whether an ssh connection stays open for five minutes after a round, so that the next needs no login.
    keep_connection: bool = True
    # The Brain's folder, from `brain DIR`. Remove it to stop writing there; the folder stays.
    brain: str = ""
    # Whether edits in the Brain's `projects/` go back to the store, from `brain --two-way`.
    brain_two_way: bool = False
    # The kinds of set-up that this device carries, from `carry`.
    carry: tuple[str, ...] = ()
    # The config directory that they are in: the one under which `carry` ran.
    carry_from: str = ""
    # Whether only the files in projects are carried, since that directory is another store's. `carry` sets it.
    carry_only_projects: bool = False
    # The other files and folders there that it carries: those that `carry` found or was given, and those that arrived.
    carry_paths: tuple[str, ...] = ()
    # What stays as this device has it, from `carry --skip`.
    carry_skip: tuple[str, ...] = ()
    # Whether what arrives from an encrypted remote applies with no approval, from `carry --trust`.
    carry_trust: bool = False
    # The garden's model, as `claude --model` takes it.
    garden_model: str = "haiku"
    # What one run of the garden may cost. Claude Code checks only after a request, so the last call can go over.
    garden_budget_usd: float = 0.5
    # How many calls one run may make. The projects that have waited longest go first.
    garden_max_calls: int = 10
    # How far back a first run reads, counted from each project's last conversation before that run.
    # Raise it at any time to reach further. With 0, only later conversations are read.
    garden_look_back_days: int = 7
    # Whether the garden may put `user` and `feedback` facts in `global/`. Otherwise they stay in the project.
    garden_global: bool = False

    @property
    def migrated(self) -> bool:
        """Whether `migrate` has run here: it is what records the first config directory."""
        return bool(self.claude_dirs)


def parse_config(text: bytes, path: str) -> Config:
    """Read `config.toml`. A doubtful file is refused: a lost `ignore` would send what must stay here."""

    def refuse(cause: str) -> MemsyncError:
        return MemsyncError("config", path, cause, "Correct the file, then run `memsync sync`.")

    try:
        table = tomllib.loads(text.decode("utf-8-sig"))
    except ValueError as error:
        raise refuse(f"not valid TOML in UTF-8 ({error})") from error
    except RecursionError:
        raise refuse("it is nested too deeply") from None
    known = Config._fields
    for name in table.keys() - known:  # Others may be a later release's.
        for meant in get_close_matches(name.lower(), known, 1, 0.85):
            raise refuse(f"`{name}` is not a setting; `{meant}` is")
        for misplaced in {"ignore", "only"}.intersection(table[name]) if isinstance(table[name], dict) else ():
            raise refuse(f"`{misplaced}` must stand above `[{name}]`, not under it")
    values: dict[str, Any] = {}
    for name, default in Config._field_defaults.items():
        value, kind = table.get(name, default), type(default)
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = tuple(value)
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            wanted = {tuple: "a list of strings", str: "a string", bool: "true or false"}.get(kind, "a number")
            raise refuse(f"`{name}` must be {wanted}")
        values[name] = value
    for entry in (*values["ignore"], *values["only"]):
        if not (entry == "~" or entry.startswith(("~/", "/", "\\")) or entry[1:2] == ":"):
            raise refuse(f"{entry!r} is not a full path, nor one that starts with ~/")
        if entry.endswith("*"):
            raise refuse(f"{entry!r} is a pattern; name the directory, which covers all that is below it")
    return Config(**values)


def edit_config(text: bytes, changes: Mapping[str, object]) -> bytes:
    """`config.toml` with some settings changed, and its comments and other keys kept."""
    import tomlkit

    try:
        document = tomlkit.parse(text.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:  # It allows less nesting than the reader does.
        remedy = "Correct the file, then run the command again."
        raise MemsyncError("config", "config.toml", f"it cannot be changed ({error})", remedy) from error
    for name, value in changes.items():
        document[name] = list(value) if isinstance(value, tuple) else value
    try:
        data = tomlkit.dumps(document).encode()
    except UnicodeEncodeError:
        remedy = "Rename it, or name a directory above it."
        raise MemsyncError("usage", "config.toml", "it cannot hold a name that is not UTF-8", remedy) from None
    try:
        parse_config(data, "config.toml")
    except MemsyncError as error:  # Written, it would stop every command.
        raise MemsyncError("usage", "config.toml", error.problem.cause, "Nothing was changed.") from None
    return data
