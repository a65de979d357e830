"""The base class of the layers' modules: their parameters, options and call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from rnnfast._gpu.extension import checked_device
from rnnfast.layers import CELLS, Recurrent
from rnnfast.torch import _options
from rnnfast.torch._call import Arguments, run
from rnnfast.torch._classes import Converted, torch_class_of
from rnnfast.torch._generator import TorchGenerator
from rnnfast.torch._native import REFUSALS, is_short, short_call
from rnnfast.torch._tensors import (
    is_in_torch_func,
    is_on_engine,
    is_transforming,
    named_tensors,
    numpy_dtype,
    require_device,
)
from rnnfast.torch._weights import NATIVE_CLASSES, Mirror

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_Steps: TypeAlias = "torch.Tensor | PackedSequence"
# A state is h or (h, c). If `hidden_size` is a list, h and c are lists with a tensor for each
# layer.
_StatePart: TypeAlias = "torch.Tensor | Sequence[torch.Tensor]"
_State: TypeAlias = "_StatePart | tuple[_StatePart, _StatePart]"


class RecurrentModule(Converted):
    """Takes the arguments of the native layer of the same name, with torch's dtypes and devices.

    RNN, GRU and LSTM also inherit from torch's layers, so that `isinstance` holds. This class calls
    nn.Module's methods directly instead of `super()`'s, to skip those layers' cuDNN bookkeeping.
    It has few private names, and unusual ones, as users' subclasses have their own.
    """

    _rnnfast_cell: ClassVar[str]
    _mirror: Mirror

    def __init__(
        self,
        *args: Any,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | str | None = None,
        **options: Any,
    ) -> None:
        nn.Module.__init__(self)
        target = torch.get_default_device() if device is None else torch.device(device)
        if target.type != "meta":  # the meta device serves deferred initialisation
            require_device("the new module", target)
        if target.type == "cuda":
            checked_device(target)
        dtype = torch.get_default_dtype() if dtype is None else dtype
        if isinstance(dtype, torch.dtype):
            dtype = numpy_dtype("the new module", dtype)
        if options.get("bidirectional") in (0, 1):  # torch accepts an integer for this flag
            options["bidirectional"] = bool(options["bidirectional"])
        layer = NATIVE_CLASSES[self._rnnfast_cell](*args, dtype=dtype, **options)
        add_parameters(self, layer, target)
        if target.type == "meta":
            return
        if layer.seed is None:
            self.reset_parameters()
        else:
            _copy_in(self, layer._parameters())

    def forward(
        self,
        input: _Steps,
        hx: _State | None = None,
        lengths: torch.Tensor | ArrayLike | None = None,
        resets: torch.Tensor | ArrayLike | None = None,
        *,
        return_cells: bool = False,
        checkpoint_every: int | None = None,
    ) -> tuple[_Steps | tuple[_Steps, _Steps], _State]:
        """Run the layers over a batch of sequences. Call the module itself, so that its hooks run.

        Dropout and zoneout act in training mode, with masks seeded from torch's generator.

        Parameters
        ----------
        input : Tensor or PackedSequence
            Of shape (T, N, input_size), or (N, T, input_size) with `batch_first`. One sequence may
            be given as (T, input_size); the other tensors then have no N axis either.
        hx : Tensor or (Tensor, Tensor), optional
            The initial state, which is h, or (h, c) for the LSTMs; zeros by default. Each part has
            shape (layers × directions, N, width). If `hidden_size` is a list, each part is a list
            with a tensor of shape (directions, N, width) for each layer.
        lengths : Tensor or array-like of shape (N,), optional
            Each row's number of steps, from 0 to T. Past it the output is zero and the state stays
            as it is. A PackedSequence has its own lengths, and excludes this.
        resets : Tensor or array-like of bool, optional
            Shaped as the first two axes of the padded input. True at step t restarts that row from
            the zero state between steps t - 1 and t. In reinforcement learning, that is the `done`
            of step t - 1, not of step t.
        return_cells : bool, default False
            For the LSTMs, make `output` the pair (outputs, the top layer's c at every step).
        checkpoint_every : int, optional
            Keep only the state of every so many steps, and recompute the rest in the backward pass,
            which saves memory. `input` must stay unchanged until then.

        Returns
        -------
        output : Tensor or PackedSequence
            The top layer's h at every step, laid out as `input`, with the directions joined on the
            last axis.
        state : Tensor or (Tensor, Tensor)
            The final state, in the form of `hx`.

        Raises
        ------
        ValueError
            If a tensor has the wrong shape, or another dtype or device than the weights.

        Notes
        -----
        Each call sees any change to the weights, even through `.data` or a NumPy view, unless the
        module is frozen. A backward pass uses the weights and masks of its own call. It skips the
        gradients that nothing requires, so lower layers with fixed weights cost it nothing if the
        input and the state need no gradient.

        Masks are drawn in training mode even under `no_grad`. Half precision, float64 on a GPU and
        other devices run on torch's operators, with a warning. Those operators, which also serve
        export and `torch.func`, ignore `precision`.

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> gru = rf.torch.GRU(3, 8, seed=0)
        >>> y, h = gru(torch.ones(5, 2, 3), lengths=[5, 2])
        >>> bool(y[2:, 1].any()), torch.equal(h[0, 1], y[1, 1])
        (False, True)
        """
        if isinstance(input, torch.fx.Proxy):
            return self._record_as_leaf(  # type: ignore[no-any-return]
                input,
                hx,
                lengths,
                resets,
                return_cells=return_cells,
                checkpoint_every=checkpoint_every,
            )
        if (
            not (torch.is_grad_enabled() or torch.compiler.is_compiling() or is_transforming())
            and (lengths is None and checkpoint_every is None and return_cells is False)
            and (results := _short_call(self, input, hx, resets)) is not None
        ):
            return results  # type: ignore[no-any-return]
        mirror, weights = self._mirror, weights_of(self)
        # torch's fused operator exports as one node, but has no rules for `torch.func`.
        if (
            weights
            and (is_transforming() or not is_on_engine(weights[0]))
            and not (mirror.extras or is_in_torch_func())
            and (lengths is None and resets is None and not return_cells)
            and (torch_class := torch_class_of(self)) is not None
        ):
            mirror.warn_if_off_engine(weights[0])
            result: tuple[Any, Any] = torch_class.forward(self, input, hx)
            return result
        arguments = Arguments(lengths, resets, self.training, return_cells, checkpoint_every)
        return run(mirror, weights, input, hx, arguments)

    def freeze(self) -> Self:
        """Keep running on the present weights, and stop checking them for changes at each call.

        That spares each call a pass over the weights. Later changes to the parameters are not seen,
        except through `load_state_dict`, a cast such as `to`, a change of option or another
        `freeze`. Call `unfreeze` before training: once the parameters differ from the frozen
        weights, `backward` raises RuntimeError.

        Export, tracing and `torch.func` always read the parameters. A module with forward
        pre-hooks, and a copy of a frozen module, take their weights at the next call.

        Returns
        -------
        self
            This module.

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> gru, x = rf.torch.GRU(3, 8, seed=0).freeze(), torch.ones(1, 1, 3)
        >>> before, _ = gru(x)
        >>> _ = gru.weight_ih_l0.data.zero_()
        >>> torch.equal(gru(x)[0], before), torch.equal(gru.unfreeze()(x)[0], before)
        (True, False)
        """
        self._mirror.invalidate()
        self._mirror.is_frozen = True
        # Pre-hooks such as prune's compute a weight just before a call, so with any of them the
        # snapshot is left to the next call.
        if not self._forward_pre_hooks:
            self._mirror.layer(weights_of(self))
        return self

    def unfreeze(self) -> Self:
        """Undo `freeze`, so that each call sees any change to the weights.

        Returns
        -------
        self
            This module.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.torch.GRU(3, 8).freeze().unfreeze()
        GRU(3, 8)
        """
        self._mirror.is_frozen = False
        return self

    def to_native(self) -> Recurrent:
        """Make the NumPy layer that computes the same, to stream, save or export.

        Returns
        -------
        recurrent layer
            The layer of the same name in `rnnfast`, with this module's options and device and a
            copy of its weights.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.torch.LSTM(3, 8, seed=0).to_native()
        LSTM(3, 8)
        """
        return self._mirror.native(weights_of(self))

    def reset_parameters(self) -> None:
        """Draw new weights from torch's generator, by the native layer's initialisation rules.

        Examples
        --------
        >>> import rnnfast as rf
        >>> module = rf.torch.GRU(3, 8)
        >>> before = module.weight_hh_l0.clone()
        >>> module.reset_parameters()
        >>> module.weight_hh_l0.equal(before)
        False
        """
        if hasattr(self, "_rnnfast_original"):  # A subclass relies on torch to draw its own too.
            nn.RNNBase.reset_parameters(self)
            self._mirror.invalidate()
            return
        template = self._mirror.template()
        generator: Any = TorchGenerator(weights_of(self)[0].dtype)
        if template._graphs:  # A cell's own code may call any of a NumPy generator's methods.
            generator = np.random.default_rng(int(torch.randint(2**63 - 1, (), device="cpu")))
        _copy_in(self, template._initial(generator))
        # weight_norm, prune and the like compute a weight from parameters that the native layer
        # does not know. Those are drawn as torch.nn would draw them.
        bound = template._widths[0] ** -0.5
        for name, parameter in self.named_parameters():
            if name not in self._flat_weights_names and name.startswith(
                ("parametrizations.", "weight_", "bias_")
            ):
                nn.init.uniform_(parameter, -bound, bound)

    def flatten_parameters(self) -> None:
        """Do nothing. Code for torch's layers calls this, but the kernels pack their own copy.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.torch.GRU(3, 8).flatten_parameters()
        """

    @property
    def all_weights(self) -> list[list[torch.Tensor]]:
        """The weights, as a list of tensors for each layer and direction."""
        return [[getattr(self, name) for name in group] for group in self._all_weights]

    def extra_repr(self) -> str:
        """Return the sizes and the options that are not at their defaults, for `repr` to show.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.torch.GRU(3, 8, num_layers=2).extra_repr()
        '3, 8, num_layers=2'
        """
        # As in torch, the dtype belongs to the parameters and is not shown.
        layer = self._mirror.template()
        return repr(layer).partition("(")[2].removesuffix(")")

    def __setattr__(self, name: str, value: Any) -> None:
        """Apply a change of an option such as `dropout`, as scripts for torch's layers expect."""
        if not _options.set_option(self, name, value):
            nn.Module.__setattr__(self, name, value)

    @property
    def _flat_weights(self) -> list[torch.Tensor]:
        """As in torch, edits to this list count until an attribute gets another tensor."""
        weights = weights_of(self)
        if not torch.compiler.is_compiling():
            self._flat_weights = weights
        return weights

    @_flat_weights.setter
    def _flat_weights(self, weights: list[torch.Tensor]) -> None:
        self._mirror.listed = named_tensors(self, self._flat_weights_names), weights

    def _init_flat_weights(self) -> None:
        self._mirror.listed = None

    def _update_flat_weights(self) -> None:
        """Do nothing, as `_flat_weights` is never out of date."""

    def _apply(self, *args: Any, **options: Any) -> Any:
        self._mirror.invalidate()
        self._mirror.listed = None
        return nn.Module._apply(self, *args, **options)

    def _load_from_state_dict(self, *args: Any, **options: Any) -> None:
        self._mirror.invalidate()
        nn.Module._load_from_state_dict(self, *args, **options)

    def _replicate_for_data_parallel(self) -> Self:
        replica: Self = nn.Module._replicate_for_data_parallel(self)
        replica._mirror = self._mirror.changed()
        return replica

    __getstate__ = nn.Module.__getstate__

    def __setstate__(self, state: dict[str, Any]) -> None:
        nn.Module.__setstate__(self, state)
        if "_all_weights" not in state:  # The first release's pickles lack these lists.
            _options.list_weights(self, self._mirror.template())


def add_parameters(module: RecurrentModule, layer: Recurrent, device: torch.device) -> None:
    """Give a new module the layer's options, and parameters of its shapes with no values yet."""
    _options.adopt(module, Mirror.of(layer))
    _options.list_weights(module, layer)
    dtype = getattr(torch, layer.dtype.name)
    for name, shape in layer._shapes().items():
        empty = torch.empty(shape, dtype=dtype, device=device)
        module.register_parameter(_options.attribute_name(name), nn.Parameter(empty))


def weights_of(module: RecurrentModule) -> list[torch.Tensor]:
    """Return the tensors that a call computes with, in the native layer's order."""
    weights = named_tensors(module, module._flat_weights_names)
    if (listed := module._mirror.listed) is not None:
        if all(a is b for a, b in zip(weights, listed[0], strict=False)):
            return listed[1]
        module._mirror.listed = None
    return weights


def _short_call(module: RecurrentModule, x: torch.Tensor, hx: Any, resets: Any) -> Any:
    """Return the results of the commonest kind of step, or None to leave it to the general path."""
    mirror = module._mirror
    try:
        layer = mirror.template()
        is_plain = layer._cell in CELLS and isinstance(layer.hidden_size, int)
        if not (is_plain and x.dim() == 3 and is_short(mirror, x)) or (
            module.training and layer._has_masks
        ):
            return None
        states = hx if hx is None or (layer._state_parts and type(hx) is tuple) else [hx]
        y, final = short_call(mirror, weights_of(module), x, states, resets)
    except REFUSALS:
        return None
    h = torch.from_numpy(final[0])
    return torch.from_numpy(y), (h, torch.from_numpy(final[1])) if layer._state_parts else h


def _copy_in(module: RecurrentModule, arrays: dict[str, Any]) -> None:
    with torch.no_grad():
        for name, array in arrays.items():
            getattr(module, _options.attribute_name(name)).copy_(torch.from_numpy(array))
    module._mirror.invalidate()
