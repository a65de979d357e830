"""`rf.torch.scan`, against each cell's own loop."""

import copy
import dataclasses
import random
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import checkpoint

import rnnfast as rf
from support import normal

X = torch.tensor(normal(5, 4, 6)).double()
H = torch.tensor(normal(4, 8)).double()


class Step(nn.Module):
    """h' = function(self, a, h), where a is an affine map of x and h."""

    def __init__(self, function, **members):
        super().__init__()
        torch.manual_seed(0)
        self.function, self.linear = function, nn.Linear(14, 8)
        self.w = nn.Parameter(torch.randn(8, 8) / 3)
        for name, member in members.items():
            setattr(self, name, member)
        self.double()

    def forward(self, x, h):
        return self.function(self, self.linear(torch.cat([x, h], 1)), h)


def looped(cell, x, state):
    outputs = []
    for t in range(len(tree_leaves(x)[0])):
        result = cell(tree_map(lambda part, t=t: part[t], x), state)
        is_pair = len(tree_leaves(result)) > len(tree_leaves(state))
        y, state = result if is_pair else (tree_leaves(result)[0], result)
        outputs.append(y)
    return tree_map(lambda *steps: torch.stack(steps), *outputs), state


def with_gradients(run, cell, *given):
    given = tree_map(lambda a: a.clone().requires_grad_(a.is_floating_point()), given)
    torch.manual_seed(1)
    results = run(*given)
    loss = sum((part.sin() + part).sum() for part in tree_leaves(results))
    sources = [one for one in (*tree_leaves(given), *cell.parameters()) if one.requires_grad]
    return results, torch.autograd.grad(loss, sources, materialize_grads=True)


def assert_matches(cell, x=X, state=H, fast=None):
    fast = fast or rf.torch.scan(cell)
    expected = with_gradients(lambda *given: looped(cell, *given), cell, x, state)
    tolerance = 1e-7 if tree_leaves(state)[0].dtype == torch.float64 else 1e-4
    assert_close(with_gradients(fast, cell, x, state), expected, rtol=tolerance, atol=tolerance)
    return fast


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx, v, width):
        ctx.save_for_backward(v)
        ctx.width = width
        return (v > 0).to(v)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        gradient = gradient.clone()
        gradient[ctx.saved_tensors[0].abs() > ctx.width] = 0
        return gradient, None


class Mixed(torch.autograd.Function):
    """Its backward has two inputs and two outputs, and moves columns."""

    @staticmethod
    def forward(a, b):
        return a * b, a.tanh()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output[1])

    @staticmethod
    def backward(ctx, first, second):
        return first.flip(1) * ctx.saved_tensors[0] + second.mean(1, keepdim=True), -first


class Clipped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        return a.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.clamp(-1e6, 1e6)


def written(a, h):
    result = torch.zeros_like(h)
    result[:, :3] = a[:, 5:]
    result[:, 3:].add_(h[:, :5]).div_(2)
    result[:, 0] *= 2
    return result


def without_gradient(a):
    with torch.no_grad():
        return a.abs().amax(1, keepdim=True)


spike = Spike.apply
STEPS = {
    **{
        name: lambda m, a, h, name=name: getattr(F, name)(3 * a) / 4
        for name in (
            *("relu", "relu6", "elu", "selu", "celu", "gelu", "silu", "mish", "leaky_relu"),
            *("softplus", "softsign", "logsigmoid", "hardtanh", "hardsigmoid", "hardswish"),
            *("tanhshrink", "softshrink", "normalize"),
        )
    },
    "arithmetic": lambda m, a, h: (
        torch.addcmul(1 - a, a, h, value=0.1).sub(h, alpha=0.5) / (2 + a**2)
    ),
    "functions": lambda m, a, h: (
        a.sin() * a.erf() + (a.square() + 1).rsqrt().log() - a.clamp(-1, 0.2).expm1()
    ),
    "choices": lambda m, a, h: (
        torch.where((a > 0) & ~(h > 1), a.maximum(h), -a).masked_fill(a < -1, 2).lerp(h, 0.3)
    ),
    "softmax": lambda m, a, h: a.softmax(1).cumsum(1) + a.log_softmax(-1) / 9,
    "statistics": lambda m, a, h: (
        (a - a.mean(1, True)) / a.std(1, keepdim=True)
        + a.max(1, True).values / a.norm(dim=1)[:, None]
    ),
    "norms": lambda m, a, h: (
        F.layer_norm(a, [8], m.w[0], m.w[1]) + F.group_norm(a, 2) + F.rms_norm(a, [8])
    ),
    "glu": lambda m, a, h: (
        F.pad(F.glu(a), (3, 1)).roll(2, 1) + torch.stack(a.chunk(2, 1), 2).flatten(1)
    ),
    "heads": lambda m, a, h: (
        torch.einsum("nhi,hio->nho", a.view(-1, 2, 4), m.w[:4].reshape(2, 4, 4)).flatten(1).tanh()
    ),
    "permuted": lambda m, a, h: a[:, [1, 0, 3, 2, 5, 4, 7, 7]].tanh(),
    "writes": lambda m, a, h: written(a, h),
    "stopped": lambda m, a, h: a / without_gradient(a) + h.detach() / 2 + h.data / 3,
    "spike": lambda m, a, h: spike(a, 0.5) + h / 2,
    "binary weights": lambda m, a, h: (a @ spike(m.w, 0.3)).tanh(),
    "two results": lambda m, a, h: sum(Mixed.apply(a.tanh(), m.w[0])),
    "any operator on weights": lambda m, a, h: (a @ torch.matrix_exp(m.w - m.w.T)).tanh(),
    "a weight as a number": lambda m, a, h: a.tanh() * (2 if m.w[0, 0] > 0 else 3),
    "a constant": lambda m, a, h: a.tanh() * torch.arange(8) / torch.tensor(8.0),
    "another output": lambda m, a, h: ((a[:, :3].exp(), a.sum(1)), a.tanh()),
}


