"""Dynamically quantised and block-quantised models reach the CPU backend's integer kernels."""

import numpy as np
import pytest
from support import assert_close, noise, open_session, parse, reference, run_whole


def kernels_of(model, feed):
    return {row["Event Identifier"].rpartition(":")[2] for row in run_whole(model, "cpu", feed)}


def stored(*shape):
    # Unsigned, because ONNX Runtime's own sums can saturate with signed weights.
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


QUANTISE = "q, scale, zero = DynamicQuantizeLinear(x)"
RESCALE = "real = Cast<to=1>(sums) both = Mul(scale, w_scale) y = Mul(real, both)"


@pytest.mark.parametrize(
    "body",
    [
        f"{QUANTISE} sums = MatMulInteger(q, w, zero, w_zero) {RESCALE}",
        f"{QUANTISE} y = com.microsoft.MatMulIntegerToFloat(q, w, scale, w_scale, zero, w_zero)",
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, w_scale, w_zero)",
    ],
)
def test_dynamic_product(body):
    weights = {"w": stored(40, 24), "w_scale": np.abs(noise(24)), "w_zero": stored(24)}
    model = parse(f"(float[2,5,40] x) => (float[2,5,24] y) {{ {body} }}", **weights)
    assert "int8_matmul" in kernels_of(model, {"x": noise(2, 5, 40)})


@pytest.mark.parametrize(("groups", "kernel"), [(1, "int8_conv"), (8, "int8_depthwise")])
def test_dynamic_convolution(groups, kernel):
    body = f"{QUANTISE} sums = ConvInteger<pads=[1,1,1,1], group={groups}>(q, w, zero, w_zero) {RESCALE}"
    weights = {"w": stored(8, 8 // groups, 3, 3), "w_scale": np.float32(0.01), "w_zero": np.uint8(99)}
    model = parse(f"(float[1,8,6,6] x) => (float[1,8,6,6] y) {{ {body} }}", **weights)
    assert kernel in kernels_of(model, {"x": noise(1, 8, 6, 6)})


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("bits", [4, 8])
def test_blocks_stay_packed(bits, rows):
    body = f"y = com.microsoft.MatMulNBits<K=64, N=40, bits={bits}, block_size=32>(x, w, scales)"
    model = parse(
        f"(float[{rows},64] x) => (float[{rows},40] y) {{ {body} }}", w=stored(40, 2, 4 * bits), scales=noise(40, 2)
    )
    assert f"int{bits}_block_matmul" in kernels_of(model, {"x": noise(rows, 64)})


def leveled_blocks(level, bits=4, block=32):
    attributes = f"K=256, N=40, bits={bits}, block_size={block}, accuracy_level={level}"
    return parse(
        f"(float[9,256] x) => (float[9,40] y) {{ y = com.microsoft.MatMulNBits<{attributes}>(x, w, scales) }}",
        w=stored(40, 256 // block, block * bits // 8),
        scales=noise(40, 256 // block, scale=0.1),
    )


@pytest.mark.parametrize("block", [16, 32, 128])
@pytest.mark.parametrize("bits", [4, 8])
def test_accuracy_level_4_rounds_each_block_of_activations(bits, block):
    blocks = np.tanh(noise(9, 256 // block, block, scale=2))  # No block stands out, so none keeps its remainders.
    steps = np.abs(blocks).max(-1, keepdims=True) / 127
    rounded = (np.round(blocks / steps) * steps).reshape(9, 256)
    actual = open_session(leveled_blocks(4, bits, block), "cpu").run(None, {"x": blocks.reshape(9, 256)})
    assert_close(actual, reference(leveled_blocks(0, bits, block), {"x": rounded}), 1e-5)


@pytest.mark.parametrize(("level", "options"), [(0, {}), (1, {}), (3, {}), (4, {"npu_rewrites": "1"})])
def test_activations_stay_exact_otherwise(level, options):
    feed = {"x": noise(9, 256)}
    actual = open_session(leveled_blocks(level), "cpu", options).run(None, feed)
    assert_close(actual, reference(leveled_blocks(0), feed), 1e-5)
