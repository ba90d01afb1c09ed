"""`review`'s questions about the set-up."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import memsync
from memsync.cli.asking import Answer, Question
from memsync.cli.output import say, show_patch
from memsync.config import Machine
from memsync.wording import plural, quote

# In lines of a terminal: the longest change that is shown unasked, and all of those together.
_SHORT_CHANGE, _ALL_CHANGES, _WIDTH = 50, 100, 100


def about_versions(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    """One for each file or setting that has a second version."""
    for version in report.versions:
        answers = {
            key: Answer(f"keep {key}", partial(memsync.choose_version, machine, [version.id], second=key == "2"))
            for key in "12"
        }
        hint = f"Run `memsync review {quote(version.path)} --keep 1|2`."
        yield Question(partial(_show_version, version, version.is_named), answers, hint)


def _show_version(version: "memsync.SecondVersion", whole: bool) -> None:
    say(f"{version.path}: two devices changed it, and the two versions cannot be united", "bold")
    one, other = version.devices
    if one == other:  # That device's merge made both, each with what could be united.
        say("  1 (-) stays for now; 2 (+) is the other")
    else:
        say(f"  1 (-) is from {one} and stays for now; 2 (+) is from {other}")
    if whole or _height(version.patch) <= _SHORT_CHANGE:
        show_patch(version.patch, "  ")
    else:
        say(f"  {_size(version.patch)} lines. `memsync review {quote(version.path)}` shows them.")


def about_waiting(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    """One for all the units that wait. On a terminal, whoever skips that gets each in full."""
    units = [unit for unit in report.waiting if unit.can_allow]
    if units:
        one_by_one = units if machine.interactive and (units[1:] or not _short_ones(units)) else []
        label = "approve all" if units[1:] else "approve"
        approve = Answer(label, partial(memsync.approve, machine, [unit.id for unit in units]), len(one_by_one))
        folder = posixpath.commonpath([unit.path for unit in units]) if len({u.path[:1] for u in units}) == 1 else ""
        is_one_place = len(units) == 1 or ".claude" in folder
        hint = f"Run `memsync allow {quote(folder) if is_one_place else 'PATH'}`."
        yield Question(partial(_show_units, units, _short_ones(units)), {"a": approve}, hint)
        for unit in one_by_one:
            approve = Answer("approve", partial(memsync.approve, machine, [unit.id]))
            yield Question(partial(_show_units, [unit], [unit]), {"a": approve})
    if flawed := [unit for unit in report.waiting if not unit.can_allow]:
        hint = "That cannot be applied. Correct it, or `memsync undo` its commit."
        yield Question(partial(_show_units, flawed, _short_ones(flawed)), {}, hint)


def _height(patch: str) -> int:
    """How many lines of a terminal it takes."""
    return max(patch.count("\n"), len(patch) // _WIDTH) + 1


def _short_ones(units: "list[memsync.WaitingUnit]") -> "list[memsync.WaitingUnit]":
    """The units to show whole: those that were named, and the short ones that fit, settings first."""
    heights = {unit.id: sum(_height(change.patch) for change in unit.changes) for unit in units}
    whole, room = [], _ALL_CHANGES
    for unit in sorted(units, key=lambda unit: (unit.kind != "settings", unit.kind == "skills", heights[unit.id])):
        if unit.is_named or heights[unit.id] <= min(room, _SHORT_CHANGE):
            whole.append(unit)
            room -= heights[unit.id]
    return whole


def _show_units(units: "list[memsync.WaitingUnit]", whole: "list[memsync.WaitingUnit]") -> None:
    for unit in whole:
        say(f"{unit.path}, from {unit.device}: {unit.reason}", "bold")
        for change in unit.changes:
            say(f"  {change.path.split('/', 2)[2]} ({change.action})")
            show_patch(re.sub(r"(?m)^@@ -0,0 .*\n", "", change.patch), "    ")  # A new file needs no line numbers.
    if rest := [unit for unit in units if unit not in whole]:
        say(f"{plural(len(rest), 'change')} in short. `memsync review PATH` shows one in full.", "bold")
    for unit in rest:
        size = _size("".join(change.patch for change in unit.changes))
        say(f"  {unit.path}, from {unit.device}: {unit.reason} ({plural(len(unit.changes), 'file')}, {size})")


def _size(patch: str) -> str:
    marks = Counter(line[:1] for line in patch.split("\n"))
    return f"+{marks['+']} -{marks['-']}"
