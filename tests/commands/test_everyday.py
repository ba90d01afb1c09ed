"""Names for paths, `devices`, and what `log`, `diff` and `undo` take."""

import json
import os
import subprocess
import time

import pytest

import memsync
from tests.support.lab import FAILED, USAGE, files, note, posix_only

DAY = 24 * 3600


def names(laptop):
    return [device.name for device in memsync.devices(laptop.machine).devices]


def touched(laptop, path):
    return {change.path for entry in memsync.log(laptop.machine, path) for change in entry.changes}


def test_a_path_can_be_a_name(lab, monkeypatch):
    app = lab.a.project("code/app", {"db.md": note("db"), "feedback_tabs.md": note("use-tabs"), "old.md": note("old")})
    lab.a.project("code/site", {"db.md": note("db")})
    lab.a.project("work/site", {"x.md": note("x")})
    lab.a.migrate()
    (app.memory / "old.md").unlink()
    memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
    for name in ("feedback_tabs", "Feedback_Tabs.md", "use-tabs", lab.a.home / "Brain/projects/app/feedback_tabs.md"):
        assert touched(lab.a, name) == {"projects/code+app/feedback_tabs.md"}
    for name in ("code/site/db", "site (code)/db.md", "projects/site (code)/db.md"):
        assert touched(lab.a, name) == {"projects/code+site/db.md"}
    assert touched(lab.a, "app") == touched(lab.a, app.path) == touched(lab.a, lab.a.home / "Brain/projects/app")
    for name, candidates in (("db.md", r"code\+app/db.md\n.*code\+site/db.md"), ("site", r"code\+site\n.*work\+site")):
        with pytest.raises(memsync.MemsyncError, match=candidates):
            memsync.log(lab.a.machine, name)
    memsync.restore(lab.a.machine, "old")
    memsync.name_project(lab.a.machine, "app", "Shop")
    assert "old.md" in app.notes() and touched(lab.a, "shop") == touched(lab.a, app.path)
    monkeypatch.chdir(app.path)
    assert touched(lab.a, "db") == {"projects/code+app/db.md"} and touched(lab.a, "x.md") == {"projects/work+site/x.md"}


def test_two_devices_with_one_name_are_told_apart(lab):
    lab.b.name = "mac"
    ours, theirs = lab.pair({"n.md": note("n", "port 1\n")})
    ours.write("n.md", note("n", "port 2\n"))
    theirs.write("n.md", note("n", "port 3\n"))
    lab.settle()
    both = names(lab.a)
    assert len(set(both)) == 2 and both == names(lab.b)[::-1] and lab.a.status().device == both[0]
    assert {entry.device for entry in memsync.log(lab.a.machine, "n.md")} == set(both)
    assert {side.device for side in memsync.review(lab.a.machine).overlaps[0].sides} == set(both)
    with pytest.raises(memsync.MemsyncError, match="several devices"):
        memsync.retire_device(lab.a.machine, "mac")
    memsync.rename_device(lab.b.machine, " the  studio ")
    lab.a.sync()
    assert {entry.device for entry in memsync.log(lab.a.machine)} == {"mac", "the studio"}
    for name in ("MAC", "", "a<b", "x" * 61, "\x1b[2J"):
        with pytest.raises(memsync.MemsyncError):
            memsync.rename_device(lab.b.machine, name)


def test_a_silent_device_is_noted_until_it_is_retired_and_returns_if_it_syncs(lab):
    lab.join()
    assert not [notice for notice in lab.a.status().notices if notice.kind == "silent"]
    lab.a.skew = 31 * DAY
    assert [notice.subject for notice in lab.a.status().notices if notice.kind == "silent"] == ["device linux"]
    with pytest.raises(memsync.MemsyncError, match="this device"):
        memsync.retire_device(lab.a.machine, "mac")
    memsync.retire_device(lab.a.machine, "linux")
    assert names(lab.a) == ["mac"] and "silent" not in [notice.kind for notice in lab.a.status().notices]
    lab.settle(lab.b, lab.a)
    other = memsync.devices(lab.a.machine).devices[1]
    assert (other.name, other.version, other.is_this) == ("linux", memsync.__version__, False)
    assert other.platform and abs(other.last_change - time.time()) < 600


def test_log_and_diff_of_a_path(lab):
    lab.a.skew = -3 * DAY
    app = lab.a.project("code/app", {"cafe.md": note("cafe", description="where: to eat"), "m.md": note("m")})
    lab.a.migrate()
    lab.a.skew = 0
    app.append("cafe.md", "Closed on Mondays.\n")
    lab.a.sync()
    app.append("m.md", "Not yet committed.\n")
    (entry,) = json.loads(lab.a.run("log", "--since", "2 days ago", "--json"))
    assert entry["changes"] == [
        {"path": "projects/code+app/cafe.md", "action": "changed", "description": "where: to eat"}
    ]
    assert memsync.log(lab.a.machine)[0].changes == (
        memsync.LoggedChange("projects/code+app/cafe.md", "changed", "where: to eat"),
    )
    assert "cafe.md  (where: to eat)" in lab.a.run("log", "--since", "yesterday")
    assert "give a date" in lab.a.run("log", "--since", "soon", code=USAGE)
    shown = lab.a.run("diff", "cafe")
    assert "+Closed on Mondays." in shown and "Not yet" not in shown
    assert [each.path for each in memsync.diff(lab.a.machine, path="app")] == ["projects/code+app/m.md"]


def test_undo_of_one_note_keeps_the_rest_of_its_commit(lab):
    index = "- [N](n.md) — in my own words\n- [M](m.md) — mine too\n"
    ours, theirs = lab.pair({"n.md": note("n"), "m.md": note("m"), "MEMORY.md": index})
    (theirs.memory / "n.md").unlink()
    theirs.append("m.md", "Good work.\n")
    lab.settle(lab.b, lab.a)
    ours.append("m.md", "More of it.\n")
    before = files(lab.a.home)
    plan = memsync.undo(lab.a.machine, path="n.md", dry_run=True)
    assert (plan.undone.device, plan.is_own, files(lab.a.home)) == ("linux", False, before)
    assert [(each.path, each.action) for each in plan.changes] == [("projects/code+app/n.md", "deleted")]
    memsync.undo(lab.a.machine, path="n.md")
    assert ours.read("n.md") == note("n") and ours.read("m.md").endswith("Good work.\nMore of it.\n")
    assert sorted(ours.read("MEMORY.md").splitlines()) == sorted(index.splitlines())


@posix_only
@pytest.mark.parametrize(("answer", "code"), [(b"n\n", FAILED), (b"y\n", 0)])
def test_undo_asks_before_reversing_another_devices_change(lab, answer, code):
    import pty

    ours, theirs = lab.pair({"n.md": note("n")})
    theirs.append("n.md", "Their work.\n")
    lab.settle(lab.b, lab.a)
    terminal, its_end = pty.openpty()
    with lab.a.start("undo", stdin=its_end, stdout=its_end, stderr=subprocess.STDOUT) as process:
        os.write(terminal, answer)
        assert process.wait(60) == code
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(its_end)
    assert "+Their work." in shown and "linux made this change" in shown
    assert ("Their work." in ours.read("n.md")) == bool(code)
