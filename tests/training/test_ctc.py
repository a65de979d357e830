"""The CTC loss, against torch and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast import _core
from rnnfast.training import ctc_loss
from support import IS_INTERRUPTED, normal, run_python

torch = pytest.importorskip("torch")
seeds = st.integers(0, 2**32)
ERROR = {"float32": 2e-6, "float64": 1e-10}


def batch(seed, steps, rows, classes, blank=0):
    """Logits, targets and lengths. Some rows are impossible."""
    rng = np.random.default_rng(seed)
    labels = np.delete(np.arange(classes), blank)
    targets = [rng.choice(labels, rng.integers(steps // 2 + 2)) for _ in range(rows)]
    return rng.normal(size=(steps, rows, classes)), targets, rng.integers(1, steps + 1, rows)


def torch_loss(logits, targets, lengths, **options):
    leaf = torch.tensor(logits, dtype=torch.float64, requires_grad=True)
    loss = torch.nn.functional.ctc_loss(
        leaf.log_softmax(2),
        torch.tensor(np.concatenate(targets)),
        list(map(int, lengths)),
        list(map(len, targets)),
        **options,
    )
    loss.sum().backward()
    return loss.detach().numpy(), leaf.grad.numpy()


def finite_differences(logits, *arguments, **options):
    slopes = np.zeros_like(logits)
    for index in np.ndindex(logits.shape):
        step = np.zeros_like(logits)
        step[index] = 1e-6
        above, below = (ctc_loss(logits + d, *arguments, **options)[0] for d in (step, -step))
        slopes[index] = (above - below) / 2e-6
    return slopes


@pytest.mark.parametrize("dtype", ERROR)
@given(
    seed=seeds,
    steps=st.integers(1, 150),
    rows=st.integers(1, 5),
    classes=st.integers(2, 40),
    spread=st.sampled_from([0.1, 3, 100]),
    reduction=st.sampled_from(["mean", "sum", "none"]),
)
def test_the_loss_and_gradient_are_torchs(
    target, dtype, seed, steps, rows, classes, spread, reduction
):
    options = {"blank": seed % classes, "reduction": reduction, "zero_infinity": True}
    logits, targets, lengths = batch(seed, steps, rows, classes, options["blank"])
    logits = (logits * spread).astype(dtype)
    loss, dlogits = ctc_loss(logits, targets, lengths, **options)
    expected, dexpected = torch_loss(logits, targets, lengths, **options)
    np.testing.assert_allclose(loss, expected, rtol=ERROR[dtype], atol=ERROR[dtype])
    np.testing.assert_allclose(dlogits, dexpected, atol=ERROR[dtype])
    assert dlogits.dtype == dtype

    alone, nothing = ctc_loss(logits, targets, lengths, gradient=False, **options)
    assert np.array_equal(alone, loss)
    assert nothing is None


@given(seed=seeds)
def test_the_gradient_matches_finite_differences(seed):
    logits, targets, lengths = batch(seed, 6, 2, 3)
    _, dlogits = ctc_loss(logits, targets, lengths, zero_infinity=True)
    slopes = finite_differences(logits, targets, lengths, zero_infinity=True)
    np.testing.assert_allclose(dlogits, slopes, atol=1e-7)


@pytest.mark.parametrize(("steps", "labels", "spread"), [(3000, 400, 1), (300, 100, 3000)])
def test_long_and_peaked_inputs_do_not_underflow(steps, labels, spread):
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(steps, 1, 5)) * spread, [rng.integers(1, 5, labels)]
    loss, dlogits = ctc_loss(logits, targets, reduction="sum")
    expected, dexpected = torch_loss(logits, targets, [steps], reduction="sum")
    assert loss == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(dlogits, dexpected, atol=1e-7)


def test_a_label_masked_with_the_lowest_float_is_still_possible():
    logits = np.zeros((9, 1, 3), np.float32)
    logits[..., 1] = np.finfo(np.float32).min
    loss, dlogits = ctc_loss(logits, [[1, 2, 1]], reduction="sum")
    assert loss == pytest.approx(2 * float(np.finfo(np.float32).max))
    np.testing.assert_allclose(dlogits.sum(axis=2), 0, atol=1e-6)


def test_two_equal_labels_over_two_frames_are_impossible():
    logits, targets = normal(2, 3, 4), [[1, 2], [3, 3], [2]]
    others, dothers = ctc_loss(logits[:, ::2], targets[::2], reduction="none")
    for zero_infinity, expected in [(False, np.inf), (True, 0)]:
        losses, dlogits = ctc_loss(logits, targets, reduction="none", zero_infinity=zero_infinity)
        assert losses.tolist() == [others[0], expected, others[1]]
        assert np.array_equal(dlogits[:, ::2], dothers)
        assert not dlogits[:, 1].any()
    assert ctc_loss(logits, targets)[0] == np.inf


def test_an_empty_target_scores_the_all_blank_path():
    logits = normal(7, 1, 4).astype(np.float64)
    blanks = logits[..., 2] - np.log(np.exp(logits).sum(axis=2))
    assert ctc_loss(logits, [[]], blank=2)[0] == pytest.approx(-blanks.sum())


def test_an_unused_class_at_minus_infinity_leaves_the_gradient_finite(target):
    logits = normal(5, 2, 4).astype(np.float64)
    logits[..., 2] = -np.inf
    logits[1, 0, 0] = -np.inf
    targets = [[1, 3], [3, 3]]
    _, dlogits = ctc_loss(logits, targets)
    assert np.isfinite(dlogits).all()
    np.testing.assert_allclose(dlogits, finite_differences(logits, targets), atol=1e-7)


def test_a_needed_class_at_minus_infinity_is_impossible():
    logits = normal(200, 1, 4)
    logits[..., 2] = -np.inf
    loss, dlogits = ctc_loss(logits, [[1, 2]])
    assert loss == np.inf
    assert not dlogits.any()


def test_padding_is_not_read():
    logits, targets, lengths = batch(0, 20, 6, 5)
    expected, dexpected = ctc_loss(logits, targets, lengths, reduction="none")
    padding = np.arange(20)[:, None] >= lengths
    logits[padding] = np.nan
    losses, dlogits = ctc_loss(logits, targets, lengths, reduction="none")
    assert np.array_equal(losses, expected)
    assert np.array_equal(dlogits, dexpected)
    assert not dlogits[padding].any()


@pytest.mark.parametrize(
    ("where", "value"), [(0, np.nan), (3, np.nan), (3, np.inf), (slice(None), -np.inf)]
)
def test_a_frame_without_a_softmax_spoils_its_row_alone(target, where, value):
    logits = normal(4, 2, 4)
    logits[1, 0, where] = value
    losses, dlogits = ctc_loss(logits, [[1], [1]], [3, 4], reduction="none", zero_infinity=True)
    assert np.isnan(losses).tolist() == [True, False]
    assert np.isnan(dlogits[:3, 0]).all()
    assert not dlogits[3, 0].any()
    assert np.isfinite(dlogits[:, 1]).all()


def test_no_frames_and_no_rows():
    assert ctc_loss(np.zeros((0, 2, 3)), [[], [1]], reduction="none")[0].tolist() == [0, np.inf]
    loss, dlogits = ctc_loss(np.zeros((4, 0, 3)), [])
    assert (loss, dlogits.shape) == (0, (4, 0, 3))


def test_the_thread_count_does_not_change_the_bits():
    logits, targets, lengths = batch(0, 120, 16, 30)
    results = set()
    for threads in (1, 2, 8):
        rf.set_num_threads(threads)
        losses, dlogits = ctc_loss(logits.astype(np.float32), targets, lengths, reduction="none")
        results.add(losses.tobytes() + dlogits.tobytes())
    assert len(results) == 1


def test_a_huge_lattice_is_a_memory_error():
    with pytest.raises(MemoryError):
        ctc_loss(np.zeros((2_000_000, 1, 3), np.float32), [np.tile([1, 2], 500_000)])


def test_ctrl_c_stops_a_long_row():
    code = """
    import numpy as np
    from rnnfast.training import ctc_loss
    logits, targets = np.zeros((400_000, 2, 3)), [np.tile([1, 2], 50_000)] * 2
    print(is_interrupted(lambda: ctc_loss(logits, targets, gradient=False)))
    """
    assert run_python(IS_INTERRUPTED + code) == "True"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"targets": [[1], [2, 0]]}, ValueError, r"targets\[1\] holds the blank, 0"),
        ({"targets": [[3], [1]]}, ValueError, r"targets\[0\] holds 3, but must be from 0 to 2"),
        ({"targets": [[1], [-1]]}, ValueError, r"targets\[1\] holds -1"),
        ({"targets": [[1]]}, ValueError, "targets has 1 sequences, but logits has 2 rows"),
        ({"targets": [1, 2]}, ValueError, r"targets\[0\] has shape \(\)"),
        ({"targets": [[1.5], [1]]}, TypeError, r"targets\[0\] must be an array of integers"),
        ({"targets": None}, TypeError, "targets must be a list"),
        ({"targets": np.array(1)}, TypeError, "targets must be a list"),
        ({"logits": np.zeros((4, 3))}, ValueError, r"logits has shape \(4, 3\)"),
        ({"lengths": [4, 5]}, ValueError, "lengths holds 5, but must be from 0 to 4"),
        ({"lengths": [-1, 4]}, ValueError, "lengths holds -1"),
        ({"lengths": [4]}, ValueError, r"lengths has shape \(1,\)"),
        ({"blank": 3}, ValueError, "blank must be at most 2"),
        ({"reduction": "max"}, ValueError, "reduction must be one of"),
        ({"zero_infinity": "no"}, TypeError, "zero_infinity must be True or False"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        ctc_loss(**{"logits": np.zeros((4, 2, 3)), "targets": [[1], [2]]} | change)


@pytest.mark.parametrize(
    ("position", "value"),
    [
        (0, np.zeros((4, 2))),
        (0, np.zeros((4, 2, 0))),
        (0, np.zeros((4, 2, 3), np.int8)),
        (1, ()),
        (1, (np.array([1, 2]), np.array([1, 2]))),
        (1, (np.array([1, 2]), np.array([-1, 1]))),
        (1, (np.array([1, 2]), np.array([2]))),
        (3, -1),
        (4, np.ones(1)),
    ],
)
def test_the_extension_checks_for_itself(position, value):
    targets = np.array([1, 2]), np.array([1, 1])
    arguments = [np.zeros((4, 2, 3)), targets, np.array([4, 4]), 0, np.ones(2)]
    _core.ctc_loss(*arguments)
    arguments[position] = value
    with pytest.raises((TypeError, ValueError)):
        _core.ctc_loss(*arguments)
