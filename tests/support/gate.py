"""Getting the gate to skip rounds."""

import time

import memsync


def was_skipped(laptop):
    return (laptop.root / "cache/log").read_text().endswith("nothing has changed\n")


def arm(laptop, round=memsync.sync):
    """On Windows that must wait for any mtime that was set ahead."""
    deadline = time.monotonic() + 30
    round(laptop.machine)
    while not was_skipped(laptop):
        assert time.monotonic() < deadline, "no round is ever skipped"
        round(laptop.machine)
