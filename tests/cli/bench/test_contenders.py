import dataclasses

import numpy as np
import pytest

import rnnfast as rf
from rnnfast._cli.bench.compare import (
    DisagreementError,
    against_reference,
    agreeing_variants,
    compare,
)
from rnnfast._cli.bench.contenders import (
    jax_variants,
    numpy_variants,
    openvino_variants,
    pytorch_variants,
    rnnfast_variants,
)
from rnnfast._cli.bench.loops import LOOPS
from rnnfast._cli.bench.workload import Workload
from rnnfast._tasks.cells import NAMED_CELLS
from rnnfast.layers import CELLS


def entered(contender, layer, **options):
    """The contender's variants, which `agreeing_variants` has checked against rnnfast."""
    return agreeing_variants(Workload(layer, 6, 3, **options), {"other": contender}, [1]).get(
        "other", []
    )


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("cell", CELLS)
def test_every_pytorch_version_agrees(cell, dtype, training):
    pytest.importorskip("torch")
    layer = CELLS[cell](5, 7, 3, dtype=dtype, seed=0, **({"depth": 3} if cell == "RHN" else {}))
    forms = [variant.form for variant in entered(pytorch_variants, layer, training=training)]
    assert forms == ([""] if cell in ("RNN", "GRU", "LSTM") else ["eager", "scripted"])


@pytest.mark.parametrize("cell", ["SLSTM", "MinGRU", "SRU", "IndRNN", "LRU", "CfC"])
def test_pytorch_agrees_on_the_ready_made_cells(cell):
    pytest.importorskip("torch")
    assert entered(pytorch_variants, NAMED_CELLS[cell](5, 8, 2, seed=0), training=True)


@pytest.mark.parametrize("cell", LOOPS)
def test_jax_agrees(cell):
    pytest.importorskip("jax")
    assert entered(jax_variants, NAMED_CELLS[cell](5, 8, 2, seed=0), training=True)


@pytest.mark.parametrize("training", [False, True])
def test_pytorch_agrees_on_packed_and_projected_sequences(training):
    pytest.importorskip("torch")
    layer = rf.LSTM(5, 7, 2, batch_first=True, bidirectional=True, proj_size=3, seed=0)
    assert entered(pytorch_variants, layer, training=training, ragged=True)


def test_gradients_that_vanish_in_a_deep_stack_still_agree():
    assert entered(numpy_variants, rf.LSTM(5, 8, 100, seed=0), training=True)


def test_pytorch_stays_out_of_what_it_cannot_do():
    assert not entered(pytorch_variants, rf.LSTM(5, 7, zoneout=0.5, seed=0), training=True)
    assert not entered(pytorch_variants, rf.RHN(5, 7, seed=0), training=True, ragged=True)


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
def test_onnx_runtime_agrees(cell, layers):
    pytest.importorskip("onnxruntime")
    from peers import onnx_variants

    assert entered(onnx_variants, CELLS[cell](5, 7, layers, seed=0), training=False)


@pytest.mark.parametrize(
    "name", ["y[0]", "state[1]", "the gradient of x", "the gradient of weight_hh_l0"]
)
@pytest.mark.parametrize(
    "spoil", [lambda a: a * 1.001, lambda a: a * np.nan, lambda a: a[:1, :1], None]
)
def test_a_disagreeing_contender_is_refused(name, spoil):
    def spoiled(work, threads):
        (honest,) = numpy_variants(work, threads)

        def tensors(results):
            found = honest.tensors(results)
            right = found.pop(name)
            return found | ({name: spoil(right)} if spoil else {})

        return [honest, dataclasses.replace(honest, tensors=tensors)]

    work = Workload(rf.LSTM(5, 7, seed=0), 6, 3, training=True)
    with pytest.raises(DisagreementError, match="cheat disagrees") as error:
        compare(work, {"cheat": spoiled}, [1], seconds=0)
    assert name in str(error.value)


@pytest.mark.parametrize("training", [False, True])
def test_only_a_training_step_packs_the_weights_again(training):
    layer = rf.GRU(5, 7, seed=0)
    (variant,) = rnnfast_variants(Workload(layer, 6, 3, training=training), [1])
    before = layer._version.bound
    variant.step()
    assert (layer._version.bound is not before) == training


def test_against_reference_leaves_the_layer_and_the_threads_alone():
    layer = rf.RHN(5, 7, 2, dropout=0.5, batch_first=True, depth=2, seed=1)
    rf.set_num_threads(3)
    before = layer._version, rf.get_num_threads()
    ours, reference = against_reference(layer, 6, 3, training=True, seconds=0)
    assert min(ours, reference) > 0
    assert layer._version is before[0]
    assert rf.get_num_threads() == before[1]


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
def test_openvino_agrees(cell):
    pytest.importorskip("openvino")
    assert entered(openvino_variants, NAMED_CELLS[cell](5, 8, 2, seed=0), training=False)


def test_jax_agrees_on_a_deep_rhn():
    pytest.importorskip("jax")
    assert entered(jax_variants, NAMED_CELLS["RHN"](5, 8, 2, depth=3, seed=0), training=True)
