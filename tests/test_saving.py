import codecs
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from cases import assert_close
from saved_models import FOLDER, models
from scipy import sparse

import hmmc
from hmmc.models.base import Model
from hmmc.saving.format import SPARSE_KINDS, built_in_class

MODELS = models()
TEXT = (FOLDER / "gaussian.json").read_text()
SPARSE = (FOLDER / "sparse.json").read_text()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def no_constants(word):
    raise AssertionError(f"{word} is not standard JSON")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_the_same(name, path):
    model = MODELS[name]
    model.save(path)
    text = path.read_text(encoding="ascii")
    assert json.loads(text, parse_constant=no_constants)["version"] == 1
    loaded = hmmc.load(path)
    assert loaded == model == pickle.loads(pickle.dumps(loaded))
    assert repr(loaded) == repr(model)  # Unlike ==, this tells True from 1.
    loaded.save(path)
    assert path.read_text() == text


@pytest.mark.parametrize("name", MODELS)
def test_version_1_files_still_load(name):
    loaded, model = hmmc.load(FOLDER / f"{name}.json"), MODELS[name]
    if name == "rare_words":  # Fitted, so free to change.
        assert np.isfinite(loaded.log_likelihood(["the", "Unseen"]))
    else:
        assert loaded == model


def test_every_built_in_class_has_a_version_1_file():
    text = "".join(file.read_text() for file in FOLDER.glob("*.json"))
    assert set(re.findall(r'"class": "(\w+)"', text)) == set(filter(built_in_class, hmmc.__all__))


def test_any_bits(path):
    rng = np.random.default_rng(0)
    means = rng.integers(-(2**63), 2**63, (2, 2000)).view(np.float64)
    means = np.where(np.isfinite(means), means, -0.0)
    MODELS["gaussian"].replace(emissions=hmmc.Gaussian(means, np.ones_like(means))).save(path)
    assert hmmc.load(path).emissions.means.tobytes() == means.tobytes()


@pytest.mark.parametrize("kind", sorted(SPARSE_KINDS))
@pytest.mark.parametrize("weights", [[[0.0, 2], [3, 0]], [[0.0, 0], [0, 0]]])
def test_each_kind_of_sparse_matrix(kind, weights, path):
    matrix = getattr(sparse, kind)(np.array(weights))
    MODELS["gaussian"].replace(transitions=matrix, normalized=False).save(path)
    loaded = hmmc.load(path).transitions
    assert type(loaded) is type(matrix)
    assert loaded.toarray().tolist() == weights


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t").encode(),
        lambda text: re.sub(r"\.0\b", "", text).replace("\\u00e9", "\u00e9").encode(),
    ],
)
@pytest.mark.parametrize("name", ["odd_symbols", "sparse"])
def test_a_file_that_an_editor_has_saved(resave, name, path):
    path.write_bytes(resave((FOLDER / f"{name}.json").read_text()))
    assert hmmc.load(path) == MODELS[name]


def test_every_truncation_is_refused(path):
    for size in range(len(TEXT.rstrip())):
        path.write_text(TEXT[:size])
        with pytest.raises(ValueError, match="cut short"):
            hmmc.load(path)