@pytest.mark.parametrize("name", STEPS)
def test_outputs_and_gradients_are_the_loops(name):
    assert_matches(Step(STEPS[name]))


@pytest.mark.parametrize("library", [nn, rf.torch])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_torchs_cells_with_lengths_and_resets(library, kind):
    cell, layer = (
        getattr(library, f"{kind}Cell")(6, 8),
        getattr(rf.torch, kind)(6, 8, batch_first=True),
    )
    layer.load_state_dict({f"{name}_l0": weight for name, weight in cell.state_dict().items()})
    x, masks = X.float(), {"lengths": [4, 0, 2, 4, 1], "resets": torch.eye(5, 4, dtype=torch.bool)}
    y, state = layer(x, **masks)
    fast = rf.torch.scan(cell, batch_first=True)
    assert_close(fast(x, **masks, checkpoint_every=3), (y, tree_map(lambda a: a[0], state)))
    assert all(a is b for a, b in zip(fast.parameters(), cell.parameters(), strict=True))
    assert fast(x[:, :0])[0].shape == (5, 0, 8) and fast(x[:0])[0].shape == (0, 4, 8)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell = nn.Embedding(9, 4), nn.LSTMCell(6, 8)
        self.convolution, self.dropout = nn.Conv1d(1, 1, 5), nn.Dropout(0.3)

    def forward(self, x, state):
        token, wave = x
        joined = torch.cat([self.embedding(token), self.convolution(wave)[:, 0]], 1)
        h, c = self.cell(self.dropout(joined), (self.dropout(state["h"]), state["c"].flatten(1)))
        return {"h": h, "c": c.view(-1, 2, 4)}


@pytest.fixture
def reading():
    tokens = torch.arange(20).view(5, 4) % 9
    return Reader().double(), (tokens, X[:, :, None]), {"h": H, "c": H.view(4, 2, 4)}


def test_work_on_x_alone_may_be_any_operator(reading):
    cell, x, state = reading
    fast = assert_matches(cell.eval(), x, state)
    expected = fast(x, state, [5, 2, 5, 5])
    x[0][2:, 1] = -1
    assert_close(fast(x, state, [5, 2, 5, 5]), expected)
    cell.convolution.register_forward_hook(lambda module, wave, y: y.sort()[0])
    fast(x, state, [5, 2, 5, 5])
    with pytest.raises(rf.TraceError, match=r"sort at .*apply it before the cell"):
        fast.to_native()


def test_dropout_draws_for_every_row_and_step_in_training_mode():
    fast = rf.torch.scan(Step(lambda m, a, h: F.dropout(a * 0 + 1, 0.25, m.training)))
    x, h = torch.ones(100, 4, 6).double(), torch.ones(4, 8).double()
    torch.manual_seed(0)
    y = fast(x, h)[0].detach()
    assert_close(y.unique(), torch.tensor([0, 4 / 3]).double())
    assert abs((y == 0).double().mean() - 0.25) < 0.03 and y.std(0).all() and y.std(1).any()
    torch.manual_seed(0)
    assert torch.equal(fast(x, h)[0], y) and not torch.equal(fast(x, h)[0], y)
    assert fast.eval()(x, h)[0].eq(1).all()


def test_several_kinds_of_noise_pass_the_check(reading):
    cell, x, state = reading
    assert rf.torch.scan(cell)(x, state)[0].shape == (5, 4, 8)
    noisy = Step(lambda m, a, h: torch.where(torch.rand_like(a) < 0.1, h, a + torch.randn_like(a)))
    assert rf.torch.scan(noisy)(X, H)[0].std() > 1


