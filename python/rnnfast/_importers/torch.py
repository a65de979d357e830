"""Builds a layer from a PyTorch state dict."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast._importers.weights import Imported, build, cell_of, matrix_shape, weight_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_FIRST_WEIGHT = re.compile(r"(?:(.*)\.)?weight_ih(?:_l0)?")


def from_torch(state_dict: Mapping[str, ArrayLike], prefix: str = "", **options: Any) -> Imported:
    """Build a layer from the weights of a torch.nn.RNN, GRU or LSTM, or of one of their cells.

    The cell, sizes, directions and dtype are inferred from the weights. float16 and bfloat16 widen
    to float32. PyTorch itself is not needed.

    Parameters
    ----------
    state_dict : mapping of str to tensor or array
        A model's `state_dict()`, or the same as read from a file.
    prefix : str, default ""
        The recurrent module's path in the model, such as "encoder.rnn". It is empty if the model is
        that module itself.
    **options
        Arguments for the layer's constructor, which must not contradict the weights. Any of
        `rnnfast.RNN`, `GRU` or `LSTM` may be given; the usual ones are under Other Parameters.

    Returns
    -------
    RNN, GRU or LSTM
        A layer with copies of the weights.

    Other Parameters
    ----------------
    nonlinearity : {"tanh", "relu"}
        Required for an RNN, because a state dict does not record it.
    batch_first : bool, default False
        Whether the module was batch-first, which a state dict does not record either.
    dropout : float, default 0.0
        The dropout rate between the layers, for further training.
    dtype : {"float32", "float64"}, optional
        The layer's dtype, in place of the weights' own.

    Raises
    ------
    ValueError
        If there is no recurrent module under `prefix`, in which case the message lists the prefixes
        that have one. Also if other tensors lie under it, as after pruning or weight norm.

    Notes
    -----
    A cell, such as `LSTMCell`, becomes a layer of depth one. The weights of rnnfast's own variants,
    such as `ResidualLSTM`, can look like a plain LSTM's and would be read as one. For those, build
    the layer and call `load_state_dict`.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> model = torch.nn.ModuleDict({"encoder": torch.nn.LSTM(3, 8, num_layers=2)})
    >>> rf.from_torch(model.state_dict(), "encoder", batch_first=True)
    LSTM(3, 8, num_layers=2, batch_first=True)
    """
    weights = _under_prefix(state_dict, prefix)
    if "weight_hh_l0" not in weights:
        raise ValueError(f"the state dict lacks weight_hh_l0; it has {listed(weights)}")
    if "weight_hr_l0" in weights:
        projection = matrix_shape("weight_hr_l0", weights["weight_hr_l0"])[0]
        return build("LSTM", weights, options, proj_size=projection)
    cell = cell_of("weight_hh_l0", weights["weight_hh_l0"], gate_axis=0)
    if cell == "RNN" and "nonlinearity" not in options:
        raise ValueError(
            "a state dict does not record an RNN's nonlinearity: pass nonlinearity='tanh' or 'relu'"
        )
    return build(cell, weights, options)


def _under_prefix(state_dict: Mapping[str, Any], prefix: str) -> dict[str, Array]:
    """Return the module's weights without the prefix. A cell's get the suffix of a first layer."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"state_dict must map names to tensors, got {type(state_dict).__name__}: "
            "pass the result of model.state_dict() or torch.load"
        )
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string, got {type(prefix).__name__}")
    names = [name for name in state_dict if isinstance(name, str)]
    modules = {match[1] or "" for match in map(_FIRST_WEIGHT.fullmatch, names) if match}
    module = prefix.removesuffix(".")
    if module not in modules:
        hint = f"use one of {listed(map(repr, modules))}" if modules else f"it has {listed(names)}"
        raise ValueError(f"the state dict has no weight_ih under prefix {prefix!r}; {hint}")
    start = f"{module}." if module else ""
    suffix = "" if f"{start}weight_ih_l0" in state_dict else "_l0"
    return {
        name.removeprefix(start) + suffix: weight_array(name, state_dict[name])
        for name in names
        if name.startswith(start)
    }
