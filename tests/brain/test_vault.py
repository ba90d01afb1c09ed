"""The Brain among the person's own pages and folders."""

import pytest

import memsync
from tests.support.lab import files, note, put

LINKS = "[[daily note]] [[Days/Daily Note#Noon|then]] ![[plan.png]] [[me]] [[other]] [[Later]] [[db]]\n"


def brain_of(lab, body="A fact.\n", **options):
    lab.a.project("code/app", {"db.md": note("db", body)})
    lab.a.project("code/site", {"other.md": note("other")})
    lab.a.migrate()
    put(lab.a.home / "Vault/.obsidian/app.json", "{}")
    brain = lab.a.home / "Vault/Brain"
    assert memsync.refresh_brain(lab.a.machine, brain, **options).complete
    return brain


@pytest.mark.parametrize("two_way", [False, True])
def test_a_link_to_a_page_of_the_vault_is_left_as_it_is(lab, two_way):
    for name in ("Days/Daily Note.md", "plan.png", "db.md", "Brain/global/me.md", ".trash/Later.md"):
        put(lab.a.home / "Vault" / name, "Mine.\n")
    page = brain_of(lab, LINKS, two_way=two_way) / "projects/app/db.md"
    left = LINKS.partition("[[other]]")[0] + "[other](./other.md)"
    assert page.read_text().endswith(f"{left} [Later](./Later.md) [db](./db.md)\n")
    put(lab.a.home / "Vault/Later.md", "Now it is there.\n")
    assert memsync.refresh_brain(lab.a.machine).notices == ()
    assert page.read_text().endswith(f"{left} [[Later]] [db](./db.md)\n")
    assert (lab.a.store / "projects/code+app/db.md").read_text() == note("db", LINKS)


@pytest.mark.parametrize("two_way", [False, True])
def test_a_folder_that_is_added_or_renamed_is_reported_once(lab, two_way):
    brain = brain_of(lab, two_way=two_way)
    put(brain / "projects/idea/first.md", "An idea.\n")
    (brain / "projects/empty").mkdir()
    (brain / "projects/app").rename(brain / "projects/Billing")
    told = [notice.subject.rpartition("/")[2] for notice in lab.a.sync().notices]
    assert told == ["Billing", "idea"] and lab.a.sync().notices == ()
    assert "projects/idea" in (brain / "BRAIN.md").read_text() and (brain / "projects/app/db.md").exists()

    assert memsync.name_project(lab.a.machine, "app", "Billing").complete and lab.a.sync().complete
    assert not (brain / "projects/app").exists() and (brain / "BRAIN.md").read_text().count("no project has") == 1
    assert set(files(lab.a.store / "projects/code+app")) == {"MEMORY.md", "db.md"}


def test_turning_it_off_takes_the_last_edits_and_leaves_the_folder(lab):
    brain = brain_of(lab, two_way=True)
    put(brain / "global/Untitled.md", "I prefer tabs.\n")
    assert memsync.refresh_brain(lab.a.machine, off=True).brain == str(brain)
    assert "I prefer tabs." in (lab.a.root / "local/global.md").read_text()
    before = files(brain)
    put(lab.a.store / "global/new.md", note("new"))
    assert lab.a.sync().complete and files(brain) == before
    assert memsync.refresh_brain(lab.a.machine, off=True).brain == ""
    assert memsync.refresh_brain(lab.a.machine, brain).complete and (brain / "global/new.md").exists()
