"""The files at the top of the Brain: the front page, `last-backup.txt` and the table of all notes."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memsync.brain.markdown import address, escape, escape_prose, one_line
from memsync.brain.pages import Page
from memsync.notes.blob import INDEX, is_note

TABLE_NAME = "All notes.base"
RECENT = 10
_GLOBAL_SHOWN, _ATTENTION_SHOWN = 50, 20
# The last filter of each pair is for a Brain that is a whole vault, whose folder is "/".
TABLE = b"""\
filters:
  and:
    - file.ext == "md"
    - file.basename != "MEMORY" && file.basename != "MEMORY-more"
    - or:
        - file.inFolder(this.file.folder + "/projects")
        - this.file.folder == "/" && file.inFolder("projects")
        - file.inFolder(this.file.folder + "/global")
        - this.file.folder == "/" && file.inFolder("global")
formulas:
  project: file.folder.split("projects/").reverse()[0].replace(this.file.folder + "/", "")
properties:
  formula.project:
    displayName: project
views:
  - type: table
    name: All notes
    order:
      - file.name
      - formula.project
      - type
      - description
      - modified
    sort:
      - property: modified
        direction: DESC
"""

# A note's time, path, title and description. Plain tuples, so that they can be cached.
Line = tuple[float, str, str, str]


class Summary(NamedTuple):
    """What the front page shows of one folder. `entrance` is the file that its name links to."""

    notes: int
    time: float
    entrance: str
    newest: list[Line]


class Attention(NamedTuple):
    """Something for a person to see to. `path` is a note of the Brain, if it is about one."""

    subject: str
    text: str
    path: str | None = None


def summarise(pages: Mapping[str, Page], *, is_global: bool = False) -> Summary:
    """A folder's summary."""
    notes = [(page.time, path, page.name or path[:-3], page.description) for path, page in pages.items()]
    notes = sorted((note for note in notes if is_note(note[1])), reverse=True)
    last = notes[0][0] if notes else max((page.time for page in pages.values()), default=0)
    entrance = INDEX if INDEX in pages else min(pages, default="")
    return Summary(len(notes), last, entrance, notes[: _GLOBAL_SHOWN if is_global else RECENT])


def front_page(
    projects: Mapping[str, Summary],
    keys: Mapping[str, str],
    shared: Summary,
    attention: Sequence[Attention],
    two_way: bool,
) -> bytes:
    """`BRAIN.md`. Projects and their keys are by name. It holds no clock, so it changes only with memory."""
    total = sum(project.notes for project in projects.values())
    lines = [
        "# Brain",
        "",
        f"What Claude Code remembers: **{_count(total, 'note')}** in **{_count(len(projects), 'project')}**, and "
        f"**{_count(shared.notes, 'global note')}**. Sort and filter them in {_link('All notes', TABLE_NAME)}.",
    ]
    sections = {
        "Needs attention": _attention(attention),
        "Recent notes": _recent(projects, shared),
        "Global notes": _global_notes(shared),
        "Projects": _projects(projects, keys),
    }
    for heading, section in sections.items():
        if section:
            lines += ["", f"## {heading}", "", *section]
    yours, ours = ("`global/` and `projects/`", "this page") if two_way else ("`global/`", "this page and `projects/`")
    footer = f"Edits in {yours} sync back. memsync writes {ours}, and replaces edits there after saving a backup."
    lines += ["", "---", "", footer, ""]
    return "\n".join(lines).encode()


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _link(label: str, path: str) -> str:
    return f"[{escape(label)}]({address(path)})"


def _day(when: float) -> str:
    try:
        return time.strftime("%Y-%m-%d", time.localtime(when))
    except (OSError, OverflowError, ValueError):  # A header can claim any year.
        return "unknown"


def _attention(items: Sequence[Attention]) -> list[str]:
    lines = []
    for subject, text, path in items[:_ATTENTION_SHOWN]:
        shown = _link(subject, path) if path else f"**{escape(subject)}**"
        lines.append(f"- {shown}: {escape_prose(text)}")
    if items[_ATTENTION_SHOWN:]:
        lines.append(f"- And {len(items) - _ATTENTION_SHOWN} more: `memsync status` lists them.")
    return lines


def _recent(projects: Mapping[str, Summary], shared: Summary) -> list[str]:
    folders = [(name, f"projects/{name}", summary) for name, summary in projects.items()]
    folders = sorted([*folders, ("global", "global", shared)], key=lambda each: (each[2].time, each[1]), reverse=True)
    notes = [(note, name, folder) for name, folder, summary in folders[:RECENT] for note in summary.newest]
    rows = [
        f"| {_link(title, f'{folder}/{path}')} | {escape(name)} | {escape_prose(description)} | {_day(when)} |"
        for (when, path, title, description), name, folder in sorted(notes, reverse=True)[:RECENT]
    ]
    return ["| Note | Project | About | Changed |", "|---|---|---|---|", *rows] if rows else []


def _global_notes(shared: Summary) -> list[str]:
    if not shared.notes:
        return ["None yet. Put a note in `global/`, and Claude knows of it in every project."]
    lines = [
        f"- {_link(title, f'global/{path}')}" + (f" — {escape_prose(description)}" if description else "")
        for _, path, title, description in sorted(shared.newest, key=lambda note: note[1])
    ]
    if more := shared.notes - len(lines):
        lines.append(f"- And {more} older ones, in {_link('the index', f'global/{INDEX}')}.")
    return lines


def _projects(projects: Mapping[str, Summary], keys: Mapping[str, str]) -> list[str]:
    rows = []
    for name, project in sorted(projects.items(), key=lambda item: (-item[1].time, item[0])):
        link = _link(name, f"projects/{name}/{project.entrance}")
        rows.append(f"| {link} | {project.notes} | {_day(project.time)} | {escape(keys[name])} |")
    return ["| Project | Notes | Last change | Key |", "|---|--:|---|---|", *rows] if rows else []


def last_backup(when: float, device: str, commit: str, projects: Mapping[str, Summary], shared: Summary) -> bytes:
    """`last-backup.txt`. Its second and third lines are read back, by a device that takes the Brain over."""
    lines = [
        f"Last backup: {time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(when))} UTC",
        f"Written by memsync on: {one_line(device)}",
        f"Commit: {commit}",
        "",
        f"Global notes: {shared.notes}",
        f"Projects: {len(projects)}",
        *(f"  {name}: {_count(project.notes, 'note')}" for name, project in sorted(projects.items())),
        "",
    ]
    return "\n".join(lines).encode()


def without_time(backup: bytes) -> bytes:
    """`last-backup.txt` without its clock, which alone is no reason to write it again."""
    return re.sub(rb"\ALast backup: [\d :-]{19} UTC", b"", backup)


def is_generated(data: bytes) -> bool:
    """Whether a front page or `last-backup.txt` began as memsync's, whatever was done to it since."""
    signs = (b"What Claude Code remembers: **", b"memsync writes this page", b"Written by memsync on: ")
    return any(sign in data for sign in signs)
