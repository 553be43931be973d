"""What each release pickled or saved still opens, and gives the answers that it gave there."""

import gzip
import pickle
import sys

import pytest
from cases import assert_close
from released_objects import answers, makers
from saved_models import FOLDER

import hmmc


def records_of(release):
    with gzip.open(FOLDER / f"{release}.pickle.gz") as file:
        return pickle.load(file)


RECORDS = {
    (release, name): record
    for release in ("f0084b0", "e8870bf")
    for name, record in records_of(release).items()
}


def assert_same(found, expected):
    assert len(found) == len(expected)
    for own, other in zip(found, expected, strict=True):
        assert_close(own, other, 1e-7)


@pytest.mark.parametrize(("release", "name"), RECORDS)
def test_a_released_object(release, name, tmp_path):
    pickled, text, expected = RECORDS[release, name]
    if name == "estimator":
        pytest.importorskip("sklearn")
    value = pickle.loads(pickled)
    again = pickle.loads(pickle.dumps(value))
    assert_same(answers(name, value), expected)
    assert_same(answers(name, again), expected)
    if text is not None:
        (tmp_path / "model.json").write_bytes(text)
        assert hmmc.load(tmp_path / "model.json") == value


@pytest.mark.parametrize("name", ["fit plain", "fit logit", "learner of hsmm", "selection"])
def test_a_new_pickle_names_only_public_classes(name, tmp_path):
    class Listing(pickle.Unpickler):
        def find_class(self, module, kind):
            if module.startswith("hmmc") and kind != "_rebuild":
                assert getattr(hmmc, kind) is getattr(sys.modules[module], kind)
            return super().find_class(module, kind)

    value = makers()[name]()
    (tmp_path / "value").write_bytes(pickle.dumps(value))
    with open(tmp_path / "value", "rb") as file:
        assert_same(answers(name, Listing(file).load()), answers(name, value))
