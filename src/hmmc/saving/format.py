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


def built_in_classes() -> dict[str, type]:
    """All that a file may name: the public classes that are defined by their arguments."""
    package = sys.modules["hmmc"]
    public = {name: vars(package).get(name) for name in package.__all__}  # Imports nothing more.
    return {
        name: kind
        for name, kind in public.items()
        if isinstance(kind, type) and issubclass(kind, Value)
    }
