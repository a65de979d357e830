"""Converts a PackedSequence to a padded batch with lengths, and back."""

from __future__ import annotations

import torch
from torch.nn.utils.rnn import PackedSequence


class Padding:
    """Maps each packed row to its index in the padded batch.

    The batch is in the caller's original order, not sorted by length, to match the state.
    """

    def __init__(self, packed: PackedSequence, batch_first: bool) -> None:
        self._packed = packed
        sizes = packed.batch_sizes
        steps, rows = len(sizes), int(sizes[0])
        step, row = (torch.arange(rows, device="cpu") < sizes[:, None]).nonzero(as_tuple=True)
        if packed.sorted_indices is not None:
            row = packed.sorted_indices.cpu()[row]
        self.lengths = torch.bincount(row, minlength=rows)
        self._axes = (rows, steps) if batch_first else (steps, rows)
        indices = row * steps + step if batch_first else step * rows + row
        self._indices = packed.data.new_empty(len(indices), dtype=indices.dtype).copy_(indices)

    def pad(self, data: torch.Tensor) -> torch.Tensor:
        if data.dim() != 2 or len(data) != len(self._indices):
            raise ValueError(
                f"the packed input's data has shape {tuple(data.shape)}, "
                f"but must be ({len(self._indices)}, input_size)"
            )
        padded = data.new_zeros(self._axes[0] * self._axes[1], data.shape[1])
        return padded.index_copy(0, self._indices, data).unflatten(0, self._axes)

    def pack(self, padded: torch.Tensor) -> PackedSequence:
        data = padded.flatten(0, 1).index_select(0, self._indices)
        return PackedSequence(data, *self._packed[1:])
