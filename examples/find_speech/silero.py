"""Usage: silero.py WEIGHTS MODEL. Saves Silero VAD, from its published weights, as one layer."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

import rnnfast as rf

FRAME = 512  # samples at 16 kHz
CONTEXT = 64
STATE_SIZES = (CONTEXT, 128, 128)


class SileroVAD(nn.Module):  # type: ignore[misc]
    """One frame of the voice activity detector. Its output is the probability of speech."""

    def __init__(self) -> None:
        super().__init__()
        self.stft_conv = nn.Conv1d(1, 258, 256, stride=128, bias=False)
        self.conv1 = nn.Conv1d(129, 128, 3, padding=1)
        self.conv2 = nn.Conv1d(128, 64, 3, stride=2, padding=1)
        self.conv3 = nn.Conv1d(64, 64, 3, stride=2, padding=1)
        self.conv4 = nn.Conv1d(64, 128, 3, padding=1)
        self.lstm_cell = nn.LSTMCell(128, 128)
        self.final_conv = nn.Conv1d(128, 1, 1)

    def forward(
        self, frame: Tensor, state: tuple[Tensor, ...]
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        context, h, c = state
        samples = functional.pad(torch.cat([context, frame], 1)[:, None], (0, CONTEXT), "reflect")
        real, imaginary = self.stft_conv(samples).chunk(2, 1)
        x = torch.sqrt(real**2 + imaginary**2)
        for conv in (self.conv1, self.conv2, self.conv3, self.conv4):
            x = conv(x).relu()
        h, c = self.lstm_cell(x[..., 0], (h, c))
        return self.final_conv(h.relu()[..., None])[..., 0].sigmoid(), (frame[:, -CONTEXT:], h, c)


def load_silero(weights: Path) -> SileroVAD:
    module = SileroVAD().eval()
    module.load_state_dict(load_file(weights))
    return module  # type: ignore[no-any-return]


def native_layer(module: SileroVAD) -> Any:
    scanned = rf.torch.scan(module)
    # One call shows it the shapes.
    scanned(torch.randn(1, 1, FRAME), tuple(torch.zeros(1, size) for size in STATE_SIZES))
    return scanned.to_native()


if __name__ == "__main__":
    rf.save(native_layer(load_silero(Path(sys.argv[1]))), sys.argv[2])
