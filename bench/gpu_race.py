"""Checks and times contenders on a torch device, and tabulates them against a target."""

from __future__ import annotations

import contextlib
import math
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple, TypeAlias

import tables
import torch

from rnnfast._cli.bench.compare import TOLERANCE, DisagreementError
from rnnfast._cli.bench.contenders import RNNFAST

GRAPHED = "CUDA graph"  # shown beside the others, but no target is set against it
_ROUNDS = 5
_CAPTURE_WARM_UPS = 3

Tensors: TypeAlias = dict[str, Any]


class Entry(NamedTuple):
    """A contender, ready to run. Only `step` is timed."""

    step: Callable[[], Any]
    tensors: Callable[[Any], Tensors]  # names what `step` returned
    weights: Sequence[Any] = ()  # changed before each timed step
    tolerance: float = 0  # if it is above the contest's


class Contest(NamedTuple):
    name: str
    flops: int
    makers: Mapping[str, Callable[[], Entry]]  # rnnfast first
    tolerance: float = TOLERANCE["float32"]


class Outcome(NamedTuple):
    name: str
    flops: int
    seconds: dict[str, float]
    errors: dict[str, float]  # of rnnfast against each peer
    faults: dict[str, str]  # why a contender has no time


@dataclass(frozen=True)
class _Replay:
    graph: Any
    results: Any
    captured: Callable[[], Any]  # keeps alive the tensors that the graph reads

    def __call__(self) -> Any:
        self.graph.replay()
        return self.results


def graphed(entry: Entry) -> Entry:
    """Give it an entry that has never run: autograd ties a leaf to the stream of its first use."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    # This also restores the current stream after a failed capture, which `graph` does not.
    with torch.cuda.stream(side):
        for _ in range(_CAPTURE_WARM_UPS):
            entry.step()
        with torch.cuda.graph(graph, stream=side):
            results = entry.step()
    torch.cuda.current_stream().wait_stream(side)
    return entry._replace(step=_Replay(graph, results, entry.step))


def _error(ours: Tensors, theirs: Tensors, tolerance: float) -> float:
    """The largest max|a − b| / max|b| of any tensor."""
    errors = []
    for name in ours | theirs:
        a, b = ours[name], theirs[name]
        if a.shape != b.shape:
            raise DisagreementError(f"{name} has shape {tuple(b.shape)}, not {tuple(a.shape)}")
        errors.append(float((a - b).abs().max() / b.abs().max()))
        if not errors[-1] <= tolerance:  # so that NaN fails
            raise DisagreementError(f"{name} differs from rnnfast's by {errors[-1]:.1e}")
    return max(errors)


def turn(entry: Entry, device: str, seconds: float) -> list[float]:
    """The times of calls for about `seconds`, by the host's clock: Python's share counts."""
    synchronize, clock = torch.get_device_module(device).synchronize, time.perf_counter
    calls: list[float] = []
    begun = clock()
    while len(calls) < 2 or clock() - begun < seconds:
        for weight in entry.weights:  # as an optimiser does: no packed copy stays valid
            weight.detach().mul_(1 - 2**-23)
        synchronize()
        start = clock()
        entry.step()
        synchronize()
        calls.append(clock() - start)
    return calls[1:]  # the first warms the caches and the allocator


def run(contest: Contest, device: str, seconds: float) -> Outcome:
    """A contender that fails or disagrees drops out, and the others go on."""
    outcome = Outcome(contest.name, contest.flops, {}, {}, {})
    entries: dict[str, Entry] = {}

    @contextlib.contextmanager
    def guarded(who: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            outcome.faults[who] = f"{type(error).__name__}: {error}".splitlines()[0]
            entries.pop(who, None)

    ours = None
    for who, make in contest.makers.items():
        with guarded(who):
            entry = entries[who] = make()
            found = entry.tensors(entry.step())
            torch.get_device_module(device).synchronize()  # a kernel's error shows only now
            if who == RNNFAST:
                ours = found
            elif ours is not None:
                outcome.errors[who] = _error(ours, found, max(contest.tolerance, entry.tolerance))

    calls: dict[str, list[float]] = {who: [] for who in entries}
    for done in range(_ROUNDS):
        for who in list(entries)[:: -1 if done % 2 else 1]:
            with guarded(who):
                calls[who] += turn(entries[who], device, seconds / _ROUNDS / len(calls))
    outcome.seconds.update({who: median(calls[who]) for who in entries})
    return outcome


def _line(outcome: Outcome, peers: Sequence[str], target: float) -> list[str]:
    def milliseconds(who: str) -> str:
        if who in outcome.faults:
            return "failed"
        value = outcome.seconds[who] * 1e3
        return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"

    def figure(value: float, form: str) -> str:
        return "–" if math.isnan(value) else form.format(value)

    ours = outcome.seconds.get(RNNFAST, math.nan)
    ratios = {who: outcome.seconds.get(who, math.nan) / ours for who in peers}
    line = [outcome.name, milliseconds(RNNFAST), figure(outcome.flops / ours / 1e9, "{:,.0f}")]
    for who, ratio in ratios.items():
        line += [milliseconds(who), figure(ratio, "{:.2f}×")]
    line.append(figure(max(outcome.errors.values(), default=math.nan), "{:.0e}"))
    judged = [ratio for who, ratio in ratios.items() if who != GRAPHED]
    if any(map(math.isnan, judged)):
        return [*line, "unknown"]
    return [*line, "met" if min(judged) >= target else "missed"]


def table(outcomes: Sequence[Outcome], peers: Sequence[str], target: float) -> str:
    """The target is a ratio against the fastest peer. Faults are listed below the table."""
    header = ["Row", "rnnfast ms", "GFLOP/s"]
    header += [title for who in peers for title in (f"{who} ms", "Ratio")]
    header += ["Error", f"Target {target:g}×"]
    text = tables.table(header, [_line(outcome, peers, target) for outcome in outcomes])
    faults = [f"- {row.name}, {who}: {why}" for row in outcomes for who, why in row.faults.items()]
    return "\n".join([text, "", *faults]).rstrip()
