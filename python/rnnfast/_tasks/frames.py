"""Prepares feature frames for the recurrent layer, by normalising and stacking them."""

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
# A standard deviation below this share of the mean is rounding error, and the feature is constant.
_NEGLIGIBLE = 1e-12


def moments(
    sequences: Iterable[Array], total: Callable[[Any], Any] = lambda part: part
) -> tuple[Array, Array]:
    """Return each feature's mean and standard deviation, from one pass over the frames.

    A constant feature gets a deviation of 1, so that dividing by it is safe. If `sequences` is one
    shard of the data, `total` adds a value up over all the shards.
    """
    nonempty = (frames for frames in sequences if len(frames))
    head = list(itertools.islice(nonempty, 1))
    # The sums are taken relative to the first frame. Otherwise, with a large mean, the variance
    # would be the difference of two nearly equal numbers and lose its digits.
    origins = total([frames[0].astype(np.float64) for frames in head])
    if not origins:
        raise ValueError("every sequence is empty")
    count, origin, sums = 0, origins[0], np.zeros((2, len(origins[0])))
    for frames in itertools.chain(head, nonempty):
        shifted = frames - origin
        count, sums = count + len(frames), sums + np.stack([shifted.sum(0), (shifted**2).sum(0)])
    shift, square = total(sums) / total(count)
    mean, spread = origin + shift, np.sqrt(np.maximum(square - shift**2, 0))
    return mean, np.where(spread > _NEGLIGIBLE * np.abs(mean), spread, 1)


@dataclass(frozen=True, eq=False, repr=False)
class Normaliser(Layer):
    """Standardises frames as (x - mean) / spread, and converts them to the dtype `result`.

    It has no gradient, so training leaves it as `_fit` set it. Its weights are always float64,
    because float32 has too few digits to subtract a large mean accurately.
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
    """Join each `stack` consecutive frames into one wider step, and return the new lengths too.

    (T, N, width) becomes (ceil(T / stack), N, stack * width). Zeros complete a row's last step.
    """
    if stack == 1:
        return x, lengths
    frames, rows, width = x.shape
    steps = -(-frames // stack)
    whole = np.zeros((steps * stack, rows, width), x.dtype)
    np.copyto(whole[:frames], x, where=(np.arange(frames)[:, None] < lengths)[..., None])
    side_by_side = whole.reshape(steps, stack, rows, width).swapaxes(1, 2)
    return side_by_side.reshape(steps, rows, stack * width), -(-lengths // stack)


def unstacked(dx: Array, lengths: Array, stack: int) -> Array:
    """Return the gradient of `stacked`'s frames, given that of its steps."""
    if stack == 1:
        return dx
    steps, rows, _ = dx.shape
    frames = max(lengths.max(), 1)
    by_frame = dx.reshape(steps, rows, stack, -1).swapaxes(1, 2).reshape(steps * stack, rows, -1)
    # The zeros that complete a step are constants, so their gradient must not reach the padding.
    return np.where((np.arange(frames)[:, None] < lengths)[..., None], by_frame[:frames], 0)
