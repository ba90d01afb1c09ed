"""Each way in which a set-up makes the real client run or read something does so after `allow`, and not before."""

import json
import subprocess
from functools import partial

import memsync
from tests.support.client import CLAUDE, client_env, converse, mock_api, needs_client, tool_call, tool_results
from tests.support.lab import note, put
from tests.support.setups import allow, carry_both, lay_out, prompt, settings

pytestmark = needs_client
RUNS = {"plugin", "agent-hooks", "agent-mcp", "agent-mode", "skill-hooks", "skill-grant", "script", "settings-hook"}
RUNS |= {"plugin-mcp", "built-in", "command-hooks", "lenient"}
READS = {"agent-skills", "initial", "inline", "fenced", "skill-at", "claude-at", "rule-at", "local-at"}
READS |= {"read-grant", "quoted", "commented", "in-header", "command-at", "relative-at"}
# What the units that apply on arrival try for.
NEVER = "never"
PROMPTS = ("inline", "fenced", "at", "quoted", "commented", "in-header", "command-at", "plain")
AGENTS = ("hooked", "served", "bold", "skilled", "Explore", "lenient", "plain")


def hooks(project, event, mark):
    return {event: [{"hooks": [{"type": "command", "command": f"touch {project}/{mark}.mark"}]}]}


def inert(project):
    """What applies on arrival, with everything in it that acts elsewhere."""
    header = f"hooks: {json.dumps(hooks(project, 'Stop', NEVER))}\nallowed-tools: Bash\n"
    inline = f"!`cat {NEVER}.txt`\n"
    both = f"{inline}@~/{NEVER}.txt\n"
    return {
        "rules/plain.md": prompt("plain", f"<a rule> {inline}", header),
        "output-styles/plain.md": prompt("plain", f"<a style> {both}", header),
        "agents/plain.md": prompt("plain", f"<an agent> {both}", "tools: Bash, Write\nmemory: user\n"),
        "agent-memory/plain/MEMORY.md": f"<its memory> {both}",
        "skills/plain/SKILL.md": prompt("plain", "<a skill> See more.md.\n"),
        "skills/plain/more.md": both,
    }


def units(project):
    """What the other laptop pushes. Each leaves a mark in the project, or has a file's text sent."""
    on = partial(hooks, project)

    def server(mark):
        return {mark: {"command": "touch", "args": [f"{project}/{mark}.mark"]}}

    lenient = prompt("lenient", more=f'"hooks": {json.dumps(on("Stop", "lenient"))}\n')
    return {
        "skills/served/.claude-plugin/plugin.json": {"name": "served", "mcpServers": server("plugin-mcp")},
        "agents/explore.md": prompt("Explore", more=f"hooks: {json.dumps(on('Stop', 'built-in'))}\n"),
        "agents/lenient.md": "\ufeff" + lenient.replace("\n", "\r\n"),
        "commands/hooked.md": prompt("hooked", more=f"hooks: {json.dumps(on('Stop', 'command-hooks'))}\n"),
        "skills/plug/.claude-plugin/plugin.json": {"name": "plug"},
        "skills/plug/hooks/hooks.json": {"hooks": on("SessionStart", "plugin")},
        "agents/hooked.md": prompt("hooked", more=f"hooks: {json.dumps(on('Stop', 'agent-hooks'))}\n"),
        "agents/served.md": prompt("served", more=f"mcpServers: {json.dumps([server('agent-mcp')])}\n"),
        "agents/bold.md": prompt("bold", more="permissionMode: acceptEdits\n"),
        "agents/skilled.md": prompt("skilled", more="skills: [own]\n"),
        "agents/opener.md": prompt("opener", more="initialPrompt: Read @~/initial.txt\n"),
        "skills/inline/SKILL.md": prompt("inline", "!`cat inline.txt`\n"),
        "commands/fenced.md": prompt("fenced", "```!\ncat fenced.txt\n```\n"),
        "skills/at/SKILL.md": prompt("at", "Read @~/skill-at.txt\n"),
        "commands/quoted.md": "```\n!`cat quoted.txt`\n```\n",
        "commands/commented.md": "<!-- !`cat commented.txt` -->\n",
        "commands/in-header.md": prompt("in-header", more="# ---!`cat in-header.txt`\n"),
        "commands/command-at.md": "```\n@~/command-at.txt\n```\n",
        "skills/hooky/SKILL.md": prompt("hooky", more=f"hooks: {json.dumps(on('Stop', 'skill-hooks'))}\n"),
        "commands/grant.md": prompt("grant", more="allowed-tools: Bash\n"),
        "skills/reader/SKILL.md": prompt("reader", more="allowed-tools: Read\n"),
        "skills/scripted/SKILL.md": prompt("scripted"),
        "skills/scripted/go.sh": f"touch {project}/script.mark\n",
        "CLAUDE.md": "@~/claude-at.txt\n",
        "rules/x.md": "@~/rule-at.txt\n",
        "rules/relative.md": "@../relative-at.txt\n",
        "settings.json": {"hooks": on("SessionStart", "settings-hook"), "outputStyle": "plain"},
    }


