"""Existing models and scripts, before and after `convert`."""

import copy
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


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("allow_rnn", [False, True])
def test_a_compiled_model_trains_as_torchs_does(allow_rnn):
    graphs = []
    torch.compiler.reset()

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(rf.torch.convert(Tagger("LSTM")), backend=backend)
    with torch._dynamo.config.patch(allow_rnn=allow_rnn):
        assert_close(loss_curve(compiled, 5), loss_curve(Tagger("LSTM"), 5))
    if allow_rnn:
        assert len(graphs) == 2  # before the layer and after it


def test_a_compiled_layer_sees_changes_through_data():
    module = rf.torch.RHN(5, 7, seed=0)
    compiled = torch.compile(module, backend="aot_eager")
    compiled(X)
    module.weight_ih_l0.data.mul_(2)
    assert_close(compiled(X)[0], torch.tensor(rf.reference.forward(module.to_native(), X)[0]))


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
    assert rf.torch.convert(rf.torch.convert(model)) is model
    assert model.a is model.b[0] is shared and type(shared) is rf.torch.RNN
    assert type(model.cell) is nn.GRUCell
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
    for module in rf.torch.GRU(5, 7, bidirectional=1), nn.GRU(5, 7, bidirectional=1):
        assert rf.torch.convert(module)(X)[0].shape == (6, 4, 14)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_layer_is_left_with_a_warning():
    with pytest.warns(UserWarning, match=r"model\.0 is left as it is: it is TorchScript"):
        rf.torch.convert(nn.Sequential(torch.jit.script(nn.GRU(5, 7))))


def test_a_converted_parametrization_can_be_copied_and_removed():
    module = parametrizations.weight_norm(nn.GRU(5, 7), "weight_hh_l0")
    expected = module(X)
    rf.torch.convert(module)(X)
    assert_close(copy.deepcopy(module)(X), expected)
    parametrize.remove_parametrizations(module, "weight_hh_l0")
    assert type(module) is rf.torch.GRU
    assert_close(module(X), expected)


def test_a_subclass_is_left_with_a_warning():
    class Own(nn.LSTM):
        pass

    model = nn.Sequential(Own(5, 7))
    with pytest.warns(UserWarning, match=r"model\.0 is left as it is"):
        rf.torch.convert(model)
    assert type(model[0]) is Own


def test_an_error_names_the_layer_and_converts_none():
    model = nn.Sequential(nn.GRU(5, 7), nn.GRU(7, 7).half())
    with pytest.raises(ValueError, match=r"model\.1\.weight_ih_l0 has dtype torch\.float16"):
        rf.torch.convert(model)
    assert type(model[0]) is nn.GRU
