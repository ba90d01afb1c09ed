"""What the tests of handoffs share."""

import json

from memsync.store.refs import ref_names
from memsync.store.remote.interface import HANDOFFS


def said(text, **more):
    return {"type": "user", "message": {"role": "user", "content": text}, **more}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def add(transcript, *records):
    with open(transcript, "ab") as file:
        file.write(lines(*records))


def transcripts(project):
    return {path.stem: path.read_bytes() for path in project.native.parent.glob("*.jsonl")}


def shelf(remote):
    """The refs of a repository's handoffs."""
    return [name for name in ref_names(str(remote)) if name.startswith(HANDOFFS)]
