"""What each form of input costs, over the same values in a plain array.

Many sequences are compared with one array and `lengths=`, and symbols with their indices as int64.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from timing import best_time, figure, pin_to_one_core, table

import hmmc

N_STEPS, N_SEQUENCES = 500_000, 5000
LENGTHS = np.full(N_SEQUENCES, N_STEPS // N_SEQUENCES)
CALLS: dict[str, Callable[..., Any]] = {
    "likelihood": lambda model, x, **how: model.log_likelihood(x, **how),
    "viterbi": lambda model, x, **how: model.viterbi(x, **how).states,
    "posterior": lambda model, x, **how: model.posterior(x, **how),
    "fit": lambda model, x, **how: hmmc.fit(x, model, max_iter=3, tol=0, **how),
}


class Form(NamedTuple):
    model: hmmc.HMM
    x: Any
    how: dict[str, Any] | None = None
    has_same_answer: bool = True

    def call(self, name: str) -> Callable[[], Any]:
        return partial(CALLS[name], self.model, self.x, threads=1, **self.how or {})


Forms = Iterator[tuple[str, Form]]  # The first is the plain one.


def sampled(family: hmmc.Emissions) -> tuple[hmmc.HMM, Any]:
    n = family.n_states
    moves = 0.9 * np.eye(n) + 0.1 * np.random.default_rng(n).dirichlet(np.full(n, 2.0), n)
    model = hmmc.HMM(np.full(n, 1 / n), moves, family)
    return model, model.sample(N_STEPS, seed=0)[0]


def gaussian(n: int, dim: int, is_full: bool = False) -> tuple[hmmc.HMM, Any]:
    means = np.random.default_rng(dim).normal(0, 2 / dim**0.5, (n, dim))
    if is_full:
        return sampled(hmmc.Gaussian(means, covariances=np.tile(np.eye(dim) + 0.3, (n, 1, 1))))
    model, x = sampled(hmmc.Gaussian(means, np.ones((n, dim))))
    return model, x[:, 0] if dim == 1 else x


def with_gaps(model: hmmc.HMM, x: Any) -> Form:
    gaps = np.random.default_rng(0).random(x.shape) < 0.1
    return Form(model, np.where(gaps, np.nan, x), has_same_answer=False)


def one_feature(n: int) -> Forms:
    model, x = gaussian(n, 1)
    gapped = with_gaps(model, x)
    yield "One feature", Form(model, x)
    yield "float32", Form(model, x.astype(np.float32))
    yield "10% missing", gapped
    yield "10% masked", gapped._replace(x=np.ma.masked_invalid(gapped.x))
    yield "pandas Series", Form(model, pd.Series(x))
    yield "pandas Float64, 10% NA", gapped._replace(x=pd.Series(gapped.x, dtype="Float64"))
    yield "polars Series", Form(model, pl.Series(x))
    yield "polars, 10% null", gapped._replace(x=pl.Series(gapped.x, nan_to_null=True))
    yield "list of floats", Form(model, x.tolist())
    yield "list, 10% None", gapped._replace(x=[v if v == v else None for v in gapped.x.tolist()])


def three_features(n: int) -> Forms:
    model, x = gaussian(n, 3)
    yield "Three features", Form(model, x)
    yield "float32", Form(model, x.astype(np.float32))
    yield "Fortran order", Form(model, np.asfortranarray(x))
    yield "columns of a wider array", Form(model, np.hstack([x, x[:, :1]])[:, :3])
    yield "10% missing", with_gaps(model, x)
    yield "pandas DataFrame", Form(model, pd.DataFrame(x))
    yield "pandas, mixed types", Form(model, pd.DataFrame(x).astype({1: np.float32}))
    yield "polars DataFrame", Form(model, pl.DataFrame(x))
    yield "list of rows", Form(model, x.tolist())


def full_covariance(n: int, dim: int) -> Forms:
    model, x = gaussian(n, dim, is_full=True)
    yield f"Full covariance, {dim} features", Form(model, x)
    yield "10% missing", with_gaps(model, x)


def many_sequences(n: int) -> Forms:
    model, x = gaussian(n, 3)
    ids = np.repeat(np.arange(N_SEQUENCES), LENGTHS)
    frame = pd.DataFrame(x, columns=list("xyz"))
    names = pd.Series(ids).map("unit {}".format)
    by_time = np.arange(N_STEPS).reshape(N_SEQUENCES, -1).T.ravel()
    shuffled = np.random.default_rng(0).permutation(ids)
    at_random = np.empty_like(x)
    at_random[np.argsort(shuffled, kind="stable")] = x
    yield "5,000 sequences, three features", Form(model, x, {"lengths": LENGTHS})
    yield "list of arrays", Form(model, [part.copy() for part in np.split(x, N_SEQUENCES)])
    yield "list of DataFrames", Form(model, list(map(pd.DataFrame, np.split(x, N_SEQUENCES))))
    yield "`groups=`, sorted", Form(model, x, {"groups": ids})
    yield "`groups=`, taking turns", Form(model, x[by_time], {"groups": ids[by_time]})
    yield "`groups=`, in random order", Form(model, at_random, {"groups": shuffled})
    for kind, column in {"integers": ids, "text": names}.items():
        both = frame.assign(id=column)
        yield f"pandas, grouped by {kind}", Form(model, both, {"groups": "id"})
        yield f"polars, grouped by {kind}", Form(model, pl.from_pandas(both), {"groups": "id"})


def symbols(n: int, names: Any) -> tuple[Form, hmmc.HMM, Any]:
    model, codes = sampled(
        hmmc.Categorical(np.random.default_rng(0).dirichlet([1] * len(names), n))
    )
    named = model.replace(emissions=model.emissions.replace(symbols=names))
    return Form(model, codes), named, np.array(list(names), object)[codes]


def dna(n: int) -> Forms:
    plain, model, letters = symbols(n, "ACGT")
    yield "DNA", plain
    yield "`str`", Form(model, "".join(letters))
    yield "`bytes`", Form(model, "".join(letters).encode())
    yield "array of letters", Form(model, letters.astype("U1"))
    yield "list of letters", Form(model, letters.tolist())
    yield "list of indices", plain._replace(x=plain.x.tolist())
    yield "pandas category", Form(model, pd.Series(letters, dtype="category"))
    yield "pandas text", Form(model, pd.Series(letters, dtype="str"))
    yield "polars Enum", Form(model, pl.Series(letters.tolist(), dtype=pl.Enum(list("ACGT"))))
    yield "polars text", Form(model, pl.Series(letters.tolist()))
    numbered = symbols(n, [10, 20, 30, 40])
    yield "integers as symbols", Form(numbered[1], numbered[2].astype(np.int64))


def words(n: int) -> Forms:
    plain, model, tokens = symbols(n, [f"word{k}" for k in range(5000)])
    yield "5,000 words, 5,000 sequences", plain._replace(how={"lengths": LENGTHS})
    yield "lists of tokens", Form(model, tokens.reshape(N_SEQUENCES, -1).tolist())
    lines = map(" ".join, tokens.reshape(N_SEQUENCES, -1))
    yield "lists from `str.split`", Form(model, [line.split() for line in lines])
    how = {"lengths": LENGTHS}
    yield "array of text", Form(model, tokens.astype(str), how)
    yield "pandas category", Form(model, pd.Series(tokens, dtype="category"), how)
    yield "pandas text", Form(model, pd.Series(tokens, dtype="str"), how)


def short(n: int) -> Forms:
    model, x = gaussian(n, 3)
    yield "20 steps, three features", Form(model, x[:20])
    yield "list of rows", Form(model, x[:20].tolist())
    yield "pandas DataFrame", Form(model, pd.DataFrame(x[:20]))
    yield "polars DataFrame", Form(model, pl.DataFrame(x[:20]))


SECTIONS = {
    "one": one_feature,
    "three": three_features,
    "full3": partial(full_covariance, dim=3),
    "full8": partial(full_covariance, dim=8),
    "many": many_sequences,
    "dna": dna,
    "words": words,
    "short": short,
}


def column(forms: Forms, calls: list[str]) -> Iterator[tuple[str, str]]:
    """Nanoseconds a step for the plain form, and then each other form's ratio to it."""
    title, plain = next(forms)
    answer = np.sum(plain.call("likelihood")())
    usual = [best_time(plain.call(name), 5) for name in calls]
    yield f"**{title}** (ns)", " / ".join(figure(1e9 * time / len(plain.x)) for time in usual)
    for title, form in forms:
        if form.has_same_answer:
            np.testing.assert_allclose(np.sum(form.call("likelihood")()), answer, rtol=1e-7)
        yield title, " / ".join(f"{ratio(form.call(name), plain.call(name)):.1f}" for name in calls)


def ratio(call: Callable[[], Any], plain: Callable[[], Any]) -> float:
    return best_time(call, 4, budget=0.02) / best_time(plain, budget=0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--states", nargs="+", type=int, default=[2, 8])
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS)[:3])
    chosen, rows = parser.parse_args(), []
    pin_to_one_core()
    for name in chosen.only:
        columns = [dict(column(SECTIONS[name](n), chosen.calls)) for n in chosen.states]
        rows += [[title, *(cells[title] for cells in columns)] for title in columns[0]]
    print(table([" / ".join(chosen.calls), *(f"N = {n}" for n in chosen.states)], rows))


if __name__ == "__main__":
    main()
