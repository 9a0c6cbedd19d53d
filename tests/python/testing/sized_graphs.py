"""Graphs whose batch, height and width are all open, made of blocks that mix along them.

A block takes `x`, of [batch, 4, height, width], to `y` of the same kind. It may change the height and the width.
"""

import re

import numpy as np
from support import noise, parse

_SIZES = "s = Shape(x) b = Gather(s, [0]) h = Gather(s, [2]) w = Gather(s, [3]) "
_TOKENS = "flat = Reshape(x, [0,4,-1]) t = Transpose<perm=[0,2,1]>(flat) "
_IMAGE = " back = Transpose<perm=[0,2,1]>(u) whole = Shape(x) y = Reshape(back, whole)"
_STEPS = "m = ReduceMean<keepdims=0>(x, [2]) t = Transpose<perm=[2,0,1]>(m) "
_SCORES = "k = Transpose<perm=[0,1,3,2]>(x) p = MatMul(k, x) scores = Mul(p, 0.1) "
_ATTEND = " a = Softmax(biased) y = MatMul(x, a)"
_RANGE = "s = Shape(x) w = Gather(s, 3) r = Range(0, w, 1) "

QUANTIZED_RANGE = 16

# Numbers and lists in the text become constants, and so does `@2x3`: noise of that shape.
BLOCKS = {
    "conv": "y = Conv<pads=[1,1,1,1]>(x, @4x4x3x3, @4)",
    "conv_valid": "y = Conv(x, @4x4x2x3, @4)",
    "conv_strided": "y = Conv<pads=[1,2,1,2], strides=[2,2], dilations=[1,2]>(x, @4x4x3x3, @4)",
    "conv_same": 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2], group=4>(x, @4x1x3x3, @4)',
    "conv_1d": "f = Reshape(x, [0,4,-1]) c = Conv<pads=[2,2]>(f, @4x4x5, @4) s = Shape(x) y = Reshape(c, s)",
    "conv_3d": "v = Unsqueeze(x, [4]) c = Conv<pads=[1,1,0,1,1,0]>(v, @4x4x3x3x1, @4) y = Squeeze(c, [4])",
    "conv_transposed": "y = ConvTranspose<strides=[1,2], pads=[1,1,1,1], output_padding=[0,1]>(x, @4x4x3x4, @4)",
    "max_pool": "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "max_pool_ceil": "y = MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(x)",
    "max_pool_same": 'y = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">(x)',
    "max_pool_of_relu": "r = Relu(x) y = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(r)",
    "average_pool": "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "average_pool_same": 'y = AveragePool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)',
    "average_pool_ceil": "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, "
    "count_include_pad=1>(x)",
    "excite": "g = GlobalAveragePool(x) c = Conv(g, @4x4x1x1, @4) a = Sigmoid(c) y = Mul(x, a)",
    "global_max": "g = GlobalMaxPool(x) y = Sub(x, g)",
    "instance_norm": "y = InstanceNormalization(x, @4, @4)",
    "group_norm": "y = GroupNormalization<num_groups=2>(x, @4, @4)",
    "torch_group_norm": "g = Reshape(x, [0,2,-1]) n = InstanceNormalization(g, @2, @2) s = Shape(x) y = Reshape(n, s)",
    "spelled_norm": "m = ReduceMean(x, [3]) c = Sub(x, m) q = Pow(c, 2.0) v = ReduceMean(q, [3]) e = Add(v, 0.01) "
    "r = Sqrt(e) y = Div(c, r)",
    "layer_norm": _TOKENS + "u = LayerNormalization<epsilon=0.01>(t, @4, @4)" + _IMAGE,
    "layer_norm_of_width": "s = Shape<start=3>(x) g = ConstantOfShape<value=float[1]{1}>(s) "
    "y = LayerNormalization<epsilon=0.01>(x, g)",
    "l2_norm": "y = LpNormalization<axis=2>(x)",
    "sum": "t = ReduceSum(x, [0,3]) q = Mul(t, 0.05) y = Add(x, q)",
    "minimum": "t = ReduceMin(x, [2,3]) y = Add(x, t)",
    "product": "a = Tanh(x) c = Mul(a, 0.1) d = Add(c, 1.0) t = ReduceProd(d, [2]) y = Mul(x, t)",
    "log_sum_exp": "t = ReduceLogSumExp(x, [3]) y = Sub(x, t)",
    "cumulative": "c = CumSum(x, 3) d = CumSum<reverse=1>(x, 2) e = Add(c, d) y = Mul(e, 0.2)",
    "top_k": "v, i = TopK<axis=2>(x, [2]) m = ReduceMean(v, [2]) y = Add(x, m)",
    "softmax": "a = Softmax<axis=2>(x) y = Mul(a, 5.0)",
    "log_softmax": "y = LogSoftmax(x)",
    "attention": _SCORES + "biased = Identity(scores)" + _ATTEND,
    "causal_attention": _SCORES + _RANGE + "c = Unsqueeze(r, [1]) seen = LessOrEqual(r, c) "
    "bias = Where(seen, 0.0, -inf) biased = Add(scores, bias)" + _ATTEND,
    "selected_attention": _SCORES + _RANGE + "c = Unsqueeze(r, [1]) seen = GreaterOrEqual(r, c) "
    "biased = Where(seen, scores, -inf)" + _ATTEND,
    "gemm": _TOKENS + "rows = Reshape(t, [-1,4]) g = Gemm(rows, @4x4, @4) s = Shape(t) u = Reshape(g, s)" + _IMAGE,
    "gram": "f = Reshape(x, [0,4,-1]) t = Transpose<perm=[0,2,1]>(f) g = MatMul(f, t) q = Mul(g, 0.002) "
    "m = MatMul(q, f) s = Shape(x) y = Reshape(m, s)",
    "nearest": "y = Resize(x, , [1.0,1.0,1.0,2.0])",
    "bilinear": 'y = Resize<mode="linear">(x, , [1.0,1.0,2.0,1.0])',
    "fractional": 'y = Resize<mode="linear">(x, , [1.0,1.0,0.75,1.25])',
    "to_size": "p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) s = Shape(x) "
    'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(p, , , s)',
    "cubic": 'y = Resize<mode="cubic">(x, , [1.0,1.0,1.0,1.5])',
    "concat": "n = Neg(x) y = Concat<axis=3>(x, n)",
    "concat_in_front": "m = ReduceMean(x, [2]) y = Concat<axis=2>(m, x)",
    "slice": "y = Slice(x, [1,0], [-1,1000], [2,3], [1,2])",
    "slice_of_end": "t = Slice(x, [-2], [1000], [3]) m = ReduceSum(t, [3]) y = Add(x, m)",
    "reverse": "y = Slice(x, [-1], [-1000], [2], [-1])",
    "roll": "a = Slice(x, [2], [1000], [3]) c = Slice(x, [0], [2], [3]) y = Concat<axis=3>(a, c)",
    "pad": "y = Pad(x, [0,0,1,0,0,0,2,1], 0.5)",
    "pad_reflect": 'y = Pad<mode="reflect">(x, [0,0,1,2,0,0,1,2])',
    "pad_edge": 'y = Pad<mode="edge">(x, [0,0,0,1,0,0,2,0])',
    "pad_to_multiple": _SIZES + "n = Neg(w) more = Mod(n, [4]) p = Concat<axis=0>([0,0,0,0,0,0,0], more) q = Pad(x, p) "
    "d = Concat<axis=0>([0,4,0,-1], [4]) e = Reshape(q, d) y = ReduceMax<keepdims=0>(e, [4])",
    "swap_sizes": _SIZES + "d = Concat<axis=0>(b, [4], w, h) y = Reshape(x, d)",
    "transpose": "y = Transpose<perm=[0,1,3,2]>(x)",
    "tile": "y = Tile(x, [1,1,2,1])",
    "expand": "m = ReduceMax(x, [3]) s = Shape(x) e = Expand(m, s) y = Conv<pads=[0,1,0,1]>(e, @4x4x1x3)",
    "shuffle": "c = Conv(x, @16x4x1x1) y = DepthToSpace<blocksize=2>(c)",
    "positions": _RANGE + "p = Gather(@4096, r) y = Add(x, p)",
    "positions_from_end": _RANGE + "d = Sub(r, w) p = Gather(@4096, d) y = Add(x, p)",
    "over_size": "s = Shape(x) w = Gather(s, 3) f = Cast<to=1>(w) t = ReduceSum(x, [3]) m = Div(t, f) y = Sub(x, m)",
    "last_column": "c = Gather<axis=3>(x, [-1]) y = Add(x, c)",
    "gather_elements": _RANGE + "d = Sub(-1, r) i = Expand(d, s) y = GatherElements<axis=3>(x, i)",
    "scatter": _RANGE + 'd = Div(r, 2) i = Expand(d, s) y = ScatterElements<axis=3, reduction="add">(x, i, x)',
    "triangle": "y = Trilu(x)",
    "lstm": _STEPS + 'o, l = LSTM<hidden_size=2, direction="bidirectional">(t, @2x8x4, @2x8x2, @2x16) '
    "p = Transpose<perm=[2,1,3,0]>(o) q = Reshape(p, [0,4,1,-1]) e = Transpose<perm=[1,0,2]>(l) "
    "f = Reshape(e, [0,4,1,1]) y = Sum(x, q, f)",
    "gru": _STEPS + 'o, l = GRU<hidden_size=4, direction="reverse">(t, @1x12x4, @1x12x4) '
    "p = Transpose<perm=[2,3,1,0]>(o) y = Add(x, p)",
    # The rest make the padding infinite or NaN, if it is zeros. Their operand `z` is the input, all above a half.
    "log": "l = Log(z) m = ReduceMean(l, [2,3]) y = Add(x, m)",
    "reciprocal": "l = Reciprocal(z) c = Conv<pads=[1,1,1,1]>(l, @4x4x3x3) m = ReduceMax(c, [2,3]) y = Add(x, m)",
    "over_epsilon": "r = Relu(z) e = Add(r, 1.0e-30) l = Reciprocal(e) q = Mul(l, l) m = ReduceMean(q, [2,3]) "
    "y = Add(x, m)",
    "zero_over_zero": "l = Div(z, z) m = ReduceMean(l, [0,2,3]) y = Mul(x, m)",
    "root": "d = Sub(z, 0.4) l = Sqrt(d) a = Softmax(l) m = ReduceMax(a, [2,3]) y = Add(x, m)",
    "exponential": "d = Sub(0.5, z) e = Mul(d, 900.0) l = Exp(e) m = ReduceMean(l, [2,3]) y = Add(x, m)",
    "power": "l = Pow(z, -1.5) m = ReduceMean(l, [2,3]) y = Add(x, m)",
    "chosen_infinity": "c = Greater(z, 0.25) l = Where(c, z, inf) m = ReduceMean(l, [2,3]) y = Add(x, m)",
    "integer_quotient": "c = Ceil(z) i = Cast<to=6>(c) q = Div(i, i) f = Cast<to=1>(q) m = ReduceMean(f, [2,3]) "
    "y = Add(x, m)",
}
# How the names of the blocks end that shrink the image, and of those that enlarge it.
_SHRINK = ("conv_valid", "conv_strided", "_same", "_ceil", "slice", "fractional", "pad_to_multiple")
_GROW = ("conv_transposed", "nearest", "bilinear", "cubic", "concat", "tile", "shuffle")


