"""A small composed model that learns to repeat its previous input, for tests of the loop."""

import numpy as np

import rnnfast as rf
from rnnfast.training import AdamW, Linear, Model, fit, one_cycle, squared_error

INPUTS = np.random.default_rng(0).standard_normal((6, 9, 4, 1)).astype("float32")
BATCHES = [(x[1:], x[:-1]) for x in INPUTS]


class Echo(Model):
    def __init__(self, seed=0):
        self.rnn = rf.LSTM(1, 6, 2, dropout=0.1, seed=seed)
        self.output = Linear(6, 1, seed=seed)

    def train_step(self, batch, state, rng):
        x, targets = batch
        h, state, rnn_backward = self.rnn.vjp(x, state, rng=rng)
        y, output_backward = self.output.vjp(h)
        loss, dy = squared_error(y, targets)
        output = output_backward(dy)
        return loss, {"output": output.params, "rnn": rnn_backward(output.x).params}, state

    def validate(self):
        x, targets = BATCHES[0]
        return squared_error(self.output(self.rnn(x)[0]), targets)[0]


def train(model, train_step=None, **options):
    options = {"epochs": 3, "seed": 0, "progress": False, **options}
    optimizer = AdamW(one_cycle(0.05, options["epochs"] * len(BATCHES)), clip_norm=1)
    return fit(model, train_step or model.train_step, BATCHES, optimizer, **options)


def interrupt_at(call, function):
    """`function`, but Ctrl-C arrives in the call with this index."""
    calls = iter(range(10**9))

    def wrapped(*arguments):
        result = function(*arguments)
        if next(calls) == call:
            raise KeyboardInterrupt
        return result

    return wrapped