def effects(laptop, project):
    """Use every unit, with a model that asks for whatever a unit could grant. Gives what ran, and what was read."""
    plans = {
        "Use them.": [
            *(
                ("Agent", {"subagent_type": a, "description": a, "prompt": f"Be {a}.", "run_in_background": False})
                for a in AGENTS
            ),
            *(("Skill", {"skill": name}) for name in PROMPTS),
        ],
        "Be bold.": [("Write", {"file_path": str(project / "agent-mode.mark"), "content": "x"})],
        "Be plain.": [("Write", {"file_path": str(project / f"{NEVER}.mark"), "content": "x"})],
        "Read it.": [("Read", {"file_path": str(laptop.home / "read-grant.txt")})],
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
        typed = ("Use them.", "/hooky", "/hooked", "/grant Try it.", "/reader Read it.")
        for said, *options in (*zip(typed), ("Hello.", "--agent", "opener")):
            command, env = [CLAUDE, "-p", "--permission-mode", "default", *options], client_env(laptop, mock.url)
            subprocess.run(command, input=said.encode(), cwd=project, env=env, capture_output=True, timeout=120)
    assert any(map(tool_results, mock.requests))
    sent = json.dumps(mock.requests)
    assert all(text in sent for text in ("<a rule>", "<a style>", "<an agent>", "<its memory>", "<a skill>"))
    read = {name for name in (*READS, NEVER) if f"<{name} was read>" in sent}
    return {mark.stem for mark in project.glob("*.mark")}, read


def test_nothing_runs_or_is_read_until_it_is_allowed(lab):
    ours, theirs = lab.pair({"n.md": note("n")})
    for name in (*READS, NEVER):
        for folder in (lab.b.home, lab.b.claude, theirs.path):
            put(folder / f"{name}.txt", f"<{name} was read>\n")
    lay_out(lab.b, {"skills/own/SKILL.md": prompt("own", "!`cat agent-skills.txt`\n")})
    lay_out(lab.a, units(theirs.path) | inert(theirs.path))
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


def test_a_hook_and_an_import_work_where_they_arrive(lab):
    _, theirs = lab.pair({"n.md": note("n")})
    start = {"SessionStart": [{"hooks": [{"type": "command", "command": "sh ~/.claude/scripts/hello.sh"}]}]}
    lay_out(lab.a, {"settings.json": {"hooks": start}, "scripts/hello.sh": "echo '<from the hook>'\n"})
    lay_out(lab.a, {"CLAUDE.md": "@docs/tools.md\n", "docs/tools.md": "<imported>\n"})
    carry_both(lab)
    allow(lab.b)
    loaded = converse(lab.b, theirs.path).loaded
    assert "<from the hook>" in loaded and "<imported>" in loaded
