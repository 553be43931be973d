"""Prepares a profile for searching: its filters, their thresholds and its E-values."""

import numpy as np

from hmmc._native import host
from hmmc._native.profile import Query
from hmmc.profile.alphabets import alphabet_named
from hmmc.profile.model import Profile
from hmmc.profile.modes import LOCAL
from hmmc.profile.summaries import composition, match_occupancy

# The share of random sequences that pass each filter. These are HMMER's defaults.
UNGAPPED_P, GAPPED_P, FORWARD_P = 0.02, 1e-3, 1e-5
# Bits of leeway, so that rounding never stops a sequence that HMMER's rounding lets through.
_GAPPED_LEEWAY, _FORWARD_LEEWAY = 0.05, 0.005


def queries_for(profiles: list[Profile]) -> tuple[Query, ...]:
    """Each is made once for each instruction set, and kept with its profile."""
    isa = host.current_isa()
    return tuple(
        [p._queries.get(isa) or p._queries.setdefault(isa, _new_query(p)) for p in profiles]
    )


def _composition_odds(profile: Profile) -> list[float]:
    """A file without a COMPO line gets no biased stretches, so its hits are those of HMMER."""
    alphabet, given = alphabet_named(profile.alphabet), profile._annotation.composition
    if given is None:
        occupancy = match_occupancy(profile.transitions)
        emitted = composition(profile.match, profile.insert, profile.transitions, occupancy)
    else:
        emitted = np.array(given or [0.0] * len(alphabet.residues))
    return [*(alphabet.shares @ (emitted / alphabet.background)).tolist(), 1.0]


def _new_query(profile: Profile) -> Query:
    ungapped, gapped, forward = profile._statistics
    thresholds = (
        ungapped.score_at(UNGAPPED_P),
        ungapped.score_at(GAPPED_P),
        gapped.score_at(GAPPED_P) - _GAPPED_LEEWAY,
        forward.score_at(FORWARD_P) - _FORWARD_LEEWAY,
    )
    first, second, third = profile._kernels.prepared(LOCAL, "ungapped", "gapped", "single")
    return Query(first, second, third, thresholds, _composition_odds(profile))
