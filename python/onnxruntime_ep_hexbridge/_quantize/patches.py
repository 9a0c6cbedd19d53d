"""A layer as a product of matrices: its weights as [group, input, output], and rows of what it reads."""

import math

import numpy as np

from onnxruntime_ep_hexbridge._quantize.graph import Node
from onnxruntime_ep_hexbridge._runner.sessions import Array


def as_matrices(layer: Node, weights: Array) -> Array:
    """A ConvTranspose has an output for each tap of each channel, and reads one pixel at a time."""
    groups = layer.get("group", 1)
    if layer.op == "Conv":
        return weights.reshape(groups, len(weights) // groups, -1).transpose(0, 2, 1)
    return weights.reshape(groups, len(weights) // groups, -1)


def from_matrices(layer: Node, matrices: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(matrices.transpose(0, 2, 1) if layer.op == "Conv" else matrices).reshape(shape)


def _pick(total: int, most: int, random: np.random.Generator) -> Array:
    return np.arange(total) if total <= most else np.sort(random.choice(total, most, replace=False))


def _windows(layer: Node, x: Array, kernel: tuple[int, ...], most: int, random: np.random.Generator) -> Array:
    """Some of a convolution's windows, as [window, channel, tap]. Padding is zeros."""
    rank, sizes = len(kernel), np.array(x.shape[2:])
    strides, dilations = (np.array(layer.get(name) or [1] * rank) for name in ("strides", "dilations"))
    reach = (np.array(kernel) - 1) * dilations + 1
    before, after = np.array(layer.get("pads") or [0] * 2 * rank).reshape(2, rank)
    if (mode := layer.get("auto_pad")) in (b"SAME_UPPER", b"SAME_LOWER"):
        total = np.maximum((-(-sizes // strides) - 1) * strides + reach - sizes, 0)
        before = (total + (mode == b"SAME_LOWER")) // 2
        after = total - before
    grid = (len(x), *((sizes + before + after - reach) // strides + 1).tolist())
    batch, *corner = np.unravel_index(_pick(math.prod(grid), most, random), grid)
    taps = np.unravel_index(np.arange(math.prod(kernel)), kernel)
    places = [corner[i][:, None] * strides[i] - before[i] + taps[i] * dilations[i] for i in range(rank)]
    is_inside = np.all([(place >= 0) & (place < size) for place, size in zip(places, sizes, strict=True)], axis=0)
    pixels = np.ravel_multi_index(places, x.shape[2:], mode="clip")
    windows: Array = x.reshape(*x.shape[:2], -1)[batch[:, None], :, pixels] * is_inside[..., None]
    return windows.transpose(0, 2, 1)


def rows_read(layer: Node, weights: Array, x: Array, most: int, random: np.random.Generator) -> Array:
    """At most `most` of the vectors that the layer multiplies by its matrices, as [row, group, input]."""
    if layer.op == "Gemm":
        rows = x[_pick(len(x), most, random)]
    elif layer.op == "Conv":
        rows = _windows(layer, x, weights.shape[2:], most, random)
    else:
        batch, pixel = np.divmod(_pick(x.size // x.shape[1], most, random), x[0, 0].size)
        rows = x.reshape(*x.shape[:2], -1)[batch, :, pixel]
    return rows.reshape(len(rows), layer.get("group", 1), -1)
