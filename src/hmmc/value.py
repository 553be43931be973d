"""The behaviour that all immutable values share: models, emission families and their parts."""

from typing import Any, Self

import numpy as np


class Value:
    """Defined wholly by its constructor's arguments, which is how it is compared and copied."""

    def _arguments(self) -> dict[str, Any]:
        """The keywords that build an equal value, to the bit."""
        raise NotImplementedError

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def replace(self, **parts: Any) -> Self:
        """A copy with the given arguments of the constructor changed."""
        return type(self)(**(self._arguments() | parts))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: use replace({name}=...)")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._arguments())

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return _same(self._arguments(), other._arguments())

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({', '.join(shown)})"


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that are not None."""
    return {name: value for name, value in arguments.items() if value is not None}


def _rebuild(kind: type, arguments: dict[str, Any]) -> Any:
    return kind(**arguments)


def _same(a: Any, b: Any) -> bool:
    if hasattr(a, "nnz") or hasattr(b, "nnz"):
        return type(a) is type(b) and a.shape == b.shape and (a.tocsr() != b.tocsr()).nnz == 0
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return bool(a == b)


def _brief(value: Any) -> str:
    if hasattr(value, "nnz"):
        return f"<{value.shape[0]} x {value.shape[1]} sparse, {value.nnz} stored>"
    if isinstance(value, np.ndarray):
        if value.size > 36:
            return f"<{' x '.join(map(str, value.shape))} array>"
        formats: Any = {"float": "{:.4g}".format}
        return " ".join(np.array2string(value, separator=", ", formatter=formats).split())
    if isinstance(value, tuple | dict) and len(value) > 26:
        return f"<{len(value)} items>"
    return repr(value)
