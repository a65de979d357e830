"""Whole graphs for one step, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import rnnfast as rf
from support import assert_close, normal


def saved(folder, signature, body, opset=18, **weights):
    """A weight is an array, or the shape of a random one."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "vendor" : 1]>'
    model = onnx.parser.parse_model(f"{header} step {signature} {{ {body} }}")
    for seed, (name, weight) in enumerate(weights.items()):
        array = (
            normal(*weight, seed=seed + 1) / 2 if isinstance(weight, tuple) else np.array(weight)
        )
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(model, folder / "step.onnx")
    return folder / "step.onnx"


def in_onnx_runtime(path, state, inputs, **constants):
    """Step one stream. Each of `inputs` is (T, *shape). Return y with its tensors joined."""
    session = onnxruntime.InferenceSession(path)
    shapes = {one.name: one.shape for one in session.get_inputs()}
    feed = {name: np.zeros(shapes[name], np.float32) for name in state} | constants
    names, rows = [one.name for one in session.get_outputs()], []
    for frames in zip(*inputs.values(), strict=True):
        found = dict(
            zip(
                names, session.run(None, feed | dict(zip(inputs, frames, strict=True))), strict=True
            )
        )
        feed |= {name: found.pop(result) for name, result in state.items()}
        rows.append(np.concatenate([one.ravel() for one in found.values()]))
    return np.array(rows, np.float32)


