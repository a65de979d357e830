import pytest
import torch

import rnnfast as rf
from support import assert_same_bits, normal


def test_bfloat16_trains_float32_parameters():
    module, x = rf.torch.GRU(5, 7, precision="bfloat16", seed=0), normal(4, 3, 5)
    module(torch.tensor(x))[0].sum().backward()
    y, _, backward = rf.GRU(5, 7, precision="bfloat16", seed=0).vjp(x)
    assert_same_bits(
        {name: w.grad for name, w in module.named_parameters()}, backward(y * 0 + 1).params
    )


def test_int8_runs_without_gradients():
    module, x = rf.torch.GRU(5, 7, precision="int8"), normal(4, 3, 5)
    with pytest.raises(ValueError, match="no_grad"):
        module(torch.tensor(x))
    with torch.no_grad():
        assert_same_bits(module(torch.tensor(x)), module.to_native()(x))
