"""Times training through `rnnfast.torch.scan`: the benchmark's cells, and those of two packages."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import math
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from grids import GRIDS
from tables import hardware, table
from torch import nn
from torch_adapter import formatted, on_rnnfast_threads, touch

from rnnfast._cli.bench import loops, torch_variants
from rnnfast._cli.bench.compare import compare, require_agreement
from rnnfast._cli.bench.contenders import PYTORCH, RNNFAST, Contender
from rnnfast._cli.bench.timing import Variant, race, thread_counts
from rnnfast._cli.bench.workload import Workload, flatten
from rnnfast.torch import scan

SCAN, COMPILED = "rf.torch.scan", "torch.compile"
_SHAPES = {"small": (100, 32, 32, 64), "speech-1": (200, 16, 80, 256)}


class _Cell(nn.Module):  # type: ignore[misc]
    """One step of a workload's cell, in the same operators as the loop that it is timed against."""

    def __init__(self, work: Workload) -> None:
        super().__init__()
        self.kind = work.layer._cell
        for name, weight in work.layer.state_dict().items():
            setattr(self, name.removesuffix("_l0"), nn.Parameter(torch.tensor(weight)))

    def forward(self, x: Any, state: Any) -> Any:
        m, loop = torch_variants._FUNCTIONS, loops.LOOPS[self.kind]
        p = loops._with_derived(m, self.kind, dict(self.named_parameters()), x.shape[-1])
        return loop.step(m, p, loop.before(m, p, x), state)[1]


def _cell_variants(work: Workload, threads: Sequence[int], cell: _Cell, run: Any) -> list[Variant]:
    def forward(x: Any, state: Any) -> tuple[Any, Any]:
        y, final = run(x, state)
        return y, [final]

    weights = {f"{name}_l0": weight for name, weight in cell.named_parameters()}
    state = tuple(torch.tensor(part[0]) for part in flatten(work.state))
    return torch_variants._variants(work, threads, forward, weights, state)


def _scanned(work: Workload, threads: Sequence[int]) -> list[Variant]:
    fast = scan(cell := _Cell(work))
    change_weights = touch(cell)

    def run(x: Any, state: Any) -> Any:
        change_weights()
        return fast(x, state)

    return on_rnnfast_threads(_cell_variants(work, [max(threads)], cell, run)[0], threads)


def _compiled(work: Workload, threads: Sequence[int], seconds: list[float]) -> list[Variant]:
    """Compile the step, and loop in Python. A compiled loop is unrolled, which takes far longer."""
    torch.compiler.reset()
    step = torch.compile(cell := _Cell(work), fullgraph=True)

    def run(x: Any, state: Any) -> Any:
        outputs = []
        # A state that needs a gradient, as all later ones do, spares the first step a compilation.
        state = tuple(part.detach().requires_grad_() for part in state)
        for x_t in x.unbind(0):
            state = step(x_t, state)
            outputs.append(state[0])
        return torch.stack(outputs), state

    variants = _cell_variants(work, [max(threads)], cell, run)
    start = time.perf_counter()
    with variants[0].setting(), torch.compiler.config.patch(force_disable_caches=True):
        variants[0].step()
    seconds.append(time.perf_counter() - start)
    return variants


def _first_call_seconds(work: Workload) -> float:
    fast, start = scan(_Cell(work)), time.perf_counter()
    fast(torch.tensor(work.x[:1]), tuple(torch.tensor(part[0]) for part in flatten(work.state)))
    return time.perf_counter() - start


def _cells(threads: Sequence[int], seconds: float, compiles: bool) -> str:
    lines, speedups = [], []
    for row in GRIDS["cells"]:
        compile_seconds: list[float] = []
        others: dict[str, Contender] = {SCAN: _scanned, PYTORCH: torch_variants.variants}
        if compiles:
            others[COMPILED] = partial(_compiled, seconds=compile_seconds)
        timings = compare(row.workload(), others, threads, seconds).timings
        speedups.append(timings[PYTORCH].seconds / timings[SCAN].seconds)
        lines.append(
            [
                row.name,
                *(formatted(timings[who], 1e-3) for who in (RNNFAST, SCAN, PYTORCH)),
                f"{speedups[-1]:.2f}×",
                f"{timings[RNNFAST].seconds / timings[SCAN].seconds:.0%}",
                f"{_first_call_seconds(row.workload()):.2f}",
                formatted(timings[COMPILED], 1e-3) if compiles else "–",
                f"{compile_seconds[0]:.0f}" if compiles else "–",
            ]
        )
    header = ["Training step, ms", "native", SCAN, "PyTorch loop", "speed-up", "speed kept"]
    mean = f"Geometric mean: {statistics.geometric_mean(speedups):.2f}× the loop."
    return table([*header, "tracing, s", COMPILED, "compiling, s"], lines) + f"\n\n{mean}"


