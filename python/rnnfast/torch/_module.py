"""The base class of the six modules: their parameters, options and call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from rnnfast._gpu.extension import checked_device
from rnnfast.layers import CELLS, Recurrent, layer_of
from rnnfast.torch._call import run
from rnnfast.torch._generator import TorchGenerator
from rnnfast.torch._tensors import numpy_dtype, require_device
from rnnfast.torch._weights import Mirror

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_Steps: TypeAlias = "torch.Tensor | PackedSequence"
# A state is h or (h, c). If `hidden_size` is a list, h and c are lists with a tensor for each
# layer.
_StatePart: TypeAlias = "torch.Tensor | Sequence[torch.Tensor]"
_State: TypeAlias = "_StatePart | tuple[_StatePart, _StatePart]"


class RecurrentModule(nn.Module):  # type: ignore[misc]
    """Takes the arguments of the native layer of the same name, with torch's dtypes and devices.

    RNN, GRU and LSTM also inherit from torch's layers, so that `isinstance` holds. This class calls
    nn.Module's methods directly instead of `super()`'s, to skip those layers' cuDNN bookkeeping.
    """

    _cell: ClassVar[str]
    _mirror: Mirror
    _frozen = False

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
        layer = CELLS[self._cell](*args, dtype=dtype, **options)
        self._set_options(layer)
        for name, shape in layer._shapes().items():
            empty = torch.empty(shape, dtype=getattr(torch, layer.dtype.name), device=target)
            self.register_parameter(name, nn.Parameter(empty))
        if target.type == "meta":
            return
        if layer.seed is None:
            self.reset_parameters()
        else:
            self._copy_in(layer._parameters())

    # The kernels are opaque to the compiler. It breaks the graph here, as at torch's own layers.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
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
            the zero state between steps t - 1 and t.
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

        Examples
        --------
        >>> import torch
        >>> import rnnfast as rf
        >>> gru = rf.torch.GRU(3, 8, seed=0)
        >>> y, h = gru(torch.ones(5, 2, 3), lengths=[5, 2])
        >>> bool(y[2:, 1].any()), torch.equal(h[0, 1], y[1, 1])
        (False, True)
        """
        if torch.jit.is_tracing():
            # A trace would record this call's results as constants.
            raise RuntimeError("rnnfast.torch cannot be traced: export with rf.onnx.export instead")
        weights = self._weights()
        return run(
            self._mirror.layer(weights, self._frozen),
            weights,
            input,
            hx,
            lengths,
            resets,
            training=self.training,
            return_cells=return_cells,
            checkpoint_every=checkpoint_every,
        )

    def freeze(self) -> Self:
        """Keep running on the present weights, and stop checking them for changes at each call.

        That speeds up short calls, such as single steps. Later changes to the parameters are not
        seen, except through `load_state_dict`, a cast such as `to`, a change of option or another
        `freeze`. Call `unfreeze` before training.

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
        # Pre-hooks such as prune's compute a weight just before a call, so with any of them the
        # snapshot is left to the next call.
        if not self._forward_pre_hooks:
            self._mirror.layer(self._weights(), frozen=True)
        self._frozen = True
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
        self._frozen = False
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
        layer = self._mirror.layer(self._weights(), self._frozen)
        twin = layer._twin(layer._parameters())
        if layer.device != "cpu":
            twin.load_state_dict(layer._parameters())
        return twin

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
        first = self._weights()[0]
        generator: Any = TorchGenerator(first.dtype)
        template = self._mirror.template
        self._copy_in(template._initial(generator))
        # weight_norm, prune and the like compute a weight from parameters that the native layer
        # does not know. Those are drawn as torch.nn would draw them.
        bound = template._widths[0] ** -0.5
        for name, parameter in self.named_parameters():
            if name not in template._shapes() and name.startswith(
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
        groups: dict[tuple[int, bool], list[torch.Tensor]] = {}
        for name in self._mirror.template._shapes():
            key = layer_of(name), name.endswith("_reverse")
            groups.setdefault(key, []).append(getattr(self, name))
        return list(groups.values())

    def extra_repr(self) -> str:
        """Return the sizes and the options that are not at their defaults, for `repr` to show.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.torch.GRU(3, 8, num_layers=2).extra_repr()
        '3, 8, num_layers=2'
        """
        # As in torch, the dtype belongs to the parameters and is not shown.
        shown = repr(dataclasses.replace(self._mirror.template, dtype=None))
        return shown.removeprefix(f"{self._cell}(").removesuffix(")")

    def _weights(self) -> list[torch.Tensor]:
        # The weights are read as attributes, because weight_norm, parametrize and functional_call
        # put computed tensors there in place of the parameters.
        return [getattr(self, name) for name in self._mirror.template._shapes()]

    def _set_options(self, layer: Recurrent) -> None:
        options = layer._config()
        self._mirror = Mirror(self._cell, options)
        del options["dtype"], options["device"]
        self.__dict__.update(options, _option_names=tuple(options))

    def _copy_in(self, arrays: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, array in arrays.items():
                getattr(self, name).copy_(torch.from_numpy(array))
        self._mirror.invalidate()

    def __setattr__(self, name: str, value: Any) -> None:
        """Apply a change of an option such as `dropout`, as scripts for torch's layers expect."""
        if name not in vars(self).get("_option_names", ()):
            nn.Module.__setattr__(self, name, value)
            return
        old = self._mirror.template
        new = dataclasses.replace(old, **{name: value})
        if new._shapes() != old._shapes():
            raise ValueError(f"{name}={value!r} needs other parameters: make a new module")
        self._set_options(new)

    def _apply(self, *args: Any, **options: Any) -> Any:
        self._mirror.invalidate()
        return nn.Module._apply(self, *args, **options)

    def _load_from_state_dict(self, *args: Any, **options: Any) -> None:
        self._mirror.invalidate()
        nn.Module._load_from_state_dict(self, *args, **options)

    _flat_weights = property(_weights)  # for torch's `check_input`
    __getstate__ = nn.Module.__getstate__
    __setstate__ = nn.Module.__setstate__
