"""Overlaps and held notes: listing them, and settling them."""

import os
import subprocess

import pytest

import memsync
from memsync.commands.unattended import before_conversation
from tests.support.lab import FAILED, TOKEN, note, posix_only, put

PATH = "projects/code+app/db.md"


def db(middle, **header):
    return note("db", f"Intro.\n\n{middle}\n\nOutro.\n", **header)


def overlaps(laptop):
    return memsync.review(laptop.machine).overlaps


def sides(overlap):
    return {side.device: side.text for side in overlap.sides}


def keep(laptop, device):
    """Keep one device's side of every overlap."""
    numbers = {o.id: str([side.device for side in o.sides].index(device) + 1) for o in overlaps(laptop)}
    assert memsync.settle(laptop.machine, numbers).problems == ()


def collide(lab, base, one, other, name="db.md"):
    ours, theirs = lab.pair({"quiet.md": note("quiet"), **({name: base} if base else {})})
    ours.write(name, one)
    theirs.write(name, other)
    for laptop in (lab.a, lab.b, lab.a):
        laptop.sync()
    return ours, theirs


@pytest.fixture
def clash(lab):
    return collide(lab, db("The port is 5432."), db("The port is 5433."), db("The port is 6543."))


def test_it_stays_open_through_edits_a_rename_and_a_forget(lab, clash):
    ours, theirs = clash
    ours.write("database.md", ours.read("db.md").replace("Intro.", "A longer\nintroduction."))
    (ours.memory / "db.md").unlink()
    lab.settle()
    assert lab.b.status().overlaps == ("projects/code+app/database.md",)
    memsync.forget(lab.a.machine)
    lab.settle()
    (overlap,) = overlaps(lab.b)
    assert sides(overlap) == {"mac": "The port is 5433.", "linux": "The port is 6543."}
    assert [side.text for side in overlap.sides] == [side.text for side in overlaps(lab.a)[0].sides]
    keep(lab.b, "mac")
    assert theirs.read("database.md") == db("The port is 5433.").replace("Intro.", "A longer\nintroduction.")


def test_an_edit_settles_it_and_undo_opens_it_again(lab, clash):
    clash[0].write("db.md", db("The port is 6543."))
    assert overlaps(lab.a) == ()
    lab.settle()
    assert lab.b.status().overlaps == ()
    memsync.undo(lab.b.machine)
    assert lab.b.status().overlaps == (PATH,)


def test_keeping_both_changes_no_note_and_holds_everywhere(lab, clash):
    before = clash[1].files()
    memsync.settle(lab.a.machine, {overlaps(lab.a)[0].id: "both"})
    lab.settle()
    assert clash[1].files() == before and lab.b.status().overlaps == ()
    memsync.forget(lab.b.machine)
    assert overlaps(lab.b) == ()


FENCED = "Run:\n\n```sh\n{}\n```"
ENTRY = "# Memory\n\n- [Quiet](quiet.md) — {}\n"


@pytest.mark.parametrize("device", ["mac", "linux"])
@pytest.mark.parametrize(
    ("name", "base", "one", "other"),
    [
        ("db.md", db("Old."), db("One thing.\nAnd more of it."), db("Quite another\nmatter, entirely.")),
        ("db.md", *(db(FENCED.format(command)) for command in ("make", "make all", "just build"))),
        ("db.md", *(db("Same.", description=text) for text in ("old", "port: 8080", "it listens on 9000"))),
        (
            "db.md",
            db("Aaa.\nThe port is 1.\nCcc."),
            db("All of it is different now."),
            db("Aaa.\nThe port is 2.\nCcc."),
        ),
        ("db.md", *(db(f"Port {n}.").replace("\n", "\r\n") for n in (1, 2, 3))),
        ("db.md", None, db("Postgres."), db("We use MySQL.")),
        ("MEMORY.md", *map(ENTRY.format, ("old", "read before a deploy", "covers staging"))),
        ("plan.png", b"\0old", b"\0one", b"\0other"),
    ],
    ids=["lines", "code", "header", "paragraph", "crlf", "both new", "entry", "binary"],
)
def test_keeping_a_side_gives_that_devices_file(lab, name, base, one, other, device):
    ours, _ = collide(lab, base, one, other, name)
    assert len(overlaps(lab.a)) == 1
    keep(lab.a, device)
    wanted = one if device == "mac" else other
    assert ours.read(name) == (wanted if isinstance(wanted, str) else wanted.decode())
    assert ours.notes() <= {name, "quiet.md"} and overlaps(lab.a) == ()


