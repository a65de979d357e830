"""The module that `scan` returns, which traces its cell again whenever the cell changes."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from rnnfast._base.checks import flag
from rnnfast._tracer import BATCH_SIZE
from rnnfast.layers import Recurrent
from rnnfast.torch._call import Arguments
from rnnfast.torch._scan import _cell, _check
from rnnfast.torch._scan._capture import capture
from rnnfast.torch._scan._cell import shaped_as, tensors_in
from rnnfast.torch._scan._program import Program
from rnnfast.torch._scan._settings import key_of
from rnnfast.torch._tensors import is_transforming

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MAX_TRACES = 8


class _Trace(NamedTuple):
    program: Program
    state: Any  # a state of no rows
    functions: list[type]  # the custom Functions that the step applies, whose attributes may change
    functions_key: Any


@contextlib.contextmanager
def _plain_autograd(x: Any) -> Iterator[None]:
    """Set aside the caller's modes, and leave its random numbers as they are."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch._C._DisableAutocast(),
        torch.autograd.graph.saved_tensors_hooks(lambda saved: [saved], lambda kept: kept[0]),
        torch.random.fork_rng(_check.devices_of(x)),
    ):
        yield


def _sample(tree: Any, *extents: int) -> Any:
    """Return the start of each tensor, repeated as needed to give its first axes these extents."""

    def sampled(tensor: Tensor) -> Tensor:
        for axis, extent in enumerate(extents):
            if not tensor.shape[axis]:
                return tensor.new_zeros(*extents, *tensor.shape[len(extents) :])
            order = torch.arange(extent, device=tensor.device) % tensor.shape[axis]
            tensor = tensor.detach().index_select(axis, order)
        return tensor

    return pytree.tree_map(sampled, tree)


def _layout(tree: Any, axes: int) -> Hashable:
    is_plain = isinstance(tree, Tensor) or _cell.is_flat(tree)
    parts = [(part.shape[axes:], part.dtype, part.device) for part in tensors_in("input", tree)]
    return isinstance(tree, Tensor) if is_plain else pytree.tree_structure(tree), *parts


