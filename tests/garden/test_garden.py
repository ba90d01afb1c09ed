"""Whole runs of the garden, with a scripted `claude`."""

import json
import os
import shutil
import sys
import time

import pytest

import memsync
from memsync import run_garden
from memsync.claude import headless
from memsync.commands.history.undo import undo
from memsync.device.trouble import DAY
from memsync.garden import state as garden_state
from tests.support.handoffs import add, said
from tests.support.lab import FAILED, PARTIAL, REPOSITORY, TOKEN, files, git, kinds, note, posix_only, put

pytestmark = posix_only  # The scripted `claude` starts with "#!".

SCRIPT = """
import json, os, sys
here, prompt = os.path.dirname(sys.argv[0]), sys.stdin.buffer.read().decode()
with open(here + "/calls", "a") as log:
    print(json.dumps({"argv": sys.argv, "prompt": prompt, "cwd": os.getcwd(), "env": dict(os.environ)}), file=log)
with open(here + "/rules") as rules:
    reply = next(reply for word, reply in json.load(rules) if word in prompt)
exec(reply.pop("meanwhile", ""))
print(json.dumps(reply))
"""
ADD = {"action": "add", "file": "pnpm.md", "type": "feedback", "description": "use pnpm", "text": "Use pnpm."}
MONDAYS = {"action": "supersede", "file": "deploy.md", "old": "Deploy on Fridays.", "text": "Deploy on Mondays."}


class Model:
    """Gives the newest reply whose word is in the prompt."""

    def __init__(self, laptop):
        self.folder, self.rules = laptop.bin, []
        put(laptop.bin / "claude", f"#!{sys.executable} -IS\n{SCRIPT}").chmod(0o755)
        self.answers()

    def replies(self, word, **reply):
        self.rules.insert(0, (word, {"subtype": "success", "total_cost_usd": 0.01, **reply}))
        put(self.folder / "rules", json.dumps(self.rules))

    def answers(self, *changes, to="", **more):
        self.replies(to, is_error=False, structured_output={"changes": changes}, **more)

    def fails(self, status, to=""):
        self.replies(to, is_error=True, api_error_status=status, result=f"API Error: {status}", total_cost_usd=0)

    def calls(self):
        """The calls since this was last asked."""
        lines = (self.folder / "calls").read_text().splitlines() if (self.folder / "calls").exists() else []
        (self.folder / "calls").unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def heard(self):
        return "\n".join(call["prompt"] for call in self.calls())


@pytest.fixture
def model(lab):
    return Model(lab.a)


@pytest.fixture
def app(lab):
    project = lab.a.project("code/app", {"deploy.md": note("deploy", "Deploy on Fridays.\n")})
    lab.a.migrate()
    return project


def configure(laptop, **settings):
    path = laptop.root / "config.toml"
    kept = [line for line in path.read_text().splitlines() if line.partition(" ")[0] not in settings]
    put(path, "\n".join([*kept, *(f"{name} = {json.dumps(value)}" for name, value in settings.items())]) + "\n")


def carry_on(path, words, **more):
    with path.open("a") as file:
        print(json.dumps({"type": "user", "message": {"content": words}, **more}), file=file)
    os.utime(path, (time.time() - 1800,) * 2)


def memsync_command(*arguments):
    """Python that runs memsync, in the scripted `claude`, and keeps its exit code."""
    command = [sys.executable, "-m", "memsync", *map(str, arguments)]
    run = f"subprocess.run({command}, env={{**os.environ, 'PYTHONPATH': {str(REPOSITORY)!r}}}, capture_output=True)"
    return f"import subprocess; print({run}.returncode, file=open(here + '/codes', 'a'), flush=True)\n"


