"""Timing and tables, shared by every benchmark."""

import ctypes
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits


def pin_to_one_core() -> None:
    """Gives BLAS and XLA one thread and, where the system allows, the process one core.

    Call it before importing JAX.
    """
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NPROC"):
        os.environ[name] = "1"
    threadpool_limits(1)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one call, and the seconds it took."""
    began = time.perf_counter()
    result = call()
    return result, time.perf_counter() - began


def timed_with_peak(call: Callable[[], Any]) -> tuple[Any, float, int]:
    """Like `timed`, and how many bytes the resident size rose at its peak. Needs glibc."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)  # Or the call could reuse freed memory unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = peak()
    return *timed(call), peak() - before


def best_time(call: Callable[[], Any], repeats: int = 3, budget: float = 0.05) -> float:
    """The seconds of the quickest call, out of at least `repeats` and `budget` seconds' worth."""
    deadline = time.perf_counter() + budget
    times: list[float] = []
    while len(times) < repeats or time.perf_counter() < deadline:
        times.append(timed(call)[1])
    return min(times)


def figure(value: float) -> str:
    """About three significant digits, never with an exponent: 0.31, 12.4, 70,245."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def table_row(cells: Sequence[str], widths: Sequence[int], n_labels: int = 1) -> str:
    """One Markdown row, its first `n_labels` cells to the left and the rest to the right."""
    padded = (
        cell.ljust(width) if column < n_labels else cell.rjust(width)
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )
    return f"| {' | '.join(padded)} |"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], n_labels: int = 1) -> str:
    """A Markdown table that also lines up in a terminal."""
    body = list(rows)
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * (width - 1) + ("-" if i < n_labels else ":") for i, width in enumerate(widths)]
    return "\n".join(table_row(row, widths, n_labels) for row in [header, rule, *body])
