from hmmc.arrays import Array, Floats

class NativeTokens:
    def __init__(
        self,
        bounds: Array,
        n_features: int,
        entries: tuple[Array, Array, Floats] | None,
        dense: tuple[Array, ...] | None,
    ) -> None: ...
    def tally(self, rows: Array) -> Floats:
        """(features, 3): the count, sum and sum of squares of some sparse tokens' entries."""

class Layout:
    cells: Array
    n_cells: int
    def __init__(self, starts: Array, states: Array, n_states: int, all_rows: bool) -> None: ...
    def scores(self, table: Floats, tokens: NativeTokens) -> Floats: ...

class LogChain:
    def __init__(self, log_moves: Floats) -> None: ...
    def run(
        self,
        scores: Floats,
        lengths: Array,
        threads: int | None,
        *,
        labels: Array | None = None,
        label_sets: Array | None = None,
        probs: Floats | None = None,
        states: Array | None = None,
    ) -> Floats:
        """(paths, sequences): log Z, or -log P(labels), or the log weights of the best paths."""

class Objective:
    cycles: float  # Roughly, of one call.
    def __init__(
        self,
        layout: Layout,
        tokens: NativeTokens,
        labels: Array,
        label_sets: Array,
        cells: Array,
        threads: int | None,
    ) -> None: ...
    def __call__(self, parameters: Floats) -> tuple[float, Floats]: ...

def dot(a: Floats, b: Floats) -> float: ...
def add_and_dot(total: Floats, scale: float, term: Floats, other: Floats) -> float:
    """total += scale * term. Returns the new total's dot product with `other`."""
