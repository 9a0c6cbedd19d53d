"""Blocks that move values, or reduce them along axes."""

import numpy as np

from .builder import ANY, I64, RANKS, Skip


def transpose(g, x):
    return g.op("Transpose", x, perm=g.rng.permutation(len(g.need(x, *RANKS[1:], kinds=ANY))).tolist())


def reshape(g, x):
    shape = g.need(x, *RANKS, kinds=ANY)
    for _ in range(g.between(1, 2)):
        axis, kind = g.between(0, len(shape) - 1), g.pick("split", "merge", "merge", "unit", "swap")
        if kind == "split" and len(shape) < 6:
            part = g.divisor(shape[axis])
            shape[axis : axis + 1] = [part, shape[axis] // part]
        elif kind == "unit" and len(shape) < 6:
            shape.insert(axis + g.pick(0, 1), 1)
        elif kind == "swap":
            shape[axis : axis + 2] = shape[axis : axis + 2][::-1]
        else:
            shape[axis : axis + 2] = [int(np.prod(shape[axis : axis + 2]))]
    return g.reshape(x, shape)


def pixels_and_tokens(g, x):
    shape = g.need(x, 3, 4)
    if len(shape) == 4:
        return g.op("Transpose", g.op("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])
    return g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1]), [0, 0, g.divisor(shape[1]), -1])


def slicing(g, x):
    shape = g.need(x, *RANKS, kinds=ANY)
    axes = g.rng.permutation(len(shape))[: g.pick(1, 1, 2)].tolist()
    starts, ends, steps = [], [], [g.pick(1, 1, 1, 1, 2, 3, -1, -2) for _ in axes]
    for size, step in zip([shape[axis] for axis in axes], steps, strict=True):
        low = g.between(0, max(size - 1, 0))
        high = g.pick(low + 1, g.between(low + 1, size + 1), 2**63 - 1, low if g.chance(0.1) else size)
        starts.append(low - size * g.chance(0.3) if step > 0 else high)
        ends.append(high if step > 0 else g.pick(low - 1 - size, -(2**63)))
    return g.op("Slice", x, starts, ends, axes, steps)


def gather(g, x):
    shape = g.need(x, *RANKS, kinds=ANY)
    axis = g.between(0, len(shape) - 1)
    size, kind = shape[axis], g.pick("one", "run", "any", "any", "elements", "scatter", "nd")
    if not g.values[x].size:
        raise Skip
    give, first = g.pick(g.constant, g.constant, g.input), g.between(-size, size - 1)
    if kind == "elements":
        dims = [g.between(1, 4) if i == axis else g.pick(n, n, g.between(1, n)) for i, n in enumerate(shape)]
        return g.op("GatherElements", x, give(g.rng.integers(-size, size, dims)), axis=axis)
    if kind == "scatter":
        places = g.rng.permutation(shape[0])[: g.between(1, shape[0]), None]
        how = {"reduction": g.pick("add", "mul", "max", "none")} if g.opset >= 18 else {}
        updates = g.input(g.rng.permutation(g.values[x].ravel()).reshape(shape)[: len(places)])
        return g.op("ScatterND", x, give(places - shape[0] * g.chance(0.3)), updates, **how)
    if kind == "nd":
        return g.op("GatherND", x, give(np.stack([g.rng.integers(-n, n, 3) for n in shape[: axis + 1]], -1)))
    picks = {"one": np.asarray(first), "run": np.arange(first, min(first + g.between(1, 4), size))}
    picks["any"] = g.rng.integers(-size, size, g.pick([size], [g.between(1, 6)], [2, 2]))
    return g.op("Gather", x, give(picks[kind].astype(g.pick(I64, I64, np.int32))), axis=axis)


def join(g, x):
    shape, dtype = g.need(x, *RANKS, kinds=ANY), g.values[x].dtype
    axis = g.between(0, len(shape) - 1)
    if g.chance(0.3) and shape[axis] > 1:
        cut = g.between(1, shape[axis] - 1)
        parts = g.raw("Split", x, [cut, shape[axis] - cut], axis=axis, outputs=2)
        return g.op("Concat", g.op("Neg", parts[1]) if dtype.kind == "f" else parts[1], parts[0], axis=axis)
    rest = shape[:axis] + shape[axis + 1 :]
    fits = [y for y in g.pool if g.values[y].dtype == dtype and len(g.shape(y)) == len(shape)]
    fits = [y for y in fits if g.shape(y)[:axis] + g.shape(y)[axis + 1 :] == rest]
    extra = (g.normal(*shape[:axis], g.between(0, 3), *shape[axis + 1 :], scale=2)).astype(dtype)
    parts = [x] + [g.pick(x, *fits, *fits, extra) for _ in range(g.between(1, 2))]
    return g.op("Concat", *parts[:: g.pick(1, -1)], axis=axis)


def repeat(g, x):
    shape = g.need(x, *RANKS, kinds=ANY)
    if g.chance(0.5):
        return g.op("Tile", x, [g.pick(1, 1, 1, 2, 3) for _ in shape])
    return g.op("Expand", x, [2] * g.chance(0.3) + [g.pick(1, 3) if size == 1 else 1 for size in shape])


def reduction(g, x):
    shape = g.need(x, *RANKS, kinds="fi")
    axes = g.rng.permutation(len(shape))[: g.between(1, min(3, len(shape)))].tolist()
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2",
                  "ReduceLogSumExp", "Arg", "CumSum", "TopK", "Trilu")  # fmt: skip
    if g.values[x].dtype.kind == "i" and kind in ("ReduceL2", "ReduceLogSumExp", "ReduceMean", "ReduceSum"):
        fits = np.abs(g.values[x].astype(float)).sum() <= min(2**52, np.iinfo(g.values[x].dtype).max)
        if kind != "ReduceSum" or not fits:
            raise Skip  # ONNX Runtime sums these in floats.
    if not g.values[x].size and kind != "ReduceSum":
        raise Skip
    if kind == "Arg":
        return g.raw(g.pick("ArgMax", "ArgMin"), x, axis=axes[0], keepdims=g.pick(0, 1), select_last_index=g.pick(0, 1))
    if kind == "CumSum":
        return g.op(kind, x, axes[0], exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    if kind == "TopK":
        return g.pick(*g.raw(kind, x, [g.between(1, shape[axes[0]])], axis=axes[0], largest=g.pick(0, 1), outputs=2))
    if kind == "Trilu":
        return g.op(kind, x, g.between(-2, 2), upper=g.pick(0, 1))
    return g.reduce(kind, x, axes, g.pick(0, 1))