# Each takes the widths, and returns a module of one step and the package's own loop over it.
def _ncps(inputs: int, width: int) -> tuple[nn.Module, Callable[..., Any]]:
    from ncps.torch import CfC

    class EvenlySpaced(nn.Module):  # type: ignore[misc]
        def __init__(self, cell: nn.Module) -> None:
            super().__init__()
            self.cell = cell

        def forward(self, x: Any, h: Any) -> Any:
            return self.cell(x, h, 1.0)

    layer = CfC(inputs, width, batch_first=False)
    return EvenlySpaced(layer.rnn_cell), layer


def _snntorch(inputs: int, width: int) -> tuple[nn.Module, Callable[..., Any]]:
    from snntorch import Leaky

    neurons = Leaky(0.9, learn_beta=True)

    def loop(currents: Any, potential: Any) -> Any:
        spikes = []
        for current in currents.unbind(0):
            spike, potential = neurons(current, potential)
            spikes.append(spike)
        return torch.stack(spikes), potential

    return neurons, loop


def _packages(threads: Sequence[int], seconds: float) -> str:
    lines = []
    for title, make in (("ncps CfCCell", _ncps), ("snntorch Leaky", _snntorch)):
        for name, (steps, rows, inputs, width) in _SHAPES.items():
            torch.manual_seed(0)
            cell, loop = make(inputs, width)
            x = torch.randn(steps, rows, inputs if make is _ncps else width, requires_grad=True)
            state, dy = torch.zeros(rows, width), torch.randn(steps, rows, width)
            train = partial(_train, x, state, dy, cell, touch(cell))
            ours = _variants(partial(train, scan(cell)), [max(threads)])[0]
            contenders = {
                RNNFAST: on_rnnfast_threads(ours, threads),
                PYTORCH: _variants(partial(train, loop), threads),
            }
            require_agreement(contenders)
            timings = race(contenders, seconds, max(threads)).timings
            ratio = timings[PYTORCH].seconds / timings[RNNFAST].seconds
            times = [formatted(timings[who], 1e-3) for who in (RNNFAST, PYTORCH)]
            lines.append([f"{title} {name}", *times, f"{ratio:.1f}×"])
    return table(["Training step, ms", SCAN, "its own loop", "speed-up"], lines)


def _train(x: Any, state: Any, dy: Any, cell: nn.Module, change_weights: Any, run: Any) -> Any:
    change_weights()
    y, final = run(x, state)
    return y, final, *torch.autograd.grad(y, [x, *cell.parameters()], dy)


def _variants(step: Callable[[], Any], threads: Sequence[int]) -> list[Variant]:
    def tensors(results: Any) -> dict[str, Any]:
        return {f"result {index}": one.detach().numpy() for index, one in enumerate(results)}

    return [Variant(n, partial(torch_variants._setting, n, True), step, tensors) for n in threads]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("cells", "packages"), help="print one of the tables")
    parser.add_argument("--no-compile", action="store_true", help="do not time torch.compile")
    parser.add_argument("--seconds", type=float, default=4, help="for each row (default: 4)")
    args = parser.parse_args(argv)
    if not 0 < args.seconds < math.inf:
        parser.error(f"--seconds must be above 0 and finite, got {args.seconds}")
    warnings.filterwarnings("ignore", "dynamo_pgo force disabled|the cell's step assigns")
    threads = thread_counts()
    print(hardware(max(threads), ("torch",)), "In brackets: each contender's best thread count.")
    if args.only != "packages":
        print(f"\n{_cells(threads, args.seconds, not args.no_compile)}", flush=True)
    if args.only != "cells":
        print(f"\n{_packages(threads, args.seconds)}", flush=True)


if __name__ == "__main__":
    main()
