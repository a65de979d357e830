"""The other layers of a whole model, for a step: embeddings, batch norm and recurrent layers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._tracer import as_operand, naming, replay_layer


def embedding(ids: Any, table: Any) -> Any:
    """Look up rows of a table, by ids that are part of x or of the state.

    Parameters
    ----------
    ids : array_like of shape (N, ...)
        Whole numbers from 0 to `len(table) - 1`. A step holds them as floats, like all its values.
    table : array_like of shape (count, width)
        A row of finite numbers for each id.

    Returns
    -------
    ndarray of shape (N, ..., width)
        Each id's row. A step cannot raise an error, so any other id gives a row of NaN.

    Examples
    --------
    >>> import rnnfast as rf
    >>> def step(p, x, total):
    ...     total = total + rf.ops.embedding(x[:, 0], p["table"])
    ...     return total, total
    >>> layer = rf.scan(step, {"table": [[1], [10], [100]]}, input_size=1, state_size=1)
    >>> layer([[2], [0], [3]])[0].ravel().tolist()
    [100.0, 101.0, nan]
    """
    ids, table = as_operand("ids", ids), as_operand("table", table)
    if table.ndim != 2:
        raise ValueError(f"table has shape {table.shape}, but must be (count, width)")
    if isinstance(table, np.ndarray) and not np.isfinite(table).all():
        raise ValueError("table must be finite: in place of -inf, use a large negative number")
    # Every back end can run this as a product. The CPU's planner recognises it, and reads one row.
    with naming("rf.ops.embedding"), np.errstate(invalid="ignore"):
        one_hot = (ids[..., None] == np.arange(len(table))).astype(table.dtype)
        return one_hot @ table / one_hot.sum(-1, keepdims=True)


def batch_norm(
    x: Any, mean: Any, variance: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """Apply a trained batch norm, with its stored statistics.

    The four vectors are folded into one scale and one shift, once for each set of weights. A step
    then costs one multiply-add for each element.

    Parameters
    ----------
    x : array_like of shape (N, channels, ...)
        The values to normalise.
    mean, variance : array_like of shape (channels,)
        The running statistics. For a model that will be trained, keep them out of `params`.
    weight, bias : array_like of shape (channels,), optional
        The scale and the shift that follow the normalisation.
    eps : float, default 1e-5
        What is added to the variance.

    Returns
    -------
    ndarray
        `(x - mean) / sqrt(variance + eps) * weight + bias`, for each channel.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.batch_norm([[5, 5]], [1, 3], [4, 16], eps=0).tolist()
    [[2.0, 0.5]]
    """
    x = as_operand("x", x)
    if x.ndim < 2:
        raise ValueError(f"x has shape {x.shape}, but must be (N, channels, ...)")

    def by_channel(name: str, vector: Any) -> Any:
        checked = checks.require_shape(name, as_operand(name, vector), x.shape[1:2])
        return checked.reshape(-1, *[1] * (x.ndim - 2))

    gain = 1 if weight is None else by_channel("weight", weight)
    scale = gain / np.sqrt(by_channel("variance", variance) + eps)
    shift = -by_channel("mean", mean) * scale
    return x * scale + (shift if bias is None else shift + by_channel("bias", bias))


def recurrent(
    layer: Any, p: Mapping[str, Any], x: Any, state: Any, prefix: str = ""
) -> tuple[Any, Any]:
    """Run one step of a recurrent layer, as part of a larger step.

    The layer gives only its structure, and acts as in inference. The weights come from `p`, so the
    larger model trains and saves them. If the layer has a `start_state`, give it to the larger
    model too.

    Parameters
    ----------
    layer : recurrent layer
        Any in one direction: a built-in one, a `Cell`, or a scan.
    p : dict of str to array_like
        It has each name in `layer.state_dict()`, after `prefix`, and may have others.
    x : array_like of shape (N, input_size)
        The layer's input. Several inputs are joined.
    state : array_like of shape (N, width), or a tuple of them
        One array for each of the layer's, layer by layer. For an LSTM of two layers, that is
        (h0, h1, c0, c1).
    prefix : str, default ""
        What tells this layer's weights from the others in `p`.

    Returns
    -------
    y : ndarray of shape (N, output_size)
        The top layer's output.
    state : ndarray, or a tuple of them
        The new state, shaped as the old.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> lstm = rf.LSTM(1, 20, seed=0)
    >>> def step(p, x, state):
    ...     y, state = rf.ops.recurrent(lstm, p, x, state)
    ...     return y @ p["dense"].T, state
    >>> params = lstm.state_dict() | {"dense": np.ones((1, 20))}
    >>> model = rf.scan(step, params, input_size=1, state_size=(20, 20))
    >>> x = np.ones((5, 3, 1))
    >>> np.allclose(model(x)[0][..., 0], lstm(x)[0].sum(-1), atol=1e-5)
    True
    """
    if not hasattr(layer, "_engine_labels"):
        raise TypeError(f"layer must be a recurrent layer of rnnfast, got {type(layer).__name__}")
    if layer.bidirectional:
        raise ValueError("a bidirectional layer needs the whole sequence, so it has no one step")
    weights = {}
    for name, shape in layer._shapes().items():
        if prefix + name not in p:
            raise ValueError(f"p lacks {prefix + name!r}: add the layer's state_dict() to params")
        weights[name] = checks.require_shape(
            prefix + name, as_operand(name, p[prefix + name]), shape
        )
    x = as_operand("x", x)
    checks.require_shape("x", x, (len(x), layer._input_width))
    widths = [width for slots, width in layer._state.shapes for _ in range(slots)]
    is_tuple = isinstance(state, tuple | list)
    parts = [as_operand("state", part) for part in (state if is_tuple else [state])]
    if [part.shape for part in parts] != [(len(x), width) for width in widths]:
        raise ValueError(
            f"state has the shapes {[part.shape for part in parts]}, but this layer needs arrays "
            f"of {len(x)} rows and the widths {tuple(widths)}"
        )
    y, new = replay_layer(layer, weights, x, parts)
    return y, tuple(new) if is_tuple else new[0]
