"""Seeded random cells. Each is one program that runs on NumPy or on PyTorch, which is the oracle.

The programs reuse matrices and vectors, leave values and parameters unused, and let states read
each other or only x. `python tests/helpers/random_cells.py FIRST COUNT` checks many of them.
"""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch

import rnnfast as rf
from rnnfast import _core
from support import assert_close, assert_same_bits, leaves, map_tree, random_like

TOLERANCE = 1e-9
_NAMES = ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "where", "zeros_like")
_NAMES += ("maximum", "minimum", "clip", "einsum", "concatenate", "stack", "roll", "cumsum", "tile")
NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in _NAMES},
    **{name: getattr(rf.ops, name) for name in rf.ops.__all__},
    amax=lambda a: a.max(-1, keepdims=True),
    flip=lambda a: a[:, ::-1],
    constant=lambda array: array,
)
TORCH = SimpleNamespace(
    **{name: getattr(torch, name) for name in (*_NAMES, "sigmoid", "erf", "relu")},
    softplus=lambda a: torch.logaddexp(a, torch.zeros_like(a)),
    stop_gradient=torch.detach,
    custom_gradient=lambda value, x, slope: value.detach() + (x - x.detach()) * slope.detach(),
    amax=lambda a: a.amax(-1, keepdim=True),
    flip=lambda a: a.flip(-1),
    constant=torch.tensor,
)

# Each entry is a function, and a bound on its result given bounds on its operands.
_UNARY = [
    (lambda m, a: m.tanh(a), lambda a: 1),
    (lambda m, a: m.sigmoid(a), lambda a: 1),
    (lambda m, a: 1 / (1 + m.exp(-a)), lambda a: 1),
    (lambda m, a: m.relu(a - 0.137), lambda a: a + 1),
    (lambda m, a: m.softplus(a), lambda a: a + 1),
    (lambda m, a: m.log1p(m.exp(a)), lambda a: a + 1),
    (lambda m, a: m.erf(a), lambda a: 1),
    (lambda m, a: m.sin(a), lambda a: 1),
    (lambda m, a: m.cos(a), lambda a: 1),
    (lambda m, a: m.exp(-a * a), lambda a: 1),
    (lambda m, a: m.expm1(m.tanh(a)), lambda a: 2),
    (lambda m, a: m.log(2 + m.sin(a)), lambda a: 2),
    (lambda m, a: m.log1p(a**2), lambda a: a),
    (lambda m, a: m.sqrt(1 + a * a), lambda a: a + 1),
    (lambda m, a: (1 + a * a) ** -0.7, lambda a: 1),
    (lambda m, a: abs(a + 0.213), lambda a: a + 1),
    (lambda m, a: -a, lambda a: a),
    (lambda m, a: 1 - a, lambda a: a + 1),
    (lambda m, a: 0.5 * a, lambda a: a / 2),
    (lambda m, a: m.clip(a, -0.613, 0.417), lambda a: 1),
    (lambda m, a: m.stop_gradient(a), lambda a: a),
    (lambda m, a: m.custom_gradient((a > 0.117) * 1.0, a, 1 / (1 + a * a)), lambda a: 1),
    (lambda m, a: m.zeros_like(a) + 0.25, lambda a: 1),
]
_BINARY = [
    *[(lambda m, a, b: a + b, lambda a, b: a + b)] * 4,
    *[(lambda m, a, b: a * b, lambda a, b: a * b)] * 3,
    (lambda m, a, b: a - b, lambda a, b: a + b),
    (lambda m, a, b: a / (1 + b * b), lambda a, b: a),
    (lambda m, a, b: m.maximum(a, b + 0.0713), lambda a, b: max(a, b) + 1),
    (lambda m, a, b: m.minimum(a - 0.0319, b), lambda a, b: max(a, b) + 1),
    (lambda m, a, b: m.where(a < b + 0.0571, a, -b), max),
    (lambda m, a, b: m.where((a >= 0.191) != (b <= 0.233), a, b), max),
    (lambda m, a, b: m.where((a > 0.191) == (b > 0.233), b, 0.5), lambda a, b: b + 1),
    (lambda m, a, b: (1.5 + m.sin(a)) ** m.tanh(b), lambda a, b: 3),
    (lambda m, a, b: a + m.sigmoid(b) * (b - a), max),
]
_STATE_BOUND = 4


@dataclass
class _Value:
    index: int
    width: int
    bound: float


