"""The latency of one step of a stream, beside ONNX Runtime's and that of a call of one step."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from grids import Row
from peers import ONNX_RUNTIME, onnx_variants

from rnnfast._base.types import Array
from rnnfast._cli.bench.compare import require_agreement
from rnnfast._cli.bench.contenders import RNNFAST, rnnfast_variants
from rnnfast._cli.bench.timing import Timing, Variant, race, rnnfast_threads
from rnnfast._cli.bench.workload import Workload, named_tensors


def _stream_variant(work: Workload, threads: int, out: Array | None) -> Variant:
    stream = work.layer.stream(work.rows)

    def tensors(y: Array) -> dict[str, Array]:
        found = named_tensors(y[None].copy(), stream.state)
        stream.state = work.state  # the next check starts where the others do
        return found

    stream.state = work.state
    step = partial(stream.step, work.x[0], None, out)
    form = "" if out is None else "out"
    return Variant(threads, partial(rnnfast_threads, threads), step, tensors, form)


def measure_latency(row: Row, threads: Sequence[int], seconds: float) -> dict[str, Timing]:
    """ONNX Runtime is spared feeding its state back, which a real stream would have to do."""
    work = row.workload()
    outs = None, np.empty((work.rows, work.layer.output_size), work.layer.dtype)
    contenders = {
        RNNFAST: [_stream_variant(work, count, out) for count in threads for out in outs],
        ONNX_RUNTIME: onnx_variants(work, threads) + onnx_variants(work, threads, bound=True),
        "call": rnnfast_variants(work, threads),
    }
    require_agreement(contenders)
    return race(contenders, seconds, max(threads)).timings
