"""Exported headers and the example program, against the installed C library: `make test-c`."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cases import assert_close
from kinds import IN_PYTHON, KINDS
from saved_models import ODD_TEXT, models

import hmmc

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "c" / "filter.c"
MODELS = models()
NOT_EXPORTED = ["contextual"]
PLAIN = [
    name
    for name in sorted(set(MODELS) - {"named", "odd_symbols", *NOT_EXPORTED})
    if hasattr(MODELS[name], "_chain")
    and not (MODELS[name]._chain.reads_inputs or MODELS[name].emissions.is_conditional)
]


def library(*options):
    return shlex.split(subprocess.check_output(["pkg-config", *options, "hmmc"], text=True))


def build(compiler, source, folder, *options):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{folder}", "-o", folder / "program"]
    flags = library("--cflags", "--libs", *options)
    subprocess.run([*compiler.split(), *strict, source, *flags], check=True)


def run(folder, text="", *arguments):
    environment = os.environ | {"LD_LIBRARY_PATH": library("--variable=libdir")[0]}
    return subprocess.run(
        [folder / "program", *arguments], input=text.encode(), capture_output=True, env=environment
    )


def steps_of(name):
    """Some observations, and the same as rows for C."""
    model = MODELS[name]
    if name == "log_scores":
        x = np.random.default_rng(0).normal(size=(50, 3))
    elif name == "multinomial":
        x = np.random.default_rng(0).integers(4, size=(50, 3))
    elif type(model) is not hmmc.HMM:
        x = model.sample(50, seed=0)[0]
    else:
        x = model.replace(start=[0.5, 0.5], transitions=np.full((2, 2), 0.5)).sample(50, seed=0)[0]
    values, codes = model._read(x, None, None, None)[1]
    return x, np.reshape(values if codes is None else codes[values], (50, -1)).tolist()


@pytest.mark.parametrize("name", PLAIN)
def test_the_example_filters_as_python_does(name, tmp_path):
    model, (x, rows) = MODELS[name], steps_of(name)
    model.save_c_header(tmp_path / "model.h")
    build("cc -std=c11", EXAMPLE, tmp_path)

    rows[7:7] = [[np.nan] * len(rows[0]), [np.inf] * len(rows[0])]
    result = run(tmp_path, "\r\n".join(", ".join(map(str, row)) for row in rows))
    assert result.returncode == 0
    assert b"skipped row 9" in result.stderr
    live, lines = hmmc.OnlineFilter(model), result.stdout.decode().splitlines()
    owners = np.arange(model.n_states) if model._chain.owners is None else model._chain.owners
    names = model.states or range(model.n_states)
    for line, row in zip(lines, [*x[:7], None, *x[7:]], strict=True):
        state, gain, *cells = line.split("\t")
        # A variant is exported as its joint chain, whose states each belong to one of its own.
        probs = np.bincount(owners, np.array(cells, float))
        assert_close([float(gain), *probs], [live.update(row), *live.probs], 1e-13)
        assert state == str(names[owners[np.argmax(np.array(cells, float))]])
    assert run(tmp_path, "high").returncode == 1


def test_covariates_are_features_of_the_row(tmp_path):
    logit = hmmc.LogitTransitions([[0, -2], [-1, 0]], [[0, 1], [-1, 0]])
    family = hmmc.Regression([0, 3], [[0.5, 1], [-0.2, 2]], [1, 0.5], lags=1)
    model, u = hmmc.HMM([0.4, 0.6], logit, family), np.linspace(-1, 1, 20)
    y = model.sample(20, inputs=u, seed=0)[0]
    model.save_c_header(tmp_path / "model.h")
    assert '"x[0] at lag 1",' in (tmp_path / "model.h").read_text()
    build("cc -std=c11", EXAMPLE, tmp_path)
    rows = [[np.nan] * 4, *np.column_stack([u[1:], y[1:], y[:-1], u[1:]]).tolist()]
    lines = run(tmp_path, "\n".join(", ".join(map(str, row)) for row in rows)).stdout.splitlines()
    cells = np.array([line.split(b"\t")[1:] for line in lines], float)
    assert_close(cells[:, 0].sum(), model.log_likelihood(y, inputs=u), 1e-12)
    assert_close(cells[:, 1:], model.filter(y, inputs=u), 1e-12)


def driven_rows(name):
    model, inputs = KINDS[name].model, KINDS[name].make_inputs(np.random.default_rng(0), 20)
    x = model.sample(20, inputs=inputs, seed=0)[0]
    driving = np.empty((20, 0)) if inputs is None else inputs.reshape(20, -1)
    if isinstance(getattr(model, "transitions", None), hmmc.RateTransitions):
        driving = np.diff(driving, axis=0, prepend=0)
    return model, x, inputs, np.column_stack([driving, x]).tolist()


@pytest.mark.parametrize("name", [name for name in KINDS if name not in IN_PYTHON])
def test_every_kind_of_transitions(name, tmp_path):
    model, x, inputs, rows = driven_rows(name)
    model.save_c_header(tmp_path / "model.h")
    build("cc -std=c11", EXAMPLE, tmp_path)
    lines = run(tmp_path, "\n".join(", ".join(map(str, row)) for row in rows)).stdout.splitlines()
    cells = np.array([line.split(b"\t")[1:] for line in lines], float)
    assert_close(cells[:, 0].sum(), model.log_likelihood(x, inputs=inputs), 1e-12)
    assert_close(model._chain.folded(cells[:, 1:]), model.filter(x, inputs=inputs), 1e-12)


@pytest.mark.parametrize("name", NOT_EXPORTED)
def test_what_c_cannot_run_is_refused(name, tmp_path):
    with pytest.raises(TypeError):
        MODELS[name].save_c_header(tmp_path / "model.h")
    with pytest.raises(TypeError):
        MODELS[name].save_binary(tmp_path / "model.bin")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Runs the example on lines or rows, and gives its table of results and its complaints."""
    folder = tmp_path_factory.mktemp("serve")
    build("cc -std=c11", EXAMPLE.with_name("serve.c"), folder)

    def served(model, snapshot, lines):
        model.save_binary(folder / "model.bin")
        text = "\n".join(own if isinstance(own, str) else ", ".join(map(str, own)) for own in lines)
        result = run(folder, text, folder / "model.bin", snapshot)
        return np.array([line.split() for line in result.stdout.splitlines()], float), result.stderr

    return served


