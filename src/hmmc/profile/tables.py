"""Lays hits out in hmmsearch's two tables, whose fields are separated by spaces."""

from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from hmmc.profile.findings import Hit

_NAMES = ["target name", "accession", "query name", "accession"]
_SCORES = ["E-value", "score", "bias"]
_COUNTS = ["exp", "reg", "clu", "ov", "env", "dom", "rep", "inc"]
_ENDS = [f"{what} {end}" for what in ("hmm", "ali", "env") for end in ("from", "to")]
# One long name does not widen every row.
_MAX_WIDTH = 40


def _word(name: object) -> str:
    """What would split a field or start a comment is percent-encoded, as in a URL."""
    text = "".join(
        c if c.isprintable() and c != " " else quote(c, errors="surrogatepass") for c in str(name)
    )
    return "%23" + text[1:] if text.startswith("#") else text or "-"


def _line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split()) or "-"


def _scores(e_value: float, score: float, bias: float) -> list[str]:
    return [f"{e_value:.2g}", f"{score:.1f}", f"{bias:.1f}"]


def _aligned(header: list[str], rows: list[list[str]], left: Sequence[int]) -> Iterator[str]:
    """The last column is free text. The others go to the right, but for those in `left`."""
    header = ["# " + header[0], *header[1:]]
    widths = [min(max(map(len, column)), _MAX_WIDTH) for column in zip(header, *rows, strict=True)]
    rule = ["#".ljust(widths[0], "-"), *("-" * w for w in widths[1:-1]), "-" * len(header[-1])]
    layout = " ".join(f"{{:{'<' if i in left else '>'}{w}}}" for i, w in enumerate(widths[:-1]))
    return ((layout + " {}").format(*row) for row in [header, rule, *rows])


def by_hit(hits: Iterable[Hit]) -> Iterator[str]:
    rows = []
    for hit in hits:
        n_expected, *counts, found, reported, n_included = hit._workings
        best = max(found, key=lambda domain: domain.score)
        names = _word(hit.name), "-", _word(hit.profile), _word(best._profile.accession or "")
        rows.append(
            [
                *names,
                *_scores(hit.e_value, hit.score, hit.bias),
                *_scores(best.e_value, best.score, best.bias),
                f"{n_expected:.1f}",
                *map(str, [*counts, len(found), len(reported), n_included]),
                _line(hit.description),
            ]
        )
    yield "# The first three scores are the whole sequence's, and the next three its best domain's."
    yield from _aligned(
        [*_NAMES, *_SCORES, *_SCORES, *_COUNTS, "description of target"], rows, range(4)
    )


def by_domain(hits: Iterable[Hit]) -> Iterator[str]:
    rows = []
    for hit in hits:
        reported = hit._workings.reported
        for number, d in enumerate(reported, 1):
            ends = d.profile_start + 1, d.profile_stop, d.start + 1, d.stop
            rows.append(
                [
                    *(_word(hit.name), "-", str(hit.length)),
                    *(
                        _word(hit.profile),
                        _word(d._profile.accession or ""),
                        str(d._profile.length),
                    ),
                    *_scores(hit.e_value, hit.score, hit.bias),
                    *(str(number), str(len(reported)), f"{d.conditional_e_value:.2g}"),
                    *_scores(d.e_value, d.score, d.bias),
                    *map(str, [*ends, d.envelope_start + 1, d.envelope_stop]),
                    f"{d.accuracy:.2f}",
                    _line(hit.description),
                ]
            )
    header = [*_NAMES[:2], "tlen", *_NAMES[2:], "qlen", *_SCORES, "#", "of", "c-Evalue", "i-Evalue"]
    yield "# The first three scores are the whole sequence's, and the rest one domain's."
    yield from _aligned(
        [*header, *_SCORES[1:], *_ENDS, "acc", "description of target"], rows, (0, 1, 3, 4)
    )


def summary(hits: Iterable[Hit]) -> Iterator[str]:
    """A shorter table, for reading. Residues count from 1."""
    rows = [
        [
            *(hit.profile, _line(str(hit.name))),
            *_scores(hit.e_value, hit.score, hit.bias),
            " ".join(f"{d.start + 1}-{d.stop}" for d in hit._workings.reported) or "-",
        ]
        for hit in hits
    ]
    return _aligned(["profile", "sequence", *_SCORES, "domains"], rows, range(2))
