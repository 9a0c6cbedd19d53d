"""Small graphs that Qualcomm's compiler gets wrong as they are written, and their neighbours.

Each kind is a function that builds one result, and the arguments that it is tried with.
"""

from itertools import product

import numpy as np
from graphs import Graph
from onnx import helper

U8, I8, U16, I16, I32, I64 = np.uint8, np.int8, np.uint16, np.int16, np.int32, np.int64
KINDS = {}


class Probe(Graph):
    """A `dtype` of None stands for floats."""

    def given(self, values, dtype=None, span=(-4, 4)):
        """An input. A quantised one lies on its steps, so that half floats on the way cannot move it."""
        if dtype:
            step = (span[1] - span[0]) / 255
            values = (np.round(values / step) * step).astype(np.float32)
        return self.stored(self.input(f"x{len(self.inputs)}", np.asarray(values)), dtype, span)

    def x(self, *shape, dtype=None):
        return self.given(self.normal(*shape), dtype)

    def stored(self, y, dtype, span=(-4, 4)):
        return self.qdq(y, dtype, span) if dtype else y

    def layer(self, x, dtype, shape, span=(-6, 5), **attributes):
        kernel, bias = self.normal(*shape, std=np.prod(shape[1:]) ** -0.5), self.normal(shape[0])
        if dtype:
            kernel = self.weight(kernel, axis=0)
            bias = self.bias(bias, x, kernel)
        return self.stored(self.op("Conv", x, kernel, bias, **attributes), dtype, span)


def kind(arguments, tolerance=0.02):
    """`tolerance` is a share of the result's largest value."""

    def register(build):
        KINDS[build.__name__] = build, list(arguments), tolerance
        return build

    return register


@kind(product([U8, I8, U16], [(-1, 1), (-0.1, 1), (0, 1)]), 0.04)
def softmax_with_a_zero_point(g, dtype, span):
    return g.stored(g.op("Softmax", g.x(1, 2, 8, 8, dtype=dtype)), dtype, span)


@kind(product([U8, U16, I16], [0.1, 0.05, 0.001]))
def softmax_of_finely_stepped_scores(g, dtype, reach):
    scores = g.given(g.normal(1, 2, 4, 17, std=reach / 3), dtype, (-reach, reach))
    return g.stored(g.op("Softmax", scores), dtype, (0, 0.08))


@kind(product([U8, U16]))
def log_softmax_beyond_its_range(g, dtype):
    return g.stored(g.op("LogSoftmax", g.x(2, 8, 4, dtype=dtype)), dtype, (-1.5, 0.6))


@kind(product([U8, U16], [(-1, 1), (-12, 2)]))
def log_in_a_narrow_range(g, dtype, span):
    return g.stored(g.op("Log", g.given(np.linspace(0.4, 1.8, 24, dtype=np.float32), dtype, (0, 2))), dtype, span)


@kind(product([None, U8, I8, U16], [-0.3, 1.5]))
def elu(g, dtype, alpha):
    return g.stored(g.op("Elu", g.x(64, dtype=dtype), alpha=alpha), dtype)


@kind(product(["Div", "Mod"], [I32, I64], [2, 4, -4, 3, 1024, 2**30]), 0)
def integer_division(g, operator, dtype, divisor):
    values = np.array([-9, -8, -1, 0, 7, -1025, -(2**24) - 1, -(2**31) + 1, 2**31 - 1], dtype)
    return g.op(operator, g.given(values), np.array(divisor, dtype))


@kind(product([I32, I64], [I32, I64], [4, 5000]), 0)
def wide_integers_in_and_out(g, source, target, count):
    values = np.append(g.rng.integers(-(2**31), 2**31, count), [-(2**31), 2**31 - 1]).astype(source)
    rolled = g.op("Concat", *g.multi("Split", 2, g.given(values), [count - 1, 3])[::-1], axis=0)
    return g.op("Cast", g.op("Pad", rolled, [1, 3]), to=6 if target == I32 else 7)