class RandomCell:
    """`step(m, p, x, state)` runs the program with the functions of `m`."""

    def __init__(self, seed, wide=False):
        self.rng = rng = np.random.default_rng(seed)
        self._sizes = [96, 128, 131, 160] if wide else [1, 2, 3, 7, 8, 16, 21, 32, 48]
        self.params, self._program = {}, []
        self.input_size = tuple(self._width() for _ in range(rng.integers(1, 3)))
        self.state_size = tuple(self._width() for _ in range(rng.integers(1, 4)))
        self.start_state = tuple(
            self._pick([0.0, 0.0, 0.5, rng.uniform(-1, 1, width)]) for width in self.state_size
        )
        widths = self.input_size + self.state_size
        self._values = [_Value(index, width, _STATE_BOUND) for index, width in enumerate(widths)]
        makers = [self._unary, self._binary, self._product, self._with_vector] * 2
        makers += [
            self._slice,
            self._join,
            self._reduction,
            self._heads,
            self._shuffle,
            self._gates,
        ]
        for _ in range(rng.integers(1, 30)):
            self._pick(makers)()
        states = [self._bounded(self._result(width), _STATE_BOUND) for width in self.state_size]
        self._results = [self._pick([states[0], self._any(), self._result(self._width())]), *states]

    def step(self, m, p, x, state):
        values = [*x, *state]
        for function, operands in self._program:
            values.append(function(m, p, *(values[operand.index] for operand in operands)))
        output, *new = (values[result.index] for result in self._results)
        return output, tuple(new)

    def layer(self, dtype="float64", **options):
        def step(p, x, state):
            return self.step(NUMPY, p, x, state)

        sizes = self.input_size, self.state_size
        return rf.scan(step, self.params, *sizes, dtype, start_state=self.start_state, **options)

    def arguments(self, steps, rows, dtype="float64"):
        rng = self.rng
        x = [rng.standard_normal((steps, rows, width)).astype(dtype) for width in self.input_size]
        if len(x) > 1 and rng.random() < 0.3:
            x[1] = x[1][0]
        state = tuple(rng.standard_normal((rows, w)).astype(dtype) for w in self.state_size)
        return {
            "x": tuple(x),
            "state": self._pick([state, state, None]),
            "lengths": self._pick([None, rng.integers(0, steps + 1, rows)]),
            "resets": self._pick([None, rng.random((steps, rows)) < 0.25]),
        }

    def oracle(self, dy, dstate, x, state, lengths, resets):
        """Return y, the final state, and the gradients of x, the initial state and the weights."""
        steps, rows = x[0].shape[:2]
        starts = [
            torch.tensor(np.broadcast_to(start, (rows, width)).copy())
            for start, width in zip(self.start_state, self.state_size, strict=True)
        ]
        given = x, tuple(leaves(starts)) if state is None else state, list(self.params.values())
        x, first, weights = map_tree(lambda a: torch.tensor(a, requires_grad=True), given)
        p, state, outputs = dict(zip(self.params, weights, strict=True)), first, []
        for t in range(steps):
            valid = torch.tensor(np.full(rows, True) if lengths is None else t < lengths)[:, None]
            if resets is not None:
                reset = torch.tensor(resets[t])[:, None] & valid
                state = [torch.where(reset, *pair) for pair in zip(starts, state, strict=True)]
            y, new = self.step(TORCH, p, [part[t] if part.ndim == 3 else part for part in x], state)
            outputs.append(torch.where(valid, y.double(), 0))
            state = [torch.where(valid, *pair) for pair in zip(new, state, strict=True)]
        results = [torch.stack(outputs), *state]
        pairs = zip(results, [dy, *dstate], strict=True)
        sum((result * torch.tensor(d)).sum() for result, d in pairs).backward()
        dx, dfirst, dweights = map_tree(
            lambda a: np.zeros(a.shape) if a.grad is None else a.grad.numpy(), (x, first, weights)
        )
        values = [result.detach().numpy() for result in results]
        return values[0], values[1:], (dx, dfirst, dict(zip(self.params, dweights, strict=True)))

    def _pick(self, items):
        return items[self.rng.integers(len(items))]

    def _width(self):
        return self._pick(self._sizes)

    def _any(self):
        """Return a value, and most often a recent one, so that most values are used."""
        return self._pick(self._values[-3:] if self.rng.random() < 0.6 else self._values)

    def _add(self, function, operands, width, bound):
        self._program.append((function, operands))
        self._values.append(_Value(len(self._values), width, bound))
        return self._bounded(self._values[-1], 12)

    def _bounded(self, value, bound):
        if value.bound <= bound:
            return value
        if value is self._values[-1] and self._program and bound > _STATE_BOUND:
            function, operands = self._program.pop()
            self._values.pop()
            return self._add(
                lambda m, *rest: m.tanh(function(m, *rest) / 4), operands, value.width, 1
            )
        return self._add(lambda m, p, a: m.tanh(a), [value], value.width, 1)

    def _of_width(self, width):
        fitting = [value for value in self._values if value.width == width]
        if fitting and self.rng.random() < 0.75:
            return self._pick(fitting[-2:] if self.rng.random() < 0.6 else fitting)
        return self._product(width=width)

    def _result(self, width):
        """Return a value that often adds up several unread ones, which would otherwise be dead."""
        total = self._of_width(width)
        read = {operand.index for _, operands in self._program for operand in operands}
        for value in [value for value in self._values if value.index not in read]:
            if value is not total and self.rng.random() < 0.5:
                term = value if value.width == width else self._product(width, value)
                total = self._add(
                    lambda m, p, a, b: a + b, [total, term], width, total.bound + term.bound
                )
        return total

    def _parameter(self, *shape, scale=1.0):
        """Return the name of a parameter of this shape, which is often one in use already."""
        known = [name for name, array in self.params.items() if array.shape == shape]
        if known and self.rng.random() < 0.5:
            return self._pick(known)
        name = f"p{len(self.params)}"
        self.params[name] = np.asarray(self.rng.uniform(-scale, scale, shape))
        return name

    def _matrix(self, depth, width):
        """Return a function of (m, p) that gives a (depth, width) matrix."""
        scale = depth**-0.5
        kind = self.rng.integers(9)
        if kind < 3:
            name = self._parameter(width, depth, scale=scale)
            return lambda m, p: p[name].T
        if kind == 3:
            name, (row, column) = (
                self._parameter(width + 3, depth + 2, scale=scale),
                self.rng.integers(3, size=2),
            )
            return lambda m, p: p[name][row : row + width, column : column + depth].T
        name = self._parameter(depth, width, scale=scale)
        if kind == 4:
            mask = self.rng.integers(2, size=(depth, width)).astype(float)
            return lambda m, p: p[name] * m.constant(mask)
        if kind == 5 and depth == width:
            return lambda m, p: (p[name] - p[name].T) / 2
        if kind == 6:
            left, right = self._parameter(depth, 2, scale=scale), self._parameter(2, width)
            return lambda m, p: p[left] @ p[right]
        if kind == 7:
            return lambda m, p: (
                p[name] * scale / m.sqrt(1 + (p[name] ** 2).sum(0)) - m.amax(p[name]) / depth
            )
        return lambda m, p: p[name]

    def _product(self, width=None, a=None):
        a, width = a or self._any(), width or self._width()
        matrix = self._matrix(a.width, width)
        return self._add(lambda m, p, a: a @ matrix(m, p), [a], width, a.bound)

    def _gates(self):
        """Add the usual idiom: one product with a join, a bias, and then a split."""
        a, b, width, count = self._any(), self._any(), self._width(), self.rng.integers(2, 4)
        matrix = self._matrix(a.width + b.width, count * width)
        bias = self._parameter(count * width)
        gates = self._add(
            lambda m, p, a, b: m.concatenate([a, b], -1) @ matrix(m, p) + p[bias],
            [a, b],
            count * width,
            min(max(a.bound, b.bound) + 1, 12),
        )
        for start in range(0, count * width, width):
            self._add(lambda m, p, a, at=start: a[:, at : at + width], [gates], width, gates.bound)

    def _heads(self):
        a = self._any()
        heads = self._pick([count for count in (1, 2, 3, 4, 8) if a.width % count == 0])
        depth, width = a.width // heads, self._pick([1, 3, 16, a.width // heads])
        subscripts, shape = self._pick(
            [
                ("nhd,hod->nho", (heads, width, depth)),
                ("nhd,hdo->nho", (heads, depth, width)),
                ("nhd,hdo->noh", (heads, depth, width)),
                ("nhd,od->nho", (width, depth)),
            ]
        )
        name = self._parameter(*shape, scale=depth**-0.5)

        def product(m, p, a):
            return m.einsum(subscripts, a.reshape(len(a), heads, depth), p[name]).reshape(
                len(a), -1
            )

        self._add(product, [a], heads * width, a.bound)

    def _unary(self):
        a, (function, bound) = self._any(), self._pick(_UNARY)
        self._add(lambda m, p, a: function(m, a), [a], a.width, bound(a.bound))

    def _binary(self):
        a, (function, bound) = self._any(), self._pick(_BINARY)
        operands = [a, self._of_width(1 if self.rng.random() < 0.15 else a.width)]
        operands = operands[:: self._pick([1, -1])]
        bounds = [operand.bound for operand in operands]
        self._add(lambda m, p, a, b: function(m, a, b), operands, a.width, bound(*bounds))

    def _with_vector(self):
        a, (function, bound) = self._any(), self._pick(_BINARY)
        name = self._parameter(*self._pick([(a.width,), (a.width,), (1, a.width), (1,), ()]))
        of_weight = self._pick(_UNARY[:-1])[0] if self.rng.random() < 0.4 else lambda m, w: w

        def combined(m, p, a):
            return function(m, a, of_weight(m, p[name]))

        self._add(combined, [a], a.width, bound(a.bound, 2))

    def _slice(self):
        a = self._any()
        start = self._pick([0, 1, 16, a.width // 2]) % a.width
        part = slice(start, self.rng.integers(start, a.width) + 1, self._pick([1, 1, 1, 2, 3]))
        self._add(lambda m, p, a: a[:, part], [a], len(range(a.width)[part]), a.bound)

    def _join(self):
        parts = [self._any() for _ in range(self.rng.integers(2, 4))]
        if (width := sum(part.width for part in parts)) <= 4 * max(self._sizes):
            bound = max(part.bound for part in parts)
            self._add(lambda m, p, *parts: m.concatenate(parts, -1), parts, width, bound)

    def _reduction(self):
        a = self._any()
        groups = self._pick([count for count in (1, 1, 2, 4) if a.width % count == 0])
        size = a.width // groups

        def grouped(a):
            return a.reshape(len(a), groups, size)

        def softmax(m, a):
            shifted = m.exp(grouped(a) - m.amax(grouped(a)))
            return (shifted / shifted.sum(-1)[..., None]).reshape(a.shape)

        def normalised(m, a):
            centred = a - a.mean(-1)[:, None]
            return centred / m.sqrt((centred**2).mean(-1)[:, None] + 0.1)

        # The ramp keeps entries that are equal but for rounding from competing for the maximum.
        ramp = np.arange(size) * 0.01371
        function, width = self._pick(
            [
                (lambda m, a: grouped(a).mean(-1), groups),
                (lambda m, a: grouped(a).sum(1) / groups, size),
                (lambda m, a: m.amax(grouped(a) + m.constant(ramp))[..., 0], groups),
                (lambda m, a: m.cumsum(a, -1) / a.shape[1], a.width),
                (softmax, a.width),
                (normalised, a.width),
            ]
        )
        self._add(lambda m, p, a: function(m, a), [a], width, a.bound + 2)

    def _shuffle(self):
        a = self._any()
        if a.width > 2 * max(self._sizes):
            return
        order = self.rng.integers(a.width, size=self._width())
        function, width = self._pick(
            [
                (lambda m, a: m.flip(a), a.width),
                (lambda m, a: m.roll(a, 1, -1), a.width),
                (lambda m, a: m.tile(a, (1, 2)), 2 * a.width),
                (lambda m, a: m.stack([a, -a], -1).reshape(len(a), -1), 2 * a.width),
                (lambda m, a: a[:, order], len(order)),
            ]
        )
        self._add(lambda m, p, a: function(m, a), [a], width, a.bound)


def check(seed):
    """Check one cell against the oracle, and for the same bits on other threads and segments.

    Every fourth is wide enough for threads to share its columns, and some run for several blocks.
    """
    wide = seed % 4 == 3
    cell = RandomCell(seed, wide)
    rng = cell.rng
    layer = cell.layer()
    steps = rng.integers(1, 7) if seed % 5 else 20
    arguments = cell.arguments(steps, rng.integers(5, 8) if wide else rng.integers(1, 20))
    before = _core.current_target()
    _core.use_target(cell._pick(_core.available_targets()))
    try:
        rf.set_num_threads(1)
        y, state, backward = layer.vjp(**arguments)
        dy, dstate = random_like((y, state), rng)
        found = y, state, backward(dy, dstate)
        expected = cell.oracle(dy, dstate, **arguments)
        assert_close(found, expected, TOLERANCE, floor=1e-3)
        assert_same_bits(layer(**arguments), found[:2])

        rf.set_num_threads(int(rng.integers(2, 5)))
        y, state, backward = layer.vjp(**arguments)
        assert_same_bits((y, state, backward(dy, dstate)), found)
        assert_same_bits(layer(**arguments), found[:2])
        y, state, backward = layer.vjp(**arguments, checkpoint_every=2)
        assert_same_bits((y, state), found[:2])
        assert_close(backward(dy, dstate), expected[2], TOLERANCE, floor=1e-3)
    finally:
        _core.use_target(before)
    y, state, backward = rf.reference.vjp(layer, **arguments)
    assert_close((y, state, backward(dy, dstate)), expected, TOLERANCE, floor=1e-3)
    pairs = zip(leaves(found), leaves(expected), strict=True)
    return max(np.abs(a - b).max() / np.abs(b).max(initial=1e-3) for a, b in pairs)


if __name__ == "__main__":
    torch.set_num_threads(1)
    first, count = map(int, sys.argv[1:])
    worst = max(check(seed) for seed in range(first, first + count))
    print(f"{count:,} cells agree with PyTorch's autograd; the largest error is {worst:.1e}")
