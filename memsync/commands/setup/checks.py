"""Whether a set-up works on this machine, for `carry` and `doctor`."""

import os
import re
from collections.abc import Iterator

from memsync.commands.reports import Check
from memsync.device.device import Device
from memsync.notes.folder import without_others
from memsync.projects.survey import Survey
from memsync.reports import Problem
from memsync.setup.needs import missing, needs_of, not_carried, to_add
from memsync.setup.sources import sources
from memsync.store.repository import Store
from memsync.store.trees import kind_of

_HOME = re.compile(r"/(?:Users|home)/(?!Shared\b|Public\b|linuxbrew\b)[\w.-]*\w|(?<![\w./-])/root(?=/)")
_BEFORE_A_PATH = re.compile(r"""[\s"'`=(<\[,;]""")
_LONGEST_PATH = 1024


def other_home_in(text: str, home: str) -> str | None:
    """The first home directory that some text names, other than this one. An address on the web is none."""
    text, home = re.sub(r"\\+", "/", text), home.replace(os.sep, "/")
    for match in _HOME.finditer(text):
        lead = _BEFORE_A_PATH.split(text[max(0, match.start() - _LONGEST_PATH) : match.start()])[-1]
        is_absolute = not lead or lead[0] == "/" or lead[1:] == ":"
        if is_absolute and not re.match(rf"{re.escape(home)}(?![\w-])", text[match.start() - len(lead) :]):
            return lead + match[0]
    return None


def unmet_needs(device: Device, store: Store, survey: Survey) -> list[Problem]:
    """What the set-up runs or imports, and is missing here or is not carried."""
    found = sources(device, store, survey)
    needs = needs_of(device, found)
    return [*missing(device, needs), *(not_carried(device, need) for need in to_add(device, found, needs).values())]


def setup_warnings(device: Device, store: Store, survey: Survey) -> Iterator[Check]:
    """One for each unmet need, and for each unit that names another machine's home."""
    for need in unmet_needs(device, store, survey):
        yield Check("set-up", "warning", f"{need.subject}: {need.cause}", need.remedy)
    for source in sources(device, store, survey):
        found: dict[str, str] = {}
        for path, blob in without_others(store.files(source.folder)).items():
            if home := other_home_in(blob.data.decode(errors="replace"), device.layout.home):
                found.setdefault(kind_of(source.folder).unit_of(path), home)
        for unit, home in sorted(found.items()):
            detail = f"{device.layout.shorten(source.locate(unit))} names {home}, which is not this machine's home"
            yield Check("set-up", "warning", detail, "Write `~` or `$HOME` there instead.")
