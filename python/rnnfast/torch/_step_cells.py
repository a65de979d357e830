"""Replacements for torch.nn's three cells, which compute one step."""

from __future__ import annotations

from typing import Any, ClassVar

import torch
from torch import nn

from rnnfast._base.docstrings import filled
from rnnfast.layers import CELLS
from rnnfast.torch._classes import Converted
from rnnfast.torch._native import REFUSALS, short_call
from rnnfast.torch._tensors import is_transforming, named_tensors
from rnnfast.torch._weights import Mirror

_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_with_shared_docs = filled(
    summary="""
    Under `torch.no_grad` a step runs on the engine, which reads the Parameters in place. Otherwise
    it runs on torch's operators. To train fast, give the whole sequence to `rnnfast.torch.scan`.
    """,
    sizes="""
    input_size : int
        The width of the input.
    hidden_size : int
        The width of the state.
    bias : bool, default True
        Whether the cell has biases.
    """,
    placement="""
    device : torch.device or str, optional
        Where the weights are. By default it is torch's default.
    dtype : torch.dtype, optional
        Their type. By default it is torch's default.
    """,
)


class StepCell(Converted):
    """The base class of the three cells. Their sizes are whatever their weights' shapes say."""

    _rnnfast_cell: ClassVar[str]
    _mirror: Mirror | None = None
    _rnnfast_sizes: tuple[Any, ...]  # the arguments that the mirror was made with

    def forward(self, input: torch.Tensor, hx: Any = None) -> Any:
        """Compute one step, as torch's cell does.

        Parameters
        ----------
        input : Tensor of shape (N, input_size) or (input_size,)
            One step of each row.
        hx : Tensor, or for the LSTM a pair of them, optional
            The state, of shape (N, hidden_size) or (hidden_size,). The default is zeros.

        Returns
        -------
        Tensor, or for the LSTM a pair of them
            The new state.

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> with torch.no_grad():
        ...     h = rf.torch.GRUCell(3, 8)(torch.ones(2, 3))
        >>> tuple(h.shape)
        (2, 8)
        """
        if type(input) is torch.Tensor:
            if not (torch.is_grad_enabled() or torch.compiler.is_compiling() or is_transforming()):
                state = _step_on_engine(self, input, hx)
                if state is not None:
                    return state
        elif isinstance(input, torch.fx.Proxy):
            return self._record_as_leaf(input, hx)
        return super().forward(input, hx)


def _step_on_engine(cell: StepCell, x: torch.Tensor, hx: Any) -> Any:
    """Return the new state, or None for a call that torch must compute or find fault with."""
    if not x.is_cpu or x.dim() not in (1, 2) or torch._C._is_any_autocast_enabled():
        return None
    is_pair = cell._rnnfast_cell == "LSTM"
    try:
        weights = named_tensors(cell, _NAMES)
        if weights[2] is None and weights[3] is None:
            del weights[2:]
        nonlinearity = cell.nonlinearity if cell._rnnfast_cell == "RNN" else None
        sizes = weights[0].shape[1], weights[1].shape[1], len(weights) > 2, nonlinearity
        mirror = cell._mirror
        if mirror is None or cell._rnnfast_sizes != sizes:
            mirror = _new_mirror(cell, *sizes)
        new = short_call(mirror, weights, x, hx if is_pair or hx is None else [hx])[1]
    except REFUSALS:
        return None
    first = (0,) * (3 - x.dim())
    h = torch.from_numpy(new[0][first])
    return (h, torch.from_numpy(new[1][first])) if is_pair else h


def _new_mirror(cell: StepCell, inputs: int, width: int, bias: bool, nonlinearity: Any) -> Mirror:
    options = {} if nonlinearity is None else {"nonlinearity": nonlinearity}
    mirror = Mirror.of(CELLS[cell._rnnfast_cell](inputs, width, bias=bias, **options))
    cell._rnnfast_sizes, cell._mirror = (inputs, width, bias, nonlinearity), mirror
    return mirror


@_with_shared_docs
class RNNCell(StepCell, nn.RNNCell):  # type: ignore[misc]
    """A replacement for torch.nn.RNNCell.

    $summary

    Parameters
    ----------
    $sizes
    nonlinearity : {"tanh", "relu"}, default "tanh"
        The activation function.
    $placement

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> tuple(rf.torch.RNNCell(3, 8)(torch.ones(2, 3)).shape)
    (2, 8)
    """

    _rnnfast_cell = "RNN"


@_with_shared_docs
class GRUCell(StepCell, nn.GRUCell):  # type: ignore[misc]
    """A replacement for torch.nn.GRUCell.

    $summary

    Parameters
    ----------
    $sizes
    $placement

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> tuple(rf.torch.GRUCell(3, 8)(torch.ones(2, 3)).shape)
    (2, 8)
    """

    _rnnfast_cell = "GRU"


@_with_shared_docs
class LSTMCell(StepCell, nn.LSTMCell):  # type: ignore[misc]
    """A replacement for torch.nn.LSTMCell.

    $summary

    Parameters
    ----------
    $sizes
    $placement

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> h, c = rf.torch.LSTMCell(3, 8)(torch.ones(2, 3))
    >>> tuple(c.shape)
    (2, 8)
    """

    _rnnfast_cell = "LSTM"
