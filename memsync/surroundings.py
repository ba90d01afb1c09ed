"""A `Machine`, for the code that a skipped round runs.

Importing `dataclasses` takes as long as starting Python does. So that code does without it, and therefore without
`memsync.config` and `memsync.reports`.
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
