"""Runs a network over frames that come piece by piece, in bounded memory."""

from __future__ import annotations

import numpy as np

from rnnfast._base.types import Array
from rnnfast._tasks.frames import stacked
from rnnfast._tasks.network import SequenceNetwork

# A bidirectional layer reads a longer recording in windows, with context on both sides.
WINDOW_FRAMES = 6000
CONTEXT_FRAMES = 600


class Reader:
    """Gives the recurrent layer's outputs, (steps, width), for the steps that are settled."""

    def __init__(self, network: SequenceNetwork) -> None:
        self._network, self._stack = network, network._shape.stack
        rnn = network.rnn
        self._frames = np.zeros((0, network._shape.features), rnn.dtype)  # normalised, not yet used
        self._state = None
        self._context = 0  # the steps at the start of `_frames` that were given already
        self.frames_read = 0

    def push(self, frames: Array) -> Array:
        self.frames_read += len(frames)
        self._frames = np.concatenate([self._frames, self._network.input(frames)])
        if not self._network.rnn.bidirectional:
            return self._go_on(len(self._frames) // self._stack * self._stack)
        window, context = WINDOW_FRAMES // self._stack, CONTEXT_FRAMES // self._stack
        outputs = [self._run(self._frames[:0])]
        while len(self._frames) > (end := (self._context + window + context) * self._stack):
            outputs.append(self._run(self._frames[:end])[self._context :][:window])
            self._frames, self._context = self._frames[end - 2 * context * self._stack :], context
        return np.concatenate(outputs)

    def finish(self) -> Array:
        return self._go_on(len(self._frames))[self._context :]

    def _go_on(self, count: int) -> Array:
        used, self._frames = self._frames[:count], self._frames[count:]
        return self._run(used)

    def _run(self, frames: Array) -> Array:
        rnn = self._network.rnn
        x, _ = stacked(frames[:, None], np.array([len(frames)]), self._stack)
        y, state = rnn(x, self._state)
        self._state = None if rnn.bidirectional else state
        return np.asarray(y[:, 0])
