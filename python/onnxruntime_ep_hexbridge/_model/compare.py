"""How far a tensor is from what it should be."""

import math
from dataclasses import dataclass

import numpy as np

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


def divergence(got: Array | None, expected: Array, quant: QuantParams | None = None) -> float:
    """The largest difference, as a share of the largest expected value. It is infinite if the shapes differ.

    With `quant`, a difference of FREE_LEVELS levels counts as none. For integers without it, this is the share of the
    elements that differ.
    """
    if got is None or got.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f" and not quant:
        return float(np.mean(got != expected)) if got.size else 0.0
    wide = np.promote_types(expected.dtype, np.float32)
    got, expected = got.astype(wide), expected.astype(wide)
    with np.errstate(all="ignore"):
        is_mask = (expected <= MASK_THRESHOLD) & (got <= -FP16_MAX / 2)
        counts = ~(is_mask | (got == expected) | (np.isnan(got) & np.isnan(expected)))
        largest = float(np.abs(got - expected).max(initial=0, where=counts))
    if not math.isfinite(largest):
        return math.inf
    if quant:
        return max(largest - FREE_LEVELS * quant.scale, 0) / max(magnitude(expected - quant.zero_point), quant.scale)
    # The floor keeps rounding in a tensor that should be all zeros from looking like an infinite error.
    return largest / max(magnitude(expected), 1e-4)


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