UNARY = "Abs Neg Sign Exp Sin Cos Sinh Cosh Tanh Erf Sigmoid Relu Softplus Softsign HardSigmoid"
UNARY += (
    " HardSwish LeakyRelu Elu Selu Celu Mish ThresholdedRelu Softmax LogSoftmax Identity Flatten"
)
UNARY += " Transpose GlobalAveragePool GlobalMaxPool Dropout Squeeze ReduceL2 Tan Reciprocal"
REDUCTIONS = ("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
# x has the shape (1, 4, 6).
CASES = [
    *((f"y = {op}(x)", {}) for op in UNARY.split()),
    *(
        (f"y = {op}(x, w)", {"w": (4, 1)})
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Mean", "PRelu")
    ),
    *(
        (f"c = {op}(x, w)  y = Where(c, x, w)", {"w": (6,)})
        for op in ("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal")
    ),
    *(
        (
            f"a = Less(x, w)  b = Greater(x, v)  n = Not(b)  c = {op}(a, n)  y = Cast<to=1>(c)",
            {"w": (6,), "v": (6,)},
        )
        for op in ("And", "Or", "Xor")
    ),
    *((f"y = Reduce{op}<keepdims=0>(x, a)", {"a": [1]}) for op in REDUCTIONS),
    ("y = ReduceMean<axes=[0, 2]>(x)", {"opset": 11}),
    ("y = ReduceSum<noop_with_empty_axes=1>(x)", {}),
    ("y = Softmax(x)", {"opset": 11}),
    ("y = LogSoftmax<axis=1>(x)", {}),
    ("a = Abs(x)  b = Sqrt(a)  c = Pow(b, e)  y = Log(c)", {"e": 0.3}),
    ("y = Pow(x, e)", {"e": 2}),
    ("a = HardSigmoid<beta=0.3>(x)  b = Elu<alpha=2.0>(x)  y = Add(a, b)", {}),
    ('y = Gelu<approximate="tanh">(x)', {"opset": 20}),
    ("y = Clip(x, , high)", {"high": 0.2}),
    ("y = Clip<min=-0.5, max=0.2>(x)", {"opset": 10}),
    ("y = CumSum<exclusive=1, reverse=1>(x, a)", {"a": 1}),
    ("y = MatMul(w, x)", {"w": (20, 4)}),
    ("t = Transpose<perm=[0, 2, 1]>(x)  y = MatMul(x, t)", {}),
    (
        "f = Flatten<axis=2>(x)  y = Gemm<transA=1, transB=1, alpha=2.0, beta=0.5>(f, w, b)",
        {"w": (5, 4), "b": (5,)},
    ),
    ('y = Einsum<equation="bct,oc->bot">(x, w)', {"w": (3, 4)}),
    (
        "y = BatchNormalization<epsilon=0.1>(x, s, b, m, v)",
        {"s": (4,), "b": (4,), "m": (4,), "v": [1.0, 2, 3, 4]},
    ),
    ("y = LayerNormalization<axis=1>(x, s, b)", {"s": (4, 6), "b": (4, 6)}),
    ("y = InstanceNormalization(x, s, b)", {"s": (4,), "b": (4,)}),
    ("y = GroupNormalization<num_groups=2>(x, s, b)", {"s": (4,), "b": (4,), "opset": 21}),
    ("y = RMSNormalization(x, s)", {"s": (6,), "opset": 23}),
    ("r = Reshape(x, s)  y = Transpose(r)", {"s": [0, 0, -1, 2]}),
    ("u = Unsqueeze(x, a)  y = Expand(u, s)", {"a": [-2], "s": [2, 1, 3, 1]}),
    ("y = Tile(x, r)", {"r": [1, 2, 3]}),
    ("a, b = Split<axis=2>(x, s)  y = Concat<axis=-1>(b, w, a)", {"s": [2, 4], "w": (1, 4, 1)}),
    (
        "a, b, c, y = Split<axis=2, num_outputs=4>(p)  ",
        {"first": "p = Pad(x, q)", "q": [0, 0, 1, 0, 0, 0]},
    ),
    ("a, y = Split<axis=1>(x)", {"opset": 11}),
    ("y = Slice(x, s, e, a, t)", {"s": [-1, -9], "e": [-(2**63), -99], "a": [2, 1], "t": [-2, -1]}),
    ("y = Slice<starts=[0, 1], ends=[1, 99]>(x)", {"opset": 9}),
    ("y = Gather<axis=2>(x, i)", {"i": [[5, 0], [-2, 0]]}),
    *((f'y = Pad<mode="{mode}">(x, p)', {"p": [0, 1, 2, 0, 0, 3]}) for mode in ("reflect", "edge")),
    ("y = Pad(x, p, v, a)", {"p": [-1, 2], "v": 1.5, "a": [-1]}),
    ("y = Conv<strides=[2], pads=[2, 0], group=2>(x, w, b)", {"w": (18, 2, 3), "b": (18,)}),
    *(
        (f'y = Conv<auto_pad="{pad}", strides=[2]>(x, w)', {"w": (16, 4, 3)})
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ),
    (
        "u = Unsqueeze(x, a)  y = Conv<dilations=[1, 2], pads=[1, 0, 0, 2]>(u, w)",
        {"a": [0], "w": (9, 1, 3, 3)},
    ),
    (
        "y = ConvTranspose<strides=[2], pads=[1, 0], output_padding=[1], group=2>(x, w, b)",
        {"w": (4, 3, 3), "b": (6,)},
    ),
    *(
        (f'y = ConvTranspose<auto_pad="{pad}", strides=[2]>(x, w)', {"w": (4, 3, 3)})
        for pad in ("SAME_UPPER", "SAME_LOWER")
    ),
    ("y = ConvTranspose<output_shape=[12], strides=[2]>(x, w)", {"w": (4, 3, 3)}),
    ("y = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1]>(x)", {}),
    *(
        (f"y = AveragePool<kernel_shape=[3], pads=[1, 2], count_include_pad={n}>(x)", {})
        for n in (0, 1)
    ),
    ("y = Resize(x, , s)", {"s": [1.0, 1, 2.5]}),
    ('y = Resize<mode="linear">(x, , , s)', {"s": [1, 4, 13]}),
    (
        'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)',
        {"s": [1.0, 1, 2]},
    ),
    ("a = Add(x, m)  b = ReduceLogSumExp(a)  y = Exp(b)", {"m": [-np.inf]}),
    ("y = RNN<hidden_size=3>(x, w, r)", {"w": (1, 3, 6), "r": (1, 3, 3)}),
    *(
        (
            "t = Transpose<perm=[1, 0, 2]>(x) "
            f'y = GRU<hidden_size=3, direction="{way}", linear_before_reset={n}>(t, w, r, b)',
            {"w": (n + 1, 9, 6), "r": (n + 1, 9, 3), "b": (n + 1, 18)},
        )
        for n, way in enumerate(("reverse", "bidirectional"))
    ),
    *(
        (
            "t = Transpose<perm=[1, 0, 2]>(x) "
            f"a, h, c = LSTM<hidden_size=3, {option}>(t, w, r, b, , g, , p) "
            "y = Concat<axis=0>(h, c)",
            {"w": (1, 12, 6), "r": (1, 12, 3), "b": (1, 24), "g": (1, 1, 3), "p": (1, 9)},
        )
        for option in (
            "input_forget=1",
            "clip=0.4",
            'activations=["HardSigmoid", "Relu", "Softsign"]',
        )
    ),
    (
        "s = Shape(x)  n = Gather(s, i)  m = Div(n, two)  z = ConstantOfShape(m) "
        "j = Concat<axis=0>(rest, m)  r = Reshape(x, j)  k = CastLike(two, x) "
        "a = Add(r, z)  y = Mul(a, k)",
        {"i": [2], "two": 2, "rest": [-1]},
    ),
    (
        "w = DequantizeLinear(q, s)  y = Mul(x, w)",
        {"q": np.arange(6, dtype=np.int8), "s": 0.1},
    ),
]


@pytest.mark.parametrize(("body", "weights"), CASES, ids=[body[:60] for body, _ in CASES])
def test_operators(body, weights, tmp_path):
    weights = dict(weights)
    body = f"{weights.pop('first', '')}  {body}  flat = Flatten<axis=0>(y)"
    path = saved(tmp_path, "(float[1, 4, 6] x) => (float[1, n] flat)", body, **weights)
    x = normal(3, 1, 4, 6)
    y, _ = rf.onnx.load_step(path, {})(x.reshape(1, 3, -1))
    assert_close(y[0], in_onnx_runtime(path, {}, {"x": x}), 2e-5)


MODEL = (
    """(int64[1] id, float[1, 2] x, float[1, 1, 3] h, int64 rate, float[1, 4] past)
    => (float[1, 1, 3] new_h, float[1, 4] new_past, float[1, 3] y, float[1, 2] z)""",
    """
    e = Gather(table, id)
    is_wide = Equal(rate, wide)
    z = If(is_wide) <
        then_branch = a () => (float[1, 2] t) { t = Add(e, x) },
        else_branch = b () => (float[1, 2] u) { u = Mul(e, x) }
    >
    old, kept = Split<axis=1, num_outputs=2>(past)
    new_past = Concat<axis=1>(kept, z)
    both = Concat<axis=1>(old, z)
    frame = Unsqueeze(both, zero)
    all, new_h = GRU<hidden_size=3>(frame, w, r, , , h)
    y = Squeeze(new_h, zero)
    unused = Floor(x)
    """,
)
STATE = {"past": "new_past", "h": "new_h"}


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path, *MODEL, table=(5, 2), wide=16000, zero=[0], w=(1, 9, 4), r=(1, 9, 3))


