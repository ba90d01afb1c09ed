"""`review`'s questions about the set-up."""

from collections.abc import Iterator
from functools import partial

import memsync
from memsync.cli.output import say, show_patch
from memsync.cli.questions import Answer, Question
from memsync.config import Machine
from memsync.wording import quote


def about_versions(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    """One for each file or setting that has a second version."""
    for version in report.versions:
        answers = {
            key: Answer(f"keep {key}", partial(memsync.choose_version, machine, [version.id], second=key == "2"))
            for key in "12"
        }
        hint = f"Run `memsync review {quote(version.path)} --keep 1|2`."
        yield Question(partial(_show_version, version), answers, hint)


def _show_version(version: "memsync.SecondVersion") -> None:
    say(f"{version.path}: two devices changed it, and the two versions cannot be united", "bold")
    one, other = version.devices
    if one == other:  # That device's merge made both, each with what could be united.
        say("  1 (-) stays for now; 2 (+) is the other")
    else:
        say(f"  1 (-) is from {one} and stays for now; 2 (+) is from {other}")
    show_patch(version.patch, "  ")


def about_waiting(machine: Machine, report: "memsync.ReviewReport") -> Iterator[Question]:
    """One for all the units that wait, and then one for each."""
    units = [unit for unit in report.waiting if unit.can_allow]
    if units[1:]:
        approve = Answer("approve all", partial(memsync.approve, machine, [unit.id for unit in units]), len(units))
        hint = "`memsync allow FOLDER` approves all that waits in a folder, such as ~/.claude."
        yield Question(partial(_show_units, units), {"a": approve}, hint)
    for unit in units:
        approve = Answer("approve", partial(memsync.approve, machine, [unit.id]))
        yield Question(partial(_show_unit, unit), {"a": approve}, f"Run `memsync allow {quote(unit.path)}`.")
    for unit in (unit for unit in report.waiting if not unit.can_allow):
        yield Question(partial(_show_unit, unit), {}, "It cannot be applied. Correct it, or `memsync undo` its commit.")


def _show_units(units: "list[memsync.WaitingUnit]") -> None:
    say(f"{len(units)} changes to your set-up wait for approval. Each is shown in full after this list.", "bold")
    for unit in units:
        say(f"  {unit.path}, from {unit.device}: {unit.reason}")


def _show_unit(unit: "memsync.WaitingUnit") -> None:
    say(f"{unit.path}, from {unit.device}: {unit.reason}", "bold")
    for change in unit.changes:
        say(f"  {change.path.removeprefix('.setup/')} ({change.action})")
        show_patch(change.patch, "    ")
