"""A conditional random field as the last layer of a network."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from hmmc._native.engine import MAX_DENSE_STATES
from hmmc.lattice import SPOILED
from hmmc.torch import operators
from hmmc.torch.functions import detached, real, sum_paths, whole

REDUCTIONS = ("none", "sum", "mean", "token_mean")


class CRF(nn.Module):
    """The module of pytorch-crf, with the same methods, parameters and `state_dict`.

    Emissions are (T, B, num_tags), and tags and masks (T, B); or with `batch_first`, (B, T, ...).
    A step where the mask is 0 is skipped, wherever it lies, and may hold any emissions and tag.

    Args:
        num_tags: The number of tags.
        batch_first: Whether the batch is the first axis.
        allowed_transitions: (num_tags, num_tags) booleans with row = from, where False forbids
            a move. `span_rules` makes these three for BIO tags. They are not in the `state_dict`.
        allowed_starts: (num_tags,) booleans: the tags that may come first.
        allowed_ends: (num_tags,) booleans: the tags that may come last.
    """

    allowed_transitions: Tensor | None
    allowed_starts: Tensor | None
    allowed_ends: Tensor | None

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        allowed_transitions: Any = None,
        allowed_starts: Any = None,
        allowed_ends: Any = None,
    ) -> None:
        if not 0 < num_tags <= MAX_DENSE_STATES:
            raise ValueError(f"invalid number of tags: {num_tags}; use 1 to {MAX_DENSE_STATES:,}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        for name, given, shape in (
            ("allowed_transitions", allowed_transitions, (num_tags, num_tags)),
            ("allowed_starts", allowed_starts, (num_tags,)),
            ("allowed_ends", allowed_ends, (num_tags,)),
        ):
            allowed = None if given is None else torch.as_tensor(given).clone()
            if allowed is not None and (allowed.shape != shape or allowed.dtype != torch.bool):
                raise ValueError(f"{name} must be booleans of shape {shape}")
            self.register_buffer(name, allowed, persistent=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws each weight uniformly between -0.1 and 0.1."""
        for weights in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(weights, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """log P(tags | emissions). Negate it for a loss.

        Tags that make a forbidden move give -inf, and add nothing to the gradients.

        Args:
            emissions: Each tag's log score at each step.
            tags: The true tags.
            mask: Which steps count. By default, all.
            reduction: "sum" or "mean" over the sequences, "token_mean" for the sum over the
                number of steps that count, or "none" for one value a sequence.

        Raises:
            ValueError: The shapes do not fit, or a step that counts has no valid tag.
        """
        if reduction not in REDUCTIONS:
            raise ValueError(f"invalid reduction: {reduction}; use one of {REDUCTIONS}")
        log_weights, mask = self._lattice(emissions, mask)
        tags = self._by_sequence("tags", whole("tags", tags), emissions)
        values = sum_paths(log_weights, None, mask, tags)
        if reduction == "token_mean":
            return values.sum() / (tags.numel() if mask is None else mask.sum().clamp(min=1))
        return (
            values.sum() if reduction == "sum" else values.mean() if reduction == "mean" else values
        )

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The likeliest tags of each sequence, one for each step that counts.

        They are all -1 if no path is possible. NaN among the weights raises a `ValueError`.
        """
        log_weights, mask = self._lattice(emissions, mask)
        states = operators.viterbi(*detached(log_weights), None, mask, None).cpu().numpy()
        if (is_spoiled := (states == SPOILED).any(axis=1)).any():
            number = is_spoiled.argmax()
            raise ValueError(f"sequence {number} has NaN or +inf in its emissions or transitions")
        if mask is None:
            return states.tolist()
        counts = mask.cpu().numpy()
        kept = states[counts].tolist()
        return [kept[a:b] for a, b in pairwise(accumulate(counts.sum(1).tolist(), initial=0))]

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each tag's probability at each step, shaped like `emissions`, with no gradient."""
        log_weights, mask = self._lattice(emissions, mask)
        probs = operators.lattice(*detached(log_weights), None, mask, None, True)[3]
        return probs if self.batch_first else probs.transpose(0, 1)

    def _lattice(
        self, emissions: Tensor, mask: Tensor | None
    ) -> tuple[list[Tensor], Tensor | None]:
        """The four log weights and the mask, with the batch first."""
        if emissions.ndim != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.ndim}")
        if emissions.shape[2] != self.num_tags:
            raise ValueError(
                f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}"
            )
        if mask is not None:
            mask = self._by_sequence("mask", mask.bool(), emissions)
        log_weights = [
            _within(self.start_transitions, self.allowed_starts),
            _within(self.transitions, self.allowed_transitions),
            real("emissions", emissions if self.batch_first else emissions.transpose(0, 1)),
            _within(self.end_transitions, self.allowed_ends),
        ]
        return log_weights, mask

    def _by_sequence(self, name: str, steps: Tensor, emissions: Tensor) -> Tensor:
        if steps.shape != emissions.shape[:2]:
            raise ValueError(
                f"the first two dimensions of emissions and {name} must match, "
                f"got {tuple(emissions.shape[:2])} and {tuple(steps.shape)}"
            )
        return steps if self.batch_first else steps.t()


def _within(log_weights: Tensor, allowed: Tensor | None) -> Tensor:
    log_weights = real("transitions", log_weights)
    return log_weights if allowed is None else log_weights.where(allowed, -math.inf)


def span_rules(tags: Sequence[str]) -> dict[str, Tensor]:
    """The keywords that hold `CRF` to well-formed spans: `CRF(len(tags), **span_rules(tags))`.

    A tag such as "I-PER" must follow "B-PER" or itself. If any tag ends a span, as "E-PER" does
    in BIOES and "L-PER" in BILOU, every span must be ended. Any other tag stands alone.
    """
    parts = [(tag[0], tag[2:]) if tag[1:2] in ("", "-", "_") and tag else ("O", "") for tag in tags]
    must_end = any(place in "EL" for place, _ in parts)
    is_open = torch.tensor([place in "BIM" for place, _ in parts])
    continues = torch.tensor([place in "IMEL" for place, _ in parts])
    is_same = torch.tensor([[first[1] == second[1] for second in parts] for first in parts])
    may_close = ~is_open | (not must_end)
    return {
        "allowed_transitions": torch.where(
            continues, is_open[:, None] & is_same, may_close[:, None]
        ),
        "allowed_starts": ~continues,
        "allowed_ends": may_close,
    }
