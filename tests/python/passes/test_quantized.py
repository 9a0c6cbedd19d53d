"""Quantised layers and operators, each within one step of the standard's result."""

import re

import numpy as np
import pytest
from graphs import BACKENDS, Graph, reference, run
from quantized_rows import I8, I16, LAYERS, OPERATORS, PRODUCTS, U8, U16, layer
from support import TOLERANCE, assert_close, profile_rows

BOTH_WAYS = pytest.mark.parametrize("optimise", [False, True], ids=["as-written", "optimised"])


def steps_apart(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return np.abs(got.astype(np.int64) - want).max()


def allowed_steps(backend, dtype):
    """HTP's 16-bit kernels are good to 9 bits at worst."""
    return 128 if backend == "htp" and np.dtype(dtype).itemsize == 2 else 1


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", [U8, U16, *(pytest.param(dtype, marks=pytest.mark.slow) for dtype in (I8, I16))])
@pytest.mark.parametrize("backend", BACKENDS)
@BOTH_WAYS
def test_layer(backend, dtype, name, optimise):
    case = layer(name, dtype)
    result = run(case, backend, optimise=optimise)[0][0]
    assert steps_apart(result, reference(case)[0][0]) <= allowed_steps(backend, dtype)


@pytest.mark.parametrize("name", ["conv", "matmul", "add", "softmax"])
@pytest.mark.parametrize(("dtype", "result"), [(U8, U16), (U16, U8), (I8, U8), (U8, I8), (I16, U16)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_mixed_precision(backend, dtype, result, name):
    case = layer(name, dtype, result)
    assert steps_apart(run(case, backend)[0][0], reference(case)[0][0]) <= allowed_steps(backend, result)


def assert_within_a_step_on_htp(g, result, options=None):
    """Of the stored values behind `result`, which HTP would dequantise in half floats."""
    (stored,) = (node.input[0] for node in g.nodes if node.output[0] == result)
    case = g.case(stored, tolerance=0)
    assert steps_apart(run(case, "htp", options=options or {})[0][0], reference(case)[0][0]) <= 1


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_sliced_and_reshaped_part_is_requantised_for_a_concat(dtype):
    g = Graph(1)
    x = g.qdq(g.op("Tanh", g.qdq(g.input("x", g.normal(1, 1, 104, 6)), dtype, (-2, 2))), dtype, (-2, 2))
    part = g.op("Reshape", g.op("Slice", x, [0], [98], [2]), [2, 7, 7, 6])
    joined = g.op("Concat", part, g.qdq(g.input("y", g.normal(2, 1, 7, 6)), dtype, (-4, 8)), axis=1)
    assert_within_a_step_on_htp(g, g.qdq(joined, dtype, (-4, 8)), {"disable_rewrites": "all"})


@pytest.mark.parametrize("span", [(-0.7, 1), (-0.5, 1.3), (-3, 3)])
@pytest.mark.parametrize("dtype", [U8, U16, I8])
def test_a_clip_after_arithmetic_keeps_its_bounds(dtype, span):
    g = Graph(1)
    x, y = (g.qdq(g.input(name, g.normal(1, 4, 8, 8)), dtype, (-4, 4)) for name in "xy")
    result = g.qdq(g.op("Clip", g.qdq(g.op("Sub", x, y), dtype), -0.5, 1.0), dtype, span)
    clipped = run(g.case(result, tolerance=0), "htp")[0][0]
    assert [clipped.min(), clipped.max()] == pytest.approx([-0.5, 1], abs=0.02)


@pytest.mark.parametrize("dtype", [U8, U16])
def test_a_clip_at_the_ends_of_its_range_survives_a_wider_range(dtype):
    g = Graph(1)
    x, y = (g.qdq(g.input(name, g.normal(1, 4, 8, 8)), dtype) for name in "xy")
    clipped = g.qdq(g.op("Clip", g.qdq(g.op("Add", x, y), dtype), 0.0, 1.0), dtype, (0, 1))
    result = run(g.case(g.qdq(clipped, dtype, (-4, 4)), tolerance=0), "htp")[0][0]
    assert [result.min(), result.max()] == pytest.approx([0, 1], abs=0.04)


@pytest.mark.parametrize(("shape", "pads"), [((2, 7, 10, 8), (3, 2, 2, 0)), ((1, 9, 13, 3), (2, 3, 1, 0))])
@pytest.mark.parametrize("dtype", [U8, U16])
def test_edge_padding_fills_its_corners(dtype, shape, pads):
    g = Graph(1)
    x = g.qdq(g.input("x", g.normal(*shape)), dtype)
    assert_within_a_step_on_htp(g, g.qdq_like(g.op("Pad", x, [0, *pads[:2], 0, 0, *pads[2:], 0], mode="edge"), x))


@pytest.mark.parametrize("width", [80, 1000])
@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_flat_softmax_keeps_its_fine_steps(dtype, width):
    g = Graph(1)
    x = g.qdq(g.input("x", g.normal(1, 2, 8, width, std=0.1)), dtype)
    assert_within_a_step_on_htp(g, g.qdq(g.op("Softmax", x), dtype))


@pytest.mark.parametrize("dtype", [I8, I16])
def test_a_signed_input_of_rank_five(dtype):
    g = Graph(1)
    stored = g.input("x", g.rng.integers(-100, 100, (2, 2, 2, 4, 4)).astype(dtype))
    x = g.op("DequantizeLinear", stored, np.float32(0.03), np.array(19, dtype))
    assert_within_a_step_on_htp(g, g.qdq(g.op("Neg", x), U8))


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("dtype", [U8, I8])
def test_an_integer_kernel_runs_on_the_cpu(dtype, name, tmp_path):
    profile = tmp_path / "profile.csv"
    run(layer(name, dtype), "cpu", options={"profiling_level": "detailed", "profiling_file_path": profile})
    labels = [row["Event Identifier"] for row in profile_rows(profile)]
    assert any(re.search("int8_(conv|depthwise|matmul)", label) for label in labels), labels


@pytest.mark.parametrize(("name", "warns"), [("erf", True), ("leaky-relu", False), ("layer-norm", False)])
def test_half_floats_between_wide_integers_are_reported(name, warns, capfd):
    run(layer(name, U16), "htp")
    assert ("11 bits of precision" in capfd.readouterr().err) == warns


@pytest.mark.parametrize("row", OPERATORS, ids=lambda row: row.name)
@pytest.mark.parametrize("backend", BACKENDS)
@BOTH_WAYS
def test_operator(backend, row, optimise):
    case = row.case()
    for got, want in zip(run(case, backend, optimise=optimise)[0], reference(case)[0], strict=True):
        if want.dtype.kind in "iu" and want.itemsize <= 2:
            assert steps_apart(got, want) <= 1
        else:
            assert_close([got], [want], TOLERANCE[backend])
