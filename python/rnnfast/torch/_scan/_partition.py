"""Decides which of a step's operators run on the engine, and which stay in torch.

An operator that the engine lacks can stay in torch if it does not depend on the state. It then runs
before the loop, under autograd, with all that it reads. Its result reaches the engine as a weight,
or as an input if it differs between steps.
"""

from __future__ import annotations

import enum
import operator
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.utils import _pytree as pytree

from rnnfast._tracer import TraceError
from rnnfast.torch._scan._capture import KEEP_IN_STATE, Capture, is_random, place_of
from rnnfast.torch._scan._model_operators import MODEL_OPERATORS, TAKES_IDS
from rnnfast.torch._scan._operators import INDEX_ARGUMENTS, OPERATORS

_NO_DTYPE = (torch.float16, torch.bfloat16)


class Source(enum.IntEnum):
    """The most changeable thing that a node depends on. Random numbers count as an input."""

    WEIGHTS = 0
    INPUT = 1
    STATE = 2


class Partition(NamedTuple):
    """Each list is in the graph's order."""

    once: list[fx.Node]  # what torch computes for each call
    by_step: list[fx.Node]  # what torch computes for all the steps together
    inside: list[fx.Node]  # what the engine computes
    weights: list[fx.Node]  # what the engine reads from `once`, or of the cell's own tensors
    inputs: list[fx.Node]  # what it reads from `by_step`, or of x itself
    fixed: list[fx.Node]  # values that are built into the trace, which holds only while they stay


def family_of(node: fx.Node) -> Any:
    return getattr(node.target, "overloadpacket", node.target)


def refusal(node: fx.Node, reason: object) -> TraceError:
    if node.target is operator.getitem:
        return refusal(node.args[0], reason)
    name = getattr(family_of(node), "__name__", node.name)
    return TraceError(f"cannot trace torch's {name}{place_of(node)}: {reason}")


def _ancestors(results: Iterable[fx.Node], reads: Callable[[fx.Node], Any]) -> set[fx.Node]:
    found, waiting = set(), list(results)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += reads(node)
    return found


def _all_reads(node: fx.Node) -> list[fx.Node]:
    return list(node.all_input_nodes)


def indices_of(node: fx.Node) -> list[fx.Node]:
    position = INDEX_ARGUMENTS.get(family_of(node))
    given = [] if position is None else pytree.tree_leaves(list(node.args[position : position + 1]))
    return [one for one in given if isinstance(one, fx.Node)]


def partition(step: Capture, is_whole: bool) -> Partition:
    """With `is_whole`, the engine also takes the convolutions and embeddings of x."""
    nodes = list(step.module.graph.nodes)[:-1]
    results = [*step.outputs, *step.next_states]
    sources = dict.fromkeys(step.inputs, Source.INPUT) | dict.fromkeys(step.states, Source.STATE)
    for node in nodes:
        own = Source.INPUT if is_random(node.target) else sources.get(node, Source.WEIGHTS)
        sources[node] = max([own, *(sources[one] for one in node.all_input_nodes)])
    _refuse_reads_of_data(step, sources)
    _report_assignments(step, sources)
    if step.probe in (live := _ancestors(results, _all_reads)):
        user = next(node for node in step.probe.users if node in live)
        raise TraceError(
            f"cannot trace an autograd.Function{place_of(user)}: its backward is not linear in the "
            "gradient, as when it clips it. Clip the weights' gradients after backward instead"
        )

    def fits_engine(node: fx.Node) -> bool:
        if node.op != "call_function" or family_of(node) not in OPERATORS:
            return False
        if any(sources[index] > Source.WEIGHTS for index in indices_of(node)):
            return False
        if sources[node] == Source.STATE:
            return True
        if is_whole and sources[node] == Source.INPUT and family_of(node) in TAKES_IDS:
            return True
        # Torch runs these for all steps at once, and on frames of any size.
        if family_of(node) in MODEL_OPERATORS:
            return is_whole and sources[node] == Source.INPUT
        # The engine has only real numbers, so torch does what it can of integers' maths.
        operands = [node, *(one for one in node.all_input_nodes if one not in indices_of(node))]
        tensors = pytree.tree_leaves([step.values[one] for one in operands])
        dtypes = {one.dtype for one in tensors if isinstance(one, torch.Tensor)}
        return all(
            one is torch.bool or (one.is_floating_point and one not in _NO_DTYPE) for one in dtypes
        )

    def stays(node: fx.Node) -> bool:
        if family_of(node) is not operator.getitem:
            return not fits_engine(node)
        return stays(node.args[0])

    def engine_reads(node: fx.Node) -> list[fx.Node]:
        return (
            []
            if stays(node)
            else [one for one in node.all_input_nodes if one not in indices_of(node)]
        )

    reached = _ancestors(results, engine_reads)
    inside = [node for node in nodes if node in reached and not stays(node)]
    edge = [node for node in nodes if node in reached and stays(node) and node not in step.states]
    for node in edge:
        if sources[node] == Source.STATE:
            raise refusal(node, _reason(node))
    fixed = [node for node, _ in step.reads] + [one for node in inside for one in indices_of(node)]
    before = _ancestors([*edge, *fixed], _all_reads)
    outside = [node for node in nodes if node in before and node.op == "call_function"]
    return Partition(
        [node for node in outside if sources[node] == Source.WEIGHTS],
        [node for node in outside if sources[node] == Source.INPUT],
        inside,
        [node for node in edge if sources[node] == Source.WEIGHTS],
        [node for node in edge if sources[node] == Source.INPUT],
        fixed,
    )


def _reason(node: fx.Node) -> str:
    if is_random(node.target):
        return "random numbers cannot depend on the state. Draw them with rand_like, and compare"
    if indices_of(node):
        return "an index into the state cannot depend on data. Select with torch.where"
    return (
        "the engine has no such operation, and it cannot run before the loop, as it depends on the "
        "state. Build it from those in docs/pytorch.md or, if only the output needs it, apply it "
        "to the result of the scan"
    )


def _refuse_reads_of_data(step: Capture, sources: dict[fx.Node, Source]) -> None:
    for node, place in step.reads:
        if sources[node] > Source.WEIGHTS:
            raise TraceError(
                f"cannot trace a Python condition or number{place}: the step is recorded once, so "
                "it cannot branch on x, the state or random numbers. Use torch.where"
            )


def _report_assignments(step: Capture, sources: dict[fx.Node, Source]) -> None:
    """The engine stores nothing in the cell. A running total would be wrong, and a copy stale."""
    for name, new, old in step.stored:
        if old in _ancestors([new], _all_reads):
            raise TraceError(f"cannot trace a step that updates its own {name}: {KEEP_IN_STATE}")
    if names := [name for name, new, _ in step.stored if sources[new] > Source.WEIGHTS]:
        warnings.warn(
            f"the cell's step assigns to its own {', '.join(names)}, which a scan leaves as it is: "
            "return what you need as an output",
            stacklevel=2,
        )
