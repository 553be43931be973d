"""The results of a search."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TextIO, overload

lazy import pandas as pd

from hmmc.profile import tables
from hmmc.profile.files import FilePath, write_text
from hmmc.profile.findings import DomainHit, Hit

_HIT_COLUMNS: dict[str, Any] = dict(
    profile="str", name=None, score=float, bias=float, e_value=float
)
_HIT_COLUMNS |= dict(n_domains=int, length=int, description="str")
_DOMAIN_COLUMNS = {f.name: f.type for f in dataclasses.fields(DomainHit) if f.repr}


class Hits(Sequence[Hit]):
    """The hits of each profile in turn, best first. A slice is a `Hits` too.

    Args:
        hits: For example those of a search that you want to keep.
    """

    def __init__(self, hits: Iterable[Hit]) -> None:
        self._hits = tuple(hits)

    def __len__(self) -> int:
        return len(self._hits)

    def __iter__(self) -> Iterator[Hit]:
        return iter(self._hits)

    @overload
    def __getitem__(self, index: int) -> Hit: ...

    @overload
    def __getitem__(self, index: slice) -> Hits: ...

    def __getitem__(self, index: int | slice) -> Hit | Hits:
        return Hits(self._hits[index]) if isinstance(index, slice) else self._hits[index]

    def __eq__(self, other: object) -> bool:
        return self._hits == other._hits if isinstance(other, Hits) else NotImplemented

    def __repr__(self) -> str:
        return f"<Hits: {len(self):,}>"

    def __str__(self) -> str:
        return "\n".join(tables.summary(self))

    def to_frame(self, *, domains: bool = False) -> pd.DataFrame:
        """A pandas DataFrame with a row for each hit, or with `domains` for each domain."""
        types: dict[str, Any]
        rows: list[tuple[Any, ...]]
        if domains:
            types = dict(profile="str", name=None) | _DOMAIN_COLUMNS
            rows = [
                (hit.profile, hit.name, *(getattr(domain, name) for name in _DOMAIN_COLUMNS))
                for hit in self
                for domain in hit.domains
            ]
        else:
            types = _HIT_COLUMNS
            rows = [
                (
                    h.profile,
                    h.name,
                    h.score,
                    h.bias,
                    h.e_value,
                    len(h.domains),
                    h.length,
                    h.description,
                )
                for h in self
            ]
        frame = pd.DataFrame(rows, columns=list(types))
        return frame.astype({name: kind for name, kind in types.items() if kind})

    def write(
        self, path: FilePath | TextIO, format: Literal["tblout", "domtblout"] = "tblout"
    ) -> None:
        """Writes one of hmmsearch's tables, gzipped if the name ends in `.gz`.

        Args:
            path: Or a file that is open for text.
            format: `"tblout"` has a row for each hit, and `"domtblout"` one for each domain.
        """
        if format not in ("tblout", "domtblout"):
            raise ValueError(f"format must be 'tblout' or 'domtblout', not {format!r}")
        lines = tables.by_hit(self) if format == "tblout" else tables.by_domain(self)
        text = "".join(line + "\n" for line in lines)
        if hasattr(path, "write"):
            path.write(text)
        else:
            write_text(path, text)
