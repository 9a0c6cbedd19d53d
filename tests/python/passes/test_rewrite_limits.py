"""A rewrite may change rounding, but it drops no clamp and takes no weight out of the range of half floats."""

import numpy as np
import pytest
from graphs import error, reference, run
from htp_fault_rows import I8, U8, U16, Probe

TARGETS = {"cpu": ("cpu", {}), "npu-on-cpu": ("cpu", {"npu_rewrites": "1"}), "htp": ("htp", {})}


def assert_right(g, y, target, tolerance):
    """Each channel is judged by its own size."""
    backend, options = TARGETS[target]
    case = g.case(y, tolerance=tolerance)
    (want,), (got,) = reference(case)[0], run(case, backend, options=options)[0]
    channels = [np.moveaxis(array, 1 if array.ndim == 4 else -1, 0) for array in (want, got)]
    assert error([channels[0]], [channels[1]]) <= tolerance


@pytest.mark.parametrize("dtype", [U8, I8, U16])
@pytest.mark.parametrize("target", TARGETS)
def test_padding_keeps_a_value_outside_its_operands_range(target, dtype):
    g = Probe(1)
    x = g.given(np.abs(g.normal(4, 3)), dtype, (0, 2))
    assert_right(g, g.qdq(g.op("Pad", x, [1, 0, 1, 0], -1.0), dtype, (-2, 2)), target, 0.03)


@pytest.mark.parametrize("dtype", [U8, U16])
@pytest.mark.parametrize("target", TARGETS)
def test_a_layer_saturates_before_its_bias(target, dtype):
    g = Probe(1)
    y = g.qdq(g.linear(g.x(1, 40, 16, dtype=dtype), 16, 8), dtype, (-0.7, 0.9))
    assert_right(g, g.qdq(g.op("Add", y, g.weight(g.normal(8, std=0.5), dtype)), dtype, (-3, 3)), target, 0.05)


@pytest.mark.parametrize("target", TARGETS)
def test_a_group_norm_saturates_before_its_gain(target):
    g = Probe(1)
    x = g.x(1, 8, 6, 6, dtype=U16)
    rows = g.qdq_like(g.op("Reshape", x, [1, 2, -1]), x)
    ones = g.weight(np.ones(2, np.float32), U8)
    normal = g.op("InstanceNormalization", rows, ones, g.bias(np.zeros(2, np.float32), rows, ones))
    normal = g.qdq(normal, U16, (-1, 0.8))
    y = g.qdq_like(g.op("Reshape", normal, [1, 8, 6, 6]), normal)
    gain = g.weight(g.normal(8, 1, 1, mean=1, std=0.1), U16)
    assert_right(g, g.qdq(g.op("Mul", y, gain), U16), target, 0.02)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_centred_keys_saturate_where_they_did(target, has_bias):
    g = Probe(1)
    keys = g.linear(g.x(1, 16, 16, dtype=U16), 16, 8)
    if has_bias:
        keys = g.op("Add", g.qdq(keys, U16), g.weight(g.normal(8, std=0.2), U16))
    scores = g.op("MatMul", g.x(1, 12, 16, dtype=U16), g.qdq(keys, U16, (-0.3, 3)))
    assert_right(g, g.qdq(scores, U16, (-16, 16)), target, 0.02)


@pytest.mark.parametrize(
    ("x", "weights", "factor"),
    [(1000, 0.01, 2.0**-15), (1000, 2e-6 * 32, 1 / 32), (1000, 0.01, [1, 1e-4] * 4), (1e-3, 100, 1000.0)],
)
def test_a_factor_leaves_weights_in_range(x, weights, factor):
    g = Probe(1)
    y = g.op("MatMul", g.given(g.normal(16, 64, std=x)), g.normal(64, 8, std=weights))
    assert_right(g, g.op("Mul", y, factor), "htp", 0.004)


def test_a_mask_does_not_become_a_bias():
    g = Probe(1)
    scores = g.op("Add", g.linear(g.x(16, 8), 8, 4), [0, -1e30, 0, 0])
    assert_right(g, g.op("Softmax", scores), "htp", 0.01)


@pytest.mark.parametrize(("x", "weights"), [(1e4, 2e-4), (1e-4, 300)])
def test_merged_layers_leave_weights_in_range(x, weights):
    g = Probe(1)
    y = g.op("Conv", g.given(g.normal(1, 4, 4, 4, std=x)), g.normal(16, 4, 1, 1, std=weights))
    assert_right(g, g.op("Conv", y, g.normal(4, 16, 1, 1, std=weights)), "htp", 0.005)


@pytest.mark.parametrize(("reach", "scale"), [(2, 10.0), (256, 1e-9)])
def test_scaled_integer_weights_stay_in_range(reach, scale):
    g = Probe(1)
    sums = g.op("MatMulInteger", g.given(g.rng.integers(0, reach, (8, 32), U8)), g.rng.integers(0, 64, (32, 4), I8))
    assert_right(g, g.op("Mul", g.op("Cast", sums, to=1), scale), "htp", 0.005)


def test_the_absolute_value_of_the_lowest_int8_wraps():
    g = Probe(1)
    assert_right(g, g.op("Cast", g.op("Abs", g.given(I8([[-128, -3, 5]]))), to=6), "htp", 0)
