"""The linear layer, which uses the same matrix products and threads as the recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.gradients import Gradients
from rnnfast._base.module import EngineLayer
from rnnfast._base.types import Array, DTypeField, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class Linear(EngineLayer):
    """A linear layer over the last axis, as `torch.nn.Linear`::

        y = x @ weight.T + bias

    The state dict holds `weight`, of shape (out_features, in_features), and `bias`, of shape
    (out_features,). Both start uniform within ±1 / sqrt(in_features). In a training step use this
    layer and not NumPy's ``@``, whose threads would compete with rnnfast's.

    Parameters
    ----------
    in_features : int
        The width of x.
    out_features : int
        The width of y.
    bias : bool, default True
        Whether the layer has a bias.
    dtype : {"float32", "float64"}, default "float32"
        The type of the weights and the results.
    precision : {None, "float32", "bfloat16", "int8"}, default None
        A lower precision for the product's operands, with float32. "int8" is for inference only.
    seed : int, numpy.random.Generator or None, default None
        The source of the initial weights. None takes fresh entropy.

    Examples
    --------
    >>> import numpy as np
    >>> from rnnfast.training import Linear
    >>> Linear(3, 2, seed=0)(np.ones((5, 4, 3))).shape
    (5, 4, 2)
    """

    in_features: int
    out_features: int
    bias: bool = True
    _: KW_ONLY
    dtype: DTypeField = "float32"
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
        """Apply the layer, for inference.

        Parameters
        ----------
        x : array of shape (..., in_features)
            The input.

        Returns
        -------
        ndarray of shape (..., out_features)
            The output.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> rf.training.Linear(3, 2, seed=0)(np.ones((5, 4, 3))).shape
        (5, 4, 2)
        """
        return self._forward(x, record=False)[0]

    def vjp(self, x: ArrayLike) -> tuple[Array, Callable[[ArrayLike], Gradients[None]]]:
        """Apply the layer, and return a function that computes its gradients.

        Parameters
        ----------
        x : array of shape (..., in_features)
            The input.

        Returns
        -------
        y : ndarray of shape (..., out_features)
            The output.
        backward : callable
            ``backward(dy)`` takes the loss's gradient with respect to y. Its result has `.x`, the
            gradient of x, and `.params`, those of the weights, keyed as the state dict.

        Examples
        --------
        >>> import numpy as np
        >>> from rnnfast.training import Linear
        >>> y, backward = Linear(3, 2, seed=0).vjp(np.ones((5, 3)))
        >>> gradients = backward(np.ones_like(y))
        >>> gradients.x.shape, gradients.params["bias"].tolist()
        ((5, 3), [5.0, 5.0])
        """
        y, recording = self._forward(x, record=True)
        shape = y.shape

        def backward(dy: ArrayLike) -> Gradients[None]:
            checked = checks.require_shape("dy", checks.reals("dy", dy, self.dtype), shape)
            dx, _, dparams = recording.backward(checked.reshape(-1, 1, shape[-1]), None, None)
            params = dict(zip(self._shapes(), dparams, strict=True))
            return Gradients(dx.reshape(*shape[:-1], self.in_features), None, params)

        return y, backward

    def _forward(self, x: ArrayLike, record: bool) -> tuple[Array, Any]:
        given = checks.reals("x", x, self.dtype)
        if given.shape[-1:] != (self.in_features,):
            raise ValueError(f"x has shape {given.shape}, but must be (..., {self.in_features})")
        # The rows are passed as time steps, because the engine cuts time into cache-sized blocks.
        steps = given.reshape(-1, 1, self.in_features)
        y, _, _, recording = self._version.bound.forward(
            steps, None, None, None, False, record, None
        )
        return y.reshape(*given.shape[:-1], self.out_features), recording

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        bound = self.in_features**-0.5
        return {name: rng.uniform(-bound, bound, shape) for name, shape in self._shapes().items()}
