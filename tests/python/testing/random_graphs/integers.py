"""Blocks that compute on integers."""

import numpy as np
from onnx import TensorProto

from .builder import F16, F32, I64, Skip
from .images import window
from .models import code_of


def cast(g, x):
    for _ in range(g.between(1, 3)):
        to, array = (
            np.dtype(
                g.pick(F32, F32, F16, I64, I64, np.int32, np.int32, np.int16, np.int8, np.uint8, np.uint32, np.bool_)
            ),
            g.values[x],
        )
        truncates = array.dtype.kind == "f" and to.kind in "iu"
        if truncates and not ((array > np.iinfo(to).min) & (array < min(np.iinfo(to).max, 2**31))).all():
            raise Skip  # undefined
        x = g.raw("Cast", x, to=code_of(to))
    return x


def whole_numbers(g, x):
    shape, dtype = g.need(x, kinds="iu"), g.values[x].dtype
    kind = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Mod", "Max", "Min", "Abs",
                  "Neg", "Sign", "Clip", "BitwiseAnd", "BitwiseXor", "BitwiseNot", "Pow", "MatMul")  # fmt: skip
    if kind in ("Abs", "Neg", "Sign", "BitwiseNot"):
        return g.raw(kind, x)
    if kind == "Clip":
        return g.raw(kind, x, *np.sort(g.integers([2], dtype)))
    if kind in ("Pow", "MatMul", "Mul") and np.abs(g.values[x].astype(float)).max(initial=0) > (
        100 if g.half else 10**5
    ):
        kind = "Add"
    if kind == "Pow":
        return g.raw(kind, x, np.asarray(g.pick(0, 1, 2, 3) if dtype == I64 else 1, dtype))
    if kind == "MatMul":
        return g.raw(kind, x, g.rng.integers(0, 9, [*shape[-1:], 3]).astype(dtype))
    if kind in ("Div", "Mod"):
        by = g.integers(shape[-1:] * g.pick(0, 1), dtype)
        return g.raw(kind, x, g.pick(g.input, g.constant)(np.where((by == 0) | (by == -1), 7, by).astype(dtype)))
    return g.either(kind, x, g.other(shape, dtype))


def integer_product(g, x):
    shape, count = g.need(x, 2, 3, 4), g.pick(1, 3, 8, 17, 64)
    if g.float != F32 or not g.values[x].size or not np.isfinite(g.values[x]).all():
        raise Skip
    depth, kind = shape[-1], g.pick("dynamic", "dynamic", "conv", "blocks", "blocks")
    if kind == "blocks":
        block, bits = g.pick(16, 32, 64), g.pick(4, 4, 8, 2)
        blocks = -(-depth // block)
        codes = g.rng.integers(0, 256, [count, blocks, block * bits // 8], np.uint8)
        zeros = g.pick(None, g.rng.integers(0, 256, [count, -(-blocks * bits // 8)], np.uint8))
        scales = g.normal(count, blocks, scale=2.0 ** (1 - bits) * depth**-0.5)
        return g.op("com.microsoft.MatMulNBits", x, codes, scales, zeros, K=depth, N=count, bits=bits, block_size=block)
    codes, scale, zero = g.raw("DynamicQuantizeLinear", x, outputs=3)
    g.steps[x] = max(float(g.values[scale]), g.steps.get(x, 0))
    dtype, each = g.pick(np.int8, np.uint8), [count] * g.pick(0, 1)
    middle = 0 if dtype == np.int8 else 128
    if kind == "conv" and len(shape) == 4:
        attributes = window(g, shape[2:])
        w = (g.rng.integers(-60, 60, [count, shape[1], *attributes["kernel_shape"]]) + middle).astype(dtype)
        sums, each = g.raw("ConvInteger", codes, w, zero, dtype(middle + 3), **attributes), each and [count, 1, 1]
    else:
        w = (g.rng.integers(-60, 60, [depth, count]) + middle).astype(dtype)
        sums = g.raw(
            "MatMulInteger",
            codes,
            w,
            zero,
            np.asarray(middle + g.rng.integers(-5, 5, each) * g.pick(0, 1)).astype(dtype),
        )
    half, g.half = g.half, False  # The sums are beyond half floats, and a rewrite must remove them.
    try:
        factor = g.raw("Mul", scale, np.asarray(g.rng.uniform(0.002, 0.006, each), F32))
        return g.raw("Mul", g.raw("Cast", sums, to=TensorProto.FLOAT), factor)
    finally:
        g.half = half
