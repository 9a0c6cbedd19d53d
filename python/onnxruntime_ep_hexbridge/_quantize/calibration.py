"""From a float model and samples to all that a quantised model is made of, at either precision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from onnxruntime_ep_hexbridge._notices import ShowText, note
from onnxruntime_ep_hexbridge._quantize.encodings import Encodings
from onnxruntime_ep_hexbridge._quantize.floats import Floats, mixed_outputs, quantized_nodes, structural_floats
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.masks import Masks, allow_for_masks, cut_masked_scores
from onnxruntime_ep_hexbridge._quantize.operators import LAYERS, Interval, keeps_range
from onnxruntime_ep_hexbridge._quantize.probing import keep_wide_ranges
from onnxruntime_ep_hexbridge._quantize.qdq import quantized_graph
from onnxruntime_ep_hexbridge._quantize.rounding import RoundedLayer, round_weights
from onnxruntime_ep_hexbridge._quantize.samples import Sample
from onnxruntime_ep_hexbridge._quantize.statistics import collect
from onnxruntime_ep_hexbridge._text import some

Item = TypeVar("Item")

# At 16 bits, a node's own error is usually 60 dB or more below its result.
LEAST_OWN_DB = 40
PROBED_SAMPLES = 8
# About this many lines of progress tell of a loop.
_UPDATES = 8


@dataclass
class Calibration:
    graph: Graph
    floats: Floats
    nodes: set[Node]  # those that are quantised
    ranges: dict[int, dict[str, Interval]]  # by the bits of the activations
    masked: set[str]  # the tensors that a mask bears on
    layers: dict[Node, RoundedLayer]

    def encodings(self, bits: int) -> Encodings:
        return Encodings(self.graph, self.nodes, self.ranges[bits], bits)

    def quantized(self, bits: int) -> Graph:
        return quantized_graph(self.encodings(bits), self.layers)

    def milestones(self, most: int) -> list[str]:
        """Tensors along the graph's depth that a quantised graph holds whole, and under the same names."""
        encodings = self.encodings(16)
        names = [node.output for node in self.graph.nodes() if node in self.nodes and not keeps_range(self.graph, node)]
        names = [name for name in names if not encodings.is_cut(name) and name not in self.masked]
        return names if len(names) <= most else [names[i * (len(names) - 1) // (most - 1)] for i in range(most)]


def _counted(items: Sequence[Item], text: str, update: ShowText) -> Iterator[Item]:
    for index, item in enumerate(items):
        if index % -(-len(items) // _UPDATES) == 0:
            update(f"{text} {index + 1} of {len(items)}")
        yield item


def calibrate(
    graph: Graph, masks: Masks, samples: Sequence[Sample], min_db: float, folder: Path, update: ShowText
) -> Calibration:
    floats = structural_floats(graph)
    hoped = quantized_nodes(graph, floats)
    if not hoped:
        return Calibration(graph, floats, hoped, {8: {}, 16: {}}, set(), {})
    layers = [node for node in graph.nodes(*LAYERS) if node in hoped]
    statistics = collect(graph, layers, _counted(samples, "Measuring sample", update), folder)
    masked = allow_for_masks(graph, masks, statistics.ranges)
    ranges = {bits: statistics.widened(bits) for bits in (8, 16)}
    cut_masked_scores(graph, masked, ranges[8])
    if silent := [name for name in graph.inputs if statistics.ranges.get(name) == (0, 0)]:
        note(f"The samples hold only zeros for {some(silent, 3)}, so other values there may be cut off.")
    floats |= mixed_outputs(graph, statistics.ranges)
    update("Looking for nodes that need floats")
    least_db = max(LEAST_OWN_DB, min_db + 5)
    keep_wide_ranges(graph, floats, ranges[16], masked, samples[:PROBED_SAMPLES], least_db, folder)
    found = Calibration(graph, floats, quantized_nodes(graph, floats), ranges, masked, {})
    finest = found.encodings(16)
    for shared in _counted(statistics.weights, "Rounding layer", update):
        if scales := {layer: finest.of(layer.inputs[0]).scale for layer in shared.sums if layer in found.nodes}:
            found.layers |= round_weights(graph, shared, scales)
        del shared.covariance
    return found
