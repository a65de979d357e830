"""Times rnnfast's CUDA back end beside cuDNN and PyTorch, and prints Markdown tables."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import clustering
import gpu_race
import tables
import torch
from gpu_race import GRAPHED, Contest, Entry, Tensors
from grids import GRIDS, Row
from tqdm import tqdm

import rnnfast as rf
from rnnfast._cli.bench import torch_variants
from rnnfast._cli.bench.contenders import PYTORCH, RNNFAST
from rnnfast._cli.bench.loops import run_stack
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors
from rnnfast.torch import from_native

CUDNN, TF32, EAGER = "cuDNN", "cuDNN with TF32", "Eager"
_TF32_TOLERANCE = 2e-2  # Its operands have 10 bits.
# Distances held at once. The small chunk fits an H100's cache; the large one saves launches.
_CHUNKS = {"32 MB chunks": 2**23, "256 MB chunks": 2**26}
# Rounding moves a point at a tie, and later steps magnify that: two right runs can end with
# centres 20% apart, and inertias 1e-4 apart.
_INERTIA_TOLERANCE = 5e-4


def _training(
    work: Workload, device: str, forward: torch_variants.Forward, weights: Tensors, state: Any
) -> Entry:
    x = torch.tensor(work.x, device=device, requires_grad=True)
    dy = torch.tensor(work.dy, device=device)
    leaves = [x, *weights.values()]

    def step() -> tuple[Any, ...]:
        y, final = forward(x, state)
        return y, final, *torch.autograd.grad(y, leaves, dy)

    def tensors(results: tuple[Any, ...]) -> Tensors:
        y, final, dx, *gradients = results
        if isinstance(final, list):  # by layer
            final = [torch.stack(part) for part in zip(*final, strict=True)]
        named: Tensors = named_tensors(y, final, dx, dict(zip(weights, gradients, strict=True)))
        return {name: tensor.detach() for name, tensor in named.items()}

    return Entry(step, tensors, leaves[1:])


def _state(work: Workload, device: str) -> tuple[Any, ...]:
    return tuple(torch.tensor(part, device=device) for part in flatten(work.state))


def _module(work: Workload, device: str, ours: bool) -> Entry:
    module: Any = from_native(work.layer) if ours else torch_variants._module(work)[0]
    module.to(device)  # which also lays torch's weights end to end, as cuDNN wants them
    state, weights = _state(work, device), dict(module.named_parameters())
    return _training(work, device, module, weights, state if len(state) > 1 else state[0])


def _with_tf32(entry: Entry) -> Entry:
    """PyTorch ships with TF32 on in cuDNN, so this is what most of its users run."""

    def step() -> Any:
        torch.backends.cudnn.allow_tf32 = True
        try:
            return entry.step()
        finally:
            torch.backends.cudnn.allow_tf32 = False

    return entry._replace(step=step, tolerance=_TF32_TOLERANCE)


def _traced(work: Workload, device: str) -> Entry:
    """A cell that is written in NumPy runs without PyTorch, on arrays that stay on the device."""
    layer = work.layer.to(device)
    x, dy = (torch.tensor(array, device=device) for array in (work.x, work.dy))
    state = layer._state.nest(list(_state(work, device)))

    def step() -> tuple[Any, ...]:
        layer._replace(layer._parameters())  # New weights are uploaded and packed again.
        y, final, backward = layer.vjp(x, state)
        gradients = backward(dy)
        return y, final, gradients.x, gradients.params

    def tensors(results: tuple[Any, ...]) -> Tensors:
        found = named_tensors(*results).items()
        return {name: torch.as_tensor(array, device=device) for name, array in found}

    return Entry(step, tensors)


def _written(work: Workload, device: str) -> Entry:
    weights = {
        name: torch.tensor(weight, device=device, requires_grad=True)
        for name, weight in work.layer._parameters().items()
    }
    forward: torch_variants.Forward
    if cell := torch_variants._WRITTEN_CELLS.get(work.layer._cell):
        forward = torch_variants._stack(work, cell, weights)
    else:
        forward = partial(run_stack, torch_variants._FUNCTIONS, work.layer._cell, True, weights)
    return _training(work, device, forward, weights, list(zip(*_state(work, device), strict=True)))


def _layer(row: Row, device: str) -> Contest:
    work = row.workload()
    makers: dict[str, Callable[[], Entry]] = {RNNFAST: partial(_module, work, device, ours=True)}
    if work.layer._graphs:
        makers[RNNFAST] = partial(_traced, work, device)
    if work.layer._graphs or row.cell in torch_variants._WRITTEN_CELLS:
        makers[EAGER] = partial(_written, work, device)
        makers[GRAPHED] = lambda: gpu_race.graphed(_written(work, device))
    else:
        makers[CUDNN] = partial(_module, work, device, ours=False)
        makers[TF32] = lambda: _with_tf32(makers[CUDNN]())
    return Contest(row.name, work.flops, makers)


def _nearest(X: Any, centres: Any, chunk: int) -> Any:
    norms, scaled = centres.square().sum(1), -2 * centres.t()
    blocks = X.split(max(chunk // len(centres), 1))
    return torch.cat([torch.addmm(norms, block, scaled).argmin(1) for block in blocks])


def torch_lloyd(X: Any, centres: Any, chunk: int) -> tuple[Any, Any, float, int]:
    """(centres, labels, inertia, passes over X). Like rnnfast, it stops once no label changes."""
    labels, passes = _nearest(X, centres, chunk), 1
    for _ in range(clustering._STEPS):
        sums = torch.zeros_like(centres).index_add_(0, labels, X)
        counts = torch.bincount(labels, minlength=len(centres))[:, None]
        centres = torch.where(counts > 0, sums / counts, centres)
        before, labels, passes = labels, _nearest(X, centres, chunk), passes + 1
        if torch.equal(labels, before):
            break
    inertia = torch.nn.functional.mse_loss(centres[labels], X, reduction="sum")
    return centres, labels, float(inertia), passes


def torch_kernel(X: Any, centres: Any, sigma: float) -> Any:
    gamma = 0.5 / sigma**2
    exponents = torch.addmm(-gamma * centres.square().sum(1), X, 2 * gamma * centres.t())
    return exponents.sub_(X.square().sum(1, keepdim=True), alpha=gamma).exp_()


def _points(shape: tuple[int, int, int], device: str) -> tuple[str, Any, Any]:
    """The row's name, X and the first centres."""
    X = torch.tensor(clustering.points(*shape), device=device)
    return " × ".join(f"{size:,}" for size in shape), X, X[: shape[2]].clone()