CHANGES = {
    "data": lambda m: m.w.data.neg_(),
    "parameter": lambda m: setattr(m, "w", nn.Parameter(m.w.detach() * 2)),
    "number": lambda m: setattr(m, "rate", 0.7),
    "nested number": lambda m: setattr(m.config, "gains", [3, 4]),
    "slot": lambda m: setattr(m.config.inner[0]["schedule"], "gain", 3),
    "class attribute": lambda m: setattr(m.config.kind, "gain", 3),
    "tensor": lambda m: setattr(m, "shift", torch.ones(8).double()),
    "submodule": lambda m: setattr(m, "act", nn.Sigmoid()),
    "hook": lambda m: m.act.register_forward_hook(lambda _, __, y: -y),
    "prune": lambda m: prune.l1_unstructured(m.linear, "weight", 0.5),
    "weight_norm": lambda m: parametrizations.weight_norm(
        m.linear
    ).parametrizations.weight.original0.data.mul_(2),
    "frozen": lambda m: m.w.requires_grad_(False).mul_(2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_next_call_sees_any_change_to_the_cell(change):
    @dataclasses.dataclass(slots=True)
    class Schedule:
        gain: float = 1

        def __call__(self, a):
            return self.gain * a

    def step(m, a, h):
        a = m.config.inner[0]["schedule"](a) * m.config.kind.gain
        return m.act(a @ m.w * m.rate * m.config.gains[0] + m.shift + m.w[0, 0].item())

    config = types.SimpleNamespace(
        gains=[1, 2], inner=[{"schedule": Schedule()}], kind=type("Kind", (), {"gain": 1})
    )
    cell = Step(step, rate=0.5, config=config, shift=torch.zeros(8).double(), act=nn.Tanh())
    fast = rf.torch.scan(cell)
    before = fast(X, H)[0]
    CHANGES[change](cell)
    assert not torch.allclose(assert_matches(cell, fast=fast)(X, H)[0], before)


def test_a_change_to_a_functions_class_is_seen():
    class Scaled(torch.autograd.Function):
        scale = 1
        forward = staticmethod(lambda ctx, a: a.tanh())
        backward = staticmethod(lambda ctx, gradient: gradient * Scaled.scale)

    fast = assert_matches(cell := Step(lambda m, a, h: Scaled.apply(a)))
    Scaled.scale = 0.5
    assert_matches(cell, fast=fast)


def test_a_dict_of_states_is_matched_by_its_keys(reading):
    cell, x, state = reading
    fast = rf.torch.scan(cell.eval())
    assert_close(fast(x, dict(reversed(state.items()))), fast(x, state))


def test_one_trace_serves_all_lengths_batches_and_weights():
    fast = assert_matches(cell := Step(STEPS["spike"]))
    (trace,) = fast._traces.values()
    cell.linear.weight.data.mul_(2)
    assert_matches(cell, X[:2, :1], H[:1], fast)
    assert list(fast._traces.values()) == [trace]
    assert_matches(
        cell,
        fast=lambda *given: torch.func.functional_call(
            copy.deepcopy(fast), dict(fast.named_parameters()), given
        ),
    )


def test_tracing_disturbs_nothing():
    cell, before = nn.GRUCell(6, 8).double(), torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        y, _ = rf.torch.scan(cell)(X)
    assert torch.equal(torch.get_rng_state(), before) and cell.weight_ih.grad is None
    found = checkpoint(rf.torch.scan(cell), X, use_reentrant=False)[0]
    found.sum().backward()
    assert torch.equal(found, y) and cell.weight_ih.grad.any()


def counting(m, a, h):
    m.calls += 1
    return a.tanh() * (m.calls % 100 != 0)


def remembering(m, a, h):
    m.last, last = a.detach(), m.last
    return a + last.mean(0)


def totalling(m, a, h):
    m.last = m.last + a.square().sum()
    return a


def hooked(m, a, h):
    a.register_hook(torch.neg)
    return a


@pytest.mark.filterwarnings("ignore:the cell's step assigns")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda m, a, h: a.sort(1).values, r"torch's sort at .*test_scan.py, line \d+, `.*a.sort"),
        (lambda m, a, h: a if h.sum() > 0 else -a, "a Python condition or number at .*torch.where"),
        (lambda m, a, h: a - a.mean(0), "torch's mean at .*mixes the rows"),
        (lambda m, a, h: a / len(a), r"output\[0\] differs from that of the trace"),
        (lambda m, a, h: torch.bernoulli(a.sigmoid()), "random numbers cannot depend on the state"),
        (lambda m, a, h: a @ F.dropout(m.w), "must have the batch as its first axis"),
        (lambda m, a, h: Clipped.apply(a), "its backward is not linear"),
        (lambda m, a, h: m.norm(a), "mixes the rows|writes to its own norm"),
        (lambda m, a, h: a + m.norm.running_mean.add_(1), "writes to its own norm.running_mean"),
        (lambda m, a, h: a[:, :2], r"must return its new state.*\(3, 8\), and returned \(3, 2\)"),
        (lambda m, a, h: a * a.max(1, True).indices, "an index cannot depend on the state"),
        (counting, "changes its own attributes"),
        (remembering, "differs from that of the trace"),
        (hooked, "a gradient hook at"),
        (totalling, "updates its own last"),
        (lambda m, a, h: setattr(m.last, "data", a) or a, "an assignment to .data"),
        (lambda m, a, h: a * (1 + torch.is_grad_enabled()), "whether gradients are on"),
        (lambda m, a, h: h if random.random() < 1e-9 else a, "Python's or NumPy's random"),
    ],
)
def test_what_cannot_be_traced_is_an_error(step, message):
    cell = Step(step, norm=nn.BatchNorm1d(8), calls=0, last=H)
    weights = copy.deepcopy(cell.state_dict())
    with pytest.raises(rf.TraceError, match=message):
        rf.torch.scan(cell)(X, H)
    assert_close(cell.state_dict(), weights)
    assert cell.calls == 0 and cell.last is H