def test_a_run_is_one_commit_that_is_synced_and_can_be_undone(lab, model):
    ours, theirs = lab.pair({"deploy.md": note("deploy", "Deploy on Fridays.\n")})
    plain = lab.a.project("notes", checkout=False)  # It has no memory, so no round has adopted it.
    before = ours.files()
    ours.transcript("Mondays from now on.")
    plain.transcript("We use pnpm.")
    model.answers(MONDAYS, to="Mondays from now on.")
    model.answers(ADD, to="We use pnpm.")
    report = run_garden(lab.a.machine)
    assert report.complete and report.cost_usd == 0.02 and len(report.changes) == 2
    assert plain.memory != plain.native and "(pnpm.md) — use pnpm" in plain.read("MEMORY.md")
    lab.b.sync()
    assert "] Deploy on Fridays.\nDeploy on Mondays.\n" in theirs.read("deploy.md")
    undo(lab.a.machine)
    assert ours.files() == before and not plain.notes()
    assert run_garden(lab.a.machine).calls == ()


def test_a_resumed_or_forked_conversation_gives_only_its_new_part(lab, app, model):
    path = app.transcript("first-part")
    carry_on(path, "second-part", uuid="u2")
    app.transcript("in-progress", age=60)
    run_garden(lab.a.machine)
    assert "in-progress" not in model.heard()
    carry_on(path, "third-part")
    fork = app.transcript("forked")
    carry_on(fork, "second-part", uuid="u2")
    run_garden(lab.a.machine)
    heard = model.heard()
    assert "third-part" in heard and "forked" in heard and "first-part" not in heard and "second-part" not in heard
    os.replace(app.transcript("rewritten", "and", "longer", "than", "before"), path)
    run_garden(lab.a.machine)
    assert "rewritten" in model.heard()


def test_each_conversation_goes_to_its_own_project(lab, app, model):
    git(app.path, "commit", "--allow-empty", "-m", "start")
    git(app.path, "worktree", "add", lab.a.home / "elsewhere")
    inside = ["code/app/src", "elsewhere", "code/app/removed", "code/app/.claude/worktrees/removed"]
    for relative in (*inside, "code/app-gone", ".memsync/cache/garden"):
        lab.a.project(relative, used=False, checkout=False).transcript(f"<{relative}>")
    for relative in (*inside[2:], "code/app-gone"):
        (lab.a.home / relative).rmdir()
    lab.a.project("code/app/nested").transcript("<nested>")
    assert sorted(call.project for call in run_garden(lab.a.machine).calls) == ["~/code/app", "~/code/app/nested"]
    (heard,) = [call["prompt"] for call in model.calls() if "Fridays" in call["prompt"]]
    assert all(f"<{relative}>" in heard for relative in inside)
    assert "<nested>" not in heard and "app-gone" not in heard and ".memsync" not in heard


def test_nothing_said_in_an_ignored_directory_is_sent(lab, app, model):
    # The last two share one folder of transcripts.
    for relative in ("work/client", "code/app/private", "code/app-x"):
        lab.a.project(relative, checkout=False).transcript("confidential")
    lab.a.project("code/app/x", checkout=False).transcript("shared-folder")
    carry_on(app.transcript(f"public {TOKEN}"), "confidential", cwd=str(lab.a.home / "work/client"))
    configure(lab.a, ignore=["~/work", "~/code/app/private", "~/code/app-x"])
    run_garden(lab.a.machine)
    heard = model.heard()
    assert "public [secret]" in heard and "shared-folder" in heard and "confidential" not in heard


def test_a_fork_does_not_bring_out_what_was_said_in_an_ignored_directory(lab, app, model):
    def environment(project):
        return {"type": "attachment", "attachment": {"snapshot": {"workingDirectory": str(project.path)}}}

    turns = (said("confidential"), environment(lab.a.project("work/client")), said("confidential too"))
    records = [{**record, "cwd": str(app.path)} for record in (*turns, environment(app), said("public"))]
    add(fork := app.transcript("confidential"), *records)
    os.utime(fork, (time.time() - 3600,) * 2)
    configure(lab.a, ignore=["~/work"])
    run_garden(lab.a.machine)
    heard = model.heard()
    assert "public" in heard and "confidential" not in heard


