"""The cells that a task's `cell` may name, and the building and storing of its recurrent layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from rnnfast import cells
from rnnfast._base import checks
from rnnfast.layers import CELLS, GRAPHS, Cell, GraphLayer, Recurrent, SavedCell, Scan

CellLike: TypeAlias = str | type[Cell]
NAMED_CELLS: dict[str, type[Recurrent]] = CELLS | {
    name: getattr(cells, name) for name in ("SLSTM", "MinGRU", "SRU", "IndRNN", "LRU", "CfC", "LIF")
}
# These stand for a user's cell in a file, which then has its graphs among the layer's options.
_STORED_CELLS: dict[str, type[Recurrent]] = {"SavedCell": SavedCell, "Scan": Scan}


def cell_class(cell: object, options: Mapping[str, Any]) -> type[Recurrent]:
    """Return the class that `cell` names or is."""
    if isinstance(cell, type) and (issubclass(cell, GraphLayer) or cell in CELLS.values()):
        return cell
    if isinstance(cell, Recurrent):
        raise TypeError("cell must be a name or a subclass of rnnfast.Cell, not a layer")
    if isinstance(cell, str) and cell in _STORED_CELLS:
        if GRAPHS not in options:
            raise ValueError("a file has no code to start this cell anew: pass its class as cell")
        return _STORED_CELLS[cell]
    return NAMED_CELLS[str(checks.choice("cell", cell, NAMED_CELLS))]


def new_layer(cell: object, options: dict[str, Any]) -> Recurrent:
    kind = cell_class(cell, options)
    return kind._from_config(options) if GRAPHS in options else kind(**options)


def stored(layer: Recurrent) -> tuple[str, dict[str, Any]]:
    """Return the name of a layer's cell and its options, as a file holds them."""
    portable = layer._portable()
    return portable._cell, portable._config()


def require_stored(cell: object, options: Mapping[str, Any]) -> None:
    """Raise if a file lacks its cell's graphs. Tracing would draw weights of unchecked sizes."""
    if issubclass(cell_class(cell, options), GraphLayer) and GRAPHS not in options:
        raise KeyError(GRAPHS)
