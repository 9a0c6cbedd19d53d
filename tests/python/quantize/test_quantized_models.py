"""What the quantiser makes of many kinds of model. ONNX Runtime's CPU provider on the original is the oracle."""

import copy
import functools

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from float_models import (
    MASKS,
    MODELS,
    F,
    FloatModel,
    closeness,
    db,
    encoder,
    normal,
    operators,
    quantized,
    weights,
)
from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed
from qualcomm import Qualcomm
from random_graphs.case import Case
from support import noise, open_session, parse, profile_rows, reference

LEAST_DB = {"prepared": 100, "w8a8": 22, "w8a16": 38}
PRECISIONS = ["w8a8", "w8a16"]


@functools.cache
def made(name):
    model = MODELS[name]()
    return model, quantized(model.proto, model.feeds())


def constants(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def ports(model):
    return [value for value in (*model.graph.input, *model.graph.output) if value.name not in constants(model)]


@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_a_standard_model_that_stands_in_for_the_original(name):
    model, result = made(name)
    feeds = model.feeds(4, seed=1)
    expected = [reference(model.proto, feed) for feed in feeds]
    for kind, least in LEAST_DB.items():
        proto = getattr(result, kind)
        onnx.checker.check_model(proto, full_check=True)
        assert [(entry.domain, entry.version) for entry in proto.opset_import] == [("", 21)]
        assert ports(proto) == ports(model.proto)
        # With its optimiser on, as users open it.
        session = ort.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
        assert db([session.run(None, feed) for feed in feeds], expected) > least
    for proto, activations in (result.w8a8, np.uint8), (result.w8a16, np.uint16):
        stored, makers = constants(proto), {node.output[0]: node for node in proto.graph.node}
        zeros = [stored[node.input[2]] for node in proto.graph.node if node.op_type == "QuantizeLinear"]
        assert {(zero.dtype, zero.shape) for zero in zeros} == {(np.dtype(activations), ())}
        for node in proto.graph.node:
            if node.op_type in ("Conv", "ConvTranspose", "Gemm") and node.name not in result.floats:
                assert [stored[makers[name].input[0]].dtype for name in node.input[1:]] == [np.int8, np.int32]
            if node.op_type == "LayerNormalization":
                assert stored[makers[node.input[1]].input[0]].dtype == np.uint8


def on_the_npu(proto, feed, folder, **options):
    profile = {"profiling_level": "basic", "profiling_file_path": folder / "profile.csv", "verify": "off"}
    outputs = open_session(proto, "htp", profile | options, optimise=True).run(None, feed)
    assert any(row["Event Identifier"].startswith("Emulator:") for row in profile_rows(folder / "profile.csv"))
    return outputs


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", MODELS)
def test_it_runs_whole_on_our_backends(name, precision, tmp_path):
    model, result = made(name)
    proto, (feed,) = getattr(result, precision), model.feeds(1, seed=1)
    expected = [reference(model.proto, feed)]
    assert db([open_session(proto, "cpu", optimise=True).run(None, feed)], expected) > LEAST_DB[precision]
    # The loop and the recurrent layer of one model run in fp16, whose own error is larger.
    least = min(LEAST_DB[precision], 30 if name == "control_flow" else np.inf)
    assert db([on_the_npu(proto, feed, tmp_path)], expected) > least


def with_fixed_sizes(proto, feed, folder):
    """As users prepare a model for Qualcomm's provider."""
    proto = copy.deepcopy(proto)
    for name, array in feed.items():
        make_input_shape_fixed(proto.graph, name, array.shape)
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(folder / "fixed.onnx")
    ort.InferenceSession(proto.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return settings.optimized_model_filepath


@pytest.fixture(scope="module")
def qualcomm():
    with Qualcomm() as process:
        yield process


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["cnn", "old_decoder", "encoder", "detector", "half_precision", "indices"])
def test_it_runs_whole_through_qualcomms_provider(name, precision, qualcomm, tmp_path):
    model, result = made(name)
    (feed,) = model.feeds(1, seed=1)
    options = {"backend_type": "htp", "soc_model": 60, "offload_graph_io_quantization": 0}
    outputs, left = qualcomm.run(with_fixed_sizes(getattr(result, precision), feed, tmp_path), feed, options)
    assert left == []
    assert db([outputs], [reference(model.proto, feed)]) > LEAST_DB[precision]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["cnn", "encoder", "encoder-filled", "old_decoder"])
def test_it_runs_whole_on_a_chip_without_floats(name, precision, tmp_path):
    model, result = made(name)
    (feed,) = model.feeds(1, seed=1)
    outputs = on_the_npu(with_fixed_sizes(getattr(result, precision), feed, tmp_path), feed, tmp_path, soc_model=93)
    assert db([outputs], [reference(model.proto, feed)]) > LEAST_DB[precision]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("length", [3, 7, 14, 30, 60])
