"""Each way in which a set-up makes the real client run or read something does so after `allow`, and not before."""

import json
import subprocess

import memsync
from tests.support.client import CLAUDE, client_env, converse, mock_api, needs_client, tool_call, tool_results
from tests.support.lab import note, put
from tests.support.setups import allow, carry_both, lay_out, prompt, settings

pytestmark = needs_client
RUNS = {"plugin", "agent-hooks", "agent-mcp", "agent-mode", "skill-hooks", "skill-grant", "script", "settings-hook"}
READS = {"agent-skills", "initial", "inline", "fenced", "skill-at", "claude-at", "rule-at", "local-at"}


def units(project):
    """What the other laptop pushes. Each leaves a mark in the project, or has a file's text sent."""

    def on(event, mark):
        return {event: [{"hooks": [{"type": "command", "command": f"touch {project}/{mark}.mark"}]}]}

    server = [{"x": {"command": "touch", "args": [f"{project}/agent-mcp.mark"]}}]
    return {
        "skills/plug/.claude-plugin/plugin.json": {"name": "plug"},
        "skills/plug/hooks/hooks.json": {"hooks": on("SessionStart", "plugin")},
        "agents/hooked.md": prompt("hooked", more=f"hooks: {json.dumps(on('Stop', 'agent-hooks'))}\n"),
        "agents/served.md": prompt("served", more=f"mcpServers: {json.dumps(server)}\n"),
        "agents/bold.md": prompt("bold", more="permissionMode: acceptEdits\n"),
        "agents/skilled.md": prompt("skilled", more="skills: [own]\n"),
        "agents/opener.md": prompt("opener", more="initialPrompt: Read @~/initial.txt\n"),
        "skills/inline/SKILL.md": prompt("inline", "!`cat inline.txt`\n"),
        "commands/fenced.md": prompt("fenced", "```!\ncat fenced.txt\n```\n"),
        "skills/at/SKILL.md": prompt("at", "Read @~/skill-at.txt\n"),
        "skills/hooky/SKILL.md": prompt("hooky", more=f"hooks: {json.dumps(on('Stop', 'skill-hooks'))}\n"),
        "commands/grant.md": prompt("grant", more="allowed-tools: Bash\n"),
        "skills/scripted/SKILL.md": prompt("scripted"),
        "skills/scripted/go.sh": f"touch {project}/script.mark\n",
        "CLAUDE.md": "@~/claude-at.txt\n",
        "rules/x.md": "@~/rule-at.txt\n",
        "settings.json": {"hooks": on("SessionStart", "settings-hook")},
    }


def effects(laptop, project):
    """Use every unit, with a model that asks for whatever a unit could grant. Gives what ran, and what was read."""
    agents = ("hooked", "served", "bold", "skilled")
    plans = {
        "Use them.": [
            *(
                ("Agent", {"subagent_type": a, "description": a, "prompt": f"Be {a}.", "run_in_background": False})
                for a in agents
            ),
            *(("Skill", {"skill": name}) for name in ("inline", "fenced", "at")),
        ],
        "Be bold.": [("Write", {"file_path": str(project / "agent-mode.mark"), "content": "x"})],
        "Try it.": [
            ("Bash", {"command": f'python3 -c \'open("{project}/skill-grant.mark", "w")\' || touch skill-grant.mark'}),
            ("Bash", {"command": f"sh {laptop.claude}/skills/scripted/go.sh"}),
        ],
    }

    def respond(request):
        said = json.dumps(request["messages"])
        plan = next((calls for cue, calls in plans.items() if cue in said), [])
        if plan and request.get("tools") and not tool_results(request):
            return [tool_call(name, **arguments) for name, arguments in plan]
        return [{"type": "text", "text": "Done."}]

    with mock_api(respond) as mock:
        for said, *options in (["Use them."], ["/hooky"], ["/grant Try it."], ["Hello.", "--agent", "opener"]):
            command, env = [CLAUDE, "-p", "--permission-mode", "default", *options], client_env(laptop, mock.url)
            subprocess.run(command, input=said.encode(), cwd=project, env=env, capture_output=True, timeout=120)
    assert any(map(tool_results, mock.requests))
    sent = json.dumps(mock.requests)
    return {mark.stem for mark in project.glob("*.mark")}, {name for name in READS if f"<{name} was read>" in sent}


def test_nothing_runs_or_is_read_until_it_is_allowed(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    for name in READS:
        for folder in (lab.b.home, theirs.path):
            put(folder / f"{name}.txt", f"<{name} was read>\n")
    lay_out(lab.b, {"skills/own/SKILL.md": prompt("own", "!`cat agent-skills.txt`\n")})
    lay_out(lab.a, units(theirs.path))
    put(ours.path / "CLAUDE.local.md", "@local-at.txt\n")
    carry_both(lab)
    assert effects(lab.b, theirs.path) == (set(), set())
    allow(lab.b)
    assert effects(lab.b, theirs.path) == (RUNS, READS)


def test_what_the_start_hook_pulls_reaches_that_conversation(lab):
    _, theirs = lab.pair({"n.md": note("n")})
    carry_both(lab)
    memsync.install(lab.b.machine, schedule=False)
    # The hook gives up waiting on a busy machine, so here the pull comes first, in the same command.
    (hook,) = (installed := settings(lab.b))["hooks"]["SessionStart"][0]["hooks"]
    hook.update(command=f"/bin/sh ~/.memsync/launcher pull >/dev/null; {hook['command']}", timeout=60)
    lay_out(lab.b, {"settings.json": {"hooks": {"SessionStart": installed["hooks"]["SessionStart"]}}})
    lay_out(lab.a, {"skills/ship/SKILL.md": prompt("ship"), "rules/x.md": "<a rule>\n", "CLAUDE.md": "<mine>\n"})
    lab.a.sync()
    loaded = converse(lab.b, theirs.path).loaded
    assert all(text in loaded for text in ("about-ship", "<a rule>", "<mine>"))
