"""`scan`, which makes one layer of a step function and its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rnnfast._base import checks
from rnnfast._base.inputs import checked_sizes
from rnnfast._tracer import Step
from rnnfast.layers._graph_layer import GRAPHS, GraphLayer, checked_params, described, traced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


@dataclass(frozen=True, eq=False, repr=False)
class Scan(GraphLayer):
    """The layer that `rnnfast.scan` returns. It has the methods of the built-in layers.

    Its weights have the names of `params`, and its state has no layer axis.

    Examples
    --------
    >>> import rnnfast as rf
    >>> running_sum = rf.scan(lambda p, x, total: (total + x, total + x), {}, 1, 1)
    >>> running_sum
    Scan(input_size=1, state_size=1)
    >>> running_sum([[1], [2], [3]])[0].ravel().tolist()
    [1.0, 3.0, 6.0]
    """

    _cell = "Scan"
    _has_layer_axis = False

    def _checked_options(self) -> dict[str, Any]:
        options = super()._checked_options()
        if (
            options["num_layers"] > 1
            or options["bidirectional"]
            or isinstance(options["hidden_size"], tuple)
        ):
            raise ValueError("a scan is one layer in one direction")
        return options

    @property
    def state_size(self) -> int | tuple[int, ...]:
        """The width of the state, or of each of its arrays."""
        widths = tuple(width for _, width in self._state.shapes)
        return widths if self._state_parts else widths[0]

    def __repr__(self) -> str:
        defaults = {"dtype": "float32", "batch_first": False, "precision": None, "device": "cpu"}
        config = self._config()
        shown = {"input_size": self.input_size, "state_size": self.state_size}
        shown |= {name: config[name] for name in defaults if config[name] != defaults[name]}
        return f"Scan({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


def scan(
    step: Step,
    params: Mapping[str, ArrayLike],
    input_size: int | tuple[int, ...],
    state_size: int | tuple[int, ...],
    dtype: DTypeLike = "float32",
    *,
    start_state: Any = 0.0,
    batch_first: bool = False,
    precision: str | None = None,
    device: str = "cpu",
) -> Scan:
    """Make a recurrent layer of one step that is written in NumPy.

    The step is called here, to record what it computes, and never again. The engine then runs that
    over whole sequences and derives its gradients. The layer has the calls of the built-in ones,
    such as `vjp`, `stream` and `state_dict`, and `rnnfast.save` stores it without the step's code.
    For several layers, both directions or dropout, subclass `rnnfast.Cell`.

    Parameters
    ----------
    step : callable
        `step(p, x, state)` returns `(output, new_state)` for one time step. p has the keys of
        `params`. x is (N, input_size), and the output and each array of the state are (N, width).
        It may use NumPy's arithmetic, products, reductions along a row, slices and joins, and the
        functions of `rnnfast.ops`. Any other array that it reads becomes a constant, with the
        values that it has now. The output may have any width, and need not be part of the state.
    params : dict of str to array_like
        The initial weights, which are copied and become the state dict.
    input_size : int or tuple of int
        The width of x. With a tuple, x is a tuple of arrays, in the step and in every call. In a
        call, an array that lacks the time axis is the same at every step.
    state_size : int or tuple of int
        The width of the state. With a tuple, the state is a tuple of arrays. It has no layer axis.
    dtype : {"float32", "float64"} or numpy.dtype, default "float32"
        The type of the weights and the results, in which the whole step runs.
    start_state : float, array_like of shape (width,), or a tuple of them, default 0.0
        The state that a call starts from by default, and that a reset returns to. It is not
        trained. To learn a start, pass it as `state` and use the gradient `grads.state`.
    batch_first : bool, default False
        Whether x, y and `resets` start with the axes (N, T) in a call.
    precision : {None, "float32", "bfloat16", "int8"}, default None
        The type to which the operands of matrix products are rounded, as in `rnnfast.LSTM`.
    device : str, default "cpu"
        "cpu", "cuda" or one such as "cuda:1", as in `rnnfast.LSTM`.

    Returns
    -------
    layer
        `y, state = layer(x, state=None, lengths=None, resets=None)` runs it on x of shape
        (T, N, input_size).

    Raises
    ------
    TraceError
        If the step does what the engine cannot, such as branching on data or mixing rows.

    Notes
    -----
    A step may branch on an option or a shape, since neither depends on data.

    Where a derivative is not defined, the choice is PyTorch's: `maximum` and `max` share a tie
    equally, `clip` passes the gradient at a bound, and `relu`, `abs`, `std` and `norm` have a
    gradient of 0 at zero. `1 / (1 + np.exp(-a))` and `np.log(1 + np.exp(a))` are recognised, and
    get the stable forms of `rnnfast.ops.sigmoid` and `rnnfast.ops.softplus`.

    For int8, write products as `a @ w.T`. Any other matrix runs in int8 too, but is kept and saved
    in float32.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> def step(p, x, h):
    ...     z = rf.ops.sigmoid(x @ p["w"].T)
    ...     h = (1 - z) * h + z * np.tanh(h @ p["u"].T + 1)
    ...     return h, h
    >>> rng = np.random.default_rng(0)
    >>> params = {"w": rng.normal(size=(8, 3)), "u": rng.normal(size=(8, 8))}
    >>> layer = rf.scan(step, params, input_size=3, state_size=8)
    >>> y, h, backward = layer.vjp(np.ones((5, 2, 3)))
    >>> y.shape, h.shape, backward(2 * y).params["u"].shape
    ((5, 2, 8), (2, 8), (8, 8))
    """
    if not callable(step):
        raise TypeError(f"step must be a function of (p, x, state), got {type(step).__name__}")
    dtype = checks.float_dtype(dtype)
    input_size = checked_sizes("input_size", input_size)
    state_size = checked_sizes("state_size", state_size)
    arrays = checked_params(params, dtype)
    graph = traced(step, arrays, input_size, state_size, start_state, dtype)
    layer = Scan._from_config(
        {
            "input_size": input_size,
            "hidden_size": graph.output_width,
            "batch_first": batch_first,
            "dtype": dtype,
            "precision": precision,
            "device": device,
            GRAPHS: described([graph], isinstance(state_size, tuple)),
        }
    )
    layer.load_state_dict(arrays)
    return layer
