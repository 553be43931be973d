"""Leaves out of a search the symbols that never occur, since each iteration would pay for them."""

from copy import copy

import numpy as np

from hmmc.arrays import Array
from hmmc.constraints import LEAST
from hmmc.counts import NOTHING
from hmmc.emissions import Categorical, Emissions
from hmmc.emissions.base import Learner
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.source import InMemory

FEWEST_UNUSED = 256  # Fewer cost less than the change would.


class UsedSymbols:
    """Renumbers the symbols of each categorical part. It is true if that is worth doing."""

    def __init__(self, origin: Candidate, sample: InMemory) -> None:
        self.origin, self.sample = origin, sample
        self.used: dict[int, Array] = {}  # By part.
        for k, (family, columns, _, setting, *_) in enumerate(_parts(origin)):
            if (
                type(family) is Categorical
                and family.n_states == 1
                and family.probs.size > FEWEST_UNUSED
            ):
                codes = sample.floats()[:, columns]
                used = np.unique(codes[codes == codes]).astype(np.int64)
                n_unused = family.probs.shape[1] - len(used)
                if n_unused > max(FEWEST_UNUSED, len(used)) and np.isscalar(setting.pseudocount):
                    self.used[k] = used if len(used) else np.zeros(1, np.int64)

    def __bool__(self) -> bool:
        return bool(self.used)

    def narrowed(self) -> tuple[Candidate, InMemory]:
        """The origin and the sample, with only the symbols that are used."""
        rows, parts, sample = self.sample.floats().copy(), _parts(self.origin), copy(self.sample)
        families = [part.family for part in parts]
        for k, used in self.used.items():
            codes = rows[:, parts[k].columns]
            codes[codes == codes] = used.searchsorted(codes[codes == codes])
            families[k] = Categorical(np.full((1, len(used)), 1 / len(used)))
        sample.encoded = rows[:, 0] if sample.is_flat else rows, None
        return _with_parts(self.origin, families), sample

    def widened(self, best: Candidate) -> Candidate:
        """Undoes `narrowed`."""
        families, whole = [part.family for part in _parts(best)], _parts(self.origin)
        for k, used in self.used.items():
            narrow = families[k].parameters["probs"]
            probs = np.full((len(narrow), whole[k].family.parameters["probs"].shape[1]), LEAST)
            probs[:, used] = narrow
            families[k] = whole[k].family._with(probs=probs)
        return _with_parts(best, families)


def _parts(candidate: Candidate) -> list[Learner]:
    family = candidate.emissions
    return family._learners([NOTHING] * len(family._parts(1)), candidate.rules.setting)


def _with_parts(candidate: Candidate, families: list[Emissions]) -> Candidate:
    return candidate.replaced(candidate.emissions._with_learners(families, families)[0], {})
