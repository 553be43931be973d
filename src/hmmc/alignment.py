"""Forced alignment of known targets to per-frame log probabilities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native import alignment
from hmmc._native.alignment import MAX_ALIGNED
from hmmc.arrays import Floats, index_array, require, whole_number


class Alignment(NamedTuple):
    """Target k takes frames `start[k]` up to, but not including, `stop[k]`.

    `score[k]` is its mean log probability over those frames. `log_prob` is the sum over all
    frames, blanks included.
    """

    start: NDArray[np.int64]
    stop: NDArray[np.int64]
    score: Floats
    log_prob: float


def align(log_probs: ArrayLike, targets: ArrayLike, blank: int | None = None) -> Alignment:
    """The likeliest way to give each target, in order, a run of one or more frames.

    Among equally good alignments, it takes the one that `viterbi` would.

    Args:
        log_probs: (T, C): a score for each frame and class, normalised or not. -inf is allowed.
        targets: The class of each target.
        blank: The class of CTC's blank, which may fill frames around the targets, and must
            separate two equal ones. Without it, every frame belongs to a target.

    Raises:
        ImpossibleSequenceError: If there are too few frames, or every alignment scores -inf.
    """
    frames = np.asarray(log_probs)
    if frames.dtype.kind not in "iuf":
        raise TypeError(f"log_probs must be real numbers, not {frames.dtype}")
    if frames.ndim != 2 or not frames.size:
        raise ValueError(f"log_probs must have shape (frames, classes), not {frames.shape}")
    if frames.dtype not in (np.float32, np.float64) or not frames.flags.aligned:
        frames = frames.astype(np.float32 if frames.itemsize <= 2 else np.float64)
    n_frames, n_classes = frames.shape
    if blank is not None:
        blank = whole_number("blank", blank, 0, n_classes - 1)
    classes = _check_targets(targets, n_classes, blank)
    count = len(classes)
    if count * n_frames > MAX_ALIGNED:
        raise ValueError(
            f"{n_frames:,} frames times {count:,} targets is beyond the limit of "
            f"{MAX_ALIGNED:,}: align the recording in parts"
        )
    spans = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    return Alignment(*spans, alignment.align(frames, classes, blank, *spans))


def _check_targets(targets: ArrayLike, n_classes: int, blank: int | None) -> NDArray[np.int32]:
    given = np.asarray(targets)
    if given.shape == (0,) and blank is not None:
        return np.empty(0, np.int32)
    is_plain = given.dtype.kind in "iu" and given.ndim == 1 and given.size
    if is_plain and given.astype(np.uint64).max() < n_classes:  # Negative numbers wrap round.
        classes = given.astype(np.int32)
    else:
        classes = index_array("targets", given, n_classes)
    if blank is not None and np.count_nonzero(classes == blank):
        require("targets", classes, classes != blank, "that is the blank")
    return classes
