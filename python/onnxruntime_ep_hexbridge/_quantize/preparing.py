"""Making a float model that computes the same as the user's, in the form that quantises best."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._quantize import standard
from onnxruntime_ep_hexbridge._quantize.contrib import spell_in_standard
from onnxruntime_ep_hexbridge._quantize.fidelity import Judge
from onnxruntime_ep_hexbridge._quantize.floats import exact_nodes
from onnxruntime_ep_hexbridge._quantize.folding import fold
from onnxruntime_ep_hexbridge._quantize.fusing import fuse_formulas
from onnxruntime_ep_hexbridge._quantize.graph import Graph
from onnxruntime_ep_hexbridge._quantize.layers import fold_into_layers
from onnxruntime_ep_hexbridge._quantize.masks import SMALLEST_MASK, Masks, given_masks, mask_nodes, shrink_masks
from onnxruntime_ep_hexbridge._quantize.running import running
from onnxruntime_ep_hexbridge._quantize.samples import Sample, Samples
from onnxruntime_ep_hexbridge._quantize.storage import with_outputs
from onnxruntime_ep_hexbridge._quantize.tensor_types import infer_types

SHALLOWEST_MASK = 100
# Float32's rounding leaves far more than this, and float16's a little more.
SAME_DB = 45
_COMPARED_SAMPLES = 4


def simplified(original: Graph, folder: Path) -> Graph:
    """A copy in the standard's operators, with constants folded, formulas fused and a bias in every layer."""
    graph = standard.with_new_opset(original.copy())
    standard.compute_in_float32(graph)
    infer_types(graph)
    spell_in_standard(graph)
    fold(graph, folder)
    fuse_formulas(graph, exact_nodes(graph))
    fold_into_layers(graph)
    standard.drop_unused_domains(graph)
    infer_types(graph)
    return graph


def _mask_depth(graph: Graph, samples: Sequence[Sample], folder: Path) -> float:
    """A mask must outweigh the spread of a row of scores, with room to spare. That is rarely over 100."""
    applied = {node.output for node in mask_nodes(graph)}
    masked = [node for node in graph.nodes("Softmax", "LogSoftmax") if node.inputs[0] in applied]
    spread = 0.0
    with running(with_outputs(graph, [node.inputs[0] for node in masked]), folder) as run:
        for scores in (sample.through(run) for sample in samples):
            for node in masked:
                x, axis = scores[node.inputs[0]], node.get("axis", -1)
                shown = x > -SMALLEST_MASK / 2
                highest, lowest = x.max(axis, initial=-np.inf, where=shown), x.min(axis, initial=np.inf, where=shown)
                spread = max(spread, float((highest - lowest).max(initial=0)))
    return max(SHALLOWEST_MASK, round(min(1.25 * spread + 15, SMALLEST_MASK)))


def prepare(original: Graph, samples: Samples, judge: Judge, folder: Path) -> tuple[Graph, Masks]:
    """The simplified graph, with the smallest masks that leave its answers as they were."""
    graph = simplified(original, folder)
    for name, label in samples.with_minus_infinity.items():
        if name not in given_masks(graph, samples.ranges):
            raise UsageError(f"{label} holds minus infinity in {name}, which is no mask. Mend it, or leave it out.")
    depths: list[float | None] = [None]
    if shrink_masks(graph.copy(), SHALLOWEST_MASK, samples.ranges).count:
        least = _mask_depth(graph, samples.calibrating[:_COMPARED_SAMPLES], folder)
        depths = [least, min(10 * least, SMALLEST_MASK), None]
    tried = []
    for depth in depths:
        shrunk = graph.copy()
        masks = shrink_masks(shrunk, depth, samples.ranges) if depth else Masks()
        tried.append((judge.fidelity(shrunk, most=_COMPARED_SAMPLES).db, shrunk, masks))
        if tried[-1][0] >= SAME_DB:
            break
    best = max(db for db, _, _ in tried)
    db, graph, masks = next(trial for trial in tried if trial[0] >= min(best - 3, SAME_DB))
    if db < SAME_DB:
        note(
            f"Before any rounding, the prepared model is only {db:.1f} dB from the original. No result will be closer."
        )
    if foreign := standard.foreign_operators(graph):
        note(f"The model has operators outside the standard, which stay as they are: {', '.join(foreign)}.")
    return graph, masks