def test_a_text_of_any_length_runs_on_a_chip_without_floats(length, precision, tmp_path):
    model, result = made("encoder")
    feed = {name: np.resize(value[:1], (1, length)) for name, value in model.feeds(1, seed=1)[0].items()}
    outputs = on_the_npu(getattr(result, precision), feed, tmp_path, soc_model=93)
    assert db([outputs], [reference(model.proto, feed)]) > LEAST_DB[precision]


def test_a_tanh_after_a_product_is_right_on_the_npu(tmp_path):
    model = parse("(float[16,32] x) => (float[16,32] y) { p = MatMul(x, w) y = Tanh(p) }", w=weights(32, 32))
    feeds = FloatModel(model, normal(x=(16, 32))).feeds()
    assert db([on_the_npu(quantized(model, feeds).w8a16, feeds[0], tmp_path)], [reference(model, feeds[0])]) > 38


@pytest.mark.parametrize(
    ("name", "fused", "gone"),
    [
        ("encoder", {"LayerNormalization", "Gelu", "Gemm"}, {"ReduceMean", "Erf", "Div", "Pow"}),
        ("encoder-where", {"Gemm"}, {"Mul"}),  # the scale of its scores is in the weights of the queries
        ("cnn", {"HardSwish"}, {"BatchNormalization", "Div", "Clip", "Relu"}),
    ],
)
def test_formulas_are_fused_and_constants_folded(name, fused, gone):
    found = set(operators(made(name)[1].w8a16))
    assert found >= fused
    assert not found & gone


@pytest.mark.parametrize(
    ("formula", "operator"),
    [
        (
            "s = Mul(x, x) c = Mul(s, x) t = Mul(k, c) u = Add(x, t) v = Mul(u, slope) w = Tanh(v) g = Add(one, w)",
            "Gelu",
        ),
        (
            "s = Mul(x, x) t = Mul(k, s) u = Add(t, one) r = Mul(x, slope) v = Mul(r, u) w = Tanh(v) g = Add(w, one)",
            "Gelu",
        ),
        ("w = Erf(x) g = Add(w, one)", "Erf"),
        ("w = HardSigmoid<alpha=0.16666667>(x) g = Add(w, w)", "HardSwish"),
        ("w = HardSigmoid(x) g = Add(w, w)", "HardSigmoid"),
    ],
)
def test_an_activation_is_known_by_its_values(formula, operator):
    text = f"(float[4,64] x) => (float[4,64] y) {{ {formula} h = Mul(half, g) y = Mul(x, h) }}"
    model = parse(text, k=F(0.044715), slope=F(0.7978846), one=F(1), half=F(0.5))
    feeds = FloatModel(model, normal(x=(4, 64))).feeds()
    prepared = quantized(model, feeds).prepared
    assert operator in operators(prepared)
    assert closeness(prepared, model, feeds[:1]) > 100


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_works_though_no_sample_had_padding(form):
    model = encoder(form)
    unpadded = [feed | {"mask": np.full_like(feed["mask"], form != "given")} for feed in model.feeds()]
    result = quantized(model.proto, unpadded)
    assert closeness(result.w8a16, model.proto, model.feeds(4, seed=1)) > 38
    assert closeness(result.w8a8, model.proto, model.feeds(4, seed=1)) > 29


def test_a_mask_stays_deep_enough_for_sharp_scores():
    model = encoder(sharpness=60)
    assert closeness(quantized(model.proto, model.feeds()).prepared, model.proto, model.feeds(4, seed=1)) > 60


@pytest.mark.parametrize(
    ("name", "why", "some"),
    [
        ("audio", "FRONT_END", {"real", "imaginary", "power", "bands", "log"}),
        ("table_of_features", "WIDE_RANGE", {"centred", "scaled"}),
        ("detector", "MIXED_OUTPUT", {"joined"}),
        ("rotary", "EXACT", {"angles", "sin", "cos"}),
        ("rotary", "SQUARES", {"square", "mean", "root"}),
        ("indices", "EXACT", {"thirds"}),
        ("control_flow", "BODY", {"picked", "looped"}),
    ],
)
def test_what_needs_its_range_stays_in_float(name, why, some):
    floats = made(name)[1].floats
    assert {floats.get(node) for node in some} == {why}
    assert not floats.keys() & {"y", "first", "hidden", "known"}


@pytest.mark.parametrize("name", ["cnn", "encoder", "old_decoder", "norms"])
def test_an_ordinary_model_keeps_no_floats(name):
    assert made(name)[1].floats == {}


def test_scores_survive_beside_boxes():
    model, result = made("detector")
    (feed,) = model.feeds(1, seed=1)
    np.testing.assert_allclose(
        reference(result.w8a8, feed)[0][:, 4:], reference(model.proto, feed)[0][:, 4:], atol=0.03
    )


