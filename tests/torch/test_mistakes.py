"""Each mistake raises an error that names it."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

import rnnfast as rf
from support import run_python

X, H = torch.ones(4, 3, 5), torch.ones(1, 3, 7)
PACKED = pack_sequence([torch.ones(2, 5)])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": X.to("meta")}, ValueError, "input is on the device 'meta'.*CPU and CUDA only"),
        ({"hx": (H, H.to("meta"))}, ValueError, "hx is on the device 'meta'"),
        ({"lengths": torch.ones(3, device="meta")}, ValueError, "lengths is on the device 'meta'"),
        ({"input": X.numpy()}, TypeError, "input must be a tensor, got ndarray"),
        ({"input": X.double()}, ValueError, "input has dtype torch.float64.*torch.float32"),
        ({"input": X[..., :4]}, ValueError, r"\(4, 3, 4\), but must be \(T, N, 5\)"),
        ({"hx": H}, TypeError, r"must be the pair \(h, c\)"),
        ({"hx": (H, None)}, TypeError, "hx must be a tensor, got NoneType"),
        ({"hx": (H, H[:, :2])}, ValueError, r"\[1\] has shape \(1, 2, 7\)"),
        ({"lengths": torch.tensor([1, 5, 2])}, ValueError, r"lengths\[1\] is 5"),
        ({"resets": torch.ones(4, 3).bfloat16()}, TypeError, "resets must .*torch.bfloat16"),
        ({"input": X.to_sparse()}, RuntimeError, "takes no sparse"),
        ({"checkpoint_every": 0}, ValueError, "checkpoint_every must be at least 1"),
        ({"input": PACKED, "lengths": [2]}, ValueError, "lengths cannot go with a PackedSequence"),
        ({"input": pack_sequence([torch.ones(2)])}, ValueError, r"data has shape \(2,\)"),
    ],
)
@pytest.mark.parametrize("gradients", [False, True])
def test_a_bad_call(arguments, error, message, gradients):
    with torch.set_grad_enabled(gradients), pytest.raises(error, match=message):
        rf.torch.LSTM(5, 7)(**{"input": X} | arguments)


def replace_bias(value):
    return lambda module: setattr(module, "bias_hh_l0", nn.Parameter(value))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (replace_bias(torch.ones(21).double()), "bias_hh_l0 has dtype torch.float64"),
        (replace_bias(torch.ones(3, 7)), r"bias_hh_l0 has shape \(3, 7\)"),
    ],
)
def test_a_bad_weight(spoil, message):
    module = rf.torch.GRU(5, 7)
    module(X)
    spoil(module)
    with pytest.raises(ValueError, match=message):
        module(X)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: rf.torch.GRU(5, 7, device="mps"), ValueError, "'mps'.*CPU and CUDA only"),
        (lambda: rf.torch.GRU(5, 7, dtype=torch.bfloat16), ValueError, "torch.bfloat16"),
        (lambda: rf.torch.GRU(5, 0), ValueError, "hidden_size must be at least 1"),
        (lambda: rf.torch.GRU(5, 7, peephole=True), TypeError, "peephole"),
        (lambda: rf.torch.convert(rf.GRU(5, 7)), TypeError, "model must be a torch.nn.Module"),
        (lambda: rf.torch.from_native(nn.GRU(5, 7)), TypeError, "got torch.nn.modules.rnn.GRU"),
    ],
)
def test_a_bad_module(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("first", [0, 1])
def test_a_tensor_whose_memory_is_gone_is_refused(first):
    x = X.clone()[first:]
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="memory of their own"):
        rf.torch.GRU(5, 7)(x)


def test_without_torch_the_error_names_the_extra():
    printed = run_python("""
        import sys
        sys.modules["torch"] = None
        import rnnfast
        try:
            rnnfast.torch
        except ImportError as error:
            print(error)
    """)
    assert printed.endswith("pip install 'rnnfast[torch]'")
