"""The linear layer, which runs on the recurrent layers' products and threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.gradients import Gradients
from rnnfast._base.module import EngineLayer
from rnnfast._base.types import Array, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class Linear(EngineLayer):
    """y = x Wᵀ + b over the last axis, as torch.nn.Linear. The weights are `weight` and `bias`."""

    in_features: int
    out_features: int
    bias: bool = True
    _: KW_ONLY
    dtype: Any = "float32"
    precision: str | None = None
    seed: Seed = None

    def __post_init__(self) -> None:
        self._settle(
            in_features=checks.integer("in_features", self.in_features, 1, checks.MAX_WIDTH),
            out_features=checks.integer("out_features", self.out_features, 1, checks.MAX_WIDTH),
            bias=checks.flag("bias", self.bias),
            dtype=checks.float_dtype(self.dtype),
            precision=checks.precision(self.precision, self.dtype),
        )
        self._settle_seed()
        sizes = {"input_size": self.in_features, "hidden_sizes": [self.out_features]}
        spec = {"cell": "Linear", "bias": self.bias, "precision": self.precision or "", **sizes}
        self._settle_stack(_core.make_stack(spec, False, self.dtype.itemsize))

    def __call__(self, x: ArrayLike) -> Array:
        return self._forward(x, record=False)[0]

    def vjp(self, x: ArrayLike) -> tuple[Array, Callable[[ArrayLike], Gradients]]:
        """Return (y, backward); `backward(dy)` gives the gradients `.x` and `.params`."""
        y, recording = self._forward(x, record=True)
        shape = y.shape

        def backward(dy: ArrayLike) -> Gradients:
            checked = checks.require_shape("dy", checks.reals("dy", dy, self.dtype), shape)
            dx, _, dparams = recording.backward(checked.reshape(-1, 1, shape[-1]), None, None)
            params = dict(zip(self._shapes(), dparams, strict=True))
            return Gradients(dx.reshape(*shape[:-1], self.in_features), None, params)

        return y, backward

    def _forward(self, x: ArrayLike, record: bool) -> tuple[Array, Any]:
        given = checks.reals("x", x, self.dtype)
        if given.shape[-1:] != (self.in_features,):
            raise ValueError(f"x has shape {given.shape}, but must be (..., {self.in_features})")
        # Rows go in as time steps, which the driver cuts into blocks that stay in cache.
        steps = given.reshape(-1, 1, self.in_features)
        y, _, _, recording = self._version.bound.forward(
            steps, None, None, None, False, record, None
        )
        return y.reshape(*given.shape[:-1], self.out_features), recording

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        bound = self.in_features**-0.5
        return {name: rng.uniform(-bound, bound, shape) for name, shape in self._shapes().items()}