def _kmeans(shape: tuple[int, int, int], device: str) -> Contest:
    name, X, start = _points(shape, device)

    def inertias(results: tuple[Any, ...]) -> Tensors:
        centres, labels = (torch.as_tensor(part, device=device) for part in results[:2])
        measured = (X - centres[labels]).square().sum(dtype=torch.float64)
        return {"the inertia": measured, "the reported inertia": measured.new_tensor(results[2])}

    options = {"init": start, "max_iter": clustering._STEPS, "tol": 0, "device": device}
    steps: dict[str, Callable[[], Any]] = {RNNFAST: partial(rf.kmeans, X, len(start), **options)}
    steps |= {who: partial(torch_lloyd, X, start, chunk) for who, chunk in _CHUNKS.items()}
    makers = {who: partial(Entry, step, inertias) for who, step in steps.items()}
    passes = torch_lloyd(X, start, max(_CHUNKS.values()))[3]
    flops = 2 * math.prod(shape) * passes
    name = f"{name}, {min(passes, clustering._STEPS)} steps"
    return Contest(name, flops, makers, _INERTIA_TOLERANCE)


def _kernel(shape: tuple[int, int, int], device: str) -> Contest:
    name, X, centres = _points(shape, device)
    arguments = X, centres, 1.5 * shape[1] ** 0.5

    def tensors(result: Any) -> Tensors:
        return {"the kernel": torch.as_tensor(result, device=device)}

    options: dict[str, Any] = {"device": device}
    makers = {
        RNNFAST: partial(Entry, partial(rf.rbf_kernel, *arguments, **options), tensors),
        PYTORCH: partial(Entry, partial(torch_kernel, *arguments), tensors),
    }
    return Contest(name, 2 * math.prod(shape), makers)


