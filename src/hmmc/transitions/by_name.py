"""Kinds whose parameters may come labelled by state, which a model then matches by name."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from hmmc.data.names import by_state, labels_of
from hmmc.transitions.base import BuiltIn, Transitions
from hmmc.transitions.joint import Shape


class ByName(BuiltIn):
    _labels: tuple[Hashable, ...] | None = None  # Of its states, until it is in a model.

    def _unlabelled(self, **values: Any) -> list[Any]:
        """Each dict, Series or DataFrame as plain numbers, all in the order of the first."""
        self._set(_labels=next(filter(None, map(labels_of, values.values())), None))
        return [by_state(name, value, self._labels) for name, value in values.items()]

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        super()._in_model(shape, states)
        if self._labels is None:
            return self
        places = {label: place for place, label in enumerate(self._labels)}
        order = np.array(by_state("transitions", places, states))
        permuted = self._with(_labels=None).permuted(order)
        assert permuted is not None
        return permuted
