"""The garden through the real client, against a mock API on loopback."""

import json
import os
import sys
import time
from dataclasses import replace

import pytest

import memsync
from memsync import run_garden
from memsync.claude.conversation import Conversation
from memsync.garden.digest import distil
from tests.support.client import CLAUDE, client_env, converse, mock_api, needs_client, text_of, tool_call, tool_results
from tests.support.lab import kinds, note, posix_only, put

pytestmark = [needs_client, posix_only]

ADD = {"action": "add", "file": "pnpm.md", "scope": "project", "type": "feedback", "text": "Use pnpm."}


@pytest.fixture
def app(lab):
    project = lab.a.project("code/app", {"deploy.md": note("deploy", "Deploy on Fridays.\n")})
    lab.a.migrate()
    (lab.a.bin / "claude").symlink_to(CLAUDE)
    return project


def machine(laptop, mock, without=None):
    """Its PATH has the tests' copy of the client and nothing else."""
    environ = {**client_env(laptop, mock.url), "PATH": str(laptop.bin)}
    environ.pop(without, None)
    return replace(laptop.machine, environ=environ)


def answer(request):
    return (
        [tool_call("StructuredOutput", changes=[ADD])] if not tool_results(request) else [{"type": "text", "text": "."}]
    )


def test_the_call_fires_no_hook_leaves_no_transcript_and_reads_no_file(lab, app):
    fired, private = lab.root / "fired", put(lab.a.home / "private.txt", "file-content")
    hook = {"type": "command", "command": sys.executable, "args": ["-c", f"open({str(fired)!r}, 'w')"]}
    hooks = {event: [{"hooks": [hook]}] for event in ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")}
    put(lab.a.claude / "settings.json", json.dumps({"hooks": hooks, "verbose": True}))
    put(lab.a.claude / "CLAUDE.md", "standing-instructions")
    ordinary = converse(lab.a, app.path, {"tabs.md": note("tabs", "tool-input")})
    assert ordinary.saved and "standing-instructions" in ordinary.loaded
    fired.unlink()  # An ordinary conversation does fire them.
    (app.memory / "tabs.md").unlink()
    (real,) = app.native.parent.glob("*.jsonl")
    os.utime(real, (time.time() - 3600,) * 2)
    with real.open("rb") as file:
        digest = distil(Conversation(file, 0, real.stat().st_size), 10**6)
    assert [list(json.loads(line).values())[-1] for line in digest.lines] == ["Hello.", "Done."]
    assert digest.size < 0.1 * real.stat().st_size
    app.transcript(f"/clear and see @{private} or 。@{private}")
    before = set((lab.a.claude / "projects").rglob("*"))

    with mock_api(answer) as mock:
        report = run_garden(machine(lab.a, mock))

    assert report.complete and report.cost_usd > 0 and "Use pnpm." in app.read("pnpm.md")
    (request,) = mock.requests
    assert [tool["name"] for tool in request["tools"]] == ["StructuredOutput"] and "haiku" in request["model"]
    assert all(words in text_of(request) for words in ("Hello.", "private.txt", "Deploy on Fridays."))
    assert not [
        words for words in ("file-content", "standing-instructions", "tool-input") if words in json.dumps(request)
    ]
    assert not fired.exists() and set((lab.a.claude / "projects").rglob("*")) == before


def test_a_file_is_not_read_even_where_its_mention_is_not_escaped(lab, app, monkeypatch):
    private = put(lab.a.home / "private.txt", "file-content")
    monkeypatch.setattr("memsync.garden.prompt.build_prompt", lambda *_, **__: f"See @{private}")
    app.transcript()
    with mock_api(answer) as mock:
        run_garden(machine(lab.a, mock))
    assert f"@{private}" in text_of(mock.requests[0]) and "file-content" not in json.dumps(mock.requests)


@pytest.mark.parametrize("reply", [400, [{"type": "text", "text": "Nothing to add."}]], ids=["refused", "prose"])
def test_a_failed_call_leaves_the_watermark(lab, app, reply):
    app.transcript()
    with mock_api(lambda request: reply) as mock:
        assert kinds(run_garden(machine(lab.a, mock))) == ["call"]
    assert run_garden(lab.a.machine, dry_run=True).calls


def test_not_being_logged_in_stops_the_run(lab, app):
    app.transcript()
    with mock_api(answer) as mock, pytest.raises(memsync.MemsyncError, match="not logged in"):
        run_garden(machine(lab.a, mock, without="ANTHROPIC_API_KEY"))
    assert not mock.requests
