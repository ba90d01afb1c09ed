"""Random notes, indexes and edits in the shapes of real memory folders.

Every line that says something carries a mark of its own, such as `~a12~`, so that a test can count it. Blank lines,
fences and stock phrases repeat, as they do in real notes.
"""

import re
from itertools import count

from memsync.notes.blob import Blob

STOCK = ["**Why:** asked.", "**How to apply:** always.", "- [ ] check"]
WORDS = ["deploy", "staging: port 8080", "项目", "naïve", "see PR #456", "`make test`", "→ retry"]


def marks(text):
    return re.findall(r"~\w+~", text if isinstance(text, str) else text.decode(errors="replace"))


def folder(texts):
    return {path: Blob.of(text if isinstance(text, bytes) else text.encode()) for path, text in texts.items()}


def texts(files):
    return {path: blob.data.decode(errors="replace") for path, blob in files.items()}


class Writer:
    """One device's hand. `runs` are the blocks that it has inserted."""

    def __init__(self, random, name, *, stock=True):
        self.random, self.name, self.numbers, self.runs = random, name, count(), []
        self.stock = STOCK if stock else [""]

    def line(self):
        return f"{self.random.choice(WORDS)} ~{self.name}{next(self.numbers)}~"

    def block(self):
        lines = [self.line() for _ in range(self.random.randint(1, 3))]
        return self.random.choice(
            [
                lines,
                [f"- {line}" for line in lines],
                [f"## {lines[0]}", "", *lines[1:], self.random.choice(self.stock)],
                [self.random.choice(["```sh", "```"]), *lines, "```"],
                ["```", lines[0], "", self.line(), "```"],
                [*lines, *self.stock[:2]],
            ]
        )

    def note(self):
        header = {"name": f"Note {self.name}", "description": self.line(), "type": "project"}
        if self.random.random() < 0.5:
            header["modified"] = "2026-01-01T00:00:00.000Z"
        blocks = [self.block() for _ in range(self.random.randint(1, 5))]
        return Note(header if self.random.random() < 0.9 else {}, self.random.random() < 0.4, blocks)

    def edit(self, note):
        header, blocks, nested = dict(note.header), [list(block) for block in note.blocks], note.nested
        for _ in range(self.random.randint(1, 3)):
            self._edit_blocks(blocks)
        if header and self.random.random() < 0.3:
            header[self.random.choice(["description", "status"])] = self.line()
        if header and self.random.random() < 0.7:  # Claude Code's own rewriting.
            stamp = f"2026-02-{self.random.randint(10, 28)}T00:00:00.000Z"
            header |= {"name": header["name"].lower().replace(" ", "-"), "modified": stamp}
            header.setdefault("originSessionId", self.name)
            nested = True
        self.runs = [block for block in blocks if all(f"~{self.name}" in mark for mark in marks("".join(block)))]
        return Note(header, nested, blocks)

    def _edit_blocks(self, blocks):
        action = self.random.choice(["append", "insert", "drop", "rewrite", "add line", "drop line"])
        if action == "append" or not blocks:
            blocks.append(self.block())
            return
        at = self.random.randrange(len(blocks))
        block = blocks[at]
        spot = self.random.choice([number for number, line in enumerate(block) if marks(line)])
        if action == "insert":
            blocks.insert(at, self.block())
        elif action == "rewrite":
            block[spot] = self.line()
        elif action == "add line":
            block.insert(spot + 1, self.line())
        elif action == "drop line" and len(marks("".join(block))) > 1:
            del block[spot]
        else:
            del blocks[at]

    def entry(self, path):
        forms = ["- [T]({0}) — {1}"] * 4 + ["| [T]({0}) | {1} |", "1. **[T](./{0})**: {1}", "- `{0}` — {1}"]
        return self.random.choice(forms).format(path, self.line())

    def edit_folder(self, files, *, reword=True):
        """A folder of texts after a conversation or two."""
        files = dict(files)
        index = files.get("MEMORY.md", "").splitlines()
        for _ in range(self.random.randint(1, 4)):
            notes = sorted(path for path in files if not path.startswith("MEMORY"))
            path = self.random.choice(notes) if notes else None
            action = self.random.choice(["add", "add", "edit", "describe", "delete", "entry", "text", "drop line"])
            spot = self.random.randint(0, len(index))
            if action == "add" or path is None:
                path = f"{self.name}{next(self.numbers)}.md"
                files[path] = self.note().text
                index[spot:spot] = [self.entry(path)] * self.random.randint(0, 1)
            elif action == "edit":
                files[path] += self.line() + "\n"
            elif action == "describe":
                files[path] = re.sub("(?m)^description: .*", f"description: {self.line()}", files[path])
            elif action == "delete":
                del files[path]
                index = [line for line in index if path not in line or self.random.random() < 0.5]
            elif action == "entry" and reword:
                places = [number for number, line in enumerate(index) if path in line]
                index[slice(places[0], places[0] + 1) if places else slice(spot, spot)] = [self.entry(path)]
            elif action == "text":
                index[spot:spot] = self.random.choice([[self.line()], ["", f"## {self.line()}"]])
            else:
                del index[spot : spot + 1]
        return files | ({"MEMORY.md": "".join(f"{line}\n" for line in index)} if index else {})


class Note:
    def __init__(self, header, nested, blocks):
        self.header, self.nested, self.blocks = header, nested, blocks
        lines = [f"{key}: {value}" for key, value in header.items()]
        if nested and header:
            lines[2:] = ["metadata:", *(f"  {line}" for line in lines[2:])]
        parts = ([["---", *lines, "---"]] if header else []) + blocks
        self.text = "\n".join("".join(f"{line}\n" for line in part) for part in parts)
        self.data = self.text.encode()
