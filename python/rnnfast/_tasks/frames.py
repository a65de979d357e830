"""Frames on their way into the recurrent layer."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from rnnfast._base.module import Layer, Shapes
from rnnfast._base.types import Array
from rnnfast._distributed import ShardedSequences

_DOUBLE = np.dtype("float64")
_NEGLIGIBLE = 1e-12  # of a feature's mean: a spread that is only rounding


def moments(
    sequences: Iterable[Array], total: Callable[[Any], Any] = lambda part: part
) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, which is 1 if it is constant, in one pass.

    If `sequences` are only a part of the data, `total` adds up a value over all the parts.
    """
    filled = (frames for frames in sequences if len(frames))
    head = list(itertools.islice(filled, 1))
    # About a frame of the data, so that a large offset does not cancel the variance.
    origins = total([frames[0].astype(np.float64) for frames in head])
    if not origins:
        raise ValueError("every sequence is empty")
    count, origin, sums = 0, origins[0], np.zeros((2, len(origins[0])))
    for frames in itertools.chain(head, filled):
        shifted = frames - origin
        count, sums = count + len(frames), sums + np.stack([shifted.sum(0), (shifted**2).sum(0)])
    shift, square = total(sums) / total(count)
    mean, spread = origin + shift, np.sqrt(np.maximum(square - shift**2, 0))
    return mean, np.where(spread > _NEGLIGIBLE * np.abs(mean), spread, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Normaliser(Layer):
    """(x - mean) / spread. It has no gradient, so training leaves it as it was set.

    Its weights are float64, whatever `result` is: float32 could not take a large offset off.
    """

    features: int
    _: KW_ONLY
    result: Any
    dtype: Any = _DOUBLE
    seed: Any = 0

    def __post_init__(self) -> None:
        self._settle_seed()

    def __call__(self, x: Array) -> Array:
        mean, spread = (array.astype(x.dtype) for array in self._parameters().values())
        normalised: Array = (x - mean) / spread
        return normalised.astype(self.result, copy=False)

    def _fit(self, sequences: ShardedSequences, rows: Array) -> None:
        mean, spread = moments(sequences.read(rows), sequences.sum)
        self.load_state_dict({"mean": mean, "spread": spread})

    def _shapes(self) -> Shapes:
        return dict.fromkeys(("mean", "spread"), (self.features,))

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return {"mean": np.zeros(self.features), "spread": np.ones(self.features)}


def stacked(x: Array, lengths: Array, stack: int) -> tuple[Array, Array]:
    """Each `stack` frames of (T, N, width) side by side. Zeros complete a row's last step."""
    if stack == 1:
        return x, lengths
    frames, rows, width = x.shape
    steps = -(-frames // stack)
    whole = np.zeros((steps * stack, rows, width), x.dtype)
    np.copyto(whole[:frames], x, where=(np.arange(frames)[:, None] < lengths)[..., None])
    side_by_side = whole.reshape(steps, stack, rows, width).swapaxes(1, 2)
    return side_by_side.reshape(steps, rows, stack * width), -(-lengths // stack)
