"""What writing and reading agree on. docs/saving.md describes the format."""

import sys

from hmmc.value import Value

NAME = "hmmc"
VERSION = 1
MAX_BYTES = 2**33

SPARSE_KINDS = frozenset(
    f"{layout}_{kind}"
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
)


def built_in_class(name: str) -> type | None:
    """What a file may name: a class in `hmmc.__all__` that is defined by its arguments.

    Only this one is imported, if the package imports it lazily.
    """
    package = sys.modules["hmmc"]
    kind = getattr(package, name) if name in package.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Value) else None
