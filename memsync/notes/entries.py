"""Reading an index: which lines are entries, which notes they name, and the entry that a note yields."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, unquote

from memsync.notes.blob import INDEX_FILES, INDEX_MORE, Blob, Files, is_note
from memsync.notes.header import is_misencoded, pick, split_note
from memsync.notes.header_merge import header_length
from memsync.notes.lines import LIST_ITEM, fenced
from memsync.notes.secrets import blank_secrets

MORE_LINE = f"- [More notes]({INDEX_MORE}) — the rest of this index; read it when nothing here fits"
AND = " / "  # Between two wordings of one entry, which a merge has joined.

# Every repeat is possessive and stops at the next opening bracket, so no line takes more than linear time.
_MENTION = re.compile(
    r"(?<!\\)\[(?P<title>(?:[^\[\]\\]|\\.|\[[^\[\]]*+\])*+)\]"
    r"\([ \t]*+(?:<(?P<angled>[^<>]*+)>[^()]*+|(?P<plain>(?:[^()]|\([^()]*+\))*+))\)"
    r"|\[\[(?P<wiki>[^\[\]|#]++)[^\[\]]*+\]\]"
    r"|`(?P<code>[^`\[]{1,255}?\.md)`"
    r"|(?<![\w./\\~+@%-])(?P<bare>[\w./\\~+@%-]{1,255}?\.md)(?![a-z0-9-]|\.[a-z0-9])",
    re.IGNORECASE,
)
_FORMS = {"angled": "link", "plain": "link", "wiki": "wiki", "code": "bare", "bare": "bare"}
_LINK_TITLE = re.compile(r"""\s(?:"[^"]*+"|'[^']*+')$""")
_URL = re.compile(r"[a-z][a-z0-9+.-]*+://|mailto:", re.IGNORECASE)
_LONGEST_VALUE = 4000  # One note must not make the index too large to sync.
_LONGEST_FIRST_LINE = 150  # What Claude Code's own prompt suggests for an entry.
_LINE_MARKS = re.compile(r"^(?:(?:#{1,6}|[-*+>]) )++")
_DECORATION = " \t*_`>"


class Mention(NamedTuple):
    """A "link", "wiki" link or "bare" file name, with the places of its target, of all of it, and of its title."""

    form: str
    target: str
    span: tuple[int, int]
    whole: tuple[int, int]
    title: tuple[int, int]

    @property
    def path(self) -> str:
        """The path that it most likely means, whether or not there is such a note."""
        path = _clean(unquote(self.target.partition("#")[0]))
        return path + ".md" if self.form == "wiki" and not path.lower().endswith(".md") else path


class Line(NamedTuple):
    """A line of an index. It is an entry for its `subjects`; free text has none. `hidden` lines do not load."""

    text: str
    mentions: Sequence[Mention] = ()
    subjects: Sequence[Mention] = ()
    hidden: bool = False


class Summary(NamedTuple):
    """A note's generated entry and header name. `leading` notes are those of type `user` and `feedback`."""

    entry: str
    name: str
    leading: bool
    description: str
    # The forms that its generated entry may have. Up to 0.2.0, a note with no description got a bare link.
    forms: tuple[str, ...]


def summarize(path: str, note: Blob) -> Summary:
    """What the index needs to know of a note."""
    header = pick(note.data, ["name", "description", "type"])
    values = {key: _one_line(value[:_LONGEST_VALUE]) for key, value in header.items()}
    if is_misencoded(note.data):
        values = {key: value for key, value in values.items() if "\ufffd" not in value}
    name, description = values.get("name", ""), values.get("description")
    title = re.sub(r"[\[\]\\]", r"\\\g<0>", name or posixpath.basename(path)[:-3])
    link, shown = f"- [{title}]({link_target(path)})", description or _first_line(note.data)
    entry = f"{link} — {shown}" if shown else link
    leading = values.get("type", "").lower().partition(" ")[0] in ("user", "feedback")
    return Summary(entry, name, leading, shown, (entry,) if description else (entry, link))


def _first_line(note: bytes) -> str:
    """The first line of a body that has a word, as its description. A secret allowed in a note must not spread."""
    start = split_note(note)[1].lstrip()[:_LONGEST_VALUE].decode("utf-8-sig", errors="replace")
    lines = (_one_line(line) for line in blank_secrets(start).splitlines())
    line = next((line for line in lines if re.search(r"\w", line) and not line.startswith(("```", "<!--"))), "")
    if "\ufffd" in line or "\0" in start:  # It is not UTF-8.
        return ""
    line = _LINE_MARKS.sub("", line)
    return line if len(line) <= _LONGEST_FIRST_LINE else line[:_LONGEST_FIRST_LINE].rstrip() + "…"


def link_target(path: str) -> str:
    """A path as the target of a markdown link. It stays as it is where it can, since Claude reads it as text."""
    if re.search(r"[<>#%\\]", path):
        return quote(path, errors="surrogateescape")
    return f"<{path}>" if re.search(r"[\s()]", path) else path


def _one_line(value: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]++", _joint, value).strip()


