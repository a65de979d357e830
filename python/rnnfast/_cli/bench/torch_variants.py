"""Runs a workload in PyTorch. Its inputs and results are converted outside the timed step."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from rnnfast._base.types import Array
from rnnfast._cli.bench import torch_cells
from rnnfast._cli.bench.loops import FORMS, run_stack
from rnnfast._cli.bench.timing import Variant
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors

# A forward pass takes x and the state, and returns y and the final state.
Forward: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]
Weights: TypeAlias = dict[str, Any]

_MODULE_OPTIONS = {"bias", "batch_first", "bidirectional", "proj_size"}
_WRITTEN_CELLS: dict[str, Callable[..., Any]] = {
    "RHN": torch_cells.rhn,
    "HighwayLSTM": torch_cells.highway_lstm,
    "ResidualLSTM": torch_cells.residual_lstm,
}
# A script is profiled and optimised during its first calls, forward and then backward.
_SCRIPT_WARM_UPS = 3


@contextlib.contextmanager
def _setting(threads: int, training: bool) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.inference_mode(not training), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LSTM with projections")
            yield
    finally:
        torch.set_num_threads(before)


def _dtype(work: Workload) -> torch.dtype:
    """Return PyTorch's dtype. For bfloat16 it keeps nothing in float32, although rnnfast does."""
    return getattr(torch, work.layer.precision or work.layer.dtype.name)


def _module(work: Workload) -> tuple[Forward, Weights]:
    layer = work.layer
    module = getattr(torch.nn, layer._cell)(
        layer.input_size,
        layer.hidden_size,
        layer.num_layers,
        **{name: getattr(layer, name) for name in work.features & _MODULE_OPTIONS},
        dtype=_dtype(work),
    )
    module.load_state_dict({name: torch.tensor(w) for name, w in layer._parameters().items()})
    return module.train(work.training), dict(module.named_parameters())


def _stack(work: Workload, cell: Callable[..., Any], weights: Weights) -> Forward:
    """Stack one of `torch_cells`. The final state is a list of each layer's (h,) or (h, c)."""
    layers: list[Weights] = [{} for _ in range(work.layer.num_layers)]
    for name, weight in weights.items():
        base, _, suffix = name.rpartition("_l")
        index, _, depth = suffix.partition("_d")
        if depth:
            layers[int(index)].setdefault(base, []).append(weight)
        else:
            layers[int(index)][base] = weight

    def forward(x: Any, states: Any) -> tuple[Any, Any]:
        finals, cells = [], None
        for own, state in zip(layers, states, strict=True):
            if work.layer._cell == "RHN":
                x, *final = cell(x, *state, own["weight_ih"], own["weight_hh"], own["bias_hh"])
            elif work.layer._cell == "HighwayLSTM":
                x, *final, cells = cell(x, *state, torch.stack(cells) if cells else None, own)
            else:
                x, *final = cell(x, *state, own)
            finals.append(final)
        return x, finals

    return forward


def _scan(step: Callable[..., Any], state: Any, sequences: Any) -> tuple[Any, Any]:
    emitted = []
    for given in zip(*(sequence.unbind(0) for sequence in sequences), strict=True):
        state, values = step(state, given)
        emitted.append(values)
    return state, tuple(map(torch.stack, zip(*emitted, strict=True)))


_NAMES = ("tanh", "exp", "cos", "sin", "maximum", "clip", "einsum", "sigmoid", "relu", "lerp")
_FUNCTIONS = SimpleNamespace(
    **{name: getattr(torch, name) for name in _NAMES},
    log_sigmoid=torch.nn.functional.logsigmoid,
    gelu=torch.nn.functional.gelu,
    linear=torch.nn.functional.linear,
    split=lambda tensor, count: tensor.chunk(count, -1),
    scan=_scan,
)


def _sequence(work: Workload, array: Array) -> Any:
    tensor = torch.tensor(array, dtype=_dtype(work))
    if work.lengths is None:
        return tensor
    lengths = torch.tensor(work.lengths)
    return pack_padded_sequence(tensor, lengths, work.layer.batch_first, enforce_sorted=False)


def _values(sequence: Any) -> Any:
    return sequence.data if isinstance(sequence, PackedSequence) else sequence


def _variants(
    work: Workload,
    threads: Sequence[int],
    forward: Forward,
    weights: Weights,
    state: Any,
    form: str = "",
) -> list[Variant]:
    x = _sequence(work, work.x)
    step = partial(forward, x, state)
    if work.training:
        dy = _values(_sequence(work, work.dy))
        leaves = [_values(x).requires_grad_(), *weights.values()]

        def train() -> tuple[Any, ...]:
            y, final = forward(x, state)
            return y, final, *torch.autograd.grad(_values(y), leaves, dy)

        step = partial(train)

    def as_array(tensor: Any) -> Any:
        return tensor.detach().to(getattr(torch, work.layer.dtype.name)).numpy()

    def padded(sequence: Any) -> Any:
        values = _values(sequence).detach()
        if work.lengths is not None:
            packed = PackedSequence(values, *x[1:])
            values, _ = pad_packed_sequence(packed, work.layer.batch_first, total_length=work.steps)
        return as_array(values)

    def tensors(results: tuple[Any, ...]) -> dict[str, Array]:
        y, final, *gradients = results
        if isinstance(final, list):
            final = [torch.stack(part) for part in zip(*final, strict=True)]
        outputs = padded(y), [as_array(part) for part in flatten(final)]
        if not gradients:
            return named_tensors(*outputs)
        params = {name: as_array(part) for name, part in zip(weights, gradients[1:], strict=True)}
        return named_tensors(*outputs, padded(gradients[0]), params)

    return [
        Variant(count, partial(_setting, count, work.training), step, tensors, form)
        for count in threads
    ]


def variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    cell = _WRITTEN_CELLS.get(work.layer._cell)
    is_traced = work.layer._graphs is not None
    supported = {"depth"} if cell or is_traced else _MODULE_OPTIONS | {"lengths", "precision"}
    if work.features - {"dtype"} - supported or work.layer.precision == "int8":
        return []
    state = tuple(torch.tensor(part, dtype=_dtype(work)) for part in flatten(work.state))
    if cell is None and not is_traced:
        return _variants(work, threads, *_module(work), state if len(state) > 1 else state[0])

    weights = {
        name: torch.tensor(weight, requires_grad=work.training)
        for name, weight in work.layer._parameters().items()
    }
    by_layer = list(zip(*state, strict=True))
    if cell is None:
        loops = {
            form: partial(run_stack, _FUNCTIONS, work.layer._cell, is_hoisted, weights)
            for form, is_hoisted in FORMS.items()
        }
        return [
            variant
            for form, loop in loops.items()
            for variant in _variants(work, threads, loop, weights, by_layer, form)
        ]
    with warnings.catch_warnings():
        # Its successor, torch.compile, needs a C++ compiler and unrolls the time loop.
        warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
        script = torch.jit.script(cell)
    # A function keeps its compiled plan, and would run this shape on one made for another.
    script._debug_flush_compilation_cache()
    eager = _variants(work, threads, _stack(work, cell, weights), weights, by_layer, "eager")
    scripted = _variants(
        work, threads, _stack(work, script, weights), weights, by_layer, "scripted"
    )
    with scripted[-1].setting():
        for _ in range(_SCRIPT_WARM_UPS):
            scripted[-1].step()
    return eager + scripted
