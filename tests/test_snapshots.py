"""Snapshots are exact, know their model, refuse other bytes, and open in every later version.

Running this file writes the snapshots that are absent from saved/. The others stay as they are.
"""

import zlib

import numpy as np
import pytest
from cases import assert_close
from saved_models import FOLDER, models
from test_online_transitions import CASES, Sticky, X, part

import hmmc

MODELS = models()
SENSOR = MODELS["gaussian"]
STREAMS = {
    "filter": (hmmc.OnlineFilter,),
    "bank": (hmmc.FilterBank, 1),
    "keyed": (hmmc.FilterBank,),
    "smoother": (hmmc.FixedLagSmoother, 3),
    "decoder": (hmmc.OnlineViterbi,),
    "hurried": (hmmc.OnlineViterbi, 2),
}
KEPT = ["gaussian", "hsmm", "sparse", "covariates"]
VALUES = np.array([0.1, 2.9, 1.2, -1, 1.4, 3.1, 1.5, 1, 0.7, 3.3])


def make(kind, model):
    return STREAMS[kind][0](model, *STREAMS[kind][1:])


def feed(stream, x, inputs, steps):
    if isinstance(stream, hmmc.FilterBank):
        ids = ["pump"] if hasattr(stream, "ids") else [0]
        return [stream.update(x[[t]], ids, part(inputs, [t])) for t in steps]
    return [stream.update(x[t], part(inputs, t)) for t in steps]


def fed(kind, name, steps, stream=None):
    stream = make(kind, MODELS[name]) if stream is None else stream
    return stream, feed(stream, VALUES, VALUES / 2 if name == "covariates" else None, steps)


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize("name", ["jumps", "matrices", "function", "dates", "lags", "durations"])
def test_a_restored_stream_gives_the_same_bits(kind, name):
    model, inputs = CASES[name]()
    for stop in (0, 1, 13):
        stream = make(kind, model)
        feed(stream, X, inputs, range(stop))
        data = stream.snapshot()
        twin = STREAMS[kind][0].restore(CASES[name]()[0], bytearray(data))
        assert type(twin) is type(stream) and twin.snapshot() == data
        later = range(stop, stop + 6)
        np.testing.assert_equal(feed(twin, X, inputs, later), feed(stream, X, inputs, later))


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize("name", KEPT)
def test_version_1_snapshots_still_open(kind, name):
    data = (FOLDER / "snapshots" / f"{name}-{kind}.bin").read_bytes()
    old = STREAMS[kind][0].restore(hmmc.load(FOLDER / f"{name}.json"), data)
    expected = fed(kind, name, range(10))[1][6:]
    for found, wanted in zip(fed(kind, name, range(6, 10), old)[1], expected, strict=True):
        assert_close(found, wanted)


def test_a_snapshot_knows_its_model():
    reloaded = {name: hmmc.loads(model.dumps()) for name, model in MODELS.items()}
    streamed = [name for name, model in MODELS.items() if hasattr(model, "_chain")]
    for name in streamed:
        data = hmmc.OnlineFilter(MODELS[name]).snapshot()
        assert hmmc.OnlineFilter.restore(reloaded[name], data).snapshot() == data
    data = hmmc.OnlineFilter(SENSOR).snapshot()
    nudged = SENSOR.replace(emissions=SENSOR.emissions.replace(means=[0.1, np.nextafter(3, 4)]))
    for other in [nudged, *(MODELS[name] for name in streamed if name != "gaussian")]:
        with pytest.raises(ValueError, match="different model"):
            hmmc.OnlineFilter.restore(other, data)
    own = CASES["own"]()[0]
    data = hmmc.OnlineFilter(own).snapshot()
    assert hmmc.OnlineFilter.restore(hmmc.loads(own.dumps(), classes=[Sticky]), data).n_steps == 0
    with pytest.raises(ValueError, match="different model"):
        hmmc.OnlineFilter.restore(own.replace(transitions=Sticky(2.5)), data)


def sealed(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize("kind", STREAMS)
def test_other_bytes_are_refused(kind):
    restore, data = STREAMS[kind][0].restore, fed(kind, "gaussian", range(6))[0].snapshot()
    for place in range(len(data)):
        for bad in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            with pytest.raises(ValueError, match=r"cut short or altered|not an hmmc snapshot"):
                restore(SENSOR, bad)
    other = make("decoder" if kind == "filter" else "filter", SENSOR).snapshot()
    for bad, words in [
        (data + b"\0", "altered"),
        (other, "hold an? Online"),
        (sealed(data[:8] + b"\2" + data[9:-4]), "upgrade hmmc"),
        (sealed(data[:-4] + bytes(8)), "inconsistent"),
        (data.hex(), "bytes, not str"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            restore(SENSOR, bad)


@pytest.mark.parametrize("kind", STREAMS)
def test_a_forged_snapshot_is_refused_or_harmless(kind):
    """Each word is replaced in turn, under a checksum that matches."""
    data, n_refused = fed(kind, "covariates", range(6))[0].snapshot(), 0
    forgeries = [np.float64(np.nan), np.float64(-1e300), np.int64(-1), np.int64(0), np.int64(40)]
    for place in range(8, len(data) - 4, 8):
        for word in forgeries[place % 3 :: 2]:
            forged = sealed(data[:place] + word.tobytes() + data[place + 8 : -4])
            try:
                stream = STREAMS[kind][0].restore(MODELS["covariates"], forged)
                fed(kind, "covariates", [6], stream)
            except ValueError:
                n_refused += 1
    assert n_refused > 20


def test_an_id_that_cannot_be_stored():
    bank = hmmc.FilterBank(SENSOR)
    bank.update([1.0], [frozenset()])
    with pytest.raises(TypeError, match=r"cannot hold the id frozenset\(\)"):
        bank.snapshot()


def test_dumps_is_the_saved_text(tmp_path):
    SENSOR.save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert text == SENSOR.dumps()
    for form in (text, text.encode(), text.encode("utf-16"), "\ufeff" + text):
        assert hmmc.loads(form) == SENSOR
    with pytest.raises(ValueError, match="cut short"):
        hmmc.loads(text[:-9])
    with pytest.raises(TypeError, match="use load"):
        hmmc.loads(tmp_path / "model.json")


if __name__ == "__main__":
    (FOLDER / "snapshots").mkdir(exist_ok=True)
    for name in KEPT:
        for kind in STREAMS:
            if not (path := FOLDER / "snapshots" / f"{name}-{kind}.bin").exists():
                path.write_bytes(fed(kind, name, range(6))[0].snapshot())