def _joint(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else " "


def read_index(lines: Sequence[str]) -> list[Line]:
    """Classify the lines. Those in the header, a comment or a code fence can name a note, but are no entries."""
    hidden, states = _hidden(lines), fenced(lines)
    # A fence that is never closed must not swallow the entries that are added after it.
    last_closed = max(number for number, state in enumerate(states) if not state)
    result = []
    for number, text in enumerate(lines):
        line = read_line(text)
        if number in hidden or (states[number] and number < last_closed):
            line = Line(text, line.mentions, (), number in hidden)
        result.append(line)
    return result


def read_line(text: str) -> Line:
    """An entry is a list item or table row with a link to a note, or any line that starts with a note's name."""
    mentions = list(_mentions(text))
    if not mentions:
        return Line(text)
    notes = [mention for mention in mentions if is_note(mention.path)]
    item, row = LIST_ITEM.match(text), text.lstrip().startswith("|")
    links = [mention for mention in notes if mention.form == "link"]
    if not notes:
        return Line(text, mentions)
    first = notes[0]
    leads = not text[item.end() if item else 0 : first.whole[0]].strip(_DECORATION)
    if leads and first.form != "link" and (item or text[first.whole[1] :].lstrip(_DECORATION)[:1] in "—–-:"):
        return Line(text, mentions, [first, *links])
    if item or (leads and first.form == "link"):
        return Line(text, mentions, links)
    return Line(text, mentions, (links or notes) if row else ())


def is_sentence(line: Line) -> bool:
    """Whether a list item says something of its own before it comes to its link, beyond a label."""
    item = LIST_ITEM.match(line.text)
    before = line.text[item.end() : line.subjects[0].whole[0]].rstrip(_DECORATION) if item else ""
    return len(before.split(maxsplit=4)) >= 4 and before[-1] not in ":—–-→"


def _mentions(text: str) -> Iterator[Mention]:
    if "[" not in text and ".md" not in text.lower():
        return
    for match in _MENTION.finditer(text):
        group = match.lastgroup or ""
        target = _LINK_TITLE.sub("", match[group].rstrip()).rstrip() if group == "plain" else match[group]
        if not _URL.match(target):
            start = match.start(group)
            title = match.span("title") if _FORMS[group] == "link" else (start, start)
            yield Mention(_FORMS[group], target, (start, start + len(target)), match.span(), title)


def _hidden(lines: Sequence[str]) -> set[int]:
    """The lines that Claude Code takes out before it loads an index: the header, and comments that stand alone."""
    length = header_length(lines)
    hidden = set(range(length if length and lines[length - 1].strip() == "---" else 0))
    states, opened = fenced(lines), None
    for number, line in enumerate(lines):
        if opened is None and line.startswith("<!--") and not states[number]:
            opened = number
        if opened is not None and "-->" in line:
            hidden.update(range(opened, number + 1) if not line.partition("-->")[2].strip() else ())
            opened = None
    return hidden


def retarget(line: Line, new_path: Callable[[Mention], str | None]) -> str:
    """An entry with the same words, whose subjects name the paths that they have moved to."""
    parts, done = [], 0
    for mention in line.subjects:
        if (path := new_path(mention)) is None:
            continue
        start, end = mention.span
        if mention.form == "link":
            if line.text[start - 1] == "<":
                start, end = start - 1, end + 1
            _, mark, section = mention.target.partition("#")
            path = link_target(path) + (mark + section if " " not in section and link_target(path) == path else "")
        elif mention.form == "wiki" and not mention.target.lower().endswith(".md"):
            path = path[:-3]
        parts += [line.text[done:start], path]
        done = end
    return "".join(parts) + line.text[done:]


def _clean(target: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(target.strip().replace("\\", "/")))


def _loose(name: str) -> str:
    return re.sub(r"[_ ]", "-", name.casefold().removesuffix(".md"))


class Notes:
    """The notes of a folder, as an index names them. A note is read only when its header is needed."""

    def __init__(self, files: Files) -> None:
        self.files = {path: files[path] for path in sorted(files) if is_note(path)}
        self._summaries: dict[str, Summary] = {}

    def summary(self, path: str) -> Summary:
        """What the note at a path yields."""
        if path not in self._summaries:
            self._summaries[path] = summarize(path, self.files[path])
        return self._summaries[path]

    def find(self, mention: Mention) -> str | None:
        """The note that a link or name means."""
        for path in (mention.target, unquote(mention.target, errors="surrogateescape")):
            if path in self.files:
                return path
        path = mention.path
        if path in self.files or path in INDEX_FILES or not self.files:
            return path if path in self.files else None
        found = self._by_case.get(path.casefold())
        if mention.form == "wiki":
            return found or self._by_stem.get(_loose(path)) or self._by_name.get(_loose(path))
        if mention.form == "bare":
            name = path.removeprefix("memory/").strip("_").casefold()
            # Chinese and Japanese put no space before a name.
            return found or self._by_file_name.get(name) or self._by_file_name.get(re.sub(r"^[^ -~]+", "", name))
        return found

    @cached_property
    def _by_case(self) -> dict[str, str]:
        return {path.casefold(): path for path in self.files}

    @cached_property
    def _by_file_name(self) -> dict[str, str]:
        return {posixpath.basename(name): path for name, path in self._by_case.items()} | self._by_case

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {_loose(name): path for name, path in self._by_file_name.items()}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {_loose(self.summary(path).name): path for path in self.files}
