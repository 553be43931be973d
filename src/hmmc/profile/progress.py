"""A progress bar that appears at a terminal or in a notebook, once a search has proved long."""

import sys
from time import monotonic
from typing import Any

lazy from tqdm.auto import tqdm

DELAY = 2.0  # seconds


class Progress:
    def __init__(self) -> None:
        self._due = monotonic() + DELAY
        self._bar: Any = None

    def show(self, profiles: range, n_sequences: int, share_done: float) -> None:
        """A library's profiles take their turns in groups, and the bar fills once for each."""
        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        if self._bar is None and is_watched and monotonic() >= self._due:
            layout = "{l_bar}{bar}| {elapsed}{postfix}"
            self._bar = tqdm(desc="search", total=1, bar_format=layout, leave=False)
        if self._bar is not None:
            self._bar.n = min(share_done, 1)
            turn = f", profiles {profiles[0] + 1:,} to {profiles.stop:,}" * (profiles.stop > 1)
            self._bar.set_postfix_str(f"{n_sequences:,} sequences{turn}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