def _instantiate(text, prefix, ends, constants):
    def constant(value):
        constants[name := f"c{len(constants)}"] = value
        return name

    def operand(match):
        word = match[0]
        if word[0] == "@":
            shape = [int(size) for size in word[1:].split("x")]
            return constant(noise(*shape, seed=len(constants), scale=0.8 / np.sqrt(np.prod(shape[1:]))))
        if re.fullmatch(r"[a-z]+", word) and word != "inf":
            return ends.get(word, prefix + word)
        numbers = np.array(word.strip("[]").split(","), np.float32 if "." in word or "inf" in word else np.int64)
        return constant(numbers if word[0] == "[" else numbers[0])

    def rename(names):
        return re.sub(r"\[[^\]]*\]|[^\s,]+", operand, names)

    nodes = re.findall(r"([a-z, ]+) = (\w+)(<.*?>)?\((.*?)\)", text)
    return [f"{rename(outputs)} = {op}{attributes}({rename(inputs)})" for outputs, op, attributes, inputs in nodes]


def chain(names, *, quantized=None):
    """The blocks one after another, from the input `z` to the output `y`. A quantised one has QDQ between them."""
    constants, lines, x = {"half": np.float32(1.25)}, ["start = Sub(z, half)"], "start"

    def rounded(value):
        if quantized is None:
            return value
        info = np.iinfo(quantized)
        constants["step"] = np.float32(QUANTIZED_RANGE / (info.max - info.min))
        constants["zero"] = quantized((info.max + info.min + 1) // 2)
        lines.append(f"{value}_levels = QuantizeLinear({value}, step, zero)")
        lines.append(f"{value}_rounded = DequantizeLinear({value}_levels, step, zero)")
        return f"{value}_rounded"

    x = rounded(x)
    for index, name in enumerate(names):
        y = f"{name}{index}"
        lines += _instantiate(BLOCKS[name], f"{y}_", {"x": x, "y": y, "z": "z"}, constants)
        x = rounded(y)
    lines.append(f"y = Identity({x})")
    return parse(f"(float[batch,4,height,width] z) => (float[?,?,?,?] y) {{ {' '.join(lines)} }}", **constants)


def random_names(rng, count):
    """At most one block shrinks the image and one enlarges it, so that any size from 9 on suits them all."""
    names = []
    while len(names) < count:
        name = str(rng.choice(list(BLOCKS)))
        if not any(name.endswith(ends) and any(old.endswith(ends) for old in names) for ends in (_SHRINK, _GROW)):
            names.append(name)
    return names


def feed(batch, height, width):
    values = np.random.default_rng([batch, height, width]).uniform(0.5, 2, (batch, 4, height, width))
    return {"z": values.astype(np.float32)}
