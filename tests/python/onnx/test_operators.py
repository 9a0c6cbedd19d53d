"""Operators and forms that the standard's node tests miss."""

import numpy as np
import pytest
from graphs import BACKENDS, Graph, is_refusal, reference, run, with_symbolic_shapes
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from operator_rows import ANGLES, REGIONS, ROWS, Live, i32, ints, row, w, x
from support import TOLERANCE, assert_close, open_session

INF, NAN = np.inf, np.nan


def by_name(row):
    return row.name


@pytest.mark.parametrize("optimise", [False, True], ids=["as-written", "optimised"])
@pytest.mark.parametrize("row", ROWS, ids=by_name)
@pytest.mark.parametrize("backend", [*BACKENDS, "gpu"])
def test_node(backend, row, optimise):
    case = row.case()
    assert_close(run(case, backend, optimise=optimise)[0], reference(case)[0], TOLERANCE[backend])


@pytest.mark.parametrize("row", ROWS, ids=by_name)
def test_a_session_with_symbolic_shapes_runs_if_it_opens(row):
    """Few of these fit the sizes that stand in for unknown ones while the nodes are placed."""
    case = row.case()
    session = open_session(with_symbolic_shapes(case.model), "cpu", strict=False)
    assert_close(session.run(None, case.feeds[0]), reference(case)[0], TOLERANCE["cpu"])


# fmt: off
NOT_FINITE = [
    row("Clip below", Live([INF, -INF, NAN, 2], np.float32), 0.0),
    row("Clip above", Live([INF, -INF, NAN, 2], np.float32), "", Live(1, np.float32)),
    row("Clip unbounded", Live([INF, -INF, NAN, 2], np.float32)),
    row("Clip by infinity", Live([INF, -INF, 2], np.float32), 0.0, INF),
    row("Clip by attributes", Live([INF, -INF, 2], np.float32), min=1.0, opset=9),
    row("Clip half floats", Live([INF, -INF, 2], np.float16), np.float16(0)),
    row("Clip by the largest numbers", Live([INF, -INF, 2], np.float32), *np.float32([-1, 1]) * np.finfo("f").max),
    *(row(name, Live([INF, -INF, NAN, 1e30, -1e30, 0, 1, -1], np.float32)) for name in (
        "Acosh", "Asinh", "Atanh", "Acos", "Atan", "Cosh", "Sinh", "Tanh", "Sigmoid", "Softplus", "Erf", "Exp", "Elu",
        "Selu", "LeakyRelu", "HardSigmoid", "Relu", "Reciprocal", "Round")),
    row("Celu", Live([INF, -INF, 1e38, -1e38, 0, -1], np.float32), alpha=0.01),
    row("ReduceL2", Live([[INF, 1], [-INF, INF], [0, 0]], np.float32), [1]),
    row("ReduceLogSumExp", Live([[-INF, 1], [-INF, -INF], [1e38, 1e38]], np.float32), [1]),
    row("Det", Live([[[1, NAN], [2, 3]], [[1, 4], [2, 3]]], np.float32)),
    row("LpPool", Live([[[NAN, 1, 2, 3, INF]]], np.float32), kernel_shape=[2]),
    row("Mod", Live([5, -5, INF], np.float32), Live([INF, INF, 2], np.float32), fmod=1),
]
HALF_FLOATS = [
    row("BatchNormalization", ints(994, 1007, 2, 3, 8, dtype=np.float16),
        *np.float16([[0.7, 1.3, 1.9], [0.1, -0.4, 0.3], [1000] * 3, [9] * 3])),
    row("Pow integer exponent", Live([-1, -1], np.float16), Live([2049, 3])),
    row("Pow constant exponent", Live([-1, 1], np.float16), np.int64(2049)),
    row("Gemm", x(4, 64, scale=120, dtype=np.float16), w(64, 4, scale=120, dtype=np.float16), alpha=0.1),
]
LARGE_INTEGERS = [
    row("ReduceL2", Live([[2**30 + 1, 0], [3 * 9999991, 4 * 9999991]]), [1]),
    row("Pow", Live([(2**25 + 1) ** 2, 49, 10]), Live([0.5, 0.5, 3], np.float32)),
    row("Shrink", Live([-4099, 1, 4099], np.int32), lambd=1.5, bias=2.0),
]
# With five heads, or other sizes that must agree, so that no stand-in size fits them.
FIVE_HEADS = x(1, 2, 80), x(1, 2, 80), x(1, 2, 80), x(1, 5, 3, 16), x(1, 5, 3, 16), i32(4), np.int32(5)
LEFT_OUT = [
    row("ms.GroupQueryAttention", *FIVE_HEADS, outputs=3, num_heads=5, kv_num_heads=5, local_window_size=0),
    row("ms.RotaryEmbedding", x(2, 3, 80), ints(0, 16, 2, 3), *ANGLES, scale=2.0),
    row("ms.FusedGemm", x(3, 5), w(5, 4), w(4), activation="ParametricSoftplus", activation_alpha=0.5,
        activation_beta=2.0),
    row("ms.MatMulNBits", x(2, 32), ints(0, 256, 4, 2, 8, dtype=np.uint8, live=False), w(8), "", np.int32([0, 1] * 16),
        K=32, N=4, bits=4, block_size=16),
    row("RoiAlign adaptive", x(2, 3, 9, 10), *REGIONS),
    row("RoiAlign max", x(2, 3, 9, 10), *REGIONS, mode="max"),
    row("DFT long", x(1, 4096, 1), np.int64(4096)),
    row("STFT long", x(1, 4100, 1), np.int64(7), "", np.int64(4096)),
]
# fmt: on


