"""Blocks of networks over sequences."""

import numpy as np

from .builder import RANKS, Skip


def linear(g, x):
    shape, count = g.need(x, *RANKS), g.pick(1, 2, 3, 7, 8, 16, 17, 32, 64, 65)
    scale, kind = max(shape[-1], 1) ** -0.5, g.pick(*["plain"] * 6, "gemm", "left", "batched", "vector", "transposed")
    if kind == "gemm" and len(shape) == 2:
        a, b = g.pick(0, 0, 1), g.pick(0, 1)
        w = g.weight(g.normal(*[shape[1 - a], count][:: 1 - 2 * b], scale=scale), 1 - b)
        c = g.pick(None, g.normal(count), g.normal(shape[a], 1), g.normal(shape[a], count), g.normal())
        return g.op("Gemm", x, w, c, transA=a, transB=b, alpha=g.pick(1.0, 1.0, 0.5), beta=g.pick(1.0, 1.0, -2.0))
    if kind == "left" and len(shape) > 1:
        y = g.op("MatMul", g.weight(g.normal(count, shape[-2], scale=max(shape[-2], 1) ** -0.5), 0), x)
    elif kind == "batched":
        batch = [g.pick(size, 1) for size in shape[:-2]] or [g.pick(1, 2)]
        y = g.op("MatMul", x, g.weight(g.normal(*batch, shape[-1], count, scale=scale), len(batch) + 1))
    elif kind == "vector":
        y = g.op("MatMul", x, g.weight(g.normal(shape[-1], scale=scale)))
    elif kind == "transposed":
        y = g.op("MatMul", x, g.raw("Transpose", g.weight(g.normal(count, shape[-1], scale=scale), 0)))
    else:
        y = g.op("MatMul", x, g.weight(g.normal(shape[-1], count, scale=scale), 1))
    return g.either("Add", y, g.weight(g.normal(*g.shape(y)[-1:]))) if g.chance(0.6) else y


def row_norm(g, x):
    shape, kind = g.need(x, *RANKS), g.pick("layer", "layer", "rms", "operator", "length")
    first = g.pick(-1, -1, -1, -min(2, len(shape)))
    axes = list(range(first, 0)) if g.chance(0.85) else [g.between(0, len(shape) - 1)]
    if not g.values[x].size:
        raise Skip
    if kind == "length":
        return g.op("LpNormalization", x, axis=axes[0], p=g.pick(1, 2))
    if kind == "operator":
        return g.op(
            "LayerNormalization",
            x,
            g.weight(g.normal(*shape[first:])),
            g.pick(None, g.normal(*shape[first:])),
            axis=first,
        )
    centred = g.op("Sub", x, g.reduce("ReduceMean", x, axes)) if kind == "layer" else x
    squares = g.op("Pow", centred, 2.0) if g.chance(0.5) else g.op("Mul", centred, centred)
    variance = g.reduce("ReduceMean", squares, axes if g.chance(0.9) else [0])
    root = g.op("Sqrt", g.either("Add", variance, g.pick(1e-5, 1e-3, 0.5)))
    y = g.op("Div", centred, root) if g.chance(0.5) else g.either("Mul", centred, g.op("Reciprocal", root))
    y = g.either("Mul", y, g.weight(g.normal(*shape[first:])) if g.chance(0.7) else g.other(shape))
    return g.either("Add", y, g.other(shape)) if g.chance(0.6) else y