def test_the_look_back_counts_from_the_last_conversation_and_then_stays(lab, app, model):
    for days in (40, 45, 60):
        app.transcript(f"{days}-days-old", age=days * DAY)
    model.fails(429)
    assert [notice.kind for notice in run_garden(lab.a.machine).notices] == ["look-back"]
    model.calls()
    app.transcript("today")
    model.answers()
    run_garden(lab.a.machine)
    heard = model.heard()
    assert heard.index("45-days-old") < heard.index("40-days-old") < heard.index("today") and "60-days" not in heard
    configure(lab.a, garden_look_back_days=30)
    run_garden(lab.a.machine)
    assert "60-days-old" in model.heard()


def test_work_beyond_one_call_waits_and_is_all_seen_once(lab, app, model):
    for conversation in range(3):
        app.transcript(*(f"<{conversation}.{turn}> " + "word " * 2000 for turn in range(12)))
    reports = [run_garden(lab.a.machine) for _ in range(4)]
    assert [(len(report.calls), len(report.waiting)) for report in reports] == [(1, 1), (1, 1), (1, 0), (0, 0)]
    heard = model.heard()
    assert {heard.count(f"<{conversation}.{turn}>") for conversation in range(3) for turn in range(12)} == {1}


@pytest.mark.parametrize("limit", [{"garden_max_calls": 2}, {"garden_budget_usd": 0.025}])
def test_a_run_stops_at_its_limit_and_the_next_serves_who_waited(lab, model, limit):
    projects = [lab.a.project(f"code/p{number}") for number in range(3)]
    lab.a.migrate()
    configure(lab.a, garden_model="sonnet", **limit)
    for project in projects:
        project.transcript()
    first = run_garden(lab.a.machine)
    assert first.complete and len(first.calls) == 2 and len(first.waiting) == 1
    options = [dict(zip(call["argv"], call["argv"][1:], strict=False)) for call in model.calls()]
    budget = limit.get("garden_budget_usd", 0.5)
    assert [float(each["--max-budget-usd"]) for each in options] == pytest.approx([budget, budget - 0.01])
    assert options[0]["--model"] == "sonnet"
    for project in projects:
        project.transcript()
    assert run_garden(lab.a.machine).calls[0].project == first.waiting[0]


def test_an_outage_loses_nothing_and_holds_back_only_its_project(lab, app, model):
    for number in range(3):
        app.transcript(f"refused-{number}")
    lab.a.project("code/other").transcript("fine")
    model.fails(429, to="refused")
    for _ in range(8):
        assert kinds(run_garden(lab.a.machine)) == ["call"]
    assert model.heard().count('"fine"') == 1
    model.answers()
    assert run_garden(lab.a.machine).complete
    heard = model.heard()
    assert [heard.count(f"refused-{number}") for number in range(3)] == [1, 1, 1]


def test_a_transcript_that_always_fails_is_set_apart_and_then_rests(lab, app, model):
    for number, words in enumerate(["good-0", "poison", "good-1", "good-2"]):
        app.transcript(words, age=9000 - number)
    model.fails(400, to="poison")
    answered = [
        path for _ in range(4) for call in run_garden(lab.a.machine).calls if call.answered for path in call.transcripts
    ]
    assert len(set(answered)) == len(answered) == 3
    reports = [run_garden(lab.a.machine) for _ in range(3)]
    assert reports[-1].complete and not reports[-1].calls and reports[-1].notices[0].kind == "resting"
    lab.a.skew = 8 * DAY
    model.answers(ADD, to="poison")
    assert run_garden(lab.a.machine).changes


def test_a_call_that_hangs_is_ended(lab, app, model, monkeypatch):
    monkeypatch.setattr(headless, "TIMEOUT_SECONDS", 0.2)
    app.transcript()
    model.answers(ADD, meanwhile="import time; time.sleep(60)")
    assert "no answer in" in run_garden(lab.a.machine).problems[0].cause