@pytest.mark.parametrize("rate", [8000, 16000])
def test_several_inputs_states_and_outputs_in_any_batch(model, rate, tmp_path):
    layer = rf.onnx.load_step(model, STATE, constants={"rate": rate})
    assert (layer.input_size, layer.state_size, layer.output_size) == ((1, 2), (4, 3), 5)
    assert list(layer.state_dict()) == ["table", "w", "r"]
    rf.save(layer, tmp_path / "layer")
    ids, x = np.arange(12).reshape(6, 2, 1) % 9 - 4, normal(6, 2, 2)
    y, _ = rf.load(tmp_path / "layer")((ids, x))
    for row in range(2):
        inputs = {"id": ids[:, row], "x": x[:, row, None]}
        assert_close(y[:, row], in_onnx_runtime(model, STATE, inputs, rate=np.array(rate)), 1e-5)


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        ({"new_h": "h"}, {}, "new_h is not. Its inputs are id, x, h, rate, past"),
        ({"h": "all"}, {}, "all is not. Its outputs are new_h"),
        (STATE, {}, "If node of 'z': .* `constants`"),
        ({"h": "new_past"}, {"constants": {"rate": 1}}, r"\(1, 1, 3\), but .* \(1, 4\)"),
        (STATE, {"shapes": {"x": (1, 3)}}, r"the file declares \(1, 2\)"),
        (STATE, {"constants": {"h": 0}}, "both state and a constant"),
    ],
)
def test_mistakes(model, state, options, message):
    with pytest.raises(ValueError, match=message):
        rf.onnx.load_step(model, state, **options)