class Scan(nn.Module):  # type: ignore[misc]
    """The module that `rnnfast.torch.scan` returns. Its `cell` is the module that it was given.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> list(rf.torch.scan(torch.nn.GRUCell(3, 8, bias=False)).state_dict())
    ['cell.weight_ih', 'cell.weight_hh']
    """

    def __init__(self, cell: nn.Module, batch_first: bool) -> None:
        super().__init__()
        self.cell = cell
        self.batch_first = batch_first
        self.training = cell.training
        self._traces: dict[Hashable, _Trace] = {}
        self._example: tuple[Any, Any] | None = None  # a few rows of the last traced call

    def forward(
        self,
        input: Any,
        state: Any = None,
        lengths: Tensor | ArrayLike | None = None,
        resets: Tensor | ArrayLike | None = None,
        *,
        checkpoint_every: int | None = None,
    ) -> tuple[Any, Any]:
        """Run the cell over a batch of sequences.

        Parameters
        ----------
        input : Tensor of shape (T, N, ...), or a tuple of them
            The cell gets one step of each. With `batch_first`, the first axes are (N, T).
        state : Tensor of shape (N, ...), or a tuple or dict of them, optional
            The initial state. The default is zeros, for a cell that takes None to mean that.
        lengths : Tensor or array-like of shape (N,), optional
            Each row's number of steps. Past it the output is zero and the state stays as it is.
        resets : Tensor or array-like of bool, optional
            Shaped as the first two axes of the input. True zeroes that row's state before the step.
            In reinforcement learning, that is the previous step's `done`.
        checkpoint_every : int, optional
            Keep only the state of every so many steps, and recompute the rest in the backward pass.

        Returns
        -------
        output : Tensor, or a tuple of them
            The cell's output at every step, with the first two axes of the input.
        state : Tensor, or a tuple or dict of them
            The final state.

        Raises
        ------
        rnnfast.TraceError
            If the step does what the engine cannot, or its trace does not give the cell's results.

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> y, h = rf.torch.scan(torch.nn.GRUCell(3, 8))(torch.ones(5, 2, 3), lengths=[5, 2])
        >>> bool(y[2:, 1].any()), torch.equal(h[1], y[1, 1])
        (False, True)
        """
        parts = tensors_in("input", input)
        if any(part.dim() < 2 or part.shape[:2] != parts[0].shape[:2] for part in parts):
            shapes = ", ".join(str(tuple(part.shape)) for part in parts)
            raise ValueError(
                f"input has shape {shapes}, but needs the same time and batch axes first"
            )
        if self.batch_first:
            input = shaped_as(input, [part.transpose(0, 1) for part in parts])
            resets = None if resets is None else torch.as_tensor(resets).transpose(0, -1)
        rows = parts[0].shape[0 if self.batch_first else 1]
        for part in () if state is None else tensors_in("state", state):
            if part.shape[:1] != (rows,):
                raise ValueError(
                    f"state has shape {tuple(part.shape)}, but the batch has {rows} rows"
                )

        if is_transforming():
            if state is None:
                state = _cell.zero_state(self.cell, pytree.tree_map(lambda x: x[0], input))
            y, state = _cell.loop(
                partial(_cell.call_cell, self.cell), input, state, lengths, resets
            )
        else:
            arguments = Arguments(lengths, resets, False, False, checkpoint_every)
            y, state = self._run(input, state, arguments)
        return pytree.tree_map(lambda a: a.transpose(0, 1), y) if self.batch_first else y, state

    def to_native(self) -> Recurrent:
        """Make the `rnnfast.scan` layer that computes the same, to stream, save or export.

        It has the shapes of the last call that was traced, so call the module first, unless the
        cell has an `input_size` and takes None as its state.

        Returns
        -------
        layer
            It has a copy of the weights, and is time-first. Each tensor of x, of the state and of
            the output is flattened to a row, and several outputs are joined. Ids become floats.
            The buffers that the step reads are among its weights.

        Raises
        ------
        rnnfast.TraceError
            If part of the work on x must stay in torch, as dropout or a sort does. Convolutions,
            poolings and embeddings of x move to the engine.

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> rf.torch.scan(torch.nn.LSTMCell(3, 8)).to_native()
        Scan(input_size=3, state_size=(8, 8))
        """
        example = self._example
        if example is None:
            width, weight = getattr(self.cell, "input_size", None), next(self.parameters(), None)
            if not isinstance(width, int) or weight is None:
                raise RuntimeError(
                    "the shapes of x and the state are unknown: call the module first"
                )
            example = weight.new_zeros(1, 1, width), None
        trace, values = self._trace_for(example[0], example[1], None, is_whole=True)
        return trace.program.native(values)

    # Tracing needs real tensors, so the compiler breaks its graph here.
    @torch.compiler.disable(reason="rnnfast.torch.scan traces its cell itself")  # type: ignore[untyped-decorator]
    def _run(self, x: Any, state: Any, arguments: Arguments) -> tuple[Any, Any]:
        trace, values = self._trace_for(x, state, arguments.lengths)
        inputs = tensors_in("input", x)
        if state is None:
            state = _sample(trace.state, inputs[0].shape[1])
        y, final = trace.program.run(values, inputs, tensors_in("state", state), arguments)
        return y, shaped_as(state, final)

    def _trace_for(
        self, x: Any, state: Any, lengths: Any, is_whole: bool = False
    ) -> tuple[_Trace, dict[Any, Any]]:
        """Return a trace that holds for the cell as it now is, and its `values_once`."""
        contents = _cell.contents_of(self.cell)
        layouts = _layout(x, 2), state is None or _layout(state, 1)
        key = contents.shapes, contents.settings, layouts, is_whole
        trace = self._traces.get(key)
        values = None
        if trace is not None and key_of(trace.functions, set()) == trace.functions_key:
            values = trace.program.values_once(contents.tensors)
        if trace is None or values is None:
            with _plain_autograd(x):
                trace = self._trace(x, state, lengths, is_whole)
            self._traces = dict([*self._traces.items()][1 - _MAX_TRACES :]) | {key: trace}
            values = trace.program.values_once(contents.tensors)
            if values is None:
                raise ValueError("the cell reads a NaN of its weights into Python")
        return trace, values

    def _trace(self, x: Any, state: Any, lengths: Any, is_whole: bool) -> _Trace:
        if lengths is not None and tensors_in("input", x)[0].numel():
            # Padding may hold anything, so the samples come from the longest row.
            row, length = (
                int(torch.as_tensor(lengths).argmax()),
                int(torch.as_tensor(lengths).max()),
            )
            x = pytree.tree_map(lambda a: a[: max(length, 0), row : row + 1], x)
        x = _sample(x, _check.STEPS, _check.ROWS)
        first = pytree.tree_map(lambda part: part[0, :BATCH_SIZE], x)
        if state is None:
            with _cell.with_copies(self.cell):
                start = _sample(_cell.zero_state(self.cell, first), _check.ROWS)
        else:
            start = _sample(state, _check.ROWS)
        step = capture(self.cell, first, _sample(start, BATCH_SIZE))
        is_tuple = not isinstance(x, Tensor), not isinstance(start, Tensor)
        program = Program(step, _cell.contents_of(self.cell).names, is_tuple, is_whole)
        _check.check(self.cell, program, x, start, state is None)
        self._example = x, None if state is None else start
        no_rows = pytree.tree_map(lambda part: part[:0], start)
        return _Trace(program, no_rows, step.functions, key_of(step.functions, set()))

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        # A file gets the example's shapes, but none of the user's data.
        example = pytree.tree_map_only(Tensor, torch.zeros_like, self._example)
        return state | {"_traces": {}, "_example": example}


