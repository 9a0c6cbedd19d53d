"""Graphs on which users report that NPU execution fails, crashes or is wrong. One session serves every feed."""

from collections.abc import Callable

import numpy as np
import onnx
import pytest
from graphs import BACKENDS, BYTE, DEEP_BYTE, HALF, Case, Graph, error, reference, run

CASES: dict[str, Callable[[], Case]] = {}


def register(build: Callable[[], Case]) -> Callable[[], Case]:
    """Adds a case under its function's name."""
    CASES[build.__name__] = build
    return build


# Operators that are accepted before the change to channels-last layout and refused after it.


@register
def nearest_resize_rounding_up_between_convs() -> Case:
    """A nearest Resize by 1.5 whose ties round up, between two quantised convolutions."""
    g = Graph(1)
    x = g.qdq(g.conv(g.qdq(g.input("x", g.normal(1, 4, 8, 8))), 4, 8))
    resized = g.op("Resize", x, "", [1.0, 1.0, 1.5, 1.5], mode="nearest", nearest_mode="round_prefer_ceil")
    return g.case(g.qdq(g.conv(g.qdq_like(resized, x), 8, 4)), tolerance=DEEP_BYTE)


@register
def float_batch_norm_between_quantized_convs() -> Case:
    """A BatchNormalization and Relu that the quantiser left in float, in an 8-bit network."""
    g = Graph(2)
    x = g.qdq(g.conv(g.qdq(g.input("x", g.normal(1, 4, 10, 10))), 4, 8))
    gain, shift, mean = g.normal(8, std=0.2, mean=1), g.normal(8, std=0.5), g.normal(8, std=0.5)
    x = g.op("BatchNormalization", x, gain, shift, mean, g.rng.uniform(0.5, 2, 8))
    return g.case(g.qdq(g.conv(g.qdq(g.op("Relu", x)), 8, 4)), tolerance=DEEP_BYTE)


