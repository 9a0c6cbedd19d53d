"""Finding by trial the nodes that even 16 bits would ruin.

Beside the float graph runs a shadow of each quantised node, which gets the float inputs rounded. What it changes is
that node's own error. Where this is large, the node and the makers of its inputs go to float, and the trial repeats.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from onnxruntime_ep_hexbridge._quantize.encodings import Encodings
from onnxruntime_ep_hexbridge._quantize.floats import Floats, Why, quantized_nodes
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.operators import Interval, data_slots, keeps_range
from onnxruntime_ep_hexbridge._quantize.running import running
from onnxruntime_ep_hexbridge._quantize.samples import Sample
from onnxruntime_ep_hexbridge._quantize.storage import with_outputs

MOST_ROUNDS = 8


def _with_shadows(encodings: Encodings, skipped: set[str]) -> tuple[Graph, dict[str, tuple[str, str]]]:
    """The graph with its shadows, and for each tensor that is judged, the names of its energy and of its error's."""
    graph, nodes = encodings.graph, encodings.nodes
    both, shadows, rounded, measures = graph.copy(), dict[str, str](), {}, {}

    def rounding(name: str) -> str:
        if name not in rounded:
            encoding = encodings.of(name)
            scale, zero = both.constant(name, encoding.scale, np.float32), both.constant(name, encoding.zero, np.uint16)
            levels = both.add("QuantizeLinear", [name, scale, zero], name)
            rounded[name] = both.add("DequantizeLinear", [levels, scale, zero], name)
        return rounded[name]

    for node in graph.nodes():
        inputs = list(node.inputs)
        for slot in data_slots(graph, node) if not (node in nodes and keeps_range(graph, node)) else ():
            is_rounded = node in nodes or graph.producers.get(inputs[slot]) in nodes
            inputs[slot] = rounding(inputs[slot]) if is_rounded else shadows.get(inputs[slot], inputs[slot])
        if tuple(inputs) == node.inputs:
            continue
        outputs = tuple(name and both.fresh(name) for name in node.outputs)
        both.insert(dataclasses.replace(node, inputs=tuple(inputs), outputs=outputs, name=""))
        shadows.update(zip(node.outputs, outputs, strict=True))
        name = node.output
        if name not in skipped and (node in nodes or name in graph.outputs or nodes.intersection(graph.readers(name))):
            error = both.add("Sub", [shadows[name], name], name)
            signal, noise = (both.add("ReduceSumSquare", [x], name, keepdims=0) for x in (name, error))
            measures[name] = signal, noise
    return with_outputs(both, [name for pair in measures.values() for name in pair]), measures


def _ruined(
    encodings: Encodings, skipped: set[str], samples: Sequence[Sample], least_db: float, folder: Path
) -> list[str]:
    both, measures = _with_shadows(encodings, skipped)
    if not measures:
        return []
    totals = dict.fromkeys(both.outputs, 0.0)
    with running(both, folder) as run:
        for sample in samples:
            for name, energy in sample.through(run).items():
                totals[name] += float(energy)
    share = 10 ** (-least_db / 10)
    energies = {name: (totals[signal], totals[noise]) for name, (signal, noise) in measures.items()}
    # A NaN in the noise must count as too much.
    return [name for name, (signal, noise) in energies.items() if 0 < signal < np.inf and not noise <= signal * share]


def _causes(graph: Graph, nodes: set[Node], name: str) -> list[Node]:
    """The node that makes the tensor, the float nodes before it, and the quantised nodes that feed those."""
    found, pending = {graph.producers[name]: None}, [graph.producers[name]]
    while pending:
        node = pending.pop()
        for slot in data_slots(graph, node):
            if (maker := graph.producers.get(node.inputs[slot])) and maker not in found:
                found[maker] = None
                pending += [maker] if maker not in nodes or keeps_range(graph, maker) else []
    return [node for node in found if node in nodes]


def keep_wide_ranges(
    graph: Graph,
    floats: Floats,
    ranges: Mapping[str, Interval],
    masks: set[str],
    samples: Sequence[Sample],
    least_db: float,
    folder: Path,
) -> None:
    """Adds to `floats`, until no node's own error at 16 bits is within `least_db` of its result. `masks` are exempt."""
    for _ in range(MOST_ROUNDS):
        encodings = _bounded(graph, floats, ranges)
        ruined = _ruined(encodings, masks, samples, least_db, folder)
        causes = [node for name in ruined for node in _causes(graph, encodings.nodes, name)]
        if not causes:
            return
        floats.update(dict.fromkeys(causes, Why.WIDE_RANGE))
    _bounded(graph, floats, ranges)


def _bounded(graph: Graph, floats: Floats, ranges: Mapping[str, Interval]) -> Encodings:
    """Adds to `floats` the nodes that meet an infinity, and returns the 16-bit encodings of the others."""
    while True:
        encodings = Encodings(graph, quantized_nodes(graph, floats), ranges, 16)
        if not (unbounded := encodings.unbounded_nodes()):
            return encodings
        floats.update(dict.fromkeys(unbounded, Why.WIDE_RANGE))
