"""The rows of every suite. A new benchmark is a new row here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import user_cells

from rnnfast._cli.bench.shapes import SHAPES, Shape
from rnnfast._cli.bench.workload import Workload
from rnnfast._tasks.cells import NAMED_CELLS

CELLS = NAMED_CELLS | {"UserLSTM": user_cells.LSTM}


@dataclass(frozen=True)
class Row:
    cell: str
    shape_name: str
    shape: Shape
    training: bool
    option: str = ""  # names what the next two add
    layer_options: Mapping[str, Any] = field(default_factory=dict)
    call_options: Mapping[str, bool] = field(default_factory=dict)  # as Workload takes them

    @property
    def name(self) -> str:
        return f"{self.cell} {self.shape_name} {self.option}".strip()

    @property
    def mode(self) -> str:
        return "training" if self.training else "inference"

    def plain(self) -> Row:
        return replace(self, option="", layer_options={}, call_options={})

    def workload(self) -> Workload:
        steps, rows, *sizes = self.shape
        layer = CELLS[self.cell](*sizes, seed=0, **self.layer_options)  # type: ignore[arg-type]
        return Workload(layer, steps, rows, training=self.training, **self.call_options)


def _grid(
    cells: tuple[str, ...], shapes: tuple[str, ...], training: bool, **options: Any
) -> list[Row]:
    return [
        Row(cell, name, SHAPES[name], training, layer_options=options)
        for cell in cells
        for name in shapes
    ]


def _single_options(name: str) -> list[Row]:
    shape = SHAPES[name]
    of_calls = ("ragged", "resets", "return_cells")
    of_layers: dict[str, dict[str, Any]] = {
        "projected": {"proj_size": shape.hidden_size // 2},
        "peephole": {"peephole": True},
        "bidirectional": {"bidirectional": True},
        "batch_first": {"batch_first": True},
        "layer_norm": {"layer_norm": True},
        "input_dropout": {"input_dropout": 0.2},
        "recurrent_dropout": {"recurrent_dropout": 0.2},
        "weight_dropout": {"weight_dropout": 0.2},
        "zoneout": {"zoneout": 0.2},
    }
    between_layers: dict[str, dict[str, Any]] = {
        "dropout": {"dropout": 0.2},
        "residual": {"skip": "residual"},
        "highway": {"skip": "highway"},
        "highway_uncoupled": {"skip": "highway", "skip_coupled": False},
    }
    # These do nothing in a single layer, so there they and their plain twin get a second one.
    stacked = shape._replace(layers=max(shape.layers, 2))
    return [
        *(Row("LSTM", name, shape, True, option, {}, {option: True}) for option in of_calls),
        *(Row("LSTM", name, shape, True, *option) for option in of_layers.items()),
        *(Row("LSTM", name, stacked, True, *option) for option in between_layers.items()),
    ]


_TORCH_CELLS = ("RNN", "GRU", "LSTM")
_DEEP_CELLS = ("HighwayLSTM", "ResidualLSTM")
_RHN_SHAPES = {
    "rhn-small": (Shape(100, 32, 32, 64, 1), 3),
    "rhn-medium": (Shape(50, 32, 64, 256, 1), 5),
    "rhn-large": (Shape(35, 20, 830, 830, 1), 10),
}

_CELL_SHAPES = {"small": SHAPES["small"], "speech-1": SHAPES["speech"]._replace(layers=1)}


def _traced(*cells: str) -> list[Row]:
    return [Row(cell, name, shape, True) for cell in cells for name, shape in _CELL_SHAPES.items()]


# Each against the same LSTM written with `rf.scan`.
SCANS = [row for mode in (False, True) for row in _grid(("LSTM",), ("small", "speech", "lm"), mode)]
# Each for the time that tracing and planning take.
TRACES = _grid(("UserLSTM", "MinGRU", "CfC"), ("small", "speech", "lm"), True)
TRACES += _grid(("SLSTM",), ("small", "speech", "lm"), True, heads=2)
# Each against the same layer without its option.
OPTION_COSTS = _single_options("small") + _single_options("speech")
# Each at its own size, and at ten times the steps and ten times the batch.
SCALING = [row for mode in (False, True) for row in _grid(("LSTM",), ("small", "speech"), mode)]
# Each as a stream, one step a call.
STREAMS = _grid(_TORCH_CELLS, ("step",), False)
# Each with checkpoints, for its memory.
LONG = [Row("LSTM", "million", Shape(10**6, 1, 40, 128, 2), True, "zoneout", {"zoneout": 0.1})]
# Each against the peers.
GRIDS = {
    "inference": _grid(_TORCH_CELLS, tuple(SHAPES), False),
    "training": _grid(_TORCH_CELLS, ("stream", "small", "speech", "lm"), True),
    "rhn": [
        Row("RHN", name, shape, True, layer_options={"depth": depth})
        for name, (shape, depth) in _RHN_SHAPES.items()
    ],
    "cells": _traced("UserLSTM", "SLSTM", "MinGRU", "CfC"),
    "more-cells": _traced("SRU", "IndRNN", "LRU"),
    "deep-inference": _grid(_DEEP_CELLS, ("speech",), False),
    "deep-training": _grid(_DEEP_CELLS, ("speech",), True),
    "bfloat16-inference": _grid(_TORCH_CELLS, ("speech", "lm"), False, precision="bfloat16"),
    "bfloat16-training": _grid(_TORCH_CELLS, ("speech", "lm"), True, precision="bfloat16"),
    "int8": _grid(_TORCH_CELLS, ("step", "stream", "speech", "lm"), False, precision="int8"),
    "options": [row for row in OPTION_COSTS if row.option in ("ragged", "projected")],
}