def scan(cell: nn.Module, *, batch_first: bool = False) -> Scan:
    """Run a module that computes one step over whole sequences, on the engine.

    The cell is traced at the first call, and again when a shape, its mode or one of its attributes
    changes. Each trace is checked against the cell itself, in outputs and gradients.

    Parameters
    ----------
    cell : torch.nn.Module
        `cell(x_t, state)` returns the new state, as torch.nn.LSTMCell does, and then the output is
        the state or its first tensor. Or it returns `(output, new_state)`. Every tensor has the
        batch as its first axis. x, the state and the output may each be a tuple or dict of tensors.
        Wrap a cell of any other signature in a module that has this one.
    batch_first : bool, default False
        Whether the input, the output and `resets` start with the axes (N, T).

    Returns
    -------
    torch.nn.Module
        `y, state = module(x, state=None, lengths=None, resets=None)` runs it on x of shape
        (T, N, ...). It shares the cell's Parameters. Its state dict has "cell." before each of the
        cell's names; to keep a model's names as they were, hold the scan in a list or a closure.

    Notes
    -----
    What the step may use depends on what each part of it reads:

    - The weights alone: any operator that draws no random numbers and changes no buffer, such as
      `weight_norm`, a pruning mask or `matrix_exp`.
    - x and the weights: any operator that treats each row alone, such as an embedding.
    - The state: linear layers, `einsum`, torch.nn's activations, softmax, layer, RMS and group
      norm, slices, joins, writes in place, and the parts of whole models, such as convolutions.

    Dropout, `rand_like` and `randn_like` are drawn for each step, and need the batch as their first
    axis. Gradients may be shaped by `detach`, `no_grad`, and an `autograd.Function` whose backward
    is linear in its gradient, as a spike's surrogate is; such a Function rules out double backward.
    Work that does not read the state runs in torch before the loop if the engine lacks it, and so
    do convolutions, poolings and embeddings of x.

    A call raises `rnnfast.TraceError` for anything else: a branch on x or the state, mixing rows,
    sorting the state, a backward hook, a backward that clips its gradient, Python's or NumPy's
    random numbers, or a running total in the cell's attributes. It also raises if the trace differs
    from the cell by more than 1e-3, or 1e-6 in float64, over three steps of your data and of random
    data.

    A change to a hook, or within an attribute such as `cell.config.temperature`, causes a new
    trace. Keep a value that changes often in a buffer, and use it as a tensor. A change to a global
    or to a closure's variable is not seen: make a new scan. Forward hooks count for their results,
    but are not called at each step. Nothing is stored in the cell either: `self.last = h` gives a
    warning, so return such a value as an output.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> cell = torch.nn.LSTMCell(3, 8)
    >>> y, (h, c) = rf.torch.scan(cell)(torch.ones(5, 2, 3))
    >>> y.square().sum().backward()
    >>> tuple(y.shape), tuple(cell.weight_hh.grad.shape)
    ((5, 2, 8), (32, 8))
    """
    if not isinstance(cell, nn.Module):
        raise TypeError(f"cell must be a torch.nn.Module, got {type(cell).__name__}")
    if isinstance(cell, nn.RNNBase):
        raise TypeError(f"a {type(cell).__name__} already takes whole sequences: use convert")
    return Scan(cell, flag("batch_first", batch_first))


# The class is private, so a user could not list it for `weights_only` loading.
torch.serialization.add_safe_globals([Scan])