@kind([("Pad", (2, 8, 8, 2), (1, 1, 2, 1)), ("Pad", (3, 1, 1), 2), ("Abs", (2, 8, 8, 1, 2), (2, 1, 1, 1, 1))], 0)
def join_of_computed_integers(g, operator, shape, how):
    """`how` is the axis of a Concat, or the repeats of a Tile."""
    x = g.given(g.rng.integers(-(2**28), 2**28, shape, I32))
    x = g.op("Pad", x, [1] * len(shape) + [2] * len(shape)) if operator == "Pad" else g.op(operator, x)
    return g.op("Concat", x, x, axis=how) if isinstance(how, int) else g.op("Tile", x, how)


@kind(product([0, 1, 3]), 0)
def every_other_integer(g, axis):
    return g.op("Slice", g.given(g.rng.integers(-(2**28), 2**28, (2, 8, 8, 2), I32)), [0], [99], [axis], [2])


@kind(product(["add", "mul"]), 0)
def scatter_that_combines_integers(g, reduction):
    x, updates = g.given(I32([77065361, -3, 102529751, 5])), g.given(I32([3, 1, -7]))
    return g.op("ScatterND", x, g.given(I64([[0], [-2], [0]])), updates, reduction=reduction)


@kind(product([I32, np.float32]), 0.001)
def clips_whose_bounds_cross(g, dtype):
    x = g.given(np.arange(-90, 9, 7).astype(dtype))
    return g.op("Add", g.op("Clip", g.op("Clip", x, dtype(-79), dtype(-58)), dtype(-2), dtype(0)), x)


@kind(product([(8, 6), (4, 8, 6, 5)], [0, 1]), 0)
def padding_after_a_slice_of_integers(g, shape, axis):
    part = g.op("Slice", g.given(g.rng.integers(1, 99, shape, I32)), [1], [99], [axis])
    return g.op("Pad", part, [1, 2], I32(5), [axis])


@kind(product([0.0, 1.0, 4.0, 5.0, 18.0, 2.5, 0.3, [0.0, 4, 1, 2, 3, 0]], [False, True]), 0.005)
def power_of_zero(g, exponent, is_input):
    whole = np.all(np.mod(exponent, 1) == 0)
    base = g.given(np.float32([0, -0.0, 0.5, -1 if whole else 1, 1.25, -0.0]))
    return g.op("Pow", base, g.given(np.broadcast_to(np.float32(exponent), 6).copy()) if is_input else exponent)


@kind([([1e-3, 0.1, 1], 50.0), ([1e-3, 0.5, 1], [20.0, 1000, 3]), (2.0, [-200.0, -30, 1]), (0.0, [0.0, 1, 0.5])], 0.005)
def vanishing_power(g, base, exponent):
    return g.op("Pow", *(g.given(np.float32(v)) if isinstance(v, list) else v for v in (base, exponent)))


@kind(product(["Max", "Add"]), 0.005)
def log_above_a_floor_that_half_floats_lack(g, operator):
    logs = g.op("Log", g.op(operator, g.given(np.float32([0, 1e-5, 1e-3, 1])), 1e-10))
    return g.op("Max", logs, -16.0)


@kind(product([(1, 40, 64), (3, 8), (1, 32, 2, 2), (9, 8, 64), (2, 16, 8), (1, 16, 9, 64)]), 0.01)
def rms_norm_and_a_bias(g, shape):
    x = g.x(*shape)
    root = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Mul", x, x), [-1]), 1e-5))
    return g.op("Add", g.op("Mul", g.op("Div", x, root), g.normal(shape[-1])), g.normal(shape[-1]))


@kind([((1, 16, 4, 8), (16, 1, 1)), ((1, 4, 4, 16), (16,)), ((4, 16), (16,))], 0.005)
def scaling_after_a_bias(g, shape, bias):
    return g.op("Mul", g.op("Add", g.x(*shape), g.normal(*bias)), -0.4)


