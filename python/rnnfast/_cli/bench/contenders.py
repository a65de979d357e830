"""The implementations that `rnnfast bench` times, which are called contenders.

Each is a function from a workload and thread counts to its variants: the ways in which it can run.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from rnnfast import reference, with_precision
from rnnfast._base.types import Array
from rnnfast._cli.bench.timing import Variant, rnnfast_threads
from rnnfast._cli.bench.workload import Workload, named_tensors

RNNFAST, NUMPY, PYTORCH, JAX, OPENVINO = "rnnfast", "NumPy", "PyTorch", "JAX", "OpenVINO"
FLOAT32 = "float32"  # rnnfast in full precision, as the baseline for a lower one
# A contender that cannot do a workload gives no variants.
Contender: TypeAlias = Callable[[Workload, Sequence[int]], list[Variant]]


def _tensors(results: tuple[Any, ...]) -> dict[str, Array]:
    return named_tensors(*results)


def _step(
    work: Workload, forward: Callable[..., Any], vjp: Callable[..., Any]
) -> Callable[[], Any]:
    arguments = work.x, work.state, work.lengths, work.resets
    if not work.training:
        return partial(forward, *arguments, return_cells=work.return_cells)

    def train() -> tuple[Any, ...]:
        # One seed gives every contender the same dropout masks.
        y, state, backward = vjp(*arguments, rng=0, return_cells=work.return_cells)
        gradients = backward(work.dy)
        return y, state, gradients.x, gradients.params

    return train


def rnnfast_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    layer = work.layer

    def vjp_on_new_weights(*arguments: Any, **options: Any) -> Any:
        # An optimiser's update makes each training step pack the weights again, so this does too.
        layer._replace(layer._parameters())
        return layer.vjp(*arguments, **options)

    step = _step(work, layer, vjp_on_new_weights)
    return [Variant(count, partial(rnnfast_threads, count), step, _tensors) for count in threads]


def float32_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    if work.layer.precision is None:
        return []
    full = copy.copy(work)
    full.layer = with_precision(work.layer, None)
    return rnnfast_variants(full, threads)


def numpy_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    """Run the NumPy reference. Without threadpoolctl, its BLAS keeps its own thread count."""
    step = _step(work, partial(reference.forward, work.layer), partial(reference.vjp, work.layer))
    if importlib.util.find_spec("threadpoolctl") is None:
        return [Variant(None, contextlib.nullcontext, step, _tensors)]
    blas = importlib.import_module("threadpoolctl").ThreadpoolController().select(user_api="blas")
    return [Variant(count, partial(blas.limit, limits=count), step, _tensors) for count in threads]


def pytorch_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    if importlib.util.find_spec("torch") is None:
        return []
    from rnnfast._cli.bench.torch_variants import variants

    return variants(work, threads)


def jax_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    if importlib.util.find_spec("jax") is None:
        return []
    from rnnfast._cli.bench.jax_variants import variants

    return variants(work)


def openvino_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    if importlib.util.find_spec("openvino") is None:
        return []
    # Importing OpenVINO reports to its makers, unless this package seems to be missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    from rnnfast._cli.bench.openvino_variants import variants

    return variants(work, threads)


SHIPPED: dict[str, Contender] = {
    FLOAT32: float32_variants,
    PYTORCH: pytorch_variants,
    OPENVINO: openvino_variants,
    JAX: jax_variants,
    NUMPY: numpy_variants,
}
