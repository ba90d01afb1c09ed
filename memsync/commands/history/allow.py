"""`allow`."""

import os
from dataclasses import replace

from memsync.commands.paths import store_path
from memsync.commands.setup.waiting import approve_listed, waiting_below
from memsync.config import Machine, StrPath
from memsync.device.opening import opened
from memsync.device.shown import record_secrets, what_was_shown
from memsync.errors import MemsyncError
from memsync.reports import Problem, SyncReport
from memsync.round.options import Options
from memsync.round.steps import preview, run_round
from memsync.store.trees import holds_notes, is_below, is_setup, join, split
from memsync.wording import some

_UNNAMED = "No `sync` or `review` had named all of that. Take it out, or run the same command again to send it."


def allow(machine: Machine, path: StrPath) -> SyncReport:
    """Approve the parts of the set-up that wait at or below a path: after a `review`, the versions that it listed.

    Where none waits, commit a note, or the notes in a folder, with the secret-like text that a message has named.
    """
    with opened(machine, dry_run=True) as (device, store):
        top = store_path(device, store, path)
        folder, name = split(top)
        survey = preview(device, store).projects.survey
        shown, units = device.shown(top), waiting_below(device, store, survey, top) if top else []
        held = [p.subject for p in device.findings.problems if p.kind == "secret" and is_below(p.subject, shown)]
        if units and held and not is_setup(top):
            cause = "it has both a note with secret-like text and a part of the set-up that waits"
            raise MemsyncError("usage", shown, cause, f"Name one: {some([*held, *(unit.path for unit in units)])}.")
        if units:
            return approve_listed(device, units)
        if is_setup(top) and shown not in held:  # Approving a folder must never send a secret.
            remedy = f"To send secret-like text, name its file: {some(held)}." if held else ""
            return SyncReport(
                notices=(Problem("approved", os.fspath(path), "nothing there waits for approval", remedy),)
            )
        if not holds_notes(folder):
            raise MemsyncError("usage", shown, "it is not a note or a project", "Name the held note.")
        scan = device.scan(folder)
        paths = [join(folder, found) for found in scan.files if is_below(found, name)]
        if not paths:
            cause = scan.hidden(name) or "there is no such note"
            raise MemsyncError("usage", shown, cause, "`memsync status` lists what is held, and why.")
        told = what_was_shown(device)
        named = {each: told.secrets.get(each, ()) for each in paths}
        if top in named:  # Whoever names the very file has heard of it, if only from the start hook.
            named[top] += told.unattended.get(top, ())
        record_secrets(device, [p for p in device.findings.problems if is_below(p.subject, shown)])
    report = run_round(machine, Options(fetch=False, secrets=named, names_secrets=False))
    problems = (p for p in report.problems if p.kind == "busy" or is_below(p.subject, shown))
    return replace(report, problems=tuple(replace(p, remedy=_UNNAMED) if p.kind == "secret" else p for p in problems))
