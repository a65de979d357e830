"""Runs a network's recurrent layer over a recording that comes in chunks, in bounded memory."""

from __future__ import annotations

import numpy as np

from rnnfast._base.types import Array, State
from rnnfast._tasks.frames import stacked
from rnnfast._tasks.network import SequenceNetwork

WINDOW_FRAMES = 6000
CONTEXT_FRAMES = 600


class ChunkedEncoder:
    """Turns one recording's frames into the recurrent layer's outputs, of shape (steps, width).

    A unidirectional layer carries its state from chunk to chunk, so its outputs are those of one
    pass over the whole recording.

    A bidirectional layer needs the future too, and a whole recording may not fit in memory. So it
    runs on overlapping windows, each from the zero state. A window is WINDOW_FRAMES long, with
    CONTEXT_FRAMES more on each side, whose outputs are dropped. For 15,000 frames (150 seconds)::

        runs on frames       keeps
             0 to  6,599          0 to  5,999
         5,400 to 12,599      6,000 to 11,999
        11,400 to 14,999     12,000 to 14,999     (in `finish`)

    A recording of up to 6,600 frames is thus one exact pass. Where the windows lie does not depend
    on the chunks' sizes.
    """

    def __init__(self, network: SequenceNetwork) -> None:
        self._network, self._stack = network, network._shape.stack
        rnn = network.rnn
        # These frames are normalised, and still needed.
        self._pending = np.zeros((0, network._shape.features), rnn.dtype)
        self._state: State | None = None
        self._left_context = 0  # the first steps of `_pending` whose outputs were returned already
        self.frame_count = 0

    def push(self, frames: Array) -> Array:
        """Take the next frames, and return the outputs that later frames cannot change."""
        self.frame_count += len(frames)
        self._pending = np.concatenate([self._pending, self._network.input(frames)])
        if not self._network.rnn.bidirectional:
            return self._consume(len(self._pending) // self._stack * self._stack)
        window, context = WINDOW_FRAMES // self._stack, CONTEXT_FRAMES // self._stack
        outputs = [self._run(self._pending[:0])]
        while len(self._pending) > (end := (self._left_context + window + context) * self._stack):
            outputs.append(self._run(self._pending[:end])[self._left_context :][:window])
            self._pending = self._pending[end - 2 * context * self._stack :]
            self._left_context = context
        return np.concatenate(outputs)

    def finish(self) -> Array:
        """End the recording, and return the remaining outputs."""
        return self._consume(len(self._pending))[self._left_context :]

    def _consume(self, count: int) -> Array:
        used, self._pending = self._pending[:count], self._pending[count:]
        return self._run(used)

    def _run(self, frames: Array) -> Array:
        rnn = self._network.rnn
        x, _ = stacked(frames[:, None], np.array([len(frames)]), self._stack)
        y, state = rnn(x, self._state)
        self._state = None if rnn.bidirectional else state
        return np.asarray(y[:, 0])
