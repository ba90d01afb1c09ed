"""Set-ups on scratch laptops."""

import json

import memsync
from tests.support.lab import put

HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "echo done"}]}]}


def prompt(name, body="Do it well.\n", more=""):
    """A skill, a command or an agent."""
    return f"---\nname: {name}\ndescription: about-{name}\n{more}---\n\n{body}"


SKILL = {"skills/todo/SKILL.md": prompt("todo"), "skills/other/SKILL.md": prompt("other")}


def running(*commands):
    return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command} for command in commands]}]}}


def lay_out(laptop, contents):
    for name, content in contents.items():
        put(laptop.claude / name, json.dumps(content) if isinstance(content, dict) else content)


def carry_both(lab):
    lab.join()
    for laptop in (lab.a, lab.b):
        assert memsync.carry(laptop.machine).problems == ()
    lab.settle()


def settings(laptop):
    return json.loads((laptop.claude / "settings.json").read_bytes())


def waiting(laptop):
    """What waits, by its path in the config directory."""
    return {unit.path.removeprefix("~/.claude/"): unit for unit in memsync.review(laptop.machine).waiting}


def allow(laptop, name=""):
    memsync.review(laptop.machine)
    assert memsync.allow(laptop.machine, laptop.claude / name).problems == ()
