"""What the six modules share: parameters, options and the call."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, Self

import torch
from rnnfast._gpu.extension import checked_device
from rnnfast.layers import CELLS, Recurrent, layer_of
from rnnfast.torch._call import run
from rnnfast.torch._tensors import numpy_dtype, require_device
from rnnfast.torch._weights import Mirror, TorchGenerator
from torch import nn


class RecurrentModule(nn.Module):  # type: ignore[misc]
    """Takes the arguments of the native layer of the same name, with torch's dtypes and devices.

    Three subclasses also inherit from torch's layers, so that `isinstance` holds. Their
    bookkeeping for cuDNN is passed over by calling nn.Module's methods, never `super()`'s.
    """

    _cell: ClassVar[str]
    _mirror: Mirror
    _frozen = False

    def __init__(self, *args: Any, device: Any = None, dtype: Any = None, **options: Any) -> None:
        nn.Module.__init__(self)
        device = torch.get_default_device() if device is None else torch.device(device)
        if device.type != "meta":  # for deferred initialisation
            require_device("the new module", device)
        if device.type == "cuda":
            checked_device(device)
        dtype = torch.get_default_dtype() if dtype is None else dtype
        if isinstance(dtype, torch.dtype):
            dtype = numpy_dtype("the new module", dtype)
        if options.get("bidirectional") in (0, 1):  # the one flag that torch takes as an integer
            options["bidirectional"] = bool(options["bidirectional"])
        layer = CELLS[self._cell](*args, dtype=dtype, **options)
        self._take_options(layer)
        for name, shape in layer._shapes().items():
            empty = torch.empty(shape, dtype=getattr(torch, layer.dtype.name), device=device)
            self.register_parameter(name, nn.Parameter(empty))
        if device.type == "meta":
            return
        if layer.seed is None:
            self.reset_parameters()
        else:
            self._copy_in(layer._parameters())

    # The kernels are opaque to the compiler. It breaks the graph here, as at torch's own layers.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(
        self,
        input: Any,
        hx: Any = None,
        lengths: Any = None,
        resets: Any = None,
        *,
        return_cells: bool = False,
        checkpoint_every: int | None = None,
    ) -> tuple[Any, Any]:
        """Return (output, the final state), as torch.nn's layers do.

        `input` may be a PackedSequence. The other arguments are those of the native `vjp`.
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
        """Run on the weights as they are now, and stop checking them at each call.

        `load_state_dict` and `to` are still seen. Call `unfreeze` before training.
        """
        self._mirror.forget()
        # Hooks such as prune's compute a weight just before a call: the next one takes it then.
        if not self._forward_pre_hooks:
            self._mirror.layer(self._weights(), frozen=True)
        self._frozen = True
        return self

    def unfreeze(self) -> Self:
        """See every change to the weights again."""
        self._frozen = False
        return self

    def to_native(self) -> Recurrent:
        """A native layer with these options, on this device, with a copy of the weights."""
        layer = self._mirror.layer(self._weights(), self._frozen)
        twin = layer._twin(layer._parameters())
        if layer.device != "cpu":
            twin.load_state_dict(layer._parameters())
        return twin

    def reset_parameters(self) -> None:
        """Draw new weights from torch's generator, by the native layer's rules."""
        first = self._weights()[0]
        generator: Any = TorchGenerator(first.dtype)
        blank = self._mirror.blank
        self._copy_in(blank._initial(generator))
        # weight_norm, prune and the like compute a weight from others, which get torch's rule.
        bound = blank._widths[0] ** -0.5
        for name, parameter in self.named_parameters():
            if name not in blank._shapes() and name.startswith(
                ("parametrizations.", "weight_", "bias_")
            ):
                nn.init.uniform_(parameter, -bound, bound)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernels have their own copy of the weights."""

    @property
    def all_weights(self) -> list[list[torch.Tensor]]:
        """The weights of each layer and direction."""
        groups: dict[tuple[int, bool], list[torch.Tensor]] = {}
        for name in self._mirror.blank._shapes():
            place = layer_of(name), name.endswith("_reverse")
            groups.setdefault(place, []).append(getattr(self, name))
        return list(groups.values())

    def extra_repr(self) -> str:
        # As in torch, the dtype belongs to the parameters and is not shown.
        shown = repr(dataclasses.replace(self._mirror.blank, dtype=None))
        return shown.removeprefix(f"{self._cell}(").removesuffix(")")

    def _weights(self) -> list[torch.Tensor]:
        # By attribute, since weight_norm, parametrize and functional_call put others there.
        return [getattr(self, name) for name in self._mirror.blank._shapes()]

    def _take_options(self, layer: Recurrent) -> None:
        options = layer._config()
        self._mirror = Mirror(self._cell, options)
        del options["dtype"], options["device"]
        self.__dict__.update(options, _option_names=tuple(options))

    def _copy_in(self, arrays: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, array in arrays.items():
                getattr(self, name).copy_(torch.from_numpy(array))
        self._mirror.forget()

    def __setattr__(self, name: str, value: Any) -> None:
        """Scripts set `dropout` or `batch_first` on torch's layers, and expect it to act."""
        if name not in vars(self).get("_option_names", ()):
            nn.Module.__setattr__(self, name, value)
            return
        old = self._mirror.blank
        new = dataclasses.replace(old, **{name: value})
        if new._shapes() != old._shapes():
            raise ValueError(f"{name}={value!r} needs other parameters: make a new module")
        self._take_options(new)

    def _apply(self, *args: Any, **options: Any) -> Any:
        self._mirror.forget()
        return nn.Module._apply(self, *args, **options)

    def _load_from_state_dict(self, *args: Any, **options: Any) -> None:
        self._mirror.forget()
        nn.Module._load_from_state_dict(self, *args, **options)

    _flat_weights = property(_weights)  # for torch's `check_input`
    __getstate__ = nn.Module.__getstate__
    __setstate__ = nn.Module.__setstate__
