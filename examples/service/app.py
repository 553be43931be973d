"""A web service that filters many streams, takes new models, and loses nothing when it stops.

    pip install fastapi uvicorn
    python examples/service/app.py model.json streams.db 8000

    POST /readings          [{"stream": "pump-7", "value": 2.5}, ...] gives their log probabilities
    GET /streams/pump-7     its likeliest state, the states' probabilities and its count of steps
    DELETE /streams/pump-7  forgets it
    PUT /model              the text of model.dumps(); the streams go on under that model

A change is answered only once it is in an SQLite journal. Now and then the model and a snapshot
replace the journal. On starting, the service restores the snapshot and replays the journal, so it
may be killed at any time. model.json is read only while the database is empty.
"""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

import hmmc

MOST_ENTRIES = 1000  # In the journal.


class Reading(BaseModel):
    stream: str
    value: Any = None  # A number, a symbol or a row. null is missing.


class Streams:
    """A bank that lasts."""

    def __init__(self, model_path: str, database_path: str) -> None:
        self.lock = Lock()
        self.database = sqlite3.connect(database_path, check_same_thread=False)
        self.database.executescript(
            "CREATE TABLE IF NOT EXISTS checkpoint (model TEXT, snapshot BLOB);"
            "CREATE TABLE IF NOT EXISTS journal (number INTEGER PRIMARY KEY, change TEXT);"
        )
        if not self.database.execute("SELECT 1 FROM checkpoint").fetchone():
            with self.database:
                self.checkpoint(hmmc.FilterBank(hmmc.load(model_path)))
        self.recover()

    def recover(self) -> None:
        model, snapshot = self.database.execute("SELECT * FROM checkpoint").fetchone()
        self.bank = hmmc.FilterBank.restore(hmmc.loads(model), snapshot)
        for (change,) in self.database.execute("SELECT change FROM journal ORDER BY number"):
            self.apply(json.loads(change))

    def checkpoint(self, bank: hmmc.FilterBank) -> None:
        saved = bank.model.dumps(), bank.snapshot()
        self.database.execute("DELETE FROM journal")
        self.database.execute("DELETE FROM checkpoint")
        self.database.execute("INSERT INTO checkpoint VALUES (?, ?)", saved)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If the database fails, the bank goes back to what the database holds."""
        with self.lock:
            try:
                with self.database:
                    yield
            except sqlite3.Error:
                self.recover()
                raise

    def apply(self, change: dict[str, Any]) -> Any:
        if "forget" in change:
            del self.bank[change["forget"]]
            return None
        return self.bank.update(change["values"], streams=change["streams"]).tolist()

    def change(self, **change: Any) -> Any:
        """A change that is refused reaches neither the bank nor the journal."""
        with self.transaction():
            result = self.apply(change)
            entry = self.database.execute(
                "INSERT INTO journal VALUES (NULL, ?)", [json.dumps(change)]
            )
            if (entry.lastrowid or 0) >= MOST_ENTRIES:
                self.checkpoint(self.bank)
        return result

    def use_model(self, text: bytes) -> None:
        model = hmmc.loads(text)
        with self.transaction():
            self.bank = self.bank.with_model(model)
            self.checkpoint(self.bank)


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise HTTPException(404, f"there is no stream {error}") from None
    except (ValueError, TypeError) as error:
        raise HTTPException(422, str(error)) from None


def service(streams: Streams) -> FastAPI:
    app = FastAPI(title="hmmc streams")

    @app.post("/readings")
    def post_readings(readings: list[Reading]) -> list[float]:
        ids, values = [own.stream for own in readings], [own.value for own in readings]
        with refusals():
            return list(streams.change(streams=ids, values=values))

    @app.get("/streams/{name}")
    def get_stream(name: str) -> dict[str, Any]:
        with refusals(), streams.lock:
            stream, states = streams.bank[name], streams.bank.model.states
        state = states[stream.state] if states else stream.state
        return {"state": state, "probs": stream.probs.tolist(), "n_steps": stream.n_steps}

    @app.delete("/streams/{name}", status_code=204)
    def delete_stream(name: str) -> None:
        with refusals():
            streams.change(forget=name)

    @app.put("/model", status_code=204)
    async def put_model(request: Request) -> None:
        with refusals():
            await run_in_threadpool(streams.use_model, await request.body())

    return app


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    uvicorn.run(service(Streams(*sys.argv[1:3])), host="127.0.0.1", port=int(sys.argv[3]))
