"""Merges and the index through whole rounds, on several devices."""

import random

import pytest

from tests.support.client import converse, needs_client
from tests.support.lab import git, note
from tests.support.shapes import Writer, marks


def test_an_overlap_is_named_and_listed_until_one_wording_goes(lab):
    ours, theirs = lab.pair({"n.md": note("n", "port 8000\n"), "quiet.md": "a\n"})
    for project, port in ((ours, 8080), (theirs, 9000)):
        project.write("n.md", note("n", f"port {port}\n"))
        project.append("quiet.md", f"{port}\n")
    lab.settle()
    late = lab.laptop("late")
    lab.join(late)
    assert {laptop.status().overlaps for laptop in (lab.a, lab.b, late)} == {("projects/code+app/n.md",)}
    message = git(lab.remote, "log", "--merges", "--format=%B")
    assert "code+app/n.md" in message and "quiet.md" not in message

    ours.write("n.md", note("n", "port 9000\n"))
    lab.settle()
    assert lab.a.status().overlaps == lab.b.status().overlaps == ()


def test_a_rename_meets_an_edit_and_a_rewording(lab):
    text = note("old", "The deploy waits for the health check.\n")
    ours, theirs = lab.pair({"old.md": text, "MEMORY.md": "- [Mine](old.md) — words\n"})
    (ours.memory / "old.md").rename(ours.memory / "new.md")
    theirs.append("old.md", "More.\n")
    theirs.write("MEMORY.md", "- [Mine](old.md) — better\n")
    lab.settle()
    expected = {"new.md": f"{text}More.\n".encode(), "MEMORY.md": "- [Mine](new.md) — better\n".encode()}
    assert ours.files() == theirs.files() == expected


def edit(project, writer, chance):
    """One change to a note or the index. Returns the marks that it adds and those that it removes."""
    name = chance.choice(["a.md", "b.md", "c.md", "MEMORY.md"])
    old = project.read(name) if (project.memory / name).exists() else ""
    lines = old.splitlines()
    marked = [number for number, line in enumerate(lines) if marks(line) and not line.startswith("- [Note")]
    body = [number for number in marked if not lines[number].startswith("description:")]
    if name == "MEMORY.md":
        target = chance.choice(["a.md", "b.md"])
        lines.insert(chance.randint(0, len(lines)), chance.choice([writer.line(), writer.entry(target)]))
    elif not old:
        lines = writer.note().text.splitlines()
    elif body and chance.random() < 0.5:
        at = chance.choice(body)
        lines[at : at + 1] = [writer.line() for _ in range(chance.randint(0, 2))]
    else:
        lines += ["", *writer.block()]
    new = "".join(f"{line}\n" for line in lines)
    if chance.random() < 0.3:
        new = new.replace("\nmodified: 2026-01-01", f"\nmodified: 2026-02-{chance.randint(10, 28)}")
    project.write(name, new)
    return set(marks(new)) - set(marks(old)), set(marks(old)) - set(marks(new))


@pytest.mark.parametrize("seed", range(3))
def test_devices_that_edit_and_sync_in_any_order_converge(lab, seed):
    chance = random.Random(seed)
    laptops = [lab.laptop(f"d{number}") for number in range(3 + seed % 3)]
    start = {name: Writer(chance, name[0]).note().text for name in ("a.md", "b.md")}
    projects = [laptop.project("code/app", start) for laptop in laptops]
    writers = [Writer(chance, f"{laptop.name}x") for laptop in laptops]
    lab.join(*laptops)
    added, removed = set(marks("".join(start.values()))), set()
    for _ in range(45):
        number = chance.randrange(len(laptops))
        if chance.random() < 0.3:
            assert laptops[number].sync().problems == ()
        else:
            new, gone = edit(projects[number], writers[number], chance)
            added, removed = added | new, removed | gone
    lab.settle(*laptops)

    head = laptops[0].head()
    lab.settle(laptops[0])
    assert all(laptop.head() == head for laptop in laptops)
    assert all(project.files() == projects[0].files() for project in projects)
    lines = [line for data in projects[0].files().values() for line in data.decode().splitlines()]
    written = "\n".join(line for line in lines if not line.startswith("- [Note"))  # Generated entries quote a note.
    assert sorted(marks(written)) == sorted(added - removed)


@needs_client
@pytest.mark.parametrize("authored", [False, True])
def test_claude_code_loads_the_index_of_400_notes_whole(lab, authored):
    hook = "a hook of the usual length, with some 汉字 and 😀 in it, " * 3
    notes = {f"n{i}.md": note(f"n{i}", description=hook, kind="user" if i == 399 else "project") for i in range(400)}
    if authored:
        notes["MEMORY.md"] = "# Memory\n\n" + "".join(f"- [Note {i}](n{i}.md) — {hook}{i}\n" for i in range(400))
    app = lab.a.project("code/app", notes)
    if authored:
        assert "WARNING: MEMORY.md" in converse(lab.a, app.path).loaded
    lab.a.migrate()
    loaded = converse(lab.a, app.path).loaded
    assert "WARNING: MEMORY.md" not in loaded and "(n399.md)" in loaded and "(MEMORY-more.md)" in loaded
    assert all(line.strip() in loaded for line in app.read("MEMORY.md").splitlines())
