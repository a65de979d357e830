"""Puts the engine's plan for a layer into words."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_MEANINGS = {"gather": "move or sum columns", "layer norm": "layer norm", "mask": "mask"}


def _counted(items: Iterable[str]) -> str:
    return ", ".join(item if n == 1 else f"{item} × {n}" for item, n in Counter(items).items())


def _described(op: tuple[str, int, list[Any]], labels: Sequence[str]) -> str:
    kind, columns, details = op
    if kind == "product":
        factors = _counted(f"{labels[array]} from {depth}" for array, depth in details)
        return f"product, {columns} wide: {factors or 'zeros'}"
    if kind == "pointwise":
        return f"pointwise, {columns} wide: {', '.join(details)}"
    return f"{_MEANINGS[kind]}, {columns} wide"


def _lines(phases: Sequence[Any], labels: Sequence[str]) -> Iterator[str]:
    if not phases:
        yield "    nothing"
    for index, phase in enumerate(phases):
        if index:
            yield "    barrier"
        for text, count in Counter(_described(op, labels) for op in phase).items():
            line = text if count == 1 else f"{count} × {text}"
            yield from textwrap.wrap(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


def explanation(programs: Sequence[Any], titles: Sequence[str], labels: Sequence[str]) -> str:
    """Describe each pass. `labels` names the engine's arrays."""
    lines = []
    for title, (hoisted, step, waits) in zip(titles, programs, strict=True):
        products = sum(kind == "product" for phase in step for kind, _, _ in phase)
        barriers = len(step) - 1 + waits if step else 0
        lines += [f"{title}:", "  Hoisted out of the time loop:", *_lines(hoisted, labels)]
        lines += [f"  In each step (products: {products}, barriers: {barriers}):"]
        if step and waits:
            lines.append("    barrier")
        lines += _lines(step, labels)
    return "\n".join(lines)
