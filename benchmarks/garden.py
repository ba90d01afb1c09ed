"""How fast transcripts are distilled, and in how much memory: `python -m benchmarks.garden [MEGABYTES]`."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator

from benchmarks.secrets import PROSE
from memsync.claude.conversation import Conversation
from memsync.garden.digest import distil
from memsync.garden.prompt import CONVERSATION_ROOM

MB = 1_000_000
CODE = 'def handle(request):\n    if request.user is None:\n        raise Denied("no user")\n    return {"ok": True}\n'


def record(kind: str, content: object, **more: object) -> bytes:
    """A record with the fields that the client gives one."""
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_creation": {"ephemeral_5m_input_tokens": 0}}
    message = {"role": kind, "content": content, **({"usage": usage, "model": "opus"} if kind == "assistant" else {})}
    ids = {name: str(uuid.uuid4()) for name in ("parentUuid", "uuid", "sessionId")}
    common = {"isSidechain": False, "timestamp": "2026-03-04T10:00:00.000Z", "cwd": "/home/kim/code/app"}
    line = json.dumps({**ids, "type": kind, "message": message, **common, **more}, separators=(",", ":"))
    return line.encode() + b"\n"


def talk() -> bytes:
    return record("user", PROSE[0]) + record("assistant", [{"type": "text", "text": " ".join(PROSE)}])


def tool_use() -> bytes:
    """One request, answered with five tool calls of different sizes."""
    records = [talk()]
    for repeats in (1, 3, 10, 30, 100):
        output = CODE * repeats
        records += [
            record("assistant", [{"type": "thinking", "thinking": PROSE[1], "signature": "bW9j" * 100}]),
            record("assistant", [{"type": "tool_use", "name": "Read", "input": {"file_path": "app.py"}}]),
            record(
                "user", [{"type": "tool_result", "content": output}], toolUseResult={"type": "text", "file": output}
            ),
        ]
    return b"".join(records)


def repeated(block: bytes, size: int) -> Iterator[bytes]:
    for _ in range(size // len(block)):
        yield block


def one_record(size: int) -> Iterator[bytes]:
    before, after = record("user", [{"type": "tool_result", "content": "…"}]).split(b"\\u2026")
    yield before
    yield from repeated(b"a line of a log\\n" * 10_000, size)
    yield after + talk()


def measure(path: str) -> None:
    """Distil a whole transcript, one call's worth at a time, as successive runs do."""
    size, sent, rest = os.path.getsize(path), 0, (0, 0)
    began = time.process_time()
    with open(path, "rb") as file:
        while rest:
            digest = distil(Conversation(file, rest[0], size), CONVERSATION_ROOM, sent_pieces=rest[1])
            sent, rest = sent + digest.size, digest.rest
    speed = size / MB / (time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
    print(f"{size / MB:.0f} MB, {speed:.0f} MB/s, {peak:.0f} MB of memory, {1 - sent / size:.1%} smaller")


def main() -> None:
    size = int(sys.argv[1] if sys.argv[1:] else 1000) * MB
    print("Targets: 50 MB/s, and under 100 MB of memory for 1 GB.")
    cases = {
        "with tool use": repeated(tool_use(), size),
        "one huge tool result": one_record(size),
        "talk only": repeated(talk(), size // 10),
    }
    for name, chunks in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "transcript.jsonl"), "wb") as file:
                file.writelines(chunks)
            print(f"{name}: ", end="", flush=True)
            # A process of its own, so that its peak memory is that of distilling.
            subprocess.run([sys.executable, "-m", "benchmarks.garden", "--measure", path], check=True)


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1:2] == ["--measure"] else main()
