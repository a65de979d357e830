"""The six modules, each with the equations and options of the native layer of its name."""

from torch import nn

from rnnfast._base.docstrings import filled
from rnnfast.torch import _docs
from rnnfast.torch._module import RecurrentModule

_with_shared_docs = filled(
    shapes=_docs.SHAPES,
    sizes=_docs.SIZES,
    layout=_docs.LAYOUT,
    projection=_docs.PROJECTION,
    torch_arguments=_docs.TORCH_ARGUMENTS,
    shared_options=_docs.SHARED_OPTIONS,
    lstm_options=_docs.LSTM_OPTIONS,
)


@_with_shared_docs
class RNN(RecurrentModule, nn.RNN):  # type: ignore[misc]
    """Elman's network, as a replacement for torch.nn.RNN. `rnnfast.RNN` has the equations.

    Call it as ``output, h = module(input, h)``, with h of shape (layers × directions, N,
    hidden_size).

    $shapes

    Parameters
    ----------
    $sizes
    nonlinearity : {"tanh", "relu", "sigmoid"}, default "tanh"
        The activation function.
    $layout
    $torch_arguments

    Other Parameters
    ----------------
    order : int, default 1
        How many earlier outputs feed a step. The state holds them side by side, newest first.
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> rnn = rf.torch.RNN(3, 8, nonlinearity="relu", seed=0)
    >>> y, h = rnn(torch.ones(5, 2, 3))
    >>> tuple(y.shape), tuple(h.shape)
    ((5, 2, 8), (1, 2, 8))
    """

    _rnnfast_cell = "RNN"
    proj_size = 0

    @property
    def mode(self) -> str:
        """The cell's name as torch.nn.RNN gives it, such as "RNN_TANH"."""
        return f"RNN_{self.nonlinearity.upper()}"

    @mode.setter
    def mode(self, name: str) -> None:
        self.nonlinearity = name.removeprefix("RNN_").lower()


@_with_shared_docs
class GRU(RecurrentModule, nn.GRU):  # type: ignore[misc]
    """The gated recurrent unit, as a replacement for torch.nn.GRU. `rnnfast.GRU` has the equations.

    Call it as ``output, h = module(input, h)``, with h of shape (layers × directions, N,
    hidden_size).

    $shapes

    Parameters
    ----------
    $sizes
    $layout
    $torch_arguments

    Other Parameters
    ----------------
    reset_after : bool, default True
        Apply the reset gate after the recurrent product, as torch does, instead of before it.
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> gru = rf.torch.GRU(3, 8, batch_first=True, bidirectional=True, seed=0)
    >>> y, h = gru(torch.ones(2, 5, 3))
    >>> tuple(y.shape), tuple(h.shape)
    ((2, 5, 16), (2, 2, 8))
    """

    _rnnfast_cell = mode = "GRU"
    proj_size = 0


@_with_shared_docs
class LSTM(RecurrentModule, nn.LSTM):  # type: ignore[misc]
    """The LSTM, as a replacement for torch.nn.LSTM. `rnnfast.LSTM` has the equations.

    Call it as ``output, (h, c) = module(input, (h, c))``, with h and c of shape (layers ×
    directions, N, hidden_size). With `proj_size`, h has that width.

    $shapes

    Parameters
    ----------
    $sizes
    $layout
    $projection
    $torch_arguments

    Other Parameters
    ----------------
    $lstm_options
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> lstm = rf.torch.LSTM(3, 8, num_layers=2, seed=0)
    >>> y, (h, c) = lstm(torch.ones(5, 4, 3))
    >>> tuple(y.shape), tuple(h.shape)
    ((5, 4, 8), (2, 4, 8))
    >>> y.square().mean().backward()
    >>> tuple(lstm.weight_hh_l1.grad.shape)
    (32, 8)
    """

    _rnnfast_cell = mode = "LSTM"


@_with_shared_docs
class HighwayLSTM(RecurrentModule):
    """The Highway LSTM as a PyTorch module. `rnnfast.HighwayLSTM` has the equations.

    Call it as ``output, (h, c) = module(input, (h, c))``, with h and c of shape (layers ×
    directions, N, hidden_size). With `proj_size`, h has that width. Each layer above the first lets
    in the cell state of the layer below, so all must have one width.

    $shapes

    Parameters
    ----------
    $sizes
    $layout
    $projection
    $torch_arguments

    Other Parameters
    ----------------
    highway_dropout : float, default 0.0
        The dropout rate on the connection from the cell state below.
    $lstm_options
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> lstm = rf.torch.HighwayLSTM(3, 8, num_layers=3, proj_size=4, seed=0)
    >>> y, (h, c) = lstm(torch.ones(5, 2, 3))
    >>> tuple(y.shape), tuple(h.shape), tuple(c.shape)
    ((5, 2, 4), (3, 2, 4), (3, 2, 8))
    """

    _rnnfast_cell = "HighwayLSTM"


@_with_shared_docs
class ResidualLSTM(RecurrentModule):
    """The Residual LSTM as a PyTorch module. `rnnfast.ResidualLSTM` has the equations.

    Call it as ``output, (h, c) = module(input, (h, c))``, with h and c of shape (layers ×
    directions, N, hidden_size). With `proj_size`, h has that width.

    $shapes

    Parameters
    ----------
    $sizes
    $layout
    $projection
    $torch_arguments

    Other Parameters
    ----------------
    $lstm_options
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> lstm = rf.torch.ResidualLSTM(3, 8, num_layers=3, seed=0)
    >>> y, (h, c) = lstm(torch.ones(5, 2, 3))
    >>> tuple(y.shape), tuple(c.shape)
    ((5, 2, 8), (3, 2, 8))
    """

    _rnnfast_cell = "ResidualLSTM"


@_with_shared_docs
class RHN(RecurrentModule):
    """The Recurrent Highway Network as a PyTorch module. `rnnfast.RHN` has the equations.

    Call it as ``output, h = module(input, h)``, with h of shape (layers × directions, N,
    hidden_size).

    $shapes

    Parameters
    ----------
    $sizes
    $layout
    $torch_arguments

    Other Parameters
    ----------------
    depth : int, default 1
        The number of highway layers in each step.
    coupled : bool, default True
        Make the carry gate 1 minus the transform gate, instead of a gate of its own.
    transform_bias : float, default -2.0
        The initial bias of the transform gate.
    $shared_options

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> rhn = rf.torch.RHN(3, 8, depth=4, seed=0)
    >>> y, h = rhn(torch.ones(5, 2, 3))
    >>> tuple(y.shape), tuple(h.shape)
    ((5, 2, 8), (1, 2, 8))
    """

    _rnnfast_cell = "RHN"


MODULES: dict[str, type[RecurrentModule]] = {
    module._rnnfast_cell: module for module in (RNN, GRU, LSTM, HighwayLSTM, ResidualLSTM, RHN)
}
