"""The example service, over HTTP on a port that it picks, stopped and killed in mid-stream."""

import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from cases import assert_close

import hmmc

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

APP = Path(__file__).parents[1] / "examples" / "service" / "app.py"
PUMP = hmmc.HMM(
    [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], hmmc.Gaussian([0, 3], [1, 2]), states=["idle", "running"]
)


@contextmanager
def running(folder, stop):
    command = [sys.executable, APP, folder / "model.json", folder / "streams.db", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            ports = (re.search(r"127\.0\.0\.1:(\d+)", line) for line in server.stderr)
            port = int(next(filter(None, ports))[1])

            def call(method, path, body=None):
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    text = body if isinstance(body, str | None) else json.dumps(body)
                    connection.request(method, path, text, {"Content-Type": "application/json"})
                    response = connection.getresponse()
                    return response.status, json.loads(response.read() or "null")

            yield call
        finally:
            stop(server)


def test_the_service_resumes_with_nothing_lost(tmp_path):
    PUMP.save(tmp_path / "model.json")
    refitted = PUMP.replace(emissions=hmmc.Gaussian([0.5, 2], [1, 1])).reorder([1, 0])
    rng, filters = np.random.default_rng(0), {name: hmmc.OnlineFilter(PUMP) for name in "abc"}

    def post(call):
        names, values = rng.choice(list(filters), 9).tolist(), [None, *rng.normal(1, 2, 8)]
        pairs = list(zip(names, values, strict=True))
        status, found = call("POST", "/readings", [{"stream": a, "value": b} for a, b in pairs])
        assert status == 200
        assert_close(found, [filters[name].update(value) for name, value in pairs])

    with running(tmp_path, subprocess.Popen.terminate) as call:
        post(call), post(call)
        bad = [{"stream": "a", "value": 1}, {"stream": "new", "value": "high"}]
        status, found = call("POST", "/readings", bad)
        assert status == 422 and "stream 'new' (row 1)" in found["detail"]
    with running(tmp_path, subprocess.Popen.kill) as call:
        post(call)
        assert call("PUT", "/model", refitted.dumps()[:-20])[0] == 422
        assert call("PUT", "/model", refitted.dumps())[0] == 204
        filters = {name: filters[name].with_model(refitted) for name in "ab"}
        assert call("DELETE", "/streams/c")[0] == 204
        post(call)
    with running(tmp_path, subprocess.Popen.kill) as call:
        post(call)
        for name, live in filters.items():
            found = call("GET", f"/streams/{name}")[1]
            assert (found["state"], found["n_steps"]) == (refitted.states[live.state], live.n_steps)
            assert_close(found["probs"], live.probs)
        assert [call("GET", f"/streams/{name}")[0] for name in ("c", "new")] == [404, 404]
