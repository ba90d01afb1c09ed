"""What cloud drives and vault plugins do to a Brain is not the person's doing."""

import pytest

import memsync
from memsync.brain.markdown import change_prose
from memsync.notes.lines import fenced
from tests.support.lab import files, kinds, note, put


@pytest.fixture
def brain(lab):
    lab.a.project("code/app", {"n.md": note("n")})
    lab.a.migrate()
    put(lab.a.store / "global/me.md", note("me"))
    memsync.refresh_brain(lab.a.machine, lab.a.home / "Brain")
    return lab.a.home / "Brain"


@pytest.mark.parametrize(
    "name",
    [
        "me.sync-conflict-20260102-030405-ABCDEFG.md",
        "me (Kim's conflicted copy 2026-01-02).md",
        "me (Conflicted copy laptop 202601020304).md",
        "me_conflict-20260102-030405.md",
        "me (Kim の競合コピー 2026-01-02).md",
        "me-kims-laptop.md",
        "me 2.md",
        "me (1).md",
        "me-DESKTOP-4F2K9.md",
        "MEMORY 2.md",
    ],
)
def test_a_conflict_copy_stays_where_it_is_and_is_reported(lab, brain, name):
    text = (brain / "global/MEMORY.md").read_bytes() if name.startswith("MEMORY") else note("me", "An older line.\n")
    copy = put(brain / "global" / name, text)
    assert kinds(lab.a.sync()) == ["brain"] and copy.exists() and name not in files(lab.a.store / "global")


@pytest.mark.parametrize("name", ["me 2.md", "merge-conflict.md", "me-Too.md"])
def test_a_note_with_a_name_like_that_is_a_note(lab, brain, name):
    put(brain / "global" / name, note("another", "Something else.\n"))
    assert lab.a.sync().complete and name in files(lab.a.store / "global")


@pytest.mark.parametrize(
    "stamp", [lambda text: text.replace("---\n", "---\nupdated: now\n", 1), "---\nid: 1\n---\n{}".format]
)
def test_a_stamped_header_is_left_alone_until_the_note_changes(lab, brain, stamp):
    page = brain / "projects/app/n.md"
    put(page, stamped := stamp(page.read_text()))
    for _ in range(2):
        assert memsync.refresh_brain(lab.a.machine).notices == () and page.read_text() == stamped
    put(lab.a.store / "projects/code+app/n.md", note("n", "Changed.\n"))
    lab.a.sync()
    assert "Changed." in page.read_text() and stamped.encode() in files(lab.a.root / "backups").values()


def test_the_brain_and_the_merge_agree_on_a_fence_that_opens_on_a_list_item():
    lines = ["- ```sh", "  [[code]]", "  ```", "[[prose]]"]
    assert fenced(lines) == [False, True, True, False, False]
    assert change_prose("\n".join(lines), str.upper) == "- ```sh\n  [[code]]\n  ```\n[[PROSE]]"
