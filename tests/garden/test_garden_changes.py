"""Checking and making the model's changes."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from memsync.garden.changes import apply_changes
from memsync.notes.blob import Blob
from memsync.notes.header import field, split_note
from tests.support.lab import TOKEN, note

NOW = 1_800_014_400  # Midday, UTC.
MARK = "[SUPERSEDED 2027-01-15] "
ADD = {"action": "add", "file": "pnpm.md", "type": "feedback", "description": "use pnpm", "text": "Use pnpm."}
DEPLOY = note("deploy", "Deploy on Fridays.\nNever use npm.\n- Port 80 is open\n- Port 81 is open\n")


def apply(*changes, deploy=DEPLOY, allow_global=False):
    memory = {
        "project": {"deploy.md": Blob.of(deploy.encode(errors="surrogateescape")), "MEMORY.md": Blob.of(b"index\n")},
        "global": {"me.md": Blob.of(b"I like tabs.\n")},
    }
    applied = apply_changes(memory, changes, NOW, allow_global=allow_global)
    changed = {
        f"{scope}/{path}": blob.data.decode(errors="surrogateescape")
        for scope, files in applied.memory.items()
        for path, blob in files.items()
        if memory[scope].get(path) != blob
    }
    assert apply_changes(applied.memory, changes, NOW + 99, allow_global=allow_global).memory == applied.memory
    return changed, [dropped.reason for dropped in applied.dropped]


def supersede(old, text="Deploy on Mondays."):
    return {"action": "supersede", "file": "deploy.md", "old": old, "text": text}


def extend(text, file="deploy.md", **more):
    return {"action": "extend", "file": file, "text": text, **more}


def test_a_new_note_has_the_form_that_claude_code_writes():
    expected = note("pnpm", "Use pnpm.\n", "use pnpm", "2027-01-15T12:00:00.000Z", "feedback")
    assert apply(ADD) == ({"project/pnpm.md": expected}, [])
    assert apply({**ADD, "text": "---\nname: mine\n---\nUse pnpm."})[0] == {"project/pnpm.md": expected}


@pytest.mark.parametrize("description", ['a: b # "c"', "yes", "- 项目 😀", "x\n---\ntype: user", "it's {a}"])
def test_a_description_stays_text(description):
    data = apply({**ADD, "description": description})[0]["project/pnpm.md"].encode()
    expected = " ".join(description.split())
    assert next(yaml.safe_load_all(split_note(data)[0]))["description"] == field(data, "description") == expected


@pytest.mark.parametrize(
    "change",
    [
        *({**ADD, "file": file} for file in ("../x.md", "/x.md", "a/../../x.md", "a\\x.md", "C:x.md", ".git/x.md")),
        *({**ADD, "file": file} for file in ("MEMORY.md", "memory-MORE.md", "CLAUDE.md", "aux.md", "run.sh", "")),
        *({**ADD, "file": file} for file in ("x" * 300 + ".md", "x\n.md", "\ud800.md", f"{TOKEN}.md", None, 7)),
        {**ADD, "text": f"The token is {TOKEN}"},
        {**ADD, "description": TOKEN},
        {**ADD, "text": TOKEN[:10] + "\x1b" + TOKEN[10:]},
        {**ADD, "text": " "},
        {**ADD, "text": "x" * 10_001},
        {**ADD, "type": "rule"},
        {**ADD, "action": "delete"},
        {**ADD, "action": []},
        "prose",
        extend("More.", "missing.md"),
        extend("More.", "MEMORY.md"),
        extend("More.", "me.md", scope="global"),
        supersede("Never said."),
        supersede(""),
        supersede("is open"),
        supersede("description: about deploy"),
    ],
    ids=lambda change: ascii(change)[:90].replace(TOKEN[:10], ""),
)
def test_a_bad_change_is_dropped_and_the_next_is_made(change):
    changed, dropped = apply(change, {**ADD, "file": "good.md"})
    assert list(changed) == ["project/good.md"] and len(dropped) == 1 and TOKEN not in dropped[0]


def test_superseded_lines_are_marked_and_followed_by_the_new_text():
    changed, _ = apply(supersede("Deploy on  Fridays. Never use npm."), supersede("Port 80", ""))
    body = f"{MARK}Deploy on Fridays.\n{MARK}Never use npm.\nDeploy on Mondays.\n{MARK}- Port 80 is open\n"
    assert changed == {
        "project/deploy.md": note("deploy", body + "- Port 81 is open\n", None, "2027-01-15T12:00:00.000Z")
    }


def test_new_text_stays_out_of_a_code_block():
    changed, _ = apply(supersede("```sh\nmake old", "Run `make new`."), deploy="```sh\nmake old\nmake more\n```")
    assert changed == {"project/deploy.md": f"```sh\n{MARK}make old\nmake more\n```\n\nRun `make new`.\n"}


@pytest.mark.parametrize("header", ["", "---\r\nname: a: b # c\r\n---\r\n"])
def test_a_note_keeps_its_bytes_and_line_ends(header):
    changed, _ = apply(supersede("Old.", "New.\nNewer."), extend("End."), deploy=f"\ufeff{header}Old.\r\ncaf\udce9")
    assert changed["project/deploy.md"] == f"\ufeff{header}{MARK}Old.\r\nNew.\r\nNewer.\r\ncaf\udce9\r\n\r\nEnd.\r\n"


def test_a_repeat_is_skipped_but_part_of_a_sentence_is_no_repeat():
    assert apply(extend("port 80 is open."), {**ADD, "file": "Deploy.md", "text": "Never use npm"}) == ({}, [])
    assert apply(extend("Use npm."))[0]["project/deploy.md"].endswith("is open\n\nUse npm.\n")


def test_a_fact_that_was_superseded_can_become_true_again():
    changed, _ = apply(extend("Deploy on Fridays."), deploy=f"{MARK}Deploy on Fridays.\n")
    assert changed == {"project/deploy.md": f"{MARK}Deploy on Fridays.\n\nDeploy on Fridays.\n"}


@pytest.mark.parametrize(
    ("kind", "allowed", "scope"), [("user", True, "global"), ("user", False, "project"), ("project", True, "project")]
)
def test_only_personal_facts_go_global_and_only_when_allowed(kind, allowed, scope):
    assert list(apply({**ADD, "scope": "global", "type": kind}, allow_global=allowed)[0]) == [f"{scope}/pnpm.md"]


LINES = st.lists(st.sampled_from(["a", "b c", "- a", "```", "", "  d."]), max_size=6).map("\n".join)


@given(LINES, st.lists(st.tuples(st.sampled_from(["add", "extend", "supersede"]), LINES, LINES), max_size=4))
def test_no_change_removes_or_reorders_a_line(body, changes):
    changes = [{"action": action, "file": "n.md", "old": old, "text": text} for action, old, text in changes]
    memory = {"project": {"n.md": Blob.of(body.encode())}, "global": {}}
    after = apply_changes(memory, changes, NOW, allow_global=False).memory["project"]["n.md"].data.decode()
    remaining = iter(after.replace(MARK, "").splitlines())
    assert all(line in remaining for line in body.splitlines())


def test_new_text_that_repeats_the_old_line_is_added_once():
    changed, dropped = apply(supersede("Never use npm.", "Never use npm.\nUse pnpm."))
    assert f"\n{MARK}Never use npm.\nNever use npm.\nUse pnpm.\n- Port" in changed["project/deploy.md"] and not dropped
