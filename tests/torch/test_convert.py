"""Existing models and scripts, before and after `convert`."""

import copy
import pickle
import sys

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close

import rnnfast as rf
from support import normal, run_python

X = torch.tensor(normal(6, 4, 5))


class Tagger(nn.Module):
    def __init__(self, cell):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(6, 8)
        self.rnn = getattr(nn, cell)(8, 16, 2, batch_first=True)
        self.head = nn.Linear(16, 6)

    def forward(self, tokens):
        self.rnn.flatten_parameters()
        return self.head(self.rnn(self.embedding(tokens).tanh())[0])


def loss_curve(model, steps, convert_at=None):
    """Learns to repeat the previous token."""
    torch.manual_seed(1)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    losses = []
    for step in range(steps):
        if step == convert_at:
            rf.torch.convert(model)
        tokens = torch.randint(6, (8, 10))
        loss = nn.functional.cross_entropy(model(tokens)[:, 1:].mT, tokens[:, :-1])
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
    return torch.tensor(losses)


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
def test_training_follows_the_same_loss_curve(cell):
    expected = loss_curve(Tagger(cell), 60)
    assert expected[-1] < expected[0] / 4
    for convert_at in 0, 20:
        model = Tagger(cell)
        assert_close(loss_curve(model, 60, convert_at), expected, rtol=1e-4, atol=1e-5)
        assert type(model.rnn) is getattr(rf.torch, cell)


def test_distributed_data_parallel_averages_over_its_processes(tmp_path):
    printed = run_python(
        f"""
        import multiprocessing, torch, rnnfast as rf
        from torch import distributed, nn
        convert = rf.torch.convert  # imported once, before the fork

        def trained(model, x):
            optimiser = torch.optim.SGD(model.parameters(), 0.5)
            for _ in range(3):
                optimiser.zero_grad()
                model(x)[0].square().mean().backward()
                optimiser.step()
            return list(model.parameters())

        def work(rank):
            store = distributed.FileStore({str(tmp_path / "store")!r}, 2)
            distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
            torch.manual_seed(0)
            alone, x = nn.LSTM(3, 4, 2), torch.randn(5, 6, 3)
            torch.manual_seed(rank)
            ours = convert(nn.LSTM(3, 4, 2))
            ours(x)  # before rank 0's weights arrive
            found = trained(nn.parallel.DistributedDataParallel(ours), x[:, rank::2])
            torch.testing.assert_close(found, trained(alone, x))
            distributed.destroy_process_group()

        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=work, args=(rank,), daemon=True) for rank in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(40)
        print([worker.exitcode for worker in workers])
        """,
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
        OMP_NUM_THREADS="1",
    )
    assert printed.endswith("[0, 0]")


def test_layers_keep_their_identity_parameters_hooks_and_mode():
    shared = nn.RNN(5, 5, 2, "relu", dropout=0.5, dtype=torch.float64).eval()
    model = nn.ModuleDict({"a": shared, "b": nn.Sequential(shared), "cell": nn.GRUCell(5, 5)})
    shared.register_forward_hook(lambda _module, _inputs, outputs: outputs[0] + 1)
    expected, parameters = shared(X.double()), list(model.parameters())
    assert rf.torch.convert(model) is model
    with pytest.warns(UserWarning, match="changed nothing: .* converted already"):
        rf.torch.convert(model)
    assert model.a is model.b[0] is shared and type(shared) is rf.torch.RNN
    assert type(model.cell) is rf.torch.GRUCell
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert_close(shared(X.double()), expected)
    assert_close(copy.deepcopy(shared)(X.double()), expected)


