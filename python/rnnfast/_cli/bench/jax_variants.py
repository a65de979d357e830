"""Runs a workload as a jitted `jax.lax.scan` on the CPU. It is compiled before it is timed."""

from __future__ import annotations

import contextlib
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from rnnfast._base.types import Array
from rnnfast._cli.bench.loops import FORMS, LOOPS, run_stack
from rnnfast._cli.bench.timing import Variant
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors

_NAMES = ("tanh", "exp", "cos", "sin", "maximum", "clip", "einsum")
_FUNCTIONS = SimpleNamespace(
    **{name: getattr(jax.numpy, name) for name in _NAMES},
    **{name: getattr(jax.nn, name) for name in ("sigmoid", "log_sigmoid", "relu")},
    gelu=partial(jax.nn.gelu, approximate=False),
    linear=lambda x, weight, addend: x @ weight.T + addend,
    lerp=lambda start, end, share: start + share * (end - start),
    split=lambda array, count: jax.numpy.split(array, count, -1),
    scan=jax.lax.scan,
)


def _tensors(results: tuple[Any, ...]) -> dict[str, Array]:
    y, finals, *gradients = jax.tree.map(np.asarray, results)
    return named_tensors(y, [np.stack(part) for part in zip(*finals, strict=True)], *gradients)


def variants(work: Workload) -> list[Variant]:
    """JAX's thread count is fixed when it starts, so there is only its default."""
    if work.features - {"depth"} or work.layer._cell not in LOOPS:
        return []
    states = list(zip(*flatten(work.state), strict=True))
    given = work.layer._parameters(), work.x, states, work.dy
    arguments = jax.device_put(given, jax.devices("cpu")[0])

    def variant(form: str) -> Variant:
        forward = partial(run_stack, _FUNCTIONS, work.layer._cell, FORMS[form])

        def call(weights: Any, x: Any, states: Any, dy: Any) -> tuple[Any, ...]:
            if not work.training:
                return forward(weights, x, states)
            y, backward, finals = jax.vjp(partial(forward, states=states), weights, x, has_aux=True)
            return y, finals, *backward(dy)[::-1]

        compiled = jax.jit(call)

        def step() -> Any:
            return jax.block_until_ready(compiled(*arguments))

        return Variant(None, contextlib.nullcontext, step, _tensors, form)

    return [variant(form) for form in FORMS]