@pytest.mark.parametrize("name", PLAIN)
def test_python_and_c_read_each_others_snapshots(name, serve, tmp_path):
    model, (x, rows), snapshot = MODELS[name], steps_of(name), tmp_path / "stream.bin"
    live, expected = hmmc.OnlineFilter(model), model.step_log_likelihoods(x)
    live.extend(x[:10])
    snapshot.write_bytes(live.snapshot())
    steps, _, gains = serve(model, snapshot, rows[10:30])[0].T
    assert_close([steps, gains], [np.arange(11, 31), expected[10:30]], 1e-12)
    live = hmmc.OnlineFilter.restore(model, snapshot.read_bytes())
    assert_close(live.extend(x[30:]), model.filter(x)[30:], 1e-12)
    assert_close(live.log_likelihood, expected.sum(), 1e-12)


def test_the_example_swaps_models_while_it_runs(serve, tmp_path):
    first, snapshot = MODELS["gaussian"], tmp_path / "stream.bin"
    second = first.replace(transitions=np.eye(2), emissions=hmmc.StudentT([0, 2], [1, 1], [3, 5]))
    second.save_binary(tmp_path / "second.bin")
    MODELS["hsmm"].save_binary(tmp_path / "larger.bin")
    (tmp_path / "cut.bin").write_bytes((tmp_path / "second.bin").read_bytes()[:-9])
    swaps = [f"model {tmp_path / name}.bin" for name in ("cut", "larger", "second")]
    results, complaints = serve(first, snapshot, [[0.5], *swaps[:2], [2], swaps[2], "1 2", [1.5]])
    live = hmmc.OnlineFilter(first)
    gains = [live.update(0.5), live.update(2), live.with_model(second).update(1.5)]
    assert_close(results[:, 2], gains, 1e-12)
    assert all(words in complaints for words in (b"cut short", b"different model", b"not 1 number"))
    assert hmmc.OnlineFilter.restore(second, snapshot.read_bytes()).n_steps == 3
    assert b"different model" in serve(first, snapshot, [[0.5]])[1]
    with pytest.raises(ValueError, match="different model"):
        hmmc.OnlineFilter.restore(first, snapshot.read_bytes())


@pytest.mark.parametrize("name", [name for name in KINDS if name not in IN_PYTHON])
def test_every_kind_of_transitions_as_bytes(name, serve, tmp_path):
    model, x, inputs, rows = driven_rows(name)
    gains = serve(model, tmp_path / "stream.bin", rows)[0][:, 2]
    assert_close(gains, model.step_log_likelihoods(x, inputs=inputs), 1e-12)


@pytest.mark.parametrize("compiler", ["cc -std=c99 -static", "c++ -std=c++11", "clang -std=c11"])
def test_text_stays_text(compiler, tmp_path):
    MODELS["named"].save_c_header(tmp_path / "first.h", "first")
    MODELS["odd_symbols"].save_c_header(tmp_path / "second.h", "second")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "first.h"\n#include "second.h"\n'
        "int main(void) {\n"
        "    hmmc_model *model;\n"
        '    printf("%s|%s", first_state_name(0), second_symbol(2));\n'
        "    return first_new(&model) || first_state_name(2);\n"
        "}\n"
    )
    build(compiler, tmp_path / "main.c", tmp_path, "--static")
    result = run(tmp_path)
    assert result.returncode == 0
    assert result.stdout.decode("utf-8", "surrogatepass") == f"{ODD_TEXT}|{ODD_TEXT}"
