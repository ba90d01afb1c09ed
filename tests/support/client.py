"""The real Claude Code client, run in a scratch home with a dummy key against a mock API on loopback."""

import json
import os
import re
import subprocess
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.lab import SYSTEM_PATH

# Only ever a copy installed for the tests, never one found on the PATH.
CLAUDE = os.environ.get("CLAUDE_BIN") and os.path.abspath(os.environ["CLAUDE_BIN"])
needs_client = pytest.mark.skipif(not CLAUDE, reason="CLAUDE_BIN does not name a copy of Claude Code")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(request):
    """All the system and message text of a request."""
    parts = [request.get("system", ""), *(message["content"] for message in request["messages"])]
    return "\n".join(block["text"] for part in parts for block in _blocks(part) if block["type"] == "text")


def memory_dir_of(request):
    """The memory folder that a request tells the model to use."""
    match = re.search(r"file-based memory(?: system)? at `([^`]+)`", text_of(request))
    return match[1].rstrip("/\\") if match else None


def tool_results(request):
    return [b for message in request["messages"] for b in _blocks(message["content"]) if b["type"] == "tool_result"]


def tool_call(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}


def _events(request, blocks):
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request.get("model")}
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            start, delta = (
                {**block, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(block["input"])},
            )
        else:
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}, "usage": usage}
    yield {"type": "message_stop"}


@dataclass
class Mock:
    url: str = ""
    requests: list = field(default_factory=list)


@contextmanager
def mock_api(respond):
    """Serve the Messages API. `respond` gives a request's content blocks, or an HTTP error status."""
    mock = Mock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            reply = 404
            if self.path.partition("?")[0] == "/v1/messages":
                mock.requests.append(request)
                reply = respond(request)
            if isinstance(reply, int):
                status, kind = reply, "application/json"
                body = json.dumps({"type": "error", "error": {"type": "api_error", "message": f"mock {reply}"}})
            else:
                status, kind = 200, "text/event-stream"
                body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(request, reply))
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mock.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()


def client_env(laptop, url):
    """The client's whole environment."""
    scratch = laptop.home.parent / "tmp"
    scratch.mkdir(exist_ok=True)
    return {
        **laptop.env,
        "PATH": f"{laptop.bin}{os.pathsep}{SYSTEM_PATH}",
        "TMPDIR": str(scratch),
        "CLAUDE_CODE_TMPDIR": str(scratch),
        "ANTHROPIC_API_KEY": "dummy-key",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "DISABLE_AUTOUPDATER": "1",
        "GIT_ALLOW_PROTOCOL": "file",
    }


@dataclass
class Conversation:
    """What the model was first shown, where it was told its memory is, and how its tool calls went."""

    loaded: str
    memory_dir: str | None
    results: list

    @property
    def saved(self):
        return bool(self.results) and not any(result.get("is_error") for result in self.results)


def converse(laptop, cwd, save=None, meanwhile=lambda: None, calls=()):
    """One `claude -p` conversation. Once `meanwhile` has run, the model makes `calls` or saves the notes in `save`.

    A relative name is in its memory folder. Whatever would prompt the user is refused.
    """

    def respond(request):
        if request.get("tools") and not tool_results(request):
            meanwhile()
            folder = memory_dir_of(request)
            if calls:
                return list(calls)
            if save:
                return [tool_call("Write", file_path=os.path.join(folder, n), content=c) for n, c in save.items()]
        return [{"type": "text", "text": "Done."}]

    with mock_api(respond) as mock:
        command = [CLAUDE, "-p", "--permission-mode", "default"]
        done = subprocess.run(
            command, input=b"Hello.", cwd=cwd, env=client_env(laptop, mock.url), capture_output=True, timeout=120
        )
    assert done.returncode == 0, done.stdout + done.stderr
    turns = [request for request in mock.requests if request.get("tools")]
    return Conversation(text_of(turns[0]), memory_dir_of(turns[0]), tool_results(turns[-1]))
