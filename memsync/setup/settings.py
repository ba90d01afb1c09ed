"""Pure: `settings.json` as one file for each key that is carried, without memsync's own entries."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memsync.claude.hooks import EVENTS, Hook, split_groups
from memsync.claude.settings import parse_settings, with_setting
from memsync.notes.blob import Blob, Files, differing
from memsync.notes.setup_merge import dump_value, identity

# With their types: Claude Code drops the whole file, deny rules and all, for one value of the wrong type.
PORTABLE: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("theme", "model", "effortLevel", "outputStyle", "language", "editorMode", "tui"), str),
    **dict.fromkeys(("alwaysThinkingEnabled", "verbose"), bool),
    "attribution": (dict, bool),
    "modelSettings": dict,
}
_ATTRIBUTION = {"commit": str, "pr": str, "sessionUrl": bool}
_EFFORTS = ("low", "medium", "high", "xhigh")
# Every provider takes an alias, such as `opus[1m]`. Anthropic's own ids are those that begin with `claude-`.
_MODEL = re.compile(r"(?:[a-z]+|(claude-[a-z0-9-]+))(?:\[1m\])?", re.IGNORECASE)
EXECUTING = (
    *("hooks", "enabledPlugins", "statusLine", "extraKnownMarketplaces", "subagentStatusLine", "fileSuggestion"),
    *("processWrapper", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper"),
)
WIDENING = (
    *("permissions", "skipDangerousModePermissionPrompt", "skipAutoPermissionPrompt", "autoMode", "sandbox", "agent"),
    "enableAllProjectMcpServers",
)
CARRIED = {f"{key}.json": key for key in (*PORTABLE, *EXECUTING, *WIDENING)}
# These know the entries of any store's install, on any system.
_OWN_COMMAND = re.compile(r"/bin/sh .*launcher'? hook (?:start|end)\b")
_OWN_ARGUMENTS = ["-P", "-m", "memsync", "hook"]
_OWN_RULE = re.compile(
    r"(?:Read|Edit)\(.*/store/global/\*\*\)|Read\(.*/store/projects/\*\*\)|Bash\(.*launcher'? claude-search \*\)"
)


def value_of(key: str, data: bytes) -> Any:
    """The value in a key's file. Raises ValueError with the cause, if no settings file may be given it."""
    settings = parse_settings(b'{"%s": %s}' % (key.encode(), data))
    value = settings[key]
    if len(settings) > 1 or value is None:
        raise ValueError(f"it is not a value that `{key}` can have")
    if not isinstance(value, PORTABLE.get(key, dict if key == "hooks" else object)):
        raise ValueError(f"it is of the wrong type for `{key}`, and Claude Code would drop the whole file")
    return value


def is_surely_valid(key: str, data: bytes) -> bool:
    """Whether a portable key has a value that Claude Code is known to take. The type does not always tell."""
    try:
        value = value_of(key, data)
    except ValueError:
        return False
    if key == "attribution":
        return value is not True and all(type(part) is _ATTRIBUTION.get(name) for name, part in (value or {}).items())
    if key == "modelSettings":
        return all(each in ({}, *({"effortLevel": effort} for effort in _EFFORTS)) for each in value.values())
    return key != "tui" or value in ("default", "fullscreen")


def is_known_model(data: bytes, has_another_provider: bool) -> bool:
    """Whether a valid value of `model` names one that this device's provider is sure to know."""
    match = _MODEL.fullmatch(value_of("model", data))
    return match is not None and not (match[1] and has_another_provider)


def names_another_provider(variables: Mapping[str, object]) -> bool:
    """Whether some environment variables turn Claude Code to Bedrock, Vertex, Foundry or a gateway."""
    names = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_BASE_URL")
    return any(variables.get(name) not in (None, "", "0", 0) for name in names)


class SettingsFile(NamedTuple):
    """The `Packing` of `settings.json`. `rules` are the allow rules that this store's `install` adds."""

    rules: Sequence[str] = ()
    name: str = "settings.json"

    def unpack(self, data: bytes | None) -> Files:
        """A file for each key that is carried."""
        settings = parse_settings(data)
        values = {path: self._split(key, settings.get(key))[0] for path, key in CARRIED.items()}
        return {path: Blob.of(dump_value(value)) for path, value in values.items() if value is not None}

    def pack(self, data: bytes | None, files: Files) -> bytes | None:
        """The file with these keys' values. Other keys, their order and memsync's own entries stay."""
        settings = parse_settings(data)
        for path in differing(self.unpack(data), files):
            key = CARRIED[path]
            value = self._split(key, value_of(key, files[path].data))[0] if path in files else None
            for name, items in self._split(key, settings.get(key))[1].items():
                value = dict(value or {})
                value[name] = [*value[name], *items] if isinstance(value.get(name), list) else items
            data = with_setting(data, key, _in_order_of(settings.get(key), value))
        return data

    def _split(self, key: str, value: Any) -> tuple[Any, dict[str, list[Any]]]:
        """A value without memsync's entries, and those entries by the list that they are in.

        What could be there only to hold them goes too, so that it is the same with `install` and without.
        """
        if key not in ("hooks", "permissions") or not isinstance(value, dict):
            return value, {}
        theirs, ours = dict(value), {}
        for name in EVENTS if key == "hooks" else ["allow"]:
            if isinstance(items := value.get(name), list):
                theirs[name], own = split_groups(items, _is_own_hook) if key == "hooks" else self._split_rules(items)
                if own:
                    ours[name] = own
                if not theirs[name]:
                    del theirs[name]
        return theirs or None, ours

    def _split_rules(self, rules: list[Any]) -> tuple[list[Any], list[Any]]:
        theirs, ours = list[Any](), list[Any]()
        for rule in rules:
            is_ours = isinstance(rule, str) and (rule in self.rules or _OWN_RULE.fullmatch(rule))
            (ours if is_ours else theirs).append(rule)
        return theirs, ours


def _is_own_hook(hook: Hook) -> bool:
    arguments = hook.get("args")
    is_direct = isinstance(arguments, list) and arguments[: len(_OWN_ARGUMENTS)] == _OWN_ARGUMENTS
    return is_direct or bool(_OWN_COMMAND.match(str(hook.get("command"))))


def _in_order_of(old: Any, new: Any) -> Any:
    """A new value, with the keys that the old one had too in the order in which it had them."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _in_order_of(old.get(key), new[key]) for key in {**old, **new} if key in new}
    if isinstance(old, list) and isinstance(new, list):
        as_they_were = {identity(item): item for item in old if isinstance(item, dict)}
        return [as_they_were.get(identity(item), item) if isinstance(item, dict) else item for item in new]
    return new
