"""One line on a terminal that says how far a slow command has come. It leaves no trace."""

import sys
import threading

from memsync.progress import OVER

_PATIENCE, _REFRESH = 0.7, 0.1  # Seconds.
# In these ssh or git may ask a question, which must not be drawn over. So they are drawn at once, and only once.
_CONTACTS = ("Fetching", "Sending")


class ProgressLine:
    """A `Progress`. It draws from a thread, so that a report costs little and one long step is still named."""

    def __init__(self) -> None:
        self._latest, self._drawn, self._lock = (OVER, 0, 0), "", threading.Lock()
        self._ended: threading.Event | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._latest = stage, done, total
        if stage == OVER or stage in _CONTACTS:
            with self._lock:
                self._draw(stage and f"{stage}...")
        if stage == OVER and self._ended:
            self._ended.set()
            self._ended = None
        elif stage != OVER and not self._ended:
            self._ended = threading.Event()
            threading.Thread(target=self._follow, args=[self._ended], daemon=True).start()

    def clear(self) -> None:
        """Make way for other output."""
        self(OVER, 0, 0)

    def _follow(self, ended: threading.Event) -> None:
        ended.wait(_PATIENCE)
        while not ended.wait(_REFRESH):
            with self._lock:
                stage, done, total = self._latest
                if stage != OVER and stage not in _CONTACTS:
                    self._draw(f"{stage}: {done:,} of {total:,}" if total > 1 else f"{stage}...")

    def _draw(self, text: str) -> None:
        """The cursor is left at the start, so that a question replaces the line."""
        if text != self._drawn:
            sys.stderr.write(f"{text:{len(self._drawn)}}\r")
            sys.stderr.flush()
            self._drawn = text


LINE = ProgressLine()