def _on_training_grid(cell: str) -> list[Row]:
    rows = [replace(row, cell=cell) for row in GRIDS["training"] if row.cell == "LSTM"]
    return [
        # In a single layer it would be a plain LSTM.
        replace(row, shape=row.shape._replace(layers=2), option="(2 layers)")
        if cell == "HighwayLSTM" and row.shape.layers == 1
        else row
        for row in rows
    ]


class Suite(NamedTuple):
    title: str
    rows: Sequence[Any]
    contest: Callable[[Any, str], Contest]  # of a row, on a device
    peers: Sequence[str]
    target: float


SUITES = {
    "cudnn": Suite(
        "Training, against cuDNN",
        _on_training_grid("LSTM") + _on_training_grid("GRU"),
        _layer,
        [CUDNN, TF32],
        1,
    ),
    "cells": Suite(
        "Training of the cells that cuDNN lacks, with the target against eager PyTorch",
        GRIDS["rhn"] + _on_training_grid("HighwayLSTM") + _on_training_grid("ResidualLSTM"),
        _layer,
        [EAGER, GRAPHED],
        5,
    ),
    "traced": Suite(
        "Training of cells that users write, with the target against eager PyTorch",
        GRIDS["cells"],
        _layer,
        [EAGER, GRAPHED],
        5,
    ),
    "kmeans": Suite(
        "Lloyd's steps (n × d × k), against PyTorch's faster form; the error is the inertia's",
        clustering.SHAPES,
        _kmeans,
        list(_CHUNKS),
        2,
    ),
    "kernel": Suite("The Gaussian kernel (n × d × k)", clustering.SHAPES, _kernel, [PYTORCH], 1),
}


def report(suite: Suite, device: str, seconds: float) -> bool:
    """Print the suite's table, and say whether every contender ran and agreed."""
    outcomes = [
        gpu_race.run(suite.contest(row, device), device, seconds)
        for row in tqdm(suite.rows, leave=False, disable=None)
    ]
    table = gpu_race.table(outcomes, suite.peers, suite.target)
    print(f"\n## {suite.title}\n\n{table}", flush=True)
    return not any(outcome.faults for outcome in outcomes)


def product_rate(device: str, size: int, seconds: float) -> float:
    """FLOP/s of one large matrix product: the ceiling for every row."""
    matrix = torch.randn(size, size, device=device)
    calls = gpu_race.turn(Entry(partial(torch.mm, matrix, matrix), dict), device, seconds)
    return 2 * size**3 / median(calls)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--seconds", type=float, default=1.5, help="for each row (default: 1.5)")
    args = parser.parse_args(argv)
    if not 0 < args.seconds < math.inf:
        parser.error(f"--seconds must be above 0 and finite, got {args.seconds}")
    if not torch.cuda.is_available():
        sys.exit(f"This benchmark needs an NVIDIA GPU, and torch {torch.__version__} finds none.")
    # cuDNN would otherwise round its operands to TF32's 10 bits.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    print(
        f"{torch.cuda.get_device_name()}; torch {torch.__version__}, CUDA {torch.version.cuda}, "
        f"cuDNN {torch.backends.cudnn.version()}; TF32 off unless named. "
        f"A large matrix product runs at {product_rate('cuda', 8192, 0.3) / 1e9:,.0f} GFLOP/s.\n"
        f"Host: {tables.hardware(torch.get_num_threads(), ('numpy',))}\n\n"
        "Times are medians. A ratio is the peer's time over rnnfast's.",
        flush=True,
    )
    complete = [report(SUITES[name], "cuda", args.seconds) for name in args.suite]
    if not all(complete):
        sys.exit("Some contenders failed: see the notes under the tables.")


if __name__ == "__main__":
    main()
