"""A progress bar that costs nothing until a fit turns out to be long."""

import sys
from time import monotonic
from typing import Any

lazy from tqdm.auto import tqdm

from hmmc.arrays import one_of

DELAY = 2.0  # Seconds before a bar that was not asked for appears.


class Progress:
    """Call it with each iteration's objective, and close it at the end."""

    def __init__(self, is_wanted: bool | None) -> None:
        one_of("progress", is_wanted, (None, True, False))
        self.is_forced = bool(is_wanted)
        self.due = monotonic() + {None: DELAY, True: 0.0, False: float("inf")}[is_wanted]
        self.n_iterations = 0
        self.bar: Any = None

    def __call__(self, objective: float) -> None:
        self.n_iterations += 1
        if self.bar is None and monotonic() >= self.due:
            self.due = float("inf")
            if self.is_forced or "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
                self.bar = tqdm(desc="fit", initial=self.n_iterations - 1, leave=self.is_forced)
        if self.bar is not None:
            self.bar.set_postfix_str(f"objective {objective:.4f}", refresh=False)
            self.bar.update()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