@register
def quantized_linear_resize() -> Case:
    """One bilinear Resize by 2 on 16-bit activations, as the first and last operator."""
    g = Graph(3)
    x = g.qdq(g.input("x", g.normal(1, 3, 9, 12)), np.uint16)
    return g.case(g.qdq_like(g.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"), x), tolerance=HALF)


# Types, ranks and operators that the backend refuses as written.


@register
def signed_int16_conv_leaky_relu_slice_add() -> Case:
    """A residual block whose activations and weights are all signed 16-bit integers."""
    g = Graph(4)
    x = g.qdq(g.input("x", g.normal(1, 8, 10, 10)), np.int16)
    y = g.qdq(g.op("Conv", x, g.weight(g.normal(16, 8, 3, 3, std=0.12), np.int16), pads=[1] * 4), np.int16)
    y = g.qdq(g.op("LeakyRelu", y, alpha=0.2), np.int16)
    y = g.qdq_like(g.op("Slice", y, [4], [12], [1]), y)
    return g.case(g.qdq(g.op("Add", x, y), np.int16), tolerance=HALF)


@register
def quantized_embedding_with_int64_shape_arithmetic() -> Case:
    """An 8-bit embedding lookup split into heads by Shape, Gather, Unsqueeze and Concat, at two lengths."""
    g = Graph(5)
    ids = g.input("ids", *(g.rng.integers(0, 100, (1, length)) for length in (12, 7)), shape=["batch", "length"])
    table = g.weight(g.normal(100, 32), np.uint8)
    x = g.qdq(g.linear(g.qdq_like(g.op("Gather", table, ids), table), 32, 32))
    batch, length = (g.op("Unsqueeze", g.op("Gather", g.op("Shape", x), axis), [0]) for axis in (0, 1))
    heads = g.qdq_like(g.op("Reshape", x, g.op("Concat", batch, length, [4], [8], axis=0)), x)
    return g.case(g.qdq_like(g.op("Transpose", heads, perm=[0, 2, 1, 3]), x), tolerance=BYTE)


@register
def dynamically_quantized_convs() -> Case:
    """Two DynamicQuantizeLinear and ConvInteger layers, fed at two very different magnitudes."""
    g = Graph(6)
    x = g.input("x", g.normal(1, 8, 10, 10), g.normal(1, 8, 10, 10, std=30))
    for _ in range(2):
        stored, scale, zero = g.multi("DynamicQuantizeLinear", 3, x)
        kernel = g.rng.integers(0, 256, (8, 8, 3, 3), np.uint8)
        total = g.op("ConvInteger", stored, kernel, zero, np.uint8(128), pads=[1] * 4)
        x = g.op("Mul", g.op("Cast", total, to=onnx.TensorProto.FLOAT), g.op("Mul", scale, 0.002))
        x = g.op("Relu", g.op("Add", x, g.normal(1, 8, 1, 1, std=0.1)))
    return g.case(x, tolerance=DEEP_BYTE)


@register
def window_partition_at_rank_6() -> Case:
    """Two images are cut into windows through rank 6, projected, and put back together."""
    g = Graph(7)
    x = g.op("Reshape", g.input("x", g.normal(2, 8, 12, 16)), [2, 2, 4, 3, 4, 16])
    x = g.linear(g.op("Reshape", g.op("Transpose", x, perm=[0, 1, 3, 2, 4, 5]), [12, 16, 16]), 16, 16)
    x = g.op("Reshape", g.op("Softmax", x, axis=1), [2, 2, 3, 4, 4, 16])
    return g.case(g.op("Reshape", g.op("Transpose", x, perm=[0, 1, 3, 2, 4, 5]), [2, 8, 12, 16]), tolerance=2 * HALF)


@register
def instance_norm_on_large_feature_map() -> Case:
    """InstanceNormalization over 256 x 256 pixels, whose count and sums are too large for fp16."""
    g = Graph(8)
    x = g.input("x", g.normal(1, 4, 256, 256, std=2, mean=1))
    return g.case(g.op("InstanceNormalization", x, g.normal(4, std=0.2, mean=1), g.normal(4)), tolerance=HALF)


@register
def quantized_linear_on_merged_token_axes() -> Case:
    """Tokens of shape [4, 257, 384] are merged to [1, 1028, 384] and projected with 8-bit weights."""
    g = Graph(9)
    x = g.qdq(g.input("x", g.normal(4, 257, 384)), np.uint16)
    x = g.qdq(g.linear(g.qdq_like(g.op("Reshape", x, [1, 1028, 384]), x), 384, 32), np.uint16)
    return g.case(g.qdq(g.op("Add", x, g.weight(g.normal(32), np.uint16)), np.uint16), tolerance=HALF)


@register
def matmul_of_fp16_by_uint8() -> Case:
    """A mixed-precision MatMul: one activation is fp16 and the other arrives as uint8."""
    g = Graph(10)
    left = g.input("left", g.normal(1, 2, 12, 32).astype(np.float16))
    right = g.input("right", g.rng.integers(0, 256, (1, 2, 32, 12), np.uint8))
    right = g.op("DequantizeLinear", right, np.float16(0.02), np.uint8(120))
    return g.case(g.op("MatMul", left, right), tolerance=HALF)


@register
def attention_with_nan_guard_and_lone_erf() -> Case:
    """Softmax guarded by IsNaN and Where, then a gated activation whose Erf is not in a plain Gelu."""
    g = Graph(11)
    x = g.input("x", g.normal(1, 12, 32))
    scores = g.op("Softmax", g.op("MatMul", g.op("Mul", x, 0.05), g.op("Transpose", x, perm=[0, 2, 1])))
    x = g.op("MatMul", g.op("Where", g.op("IsNaN", scores), 0.0, scores), x)
    value, gate = g.multi("Split", 2, g.linear(x, 32, 64), axis=-1, num_outputs=2)
    curve = g.op("Add", g.op("Erf", g.op("Div", value, 2**0.5)), 1.0)
    return g.case(g.op("Mul", g.op("Mul", value, gate), g.op("Mul", curve, 0.5)), tolerance=2 * HALF)


@register
def int4_gated_mlp_with_float_activations() -> Case:
    """The feed-forward block of an ordinary 4-bit language model export."""
    g = Graph(12)
    x = g.input("x", g.normal(1, 4, 64))
    gate = g.linear_int4(x, 64, 128)
    hidden = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), g.linear_int4(x, 64, 128))
    return g.case(g.linear_int4(hidden, 128, 64), tolerance=2 * HALF)


# Mistakes in matching and rewriting the graph.


@register
def gathers_sharing_one_negative_index() -> Case:
    """One constant -1 picks the last row of three tensors of different lengths."""
    g = Graph(13)
    last = g.constant(-1)
    rows = [g.op("Gather", g.input(f"x{length}", g.normal(length, 1, 48)), last, axis=0) for length in (16, 8, 4)]
    return g.case(g.op("Concat", *rows, axis=0), tolerance=HALF)


@register
def gemm_after_reshape_from_rank_5() -> Case:
    """A Gemm whose input is flattened from rank 5, which FullyConnected does not take."""
    g = Graph(14)
    x = g.op("Reshape", g.input("x", g.normal(2, 3, 2, 4, 16)), [48, 16])
    return g.case(g.op("Gemm", x, g.normal(16, 24, std=0.25), g.normal(24)), tolerance=HALF)


@register
def one_input_quantized_three_ways() -> Case:
    """A graph input feeds three QuantizeLinear nodes, each with an encoding of its own."""
    g = Graph(15)
    x = g.input("x", g.normal(1, 4, 8, 8))
    branches = [g.qdq(g.conv(g.qdq(x, span=span), 4, 4)) for span in ((-4, 4), (-1, 1), (0, 3))]
    return g.case(*branches, tolerance=BYTE)