def attention(g, x):
    batch, queries, width = g.need(x, 3)
    heads, depth = g.pick(1, 2, 3, 4), g.pick(1, 3, 4, 8, 16)
    shared = g.pick(heads, heads, g.divisor(heads))
    keys = queries if g.chance(0.6) else g.pick(1, 2, 7, 33, 33 if g.half else 530)
    memory = x if keys == queries else g.input(g.normal(g.pick(batch, batch, 1), keys, width))

    def project(source, count, perm):
        y = g.op("MatMul", source, g.weight(g.normal(width, count * depth, scale=max(width, 1) ** -0.5), 1))
        y = g.either("Add", y, g.weight(g.normal(count * depth))) if g.chance(0.3) else y
        y = g.op("Transpose", g.op("Reshape", y, [0, 0, count, depth]), perm=perm)
        if count == heads:
            return y
        axis = g.pick(2, 2, 2, 1)  # 1 repeats the heads in the other order
        y = g.op("Expand", g.op("Unsqueeze", y, [axis]), [heads // count if i == axis else 1 for i in range(5)])
        return g.op("Reshape", y, [0, heads, -1, depth] if perm[-1] == 3 else [0, heads, depth, -1])

    q, v = project(x, heads, [0, 2, 1, 3]), project(memory, shared, [0, 2, 1, 3])
    if g.chance(0.5):
        k = project(memory, shared, [0, 2, 3, 1])
    else:
        k = g.op("Transpose", project(memory, shared, [0, 2, 1, 3]), perm=[0, 1, 3, 2])
    if g.chance(0.3):
        q, k = g.either("Mul", q, depth**-0.25), g.either("Mul", k, g.near(depth**-0.25))
    scores = g.op("MatMul", q, k)
    scores = g.op("Div", scores, g.near(depth**0.5)) if g.chance(0.6) else scores
    for _ in range(g.pick(0, 1, 1, 1, 2)):
        dims = [g.pick(size, 1) for size in g.shape(scores)[:-1]] + [g.pick(keys, keys, keys, 1)]
        hidden = g.rng.random(dims[g.pick(0, 0, 1, 2) :]) < g.pick(0.3, 0.3, 0.9)
        floor = g.pick(-np.inf, float(np.finfo(g.float).min), -1e4, -100.0)
        if g.half or g.quant or g.chance(0.5):
            hidden[..., -1:], floor = False, -20.0 if g.quant else floor
        give = g.pick(g.input, g.input, g.constant)
        if g.chance(0.5):
            scores = g.either("Add", scores, give(np.where(hidden, floor, 0).astype(g.float)))
        else:
            scores = g.op("Where", give(hidden), floor, scores)
    weights = g.op("Softmax", scores, axis=g.pick(-1, -1, -1, -1, 3, 2))
    if g.chance(0.25):
        weights = g.op("Where", g.raw("IsNaN", weights), g.pick(0.0, 0.0, 1.0), weights)
    elif g.chance(0.2):
        weights = g.either(g.pick("Mul", "Add"), weights, g.other(g.shape(weights)))
    return g.op("Reshape", g.op("Transpose", g.op("MatMul", weights, v), perm=[0, 2, 1, 3]), [0, 0, -1])


def softmax(g, x):
    return g.op(
        g.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=g.pick(-1, g.between(0, len(g.need(x, *RANKS)) - 1))
    )


def recurrent(g, x):
    length, batch, width = g.need(x, 3)
    kind, size, direction = g.pick("LSTM", "GRU", "RNN"), g.pick(1, 3, 8), g.pick("forward", "reverse", "bidirectional")
    if length > 6 or not g.values[x].size or not np.isfinite(g.values[x]).all():
        raise Skip  # ONNX Runtime's gates swallow NaN.
    ways, rows = 1 + (direction == "bidirectional"), size * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    weights = [
        g.normal(ways, rows, width, scale=width**-0.5),
        g.normal(ways, rows, size, scale=0.3),
        g.normal(ways, 2 * rows),
    ]
    lengths = g.input(g.rng.integers(1, length + 1, batch, np.int32)) if g.chance(0.5) else None
    how = {"linear_before_reset": g.pick(0, 1)} if kind == "GRU" else {}
    start = g.pick(None, g.normal(ways, batch, size))
    return g.pick(*g.raw(kind, x, *weights, lengths, start, hidden_size=size, direction=direction, outputs=2, **how))
