"""Blocks of convolutional networks."""

import numpy as np

from .builder import F32, RANKS, Skip
from .elementwise import activation, arithmetic, spelt_activation


def window(g, sizes, pool=False):
    kernel = [g.pick(1, 1, 2, 3, 3, 3, 4, 5, 7) for _ in sizes]
    strides = [g.pick(1, 1, 1, 2, 2, 3, 4) for _ in sizes]
    if g.chance(0.6):
        kernel, strides = kernel[:1] * len(sizes), strides[:1] * len(sizes)
    attributes = {"kernel_shape": kernel, "strides": strides}
    style = g.pick("same", "same", "same", "any", "any", "none", "auto")
    if style == "auto":
        if any(k < s for k, s in zip(kernel, strides, strict=True)):
            raise Skip  # ONNX Runtime then pads by a negative amount, against the standard.
        return attributes | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    if g.chance(0.2):
        attributes["dilations"] = [g.pick(1, 2, 3) for _ in sizes]
    pads = [k // 2 if style == "same" else g.between(0, k - pool) * (style == "any") for k in kernel * 2]
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, attributes.get("dilations", [1] * len(sizes)), strict=True)]
    if any(
        size + pads[i] + pads[i + len(sizes)] < spans[i] or (pool and size < spans[i]) for i, size in enumerate(sizes)
    ):
        raise Skip
    return attributes | {"pads": pads}


def bias_for(g, x, w, count):
    if g.chance(0.3):
        return None
    bias = g.normal(count)
    maker = next((n for n in g.nodes if isinstance(w, str) and n.output[0] == w and n.input[0] in g.constants), None)
    if x in g.steps and maker and g.values[maker.input[1]].shape in ((), (count,)) and g.chance(0.9):
        scale = np.asarray(g.values[maker.input[1]] * F32(g.steps[x]), F32)
        codes = np.clip(np.round(bias / scale), -(2**30), 2**30).astype(np.int32)
        return g.raw("DequantizeLinear", codes, scale, axis=0)
    return bias


