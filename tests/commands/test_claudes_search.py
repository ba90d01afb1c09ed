"""Claude searches its own store, and reads what it finds, with no prompt."""

import json
import re
from dataclasses import replace

import pytest

import memsync
from memsync.commands.health import setup_checks
from tests.projects.test_named_stores import start
from tests.support.client import converse, needs_client, tool_call
from tests.support.installed import footprint_of
from tests.support.lab import REPOSITORY, files, note, posix_only, put

pytestmark = posix_only


def install(machine):
    environ = {**machine.environ, "PYTHONPATH": str(REPOSITORY)}
    assert memsync.install(replace(machine, environ=environ), schedule=False).complete


def named_commands(text):
    return re.findall(r"`([^`\n]*search) WORDS`", text)


def results(project, *calls):
    """What each shell line, or each file that is read, gives the model."""
    made = [
        tool_call("Read", file_path=call) if call.endswith(".md") else tool_call("Bash", command=call) for call in calls
    ]
    conversation = converse(project.laptop, project.path, calls=made)
    given = {result["tool_use_id"]: str(result["content"]) for result in conversation.results}
    return conversation, [given[call["id"]] for call in made]


@needs_client
def test_each_project_reaches_its_own_store_and_a_personal_one_no_other(lab):
    app = lab.a.project("code/app", {"db.md": note("db", "The alpaca is on 5433.\n")})
    billing = lab.a.project("job/billing", {"n.md": note("n")})
    lab.a.project("job/deals", {"deal.md": note("deal", "The alpaca costs 6432.\n")})
    start(lab, lab.a, only=[billing.path.parent])
    lab.a.migrate(remote=lab.remote)
    for machine in memsync.stores(lab.a.machine).values():
        install(machine)
    put(lab.a.home / ".memsync-work/store/global/boss.md", "The boss is on 6432.\n")
    (ours,) = named_commands((lab.a.claude / "CLAUDE.md").read_text())
    theirs, deal = ours.replace(".memsync", ".memsync-work"), "~/.memsync-work/store/projects/job+deals/deal.md"

    allowed = [f"{ours} alpaca {more}" for more in ("--all", "--store work", "--project ~/job/deals")]
    refused = [f"{theirs} alpaca", deal, "~/.memsync-work/store/global/boss.md"]
    new = lab.a.project("code/new", used=False)  # It has no pointer yet.
    _, said = results(new, *allowed, str(app.memory / "db.md"), *refused)
    assert ["5433" in text for text in said] == [True] * 4 + [False] * 3 and "6432" not in "".join(said)

    conversation, said = results(billing, f"{theirs} alpaca", deal)
    assert theirs in named_commands(conversation.loaded) and all("6432" in text for text in said)

    memsync.uninstall_all(replace(lab.a.machine, memsync_home=None))
    assert b"memsync" not in files(lab.a.claude).get("settings.json", b"") and not billing.settings.exists()


@needs_client
def test_a_store_in_a_folder_with_an_awkward_name(lab):
    app = lab.a.project("code/app", {"n.md": note("n")})
    site = lab.a.project("code/site", {"db.md": note("db", "The alpaca is on 5433.\n")})
    machine = replace(lab.a.machine, memsync_home=lab.a.home / "my memory (new)")
    memsync.migrate(machine)
    install(machine)
    (command,) = named_commands((lab.a.claude / "CLAUDE.md").read_text())
    _, said = results(app, f"{command} alpaca", str(site.memory / "db.md"))
    assert all("5433" in text for text in said), said


def test_what_claude_is_shown_is_short(lab):
    lab.a.project("code/app", {f"n{n}.md": note(f"n{n}", "羊驼" * 150 + "\n") for n in range(60)})
    lab.a.migrate()
    said = lab.a.run("claude-search", "羊驼")
    assert 3000 < len(said.encode()) < 4000 and f"And {60 - said.count('.md:')} more notes" in said
    lab.a.env["CLAUDECODE"] = "1"
    assert lab.a.run("search", "羊驼") == said


@pytest.mark.parametrize(
    ("change", "is_noticed"),
    [
        ({"allow": []}, True),
        ({"ask": ["Bash"]}, True),
        ({"deny": ["Bash(/bin/sh:*)"]}, True),
        ({"deny": ["Read(~/.memsync/**)"]}, True),
        ({"deny": ["Bash(rm *)", "Read(~/.ssh/**)", "Edit"]}, False),
    ],
)
def test_doctor_notices_when_claude_cannot_search(lab, change, is_noticed):
    lab.a.migrate()
    install(lab.a.machine)
    settings, footprint = json.loads((lab.a.claude / "settings.json").read_text()), footprint_of(lab.a)
    put(lab.a.claude / "settings.json", json.dumps({"permissions": settings["permissions"] | change}))
    found = setup_checks.search(footprint)
    assert bool(list(found)) == is_noticed
