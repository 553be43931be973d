"""Reads tokens' features in any of their forms: dicts, lists of strings, or rows of numbers."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from numbers import Number
from typing import Any

import numpy as np
lazy from scipy import sparse

from hmmc._native.crf import NativeTokens
from hmmc._native.features import MOST_VALUE, Vocabulary
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Sequences, Table, read_sequences
from hmmc.data.columns import is_frame, library_of
from hmmc.transitions.moves import is_sparse

type Entries = tuple[Array, Array, Floats]  # A CSR matrix's row starts, columns and values.


class Tokens:
    """Features as the kernels read them: `entries`, or else `dense` rows for each sequence.

    `sequences` may have empty ones, which `lengths` and the kernels leave out.
    """

    def __init__(
        self,
        sequences: Sequences,
        n_features: int,
        names: Sequence[Hashable] | None,
        entries: Entries | None = None,
        dense: Iterable[Array] | None = None,
    ) -> None:
        self.sequences, self.n_features, self.names = sequences, n_features, names
        self.entries = entries
        self.dense = None if dense is None else tuple(rows for rows in dense if len(rows))
        bounds = self.bounds = sequences.bounds
        self.lengths = bounds[1:] - bounds[:-1]
        if 0 in self.lengths.tolist():
            bounds, self.lengths = np.unique(bounds), self.lengths[self.lengths > 0]
        self.native = NativeTokens(bounds, n_features, entries, self.dense)

    def split[T](self, items: list[T]) -> list[list[T]]:
        """An item for each token, as a list for each sequence."""
        return [items[start:stop] for start, stop in pairwise(self.bounds.tolist())]


class Reader:
    """Reads tokens for a model with these features, or without `n_features` for a new one."""

    takes_tokens, column_names = False, None  # For `read_sequences`.

    def __init__(self, n_features: int | None = None, vocabulary: Vocabulary | None = None) -> None:
        self.n_features, self.vocabulary = n_features, vocabulary

    def read(self, x: Any, lengths: Any = None, groups: Any = None, labels: Any = None) -> Tokens:
        """One sequence, a list of them, or several joined end to end."""
        if lengths is None and groups is None and labels is None and _is_sentence(x):
            return self.read_one(x)
        x = _listed(x)
        if isinstance(x, list | tuple) and lengths is None and groups is None and _is_many(x):
            return self.read_many(x, labels)
        if is_frame(x):
            return self._read_tables(x, lengths, groups, labels)
        if not isinstance(x, list | tuple | np.ndarray) and not is_sparse(x):
            raise TypeError(
                f"features must be a list, an array, a table or a sparse matrix, not {x!r:.60}"
            )
        n_rows = len(x) if isinstance(x, list | tuple) else x.shape[0] if x.ndim else 0
        if lengths is None and groups is None:
            sequences = _blank(n_rows)
        else:
            sequences = read_sequences(np.broadcast_to(0.0, n_rows), self, lengths, groups)
        if (order := sequences.order) is not None:
            x = x.tocsr() if is_sparse(x) else x
            x = [x[row] for row in order.tolist()] if isinstance(x, list | tuple) else x[order]
        sequences.labels = labels
        return self._read_parts([x], sequences)

    def read_one(self, x: Any) -> Tokens:
        """One sequence. A list of dicts takes the shortest way, for those who tag one at a time."""
        if not _is_sentence(x):
            return self.read_many([x])
        sequences = _blank(len(x))
        try:
            return self._read_named([x], sequences)
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def read_many(self, x: Any, labels: Any = None) -> Tokens:
        """A list of sequences."""
        parts = [part if type(part) is list else _listed(part) for part in _listed(x)]
        if parts and is_frame(parts[0]):
            return self._read_tables(parts, None, None, labels)
        for number, part in enumerate(parts):
            if not isinstance(part, list | tuple) and not getattr(part, "ndim", 0):
                raise TypeError(f"sequence {number} must be a list of tokens, not {part!r:.60}")
        lengths = [len(part) if isinstance(part, list | tuple) else part.shape[0] for part in parts]
        sequences = _blank(sum(lengths))
        sequences.lengths, sequences.is_list = np.array(lengths, np.int64), True
        sequences.labels = labels
        return self._read_parts(parts, sequences)

    def _read_parts(self, parts: Sequence[Any], sequences: Sequences) -> Tokens:
        """`parts` hold the rows of `sequences` in order."""
        try:
            if parts and is_sparse(parts[0]):
                return self._read_sparse(parts, sequences)
            if parts and _holds_numbers(parts):
                return self._read_dense(parts, sequences, None)
            return self._read_named(parts, sequences)
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def _read_named(self, parts: Iterable[Any], sequences: Sequences) -> Tokens:
        learns, n_tokens = self.n_features is None, len(sequences.table)
        if not learns and self.vocabulary is None and n_tokens:
            raise TypeError(f"this CRF's features have no names: pass rows of {self.n_features}")
        vocabulary = self.vocabulary or Vocabulary()
        entries = vocabulary.read(parts, n_tokens, learns)
        return Tokens(
            sequences, self.n_features or len(vocabulary.names), vocabulary.names, entries
        )

    def _read_tables(self, x: Any, lengths: Any, groups: Any, labels: Any) -> Tokens:
        """A column of numbers is a feature, and a column of text has one for each value."""
        known = None if self.vocabulary is None else self.vocabulary.names
        roots = known and tuple(dict.fromkeys(n[0] if type(n) is tuple else n for n in known))
        sequences = read_sequences(x, self, lengths, groups, features=roots, labels=labels)
        table, names = sequences.table, roots or sequences.features
        if names is not None and not all(isinstance(name, str | int) for name in names):
            names = None
        columns = [table.column(k) for k in range(table.n_features)]
        is_plain = known is None or roots == tuple(known)
        try:
            if is_plain and all(column.dtype.kind in "biuf" for column in columns):
                return self._read_dense([table.numbers()], sequences, names)
            keys, rows = (
                names or range(len(columns)),
                zip(*(own.tolist() for own in columns), strict=True),
            )
            return self._read_named(
                [(dict(zip(keys, row, strict=True)) for row in rows)], sequences
            )
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def _read_dense(
        self, parts: Sequence[Any], sequences: Sequences, names: Sequence[Hashable] | None
    ) -> Tokens:
        arrays, width, first = [], self.n_features, 0
        for number, part in enumerate(parts):
            if not len(part):
                continue
            rows = _floats(part, number)
            width = rows.shape[1] if width is None else width
            _require_width(rows.shape[1], width, number)
            if rows.size and not _are_usable(rows):
                row = next(row for row in range(len(rows)) if not _are_usable(rows[row]))
                column = int(np.argmin(np.abs(rows[row], dtype=float) <= MOST_VALUE))
                raise _bad_value(first + row, names[column] if names else column, rows[row, column])
            arrays.append(rows)
            first += len(rows)
        if (arrays and not sequences.is_list) or len(parts) < len(sequences.bounds) - 1:
            arrays = [arrays[0][a:b] for a, b in pairwise(sequences.bounds.tolist())]
        return Tokens(sequences, width or 0, names, dense=arrays)

    def _read_sparse(self, parts: Sequence[Any], sequences: Sequences) -> Tokens:
        width = parts[0].shape[-1] if self.n_features is None else self.n_features
        for number, part in enumerate(parts):
            if not is_sparse(part) or part.ndim != 2 or part.dtype.kind not in "biuf":
                raise TypeError(f"sequence {number} must be a 2-D sparse matrix of real numbers")
            _require_width(part.shape[1], width, number)
        matrix = sparse.csr_array(parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr"))
        matrix.check_format()
        starts, count = matrix.indptr.astype(np.int64), matrix.indptr[-1]
        columns = matrix.indices[:count].astype(np.int32)
        values = np.ascontiguousarray(matrix.data[:count], np.float64)
        if count and not _are_usable(values):
            entry = int(np.argmin(np.abs(values) <= MOST_VALUE))
            row = int(starts.searchsorted(entry, "right")) - 1
            raise _bad_value(row, int(columns[entry]), values[entry])
        return Tokens(sequences, width, None, (starts, columns, values))


def _is_sentence(x: Any) -> bool:
    return type(x) is list and len(x) > 0 and type(x[0]) is dict


def _blank(n_rows: int) -> Sequences:
    """Sequences that only give results the form of the input."""
    return Sequences(Table(np.empty((n_rows, 0))))


def _listed(x: Any) -> Any:
    """Containers of Python objects as lists, and a 3-D array as a list of sequences."""
    if isinstance(x, list | tuple) or is_frame(x):
        return x
    if isinstance(x, np.ndarray):
        return list(x) if x.ndim > 2 or (x.ndim and x.dtype.kind in "OUS") else x
    is_listed = isinstance(x, Iterator | Sequence) and not isinstance(x, str | bytes)
    return list(x) if is_listed or library_of(x) else x


def _depth(item: Any, most: int) -> int | None:
    """How many lists deep its first name or number lies, where a dict counts as a list of names."""
    if isinstance(item, Mapping | set | frozenset):
        return 1
    if is_frame(item) or is_sparse(item):
        return 2
    item = _listed(item) if not isinstance(item, Iterator) else item
    if not isinstance(item, list | tuple) or not most:
        return 2 if isinstance(item, Iterator) else getattr(item, "ndim", 0)
    depths = (_depth(part, most - 1) for part in item)
    return next((depth + 1 for depth in depths if depth is not None), None)


def _is_many(x: Sequence[Any]) -> bool:
    depth = _depth(x, 4)
    return bool(x) if depth is None else depth > 2


def _holds_numbers(parts: Sequence[Any]) -> bool:
    if isinstance(parts[0], np.ndarray):
        return True
    for token in chain.from_iterable(parts):
        if not isinstance(token, list | tuple | np.ndarray):
            return isinstance(token, Number)
        if len(token):
            return isinstance(token[0], Number | np.bool_)
    return False


def _floats(part: Any, number: int) -> Array:
    """(tokens, features), with no copy of an array of floats or doubles."""
    rows = np.asarray(part.astype(float).filled(np.nan) if hasattr(part, "filled") else part)
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise ValueError(
            f"sequence {number} must be numbers of shape (tokens, features), "
            f"not {rows.dtype} of shape {rows.shape}"
        )
    kind = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return np.require(rows, kind, "A").view(kind)


def _require_width(width: int, wanted: int, number: int) -> None:
    if width != wanted:
        raise ValueError(f"sequence {number} has {width} features a token, but needs {wanted}")


def _are_usable(values: Array) -> bool:
    return float(values.min()) >= -MOST_VALUE and float(values.max()) <= MOST_VALUE


def _bad_value(row: int, name: Hashable, value: float) -> BadRowError:
    rule = f"must be a number within {MOST_VALUE:g} of 0"
    return BadRowError(row, f"the feature {name!r} is {value}, but {rule}")
