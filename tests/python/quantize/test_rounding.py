"""Rounding with feedback, and the statistics that it rests on."""

import numpy as np
import onnx
import pytest
from float_models import F, FloatModel, closeness, db, quantized, weights
from onnxruntime_ep_hexbridge._quantize import statistics
from onnxruntime_ep_hexbridge._quantize.fidelity import _worse_db, energies
from onnxruntime_ep_hexbridge._quantize.graph import Node
from onnxruntime_ep_hexbridge._quantize.patches import as_matrices, from_matrices, rows_read
from support import noise, parse, reference


@pytest.mark.parametrize("seed", range(30))
def test_rows_times_matrices_are_the_convolution(seed):
    random = np.random.default_rng(seed)
    rank, groups = random.integers(1, 4), random.choice([1, 2, 4])
    attributes = {"group": int(groups), "strides": random.integers(1, 4, rank).tolist()}
    if seed % 3:
        attributes |= {
            "dilations": random.integers(1, 3, rank).tolist(),
            "pads": random.integers(0, 3, 2 * rank).tolist(),
        }
    else:
        attributes["auto_pad"] = ["SAME_UPPER", "SAME_LOWER", "VALID"][seed // 3 % 3]
    x, w = noise(2, 4, *random.integers(5, 9, rank)), noise(8, 4 // groups, *random.integers(1, 4, rank))
    model = parse(f"(float[{','.join(map(str, x.shape))}] x) => (y) {{ y = Conv(x, w) }}", w=w)
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*pair) for pair in attributes.items())
    layer = Node.of(model.graph.node[0], 0)
    got = np.einsum("rgi,gio->rgo", rows_read(layer, w, x, 10**6, random), as_matrices(layer, w))
    (expected,) = reference(model, {"x": x})
    np.testing.assert_allclose(got.reshape(-1, 8), np.moveaxis(expected, 1, -1).reshape(-1, 8), atol=1e-4)
    np.testing.assert_array_equal(from_matrices(layer, as_matrices(layer, w), w.shape), w)


def test_a_covariance_is_right_beside_a_large_mean_and_in_blocks():
    rows = noise(700, 2, 10) @ noise(10, 10) + F(3000)
    covariance = statistics.Covariance(10, widest=4)
    for part in np.array_split(rows, 100):
        covariance.add(part)
    assert np.concatenate([np.arange(10)[block] for block in covariance.blocks]).tolist() == list(range(10))
    for index, block in enumerate(covariance.blocks):
        expected = np.cov(rows[:, 1, block].astype(float).T, bias=True)
        np.testing.assert_allclose(covariance.matrices(index)[1], expected, atol=1e-3)


def nearest(model, axis):
    """The model with each weight of `w` on its nearest int8 level."""
    other = onnx.ModelProto.FromString(model.SerializeToString())
    w = onnx.numpy_helper.to_array(other.graph.initializer[0])
    step = np.abs(w).max(tuple(set(range(w.ndim)) - {axis}), keepdims=True) / 127
    other.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.rint(w / step) * step, "w"))
    return other


def smooth(random):
    """A picture whose neighbouring pixels are alike, with a mean of 0."""
    x = random.standard_normal((1, 32, 12, 12)).cumsum(2).cumsum(3)
    return {"x": F(np.concatenate([x, -x]) / 10)}


def alike(*shape):
    """Its channels, on axis 1, are mixtures of four sources."""
    mixture = noise(4, shape[1])

    def draw(random):
        x = random.standard_normal((shape[0], *shape[2:], 4), F) @ mixture
        return {"x": np.moveaxis(x, -1, 1) + random.normal(0, 0.02, shape).astype(F)}

    return draw


