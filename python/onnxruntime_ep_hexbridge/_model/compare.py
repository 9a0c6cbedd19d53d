"""How far a tensor is from what it should be."""

import math
from dataclasses import dataclass

import numpy as np

from onnxruntime_ep_hexbridge._runner.sessions import Array

FP16_MAX = 65504.0
# Values below this are masks. They work the same when fp16 cuts them to its lowest number.
MASK_THRESHOLD = -1e8
# Two right implementations of a quantised operator may round this many steps apart.
FREE_LEVELS = 2
TOLERANCES = {"fp32": 1e-3, "fp16": 2e-2, "quantised": 5e-2}


@dataclass(frozen=True)
class QuantParams:
    """The quantisation of a tensor: the size of a step and the value that means 0, in the tensor's own numbers."""

    scale: float = 1
    zero_point: float = 0


def magnitude(array: Array) -> float:
    """The largest among the finite floats that are no mask."""
    if array.dtype.kind != "f":
        return 0.0
    values = array.astype(np.float32) if array.dtype == np.float16 else array
    return float(np.abs(values).max(initial=0, where=np.isfinite(values) & (values > MASK_THRESHOLD)))


def divergence(got: Array | None, expected: Array, quant: QuantParams | None = None) -> float:
    """The largest difference, as a share of the largest expected value. For plain integers, the share that differ."""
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
    # The floor keeps rounding in a tensor that should be all zeros from looking endless.
    return largest / max(magnitude(expected), 1e-4)


def clipping(values: Array, low: float, high: float) -> tuple[float, float]:
    """The share of the values outside a quantiser's range, and the furthest one's loss as a share of the largest.

    A range that starts at 0 or ends at 6 stands for the Relu or Relu6 that a quantiser folded into it.
    """
    values = values[np.isfinite(values) & (values > MASK_THRESHOLD)].astype(np.float32)
    if low == 0:
        values = values.clip(0, high if math.isclose(high, 6, rel_tol=0.01) else None)
    losses = np.abs(values - values.clip(low, high))
    if not losses.any():
        return 0.0, 0.0
    return float(np.mean(losses > 0)), float(losses.max()) / magnitude(values)
