"""What layers and models have in common: named weights that are replaced, never written."""

from __future__ import annotations

import dataclasses
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rnnfast._base import int8
from rnnfast._base.checks import draw_seed, reals, require_shape
from rnnfast._base.host import to_host
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shapes = dict[str, tuple[int, ...]]


def listed(names: Iterable[str]) -> str:
    ordered = sorted(map(str, names))
    more = f" and {len(ordered) - 12} more" if len(ordered) > 12 else ""
    return ", ".join(ordered[:12]) + more or "none"


def require_names(what: str, given: Iterable[str], wanted: Iterable[str]) -> None:
    faults = [
        f"{label}: {listed(names)}"
        for label, names in (("unused", {*given} - {*wanted}), ("missing", {*wanted} - {*given}))
        if names
    ]
    if faults:
        raise ValueError(f"{what} does not fit the model; " + "; ".join(faults))


class Module(ABC):
    """Owns weights. An array that a module holds is never written: new weights are new arrays.

    So a running call, a `backward` and a kept best model all stay valid without copies.
    """

    def state_dict(self) -> dict[str, Array]:
        """Copies of the weights, by name."""
        return {name: array.copy() for name, array in self._parameters().items()}

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Replace all the weights with copies of these. After an error, none has changed."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must map names to arrays, got {type(state_dict).__name__}")
        layout = self._layout()
        require_names("the state dict", state_dict, layout)
        given = {name: to_host(array) for name, array in state_dict.items()}
        self._replace(
            {
                name: require_shape(name, reals(name, given[name], dtype), shape).copy()
                for name, (shape, dtype) in layout.items()
            }
        )

    @property
    def num_parameters(self) -> int:
        return sum(math.prod(shape) for shape, _ in self._layout().values())

    @abstractmethod
    def _layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """Each weight's shape and dtype, found without allocating it."""

    @abstractmethod
    def _parameters(self) -> dict[str, Array]:
        """The weights themselves."""

    @abstractmethod
    def _replace(self, parameters: Mapping[str, Array]) -> None:
        """Take these arrays, which nobody else may write, as the weights."""

    @abstractmethod
    def _children(self) -> dict[str, Layer]:
        """The layers, by the prefix of their weights' names."""

    def _int8_names(self) -> list[str]:
        """The weights that lie on int8's grid."""
        return [
            prefix + name
            for prefix, layer in self._children().items()
            if getattr(layer, "precision", None) == "int8"
            for name, shape in layer._shapes().items()
            if len(shape) == 2
        ]

    def _config(self) -> dict[str, Any]:
        """What `_from_config` needs, as JSON's types."""
        raise NotImplementedError

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class Version(NamedTuple):
    """One set of a layer's weights, with the extension's handle on them."""

    arrays: dict[str, Array]
    bound: Any


class _DrawnOnFirstUse:
    """As cached_property, whose lock in Python 3.11 can be left held in a forked child."""

    def __get__(self, layer: Layer | None, owner: type | None = None) -> Version:
        if layer is None:
            raise AttributeError("_version")
        # Another thread may load weights during the draw.
        version: Version = vars(layer).setdefault("_version", layer._draw())
        return version


class Layer(Module):
    """A module with weights of its own. Subclasses are frozen dataclasses of their arguments.

    The first weights are drawn on first use, so that a file's claims can be checked against its
    tensors before anything is allocated.
    """

    dtype: Any
    seed: Any
    _version = _DrawnOnFirstUse()

    @abstractmethod
    def _shapes(self) -> Shapes: ...

    @abstractmethod
    def _initial(self, rng: np.random.Generator) -> dict[str, Array]: ...

    def _bind(self, arrays: dict[str, Array]) -> Any:
        return None

    def _settle(self, **checked: object) -> None:
        """Store arguments in their checked form."""
        vars(self).update(checked)

    def _settle_seed(self) -> None:
        self._settle(_entropy=draw_seed(self.seed))

    def _draw(self) -> Version:
        count = self.num_parameters
        needed = count * (8 + self.dtype.itemsize)  # drawn in float64, then converted
        # The system would grant the arrays one by one, then kill the process for filling them.
        if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise MemoryError(f"{count:,} weights do not fit in memory: use a smaller model")
        drawn = self._initial(np.random.default_rng(vars(self)["_entropy"]))
        return self._make_version({name: array.astype(self.dtype) for name, array in drawn.items()})

    def _make_version(self, parameters: Mapping[str, Array]) -> Version:
        arrays = {name: parameters[name] for name in self._shapes()}
        arrays |= {name: int8.rounded(arrays[name]) for name in self._int8_names()}
        return Version(arrays, self._bind(arrays))

    def _children(self) -> dict[str, Layer]:
        return {"": self}

    def _layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        return {name: (shape, self.dtype) for name, shape in self._shapes().items()}

    def _parameters(self) -> dict[str, Array]:
        return self._version.arrays

    def _replace(self, parameters: Mapping[str, Array]) -> None:
        vars(self)["_version"] = self._make_version(parameters)

    def _config(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        config = {field.name: getattr(self, field.name) for field in fields}
        del config["seed"]
        return config | {"dtype": self.dtype.name}

    def __repr__(self) -> str:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        config = self._config()
        shown = [
            repr(config[field.name])
            if field.default is dataclasses.MISSING
            else f"{field.name}={config[field.name]!r}"
            for field in fields
            if config.get(field.name, field.default) != field.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self._config(), self._parameters()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Array]]) -> None:
        type(self).__init__(self, **state[0])
        self.load_state_dict(state[1])


class EngineLayer(Layer):
    """A layer that the extension's driver runs."""

    _stack: Any

    def _shapes(self) -> Shapes:
        shapes: Shapes = vars(self)["_parameter_shapes"]
        return shapes

    def _settle_stack(self, stack: Any) -> None:
        self._settle(_stack=stack, _parameter_shapes=stack.parameter_shapes())

    def _bind(self, arrays: dict[str, Array]) -> Any:
        return self._stack.bind(list(arrays.values()))