LAYERS = {
    "matrix": ("MatMul", weights(96, 16), 1, alike(64, 96)),
    "convolution": ("Conv", weights(16, 32, 3, 3), 0, smooth),
    "grouped": ("Conv<group=2>", weights(16, 32, 1, 1), 0, alike(1, 64, 8, 8)),
    "depthwise": ("Conv<group=32>", weights(32, 1, 3, 3), 0, smooth),
    "transposed": ("ConvTranspose<strides=[2,2]>", weights(64, 8, 2, 2), 1, alike(1, 64, 8, 8)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_feedback_beats_the_nearest_level(name):
    op, w, axis, draw = LAYERS[name]
    shape = ",".join(map(str, draw(np.random.default_rng(0))["x"].shape))
    model = parse(f"(float[{shape}] x) => (y) {{ y = {op}(x, w) }}", w=w)
    source = FloatModel(model, draw)
    result, unseen = quantized(model, source.feeds()).w8a16, source.feeds(4, seed=1)
    assert closeness(result, model, unseen) > closeness(nearest(model, axis), model, unseen) + 5


def test_a_layer_that_is_too_wide_for_one_covariance_still_gains(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_COVARIANCE_BYTES", 0)
    model = parse("(float[64,300] x) => (y) { y = MatMul(x, w) }", w=weights(300, 16))
    source = FloatModel(model, alike(64, 300))
    result, unseen = quantized(model, source.feeds()).w8a16, source.feeds(4, seed=1)
    assert closeness(result, model, unseen) > closeness(nearest(model, 1), model, unseen) + 5


@pytest.mark.parametrize("name", ["convolution", "depthwise", "grouped"])
def test_the_bias_takes_up_the_mean_error(name):
    op, w, axis, draw = LAYERS[name]
    shape = draw(np.random.default_rng(0))["x"].shape
    model = parse(f"(float[{','.join(map(str, shape))}] x) => (y) {{ y = {op}(x, w) }}", w=w)
    source = FloatModel(model, lambda random: {"x": random.standard_normal(shape, F) + 20})
    result, unseen = quantized(model, source.feeds()).w8a16, source.feeds(4, seed=1)
    assert closeness(result, model, unseen) > closeness(nearest(model, axis), model, unseen) + 15


def test_a_dead_channel_keeps_its_bias():
    w = weights(32, 8) * F([1e-12, 0, *[1] * 6])
    model = parse("(float[4,32] x) => (y) { y = Gemm(x, w, b) }", w=w, b=F([5, -3, *[0] * 6]))
    result = quantized(model, FloatModel(model, lambda random: {"x": random.standard_normal((4, 32), F)}).feeds())
    for proto in result.w8a8, result.w8a16:
        np.testing.assert_allclose(reference(proto, {"x": noise(4, 32)})[0][:, :2], [[5, -3]] * 4, atol=0.05)


def test_a_gamma_before_linear_layers_loses_nothing_in_8_bits():
    text = "(float[4,32] x) => (y, z) { n = LayerNormalization(x, gamma, beta) y = MatMul(n, w) z = MatMul(n, w) }"
    model = parse(text, gamma=F([-3, 40, *np.linspace(0.2, 1, 30)]), beta=noise(32), w=weights(32, 8))
    feeds = [{"x": noise(4, 32, seed=seed)} for seed in range(16)]
    result = quantized(model, feeds)
    assert closeness(result.prepared, model, feeds) > 100

    def stored(proto, part):
        return next(onnx.numpy_helper.to_array(t) for t in proto.graph.initializer if t.name == f"gamma_scaled{part}")

    levels, zero, scale = (stored(result.w8a16, part) for part in ("_quantized", "_zero_point", "_scale"))
    np.testing.assert_allclose((levels - F(zero)) * scale, stored(result.prepared, ""), rtol=1e-5)


def test_fidelity_is_not_flattered_by_an_offset_or_hurt_by_padding():
    logits, error = noise(2, 100), noise(2, 100, seed=1, scale=0.1)
    assert _worse_db(energies(logits + 50 + error, logits + 50, None)) == pytest.approx(20, abs=1)
    assert _worse_db(energies(logits + 1, logits, None)) == pytest.approx(db([[logits + 1]], [[logits]]), abs=0.01)
    states, tokens = noise(1, 6, 16), np.arange(6)[None] < 4
    assert _worse_db(energies(np.where(tokens[..., None], states, 9), states, tokens)) == np.inf
    assert _worse_db(energies(np.where(tokens[..., None], np.nan, states), states, tokens)) == -np.inf
    assert _worse_db(energies(np.arange(100) % 99, np.arange(100), None)) == pytest.approx(20)
