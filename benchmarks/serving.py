"""A bank by id, snapshots, step scores and quantiles, on 4 states: python benchmarks/serving.py"""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import pin_to_one_core, table_row

import hmmc

N_STREAMS, BATCH = 1_000_000, 10_000


def quickest(call: Callable[[], Any], count: int = 1, repeats: int = 7) -> float:
    """Nanoseconds for each of the `count` things that the call does."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter_ns()
        call()
        times.append(time.perf_counter_ns() - began)
    return min(times) / count


def updates(bank: hmmc.FilterBank, x: Any, batches: list[Any]) -> float:
    return quickest(lambda: [bank.update(x, ids) for ids in batches], len(x) * len(batches), 3)


def figures() -> dict[str, float]:
    rng = np.random.default_rng(0)
    moves, family = rng.dirichlet(np.ones(4), 4), hmmc.Gaussian(np.arange(4), np.ones(4))
    model = hmmc.HMM(np.full(4, 0.25), moves, family)
    x, ids = model.sample(BATCH, seed=0)[0], rng.integers(2**62, size=N_STREAMS)

    tracemalloc.start()
    bank = hmmc.FilterBank(model)
    for batch in ids.reshape(-1, BATCH):
        bank.update(x, batch)
    found = {"bytes a stream, of a million": tracemalloc.get_traced_memory()[0] / N_STREAMS}
    tracemalloc.stop()

    small, named, some = hmmc.FilterBank(model), hmmc.FilterBank(model), ids[:1000].tolist()
    numbered, names = hmmc.FilterBank(model, BATCH), [f"pump-{k}" for k in range(BATCH)]
    data = bank.snapshot()
    heavy = model.replace(emissions=hmmc.StudentT(np.arange(4), np.ones(4), [3, 4.5, 8, 20]))
    one, ten = heavy.forecast(x, 1), heavy.forecast(x, 10)
    return found | {
        "ns a row, by integer id, of a million": updates(
            bank, x, list(rng.choice(ids, (30, BATCH)))
        ),
        "ns a row, by integer id, of 10,000": updates(small, x, [ids[:BATCH]] * 10),
        "ns a row, by text id, of 10,000": updates(named, x, [names] * 10),
        "ns a row, all of 10,000 numbered": updates(numbered, x, [None] * 10),
        "ns a call, one row by id": quickest(lambda: [bank.update([0.5], [k]) for k in some], 1000),
        "ns, bank[id].probs, of a million": quickest(lambda: [bank[k].probs for k in some], 1000),
        "ns, bank[id].probs, of 10,000": quickest(lambda: [small[k].probs for k in some], 1000),
        "ns a stream, snapshot": quickest(bank.snapshot, N_STREAMS, 2),
        "ns a stream, restore": quickest(
            lambda: hmmc.FilterBank.restore(model, data), N_STREAMS, 2
        ),
        "ns a step, step_log_likelihoods": quickest(lambda: model.step_log_likelihoods(x), BATCH),
        "ns, a Student t quantile, 1 step": quickest(lambda: one.quantile(0.95), repeats=50),
        "ns, a Student t quantile, 10 steps": quickest(lambda: ten.quantile(0.95), repeats=50),
    }


if __name__ == "__main__":
    pin_to_one_core()
    for name, figure in figures().items():
        print(table_row([name, f"{figure:,.1f}"], [40, 10]))