def test_a_wrong_gradient_alone_is_an_error():
    class Opaque(torch.autograd.Function):
        forward = staticmethod(lambda ctx, a: a.tanh())
        backward = staticmethod(lambda ctx, gradient: gradient.detach() * 2)

    with pytest.raises(rf.TraceError, match=r"the gradient of .* differs"):
        rf.torch.scan(Step(lambda m, a, h: Opaque.apply(a)))(X, H)


def test_none_must_stand_for_zeros():
    class Warm(nn.GRUCell):
        def forward(self, x, h):
            return super().forward(x, torch.ones(len(x), 8) if h is None else h)

    with pytest.raises(rf.TraceError, match="pass that state"):
        rf.torch.scan(Warm(6, 8))(X.float())
    with pytest.raises(TypeError, match="does not take None as its state"):
        rf.torch.scan(Step(STEPS["relu"]))(X)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X.numpy(), H), TypeError, "input must be a tensor or a tuple of tensors, got ndarray"),
        (((X, X[1:]), H), ValueError, "the same time and batch axes"),
        ((X, H[:2]), ValueError, r"state has shape \(2, 8\), but the batch has 4"),
        ((X, H, [1, 2, 3, 9]), ValueError, r"lengths\[3\] is 9"),
    ],
)
def test_a_bad_call(arguments, error, message):
    with pytest.raises(error, match=message):
        rf.torch.scan(Step(STEPS["relu"]))(*arguments)


def test_a_second_derivative_is_the_loops_unless_a_function_has_its_own_backward():
    def penalty(run, cell):
        x = X.clone().requires_grad_()
        (dx,) = torch.autograd.grad(run(x, H)[0].sum(), x, create_graph=True)
        return torch.autograd.grad(dx.square().sum(), cell.linear.weight)

    cell = Step(STEPS["norms"])
    assert_close(penalty(rf.torch.scan(cell), cell), penalty(lambda *a: looped(cell, *a), cell))
    with pytest.raises(RuntimeError, match="cannot differentiate the backward"):
        penalty(rf.torch.scan(cell := Step(STEPS["spike"])), cell)


def test_the_native_layer_has_the_cells_weights_and_gradients(tmp_path):
    fast = rf.torch.scan(cell := Step(STEPS["spike"]))
    with pytest.raises(RuntimeError, match="call the module first"):
        fast.to_native()
    y, _ = fast(X, H)
    y.sum().backward()
    rf.save(fast.to_native(), tmp_path / "cell")
    found, _, backward = rf.load(tmp_path / "cell").vjp(X.numpy(), H.numpy())
    assert np.array_equal(found, y.detach())
    assert np.array_equal(
        backward(np.ones_like(found)).params["linear.weight"], cell.linear.weight.grad
    )


def test_the_cfc_of_ncps():
    class Timed(pytest.importorskip("ncps.torch").CfCCell):
        def forward(self, x, h):
            return super().forward(x[0], h, x[1])

    for options in {}, {"mode": "pure", "backbone_layers": 0, "sparsity_mask": np.tri(14, 8)}:
        assert_matches(Timed(6, 8, **options), (X.float(), X[..., :1].abs().float()), H.float())


@pytest.mark.parametrize("reset", ["subtract", "zero"])
def test_the_leaky_neuron_of_snntorch(reset):
    neuron = pytest.importorskip("snntorch").Leaky(0.9, learn_beta=True, reset_mechanism=reset)
    with pytest.warns(UserWarning, match="assigns to its own mem, reset"):
        assert_matches(neuron, 2 * X.float(), torch.zeros(4, 6))
