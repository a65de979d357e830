"""RNN, GRU and LSTM beside torch.nn's own."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.testing import assert_close

import rnnfast as rf

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
every_drop_in = pytest.mark.parametrize(
    ("cell", "args", "options"),
    [
        ("RNN", (5, 7), {}),
        ("RNN", (5, 7, 2, "relu", False, True), {}),
        ("GRU", (5, 7, 2), {"bidirectional": True}),
        ("GRU", (), {"input_size": 5, "hidden_size": 7, "device": "cpu", "dtype": torch.float64}),
        ("LSTM", (5, 7, 3), {}),
        ("LSTM", (5, 7, 2, True, True, 0.0, True, 3), {"device": torch.device("cpu")}),
    ],
)


def pair(cell, args, options):
    modules = []
    for library in rf.torch, nn:
        torch.manual_seed(0)
        modules.append(getattr(library, cell)(*args, **options))
    return modules


def flat(y, state):
    return [
        y.data if isinstance(y, PackedSequence) else y,
        *(state if type(state) is tuple else [state]),
    ]


def results(module, x, prepare, with_state):
    """Outputs, and the gradients of a random loss."""
    torch.manual_seed(1)
    given = prepare(x)
    starts = [
        torch.randn_like(s, requires_grad=True) for s in flat(*module(given))[1:] if with_state
    ]
    y, state = module(
        input=given, hx=tuple(starts) if len(starts) > 1 else next(iter(starts), None)
    )
    loss = sum((part * torch.randn(part.shape)).sum() for part in flat(y, state))
    layout = tuple(y[1:]) if isinstance(y, PackedSequence) else ()
    return flat(y, state), layout, torch.autograd.grad(loss, [x, *starts, *module.parameters()])


@every_drop_in
def test_one_seed_gives_torchs_weights_and_attributes(cell, args, options):
    ours, theirs = pair(cell, args, options)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-15, atol=1e-15)
    assert_close(ours.all_weights, theirs.all_weights)
    assert_close(ours._flat_weights, theirs._flat_weights)
    assert isinstance(ours, type(theirs))
    for name in *theirs.__constants__, "_all_weights", "_flat_weights_names":
        assert getattr(ours, name) == getattr(theirs, name), name


@every_drop_in
@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("form", ["batch", "strided", "unbatched", "sorted", "unsorted"])
def test_outputs_and_gradients_are_torchs(cell, args, options, form, with_state):
    ours, theirs = pair(cell, args, options)
    ours.flatten_parameters()
    x = torch.randn(6, 4, 5, dtype=theirs.weight_ih_l0.dtype, requires_grad=True)
    prepare = {
        "batch": lambda x: x,
        "strided": lambda x: x.transpose(0, 1)[::2],
        "unbatched": lambda x: x[:, 0],
        "sorted": lambda x: pack_padded_sequence(x, [6, 4, 4, 1]),
        "unsorted": lambda x: pack_padded_sequence(x, [2, 5, 1, 3], enforce_sorted=False),
    }[form]
    found, expected = (results(module, x, prepare, with_state) for module in (ours, theirs))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_an_empty_batch_is_torchs():
    ours, theirs = pair("GRU", (5, 7), {})
    x = torch.randn(3, 0, 5, requires_grad=True)
    assert_close(*(results(module, x, lambda x: x, True) for module in (ours, theirs)))


def test_dropout_follows_the_mode_and_torchs_seed():
    ours, theirs = pair("LSTM", (5, 7, 2), {"dropout": 0.5})
    x = torch.randn(6, 4, 5)
    torch.manual_seed(3)
    first, second = ours(x)[0], ours(x)[0]
    torch.manual_seed(3)
    with torch.no_grad():
        assert torch.equal(ours(x)[0], first)
    assert not torch.equal(first, second)
    assert_close(ours.eval()(x), theirs.eval()(x))


def test_a_call_without_masks_leaves_the_generator_alone():
    modules = rf.torch.GRU(5, 7, 2), rf.torch.GRU(5, 7, 2, dropout=0.5).eval()
    before = torch.get_rng_state()
    for module in modules:
        module(torch.ones(3, 5))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_graph_is_made_without_gradients(mode):
    ours, theirs = pair("LSTM", (5, 7), {})
    x = torch.randn(6, 4, 5)
    with mode():
        found = ours(x)
    assert not any(part.requires_grad for part in flat(*found))
    assert_close(found, theirs(x))
    assert ours(x)[0].requires_grad


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module)), saved_and_loaded],
)
def test_a_copy_is_equal_and_independent(duplicate):
    ours, theirs = pair("LSTM", (5, 7, 2), {"batch_first": True})
    x = torch.randn(6, 4, 5)
    ours(x)
    twin = duplicate(ours)
    assert type(twin) is rf.torch.LSTM
    ours.weight_hh_l0.data.zero_()
    assert not torch.allclose(ours(x)[0], twin(x)[0])
    assert_close(twin(x), theirs(x))


def test_a_pickle_holds_the_weights_once():
    module = rf.torch.GRU(64, 64)
    module(torch.ones(1, 64))
    assert len(pickle.dumps(module)) < 1.2 * sum(weight.nbytes for weight in module.parameters())


def test_double_and_float_change_the_arithmetic():
    ours, theirs = pair("GRU", (5, 7), {})
    x = torch.randn(6, 4, 5)
    ours(x)
    assert_close(ours.double()(x.double()), theirs.double()(x.double()), rtol=0, atol=1e-13)
    assert_close(ours.float()(x), theirs.float()(x))


def test_options_can_be_set_unless_they_need_other_parameters():
    ours, theirs = pair("GRU", (5, 7, 2), {"dropout": 0.5})
    x = torch.randn(6, 4, 5)
    ours(x)
    for module in ours, theirs:
        module.dropout, module.batch_first = 0.0, True
    with pytest.raises(ValueError, match="layer_norm=True needs other parameters"):
        ours.layer_norm = True
    with pytest.raises(ValueError, match="dropout must be from 0 to 1"):
        ours.dropout = 2
    assert_close(ours(x), theirs(x))
    assert repr(ours.double()) == "GRU(5, 7, num_layers=2, batch_first=True)"


def test_deferred_initialisation():
    with torch.device("meta"):
        ours = rf.torch.LSTM(5, 7)
    torch.manual_seed(0)
    ours.to_empty(device="cpu").reset_parameters()
    assert_close(ours.state_dict(), pair("LSTM", (5, 7), {})[1].state_dict())


def test_autocast_keeps_the_layer_in_its_own_precision():
    ours, theirs = pair("GRU", (5, 7), {})
    x = torch.randn(6, 4, 5).bfloat16()
    with torch.autocast("cpu"):
        found = ours(x)
    assert_close(found, theirs(x.float()))


def test_an_input_buffer_can_still_be_resized():
    x = torch.zeros(2, 3, 5)
    rf.torch.GRU(5, 7)(x)
    assert x.resize_(100).shape == (100,)


def test_a_layer_can_be_resized_in_any_order():
    ours, theirs = pair("LSTM", (5, 7), {})
    x = torch.randn(6, 4, 3)
    ours(torch.randn(1, 4, 5))
    for module in ours, theirs:
        module.input_size = 3
        if module is ours:
            with pytest.raises(ValueError, match=r"weight_ih_l0 has shape \(28, 5\)"):
                ours(x)
        for name, weight in list(module.named_parameters()):
            rows = weight.detach()[:24]
            setattr(
                module,
                name,
                nn.Parameter(rows[:, : 3 if "ih" in name else 6] if rows.dim() == 2 else rows),
            )
        module.hidden_size = 6
    assert_close(ours(x), theirs(x))


def test_edits_to_the_flat_weights_count_as_in_torch():
    x, outputs = torch.randn(6, 4, 5), []
    for module in pair("GRU", (5, 7), {}):
        module._flat_weights[1] = 2 * module.weight_hh_l0
        edited = module(x)
        module._flat_weights = [weight / 2 for weight in module.parameters()]
        replaced = module(x)
        module._init_flat_weights()
        outputs.append((edited, replaced, module(x)))
    assert_close(*outputs)


def test_a_whole_model_loads_with_weights_only():
    model = nn.ModuleList([rf.torch.convert(nn.LSTM(5, 7)), rf.torch.scan(rf.torch.GRUCell(5, 7))])
    x = torch.randn(6, 4, 5)
    expected = [one(x) for one in model]
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    with torch.serialization.safe_globals([nn.ModuleList, rf.torch.LSTM, rf.torch.GRUCell]):
        assert_close([one(x) for one in torch.load(file)], expected, rtol=0, atol=0)


def test_a_replica_runs_on_the_weights_that_it_is_given():
    ours, theirs = pair("GRU", (5, 7), {})
    x = torch.randn(6, 4, 5)
    expected = theirs(x)
    assert_close(nn.DataParallel(ours)(x), expected)
    replica = ours.freeze()._replicate_for_data_parallel()
    for name, weight in ours.named_parameters():
        setattr(replica, name, 0 * weight)
    assert not replica(x)[0].any()
    assert_close(ours(x), expected)


def test_a_pickle_without_the_lists_of_weights_still_opens():
    ours, x = rf.torch.GRU(5, 7), torch.randn(6, 4, 5)
    state = copy.deepcopy(ours).__getstate__()
    del state["_all_weights"], state["_flat_weights_names"]
    loaded = object.__new__(rf.torch.GRU)
    loaded.__setstate__(state)
    assert_close(loaded(x), ours(x))
