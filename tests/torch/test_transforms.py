"""What works on torch's layers: compiling, exporting, tracing, `torch.func` and quantising."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close

import rnnfast as rf
import support
from random_cells import RandomCell
from rnnfast.torch._call import Arguments
from rnnfast.torch._tensors import leaves
from rnnfast.torch._unrolled import unrolled
from support import ALL_MASKS, every_cell, make_elaborate, map_tree

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
X = torch.tensor(support.normal(4, 3, 5))


class Tagger(nn.Module):
    def __init__(self, make, **call):
        super().__init__()
        torch.manual_seed(0)
        self.rnn, self.head, self.call = make(), nn.Linear(8, 2), call

    def forward(self, x):
        return self.head(self.rnn(x.tanh(), **self.call)[0])


class Stepped(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = rf.torch.LSTMCell(5, 8)

    def forward(self, x):
        return self.cell(x[1], self.cell(x[0]))


MASKS = {"lengths": torch.tensor([4, 1, 3]), "resets": torch.eye(4, 3, dtype=torch.bool)}
MODELS = {
    "converted": lambda: rf.torch.convert(Tagger(lambda: nn.LSTM(5, 4, 2, bidirectional=True))),
    "masks": lambda: Tagger(lambda: rf.torch.GRU(5, 8), **MASKS),
    "RHN": lambda: Tagger(lambda: rf.torch.RHN(5, [6, 8], depth=2, layer_norm=True)),
    "SLSTM": lambda: Tagger(lambda: rf.torch.SLSTM(5, 8, heads=2)),
    "cell": lambda: Tagger(Stepped),
    "scan": lambda: Tagger(lambda: rf.torch.scan(nn.GRUCell(5, 8)), **MASKS),
}
every_model = pytest.mark.parametrize("model", MODELS, indirect=True)


@pytest.fixture
def model(request):
    torch.compiler.reset()
    return MODELS[request.param]()


def with_gradients(model, function=None, x=X):
    x = x.clone().requires_grad_()
    y = (model if function is None else function)(x)
    return y, torch.autograd.grad(y.square().sum(), [x, *model.parameters()])


def compare_with_the_engine(layer, call):
    weights = [torch.tensor(w, requires_grad=True) for w in layer.state_dict().values()]
    call = call | {"training": True, "rng": 0}
    x, state = (
        None
        if call[name] is None
        else map_tree(lambda a: torch.tensor(a, requires_grad=True), call[name])
        for name in ("x", "state")
    )
    arguments = Arguments(
        call["lengths"], call["resets"], True, call.get("return_cells", False), None
    )
    found = unrolled(layer, weights, x, state, arguments, layer._mask_seed(True, 0))
    y, final, backward = layer.vjp(**call)
    seeds = support.random_like((y, final), np.random.default_rng(0))
    loss = sum(
        (a * torch.tensor(b)).sum() for a, b in zip(leaves(found), leaves(seeds), strict=True)
    )
    sources = [*leaves(x), *([] if state is None else leaves(state)), *weights]
    gradients = torch.autograd.grad(
        loss + 0 * sources[0].nan_to_num().sum(), sources, materialize_grads=True
    )
    dx, dstate, dparams = backward(*seeds)
    found = map_tree(lambda tensor: tensor.detach().numpy(), (found, gradients))
    expected = (y, final), (dx, () if state is None else dstate, list(dparams.values()))
    support.assert_close(found, expected, 1e-9, floor=1e-3)


@pytest.mark.parametrize("cell", every_cell)
@settings(max_examples=12)
@given(data=st.data())
def test_torchs_operators_compute_any_layer_with_the_engines_masks(cell, data):
    case = data.draw(support.cases(cell, "float64", widest=9, longest=5, most_rows=3))
    compare_with_the_engine(case.layer, case.arguments())


@pytest.mark.parametrize("seed", range(25))
def test_torchs_operators_compute_any_traced_cell(seed):
    cell = RandomCell(seed)
    compare_with_the_engine(cell.layer("float64"), cell.arguments(4, 3, "float64"))


@pytest.mark.parametrize("model", [name for name in MODELS if name != "scan"], indirect=True)
def test_compiling_keeps_one_graph(model):
    graphs = []

    def backend(graph, inputs):
        graphs.append({str(node.target) for node in graph.graph.nodes})
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for _ in range(2):
        assert_close(with_gradients(model, compiled), with_gradients(model))
        next(model.parameters()).data.mul_(2)
    assert len(graphs) == 1
    assert ("rnnfast.forward.default" in graphs[0]) != isinstance(model.rnn, Stepped)
    with torch.no_grad():
        assert_close(compiled(X), model(X))


@pytest.mark.parametrize("model", ["scan"], indirect=True)
def test_a_scan_runs_between_compiled_graphs(model):
    compiled = torch.compile(model, backend="aot_eager")
    assert_close(with_gradients(model, compiled), with_gradients(model))


def test_inductor_runs_the_operator_at_any_length():
    model = MODELS["converted"]()
    compiled = torch.compile(model.rnn, fullgraph=True, dynamic=True)
    for x in X, X[:3, :2]:
        found, expected = (
            with_gradients(model.rnn, lambda x, f=f: f(x)[0], x) for f in (compiled, model.rnn)
        )
        assert_close(found, expected, rtol=0, atol=0)


def test_a_compiled_layer_draws_new_masks_and_frees_its_recordings():
    from rnnfast.torch._operator import _RECORDINGS

    module = rf.torch.LSTM(5, 8, 2, **ALL_MASKS)
    compiled = torch.compile(lambda x: module(x)[0], backend="aot_eager", fullgraph=True)
    torch.manual_seed(0)
    first, second = with_gradients(module, compiled), with_gradients(module, compiled)
    torch.manual_seed(0)
    assert_close(first, with_gradients(module, lambda x: module(x)[0]))
    assert not torch.equal(first[0], second[0]) and not _RECORDINGS
    # Hooks that copy what is saved drop the ticket's original, so the call is repeated.
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        assert_close(with_gradients(module, compiled), first)


def test_a_frozen_layer_stays_frozen_when_compiled():
    module = rf.torch.GRU(5, 8).freeze()
    expected = module(X)
    module.weight_ih_l0.data.zero_()
    assert_close(torch.compile(module, backend="aot_eager")(X), expected)


def test_torchs_own_layers_still_break_the_graph():
    with pytest.raises(Exception, match="Dynamo does not support RNN"):
        torch.compile(Tagger(lambda: nn.GRU(5, 8)), backend="eager", fullgraph=True)(X)


@every_model
def test_an_exported_program_has_only_torchs_operators(model):
    program = torch.export.export(model.eval(), (X,))
    assert "rnnfast" not in " ".join(str(node.target) for node in program.graph.nodes)
    assert_close(program.module()(2 * X), model(2 * X))


@pytest.mark.parametrize("model", ["converted"], indirect=True)
def test_strict_export(model):
    program = torch.export.export(model.eval(), (X,), strict=True)
    assert torch.ops.aten.lstm.input in {node.target for node in program.graph.nodes}
    assert_close(program.module()(2 * X), model(2 * X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["converted", "masks"], indirect=True)
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export(model, dynamo, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    torch.onnx.export(model.eval(), (X,), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo)
    (found,) = runtime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": 2 * X.numpy()})
    assert_close(torch.tensor(found), model(2 * X))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@every_model
def test_a_trace_computes_and_is_no_recording(model):
    traced = torch.jit.trace(model, X)
    assert_close(traced(2 * X), model(2 * X))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_an_unrolled_trace_refuses_another_length():
    traced = torch.jit.trace(MODELS["RHN"](), X)
    with pytest.raises(RuntimeError, match="Expected 4 elements"):
        traced(torch.cat([X, X]))


def test_scripting_and_symbolic_tracing():
    ours = rf.torch.convert(nn.Sequential(nn.GRU(5, 8)))
    expected = ours(X)
    assert_close(torch.fx.symbolic_trace(ours)(X), expected)
    assert_close(torch.jit.script(ours)(X), expected)
    with pytest.raises(RuntimeError, match="cannot be scripted, as torch has no such layer"):
        torch.jit.script(rf.torch.RHN(5, 8))


@pytest.mark.parametrize("model", ["converted", "masks", "RHN", "SLSTM"], indirect=True)
def test_function_transforms(model):
    def loss(weights, x):
        return torch.func.functional_call(model, weights, x).square().sum()

    batch = torch.stack([X, -2 * X])
    found = torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), batch)
    for index, x in enumerate(batch):
        assert_close([one[index] for one in found.values()], with_gradients(model, x=x)[1][1:])


@every_model
def test_forward_mode_agrees_with_the_engines_gradient(model):
    y, (dx, *_) = with_gradients(model)
    with forward_ad.dual_level(), torch.no_grad():
        tangent = forward_ad.unpack_dual(model(forward_ad.make_dual(X, X.cos()))).tangent
    assert_close((2 * y * tangent).sum(), (dx * X.cos()).sum())


def test_a_gradient_penalty_through_two_calls_is_torchs():
    theirs = nn.GRU(5, 8, 2)
    results = []
    for module in rf.torch.convert(copy.deepcopy(theirs)), theirs:
        x = X.clone().requires_grad_()
        y = module(x, module(x)[1])[0]
        first = torch.autograd.grad(y.sum(), [x, module.weight_hh_l0], create_graph=True)
        penalty = y.sum() + sum(one.square().sum() for one in first)
        results.append((first, torch.autograd.grad(penalty, [x, *module.parameters()])))
    assert_close(*results, rtol=1e-4, atol=1e-4)


def test_second_derivatives_with_masks():
    module = rf.torch.from_native(make_elaborate("LSTM", 2, 3, dtype="float64", **ALL_MASKS))

    def function(x):
        torch.default_generator.manual_seed(0)
        return module(x, lengths=[3, 2])[0]

    x = torch.randn(3, 2, 2, dtype=torch.float64, requires_grad=True)
    assert_close(
        *(torch.autograd.grad(function(x).sum(), x, create_graph=b) for b in (False, True))
    )
    assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


def test_a_second_derivative_refuses_changed_weights():
    module = rf.torch.GRU(5, 8)
    y, _ = module(X)
    with torch.no_grad():
        module.weight_hh_l0.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        torch.autograd.grad(y.sum(), module.weight_ih_l0, create_graph=True)


def test_a_vectorised_jacobian():
    module = rf.torch.GRU(5, 2)
    found = [
        torch.autograd.functional.jacobian(lambda x: module(x)[1], X, vectorize=b)
        for b in (True, False)
    ]
    assert_close(*found)


@pytest.mark.parametrize("make", [lambda: rf.torch.GRU(5, 8), lambda: rf.torch.RHN(5, 8)])
def test_other_dtypes_and_devices_run_in_torch(make):
    module = make()
    expected = module(X)[0]
    with pytest.warns(UserWarning, match="no kernels for torch.bfloat16 on cpu"):
        assert_close(module.bfloat16()(X.bfloat16())[0].float(), expected, atol=0.03, rtol=0)
    assert module.float().to("meta")(X.to("meta"))[0].shape == expected.shape


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spec", [None, {nn.GRU}, {"0"}, {nn.Linear}])
def test_dynamic_quantisation_is_torchs(spec):
    theirs = nn.ModuleList([nn.GRU(5, 8), nn.LSTMCell(5, 8)])
    ours = rf.torch.convert(copy.deepcopy(theirs))
    found, expected = (torch.ao.quantization.quantize_dynamic(one, spec) for one in (ours, theirs))
    assert all(isinstance(a, type(b)) for a, b in zip(found, expected, strict=True))
    assert_close(found[0](X), expected[0](X))
    assert type(ours[0]) is rf.torch.GRU


@pytest.mark.filterwarnings("ignore")
def test_quantising_refuses_to_drop_an_option():
    with pytest.raises(ValueError, match="lacks its peephole"):
        torch.ao.quantization.quantize_dynamic(nn.Sequential(rf.torch.LSTM(5, 8, peephole=True)))
