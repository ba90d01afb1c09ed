"""Unified diffs as text."""

from memsync.cli.output import say

_STYLES = {"+": "good", "-": "bad", "@": "dim"}


def show_patch(patch: str, indent: str = "") -> None:
    """Print a patch, in colour on a terminal."""
    for line in patch.removesuffix("\n").split("\n"):
        say(f"{indent}{line}", _STYLES.get(line[:1]))