@pytest.mark.parametrize("row", NOT_FINITE, ids=by_name)
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_infinities_and_nan(backend, row):
    case = row.case()
    np.testing.assert_allclose(run(case, backend)[0], reference(case)[0], rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("row", HALF_FLOATS, ids=by_name)
@pytest.mark.parametrize("backend", [*BACKENDS, "gpu"])
def test_half_floats(backend, row):
    case = row.case()
    assert_close(run(case, backend)[0], reference(case)[0], 5e-3)


@pytest.mark.parametrize("row", LARGE_INTEGERS, ids=by_name)
@pytest.mark.parametrize("backend", [*BACKENDS, "gpu"])
def test_integers_defined_through_real_numbers_are_exact(backend, row):
    """The NPU and the GPU leave these to ONNX Runtime."""
    case = row.case()
    assert_close(run(case, backend, strict=backend == "cpu")[0], reference(case)[0], 0)


@pytest.mark.parametrize("row", LEFT_OUT, ids=by_name)
def test_a_form_is_refused_when_the_session_opens_whatever_its_shapes(row):
    with pytest.raises(Fail) as failure:
        open_session(with_symbolic_shapes(row.case().model), "cpu")
    assert is_refusal(failure.value)


@pytest.mark.parametrize(("start", "step"), [(2**53, 1), (2**62 + 1, -2), (-(2**63), 3)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_range_of_large_integers(backend, start, step):
    g = Graph(0)
    values = g.input("x", np.arange(3), np.arange(5), shape=["length"])
    steps = g.op("Range", start, g.op("Add", g.op("Mul", g.op("Size", values), step), start), step)
    case = g.case(g.op("Add", g.op("Sub", steps, start), values), tolerance=0)
    for got, want in zip(run(case, backend), reference(case), strict=True):
        assert_close(got, want, 0)


@pytest.mark.parametrize("reader", ["Gather", "GatherElements", "RotaryEmbedding", "GroupQueryAttention"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_short_table_of_positions_with_a_symbolic_length(backend, reader):
    g = Graph(0)
    tokens = g.input("x", g.normal(1, 5, 16), g.normal(1, 3, 16), shape=[1, "length", 16])
    length = g.op("Gather", g.op("Shape", tokens), 1)
    places, tables = g.op("Range", 0, length, 1), g.normal(2, 32, 8)
    if reader == "Gather":
        y = g.op("Add", tokens, g.op("Gather", g.normal(32, 16), places))
    elif reader == "GatherElements":
        y = g.op("Add", tokens, g.op("GatherElements", g.normal(32, 1), g.op("Unsqueeze", places, [1])))
    elif reader == "RotaryEmbedding":
        y = g.op("ms.RotaryEmbedding", tokens, g.op("Unsqueeze", places, [0]), *tables)
    else:
        total = g.op("Cast", length, to=6)
        operands = *[tokens] * 3, "", "", g.op("Sub", total, np.int32([1])), total, *tables
        y = g.multi("ms.GroupQueryAttention", 3, *operands, num_heads=1, kv_num_heads=1, do_rotary=1)[0]
    case = g.case(y, tolerance=0)
    for got, want in zip(run(case, backend), reference(case), strict=True):
        assert_close(got, want, TOLERANCE[backend])
