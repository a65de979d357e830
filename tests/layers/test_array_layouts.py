import numpy as np
import pytest

import rnnfast as rf
from support import (
    assert_same_bits,
    every_cell,
    leaves,
    make,
    map_tree,
    normal,
    random_like,
    run,
)


def unaligned(array):
    shifted = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)
    shifted[...] = array
    return shifted


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "clean": np.copy,
    "transposed": np.asfortranarray,
    "sliced": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "read-only": read_only,
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "other width": lambda array: array.astype({"f": "f8", "i": "u1", "b": "i4"}[array.dtype.kind]),
    "subclass": lambda array: array.view(np.recarray),
    "buffer": lambda array: memoryview(array.copy()),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("cell", every_cell)
def test_any_layout_gives_a_clean_copys_result_and_is_not_written(cell, layout):
    layer, rng = make(cell, bidirectional=True), np.random.default_rng(0)
    state = random_like(layer.initial_state(3), rng)
    arguments = normal(4, 3, 5), state, np.array([2, 4, 0]), rng.random((4, 3)) < 0.3
    y, final, backward = layer.vjp(*arguments)
    d_results = random_like((y, final), rng)
    expected = y, final, backward(*d_results)

    given, d_given = map_tree(LAYOUTS[layout], (arguments, d_results))
    before = [leaf.copy() for leaf in leaves((given, d_given))]
    other = make(cell, bidirectional=True, seed=1)
    other.load_state_dict({name: LAYOUTS[layout](w) for name, w in layer.state_dict().items()})
    y, final, backward = other.vjp(*given)
    assert_same_bits((y, final, backward(*d_given)), expected)
    assert_same_bits(other(*given), expected[:2])
    assert_same_bits((given, d_given), before)


@pytest.mark.parametrize("dtype", [bool, "int8", "uint64", "float16", np.longdouble])
def test_any_real_dtype(dtype):
    layer, x = make("GRU"), normal(4, 3, 5) > 0
    assert_same_bits(run(layer, x.astype(dtype)), run(layer, x.astype("float32")))


def test_a_broadcast_input():
    layer, x = make("LSTM"), np.broadcast_to(normal(5), (4, 3, 5))
    assert_same_bits(run(layer, x), run(layer, x.copy()))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("cell", every_cell)
def test_one_sequence_is_a_batch_of_one(cell, batch_first):
    x, resets = normal(6, 5), np.arange(6) == 2
    y, state, gradients = run(make(cell), x[:, None], lengths=[5], resets=resets[:, None])
    squeezed = map_tree(lambda leaf: leaf[:, 0], (y, state, gradients.x, gradients.state))
    alone = run(make(cell, batch_first=batch_first), x, lengths=[5], resets=resets)
    assert_same_bits(alone, (squeezed, gradients.params))


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", [rf.GRU, rf.LSTM])
def test_arguments_that_skip_conversion_give_the_same_results(kind, batch_first):
    layer, x = kind(5, 7, 2, batch_first=batch_first, seed=0), normal(3, 4, 5)
    _, state = layer(x)
    kept = np.copy(state)
    for given in (None, state):
        assert layer._version.bound.plain(x, given, kind is rf.LSTM) is not None
        assert_same_bits(layer(x, given), layer(x.tolist(), given))
    assert np.array_equal(state, kept)