def test_open_axes(tmp_path):
    path = saved(tmp_path, "(float[n, m] x) => (float[n, 2] y)", "y = MatMul(x, w)", w=(3, 2))
    with pytest.raises(ValueError, match=r"read with 'x' as \(1, 1\). `shapes` sets them"):
        rf.onnx.load_step(path, {})
    assert rf.onnx.load_step(path, {}, shapes={"x": (4, 3)}).output_size == 8


def test_every_node_that_cannot_run_is_listed(tmp_path):
    body = """
        [first] a = Floor(x)
        b = Relu(a)
        [second] c = MaxPool<kernel_shape=[2], ceil_mode=1>(b)
        [third] i = Cast<to=7>(c)
        [fourth] j = Div(i, two)
        [fifth] noise = RandomNormal<shape=[1]>()
        [sixth] d = vendor.Mystery(j, noise)
        e = Relu(d)
        [seventh] y = Round(e)
    """
    path = saved(tmp_path, "(float[1, 1, 4] x) => (float[1, 1, 3] y)", body, two=2)
    with pytest.raises(ValueError, match="cannot run") as raised:
        rf.onnx.load_step(path, {})
    _, *lines, last = str(raised.value).splitlines()
    assert "1 more went unchecked" in last
    names = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh"]
    assert [line.split("'")[1] for line in lines] == names


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("b = Cast<to=2>(x)  y = Cast<to=1>(b)", "do not wrap as uint8"),
        ("c = Sub(u, u)  y = Cast<to=1>(c)", "Sub node .* do not wrap as uint8"),
        ("y = Gather(table, x)", "table must be finite"),
        ("a = vendor.Mystery(x)  y = Relu(a)", "1 more went unchecked"),
    ],
)
def test_what_would_be_silently_wrong_or_unsaid(body, message, tmp_path):
    path = saved(tmp_path, "(int64[1] x, uint8[1] u) => (float[1] y)", body, table=[0, -np.inf])
    with pytest.raises(ValueError, match=message):
        rf.onnx.load_step(path, {})


@pytest.mark.parametrize("body", ["z = ConstantOfShape(s)  y = Add(x, z)", "y = Expand(x, s)"])
def test_a_huge_value_is_refused_before_it_is_made(body, tmp_path):
    path = saved(tmp_path, "(float[1] x) => (float[n, m] y)", body, s=[2**20, 2**20])
    with pytest.raises(ValueError, match=r"over [\d,]+ elements"):
        rf.onnx.load_step(path, {})


def test_a_file_that_is_cut_short(model):
    model.write_bytes(model.read_bytes()[:-20])
    with pytest.raises(ValueError, match="cut short, damaged or not an ONNX file"):
        rf.onnx.load_step(model, STATE)


def test_load_keeps_the_names_of_the_nodes(tmp_path):
    body = "[encoder] a, h = RNN<hidden_size=2>(x, w, w)  b, y = RNN<hidden_size=2>(h, w, w)"
    path = saved(tmp_path, "(float[1, 1, 2] x) => (float[1, 1, 2] y)", body, w=(1, 2, 2))
    layers = rf.onnx.load(path)
    assert isinstance(layers, list) and layers.names == ["encoder", ""]


def test_dtln(data):
    path, state = data / "pretrained/dtln/model_1.onnx", {"input_3": "tf_op_layer_stack_2"}
    spectra = np.abs(normal(30, 1, 1, 257))
    y, _ = rf.onnx.load_step(path, state)(spectra[:, 0, 0])
    assert_close(y, in_onnx_runtime(path, state, {"input_2": spectra}), 1e-4)
