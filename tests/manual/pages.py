"""The manual's pages, and their blocks of commands."""

import os
import re
from dataclasses import dataclass, field

from tests.support.lab import REPOSITORY

GUIDES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs/guides").glob("*.md"))]
PAGES = sorted([*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").rglob("*.md")])
# With this set, the tests put what the program now says in the pages. It is read before the environment is sealed.
REWRITE = "MEMSYNC_REWRITE_MANUAL" in os.environ
HOW_TO_REWRITE = "If the program is right, run `MEMSYNC_REWRITE_MANUAL=1 tests/run.sh tests/manual` and read the diff."
_BLOCK = re.compile(r"^(?P<excuse><!-- not run: .+ -->\n)?```(?:console|sh)\n(?P<text>(?s:.*?))^```$", re.M)


@dataclass
class Step:
    """A command, and the lines that the page shows after it."""

    command: str
    shown: list[str] = field(default_factory=list)


def read(page):
    return page.read_text(encoding="utf-8")


def write(page, text):
    page.write_text(text, encoding="utf-8", newline="\n")


def blocks_to_run(page):
    """The steps of each shell block, but for those that are marked `<!-- not run: WHY -->`."""
    return [_steps(block["text"]) for block in _BLOCK.finditer(read(page)) if not block["excuse"]]


def _steps(text):
    assert text.startswith("$ "), f"Start each command with `$ `, or mark the block as not run:\n{text}"
    steps = []
    for line in text.splitlines():
        if line.startswith("$ "):
            steps.append(Step(line[2:]))
        else:
            steps[-1].shown.append(line)
    return steps


def rewrite_blocks(page, blocks):
    """The reverse of `blocks_to_run`."""
    remaining = iter(blocks)

    def rewritten(block):
        if block["excuse"]:
            return block[0]
        lines = [line for step in next(remaining) for line in (f"$ {step.command}", *step.shown)]
        return "\n".join(["```console", *lines, "```"])

    write(page, _BLOCK.sub(rewritten, read(page)))
