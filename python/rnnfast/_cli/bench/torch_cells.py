"""The cells that torch.nn lacks, written for speed in PyTorch, eager or scripted.

Each runs one layer over (T, N, width). Whatever does not depend on the state is hoisted out of
the loop. Steps come from `unbind`: indexing would make a whole-sequence gradient at each one.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear


def rhn(
    x: Tensor, s: Tensor, weight_ih: Tensor, weights_hh: list[Tensor], biases: list[Tensor]
) -> tuple[Tensor, Tensor]:
    transposed = [weight.t() for weight in weights_hh]
    outputs = []
    for from_x in linear(x, weight_ih, biases[0]).unbind(0):
        for depth, weight in enumerate(transposed):
            candidate, t = torch.addmm(from_x if depth == 0 else biases[depth], s, weight).chunk(
                2, 1
            )
            s = torch.lerp(s, torch.tanh(candidate), torch.sigmoid(t))
        outputs.append(s)
    return torch.stack(outputs), s


def highway_lstm(
    x: Tensor, h: Tensor, c: Tensor, low: Tensor | None, weights: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """Return y, h and c, and also c at every step, which is the `low` of the layer above."""
    gates = linear(x, weights["weight_ih"], weights["bias_ih"] + weights["bias_hh"])
    recurrent = weights["weight_hh"].t()
    lows: list[Tensor] = []
    carries: list[Tensor] = []
    if low is not None:
        carry = linear(x, weights["weight_xd"], weights["bias_d"]) + weights["weight_ld"] * low
        lows, carries = low.unbind(0), carry.unbind(0)
    outputs, cells = [], []
    for step, from_x in enumerate(gates.unbind(0)):
        i, f, g, o = torch.addmm(from_x, h, recurrent).chunk(4, 1)
        new_c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        if low is not None:
            new_c = new_c + torch.sigmoid(carries[step] + weights["weight_cd"] * c) * lows[step]
        c = new_c
        h = torch.sigmoid(o) * torch.tanh(c)
        outputs.append(h)
        cells.append(c)
    return torch.stack(outputs), h, c, cells


def residual_lstm(
    x: Tensor, h: Tensor, c: Tensor, weights: dict[str, Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    gates = linear(x, weights["weight_ih"], weights["bias_ih"] + weights["bias_hh"])
    recurrent = weights["weight_hh"].t()
    shortcuts = (linear(x, weights["weight_skip"]) if "weight_skip" in weights else x).unbind(0)
    outputs = []
    for step, from_x in enumerate(gates.unbind(0)):
        i, f, g, o = torch.addmm(from_x, h, recurrent).chunk(4, 1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        h = torch.sigmoid(o) * (torch.tanh(c) + shortcuts[step])
        outputs.append(h)
    return torch.stack(outputs), h, c
