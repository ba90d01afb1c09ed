"""`cache/log`: what each round did."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from memsync.layout import Layout

MAX_LOG_BYTES = 256 * 1024
_MAX_LOG_LINES, _MAX_LOG_WIDTH = 20, 500


def log(layout: Layout, now: float, lines: Iterable[str]) -> None:
    """Add to `cache/log`. A full one replaces `log.1`, so the two never outgrow twice the limit."""
    path, stamp = os.path.join(layout.cache, "log"), time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
    kept = [line[:_MAX_LOG_WIDTH] for line in lines][:_MAX_LOG_LINES]
    data = "".join(f"{stamp} {line if line.isprintable() else ascii(line)}\n" for line in kept).encode()
    with suppress(OSError):
        os.makedirs(layout.cache, exist_ok=True)
        if os.path.exists(path) and os.path.getsize(path) + len(data) > MAX_LOG_BYTES:
            os.replace(path, f"{path}.1")
        with open(path, "ab") as file:
            file.write(data)
