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
    run_task: Callable[[int, int], None],
    stop: Callable[[BaseException], None],
    n_tasks: int,
    max_workers: int,
    threads: int | None,
) -> None:
    """Calls `run_task(index, worker)` for each index. An exception goes to `stop`.

    Tasks use the caller's memory, so none is running when this returns, whatever interrupts it.
    """
    waiting = list(reversed(range(n_tasks)))

    def work(worker: int, busy: _thread.LockType) -> None:
        with busy:
            try:
                while True:
                    try:
                        index = waiting.pop()
                    except IndexError:
                        return
                    run_task(index, worker)
            except BaseException as error:
                stop(error)

    n_workers = min(n_tasks, max_workers, threads or usable_cores())
    locks = [_thread.allocate_lock() for _ in range(n_workers)]
    try:
        with contextlib.suppress(RuntimeError):  # No more threads to be had: use those we have.
            for worker in range(1, n_workers):
                _thread.start_new_thread(work, (worker, locks[worker]))
        work(0, locks[0])
    finally:
        while True:
            try:
                waiting.clear()
                for busy in locks:
                    with busy:
                        pass
                break
            except BaseException as error:
                stop(error)
