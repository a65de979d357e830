"""Times rnnfast.torch: beside the native layers, and beside PyTorch in reinforcement learning."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from tables import hardware, table

import rnnfast.torch
from rnnfast._cli.bench import torch_variants
from rnnfast._cli.bench.compare import compare
from rnnfast._cli.bench.contenders import PYTORCH, RNNFAST, Contender
from rnnfast._cli.bench.shapes import SHAPES
from rnnfast._cli.bench.timing import Timing, Variant, rnnfast_threads, thread_counts
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors
from rnnfast.layers import CELLS
from rnnfast.torch import from_native

ADAPTER, FROZEN = "rnnfast.torch", "frozen"
_RL_WIDTH = 256
_RL_LAYERS = list(itertools.product(("GRU", "LSTM"), (64, _RL_WIDTH)))  # with the input's width


def _state(work: Workload) -> Any:
    state = tuple(map(torch.tensor, flatten(work.state)))
    return state if len(state) > 1 else state[0]


def touch(module: Any) -> Callable[[], None]:
    """Return a function that changes a last bit of each weight, so that all are packed again."""
    bits = [weight.detach().view(torch.int32).numpy().reshape(-1) for weight in module.parameters()]

    def change_weights() -> None:
        for weight in bits:
            weight[0] ^= 1

    return change_weights


def on_rnnfast_threads(variant: Variant, threads: Sequence[int]) -> list[Variant]:
    """torch keeps all its threads, whatever the kernels are given."""

    @contextlib.contextmanager
    def setting(count: int) -> Iterator[None]:
        with variant.setting(), rnnfast_threads(count):
            yield

    return [replace(variant, threads=count, setting=partial(setting, count)) for count in threads]


def _adapter(work: Workload, threads: Sequence[int], frozen: bool = False) -> list[Variant]:
    module = from_native(work.layer).train(work.training)
    if frozen:
        module.freeze()
    resets = None if work.resets is None else torch.tensor(work.resets)
    change_weights = touch(module)

    def forward(x: Any, state: Any) -> Any:
        if work.training:
            change_weights()
        return module(x, state, resets=resets)

    weights = dict(module.named_parameters())
    (variant,) = torch_variants._variants(work, [max(threads)], forward, weights, _state(work))
    return on_rnnfast_threads(variant, threads)


def _stepped(work: Workload, threads: Sequence[int], library: Any) -> list[Variant]:
    """One call of that library's cell."""
    cell = getattr(library, f"{work.layer._cell}Cell")(
        work.layer.input_size, work.layer.hidden_size
    )
    weights = work.layer.state_dict().items()
    cell.load_state_dict({name.removesuffix("_l0"): torch.tensor(w) for name, w in weights})
    state = tuple(torch.tensor(part[0]) for part in flatten(work.state))
    step = partial(cell, torch.tensor(work.x[0]), state if len(state) > 1 else state[0])

    def tensors(new: Any) -> dict[str, Any]:
        parts = [part[None].numpy() for part in flatten(new)]
        return named_tensors(parts[0], parts)

    variants = [
        Variant(n, partial(torch_variants._setting, n, False), step, tensors) for n in threads
    ]
    return variants if library is torch.nn else on_rnnfast_threads(variants[-1], threads)


def _looped(work: Workload, threads: Sequence[int]) -> list[Variant]:
    """The two usual ways to apply resets: step the layer, or step the cell."""
    layer, weights = torch_variants._module(work)
    cell = getattr(torch.nn, f"{work.layer._cell}Cell")(work.layer.input_size, _RL_WIDTH)
    for name, weight in weights.items():
        setattr(cell, name.removesuffix("_l0"), weight)
    keep = torch.tensor(work.resets).logical_not().float()[..., None]

    def masked(state: Any, mask: Any) -> Any:
        return tuple(part * mask for part in state) if isinstance(state, tuple) else state * mask

    def by_layer(x: Any, state: Any) -> tuple[Any, Any]:
        outputs = []
        for x_t, mask in zip(x.split(1), keep, strict=True):
            y, state = layer(x_t, masked(state, mask))
            outputs.append(y)
        return torch.cat(outputs), state

    def by_cell(x: Any, state: Any) -> tuple[Any, Any]:
        outputs = []
        state = tuple(part[0] for part in state) if isinstance(state, tuple) else state[0]
        for x_t, mask in zip(x, keep, strict=True):
            state = cell(x_t, masked(state, mask))
            outputs.append(flatten(state)[0])
        return torch.stack(outputs), tuple(part[None] for part in flatten(state))

    return [
        variant
        for form, loop in (("layer", by_layer), ("cell", by_cell))
        for variant in torch_variants._variants(work, threads, loop, weights, _state(work), form)
    ]