@kind(product([(8, 5, 1), (16, 7, 1), (17, 7, 1), (40, 5, 3), (128, 11, 5)], [1, 2], [1, 2, 8]), 0.005)
def padded_row(g, sizes, batch, groups):
    length, size, dilation = sizes
    how = {"dilations": [dilation], "pads": [size // 2 * dilation] * 2, "group": groups}
    return g.layer(g.x(batch, 8, length), None, (8, 8 // groups, size), **how)


@kind(product([None, U8], [1, 4], [1, 5], [(3, 1), (3, 3)], [1, 2]), 0.04)
def image_of_one_column(g, dtype, inputs, outputs, window, dilation):
    how = {"dilations": [dilation] * 2, "pads": [size // 2 * dilation for size in window] * 2}
    return g.layer(g.x(1, inputs, 16, 1, dtype=dtype), dtype, (outputs, inputs, *window), (-3, 3), **how)


@kind(product([None, U8], ["Conv", "MaxPool"], [(1, 2, 3, 0), (0, 1, 0, 0)]), 0.03)
def padding_before_a_padded_layer(g, dtype, operator, pads):
    x = g.layer(g.x(1, 4, 12, 10, dtype=dtype), dtype, (4, 4, 1, 1))
    x = g.stored(g.op("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]], 2.0), dtype, (-6, 5))
    how = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    return g.layer(x, dtype, (8, 4, 3, 3), **how) if operator == "Conv" else g.stored(g.op(operator, x, **how), dtype)


@kind(product([U8, U16]), 0.03)
def mean_over_padding(g, dtype):
    x = g.op("Pad", g.op("Transpose", g.x(5, 1, 6, 6, dtype=dtype), perm=[3, 0, 1, 2]), [0, 0, 0, 1] * 2)
    return g.stored(g.op("ReduceMean", g.stored(x, dtype), [3]), dtype, (-1, 1))


@kind(
    [
        *product([None], [(1, 1)], [(3, 3), (1, 2), (2, 1)]),
        (None, (9, 9), (2, 2)),
        (None, (3, 3), (4, 4)),
        *product([U8, I8], [(1, 1), (2, 2), (1, 2), (8, 8), (1, 11), (13, 1)], [(2, 2)]),
        *product([I16, U16], [(1, 1)], [(1, 1), (2, 2)]),
    ]
)
def depthwise(g, dtype, window, strides):
    return g.layer(g.x(1, 36, 15, 14, dtype=dtype), dtype, (36, 1, *window), group=36, strides=strides)


@kind(
    [
        *product(["AveragePool"], [(13, 12), (20, 8)], [(1, 5), (5, 1), (6, 6)], [1], [0]),
        *product(["AveragePool"], [(20, 33)], [(1, 9), (9, 9), (5, 17)], [2, 9], [0]),
        *product(["AveragePool"], [(8, 17), (1, 3), (8, 1), (2, 2)], [(3, 3)], [1], [1]),
        ("AveragePool", (40, 40), (35, 35), 1, 0),
        *product(["MaxPool"], [(19, 18)], [(7, 7), (8, 8)], [2], [0]),
    ],
    0.005,
)
def float_pool(g, operator, image, window, stride, padding):
    return g.op(operator, g.x(1, 36, *image), kernel_shape=window, strides=[stride] * 2, pads=[padding] * 4)


@kind(product([U8, U16], [(1, 3), (8, 1), (8, 17)], [0, 1]), 0.04)
def quantized_pool_of_a_thin_image(g, dtype, image, counts_padding):
    how = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": counts_padding}
    return g.stored(g.op("AveragePool", g.given(g.normal(1, 3, *image, mean=1), dtype), **how), dtype)


@kind(product(["ReduceMean", "ReduceSum"], [((1, 1, 200, 200), [2, 3]), ((1, 70000), [1]), ((40009, 1), [0])]))
def many_16_bit_terms(g, operator, sizes):
    shape, axes = sizes
    total = g.op(operator, g.given(g.normal(*shape, std=0.01, mean=0.9), U16, (-1, 1)), axes)
    return g.stored(total, U16, (0, 1 if operator == "ReduceMean" else np.prod(shape)))


@kind(product([U8, U16], ["ReduceMax", "ReduceMin", "ReduceMean"], [((16, 1), [1]), ((1, 1, 48, 35), [1, 3])]), 0.03)
def reduction_along_an_axis_of_one(g, dtype, operator, sizes):
    shape, axes = sizes
    return g.qdq(g.op(operator, g.x(*shape, dtype=dtype), axes), dtype)


@kind(product([(2, 6), (6, 6)]), 0.005)
def stride_beyond_a_padded_filter(g, image):
    return g.layer(g.x(1, 3, *image), None, (2, 3, 3, 3), strides=[4, 4], pads=[2] * 4)


@kind(product([None, U8], [(2, 3, [1] * 4), (3, 3, [1] * 4), (3, 2, [1, 0, 0, 0])]), 0.04)
def padded_filter_as_large_as_its_image(g, dtype, sizes):
    side, stride, pads = sizes
    x = g.x(1, 2, side, side, dtype=dtype)
    return g.layer(x, dtype, (8, 2, side, side), (-3, 3), strides=[stride] * 2, pads=pads)


@kind([(-(10**8),), (10**8,)], 0.001)
def large_integer_as_a_half_float(g, number):
    return g.op("Clip", g.op("Cast", g.given(I32([[number]])), to=10), np.float16(-6e4), np.float16(6e4))


@kind(product([(2, 1, 70, 1), (1, 2, 1, 1, 1)]), 0.005)
def product_along_an_axis_of_one(g, shape):
    return g.op("MatMul", g.op("Mul", g.x(*shape), -0.3), g.normal(1, 64))


@kind(product(["add", "mul"]), 0)
def scatter_that_wraps_int8(g, reduction):
    y = g.op("ScatterND", g.given(I8([100, -7])), [[0], [1]], g.given(I8([90, 60])), reduction=reduction)
    return g.op("Cast", y, to=6)


@kind(product([(8, 1), (1, 8, 1)]), 0.005)
def second_bias_that_enlarges(g, shape):
    return g.op("Add", g.op("Reshape", g.op("Add", g.x(*shape), g.normal(8, 1)), [1, 8, 1]), g.normal(5))


@kind(product([None, U8, U16], [3, 8]))
def square_row_transposed_and_flattened(g, dtype, side):
    y = g.op("Transpose", g.x(1, side, 1, side, dtype=dtype), perm=(0, 2, 3, 1))
    return g.stored(g.op("Reshape", y, [1, -1]), dtype)


@kind(product([U8, I8], [33, 271], [140, 200, 540]))
def long_gather_from_odd_rows(g, dtype, width, count):
    return g.stored(g.op("Gather", g.x(1, 3, width, dtype=dtype), np.arange(count) * width // count, axis=2), dtype)


@kind(product([1, 3]), 0.005)
def product_of_single_rows_at_rank_5(g, rows):
    x = g.x(1, rows, 1, 1, 3)
    return g.op("MatMul", g.op("Concat", x, x, x, axis=1), g.normal(3, 65))


@kind(product([None, U8]))
def step_through_padding(g, dtype):
    y = g.op("Reshape", g.op("Transpose", g.x(28, 3, 1, 3, dtype=dtype), perm=[0, 2, 3, 1]), [2, 2, 63])
    y = g.stored(g.op("Pad", g.stored(y, dtype), [0, 0, 0, 0, 2, 0]), dtype)
    return g.stored(g.op("Slice", y, [0], [3], [1], [2]), dtype)


@kind(product([I32, I64], [(2, 2, 5, 3, 2), (4, 30)], [(4, 1, 5, 3, 2), (8, 15)]), 0)
def large_integers_only_reshaped(g, dtype, source, target):
    return g.op("Reshape", g.given((np.arange(120) * 1000003 + 1).astype(dtype).reshape(source)), list(target))


@kind([(U16,)])
def large_16_bit_windows(g, dtype):
    x = g.given(g.normal(1, 1, 200, 400, std=0.1, mean=3.5), dtype)
    return g.stored(g.op("AveragePool", x, kernel_shape=[200, 200], strides=[200, 200]), dtype)


@kind(product([U8, U16], [((1, 4, 17, 8), 2), ((1, 4, 17, 16), 2), ((3, 9, 32), 1), ((9, 16), 0)], [(32,), (4, 10)]))
def gather_of_short_runs(g, dtype, sizes, picks):
    shape, axis = sizes
    return g.stored(g.op("Gather", g.x(*shape, dtype=dtype), g.rng.integers(0, shape[axis], picks), axis=axis), dtype)


@kind(product([None, U8], [(3, 24, 12, 7), (9, 5, 2), (12, 1)], [1, 2]))
def gather_nd_of_a_computed_tensor(g, dtype, shape, depth):
    x = g.stored(g.op("Abs", g.x(*shape, dtype=dtype)), dtype)
    return g.stored(g.op("GatherND", x, np.stack([g.rng.integers(-n, n, 9) for n in shape[:depth]], -1)), dtype)


@kind(product([U8, U16], [U8, U16, I16]))
def concat_of_two_types(g, part, whole):
    return g.stored(g.op("Concat", g.x(1, 4, 5, 6, dtype=part), g.x(1, 2, 5, 6, dtype=whole), axis=1), whole)


@kind(product([U8, U16]))
def range_between_floats(g, dtype):
    joined = g.op("Concat", g.normal(8, 1, 1, 3, std=2), g.x(8, 1, 1, 3), axis=3)
    return g.op("Transpose", g.stored(joined, dtype, (-1, 1)), perm=[3, 1, 2, 0])


@kind(product([U8, U16], ["Add", "Mul", "Conv", "Identity"], ["Identity", "Concat", "Relu"]), 0.05)
def range_that_stands_for_a_clip(g, dtype, writer, reader):
    x = g.x(1, 8, 4, 4, dtype=dtype)
    if writer == "Conv":
        y = g.layer(x, dtype, (8, 8, 1, 1), (0, 1))
    else:
        y = g.stored(g.op(writer, x, *[g.x(1, 8, 4, 4, dtype=dtype)] * (writer != "Identity")), dtype, (0, 1))
    return g.stored(g.op(reader, y, x, axis=1) if reader == "Concat" else g.op(reader, y), dtype)


@kind(product(["Add", "Mul"], [(16, 32), (16, 1), (32,)], ["Identity", "Add", "Concat"]))
def sigmoid_after_a_repeated_row(g, op, row, between):
    y = g.op(op, g.x(2, 16, 32), g.x(*row))
    if between == "Add":
        y = g.op("Add", y, g.x(32))
    return g.op("Sigmoid", g.op("Concat", y, y, axis=2) if between == "Concat" else y)


@kind([[(2, 32)], [(64, 32)], [(3, 1, 32)], [(1, 32, 8, 8)]], 0.002)
def tanh_after_a_layer(g, shape):
    return g.op("Tanh", g.conv(g.x(*shape), 32, 8) if len(shape) == 4 else g.linear(g.x(*shape), 32, 32))


@kind(product([U16, I16], [False, True]))
def wide_tanh_after_a_product(g, dtype, is_scaled):
    y = g.stored(g.op("MatMul", g.x(16, 64, dtype=dtype), g.weight(g.normal(64, 64, std=0.1))), dtype, (-5, 5))
    if is_scaled:
        y = g.stored(g.op("Mul", y, g.weight(g.normal(64, std=0.3), dtype)), dtype, (-5, 5))
    return g.stored(g.op("Tanh", y), dtype, (-1, 1))


@kind(product([U16, I16], ["Mul", "MatMul"]))
def product_after_a_wide_tanh(g, dtype, op):
    y = g.stored(g.op("Tanh", g.x(1, 16, 64, dtype=dtype)), dtype, (-1, 1 - 2**-15))
    other = g.x(1, 16, 64, dtype=dtype) if op == "Mul" else g.weight(g.normal(64, 16, std=0.1))
    return g.stored(g.op(op, y, other), dtype, (-5, 5))


@kind(product([U8, I8]), 0.03)
def quantised_gelu_of_a_wide_tensor(g, dtype):
    y = g.stored(g.op("Erf", g.x(1, 64, 64, dtype=dtype)), dtype, (-1, 1))
    y = g.stored(g.op("Add", y, np.float32(1)), dtype, (0, 2))
    y = g.stored(g.op("Mul", y, g.x(1, 64, 64, dtype=dtype)), dtype, (-0.36, 7.2))
    return g.stored(g.op("Mul", y, np.float32(0.5)), dtype, (-0.18, 3.6))


@kind(product([U16, I16]), 0.005)
def softplus_after_a_layer(g, dtype):
    return g.stored(g.op("Softplus", g.layer(g.x(1, 8, 12, 23, dtype=dtype), dtype, (8, 8, 1, 1))), dtype, (0, 5))


@kind(product([U16, I16], [(1,), (17, 1, 1)]))
def swish_of_a_scaled_float(g, dtype, factors):
    x = g.stored(g.op("Mul", g.x(1, 17, 4, 3), np.abs(g.normal(*factors)) + 0.5), dtype, (-8, 8))
    return g.stored(g.op("Mul", g.stored(g.op("Sigmoid", x), dtype, (0, 1)), x), dtype, (-0.3, 8))


@kind(product([(1, 2, 64, 2), (2, 4, 32)], [2, 4]))
def product_between_images_of_one_height(g, image, rows):
    y = g.op("MatMul", g.op("Reshape", g.x(*image), [rows, -1]), g.normal(256 // rows, 32, std=0.1))
    return g.op("Relu", g.op("Reshape", y, [1, 2, -1, 32]))


@kind(product([None, U8], ["Add", "Max"]))
def arithmetic_on_two_tiles(g, dtype, op):
    y = g.stored(g.op("Tile", g.x(1, 17, 4, 6, dtype=dtype), [1, 3, 2, 3]), dtype, (-2, 8))
    return g.stored(g.op(op, y, y), dtype, (-2, 8))


@kind(product(["Identity", "Reciprocal"], [(5, 1), (1,)]))
def factor_for_each_image(g, op, shape):
    y = g.op("Mul", g.x(2, 1, 5, 1), g.op(op, g.given(np.float32([0.6, 1.5]).reshape(2, 1, 1, 1))))
    return g.op("Add", g.op("Mul", g.normal(*shape), y), g.normal(2, 1, 5, 1))


@kind(product([U8, U16]))
def attention_scores_of_one_channel(g, dtype):
    query = g.stored(g.op("Transpose", g.x(2, 1, 4, 1, dtype=dtype), perm=[0, 2, 1, 3]), dtype)
    keys = g.stored(g.op("Transpose", g.x(1, 2, 4, 1, dtype=dtype), perm=[0, 2, 3, 1]), dtype)
    return g.stored(g.op("MatMul", query, keys), dtype, (-2, 3))


@kind(product(["Add", "Mul"], [12, 15], ["Softmax", "LayerNormalization"]))
def last_rows_of_the_last_sequence(g, op, start, tail):
    first, second = (g.op("Slice", g.x(3, 16, 33), [2, start], [3, 16], [0, 1]) for _ in range(2))
    return g.op(tail, g.op(op, first, second), *[g.normal(33)] * (tail != "Softmax"))


@kind(product([U8, U16], [1, 7]))
def largest_values_at_another_scale(g, dtype, length):
    x, largest = g.x(length, dtype=dtype), f"largest{len(g.nodes)}"
    g.nodes.append(helper.make_node("TopK", [x, g.constant([1])], [largest, f"{largest}_places"]))
    return g.stored(largest, dtype, (-5, 9))


@kind([()])
def columns_of_a_volume(g):
    filters = g.normal(65, 32, 4, 4, 4, std=0.02)
    y = g.op("Conv", g.x(1, 32, 5, 10, 8), filters, dilations=[1, 3, 1], pads=[0, 0, 3, 3, 0, 2], strides=[2, 2, 2])
    return g.op("Gather", y, [1, 2], axis=4)


@kind([()])
def product_between_images_of_one_batch(g):
    y = g.op("MatMul", g.op("Reshape", g.op("Abs", g.x(3, 1, 17, 1)), [3, 17]), g.normal(17, 8, std=0.3))
    return g.op("Relu", g.op("Reshape", y, [3, 1, 1, 8]))


@kind([(U16,)])
def projected_scores_of_one_channel(g, dtype):
    query = g.op("MatMul", g.x(3, 3, 64, dtype=dtype), g.weight(g.normal(64, 1, std=0.1)))
    query = g.stored(g.op("Reshape", query, [3, 1, 3, 1]), dtype, (0, 0.5))
    keys = g.stored(g.op("Reshape", g.x(3, 3, 1, dtype=dtype), [3, 1, 1, 3]), dtype)
    return g.stored(g.op("MatMul", query, keys), dtype)


@kind(product(["Identity", "Tanh"], ["ArgMax", "ArgMin"]), 0)
def two_classes_from_a_transposed_convolution(g, activation, op):
    scores = g.op("ConvTranspose", g.x(2, 6, 4, 5), g.normal(6, 2, 3, 2, std=0.3))
    return g.op(op, g.op(activation, scores), axis=1)


@kind([()])
def gather_from_a_spelled_out_gelu(g):
    x, f = g.x(2, 8, 2, 5), np.float32
    inner = g.op("Mul", g.op("Add", g.op("Mul", f(0.044715), g.op("Pow", x, f(3))), x), f(0.7978846))
    y = g.op("Mul", f(0.5), g.op("Mul", x, g.op("Add", f(1), g.op("Tanh", inner))))
    return g.op("Slice", y, [2], [-9], [2], [-2])


# The kinds from here on are those that run on one of the NPU's own operators, or in a spelling of their own, for speed.


SAMPLINGS = [(None, "linear"), *product([U8, U16], ["linear", "nearest"])]


@kind((*form, *rest) for form in SAMPLINGS for rest in product(["zeros", "border", "reflection"], [0, 1]))
def grid_sample(g, dtype, mode, padding, corners):
    # No point lies near the middle between two pixels, where rounding could pick the other.
    sizes, places = np.array([9, 5]), g.rng.integers(-3, 12, (2, 3, 7, 2)) + g.rng.uniform(-0.3, 0.3, (2, 3, 7, 2))
    grid = 2 * places / (sizes - 1) - 1 if corners else (2 * places + 1) / sizes - 1
    operands = g.x(2, 3, 5, 9, dtype=dtype), g.given(grid.astype(np.float32), dtype, (-2.6, 4.8))
    return g.stored(g.op("GridSample", *operands, mode=mode, padding_mode=padding, align_corners=corners), dtype)


@kind(product([None, U8, U16], [(1, 3, 5, 7), (2, 40, 9, 4)], [1, 5, 9]))
def local_response_norm(g, dtype, shape, size):
    return g.stored(g.op("LRN", g.x(*shape, dtype=dtype), size=size, alpha=0.3, beta=0.6, bias=1.5), dtype)


@kind(product([1e-2, 3000]))
def local_response_norm_of_extreme_values(g, size):
    return g.op("LRN", g.given(g.normal(1, 33, 4, 6, std=size)), size=5)


@kind(product([(3, 70), (2, 9, 5, 6)], [1, -1], [1e-3, 3000]), 0.005)
def length_of_one(g, shape, axis, size):
    values = g.normal(*shape, std=size)
    values[1] = 0
    return g.op("LpNormalization", g.given(values), axis=axis)


@kind(product([None, U8, U16], [1, 2], [(3, 1, 1, 1), (2, 2, 1, 0), (3, 1, 2, 2), (1, 1, 1, 1)]))
def convolution_of_a_volume(g, dtype, batch, form):
    size, stride, dilation, padding = form
    window = {"strides": [stride] * 3, "dilations": [dilation, 1, 1], "pads": [padding, 1, 0, padding, 0, 1]}
    return g.layer(g.x(batch, 5, 6, 7, 9, dtype=dtype), dtype, (4, 5, size, 3, 2), **window)


@kind(product([None, U8, U16], [1, 2], [(10, 5, 0), (16, 8, 7), (3, 2, 1)]))
def strided_convolution_of_a_waveform(g, dtype, channels, form):
    size, stride, padding = form
    return g.layer(g.x(1, channels, 403, dtype=dtype), dtype, (8, channels, size), strides=[stride], pads=[padding] * 2)


@kind(product([U8, U16], [(1, 5, 6, 7), (2, 40, 1, 9), (1, 3, 9, 1)], [False, True]))
def batch_norm_after_a_layer(g, dtype, shape, has_relu):
    channels = shape[1]
    x = g.layer(g.x(*shape, dtype=dtype), dtype, (channels, channels, 1, 1))
    moments = g.normal(channels), np.abs(g.normal(channels)) + np.float32(0.5)
    y = g.op("BatchNormalization", x, g.normal(channels), g.normal(channels), *moments)
    return g.stored(g.op("Relu", y), dtype, (0, 4)) if has_relu else g.stored(y, dtype)


@kind(product([None, U16, I16], [(1, 64), (3, 5)]), 5e-4)
def lookup_in_a_large_table(g, dtype, shape):
    table = g.normal(1 << 14, 64) * np.exp2(g.rng.integers(-6, 1, (1 << 14, 1))).astype(np.float32)
    indices = g.given(g.rng.integers(-(1 << 14), 1 << 14, shape))
    return g.op("Gather", g.weight(table, dtype) if dtype else table, indices)


@kind(product([U8, I8, U16], ["ArgMax", "ArgMin"], [1, 2]), 0)
def first_of_equal_levels(g, dtype, op, axis):
    return g.op(op, g.given(np.round(g.normal(2, 21, 70)), dtype), axis=axis)