def test_being_logged_out_or_without_claude_stops_the_run_with_the_remedy(lab, app, model):
    app.transcript()
    lab.a.project("code/other").transcript()
    model.fails(401)
    assert "/login" in lab.a.run("garden", code=FAILED) and len(model.calls()) == 1
    (lab.a.bin / "claude").unlink()
    with pytest.raises(memsync.MemsyncError, match="no `claude` on the PATH"):
        run_garden(lab.a.machine)


def test_while_the_model_thinks_notes_can_sync_and_a_second_run_is_refused(lab, app, model):
    app.transcript()
    edit = f"open({str(app.memory / 'deploy.md')!r}, 'w').write('Deploy daily.\\n')\n"
    extend = {"action": "extend", "file": "deploy.md", "text": "Tell the team."}
    model.answers(MONDAYS, extend, meanwhile=edit + memsync_command("sync") + memsync_command("garden"))
    assert kinds(run_garden(lab.a.machine)) == ["dropped"] and len(model.calls()) == 1
    assert (lab.a.bin / "codes").read_text().split() == ["0", str(PARTIAL)]
    assert app.read("deploy.md") == "Deploy daily.\n\nTell the team.\n"


def test_an_ignore_during_a_run_is_obeyed(lab, app, model):
    app.transcript(age=2000)
    lab.a.project("code/other").transcript("confidential")
    model.answers(ADD, meanwhile=memsync_command("ignore", lab.a.home / "code"))
    assert not run_garden(lab.a.machine).changes
    assert "confidential" not in model.heard() and "pnpm.md" not in app.notes()


