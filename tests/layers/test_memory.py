import os
import sys

import numpy as np
import pytest

import rnnfast as rf
from rnnfast import _core
from support import assert_same_bits, every_cell, make, normal, run, run_python

pytestmark = pytest.mark.unsanitized
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PHYSICAL = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def untouched_zeros(*shape):
    """Pages that are never written take no memory."""
    try:
        return np.zeros(shape, "float32")
    except MemoryError:
        pytest.skip(f"the system will not reserve {np.prod(shape) * 4 / 1e9:.1f} GB")


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("cell", every_cell)
def test_an_input_of_over_two_billion_elements(cell, batch_first):
    steps, rows, width = 65, 1040, 2**15
    layer = make(cell, width, 2, 1, batch_first=batch_first, bidirectional=True)
    x = untouched_zeros(*((rows, steps) if batch_first else (steps, rows)), width)
    last_row = x[-1] if batch_first else x[:, -1]
    last_row[-1] = normal(width)
    assert x.size - width > 2**31

    y, _ = layer(x, lengths=[0] * (rows - 1) + [steps])
    assert_same_bits(y[-1] if batch_first else y[:, -1], layer(last_row)[0])


@pytest.mark.parametrize("cell", every_cell)
def test_an_output_too_large_for_memory(cell):
    layer, small = make(cell, 1, 256, 1), normal(3, 2, 1)
    expected = run(layer, small)
    x = untouched_zeros(2 * PHYSICAL // (1024 * 256 * 4), 1024, 1)
    for call in (layer, layer.vjp):
        with pytest.raises(MemoryError, match="does not fit in memory"):
            call(x)
    with pytest.raises(MemoryError):
        layer(np.zeros((0, 2**50, 1)))
    with pytest.raises(MemoryError):
        layer(np.broadcast_to(small[0, 0], (2**25, 2**25, 1)))
    assert_same_bits(run(layer, small), expected)


def test_a_recording_that_fits_layer_by_layer_but_not_whole():
    layer, small = rf.LSTM(1, 256, 16, proj_size=1, seed=0), normal(3, 2, 1)
    expected = run(layer, small)
    with pytest.raises(MemoryError, match="does not fit in memory"):
        layer.vjp(untouched_zeros(PHYSICAL // (1024 * 256 * 4 * 16), 1024, 1))
    assert_same_bits(run(layer, small), expected)


@pytest.mark.parametrize(("hidden", "layers"), [(2**22, 1), (2**14, 1024)])
def test_weights_too_large_for_memory(hidden, layers):
    with pytest.raises(MemoryError, match="weights do not fit"):
        rf.LSTM(1, hidden, layers)(np.zeros((1, 1)))


@linux_only
def test_running_out_at_any_point_under_an_address_space_limit():
    code = """
        import resource
        import numpy as np
        import rnnfast as rf

        layer, x = rf.LSTM(64, 512, 2, seed=0), np.ones((20, 16, 64), "float32")
        layer.state_dict()

        def gradient():
            y, _, backward = layer.vjp(x)
            return backward(y).x

        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        for failures in range(500):
            resource.setrlimit(resource.RLIMIT_AS, (used + failures * 2**21, hard))
            try:
                result = gradient()
                break
            except MemoryError:
                pass
        resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
        layer = rf.LSTM(64, 512, 2, seed=0)
        print(failures > 5, np.array_equal(result, gradient()))
    """
    assert run_python(code, OMP_NUM_THREADS="1") == "True True"


@linux_only
def test_thousands_of_shapes_leave_memory_bounded():
    code = """
        import resource
        import numpy as np
        import rnnfast as rf

        layer, rng = rf.LSTM(8, 24, 2, weight_dropout=0.1, seed=0), np.random.default_rng(0)
        for _ in range(2):
            for steps, rows in rng.integers(1, 24, (1500, 2)):
                y, _, backward = layer.vjp(np.ones((steps, rows, 8)), rng=rng)
                backward(y)
            print(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
    """
    first, second = map(int, run_python(code, OMP_NUM_THREADS="1").split())
    # Keeping only each call's packed weights would add over 50 MB.
    assert second - first < 10e6


RESIDENT = """
import resource
import numpy as np
import rnnfast as rf

def used(field=1):
    return int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
"""


@linux_only
@pytest.mark.parametrize(
    "result",
    ["[layer(x)[0]]", "[*(found := backward(y)).params.values(), found.x]"],
    ids=["outputs", "gradients"],
)
def test_results_cost_about_their_size(result):
    code = f"""
layer, x = rf.LSTM(8, 192, seed=0), np.ones((70, 10, 8), "f")
y, _, backward = layer.vjp(x)
{result}
before, kept = used(), []
for _ in range(100):
    kept += {result}
print((used() - before) / sum(array.nbytes for array in kept))
"""
    assert float(run_python(RESIDENT + code)) < 1.2


@linux_only
def test_an_idle_stream_costs_about_its_state():
    code = """
layer, x = rf.GRU(40, 512, 2, seed=0), np.ones((30, 4, 40), "f")
layer.stream(4).run(x)
before, streams = used(), [layer.stream(4) for _ in range(200)]
for stream in streams:
    stream.run(x), stream.step(x[0])
print((used() - before) / (200 * streams[0].state.nbytes))
"""
    # A call works on a copy of the state.
    assert float(run_python(RESIDENT + code)) < 3


@linux_only
def test_the_pool_gives_back_before_a_call_fails():
    code = """
layer, x = rf.RNN(1, 64, seed=0), np.ones((800, 1000, 1), "f")
layer(x[:1])
resource.setrlimit(resource.RLIMIT_AS, (used(0) + (300 << 20),) * 2)
print([len(layer(x[:steps])[0]) for steps in (800, 600, 700)])
"""
    assert run_python(RESIDENT + code, OMP_NUM_THREADS="1") == "[800, 600, 700]"


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/a/b", {"a/memory.max": "3000000", "a/b/memory.max": "max"}, 3_000_000),
        ("5:cpu:/\n4:memory:/job", {"memory/memory.limit_in_bytes": "5000000"}, 5_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, PHYSICAL),
        ("0::/", {}, PHYSICAL),
    ],
)
def test_the_limit_of_a_cgroup(tmp_path, groups, files, limit):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _core.memory_limit(str(tmp_path)) == limit