def formatted(timing: Timing, unit: float) -> str:
    value = timing.seconds / unit
    figure = f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
    how = ", ".join(str(part) for part in (timing.threads, timing.form) if part)
    return f"{figure} ({how})"


def _training(threads: Sequence[int], seconds: float) -> str:
    lines = []
    for name, cell in itertools.product(("small", "speech", "lm"), ("RNN", "GRU", "LSTM")):
        steps, rows, inputs, width, layers = SHAPES[name]
        work = Workload(CELLS[cell](inputs, width, layers, seed=0), steps, rows, training=True)
        found = compare(work, {ADAPTER: _adapter}, threads, seconds)
        times = [formatted(found.timings[who], 1e-3) for who in (RNNFAST, ADAPTER)]
        lines.append([f"{cell} {name}", *times, f"{1 / found.speedup(ADAPTER):.0%}"])
    return table(["Training step, ms", "native", ADAPTER, "speed kept"], lines)


def _step(threads: Sequence[int], seconds: float) -> str:
    pairs = {
        "layer": (_adapter, torch_variants.variants),
        "cell": (partial(_stepped, library=rnnfast.torch), partial(_stepped, library=torch.nn)),
    }
    lines = []
    for cell, width in itertools.product(("GRU", "LSTM"), (64, 128, 256, 512)):
        work = Workload(CELLS[cell](width, width, seed=0), 1, 1, training=False)
        lines.append([f"{cell} {width}"])
        for ours, theirs in pairs.values():
            others: dict[str, Any] = {ADAPTER: ours, PYTORCH: theirs}
            timings = compare(work, others, threads, seconds / 2).timings
            ratio = timings[PYTORCH].seconds / timings[ADAPTER].seconds
            lines[-1] += [*(formatted(timings[who], 1e-6) for who in others), f"{ratio:.2f}×"]
    header = [title for kind in pairs for title in (f"our {kind}", f"torch's {kind}", "speed-up")]
    return table(["T=1, N=1, µs", *header], lines)


def _rollout(threads: Sequence[int], seconds: float) -> str:
    frozen = partial(_adapter, frozen=True)
    others: dict[str, Contender] = {
        ADAPTER: _adapter,
        FROZEN: frozen,
        PYTORCH: torch_variants.variants,
    }
    lines = []
    for cell, inputs in _RL_LAYERS:
        work = Workload(CELLS[cell](inputs, _RL_WIDTH, seed=0), 1, 64, training=False)
        timings = compare(work, others, threads, seconds).timings
        times = [formatted(timings[who], 1e-6) for who in (RNNFAST, FROZEN, ADAPTER, PYTORCH)]
        ratio = timings[PYTORCH].seconds / timings[ADAPTER].seconds
        lines.append([f"{cell}, input {inputs}", *times, f"{ratio:.2f}×"])
    return table(["T=1, N=64, µs", "native", FROZEN, ADAPTER, PYTORCH, "speed-up"], lines)


def _resets(threads: Sequence[int], seconds: float) -> str:
    lines = []
    for cell, inputs in _RL_LAYERS:
        work = Workload(CELLS[cell](inputs, _RL_WIDTH, seed=0), 128, 16, training=True, resets=True)
        timings = compare(work, {ADAPTER: _adapter, PYTORCH: _looped}, threads, seconds).timings
        times = [formatted(timings[who], 1e-3) for who in (RNNFAST, ADAPTER, PYTORCH)]
        ratio = timings[PYTORCH].seconds / timings[ADAPTER].seconds
        lines.append([f"{cell}, input {inputs}", *times, f"{ratio:.2f}×"])
    return table(["T=128, N=16, resets, ms", "native", ADAPTER, "PyTorch loop", "speed-up"], lines)


_TABLES: dict[str, Callable[[Sequence[int], float], str]] = {
    "training": _training,
    "step": _step,
    "rollout": _rollout,
    "resets": _resets,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=_TABLES, help="print one of the tables")
    parser.add_argument("--seconds", type=float, default=4, help="for each row (default: 4)")
    args = parser.parse_args(argv)
    if not 0 < args.seconds < math.inf:
        parser.error(f"--seconds must be above 0 and finite, got {args.seconds}")
    threads = thread_counts()
    print(hardware(max(threads), ("torch",)), "In brackets: each contender's best thread count.")
    for name in [args.only] if args.only else _TABLES:
        print(f"\n{_TABLES[name](threads, args.seconds)}", flush=True)


if __name__ == "__main__":
    main()