REFUSED = {
    "not JSON": pickle.dumps(MODELS["gaussian"]).decode("latin-1"),
    "not an hmmc model": '{"name": "package"}',
    "nested too deeply": "[" * 200_000,
    "version 2, but this hmmc reads 1": TEXT.replace('"version": 1', '"version": 2'),
    "'1', not a whole number": TEXT.replace('"version": 1', '"version": "1"'),
    "'start' appears twice": TEXT.replace('"start"', '"start": [1, 0], "start"'),
    "model.emissions, the class 'os.system'": TEXT.replace('"Gaussian"', '"os.system"'),
    "the class 'OnlineFilter'": TEXT.replace('"HMM"', '"OnlineFilter"'),
    "transitions row 0 sums to 0.9": TEXT.replace("[0.9,", "[0.8,"),
    r"means\[0\] is nan": TEXT.replace("[0.1, 3.0]", "[NaN, 3.0]"),
    "argument 'n_states'": TEXT.replace('"start"', '"n_states": 1000000000000, "start"'),
    r"keys \['shape'\]": TEXT.replace("[0.25, 0.75]", '{"shape": [1000000000000]}'),
    "holds a Poisson": '{"format": "hmmc", "version": 1, "model": {"class": "Poisson"}}',
    "row_starts must rise": SPARSE.replace("[0, 2, 3]", "[0, 2, 200000000]"),
    "targets must ascend": SPARSE.replace("[0, 1, 1]", "[1, 0, 1]"),
    r"targets\[2\] is 9": SPARSE.replace("[0, 1, 1]", "[0, 1, 9]"),
    "not a kind of sparse": SPARSE.replace("csc_array", "load_npz"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_bad_file_is_refused_with_the_reason(reason, path):
    path.write_text(REFUSED[reason], encoding="latin-1")
    with pytest.raises(ValueError, match=f"cannot load .*model.json: .*{reason}"):
        hmmc.load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    with pytest.raises(TypeError, match=r"model.states\[1\] is frozenset"):
        MODELS["gaussian"].replace(states=["a", frozenset()]).save(path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        MODELS["gaussian"].save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
@pytest.mark.skipif(not hasattr(os, "seteuid"), reason="needs POSIX modes")
@pytest.mark.parametrize("method", ["save", "save_c_header"])
def test_saving_respects_a_read_only_file(method):
    model, user = hmmc.HMM([1], [[1]], hmmc.Poisson([1])), os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        kept, save = Path(folder, "kept"), getattr(model, method)
        save(kept)  # Whatever is imported on first use is imported as this user.
        kept.write_text("kept")
        kept.chmod(0o444)
        os.seteuid(user or 65534)  # root may write to any file.
        try:
            save(Path(folder, "other"))
            with pytest.raises(PermissionError, match="kept"):
                save(kept)
        finally:
            os.seteuid(user)
        assert (kept.read_text(), sorted(os.listdir(folder))) == ("kept", ["kept", "other"])


def test_saving_keeps_a_link_and_the_mode(path):
    path.write_text("old")
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    MODELS["gaussian"].save(link)
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, TEXT, 0o600)


class Laplace(hmmc.Emissions):
    def __init__(self, centres):
        self.centres, self.n_states = np.array(centres), len(centres)

    def log_density(self, x):
        return -np.abs(x[:, None] - self.centres) - np.log(2)


class SavedLaplace(Laplace):
    def saved_arguments(self):
        return {"centres": self.centres}


def test_a_family_of_ones_own(path):
    with pytest.raises(TypeError, match="saved_arguments"):
        MODELS["gaussian"].replace(emissions=Laplace([0, 1.5])).save(path)
    model = MODELS["gaussian"].replace(emissions=SavedLaplace([0, 1.5]))
    model.save(path)
    with pytest.raises(ValueError, match="classes="):
        hmmc.load(path)
    assert hmmc.load(path, classes=[SavedLaplace]).log_likelihood([1]) == model.log_likelihood([1])
    with pytest.raises(TypeError, match="scored in NumPy"):
        model.save_c_header(path)


@pytest.mark.parametrize("name", ["", "1st", "a b", "x; int y", "HMMC_model", "pump\n", None])
def test_a_header_needs_a_c_name(name, path):
    with pytest.raises(ValueError, match="C identifier"):
        MODELS["gaussian"].save_c_header(path, name)


def test_loading_and_filtering_import_numpy_alone():
    script = (
        "import sys, numpy; before = set(sys.modules); import hmmc\n"
        "for path in sys.argv[1:]:\n"
        "    model = hmmc.load(path)\n"
        "    if isinstance(model, hmmc.models.base.Model):\n"
        "        live = hmmc.OnlineFilter(model)\n"
        "        model._chain.reads_inputs or live.update(None)\n"
        "added = {name.split('.')[0] for name in set(sys.modules) - before}\n"
        "print(sorted(n for n in added - sys.stdlib_module_names if 'cython' not in n))"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", script, *FOLDER.glob("*.json")], text=True
    )
    assert found.strip() in ("['hmmc']", "['hmmc', 'numpy']")


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in sorted(set(MODELS) - {"log_scores", "weights", "odd_symbols", "multinomial"})
        if isinstance(MODELS[name], Model) and not MODELS[name]._chain.reads_inputs
    ],
)
def test_a_loaded_model_works_online(name, isa):
    model = hmmc.load(FOLDER / f"{name}.json")
    x = model.sample(20, seed=0)[0]
    for rows in (x, x.tolist()):
        live, decoder = hmmc.OnlineFilter(model), hmmc.OnlineViterbi(model)
        assert_close([(live.update(row), live.probs)[1] for row in rows], model.filter(x))
        path = np.concatenate([*map(decoder.update, rows), decoder.finish()])
        assert path.tolist() == model.viterbi(x).states.tolist()
    bank = hmmc.FilterBank(model, 20)
    endless = model.replace(end=None) if isinstance(model, hmmc.HMM) else model
    assert_close(bank.update(x), endless.log_likelihood(x, lengths=[1] * 20))
