"""Pure: our hooks and allow rules in the user's `settings.json`, beside the user's own."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from memsync.claude.settings import parse_settings, with_setting

# Each of Claude Code's events, and the argument of `memsync hook` that serves it.
EVENTS = {"SessionStart": "start", "SessionEnd": "end", "Stop": "end"}
_TIMEOUT = 10
Hook = dict[str, Any]


class Hooks(NamedTuple):
    """One memsync's hook for each event, and how to know one of its hooks, even from an earlier install."""

    wanted: Mapping[str, Hook]
    is_ours: Callable[[Hook], bool]


def shell_hooks(launcher: str) -> Hooks:
    """Hooks that run a launcher, given as a shell word. Where there is none they do nothing, and succeed."""
    call = f"/bin/sh {launcher} hook "
    wanted = {
        event: {"type": "command", "command": f"{call}{verb} 2>/dev/null || true", "timeout": _TIMEOUT}
        for event, verb in EVENTS.items()
    }
    return Hooks(wanted, lambda hook: str(hook.get("command")).startswith(call))


def direct_hooks(python: str, root: str) -> Hooks:
    """Hooks that need no shell, for Windows."""
    wanted: dict[str, Hook] = {}
    for event, verb in EVENTS.items():
        arguments = ["-P", "-m", "memsync", "hook", verb, "--home", root]
        wanted[event] = {"type": "command", "command": python, "args": arguments, "timeout": _TIMEOUT}
    return Hooks(wanted, lambda hook: any(hook.get("args") == ours["args"] for ours in wanted.values()))


def allow_rules(folder: str) -> list[str]:
    """The rules that let Claude read and edit in a folder, given as `Layout.shorten` gives it."""
    if folder[1:2] == ":":
        folder = f"/{folder[0].lower()}{folder[2:]}"
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", folder if folder.startswith("~") else f"/{folder}")
    return [f"{tool}({pattern}/**)" for tool in ("Read", "Edit")]


def command_rule(command: str) -> str:
    """The rule that lets Claude run a shell command with any arguments."""
    pattern = re.sub(r"[()*\\]", r"\\\g<0>", command)
    return f"Bash({pattern} *)"


def overrides(rule: str, allowed: str) -> bool:
    """Whether a `deny` or `ask` rule covers what one of our allow rules is for."""
    tool, _, pattern = rule.removesuffix(")").partition("(")
    wanted = f"{tool}({pattern.replace(':*', ' *') or '*'})"
    return fnmatchcase(allowed, wanted.replace("[", "[[]"))


def _part(parent: Mapping[str, Any], name: str, kind: type) -> Any:
    value = parent.get(name, kind())
    if not isinstance(value, kind):
        raise ValueError(f"`{name}` is not {'a list' if kind is list else 'an object'}")
    return value


def split_groups(groups: Sequence[Any], is_ours: Callable[[Hook], bool]) -> tuple[list[Any], list[Any]]:
    """An event's groups of hooks: the person's, and memsync's. A group that has both is in each, with its share."""
    theirs, ours = [], []
    for group in groups:
        hooks = group["hooks"] if isinstance(group, dict) and isinstance(group.get("hooks"), list) else []
        if own := [hook for hook in hooks if isinstance(hook, dict) and is_ours(hook)]:
            ours.append({**group, "hooks": own})
        rest = [hook for hook in hooks if hook not in own]
        if rest or not own:
            theirs.append({**group, "hooks": rest} if own else group)
    return theirs, ours


def with_hooks(data: bytes | None, hooks: Hooks) -> bytes:
    """A settings file with each hook in it once. Raises ValueError with the cause."""
    events = dict(_part(parse_settings(data), "hooks", dict))
    for event, hook in hooks.wanted.items():
        theirs, ours = split_groups(_part(events, event, list), hooks.is_ours)
        found = [each for group in ours for each in group["hooks"]]
        # One whose timeout the user changed is still in place.
        if len(found) != 1 or any(found[0].get(name) != hook.get(name) for name in ("command", "args")):
            events[event] = [*theirs, {"hooks": [hook]}]
    return with_setting(data, "hooks", events)


def with_rules(data: bytes | None, rules: Sequence[str]) -> bytes:
    """A settings file with each allow rule in it. Raises ValueError with the cause."""
    permissions = _part(parse_settings(data), "permissions", dict)
    allowed = _part(permissions, "allow", list)
    missing = [rule for rule in rules if rule not in allowed]
    if not missing:
        return data or b"{}\n"
    return with_setting(data, "permissions", {**permissions, "allow": [*allowed, *missing]})


def without_rules(data: bytes | None, rules: Sequence[str]) -> bytes | None:
    """A settings file without some allow rules, or what was made only to hold them. Raises ValueError."""
    permissions = dict(_part(parse_settings(data), "permissions", dict))
    if not any(rule in rules for rule in _part(permissions, "allow", list)):
        return data
    permissions["allow"] = [other for other in permissions["allow"] if other not in rules]
    if not permissions["allow"]:
        del permissions["allow"]
    return with_setting(data, "permissions", permissions or None)


def _was_empty(parent: object, name: str) -> bool:
    return isinstance(parent, dict) and parent.get(name) in ([], {})


def without_ours(data: bytes | None, hooks: Hooks, rules: Sequence[str], original: bytes | None) -> bytes | None:
    """A settings file with the hooks and rules gone, and whatever was made only to hold them.

    `original` is the file from before they were added. If nothing else has changed since, it is the result.
    """
    settings, before, result = parse_settings(data), parse_settings(original), data
    for section, names in (("hooks", list(hooks.wanted)), ("permissions", ["allow"])):
        lists = settings.get(section)
        if not isinstance(lists, dict):
            continue
        left = dict(lists)
        for name in (name for name in names if isinstance(lists.get(name), list)):
            if section == "hooks":
                left[name] = split_groups(lists[name], hooks.is_ours)[0]
            else:
                left[name] = [rule for rule in lists[name] if rule not in rules]
            if lists[name] and not left[name] and not _was_empty(before.get(section), name):
                del left[name]
        if left != lists:
            result = with_setting(result, section, left if left or _was_empty(before, section) else None)
    return original if result != data and parse_settings(result) == before else result