@register
def float_pad_feeding_quantize() -> Case:
    """A Pad with a QuantizeLinear after it and no DequantizeLinear before it."""
    g = Graph(16)
    x = g.op("Pad", g.input("x", g.normal(1, 3, 8, 8)), [0, 0, 1, 2, 0, 0, 2, 1])
    return g.case(g.qdq(g.conv(g.qdq(x), 3, 4)), tolerance=BYTE)


# Graphs that run and give wrong numbers.


@register
def dilated_conv_transpose() -> Case:
    """A 3 x 3 ConvTranspose with dilation 2."""
    g = Graph(17)
    x = g.input("x", g.normal(1, 2, 7, 7))
    return g.case(g.op("ConvTranspose", x, g.normal(2, 2, 3, 3), g.normal(2), dilations=[2, 2]), tolerance=HALF)


@register
def batch_norm_with_per_channel_parameters() -> Case:
    """An 8-bit BatchNormalization whose gains span three decades, so that one scale cannot hold them."""
    g = Graph(18)
    x = g.qdq(g.input("x", g.normal(1, 8, 6, 6)))
    gains = np.geomspace(0.01, 10, 8, dtype=np.float32)
    gain = g.weight(gains, axis=0)
    shift = g.bias(g.normal(8, std=0.5), x, gain)
    y = g.op("BatchNormalization", x, gain, shift, g.normal(8, std=0.3), gains**2 * g.rng.uniform(0.5, 2, 8))
    return g.case(g.qdq(y), tolerance=BYTE)


@register
def l2_normalisation_of_large_activations() -> Case:
    """ReduceL2, Add and Div on values that fit fp16 while the sum of their squares does not."""
    g = Graph(19)
    x = g.input("x", g.normal(1, 6, 64, std=100))
    return g.case(g.op("Div", x, g.op("Add", g.op("ReduceL2", x, [-1]), 1e-6)), tolerance=HALF)


@register
def matmul_of_two_asymmetric_uint16_activations() -> Case:
    """The second operand is calibrated far wider than it runs, so narrowing it to 8 bits ruins the product."""
    g = Graph(20)
    left = g.qdq(g.input("left", g.normal(1, 12, 32, mean=0.5)), np.uint16)
    right = g.qdq(g.input("right", g.normal(1, 32, 12)), np.uint16, span=(-20, 100))
    return g.case(g.qdq(g.op("MatMul", left, right), np.uint16), tolerance=HALF)


@register
def cubic_resize_whose_scale_is_not_the_size_ratio() -> Case:
    """A cubic Resize by 0.8 from 4 x 4 to 3 x 3: the sampling grid follows 0.8, not 0.75."""
    g = Graph(21)
    x = g.input("x", g.normal(1, 2, 4, 4))
    return g.case(g.op("Resize", x, "", [1.0, 1.0, 0.8, 0.8], mode="cubic"), tolerance=HALF)


@register
def relu_after_conv_with_positive_zero_point() -> Case:
    """The encoding after the Relu can hold negative numbers, so the Relu cannot be dropped."""
    g = Graph(22)
    x = g.conv(g.qdq(g.input("x", g.normal(1, 4, 8, 8))), 4, 8)
    return g.case(g.qdq(g.op("Relu", x), span=(-2, 4)), tolerance=BYTE)


# Shapes that are known only at run time.


@register
def super_resolution_with_symbolic_height_and_width() -> Case:
    """Two convolutions and a pixel shuffle, on images of three sizes and then the first size again."""
    g = Graph(23)
    images = [g.normal(1, 3, height, width) for height, width in ((8, 8), (13, 10), (6, 17), (8, 8))]
    x = g.op("Relu", g.conv(g.input("x", *images, shape=[1, 3, "height", "width"]), 3, 8))
    return g.case(g.op("DepthToSpace", g.conv(x, 8, 12), blocksize=2, mode="CRD"), tolerance=HALF)


@register
def classifier_with_symbolic_batch() -> Case:
    """A convolution, pooling and a linear layer, on batches of 1, 3 and 2."""
    g = Graph(24)
    x = g.input("x", *(g.normal(batch, 3, 8, 8) for batch in (1, 3, 2)), shape=["batch", 3, 8, 8])
    x = g.op("Flatten", g.op("GlobalAveragePool", g.op("Relu", g.conv(x, 3, 16))))
    return g.case(g.op("Gemm", x, g.normal(10, 16, std=0.25), g.normal(10, std=0.1), transB=1), tolerance=HALF)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("optimise", [False, True], ids=["as-written", "optimised"])
def test_runs_whole_and_right(backend, name, optimise):
    case = CASES[name]()
    assert error(reference(case), run(case, backend, optimise=optimise)) <= case.tolerance
