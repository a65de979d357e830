"""`Cell`, whose subclasses are users' own cells with the constructor of the built-in layers."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, dataclass_transform

import numpy as np

from rnnfast._base.docstrings import filled
from rnnfast._base.inputs import checked_sizes
from rnnfast._base.types import Array
from rnnfast._graph.graph import StepGraph
from rnnfast._io.models import is_own
from rnnfast.layers._docs import CELL_SECTIONS
from rnnfast.layers._graph_layer import GRAPHS, GraphLayer, checked_params, described, traced
from rnnfast.layers._initial import initial_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_EXAMPLE = """
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> cell = rf.cells.SLSTM(3, 8, heads=2, seed=0)
"""


@dataclass(frozen=True, eq=False, repr=False)
class _Stack(GraphLayer):
    # These three take keywords, as their positions would differ from those of the built-in layers.
    batch_first: bool = field(default=False, kw_only=True)
    dropout: float = field(default=0.0, kw_only=True)
    bidirectional: bool = field(default=False, kw_only=True)


class SavedCell(_Stack):
    """What `rnnfast.load` returns for a subclass of `Cell`: its graphs, without its code."""

    _cell = "SavedCell"


@filled(**CELL_SECTIONS)
@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Cell(_Stack):
    """The base class of a cell of your own, which then stacks and trains like a built-in layer.

    A subclass defines `params` and `step`, and may define `state_size` and `start_state`. It has no
    `__init__`: each annotated class attribute becomes a keyword argument, as in a dataclass, or
    changes the default of an inherited one. The tasks' `cell=` takes the class, and `rnnfast.save`
    stores a layer without the class's code. The notes of `rnnfast.scan` hold for `step` too.

    $calls

    Parameters
    ----------
    $arguments

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    `input_dropout` acts on x, or on a pointwise function of it, where a matrix multiplies it. The
    result of another product gets none. `recurrent_dropout` does the same for the state, so in a
    GRU it would act on both h and `r * h`. `weight_dropout` acts on the whole of each matrix that
    multiplies those values of the state. That includes any columns for x, so give x a matrix of its
    own to spare them. A dropout that has nothing to act on is an error.

    `zoneout` acts on every array of the state, and on the output only if that is one of them.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> class Leaky(rf.Cell):
    ...     rate: float = 0.5
    ...
    ...     def params(self, input_size, hidden_size, rng):
    ...         return {"w": rng.normal(0, 0.1, (hidden_size, input_size + hidden_size))}
    ...
    ...     def step(self, p, x, h):
    ...         h = h + self.rate * (np.tanh(np.concatenate([x, h], -1) @ p["w"].T) - h)
    ...         return h, h
    >>> layer = Leaky(3, 8, num_layers=2, bidirectional=True, rate=0.1, seed=0)
    >>> y, h = layer(np.ones((5, 2, 3)))
    >>> y.shape, h.shape, list(layer.state_dict())
    ((5, 2, 16), (4, 2, 8), ['w_l0', 'w_l0_reverse', 'w_l1', 'w_l1_reverse'])
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must not define __init__: declare each option as a class "
                "attribute with a type, such as `heads: int = 4`"
            )
        # The options `bias`, `layer_norm` and `init` are the subclass's to declare.
        taken = {*dir(Cell)} - {"bias", "layer_norm", "init", *_Stack.__dataclass_fields__}
        for name in taken & vars(cls).get("__annotations__", {}).keys():
            raise TypeError(
                f"{cls.__name__} cannot have an option named {name}, as a layer has one"
            )
        untyped = vars(cls).keys() - vars(cls).get("__annotations__", {}).keys()
        for name in untyped & {one.name for one in dataclasses.fields(cls)}:
            raise TypeError(
                f"{cls.__name__}.{name} needs a type to change that option's default, as in "
                f"`{name}: {type(vars(cls)[name]).__name__} = ...`"
            )
        cls._cell = cls.__name__
        dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)

    @filled(example=_EXAMPLE)
    def params(
        self, input_size: Any, hidden_size: int, rng: np.random.Generator
    ) -> Mapping[str, ArrayLike]:
        """Draw the initial weights of one direction of one layer.

        This is also the place to check the subclass's own options.

        Parameters
        ----------
        input_size : int or tuple of int
            The width of this layer's x.
        hidden_size : int
            This layer's hidden size.
        rng : numpy.random.Generator
            The source of all random numbers, so that `seed` fixes them.

        Returns
        -------
        dict of str to array_like
            The names and shapes must depend on the sizes and options alone.

        Examples
        --------
        $example
        >>> cell.params(3, 8, np.random.default_rng(0))["weight_hh"].shape
        (2, 16, 4)
        """
        raise NotImplementedError(f"{type(self).__name__} must define params")

    @filled(example=_EXAMPLE)
    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        """Compute one time step of one direction of one layer, as the step of `rnnfast.scan` does.

        Parameters
        ----------
        p : dict of str to ndarray
            The weights, named as by `params`.
        x : ndarray of shape (N, input_size), or a tuple of them
            The input.
        state : ndarray of shape (N, width), or a tuple of them
            The state after the step before.

        Returns
        -------
        output : ndarray of shape (N, any width)
            The input of the layer above.
        state : ndarray, or a tuple of them
            The new state, shaped as the old.

        Examples
        --------
        $example
        >>> p = cell.params(3, 8, np.random.default_rng(0))
        >>> y, state = cell.step(p, np.ones((2, 3)), (np.zeros((2, 8)),) * 4)
        >>> y.shape
        (2, 8)
        """
        raise NotImplementedError(f"{type(self).__name__} must define step")

    @filled(example=_EXAMPLE)
    def state_size(self, hidden_size: int) -> int | tuple[int, ...]:
        """Return the width of a layer's state. By default it is one array of `hidden_size`.

        Parameters
        ----------
        hidden_size : int
            This layer's hidden size.

        Returns
        -------
        int or tuple of int
            With a tuple, the state is a tuple of arrays.

        Examples
        --------
        $example
        >>> cell.state_size(8)
        (8, 8, 8, 8)
        """
        return hidden_size

    @filled(example=_EXAMPLE)
    def start_state(self, hidden_size: int) -> Any:
        """Return what a layer's state starts from, and what a reset returns it to. By default, 0.

        Parameters
        ----------
        hidden_size : int
            This layer's hidden size.

        Returns
        -------
        float, array_like of shape (width,), or a tuple of them
            A tuple has one entry for each array of the state.

        Examples
        --------
        $example
        >>> cell.start_state(8)
        0.0
        """
        return 0.0

    def _trace(self) -> dict[str, Any]:
        if isinstance(self.input_size, tuple) and self.num_layers > 1:
            raise ValueError("several inputs reach only the first layer, so num_layers must be 1")
        for name in ("state_size", "start_state"):
            if not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a method: def {name}(self, hidden_size): ...")
        has_dropout = any((self.input_dropout, self.recurrent_dropout, self.weight_dropout))
        traces: dict[tuple[Any, int], StepGraph] = {}
        graphs: list[StepGraph] = []
        for hidden in self._widths:
            width = self._width_above(graphs)
            state_size = checked_sizes("state_size", self.state_size(hidden))
            if (width, hidden) not in traces:
                params = self._drawn(width, hidden, np.random.default_rng(0))
                start = self.start_state(hidden)
                traces[width, hidden] = traced(
                    self.step, params, width, state_size, start, self.dtype, has_dropout
                )
            graphs.append(traces[width, hidden])
        return described(graphs, isinstance(state_size, tuple))

    def _width_above(self, graphs: Any) -> Any:
        """Return the input size of the layer that follows these."""
        if not graphs:
            return self.input_size
        return graphs[-1].output_width * (2 if self.bidirectional else 1)

    def _drawn(self, width: Any, hidden: int, rng: np.random.Generator) -> dict[str, Array]:
        return checked_params(self.params(width, hidden, rng), self.dtype)

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        graphs = self._graphs.graphs
        weights: dict[str, Array] = {}
        for level, suffix in self._graphs.passes():
            drawn = self._drawn(self._width_above(graphs[:level]), self._widths[level], rng)
            if {name: a.shape for name, a in drawn.items()} != graphs[level].parameter_shapes:
                raise ValueError("params must return the same names and shapes at every call")
            weights |= {name + suffix: array for name, array in drawn.items()}
        skips = {name: shape for name, shape in self._shapes().items() if name not in weights}
        return weights | initial_weights(skips, self._widths, False, rng)

    def _portable(self) -> GraphLayer:
        if is_own(self):
            return self
        shared = {GRAPHS, *(one.name for one in dataclasses.fields(SavedCell))}
        return SavedCell._from_config({k: v for k, v in self._config().items() if k in shared})
