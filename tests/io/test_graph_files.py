"""A cell that a user wrote is saved as its graph, which is untrusted when it is read."""

import base64
import copy
import zlib

import numpy as np
import pytest

import rnnfast as rf
from saved_files import TEXT, rewrite
from support import assert_same_bits, normal, run, run_python


class Own(rf.Cell):
    squash: object = np.tanh  # No file could hold this option.

    def params(self, input_size, hidden_size, rng):
        shapes = {"w": (hidden_size, input_size), "u": (hidden_size, hidden_size), "rate": ()}
        return {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}

    def state_size(self, hidden_size):
        return hidden_size, 1

    def start_state(self, hidden_size):
        return np.linspace(0, 1, hidden_size), -np.inf

    def step(self, p, x, state):
        h, peak = state
        u = np.concatenate([np.tril(p["u"])[:1], (p["u"] @ p["u"].T)[1:] / p["u"].sum()])
        h = self.squash(x @ p["w"].T + h[:, ::-1] @ u) * rf.ops.sigmoid(p["rate"])
        return h, (h, np.maximum(peak, h.max(1, keepdims=True)))


def scanned(**options):
    cell = Own(3, 4)
    params = cell.params(3, 4, np.random.default_rng(0))
    return rf.scan(cell.step, params, 3, (4, 1), start_state=cell.start_state(4), **options)


LAYERS = {
    "Scan": scanned,
    "SavedCell": lambda **k: Own(
        3, 4, 2, recurrent_dropout=0.2, weight_dropout=0.2, skip="highway", **k
    ),
    "SLSTM": lambda **k: rf.cells.SLSTM(3, [4, 6], heads=2, bidirectional=True, **k),
    "CfC": lambda **k: rf.cells.CfC(3, 4, backbone_size=5, **k),
}


@pytest.mark.parametrize("precision", [None, "int8"])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_round_trip(kind, precision, tmp_path):
    layer, x = LAYERS[kind](precision=precision), normal(5, 2, 3)
    rf.save(layer, tmp_path / "first")
    loaded = rf.load(tmp_path / "first")
    assert type(loaded).__name__ == kind
    assert_same_bits((loaded(x), loaded.state_dict()), (layer(x), layer.state_dict()))
    if precision is None:
        assert_same_bits(run(loaded, x, rng=0), run(layer, x, rng=0))
    rf.save(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_process_without_the_class_loads_a_language_model(tmp_path):
    options = {"hidden_size": 4, "epochs": 1, "window": 8, "batch_size": 2, "progress": False}
    model = rf.lm.train(TEXT, cell=Own, squash=np.sin, init_scale=0.5, seed=0, **options).model
    rf.save(model, tmp_path / "model")
    code = (
        f"import rnnfast as rf; print(rf.load({str(tmp_path / 'model')!r}).evaluate('a cat').loss)"
    )
    assert float(run_python(code)) == model.evaluate("a cat").loss


def graph_of(header):
    return header["config"]["graphs"]["layers"][0]


def first(nodes, op):
    return next(node for node in nodes if node[0] == op)


BOMB = base64.b64encode(zlib.compress(bytes(10**8))).decode()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.update(version=2), "upgrade rnnfast"),
        (lambda g: g.pop("states"), "must have a version and"),
        (lambda g: g.update(output=10**6), "missing or comes later"),
        (lambda g: g["rows"].extend([["tanh", [4], [0], [], ""]] * 10**4), "too large"),
        (lambda g: g["rows"].extend([["number", [2**22], [], [], "1"]] * 20), "total width"),
        (lambda g: g["rows"].append(["gather", [4], [0], [0] * 10**6, ""]), "too large"),
        (lambda g: g["rows"].append(["eval", [3], [0], [], "1 + 1"]), "no such operation"),
        (lambda g: g["rows"].append(["tanh", [4], [len(g["rows"])], [], ""]), "comes later"),
        (lambda g: first(g["rows"], "product")[3].__setitem__(1, 1), "outside its array"),
        (lambda g: first(g["rows"], "gather")[3].__setitem__(1, 9), "outside its row"),
        (lambda g: first(g["weights"], "view")[3].__setitem__(0, 10**6), "is invalid"),
        (lambda g: first(g["weights"], "constant").__setitem__(4, BOMB), "wrong size"),
        (lambda g: first(g["weights"], "constant").__setitem__(4, "?"), "is damaged"),
        (lambda g: g["weights"].append(["view", [2**20, 2**20], [0], [0, 0, 0], ""]), "too much"),
        (
            lambda g: g["weights"].append(["parameter", [2**20, 2**20], [], [], "new"]),
            "missing: new",
        ),
    ],
)
def test_a_damaged_or_oversized_graph_is_refused(edit, message, tmp_path):
    rf.save(scanned(), path := tmp_path / "layer")
    rewrite(path, lambda header, _: edit(graph_of(header)))
    with pytest.raises(ValueError, match=message) as caught:
        rf.load(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize(
    "make", [lambda: rf.cells.MinGRU(3, 4), lambda: rf.lm.LanguageModel("a", cell="MinGRU")]
)
def test_a_file_without_its_graphs_draws_no_weights(make, tmp_path):
    def edit(header, _):
        del header["config"]["graphs"]
        header["config"]["hidden_size"] = 2**21

    rf.save(make(), path := tmp_path / "model")
    rewrite(path, edit)
    with pytest.raises(ValueError, match="it lacks 'graphs'"):
        rf.load(path)


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", LAYERS)
def test_any_edit_of_a_graph_is_refused_or_runs(kind):
    layer, rng = LAYERS[kind](), np.random.default_rng(0)
    config, weights = layer._config(), layer.state_dict()
    values = [0, 1, 2, 3, 4, 5, 8, -1, -4, 2**31, 2**61, 2**70, 1.5, None, [], [1], "", "nan"]
    values += ["add", "state", "input", "gather", "row_maximum", "view", "sum", "vector", "where"]
    outcomes = []
    for _ in range(400):
        edited = copy.deepcopy(config)
        options = list(places(edited["graphs"]))
        tree, key = options[rng.integers(len(options))]
        tree[key] = values[rng.integers(len(values) if rng.random() < 0.5 else 7)]
        try:
            loaded = type(layer)._from_config(edited)
            loaded.load_state_dict(weights)
        except (ValueError, TypeError):
            outcomes.append(False)
        else:
            outcomes.append(run(loaded, normal(3, 2, 3), rng=0)[0].shape[:2] == (3, 2))
    assert 10 < sum(outcomes) < 390
