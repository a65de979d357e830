"""The arguments that all recurrent layers share, and their checks."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from rnnfast._base import checks
from rnnfast._base.inputs import widths_in
from rnnfast._base.types import DTypeField, Seed
from rnnfast._gpu.extension import checked_device

MAX_LAYERS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Sizes:
    """The first three arguments, after which RNN inserts one of its own."""

    input_size: int
    hidden_size: int | Sequence[int]
    num_layers: int = 1


@dataclass(frozen=True, eq=False, repr=False)
class Options(Sizes):
    """The shared arguments, in signature order. Their descriptions are in _docs.py."""

    bias: bool = True
    batch_first: bool = False
    dropout: float = 0.0
    bidirectional: bool = False
    _: KW_ONLY
    input_dropout: float = 0.0
    recurrent_dropout: float = 0.0
    weight_dropout: float = 0.0
    zoneout: float | tuple[float, float] = 0.0
    layer_norm: bool = False
    skip: str | None = None
    skip_coupled: bool = True
    init: str = "uniform"
    dtype: DTypeField = "float32"
    precision: str | None = None
    device: str | None = "cpu"
    seed: Seed = None

    _cell: ClassVar[str]
    _has_cell_state: ClassVar[bool] = False  # whether the state is an LSTM's (h, c)

    @property
    def _input_width(self) -> int:
        return sum(widths_in(self.input_size))

    @property
    def _widths(self) -> list[int]:
        sizes = self.hidden_size
        return [sizes] * self.num_layers if isinstance(sizes, int) else list(sizes)

    @property
    def _zoneout(self) -> tuple[float, float]:
        return self.zoneout if isinstance(self.zoneout, tuple) else (self.zoneout, self.zoneout)

    def _checked_options(self) -> dict[str, Any]:
        """Check the arguments and return them normalised. Subclasses add their own."""
        flags = ("batch_first", "bidirectional", "skip_coupled")
        rates = ("dropout", "input_dropout", "recurrent_dropout", "weight_dropout")
        return {
            "input_size": self._checked_input_size(),
            **self._checked_sizes(),
            **{name: checks.flag(name, getattr(self, name)) for name in flags},
            **{name: checks.rate(name, getattr(self, name)) for name in rates},
            "zoneout": self._checked_zoneout(),
            "skip": checks.choice("skip", self.skip, (None, "residual", "highway")),
            **self._checked_cell_options(),
            "dtype": checks.float_dtype(self.dtype),
            "precision": checks.precision(self.precision, self.dtype),
            "device": self._checked_device(),
        }

    def _checked_input_size(self) -> Any:
        return checks.integer("input_size", self.input_size, 1)

    def _checked_cell_options(self) -> dict[str, Any]:
        """Check the arguments that only the built-in cells share."""
        return {
            "bias": checks.flag("bias", self.bias),
            "layer_norm": checks.flag("layer_norm", self.layer_norm),
            "init": checks.choice("init", self.init, ("uniform", "orthogonal")),
        }

    def _checked_device(self) -> str:
        device = checked_device(self.device)
        if device != "cpu" and checks.precision(self.precision, self.dtype):
            raise ValueError(f"device={device!r} runs only float32, not precision {self.precision}")
        if device != "cpu" and checks.float_dtype(self.dtype) != "float32":
            raise ValueError(f"device={device!r} runs only float32, but dtype is float64")
        return device

    def _checked_sizes(self) -> dict[str, Any]:
        layers = checks.integer("num_layers", self.num_layers, 1, MAX_LAYERS)
        if not isinstance(self.hidden_size, list | tuple):
            width = checks.integer("hidden_size", self.hidden_size, 1)
            return {"hidden_size": width, "num_layers": layers}
        widths = tuple(checks.integer("hidden_size", width, 1) for width in self.hidden_size)
        if not widths or layers not in (1, len(widths)):
            raise ValueError(f"hidden_size lists {len(widths)} layers, but num_layers is {layers}")
        return {"hidden_size": widths, "num_layers": len(widths)}

    def _checked_zoneout(self) -> float | tuple[float, ...]:
        if not isinstance(self.zoneout, list | tuple):
            return checks.rate("zoneout", self.zoneout)
        if len(self.zoneout) != 2 or not self._has_cell_state:
            given = reprlib.repr(self.zoneout)
            raise ValueError(f"zoneout must be one rate, or (h, c) for an LSTM, got {given}")
        return tuple(checks.rate("zoneout", rate) for rate in self.zoneout)

    def _spec(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return the fields of the extension's Spec. The extension ignores any other keys."""
        return options | {
            "cell": self._cell,
            "input_size": self._input_width,
            "hidden_sizes": self._widths,
            "state_per_layer": not isinstance(self.hidden_size, int),
            "skip": self.skip or "",
            "precision": self.precision or "",
            "zoneout": self._zoneout,
        }
