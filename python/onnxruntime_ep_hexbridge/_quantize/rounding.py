"""Rounding each layer's weights to int8 so that its results change least, and correcting its bias for what is left."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.patches import as_matrices, from_matrices
from onnxruntime_ep_hexbridge._quantize.statistics import SharedWeights
from onnxruntime_ep_hexbridge._runner.sessions import Array

HIGHEST_LEVEL = 127
# Half of int32, which leaves room for the correction and for the sum that the bias starts.
HIGHEST_BIAS_LEVEL = 2**30
# This share of the mean variance is added to each input's, so that no weight moves far for a quiet input's sake.
DAMPING = 0.02
# With as few rows as inputs, each variance grows by this share of itself, since many correlations are then chance.
SHRINKAGE = 0.5
_BATCH = 64


@dataclass(frozen=True)
class RoundedLayer:
    levels: Array  # int8, in the shape of the weights; the same array for layers that share them
    scales: Array  # one for each channel, or a scalar
    axis: int
    bias: Array  # corrected, and still in float


def _feedback(covariance: Array, rows: int) -> Array:
    """U of the damped covariance = U D U', with U upper triangular and ones on its diagonal."""
    matrices = covariance[:, ::-1, ::-1].astype(np.float64)
    diagonal = np.einsum("gii->gi", matrices)
    damping = DAMPING * np.maximum(diagonal.mean(1, keepdims=True), 1e-30)
    diagonal += damping + SHRINKAGE * min(diagonal.shape[1] / rows, 1) * diagonal
    lower = np.linalg.cholesky(matrices)
    lower /= np.einsum("gii->gi", lower).copy()[:, None, :]
    return np.ascontiguousarray(lower[:, ::-1, ::-1], np.float32)


def round_with_feedback(steps: Array, covariance: Array | None, rows: int) -> Array:
    """Rounds weights of [group, input, output], given in steps, to whole levels. The covariance is that of `rows`.

    The error of an output is e C e' for the errors e of its weights, or the sum of D (e U)^2. Inputs are taken one by
    one, the loudest first, and each is rounded to cancel its term of that sum, given the errors of those before it.
    """
    nearest: Array = np.clip(np.rint(steps), -HIGHEST_LEVEL, HIGHEST_LEVEL)
    if covariance is None or not np.isfinite(covariance).all():
        return nearest
    order = np.argsort(-np.einsum("gii->gi", covariance), axis=1, kind="stable")
    groups = np.arange(len(steps))[:, None]
    try:
        feedback = _feedback(covariance[groups[..., None], order[:, :, None], order[:, None, :]], rows)
    except np.linalg.LinAlgError:  # Inputs that never vary leave only float32's noise, and nothing to feed back.
        return nearest
    errors = steps[groups, order]
    levels = np.empty_like(errors)
    for start in range(0, errors.shape[1], _BATCH):
        batch = slice(start, start + _BATCH)
        targets = errors[:, batch] + feedback[:, :start, batch].transpose(0, 2, 1) @ errors[:, :start]
        within = np.ascontiguousarray(feedback[:, batch, batch].transpose(0, 2, 1))
        for k in range(targets.shape[1]):
            target = targets[:, k] + (within[:, k : k + 1, :k] @ errors[:, start : start + k])[:, 0]
            levels[:, start + k] = np.rint(target).clip(-HIGHEST_LEVEL, HIGHEST_LEVEL)
            errors[:, start + k] -= levels[:, start + k]
    nearest[groups, order] = levels
    return nearest


def _mean_error(layer: Node, errors: Array, mean: Array, channels: int) -> Array:
    """By how much the weights' errors move each channel of the result, on average."""
    moved: Array = (mean[:, None, :].astype(np.float32) @ errors).reshape(channels, -1).sum(1)
    # The taps of a ConvTranspose land on as many pixels as its strides make of one.
    return moved / math.prod(layer.get("strides", [1])) if layer.op == "ConvTranspose" else moved


def round_weights(graph: Graph, shared: SharedWeights, input_scales: Mapping[Node, float]) -> dict[Node, RoundedLayer]:
    """Rounds the weights for the layers in `input_scales`, which has the finest scale that each one's input may get."""
    first, weights = next(iter(input_scales)), shared.weights
    biases = {layer: graph.constants[layer.inputs[2]] for layer in input_scales}
    axis = int(first.op != "Conv")
    reach = np.abs(weights).max(tuple(other for other in range(weights.ndim) if other != axis))
    # A bias is stored at the input's scale times the weights', so a channel with tiny weights needs a coarser one.
    least = np.max([np.abs(biases[layer]) / (scale * HIGHEST_BIAS_LEVEL) for layer, scale in input_scales.items()], 0)
    if first.op == "ConvTranspose" and first.get("group", 1) > 1:  # No axis of its weights runs over its channels.
        reach, least = reach.max(), least.max()
    scales = np.asarray(np.maximum(np.maximum(reach / HIGHEST_LEVEL, least), 1e-12), np.float32)
    spread = scales.reshape([-1 if other == axis else 1 for other in range(weights.ndim)])
    steps = as_matrices(first, weights / spread)
    parts = []
    for index, block in enumerate(shared.covariance.blocks):
        covariance = shared.covariance.matrices(index)
        parts.append(round_with_feedback(steps[:, block], covariance, shared.covariance.count))
    levels = from_matrices(first, np.concatenate(parts, 1), weights.shape).astype(np.int8)
    errors = as_matrices(first, weights - levels * spread)
    return {
        layer: RoundedLayer(levels, scales, axis, bias + _mean_error(layer, errors, shared.mean(layer), len(bias)))
        for layer, bias in biases.items()
    }
