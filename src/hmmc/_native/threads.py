"""Runs a call's tasks on threads that live only as long as the call, so `fork` is safe."""

import _thread
import contextlib
import operator
import os
from collections.abc import Callable


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_threads(threads: int) -> int:
    try:
        count = operator.index(threads)
    except TypeError:
        raise TypeError(f"threads must be a whole number or None, not {threads!r}") from None
    if count < 1:
        raise ValueError(f"threads must be at least 1, not {count}")
    return count


def run_on_threads(
    work: Callable[[int], None],
    stop: Callable[[BaseException], None],
    max_workers: int,
    threads: int | None,
) -> None:
    """Calls `work(worker)` on each thread. An exception goes to `stop`, which withdraws the tasks.

    Tasks use the caller's memory, so none is running when this returns, whatever interrupts it.
    """
    locks = [_thread.allocate_lock() for _ in range(min(max_workers, threads or usable_cores()))]

    over = False

    def assist(worker: int) -> None:
        with locks[worker]:
            if not over:  # A thread may start so late that the call has ended.
                work(worker)

    try:
        with contextlib.suppress(RuntimeError):  # No more threads to be had: use those we have.
            for worker in range(1, len(locks)):
                _thread.start_new_thread(assist, (worker,))
        work(0)
    except BaseException as error:
        stop(error)
    over = True
    while locks:
        try:
            for lock in locks:
                with lock:
                    pass
            return
        except BaseException as error:
            stop(error)
