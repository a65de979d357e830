"""Random cells against PyTorch's autograd, and as stacks with options against the reference."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_close, assert_same_bits, map_tree, run, run_reference

random_cells = pytest.importorskip("random_cells")


@pytest.mark.parametrize("first", range(0, 300, 20))
def test_gradients_on_any_threads_target_and_segments(first):
    assert max(map(random_cells.check, range(first, first + 20))) <= random_cells.TOLERANCE


def stacked(seed, **options):
    """Return a random cell behind a product, so that it fits any layer and has matrices to drop."""
    cell = random_cells.RandomCell(seed)
    width = sum(cell.input_size)

    class Wrapped(rf.Cell):
        def params(self, input_size, hidden_size, rng):
            shape = (width, input_size + cell.state_size[0])
            return cell.params | {"entry": rng.uniform(-1, 1, shape) / shape[1] ** 0.5}

        def state_size(self, hidden_size):
            return cell.state_size

        def start_state(self, hidden_size):
            return cell.start_state

        def step(self, p, x, state):
            x = np.tanh(np.concatenate([x, state[0]], -1) @ p["entry"].T)
            parts = np.split(x, np.cumsum(cell.input_size[:-1], dtype=int), -1)
            y, state = cell.step(random_cells.NUMPY, p, parts, state)
            return np.concatenate([y, x], -1) if seed % 2 else state[0] + x[:, :1], state

    return Wrapped(5, 4, seed=seed, dtype="float64", **options)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_stacks_with_any_options(seed):
    rng = np.random.default_rng(seed)
    rates = ("dropout", "input_dropout", "recurrent_dropout", "weight_dropout", "zoneout")
    layer = stacked(
        seed,
        num_layers=int(rng.integers(1, 4)),
        skip=[None, "residual", "highway"][seed % 3],
        **{
            name: bool(rng.integers(2)) for name in ("bidirectional", "batch_first", "skip_coupled")
        },
        **{name: rng.choice([0, 0.3]) for name in rates},
    )
    x = rng.standard_normal((6, 6, 5))
    arguments = {"lengths": rng.integers(0, 7, 6), "resets": rng.random((6, 6)) < 0.25}
    expected = run_reference(layer, x, rng=seed, **arguments)
    assert_close(run(layer, x, rng=seed, **arguments), expected, 1e-9, floor=1e-3)
    found = run(layer, x, rng=seed, checkpoint_every=2, **arguments)
    assert_close(found, expected, 1e-9, floor=1e-3)
    assert_close(layer(x, **arguments), rf.reference.forward(layer, x, **arguments), 1e-9, 1e-3)


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8"])
@pytest.mark.parametrize("seed", range(2000, 2020))
def test_a_stream_has_the_bits_of_a_call(seed, precision):
    cell = random_cells.RandomCell(seed, wide=seed % 4 == 3)
    layer = cell.layer("float32", precision=precision)
    x = tuple(cell.rng.standard_normal((5, 3, width)) for width in cell.input_size)
    stream = layer.stream(3)
    steps = [stream.step(map_tree(lambda part, t=t: part[t], x)) for t in range(2)]
    y = np.concatenate([steps, stream.run(map_tree(lambda part: part[2:], x))])
    assert_same_bits((y, stream.state), layer(x))
    stream.reset()
    assert_same_bits(stream.state, layer.initial_state(3))


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8"])
def test_lower_precisions_stay_near_float64(precision, target):
    """Medians are compared, because rounding may flip a comparison in a few units."""
    errors = []
    for seed in range(3000, 3030):
        cell = random_cells.RandomCell(seed, wide=seed % 4 == 3)
        arguments = cell.arguments(3, 5)
        exact, narrow = cell.layer(), cell.layer("float32", precision=precision)
        pairs = [(narrow(**arguments)[0], exact(**arguments)[0])]
        if precision != "int8":
            found, wanted = (run(layer, **arguments)[2].params for layer in (narrow, exact))
            pairs += [(found[name], wanted[name]) for name in wanted]
        errors += [np.median(abs(a - b)) / abs(b).max(initial=0.1) for a, b in pairs]
    assert max(errors) < (1e-5 if precision is None else 0.05)
    assert precision is None or max(errors) > 1e-4
