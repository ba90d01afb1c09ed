"""A `Machine`, for the code that runs before the remote is called.

ssh takes most of a quiet round's time and can start only after that code has loaded. Importing `dataclasses` takes as
long as starting Python does, so that code does without it: without `memsync.config` and `memsync.reports` too.
"""

import os
from collections.abc import Callable, Mapping

StrPath = str | os.PathLike[str]


class Surroundings:
    """The fields of a `Machine`, which says what they mean. Every `Machine` is one of these."""

    home: StrPath
    name: str
    memsync_home: StrPath | None
    claude_dir: StrPath | None
    environ: Mapping[str, str]
    interactive: bool
    unattended: bool
    clock: Callable[[], float]
    store: str | None