def test_what_only_one_side_changed_survives_either_choice(lab):
    base = db("The host is alpha.\nThe port is 5432.")
    one = db("The host is alpha2.\nThe port is 5433.\nBackups run nightly.")
    ours, _ = collide(lab, base, one, db("The host is alpha.\nThe port is 6543."))
    keep(lab.a, "linux")
    wanted = db("The host is alpha2.\nThe port is 6543.\nBackups run nightly.")
    assert sorted(ours.read("db.md").splitlines()) == sorted(wanted.splitlines())


def test_three_devices_leave_one_wording(lab):
    ours, theirs = lab.pair({"db.md": db("The port is 1.")})
    third = lab.laptop("third")
    projects = [ours, theirs, third.project("code/app")]
    lab.join(third)
    for number, project in enumerate(projects, 2):
        project.write("db.md", db(f"The port is {number}."))
    lab.settle(lab.a, lab.b, third)
    found = overlaps(lab.a)
    assert {(side.device, side.text[-2]) for o in found for side in o.sides} == {
        ("mac", "2"),
        ("linux", "3"),
        ("third", "4"),
    }
    memsync.settle(lab.a.machine, {overlap.id: "2" for overlap in found})
    assert ours.read("db.md").count("The port is") == 1


def test_an_overlap_with_an_edit_in_the_native_folder_has_its_sides(lab):
    ours, theirs = lab.pair({"db.md": db("The port is 5432.")})
    theirs.write("db.md", db("The port is 6543."))
    lab.settle(lab.b, lab.a)
    put(ours.native / "db.md", db("The port is 5433."))
    lab.a.sync()
    assert [sides(overlap) for overlap in overlaps(lab.a)] == [
        {"mac": "The port is 5433.", "linux": "The port is 6543."}
    ]


def test_claude_is_told_of_its_own_projects_overlaps(lab, clash):
    offers = []
    before_conversation(lab.a.machine, str(clash[0].path), offers.append)
    assert "The port is 5433." in offers[-1] and "The port is 6543." in offers[-1]
    offers.clear()
    before_conversation(lab.a.machine, str(lab.a.project("code/other").path), offers.append)
    assert "The port is" not in "".join(offers)


def test_keeping_both_outlasts_a_purge_of_another_project(lab, clash):
    lab.a.project("code/site", {"s.md": note("s")})
    memsync.settle(lab.a.machine, {overlaps(lab.a)[0].id: "both"})
    assert memsync.purge(lab.a.machine, "site").problems == () and overlaps(lab.a) == ()


def test_the_command_lists_and_settles(lab, clash):
    listed = lab.a.run("review")
    assert "mac\n     The port is 5433." in listed and f"review {PATH} --keep 1|2|both" in listed
    lab.a.project("code/site", {"db.md": note("db")})  # It has the name, and no overlap.
    lab.a.sync()
    assert "kept wording 1" in lab.a.run("review", "db.md", "--keep", "1")
    assert "no open overlap" in lab.a.run("review", PATH, "--keep", "1", code=FAILED)


@posix_only
def test_the_walk_through_on_a_terminal(lab, clash):
    import pty

    clash[0].write("key.md", note("key", f"{TOKEN}\n"))
    wanted = overlaps(lab.a)[0].sides
    terminal, its_end = pty.openpty()
    with lab.a.start("review", stdin=its_end, stdout=its_end, stderr=subprocess.STDOUT) as process:
        os.write(terminal, b"x\n2\na\n")
        process.wait(60)
    os.set_blocking(terminal, False)
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(its_end)
    assert f"{wanted[0].text} | {wanted[1].text}" in shown and "[2 of 2]" in shown and TOKEN not in shown
    assert clash[0].read("db.md") == db(wanted[1].text)
    assert memsync.review(lab.a.machine) == memsync.ReviewReport(overlaps=(), held=(), waiting=(), versions=())
