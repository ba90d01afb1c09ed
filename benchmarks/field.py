"""Memory folders in the shapes of real ones, which are the same every time.

The sizes are those of 116 published folders. A folder has a median of 5 notes, and one in twenty has over 130. A note
has a median of 2,400 bytes, and one in twenty has over 9,400. Most hold text that is not ASCII, a third nest their type
under `metadata`, and a few have no header. The English is that of Python's own manual, with rare names mixed in.
"""

import random
import re
from collections.abc import Iterator
from itertools import count
from pydoc_data.topics import topics

_SENTENCES = re.findall(r"[A-Z][^.\n]{20,200}\.", " ".join(" ".join(topics.values()).split()))
_WORDS = sorted(set(re.findall(r"\b[a-z]{4,12}\b", " ".join(_SENTENCES))))
_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопярстувшжыз")
_LEADS = ("", "", "- ", "- ", "**Why:** ", "**How to apply:** ", "\n## ")


def _sentence(chance: random.Random, script: str) -> str:
    text = chance.choice(_SENTENCES)
    if script == "chinese":
        return "".join(chr(0x4E00 + sum(word.encode()) * 7 % 2500) for word in text.split() * 2) + "。"
    return text.lower().translate(_CYRILLIC).capitalize() if script == "cyrillic" else text


def _note(chance: random.Random, name: str, script: str, others: list[str]) -> str:
    size, lines = min(125_000, chance.lognormvariate(7.79, 0.83)), []
    dash, kind = "—" if chance.random() < 0.86 else "-", chance.choice(["project"] * 5 + ["feedback", "user"])
    if chance.random() > 0.025:
        nested = f"metadata:\n  node_type: memory\n  type: {kind}\n  modified: 2026-03-01T10:00:00.000Z"
        typed = nested if chance.random() < 0.35 else f"type: {kind}"
        lines += ["---", f"name: {name.replace('_', ' ')}", f"description: {_sentence(chance, script)}", typed, "---\n"]
    size -= sum(map(len, lines))
    while size > 0 or len(lines) < 6:
        one, other = chance.choices(_WORDS, k=2)
        rare = [f"`src/{one}/{other}.py`", f"`{one}_{other}`", f"PR #{chance.randrange(9000)}", "`make test`", one]
        detail = f"[[{chance.choice(others)}]]" if chance.random() < 0.04 else chance.choice(rare)
        lines.append(f"{chance.choice(_LEADS)}{_sentence(chance, script)} {dash} {detail}")
        size -= len(lines[-1].encode())
    return "\n".join(lines) + "\n"


def folders(notes: int) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the files of each project. One in twenty is in Cyrillic, and one in Chinese characters."""
    chance = random.Random(0)
    for number in count():
        size = min(notes, 436, round(chance.lognormvariate(1.6, 2)) or 1)
        if not size:
            return
        notes, script = notes - size, {8: "cyrillic", 9: "chinese"}.get(number % 20, "latin")
        names = [f"{'_'.join(chance.choices(_WORDS, k=2))}_{each}" for each in range(size)]
        files = {f"{name}.md": _note(chance, name, script, names) for name in names}
        entries = [f"- [{name.title()}]({name}.md) — {_sentence(chance, script)}\n" for name in names[:150]]
        free = f"# Memory\n\n{_sentence(chance, script)}\n\n" * (chance.random() < 0.52)
        yield f"app{number}", {**files, "MEMORY.md": free + "".join(entries)}