REPLACEMENTS = {
    "parametrize": parametrizations.weight_norm,
    "orthogonal": parametrizations.orthogonal,
    "weight_norm": nn.utils.weight_norm,
    "prune": lambda module, name: prune.l1_unstructured(module, name, 0.5),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("replacement", REPLACEMENTS)
@pytest.mark.parametrize("converted", ["before", "after"])
def test_replaced_weights_train_as_in_torch(replacement, converted):
    outputs = []
    for when in converted, "never":
        torch.manual_seed(0)
        module = nn.GRU(5, 7)
        if when == "before":
            rf.torch.convert(module)
        REPLACEMENTS[replacement](module, "weight_hh_l0")
        if when == "after":
            rf.torch.convert(module)
        assert isinstance(module, rf.torch.GRU) == (when != "never")
        optimiser = torch.optim.SGD(module.parameters(), 0.02)
        for _ in range(3):
            optimiser.zero_grad()
            module(X)[0].sum().backward()
            optimiser.step()
        outputs.append((module if when == "never" else module.freeze())(X))
    assert_close(*outputs)


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_reset_parameters_reaches_what_replaced_weights_come_from(replacement):
    module = rf.torch.GRU(5, 7, seed=0)
    REPLACEMENTS[replacement](module, "weight_hh_l0")
    before = [parameter.clone() for parameter in module.parameters()]
    torch.manual_seed(0)
    module.reset_parameters()
    assert not any(map(torch.equal, before, module.parameters()))


def test_bidirectional_may_be_an_integer_as_in_torch():
    converted = rf.torch.convert(nn.GRU(5, 7, bidirectional=1))
    for module in rf.torch.GRU(5, 7, bidirectional=1), converted:
        assert module(X)[0].shape == (6, 4, 14)


def test_a_converted_parametrization_can_be_copied_and_removed():
    module = parametrizations.weight_norm(nn.GRU(5, 7), "weight_hh_l0")
    expected = module(X)
    rf.torch.convert(module)(X)
    assert_close(copy.deepcopy(module)(X), expected)
    parametrize.remove_parametrizations(module, "weight_hh_l0")
    assert type(module) is rf.torch.GRU
    assert_close(module(X), expected)


class Normed(nn.LSTM):
    """Its attributes have the names of rnnfast's options, and of private ones."""

    def __init__(self):
        super().__init__(5, 7)
        self.layer_norm, self.zoneout, self._weights = nn.LayerNorm(7), 0.25, "mine"

    def forward(self, x, hx=None):
        return self.layer_norm(super().forward(x, hx)[0]) * self.zoneout


class Doubled(nn.GRUCell):
    def forward(self, x, h=None):
        return 2 * super().forward(x, h)


def runs_on_the_engine(module, x):
    with torch.profiler.profile() as profile, torch.no_grad():
        module(x)
    return not any(event.name.startswith(("aten::lstm", "aten::gru")) for event in profile.events())


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
@pytest.mark.parametrize(("make", "x"), [(Normed, X), (lambda: Doubled(5, 7), X[0])])
def test_a_subclass_keeps_its_methods_and_attributes(make, x):
    module, kind = make(), type(make())
    expected, names = module(x), set(vars(module))
    assert not runs_on_the_engine(module, x)
    rf.torch.convert(module)
    for twin in module, copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert isinstance(twin, kind) and runs_on_the_engine(twin, x)
        assert_close(twin(x), expected)
    assert type(rf.torch.revert(module)) is kind and set(vars(module)) == names
    assert torch.equal(module(x), expected)


def test_a_subclass_resets_its_parameters_as_in_torch():
    modules = Normed(), rf.torch.convert(Normed())
    for module in modules:
        torch.manual_seed(0)
        module.reset_parameters()
    assert_close(*(module.state_dict() for module in modules))


def test_a_users_attribute_is_never_taken_for_an_option():
    module, plain = rf.torch.convert(Normed()), nn.GRU(5, 7)
    expected = 2 * module(X), plain(X)
    module.zoneout = plain.zoneout = 0.5
    rf.torch.convert(plain).skip = nn.Linear(2, 2)
    assert_close((module(X), plain(X)), expected)
    assert isinstance(plain.skip, nn.Linear) and plain.zoneout == 0.5


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"])
@pytest.mark.parametrize("origin", ["converted", "made", "parametrized"])
def test_revert_leaves_no_trace(kind, origin):
    original = getattr(nn, kind)(5, 7)
    module = getattr(rf.torch, kind)(5, 7) if origin == "made" else copy.deepcopy(original)
    module.load_state_dict(original.state_dict())
    name = next(iter(module.state_dict()))
    if origin == "parametrized":
        parametrize.register_parametrization(module, name, nn.Identity())
    x = X[0] if kind.endswith("Cell") else X
    with torch.no_grad():
        (module if origin == "made" else rf.torch.convert(module))(x)
    assert_close(rf.torch.revert(module)(x), original(x), rtol=0, atol=0)
    if origin == "parametrized":
        parametrize.remove_parametrizations(module, name)
    assert type(module) is type(original) and vars(module).keys() == vars(original).keys()
    assert b"rnnfast" not in pickle.dumps(module)


def test_revert_leaves_what_torch_lacks():
    model = nn.Sequential(rf.torch.RHN(5, 7), rf.torch.GRU(5, 7, zoneout=0.1), rf.torch.GRU(5, 7))
    with pytest.warns(UserWarning) as caught:
        rf.torch.revert(model)
    assert [str(one.message) for one in caught] == [
        "model.0 is left as it is: torch has no such layer",
        "model.1 is left as it is: torch's layer lacks its zoneout",
    ]
    assert [type(one) for one in model] == [rf.torch.RHN, rf.torch.GRU, nn.GRU]


class Rewritten(nn.GRU):
    def forward(self, x):
        return x @ self.weight_ih_l0.T


def with_attribute(name, value):
    module = nn.GRU(5, 7)
    setattr(module, name, value)
    return module


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.jit.script(nn.GRU(5, 7)), "it is TorchScript"),
        (lambda: nn.GRU(5, 7).half(), "no kernels for torch.float16 on cpu"),
        (lambda: Rewritten(5, 7), "never calls super"),
        (lambda: type("Own", (nn.GRU,), {"permute_hidden": print})(5, 7), "own permute_hidden"),
        (lambda: nn.RNNCellBase(5, 7, True, 2), "give its step to rnnfast.torch.scan"),
        (lambda: with_attribute("forward", print), "replaced on the object"),
        (lambda: with_attribute("freeze", nn.Identity()), "has its own freeze"),
    ],
)
def test_convert_says_what_it_changed_and_what_it_left(make, reason, capsys):
    model = nn.Sequential(make(), nn.LSTMCell(5, 7))
    kind = type(model[0])
    with pytest.warns(UserWarning, match=rf"model\.0 is left as it is: .*{reason}"):
        rf.torch.convert(model)
    assert type(model[0]) is kind
    assert capsys.readouterr() == ("", "rnnfast: converted model.1 (LSTMCell)\n")


def test_convert_warns_if_there_is_nothing_to_convert():
    with pytest.warns(UserWarning, match="changed nothing: it has none"):
        rf.torch.convert(nn.Linear(2, 2))
