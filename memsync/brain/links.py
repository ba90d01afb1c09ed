"""Making the links that Claude meant lead to their note, inside their own project."""

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from urllib.parse import unquote

from memsync.brain.markdown import address, change_prose, encode
from memsync.keys.names import fold

_WIKILINK = r"(?<!\\)\[\[(?P<inner>[^\[\]\r\n]{1,500}+)\]\]"
_INLINE = r"\]\((?P<inline>(?:[^()\[\]\r\n]|\([^()\r\n]{0,100}+\)){1,500}+)\)"
_DEFINITION = r"^ {0,3}\[[^\[\]^\r\n]{1,200}+\]:[ \t]*+(?P<defined>[^\[\]\r\n]{1,500}+)(?![^\r\n])"
_LINK = re.compile(f"{_WIKILINK}|{_INLINE}|{_DEFINITION}", re.MULTILINE)
_TITLE = re.compile(r"""(?<![ \t])[ \t]++(?:"[^"]*+"|'[^']*+')?[ \t]*+$""")
_SEPARATORS = re.compile(r"[-_ ]+")
# Unlike `[[ -f x ]]`, `[[1, 2]]` or `[[:alpha:]]`.
_PLAUSIBLE = re.compile(r"\w[^,:$\"]*(?<!\s)")


def _stem(path: str) -> str:
    return path[:-3] if path.lower().endswith(".md") else path


def _loose(text: str) -> str:
    return _SEPARATORS.sub("-", fold(text))


class Targets:
    """What a link can lead to in one project: each file's path, with its header's `name`. Then the vault."""

    def __init__(self, names: Mapping[str, str], in_vault: Callable[[str], bool] = lambda _: False) -> None:
        self._names, self.in_vault = names, in_vault

    @cached_property
    def _tables(self) -> list[tuple[dict[str, str], Callable[[str], str]]]:
        by_file: dict[str, str] = {}
        by_name: dict[str, str] = {}
        for path in sorted(self._names, key=lambda path: (path.count("/"), path)):
            by_file.setdefault(fold(_stem(path)), path)
            by_file.setdefault(fold(_stem(posixpath.basename(path))), path)
            by_name.setdefault(fold(_stem(self._names[path])), path)
        by_name.pop("", None)
        loosely = {_loose(text): path for table in (by_name, by_file) for text, path in reversed(table.items())}
        return [(by_file, fold), (by_name, fold), (loosely, _loose)]

    def find(self, source: str, target: str) -> str | None:
        """The file that a link in the note `source` means."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
        for path in (f"{beside}.md", beside):
            if path in self._names:
                return path
        # Claude knows the folder itself as `memory/`.
        spellings = [_stem(path) for path in (beside, target, posixpath.normpath(target).removeprefix("memory/"))]
        for table, form in self._tables:
            for spelling in spellings:
                if found := table.get(form(spelling)):
                    return found
        return None


class Linker:
    """Rewrites one note's links. `asked` and `outside` have each answer that the result depends on."""

    def __init__(self, source: str, targets: Targets) -> None:
        self._source, self._targets = source, targets
        self.asked: dict[str, str | None] = {}
        self.outside: dict[str, bool] = {}
        self._written: dict[str, str] = {}  # By each link as it is shown, how the note has it.

    def in_body(self, text: str) -> str:
        """A body whose wikilinks are relative markdown links, which work wherever the Brain is in a vault."""
        if "[[" not in text and "](" not in text and "]:" not in text:
            return text
        return change_prose(text, lambda prose: _LINK.sub(self._remember, prose))

    def undo(self, text: str) -> str:
        """An edited body, with each link that `in_body` rewrote as the note had it."""
        changed = sorted((shown for shown, written in self._written.items() if shown != written), key=len, reverse=True)
        if not changed:
            return text
        links = re.compile("|".join(map(re.escape, changed)))
        return change_prose(text, lambda prose: links.sub(lambda link: self._written[link[0]], prose))

    def _remember(self, link: re.Match[str]) -> str:
        self._written.setdefault(shown := self._rewrite(link), link[0])
        return shown

    def in_property(self, value: str) -> list[str]:
        """The links of a value that holds nothing else. A property takes wikilinks only."""
        if re.sub(_WIKILINK, "", value).strip(" ,"):
            return []
        links = []
        for inner in re.findall(_WIKILINK, value):
            path, heading, label = self._follow(inner, pin=True)
            if path is None:
                return []
            links.append(f"[[{'' if path.startswith('../') else './'}{_stem(path)}{heading}|{label}]]")
        return links

    def _find(self, target: str) -> str | None:
        self.asked[target] = self._targets.find(self._source, target)
        return self.asked[target]

    def _is_in_vault(self, target: str) -> bool:
        return self.outside.setdefault(target, self._targets.in_vault(target))

    def _relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{posixpath.dirname(self._source)}")

    def _follow(self, inner: str, *, pin: bool) -> tuple[str | None, str, str]:
        """A wikilink's relative path, if it has one; its `#heading`; and its label."""
        written, _, label = inner.partition("|")
        written = written.rstrip("\\")  # In a table the bar is escaped.
        label = (label.strip() or written.strip()).rstrip("\\")
        target, mark, heading = written.partition("#")
        if not target.strip():
            return None, "", label
        if mark and (whole := self._find(written.strip())):
            return self._relative(whole), "", label
        if found := self._find(target.strip()):
            return self._relative(found), mark + heading, label
        # Left as it is, Obsidian would lead it to any other project's note of that name.
        dangles = pin and _PLAUSIBLE.fullmatch(target) and not self._is_in_vault(target)
        return f"{_stem(target)}.md" if dangles else None, mark + heading, label

    def _rewrite(self, link: re.Match[str]) -> str:
        if not link["inner"]:
            start, end = link.span("inline" if link["inline"] else "defined")
            if title := _TITLE.search(link.string, start, end):
                end = title.start()
            destination = link.string[start:end]
            before, after = link.string[link.start() : start], link.string[end : link.end()]
            return before + (self._repair(destination) or destination) + after
        # `[[1]](https://…)` is a markdown link.
        path, heading, label = self._follow(link["inner"], pin=not link.string.startswith("(", link.end()))
        if path is None:
            return link[0]
        return f"[{label}]({address(path)}{heading[:1]}{encode(heading[1:])})"

    def _repair(self, destination: str) -> str | None:
        """The right destination for a markdown link that misses a note only by its spelling."""
        target, mark, heading = destination.strip("<>").partition("#")
        if not target.lower().endswith(".md") or ":" in target:
            return None
        if "%" in target:
            target = unquote(target)
        if (found := self._find(target)) is None:
            return None
        if self._relative(found) == posixpath.normpath(target) and " " not in destination:
            return None
        return address(self._relative(found)) + mark + heading.replace(" ", "%20")