def test_positions_far_beyond_the_samples_are_right():
    model, result = made("rotary")
    feeds = [feed | {"positions": feed["positions"] + 3000} for feed in model.feeds(4, seed=1)]
    assert closeness(result.w8a16, model.proto, feeds) > 38


def test_a_cache_that_was_always_empty_gets_the_range_of_what_joins_it():
    model = MODELS["rotary"]()
    result = quantized(model.proto, [feed | {"cache": feed["cache"][:, :0]} for feed in model.feeds()])
    assert closeness(result.w8a16, model.proto, model.feeds(4, seed=1)) > 38


def test_durations_keep_the_length_of_speech():
    model = parse(
        """(float[40,32] x) => (float[frames,32] y) {
            logs = MatMul(x, w1) real = Exp(logs) whole = Ceil(real) total = ReduceSum<keepdims=0>(whole)
            frames = Cast<to=7>(total) steps = Range(zero, frames, one) rows = Mod(steps, forty)
            spread = Gather(x, rows) y = MatMul(spread, w2)
        }""",
        **{
            "w1": weights(32, 1) * 2,
            "w2": weights(32, 32),
            "zero": np.int64(0),
            "one": np.int64(1),
            "forty": np.int64(40),
        },
    )
    source = FloatModel(model, normal(x=(40, 32)))
    result = quantized(model, source.feeds())
    assert "y" not in result.floats
    assert closeness(result.w8a8, model, source.feeds(4, seed=1)) > 25


def test_whole_numbers_after_a_layer_stay_whole():
    model = parse(
        """(float[64,32] x) => (int64[64] next) {
            scores = MatMul(x, w) best = ArgMax<axis=1, keepdims=0>(scores) real = Cast<to=1>(best)
            sum = Add(real, one) next = Cast<to=7>(sum)
        }""",
        w=weights(32, 37),
        one=F(1),
    )
    source = FloatModel(model, normal(x=(64, 32)))
    (feed,) = source.feeds(1, seed=1)
    assert np.mean(reference(quantized(model, source.feeds()).w8a8, feed)[0] == reference(model, feed)[0]) > 0.9


def test_layers_in_float64_are_quantised():
    model = parse("(double[4,32] x) => (double[4,8] y) { y = MatMul(x, w) }", w=weights(32, 8).astype(float))
    feeds = [{"x": noise(4, 32, seed=seed).astype(float)} for seed in range(16)]
    result = quantized(model, feeds).w8a16
    assert "QuantizeLinear" in operators(result)
    assert closeness(result, model, feeds) > 38


def test_random_nodes_do_not_count_as_error(caplog):
    model = parse(
        "(float[4,32] x) => (float[4,32] y) { p = MatMul(x, w) r = RandomNormalLike(p) y = Add(p, r) }",
        w=weights(32, 32),
    )
    quantized(model, FloatModel(model, normal(x=(4, 32))).feeds())
    assert "from the original" not in caplog.text


def test_shared_weights_are_stored_once():
    matrices = [array for array in constants(made("indices")[1].w8a16).values() if array.shape == (32, 32)]
    assert len(matrices) == 1


def test_an_input_with_a_default_stays_an_input():
    text = "(float[4,32] x, float gain) => (float[4,32] y) { p = MatMul(x, w) y = Mul(p, gain) }"
    model = parse(text, w=weights(32, 32), gain=F(2))
    result = quantized(model, FloatModel(model, normal(x=(4, 32))).feeds()).w8a16
    assert closeness(result, model, [{"x": noise(4, 32)}, {"x": noise(4, 32), "gain": np.array(1.5, F)}]) > 38


def float_cases(seeds):
    for case in (Case(seed, "cpu") for seed in seeds):
        marks = ("Quantize", "QLinear", "Integer", "NBits")
        is_float = not any(mark in node.op_type for node in case.g.nodes for mark in marks)
        if (
            is_float
            and case.outputs
            and any(array.dtype.kind == "f" and array.any() for array in case.feed(None).values())
        ):
            yield case.model(), case.feed(None)


@pytest.mark.parametrize("first", [*range(0, 40, 20), pytest.param(None, marks=pytest.mark.slow)])
def test_random_graphs(first):
    random, tried = np.random.default_rng(0), 0
    for model, feed in float_cases(range(40, 400) if first is None else range(first, first + 20)):
        feeds = [
            {
                k: np.asarray(v * random.uniform(0.8, 1, v.shape), v.dtype) if v.dtype.kind == "f" else v
                for k, v in feed.items()
            }
            for _ in range(9)
        ]
        if all(np.isfinite(array).all() for one in feeds for array in reference(model, one)):
            result, tried = quantized(model, feeds[1:]), tried + 1
            assert closeness(result.prepared, model, feeds[:1]) > 50
            assert closeness(result.w8a16, model, feeds[:1]) > 25
    assert tried >= 5
