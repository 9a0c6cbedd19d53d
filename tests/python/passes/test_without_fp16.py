"""Quantised models stay whole, and right, on the NPU of a chip without fp16."""

import json

import numpy as np
import pytest
from graphs import BYTE, DEEP_BYTE, HALF, Graph, error, reference
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from quantized_rows import COMPOSED_LAYERS, I8, I16, LAYERS, OPERATORS, U8, U16, Layer, layer
from support import open_session

QCS6490, SM7750 = 93, 86  # v68, and v73, which can multiply two 16-bit tensors
NARROWING = "quantised again to 8 bits"
SLOW = pytest.mark.slow


@pytest.fixture
def on_npu(tmp_path):
    """Gives the outputs of a case that is one graph on the NPU, with nothing on either CPU provider."""

    def run(case, soc=QCS6490, optimise=False):
        report = tmp_path / "report.json"
        session = open_session(case.model, "htp", {"soc_model": soc, "report_path": report}, optimise=optimise)
        outputs = session.run(None, case.feeds[0])
        graphs = json.loads(report.read_text())["graphs"]
        assert [stage["on_cpu"] for graph in graphs for stage in graph["stages"]] == [False]
        return outputs

    return run


def steps_off(outputs, case):
    (got,), (want,) = outputs, reference(case)[0]
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return np.abs(got.astype(np.int64) - want).max()


@pytest.mark.parametrize("name", LAYERS | COMPOSED_LAYERS)
@pytest.mark.parametrize(
    ("dtype", "soc", "optimise"),
    [
        (U8, QCS6490, False),
        (U16, QCS6490, False),
        *(pytest.param(dtype, QCS6490, True, marks=SLOW) for dtype in (U8, U16, I8, I16)),
        *(pytest.param(dtype, SM7750, False, marks=SLOW) for dtype in (U8, U16)),
    ],
)
def test_layer(name, dtype, soc, optimise, on_npu):
    case = layer(name, dtype)
    assert steps_off(on_npu(case, soc, optimise), case) <= (1 if np.dtype(dtype).itemsize == 1 else 128)


@pytest.mark.parametrize("name", ["outer-sum", "conv-dead-channel", "scatter"])
@pytest.mark.parametrize("dtype", [U8, U16])
def test_a_fault_that_chips_with_fp16_share(name, dtype, on_npu):
    case = layer(name, dtype)
    assert steps_off(on_npu(case, "X Elite"), case) <= (1 if np.dtype(dtype).itemsize == 1 else 128)


@pytest.mark.parametrize(
    "row", [row for row in OPERATORS if "QLinear" in row.name or row.name == "ms.QGemm"], ids=lambda row: row.name
)
def test_operator(row, on_npu):
    case = row.case()
    assert steps_off(on_npu(case), case) <= 1


@pytest.mark.parametrize(("dtype", "steps"), [(U8, 1), (U16, 128)])
def test_a_bias_beyond_the_sums_of_a_dead_channel(dtype, steps, on_npu):
    """This is no row, because ONNX Runtime's optimiser quantises such a bias wrongly."""
    g = Layer("dead", dtype)
    case = g.finish(g.op("Conv", g.x(1, 8, 7, 7), g.dying(6, 8, 3, 3), g.normal(6, std=5)))
    assert steps_off(on_npu(case), case) <= steps


def convolutions(g, count):
    x = g.qdq(g.input("x", g.normal(1, 4, 8, 8)))
    for _ in range(count):
        x = g.qdq(g.conv(x, 4, 4))
    return x


def test_a_float_picture_is_the_output_of_a_chain(on_npu):
    g = Graph(1)
    case = g.case(convolutions(g, 3), tolerance=DEEP_BYTE)
    assert error(reference(case), [on_npu(case)]) <= case.tolerance


def test_a_float_volume_is_the_input_and_the_output(on_npu):
    g = Graph(1)
    x = g.qdq(g.input("x", g.normal(2, 3, 4, 5, 6)))
    case = g.case(g.qdq(g.op("Conv", x, g.weight(g.normal(2, 3, 2, 2, 2), axis=0))), tolerance=BYTE)
    assert error(reference(case), [on_npu(case)]) <= case.tolerance


@pytest.mark.parametrize("soc", [QCS6490, "X Elite"])
def test_a_signed_swish_is_dequantised(soc, on_npu):
    g = Layer("swish", I16)
    x = g.x(3, 34, 5, 5, low=-0.87, high=0.9)
    case = g.case(g.qdq(g.op("Mul", x, g.qdq(g.op("Sigmoid", x), I16)), I16), tolerance=HALF)
    assert error(reference(case), [on_npu(case, soc)]) <= case.tolerance


def test_quantising_alone_keeps_its_range(on_npu):
    g = Graph(1)
    case = g.case(g.qdq(g.op("Transpose", g.input("x", g.normal(4, 9))), span=(-0.5, 0.5)), tolerance=BYTE)
    assert error(reference(case), [on_npu(case)]) <= case.tolerance


@pytest.mark.parametrize("dtype", [U8, U16])
def test_levels_are_ranked_and_compared(dtype, on_npu):
    g = Layer("tests", dtype)
    x, y = g.x(2, 300), g.x(2, 300)
    tests = [
        g.op(kind, *operands)
        for kind in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal")
        for operands in ((x, 0.0), (x, 0.51), (0.53, x), (x, y))
    ]
    case = g.case(g.op("ArgMax", x, axis=0), g.op("Cast", x, to=9), g.op("Less", x, 9.0), *tests, tolerance=0)
    for got, want in zip(on_npu(case), reference(case)[0], strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("soc", "narrows"), [(QCS6490, True), (SM7750, False), (60, False)])
def test_a_second_operand_loses_its_bits_only_where_it_must(soc, narrows, on_npu, capfd):
    on_npu(layer("matmul-live", U16), soc)
    assert (NARROWING in capfd.readouterr().err) == narrows


def test_wide_weights_keep_their_bits(on_npu, capfd):
    on_npu(layer("conv-wide-weights", U16))
    assert NARROWING not in capfd.readouterr().err


def test_a_form_that_would_be_imprecise_is_refused():
    g = Layer("cancelling", U8)
    x = g.x(4, 30)
    case = g.finish(g.op("Sub", g.op("Add", g.op("Mul", x, 1e4), g.op("Sin", x)), g.op("Mul", x, 1e4)))
    with pytest.raises(Fail, match="no precise integer form"):
        open_session(case.model, "htp", {"soc_model": QCS6490})


def test_a_float_node_takes_no_layer_with_it_and_gets_fitting_advice(tmp_path, capfd):
    g = Graph(1)
    case = g.case(g.op("Sigmoid", convolutions(g, 3)), tolerance=DEEP_BYTE)
    report = tmp_path / "report.json"
    session = open_session(case.model, "htp", {"soc_model": QCS6490, "report_path": report}, strict=False)
    assert error(reference(case), [session.run(None, case.feeds[0])]) <= case.tolerance
    text = report.read_text()
    assert "2 stay with ONNX Runtime" in (log := capfd.readouterr().err)  # with its DequantizeLinear
    assert "no_integer_form" in text
    assert "quantise the model" not in (text + log).lower()
