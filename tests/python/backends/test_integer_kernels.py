"""Dynamically quantised and block-quantised models reach the CPU backend's integer kernels."""

import numpy as np
import pytest
from support import noise, parse, run_whole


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
