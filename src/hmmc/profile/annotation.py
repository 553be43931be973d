"""What a HMMER file says of a profile beyond its probabilities. None of it affects `score`."""

import re
from dataclasses import dataclass

NODE_FIELDS = ("MAP", "CONS", "RF", "MM", "CS")
CUTOFFS = ("GA", "TC", "NC")
DISTRIBUTIONS = ("MSV", "VITERBI", "FORWARD")

_WHOLE = "[0-9]{1,10}"
_REAL = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
_POSITIVE = r"(?!-)(?=[+0.]*[1-9])"
# The form of each known tag's text, and its name in an error message.
_FORMS = {
    "NAME": (r"\S+", "one word"),
    "ACC": (r"\S+", "one word"),
    "LENG": (_WHOLE, "a whole number"),
    "CKSUM": (_WHOLE, "a whole number"),
    "EFFN": (_POSITIVE + _REAL, "a positive number"),
    "STATS": (
        rf"LOCAL (?:{'|'.join(DISTRIBUTIONS)}) {_REAL} {_POSITIVE}{_REAL}",
        "LOCAL, then MSV, VITERBI or FORWARD, then a location and a positive slope",
    ),
    **dict.fromkeys(["MAXL", "NSEQ"], (_POSITIVE + "[0-9]{1,9}", "a positive whole number")),
    **dict.fromkeys(CUTOFFS, (rf"{_REAL};?(?: {_REAL};?){{0,2}}", "one or two scores")),
    **dict.fromkeys(NODE_FIELDS, ("YES|NO", "yes or no")),
}
_PATTERNS = {tag: re.compile(pattern) for tag, (pattern, _) in _FORMS.items()}
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True)
class Annotation:
    """Carried from `read` to `write`."""

    header: tuple[tuple[str, str], ...] = ()  # tags and their text
    nodes: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each of NODE_FIELDS that is present
    composition: tuple[float, ...] | None = None  # of a file's COMPO line; empty if it has none


def checked_text(tag: str, text: str) -> str:
    """The text of a header line in its usual spelling, if it is fit for the tag."""
    if _CONTROL.search(text):
        raise ValueError(f"{tag} must be one line of plain text, not {text!r:.80}")
    if tag not in _FORMS:
        return text.strip()
    if tag not in ("NAME", "ACC"):
        text = " ".join(text.upper().split())
    if len(text) > 1000 or not _PATTERNS[tag].fullmatch(text):
        raise ValueError(f"{tag} must be {_FORMS[tag][1]}, not {text!r:.80}")
    if tag in CUTOFFS:
        return " ".join((text.replace(";", "").split() * 2)[:2])
    return text
