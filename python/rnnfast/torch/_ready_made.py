"""The ready-made cells as modules, and the module for any other traced layer."""

from rnnfast._base.docstrings import filled
from rnnfast.torch._module import RecurrentModule

_with_shared_docs = filled(
    call="""
    It is called as `rnnfast.torch.LSTM` is. Each tensor of the state is (layers × directions, N,
    width).
    """,
    arguments="""
    *args
        `input_size`, `hidden_size` and `num_layers`, by position.
    device : torch.device or str, optional
        The CPU, a CUDA device, or "meta" to initialise later. By default it is torch's default.
    dtype : torch.dtype, optional
        torch.float32 or torch.float64. By default it is torch's default.
    **options
        Any argument of the native class, by keyword. Without `seed`, the first weights follow
        torch's generator.
    """,
)


class TracedModule(RecurrentModule):
    """What `from_native` makes of the result of `rnnfast.scan`, or of a user's `rnnfast.Cell`."""


@_with_shared_docs
class SLSTM(RecurrentModule):
    """The sLSTM as a PyTorch module.

    `rnnfast.cells.SLSTM` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, (h, c, n, m) = rf.torch.SLSTM(3, 8, heads=2)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "SLSTM"


@_with_shared_docs
class MinGRU(RecurrentModule):
    """The minGRU as a PyTorch module.

    `rnnfast.cells.MinGRU` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, h = rf.torch.MinGRU(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "MinGRU"


@_with_shared_docs
class SRU(RecurrentModule):
    """The simple recurrent unit as a PyTorch module.

    `rnnfast.cells.SRU` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, c = rf.torch.SRU(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "SRU"


@_with_shared_docs
class IndRNN(RecurrentModule):
    """The IndRNN as a PyTorch module.

    `rnnfast.cells.IndRNN` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, h = rf.torch.IndRNN(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "IndRNN"


@_with_shared_docs
class LRU(RecurrentModule):
    """The linear recurrent unit as a PyTorch module.

    `rnnfast.cells.LRU` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, (real, imaginary) = rf.torch.LRU(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "LRU"


@_with_shared_docs
class CfC(RecurrentModule):
    """The closed-form continuous-time network as a PyTorch module.

    `rnnfast.cells.CfC` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, h = rf.torch.CfC(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "CfC"


@_with_shared_docs
class LIF(RecurrentModule):
    """A layer of spiking neurons as a PyTorch module.

    `rnnfast.cells.LIF` has the equations.

    $call

    Parameters
    ----------
    $arguments

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> y, (v, spikes) = rf.torch.LIF(3, 8)(torch.ones(5, 2, 3))
    >>> tuple(y.shape)
    (5, 2, 8)
    """

    _rnnfast_cell = "LIF"


READY_MADE: dict[str, type[RecurrentModule]] = {
    module._rnnfast_cell: module for module in (SLSTM, MinGRU, SRU, IndRNN, LRU, CfC, LIF)
}
