"""How far a tensor is from what it should be."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np

from onnxruntime_ep_hexbridge._library import get_library_path
from onnxruntime_ep_hexbridge._runner.sessions import Array

FP16_MAX = 65504.0
# Values below this are attention masks. One works the same when fp16 clamps it to -65504, so that is no error.
MASK_THRESHOLD = -1e8
# Two right implementations of a quantised operator may round this many levels apart.
FREE_LEVELS = 2
TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "quantised": 5e-2}


@dataclass(frozen=True)
class QuantParams:
    """How a tensor is quantised, in the tensor's own numbers: an integer tensor has a scale of 1."""

    scale: float = 1
    zero_point: float = 0


def magnitude(array: Array) -> float:
    """The largest absolute value in a float array, leaving out infinities, NaN and masks. 0 for other types."""
    if array.dtype.kind != "f":
        return 0.0
    values = array.astype(np.float32) if array.dtype == np.float16 else array
    return float(np.abs(values).max(initial=0, where=np.isfinite(values) & (values > MASK_THRESHOLD)))


def _measure(got: Array, expected: Array) -> tuple[float, float, float]:
    """By the provider's own code: the largest difference, the largest expected value, and the unmatched elements."""
    got, expected, result = np.ascontiguousarray(got), np.ascontiguousarray(expected), (ctypes.c_double * 3)()
    measure = ctypes.CDLL(get_library_path()).HexbridgeMeasure
    measure(ctypes.c_void_p(got.ctypes.data), ctypes.c_void_p(expected.ctypes.data), ctypes.c_int64(got.size), result)
    return result[0], result[1], result[2]


def divergence(got: Array | None, expected: Array, quant: QuantParams | None = None) -> float:
    """The largest difference, as a share of the largest expected value. It is infinite if the shapes differ.

    With `quant`, a difference of FREE_LEVELS levels counts as none. For integers without it, this is the share of the
    elements that differ.
    """
    if got is None or got.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f" and not quant:
        return float(np.mean(got != expected)) if got.size else 0.0
    offset = quant.zero_point if quant else 0
    got, expected = (np.asarray(array, np.float64) - offset for array in (got, expected))
    # Inside a model, a mask may be cut short without harm.
    got = np.where((expected <= MASK_THRESHOLD) & (got <= -FP16_MAX / 2), expected, got)
    largest, peak, unequal = _measure(got, expected)
    if unequal:
        return math.inf
    if quant:
        return max(largest - FREE_LEVELS * quant.scale, 0) / max(peak, quant.scale)
    # The floor keeps rounding in a tensor that should be all zeros from looking like an infinite error.
    return largest / max(peak, 1e-4)


def clipping(values: Array, low: float, high: float) -> tuple[float, float]:
    """The share of the values that lie outside a quantiser's range, and the worst loss as a share of the largest value.

    Quantisation tools fold a Relu or a Relu6 into a range that starts at 0 or ends at 6, so that is not counted.
    """
    values = values[np.isfinite(values) & (values > MASK_THRESHOLD)].astype(np.float32)
    if low == 0:
        values = values.clip(0, high if math.isclose(high, 6, rel_tol=0.01) else None)
    losses = np.abs(values - values.clip(low, high))
    if not losses.any():
        return 0.0, 0.0
    return float(np.mean(losses > 0)), float(losses.max()) / magnitude(values)
