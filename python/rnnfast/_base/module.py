"""The base classes of layers and models, which own named weights and never write them in place."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rnnfast import _core
from rnnfast._base import int8
from rnnfast._base.checks import draw_seed, reals, require_shape
from rnnfast._base.host import to_host
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Shapes = dict[str, tuple[int, ...]]


def listed(names: Iterable[str]) -> str:
    """Join the first 12 names in sorted order, for an error message."""
    ordered = sorted(map(str, names))
    shown = ", ".join(ordered[:12])
    if len(ordered) > 12:
        return f"{shown} and {len(ordered) - 12} more"
    return shown or "none"


def require_names(what: str, given: Iterable[str], wanted: Iterable[str]) -> None:
    """Raise unless `given` has exactly the names in `wanted`."""
    faults = [
        f"{label}: {listed(names)}"
        for label, names in (("unused", {*given} - {*wanted}), ("missing", {*wanted} - {*given}))
        if names
    ]
    if faults:
        raise ValueError(f"{what} does not fit the model; " + "; ".join(faults))


class Module(ABC):
    """A layer or model that owns named weights.

    New weights are always new arrays, and the old ones are never written. So a running call, a
    `backward` and a snapshot of the best model all stay valid without copies.
    """

    def state_dict(self) -> dict[str, Array]:
        """Return copies of the weights, by name.

        Returns
        -------
        dict of str to ndarray
            Changing these arrays has no effect until they are passed to `load_state_dict`. In a
            model of several layers, each name starts with its layer's, as in "rnn.weight_ih_l0".

        Examples
        --------
        >>> import rnnfast as rf
        >>> weights = rf.GRU(3, 8, bias=False, seed=0).state_dict()
        >>> {name: array.shape for name, array in weights.items()}
        {'weight_ih_l0': (24, 3), 'weight_hh_l0': (24, 8)}
        """
        return {name: array.copy() for name, array in self._parameters().items()}

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Replace all the weights with copies of the given ones.

        A call that is already running keeps the weights that it began with.

        Parameters
        ----------
        state_dict : mapping of str to array_like
            Exactly the names and shapes of `state_dict()`, in any real dtype. For a layer that
            `torch.nn` also has, that module's `state_dict()` fits as it is.

        Raises
        ------
        ValueError
            If a name is missing or unused, or a shape is wrong. No weight has then changed.

        Examples
        --------
        >>> import rnnfast as rf
        >>> layer = rf.GRU(3, 8, seed=0)
        >>> weights = layer.state_dict()
        >>> weights["bias_ih_l0"][:] = 1
        >>> layer.load_state_dict(weights)
        >>> float(layer.state_dict()["bias_ih_l0"].sum())
        24.0
        """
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
        """The total number of entries in the weights."""
        return sum(math.prod(shape) for shape, _ in self._layout().values())

    @abstractmethod
    def _layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """Return each weight's shape and dtype, without allocating it."""

    @abstractmethod
    def _parameters(self) -> dict[str, Array]:
        """Return the weights without copying them. The caller must not write them."""

    @abstractmethod
    def _replace(self, parameters: Mapping[str, Array]) -> None:
        """Take these arrays, which nobody else may write, as the weights."""

    @abstractmethod
    def _children(self) -> dict[str, Layer]:
        """Return the layers, by the prefix of their weights' names."""

    def _int8_names(self) -> list[str]:
        """Return the names of the weights that are quantised to int8."""
        return [
            prefix + name
            for prefix, layer in self._children().items()
            if getattr(layer, "precision", None) == "int8"
            for name in layer._matrix_names()
        ]

    def _config(self) -> dict[str, Any]:
        """Return the arguments from which `_from_config` rebuilds the module, in JSON's types."""
        raise NotImplementedError

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)

    def _for_c(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the further entries of a file's header, and tensors, that the C library needs."""
        return {}, {}

    def _portable(self) -> Module:
        """Return the module whose class and config a file stores for this one."""
        return self


class Version(NamedTuple):
    """One set of a layer's weights, with the extension's handle on them."""

    arrays: dict[str, Array]
    bound: Any


class _DrawnOnFirstUse:
    """Draws a layer's initial weights when `_version` is first read.

    This is not a cached_property because, in Python 3.11, a fork can leave that one's lock held.
    """

    def __get__(self, layer: Layer | None, owner: type | None = None) -> Version:
        if layer is None:
            raise AttributeError("_version")
        # If another thread loads weights during the draw, setdefault keeps those.
        version: Version = vars(layer).setdefault("_version", layer._draw())
        return version


class Layer(Module):
    """A module with weights of its own. Subclasses are frozen dataclasses of their arguments.

    The initial weights are drawn on first use, so that the sizes in a file's header can be checked
    against its tensors before anything is allocated.
    """

    dtype: Any
    seed: Any
    _version = _DrawnOnFirstUse()

    @abstractmethod
    def _shapes(self) -> Shapes: ...

    @abstractmethod
    def _initial(self, rng: np.random.Generator) -> dict[str, Array]: ...

    def _bind(self, arrays: dict[str, Array]) -> Any:
        """Return the extension's handle on these weights, if the extension runs this layer."""
        return None

    def _matrix_names(self) -> list[str]:
        """Return the names of the weights that int8 stores as integers."""
        return [name for name, shape in self._shapes().items() if len(shape) == 2]

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        layer = object.__new__(cls)
        layer._configure(config)
        return layer

    def _configure(self, config: dict[str, Any]) -> None:
        type(self).__init__(self, **config)

    def _settle(self, **checked: object) -> None:
        """Set attributes during construction, which a frozen dataclass otherwise refuses."""
        vars(self).update(checked)

    def _settle_seed(self) -> None:
        """Consume `seed` now, so that the weights do not depend on when they are first used."""
        self._settle(_entropy=draw_seed(self.seed))

    def _draw(self) -> Version:
        count = self.num_parameters
        needed = count * (8 + self.dtype.itemsize)  # They are drawn in float64, then converted.
        # With overcommit, the allocations would succeed, and filling them would kill the process.
        if needed > _core.memory_limit(""):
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
            if repr(config.get(field.name, field.default)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self._config(), self._parameters()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Array]]) -> None:
        self._configure(state[0])
        self.load_state_dict(state[1])


class EngineLayer(Layer):
    """A layer that the extension runs, and whose weights' shapes the extension derives."""

    _stack: Any

    def _shapes(self) -> Shapes:
        shapes: Shapes = vars(self)["_parameter_shapes"]
        return shapes

    def _settle_stack(self, stack: Any) -> None:
        self._settle(_stack=stack, _parameter_shapes=stack.parameter_shapes())

    def _bind(self, arrays: dict[str, Array]) -> Any:
        return self._stack.bind(list(arrays.values()))
