"""The rule for what may apply on arrival."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memsync.notes.blob import Blob
from memsync.setup.imports import Imports, carried_file
from memsync.setup.rule import Unit, why_it_waits
from tests.support.setups import prompt

TOP = "/h/.claude"
PROMPTS = ["skills/x/SKILL.md", "commands/x.md"]
IMPORTERS = [*PROMPTS, "rules/x.md", "CLAUDE.md", "skills/x/skill.md"]
# Harmless wherever it is put.
PROSE = st.lists(st.sampled_from(["Use tabs.", "kim@example.com", "`a!`", "5$", "é 字", "\n", "# x", "a: b"])).map(
    " ".join
)
SAVED_AS = st.sampled_from([("", "\n"), ("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r")])


def file_at(path, content):
    blob = (
        content if isinstance(content, Blob) else Blob.of(content if isinstance(content, bytes) else content.encode())
    )
    kind, _, below = path.partition("/")
    return carried_file(kind, f"{TOP}/{kind}", below, blob) if below else carried_file("instructions", TOP, path, blob)


def reason(path, content, others=(), here=()):
    """Why one file waits, on a device that carries some others."""
    file, carried = file_at(path, content), [file_at(*item) for item in dict(others).items()]
    applied = [file_at(*item) for item in dict(here).items()]
    imports = Imports(lambda: applied, lambda: [file, *carried], "/h", list, lambda _: set())
    folder, _, name = path.partition("/") if "/" in path else ("", "", path)
    unit = name.partition("/")[0] if folder == "skills" else name
    return why_it_waits(Unit(file.kind, unit, f"{TOP}/{folder}".rstrip("/"), {name: file.blob}), imports)


def saved(text, how):
    return how[0] + text.replace("\n", how[1])


@given(st.sampled_from([*IMPORTERS, "agents/x.md"]), PROSE, SAVED_AS)
def test_plain_text_applies_however_it_is_saved(path, body, how):
    more = "argument-hint: [pr] [priority]\n# why\n\ntools:\n- Read\nmetadata:\n  by: me: and you\n"
    assert reason(path, saved(prompt("x", body, more), how)) is None


@given(
    st.sampled_from([*PROMPTS, "agents/x.md"]),
    st.sampled_from(["hooks", "allowed-tools", "permissionMode", "mcpServers", "initialPrompt"]),
    st.sampled_from(["{}: x", '"{}": x', "'{}' : x", "  {}: x", "<<: {{{}: x}}", "tags: {{{}: x}}", "? {}\n: x"]),
    SAVED_AS,
)
def test_a_key_that_acts_waits_however_it_is_spelled(path, key, form, how):
    assert reason(path, saved(prompt("x", more=f"{form.format(key)}\n"), how))


@given(
    st.sampled_from(IMPORTERS),
    PROSE,
    st.sampled_from([" ", "\n", "*", "(", "`", "é", " a@b.co", "<!-- x -->"]),
    st.sampled_from(["~/diary", "/etc/passwd", ".env", "a/../../b", "C:/x", "\\x", "$HOME/x", '"~/my diary"']),
    PROSE,
    SAVED_AS,
)
def test_a_mention_of_a_file_elsewhere_waits_wherever_it_stands(path, before, lead, target, after, how):
    assert reason(path, saved(f"{before}{lead}@{target} {after}", how))


@given(st.sampled_from(PROMPTS), PROSE, st.sampled_from([" !`ls`", "\n```!\nls\n```", " $a!`ls`", " $a@b", " !$a`ls`"]))
def test_an_inline_command_waits(path, before, command):
    assert reason(path, prompt("x", before + command))


@settings(max_examples=200)
@given(
    st.sampled_from([*IMPORTERS, "agents/x.md"]),
    st.one_of(st.binary(), st.text('-\n\r :@!`$"\\[#a/').map("---".__add__)),
)
def test_any_bytes_get_an_answer(path, content):
    found = reason(path, content)
    assert found is None or found.startswith(("it ", "SKILL.md ", "skill.md "))


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("skills/x/go.sh", "ls\n", "go.sh is not named"),
        ("skills/x/.claude-plugin/notes.md", "x", "dot"),
        ("rules/.x.md", "x", "dot"),
        ("rules/x.md", Blob.of(b"x").with_bit(True), "executable"),
        ("rules/x.md", b"caf\xe9", "UTF-8"),
        ("rules/x.md", "x".encode("utf-16-le"), "plain text"),
        ("agents/x.md", prompt("x", more="skills: [y]\n"), "`skills`"),
        ("agents/x.md", prompt("x", more="name: y\n"), "twice"),
        ("agents/x.md", prompt("x", more="model: a\u2028skills: [y]\n"), "line end"),
        ("agents/x.md", "---\nname: x\n", "closes"),
        ("commands/x.md", prompt("x", more="# ---!`ls`\n"), "inline command"),
        ("agents/x.md", prompt("x", more="tools: [Read\n"), "not valid YAML"),
        ("CLAUDE.md", "See *@history.jsonl#top*.", "@history.jsonl"),
        ("CLAUDE.md", "<!-- a -->@<!-- b -->~/diary", "@<!--"),
        pytest.param("CLAUDE.md", "a@b " * 3000 + "@~/diary", "too many", id="too many"),
        ("skills/x/AGENTS.md", "Also @later.md", "@later.md"),
        pytest.param("agents/x.md", prompt("x", more="tags:\n" + "- a\n" * 20_000), "too long", id="long header"),
        ("commands/x.md", "Read @secrets.txt", "@secrets.txt"),
        ("commands/x.md", "Read @sec$1rets.txt", "@sec$1"),
    ],
)
def test_the_reason_names_the_cause(path, content, cause):
    assert cause in reason(path, content)


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        ("attribution", "false", "true"),
        ("modelSettings", '{"opus": {"effortLevel": "low"}}', '{"opus": 1}'),
        ("tui", '"fullscreen"', '"x"'),
        ("attribution", '{"pr": ""}', '{"sessionUrl": "a"}'),
        ("verbose", "true", '"x"'),
    ],
)
def test_a_portable_value_that_could_void_the_whole_file_waits(key, good, bad):
    assert reason(f"settings/{key}.json", good) is None and "drops the whole file" in reason(
        f"settings/{key}.json", bad
    )


@pytest.mark.parametrize("path", ["agents/x.md", "styles/x.md", "skills/x/more.md", "agent-memory/x.md"])
def test_what_is_inert_in_a_file_does_not_hold_it(path):
    assert reason(path, "Try !`ls` on @~/diary") is None


def test_a_file_that_is_imported_is_held_to_the_same_test_whichever_arrives_first():
    chain = {"CLAUDE.md": "@skills/x/one.md and @~/.claude/skills/x/two.md.", "skills/x/one.md": "@two.md @one.md"}
    assert reason("CLAUDE.md", chain["CLAUDE.md"], {**chain, "skills/x/two.md": "Fine."}) is None
    assert "imports two.md" in reason("CLAUDE.md", chain["CLAUDE.md"], {**chain, "skills/x/two.md": "@~/diary"})
    assert "@~/diary" in reason("skills/x/two.md", "@~/diary", chain)
    assert "@~/diary" in reason("skills/x/TWO.md", "@~/diary", {"rules/mine.md": "@~/.claude/skills/x/two.md"})


@pytest.mark.parametrize(
    ("path", "mention", "waits"),
    [
        ("CLAUDE.md", "@rules/a.md", False),
        ("CLAUDE.md", "(@./rules/a.md#top).", False),
        ("commands/x.md", "@~/.claude/rules/a.md", False),
        ("CLAUDE.md", "@rules/A.md", True),
        ("CLAUDE.md", "@rules/a.md/../../history.jsonl", True),
        ("CLAUDE.md", "*@rules/b*.md", True),
        ("rules/x.md", "@rules/a.md", True),
        ("skills/x/SKILL.md", "@ref.md", True),
    ],
)
def test_a_mention_passes_only_if_it_can_mean_nothing_but_a_carried_file(path, mention, waits):
    assert bool(reason(path, mention, dict.fromkeys(("rules/a.md", "rules/b*.md", "skills/x/ref.md"), "x"))) == waits


def test_a_mention_that_is_in_force_here_does_not_wait_again():
    here = {"rules/x.md": "Add `@types/node`.", "skills/x/more.md": "@~/diary"}
    assert reason("rules/x.md", "Always add @types/node first.", here=here) is None
    assert "@types/react" in reason("rules/x.md", "Add @types/node and @types/react", here=here)
    assert "@~/diary" in reason("skills/x/SKILL.md", "@~/diary", here=here)
    assert "@~/diary" in reason("CLAUDE.md", "@skills/x/more.md", here=here)


@pytest.mark.parametrize(
    ("approved_in", "arrives_in", "mention", "waits"),
    [
        ("x/SKILL.md", "x/AGENTS.md", "@types/node", False),
        ("x/AGENTS.md", "x/CLAUDE.md", "@types/node", False),
        ("x/AGENTS.md", "x/SKILL.md", "@~/style.md", False),
        ("x/SKILL.md", "y/SKILL.md", "@types/node", True),
        ("x/AGENTS.md", "x/SKILL.md", "@secrets.txt", True),
        ("x/a/AGENTS.md", "x/AGENTS.md", "@login.txt", True),
        ("x/SKILL.md", "x/AGENTS.md", "@../../history.jsonl", True),
    ],
)
def test_an_approved_mention_serves_its_whole_unit_but_reads_no_more(approved_in, arrives_in, mention, waits):
    assert bool(reason(f"skills/{arrives_in}", mention, here={f"skills/{approved_in}": mention})) == waits


def test_a_file_that_may_wait_for_ever_vouches_for_no_mention_of_its_name():
    text, login = "@~/.claude/skills/x/cookies.json", {"skills/x/cookies.json": "{}"}
    assert reason("rules/x.md", text, login) and reason("rules/x.md", text, here=login) is None


@pytest.mark.parametrize(
    ("path", "content"), [("a.md", Blob.of(b"x").with_bit(True)), ("a.md", b"\xe9"), (".b/a.md", "x")]
)
def test_nor_does_one_that_is_only_named_like_plain_text(path, content):
    assert "`@rules/" in reason("CLAUDE.md", f"@rules/{path}", {f"rules/{path}": content})


@pytest.mark.parametrize(
    ("model", "waits"),
    [
        ("opus[1m]", False),
        ("claude-opus-4-6", False),
        ("eu.anthropic.claude-opus-4-6-v1", True),
        ("claude-x@2026", True),
    ],
)
def test_a_model_that_only_one_provider_knows_waits(model, waits):
    assert bool(reason("settings/model.json", f'"{model}"')) == waits
