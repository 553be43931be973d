from collections.abc import Hashable, Iterable
from typing import Any

from hmmc.arrays import Array, Floats

MOST_VALUE: float

class Vocabulary:
    names: list[Hashable]
    def __init__(self, names: Iterable[Any] = ()) -> None: ...
    def read(
        self, sequences: Iterable[Iterable[Any]], n_tokens: int, learns: bool
    ) -> tuple[Array, Array, Floats]: ...