@pytest.mark.parametrize("committed", [False, True])
def test_a_run_that_dies_is_finished_without_paying_again(lab, app, model, monkeypatch, committed):
    app.transcript()
    model.answers(ADD, MONDAYS)
    close = garden_state.GardenState.close_answers

    def die(*arguments):
        if arguments[1] == []:
            return close(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if committed:
            patch.setattr(garden_state.GardenState, "close_answers", die)
        else:
            patch.setattr("memsync.garden.commit.publish", die)
        run_garden(lab.a.machine)
    assert ("pnpm.md" in app.notes()) == committed
    assert run_garden(lab.a.machine).complete and len(model.calls()) == 1
    assert app.read("pnpm.md").count("Use pnpm.") == app.read("deploy.md").count("Mondays") == 1


@pytest.mark.parametrize("state", ["{", '{"marks": 1, "starts": {"": "x"}, "answers": {"0": [1]}}', None])
def test_lost_watermarks_cost_a_call_and_double_nothing(lab, app, model, state):
    app.transcript()
    model.answers(ADD, MONDAYS)
    run_garden(lab.a.machine)
    after, path = app.files(), lab.a.root / "local/garden.json"
    put(path, state or path.read_text().replace('"offset": ', '"offset": 0.'))
    report = run_garden(lab.a.machine)
    assert report.complete and len(report.calls) == 1 and app.files() == after


def test_an_open_overlap_is_shown_and_settled(lab, model):
    ours, theirs = lab.pair({"port.md": note("port", "The port is 80.\n")})
    ours.write("port.md", note("port", "The port is 8080.\n"))
    theirs.write("port.md", note("port", "The port is 9000.\n"))
    lab.settle()
    assert lab.a.status().overlaps
    ours.transcript("It is 9000.")
    model.answers({"action": "supersede", "file": "port.md", "old": "The port is 8080.", "text": ""})
    run_garden(lab.a.machine)
    assert '"overlap": true, "text"' in model.heard() and not lab.a.status().overlaps


def test_a_held_note_is_not_sent_and_keeps_its_text(lab, app, model):
    app.append("deploy.md", f"held-line {TOKEN}\n")
    app.transcript()
    model.answers(MONDAYS)
    assert kinds(run_garden(lab.a.machine)) == ["secret"] and "held-line" not in model.heard()
    assert TOKEN in app.read("deploy.md") and "Mondays" in app.read("deploy.md")


def test_the_command_asks_nothing_in_a_dry_run_and_names_who_pays_first(lab, app, model):
    path = app.transcript("We use pnpm.")
    lab.a.env["ANTHROPIC_API_KEY"] = "dummy-key"
    before = files(lab.root)
    planned = lab.a.run("garden", "--dry-run")
    (call,) = json.loads(lab.a.run("garden", "--dry-run", "--json"))["calls"]
    assert path.name in planned and "kB" in planned and files(lab.root) == before
    model.answers(ADD, {**ADD, "file": "../\x1b[2Jx.md"})
    said = lab.a.run("garden", code=PARTIAL)
    assert said.startswith("* ANTHROPIC_API_KEY") and "dummy-key" not in said and "\x1b" not in said
    assert "$0.0100" in said and f"memsync diff {lab.a.head()[:10]}" in said
    assert call["size"] == len(model.heard().encode())


@pytest.mark.parametrize("setting", [{"ignore": ["~/work"]}, {"only": ["~/code"]}])
def test_a_conversation_that_moves_to_a_private_project_is_not_followed(lab, app, model, setting):
    client = lab.a.project("work/client")
    for project, tree in ((client, "theirs"), (app, "ours"), (app, "removed")):
        git(project.path, "commit", "--allow-empty", "-m", "start")
        git(project.path, "worktree", "add", lab.a.home / tree)
    configure(lab.a, **setting)
    lab.a.project("removed", used=False, checkout=False).transcript("<removed>")
    shutil.rmtree(lab.a.home / "removed")
    path = app.transcript()
    for relative in ("work/client", "work/gone", "theirs", "ours"):
        carry_on(path, f"<{relative}>", cwd=str(lab.a.home / relative))
    run_garden(lab.a.machine)
    heard = model.heard()
    assert "<ours>" in heard and "<removed>" in heard and "<work/" not in heard and "<theirs>" not in heard


def test_a_claude_that_cannot_start_is_not_the_fault_of_a_transcript(lab, app, model):
    app.transcript()
    put(lab.a.bin / "claude", "#!/usr/bin/env node\n")
    with pytest.raises(memsync.MemsyncError, match=r"cannot be started .*node"):
        run_garden(lab.a.machine)
    assert "blame" not in (lab.a.root / "local/garden.json").read_text()


@pytest.mark.parametrize(("entrypoint", "calls"), [("sdk-ts", 0), ("sdk-py", 0), ("sdk-cli", 1), ("cli", 1)])
def test_a_plugins_conversation_is_not_the_persons(lab, app, entrypoint, calls):
    app.transcript("Always deploy on Mondays.", entrypoint=entrypoint)
    assert len(run_garden(lab.a.machine, dry_run=True).calls) == calls


def test_each_config_directorys_conversations_go_through_its_own_account(lab, app, model):
    app.transcript("From now on, WALRUS.")
    lab.a.claude = lab.a.home / ".claude-work"
    lab.a.env["CLAUDE_CONFIG_DIR"] = str(lab.a.claude)
    app.transcript("From now on, ZEBRA.")
    lab.a.migrate()
    del lab.a.env["CLAUDE_CONFIG_DIR"]
    lab.a.env["ANTHROPIC_API_KEY"] = "personal"
    memsync.run_garden(lab.a.machine)
    accounts = {
        ("WALRUS" in call["prompt"], "ZEBRA" in call["prompt"]): (
            call["env"].get("CLAUDE_CONFIG_DIR"),
            call["env"].get("ANTHROPIC_API_KEY"),
        )
        for call in model.calls()
    }
    assert accounts == {(True, False): (None, "personal"), (False, True): (str(lab.a.claude), None)}