def convolution(g, x, pointwise=False):
    _, channels, *sizes = g.need(x, 3, 4, 5)
    groups = 1 if pointwise else g.pick(1, 1, 1, channels, channels, g.divisor(channels))
    count = groups * (g.pick(1, 2, 3, 5, 8, 16, 17, 32, 65) if groups == 1 else g.pick(1, 1, 1, 2, 3))
    attributes = {"kernel_shape": [1] * len(sizes)} if pointwise else window(g, sizes)
    if not channels or min(sizes) < 1:
        raise Skip
    taps = [channels // groups, *attributes["kernel_shape"]]
    if not pointwise and g.chance(0.18):
        attributes.pop("auto_pad", None)
        attributes["output_padding"] = [g.between(0, stride - 1) for stride in attributes["strides"]]
        w = g.weight(g.normal(channels, count // groups, *taps[1:], scale=np.prod(taps) ** -0.5), 1)
        return g.op("ConvTranspose", x, w, bias_for(g, x, w, count), group=groups, **attributes)
    w = g.weight(g.normal(count, *taps, scale=np.prod(taps) ** -0.5), 0)
    return g.op("Conv", x, w, bias_for(g, x, w, count), group=groups, **attributes)


def pointwise(g, x):
    return convolution(g, x, True)


def mobile_block(g, x):
    y = x
    for groups, count in ((1, wide := g.pick(16, 24, 48, 50)), (wide, wide), (1, g.need(x, 4)[1])):
        attributes = window(g, g.shape(y)[2:]) if groups > 1 or g.chance(0.2) else {"kernel_shape": [1, 1]}
        taps = [g.shape(y)[1] // groups, *attributes["kernel_shape"]]
        w = g.weight(g.normal(count, *taps, scale=np.prod(taps) ** -0.5), 0)
        y = g.op("Conv", y, w, bias_for(g, y, w, count), group=groups, **attributes)
        y = g.pick(activation, activation, arithmetic, spelt_activation)(g, y) if g.chance(0.7) else y
    return g.either("Add", x, y) if g.shape(x) == g.shape(y) else y


def pooling(g, x):
    sizes, kind = g.need(x, 3, 4, 5)[2:], g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "Global")
    if not g.values[x].size:
        raise Skip
    if kind == "Global":
        return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    attributes = window(g, sizes, True)
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = int(g.chance(0.3))
    elif any(k > n for k, n in zip(attributes["kernel_shape"], sizes, strict=True)):
        raise Skip
    return g.op(kind, x, **attributes, **({"count_include_pad": g.pick(0, 1)} if kind == "AveragePool" else {}))


def padding(g, x):
    shape, mode = g.need(x, *RANKS, kinds="fi"), g.pick("constant", "constant", "constant", "reflect", "edge", "wrap")
    first = 2 if len(shape) > 2 and g.chance(0.7) else 0
    pads = [
        g.between(0, min(size - 1, 3)) if i % len(shape) >= first and size else 0 for i, size in enumerate(shape * 2)
    ]
    if mode == "constant" and g.chance(0.15) and min(shape) > 1:
        pads[g.between(0, len(pads) - 1)] = -1
    value = np.asarray(g.pick(0, 0, 0, 1, -2), g.values[x].dtype) if mode == "constant" else None
    y = g.op("Pad", x, pads, value, mode=mode)
    return g.pick(convolution, pooling)(g, y) if len(shape) == 4 and g.chance(0.6) else y


def resize(g, x):
    shape = g.need(x, 3, 4)
    mode = g.pick("nearest", "nearest", "linear", "linear", "cubic")
    coordinates = g.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    attributes["nearest_mode"] = g.pick("floor", "floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
    factors = [g.pick(2, 2, 2, 4, 3, 1, 1.5, 0.5, 0.75) for _ in shape[2:]]
    sizes = [int(size * factor) for size, factor in zip(shape[2:], factors, strict=True)]
    if min(sizes) < 1:
        raise Skip
    if g.chance(0.5):
        y = g.op("Resize", x, None, np.array([1, 1, *factors], F32), **attributes)
    else:
        y = g.op("Resize", x, None, None, shape[:2] + sizes, **attributes)
    if g.chance(0.3):
        y = g.op("Concat", y, g.input(g.normal(*g.shape(y))), axis=1)
    return pointwise(g, y) if g.chance(0.5) else y


def image_norm(g, x):
    shape, kind = g.need(x, 3, 4, 5), g.pick("batch", "instance", "group", "group", "excite", "lrn")
    count = shape[1]
    if kind == "batch":
        return g.op("BatchNormalization", x, *[g.normal(count) for _ in "gbm"], np.abs(g.normal(count)) + g.float(0.3))
    if kind == "instance":
        return g.op("InstanceNormalization", x, g.weight(g.normal(count)), g.normal(count))
    if kind == "lrn":
        return g.op("LRN", x, size=g.pick(1, 3, 5), alpha=0.3)
    if kind == "excite":
        w = g.weight(g.normal(count, count, *[1] * (len(shape) - 2), scale=0.5), 0)
        return g.either("Mul", x, g.op("Sigmoid", g.op("Conv", g.op("GlobalAveragePool", x), w)))
    groups = g.divisor(count if g.chance(0.8) else count * shape[2])
    affine = (
        [np.ones(groups, g.float), np.zeros(groups, g.float)] if g.chance(0.6) else [g.normal(groups) for _ in "gb"]
    )
    y = g.op("InstanceNormalization", g.op("Reshape", x, [0, groups, -1]), *affine)
    y = g.op("Reshape", y, g.raw("Shape", x))
    column = [count] + [1] * (len(shape) - 2)
    return g.either("Add", g.either("Mul", y, g.weight(g.normal(*column))), g.weight(g.normal(*column)))


def shuffle(g, x):
    n, c, h, w = g.need(x, 4)
    kind, r = g.pick("channels", "up", "down", "operator"), g.pick(2, 2, 3)
    if kind == "operator":
        if g.chance(0.5):
            return g.op("DepthToSpace", x, blocksize=r, mode=g.pick("DCR", "CRD"))
        return g.op("SpaceToDepth", x, blocksize=r)
    if kind == "channels":
        groups = g.divisor(c)
        split, perm, shape = [n, groups, c // groups, h, w], [0, 2, 1, 3, 4], [n, c, h, w]
    elif kind == "up":
        split, perm = g.pick(
            ([n, c // r**2, r, r, h, w], [0, 1, 4, 2, 5, 3]), ([n, r, r, c // r**2, h, w], [0, 3, 4, 1, 5, 2])
        )
        shape = [n, c // r**2, h * r, w * r]
    else:
        split, perm = [n, c, h // r, r, w // r, r], g.pick([0, 1, 3, 5, 2, 4], [0, 3, 5, 1, 2, 4])
        shape = [n, c * r * r, h // r, w // r]
    if g.chance(0.25):
        split = [n, *g.rng.permutation(split[1:])]
    if np.prod(split) != n * c * h * w or not np.prod(split):
        raise Skip
    return g.reshape(g.op("Transpose", g.reshape(x, split), perm=perm), shape)
