"""What the online classes share: the model, the reading of observations, and refusals."""

from abc import ABCMeta
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from threading import RLock
from typing import Any

import numpy as np

from hmmc._native.online import REFUSED_AS_IMPOSSIBLE, BankStream, PathStream, SingleStream, Stream
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Encoded, Table, read_sequences
from hmmc.data.inputs import Context, Inputs, inputs_of_step, read_inputs, refuse_unused
from hmmc.data.table import as_rows
from hmmc.emissions import ContextCategorical
from hmmc.emissions.regression import lagged_values
from hmmc.errors import BadObservationError, ImpossibleSequenceError
from hmmc.models.base import Model
from hmmc.online.contexts import Contexts
from hmmc.online.rows import lookups_of, table_of_row

# The most doubles that a bank's beliefs, or a smoother's window, may take.
MAX_VALUES = 2**31


class Online(Stream, metaclass=ABCMeta):
    """Runs on the model's chain, and reports the model's own states.

    A model with no chain has streams of its own: its `_stream_class(name)` gives the class that
    stands in for the public one of that name, with the same arguments, or else None.
    """

    def __new__(cls, model: Any = None, *arguments: Any, **options: Any) -> Any:
        if not hasattr(model, "_stream_class"):
            return super().__new__(cls)
        own = model._stream_class(cls.__name__)
        if own is None:
            raise TypeError(f"there is no {cls.__name__} for a {type(model).__name__}")
        return cls.register(own)(model, *arguments, **options)

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be one such as hmmc.HMM, not {type(model).__name__}")
        chain = model._chain.for_streams(type(self).__name__)
        chain = chain.decoder if isinstance(self, PathStream) else chain
        is_plain = chain.has_kernel and not chain.emissions.is_conditional
        lookups = lookups_of(chain.emissions, chain.n_features) if is_plain else None
        names = chain.emissions.column_names
        is_keyed = lookups is not None and names is not None and len(names) == len(lookups)
        keys = tuple(names or ()) if is_keyed else None
        self._attach(chain.native, chain.owners, model.n_states, lookups, keys)
        self._model, self._chain = model, chain
        self._contexts: Contexts | None = None
        if chain.emissions.lags or isinstance(chain.emissions, ContextCategorical):
            self._lock = RLock()

    @property
    def model(self) -> Model:
        """The model, which is fixed for this object's life."""
        return self._model

    def _place(self, row: int) -> tuple[int, int]:
        """The sequence and the step of a row of the current call."""
        assert isinstance(self, SingleStream)
        return 0, self.n_steps + row

    def _streams_in_call(self) -> tuple[int, Array, Array]:
        """How many streams there are, those of the current call, and the steps that they took."""
        return 1, np.zeros(1, np.int64), np.array([self._place(0)[1]])

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._contexts is None:
            return self.__reduce__()
        return _with_contexts, (self.__reduce__(), deepcopy(self._contexts))

    def _encode(self, x: Any, inputs: Any) -> Floats:
        """One observation as the kernels read it."""
        self._check_inputs(inputs)
        if self._chain.emissions.is_conditional:
            table, found = self._table_of_row(x), None if inputs is None else inputs_of_step(inputs)
            with self._placing_errors(table):
                return as_rows(self._encode_table(table, found))[0]
        if x is None and not isinstance(self._chain.emissions, ContextCategorical):
            return np.full(self._chain.native.n_features, np.nan)
        table = table_of_row(x, self._chain.emissions)
        if self._chain.has_kernel and table.n_features < self._chain.n_features:
            self._refuse_width(table)
        with self._placing_errors(table):
            return as_rows(self._encode_table(table))[0]

    def _table_of_row(self, x: Any) -> Table:
        family = self._model.emissions
        if x is None:
            factors = None if family.is_conditional else family._factors(self._model.n_states)
            width = family._parts(sum(factor.n_features for factor in factors or ()))[-1][1].stop
            x = [None] * width if width > 1 else None
        return table_of_row(x, family)

    def _context(self, table: Table, inputs: Any) -> Context:
        if inputs is not None and not isinstance(inputs, Inputs):
            inputs = read_inputs(inputs, len(table))
        (n_streams, streams, n_steps), past = self._streams_in_call(), None
        if lags := self._chain.emissions.lags:
            values = lagged_values(self._model.emissions, table)
            self._contexts = self._contexts or Contexts(lags, n_streams, values.shape[1])
            past = self._contexts.lags_of(values, streams, n_steps)
        steps = (n_steps[:, None] + np.arange(len(table) // len(streams))).ravel()
        return Context(inputs, steps, past)

    def _refuse_width(self, table: Table) -> None:
        raise ValueError(
            f"an observation has {table.n_features} feature(s), but the emissions take "
            f"{self._chain.n_features}"
        )

    def _check_inputs(self, inputs: Any) -> None:
        if inputs is not None:
            refuse_unused(inputs, self._chain.emissions.n_inputs > 0)

    def _encode_table(self, table: Table, inputs: Any = None) -> Encoded:
        chain = self._chain
        if isinstance(chain.emissions, ContextCategorical):
            n_streams, streams, n_steps = self._streams_in_call()
            self._contexts = self._contexts or Contexts(chain.emissions.order, n_streams)
            return self._contexts.encode(chain.emissions, table, streams, n_steps), None
        if chain.emissions.is_conditional:
            encoded = chain.emissions._encode_in(table, self._context(table, inputs))
        else:
            encoded = chain.emissions._encode(table)
        if not chain.has_kernel:
            return chain.score_in_numpy(encoded[0]), None
        if encoded[0].size != len(table) * chain.n_features:
            self._refuse_width(table)
        return encoded

    def _read_chunk(self, chunk: Any, inputs: Any) -> Table | None:
        """Consecutive steps, in any form that one sequence takes. None if there are none."""
        self._check_inputs(inputs)
        if hasattr(chunk, "__len__") and not len(chunk):
            return None
        if isinstance(chunk, list | tuple) and isinstance(chunk[0], np.ndarray):
            chunk = [np.asarray(row).tolist() for row in chunk]
        sequences = read_sequences(chunk, self._chain.emissions)
        if sequences.lengths is not None:
            raise ValueError("that is a list of sequences: pass one array, table or flat list")
        sequences.require_same_order("inputs", inputs)
        return sequences.table

    @contextmanager
    def _placing_errors(self, table: Table) -> Iterator[None]:
        """Gives an error about a row of `table` its place in the stream."""
        try:
            yield
        except BadRowError as error:
            raise self._bad_observation(error.row, error.problem) from None
        except BadObservationError as error:
            raise self._refusal_in(0, table, error.step) from None
        except ImpossibleSequenceError as error:
            raise self._impossible(error.step) from None

    def _refusal(self, status: int, x: Any) -> ValueError:
        if status == REFUSED_AS_IMPOSSIBLE:
            return self._impossible(0)
        return self._refusal_in(status, table_of_row(x, self._model.emissions), 0)

    def _refusal_in(self, status: int, table: Table, row: int) -> ValueError:
        if status == REFUSED_AS_IMPOSSIBLE:
            return self._impossible(row)
        problem = self._chain.emissions._problem_with(table.rows(slice(row, row + 1)))
        return self._bad_observation(row, problem)

    def _bad_observation(self, row: int, problem: str) -> BadObservationError:
        sequence, step = self._place(row)
        stream = f" of stream {sequence}" if isinstance(self, BankStream) else ""
        return BadObservationError(sequence, step, f"observation at step {step}{stream}: {problem}")

    def _impossible(self, row: int) -> ImpossibleSequenceError:
        return ImpossibleSequenceError(*self._place(row))


def _with_contexts(reduced: Any, contexts: Contexts) -> Any:
    kind, arguments, state = reduced
    online = kind(*arguments)
    online.__setstate__(state)
    online._contexts = contexts
    return online
