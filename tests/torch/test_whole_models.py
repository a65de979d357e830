"""A module that is a whole streaming model scans, and becomes one native layer."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import rnnfast as rf
from support import assert_close


class Around(nn.Module):
    """Applies layers to x of shape (N, 4, 6), either before the state or after it is mixed in."""

    def __init__(self, layers, reads_state):
        super().__init__()
        self.layers, self.reads_state = layers, reads_state

    def forward(self, x, h):
        h = 0.5 * h + x
        return self.layers(h if self.reads_state else x), h


class OneStep(nn.Module):
    """Calls a whole recurrent layer for one step. The state has the batch first."""

    def __init__(self, rnn):
        super().__init__()
        self.embedding, self.rnn = nn.Embedding(200, 3, padding_idx=0), rnn

    def forward(self, ids, state):
        parts = tuple(part.transpose(0, 1).contiguous() for part in state)
        y, new = self.rnn(
            self.embedding(ids[:, 0].long())[None], parts if len(parts) > 1 else parts[0]
        )
        return y[0], tuple(part.transpose(0, 1) for part in (new if len(parts) > 1 else [new]))


def trained_batch_norm():
    norm = nn.BatchNorm1d(16)
    norm(3 * torch.randn(8, 16, 2) + 1)
    nn.init.normal_(norm.weight)
    return norm


LAYERS = {
    "conv": lambda: [
        nn.Conv1d(4, 16, 3, 2, 1),
        trained_batch_norm(),
        nn.PReLU(16),
        nn.Conv1d(16, 2, 1),
    ],
    "depthwise": lambda: [nn.Conv1d(4, 4, 3, padding="same", dilation=2, groups=4), nn.Hardswish()],
    "padding": lambda: [
        nn.ReplicationPad1d((1, 2)),
        nn.Conv1d(4, 3, 3, padding=2, padding_mode="reflect"),
        nn.Mish(),
    ],
    "transposed": lambda: [nn.ConvTranspose1d(4, 6, 3, 2, 1, 1), nn.GLU(1), nn.SELU()],
    "planes": lambda: [
        nn.Unflatten(1, (1, 4)),
        nn.Conv2d(1, 8, 3, padding=1),
        nn.MaxPool2d(2),
        nn.SiLU(),
    ],
    "circular": lambda: [nn.Conv1d(4, 3, 3, padding=1, padding_mode="circular")],
    "resizing": lambda: [nn.Upsample(scale_factor=2), nn.AdaptiveAvgPool1d(5)],
    "pooling": lambda: [
        nn.AvgPool1d(3, 1, 1, count_include_pad=False),
        nn.ReLU(),
        nn.MaxPool1d(3, 2, 1),
    ],
}


def assert_scans_and_converts(cell, x, state):
    outputs, now = [], state
    for frame in x:
        y, now = cell(frame, now)
        outputs.append(y)
    wanted, scanned = torch.stack(outputs), rf.torch.scan(cell)
    y, _ = scanned(x, state)
    assert_close(y.detach().numpy(), wanted.detach().numpy(), 1e-5)
    if weights := list(cell.parameters()):
        ours, theirs = (torch.autograd.grad(one.square().sum(), weights) for one in (y, wanted))
        assert_close([d.numpy() for d in ours], [d.numpy() for d in theirs], 1e-4)
    native, _ = scanned.to_native()(x.flatten(2).numpy())
    assert_close(native, wanted.detach().flatten(2).numpy(), 1e-5)


@pytest.mark.parametrize("reads_state", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_over_a_frame(name, reads_state):
    torch.manual_seed(0)
    cell = Around(nn.Sequential(*LAYERS[name]()), reads_state).eval()
    assert_scans_and_converts(cell, torch.randn(5, 2, 4, 6), torch.zeros(2, 4, 6))


@pytest.mark.parametrize("library", [nn, rf.torch], ids=["torch", "rnnfast"])
@pytest.mark.parametrize(("kind", "parts"), [("GRU", 1), ("LSTM", 2)])
def test_an_embedding_and_a_recurrent_layer(library, kind, parts):
    torch.manual_seed(0)
    cell = OneStep(getattr(library, kind)(3, 5, 2)).eval()
    ids = torch.tensor([0, 199, 3, 0, 7, 3], dtype=torch.int16).reshape(3, 2, 1)
    assert_scans_and_converts(cell, ids, (torch.zeros(2, 2, 5),) * parts)


def test_a_large_convolution_of_x_stays_in_torch_until_it_must_not():
    cell = Around(nn.Conv1d(1, 8, 9), False)
    scanned, x = rf.torch.scan(cell), torch.randn(2, 1, 1, 30000)
    y, _ = scanned(x, torch.zeros(1, 1, 30000))
    torch.testing.assert_close(
        y[:, 0], functional.conv1d(x[:, 0], cell.layers.weight, cell.layers.bias)
    )
    with pytest.raises(rf.TraceError, match=r"convolution.*shorter frame"):
        scanned.to_native()
