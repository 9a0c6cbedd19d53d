"""Attention masks, whose huge values would take all of a quantised range, and which the samples may never use."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node, attributes_of
from onnxruntime_ep_hexbridge._quantize.operators import PICKING, Interval, extremes, hull
from onnxruntime_ep_hexbridge._runner.sessions import Array

# The least that exporters add to hide a score is -10,000.
SMALLEST_MASK = 9999
# A score this far below the others has a weight of a few millionths.
_NEGLIGIBLE = 12
_FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE
_ADDITIVE = (*PICKING, "Add", "Cast", "Clip", "Concat", "Max", "Min", "Pad", "ScatterND", "Sum", "Trilu", "Where")
# A mask may also be compared with its own value, which must then shrink alike.
_CARRYING = (*_ADDITIVE, "And", "ConstantOfShape", "Equal", "Mul", "Neg", "Not", "Or", "Sub")


def _before_softmax(graph: Graph, ops: tuple[str, ...]) -> list[Node]:
    """The nodes of these operators from which a softmax's input is computed, in the graph's order."""
    wanted, found = {node.inputs[0] for node in graph.nodes("Softmax", "LogSoftmax")}, []
    for node in reversed(graph.nodes(*ops)):
        if wanted.intersection(node.outputs):
            found.append(node)
            wanted.update(node.inputs)
    return found[::-1]


def mask_nodes(graph: Graph) -> list[Node]:
    """The nodes that may build a mask or apply it."""
    return _before_softmax(graph, _CARRYING)


def _shrunk(values: Array, depth: float, *, is_factor: bool = False) -> Array | None:
    """None if the values are no mask. A factor may be positive, as in (flag - 1) * 1e9."""
    if values.dtype != np.float32:
        return None
    is_huge = (np.abs(values) if is_factor else -values) >= SMALLEST_MASK
    return np.where(is_huge, np.sign(values) * np.float32(depth), values) if is_huge.any() else None


def given_masks(graph: Graph, given: Mapping[str, Interval]) -> list[str]:
    """The inputs that are added to scores, and that hold a mask's value or nothing but zeros."""
    added = {name for node in _before_softmax(graph, _ADDITIVE) for name in node.inputs}
    floats = [name for name in given if name in added and graph.type_of(name).element in _FLOATS]
    return [name for name in floats if given[name][0] <= -SMALLEST_MASK or given[name] == (0, 0)]


@dataclass
class Masks:
    """What `shrink_masks` did."""

    count: int = 0
    ranges: dict[str, Interval] = field(default_factory=dict)  # of the masks that the caller gives


def shrink_masks(graph: Graph, depth: float, given: Mapping[str, Interval]) -> Masks:
    """Lets each mask subtract `depth` and no more. `given` has the extremes of each input in the samples."""
    masks = Masks()
    for node in mask_nodes(graph):
        if node.op == "ConstantOfShape" and node.attributes:
            if (value := _shrunk(numpy_helper.to_array(node.get("value")), depth)) is not None:
                graph.swap(
                    node, dataclasses.replace(node, attributes=attributes_of(value=numpy_helper.from_array(value)))
                )
                masks.count += 1
        elif node.op != "Clip":
            constants = {name: graph.constants[name] for name in node.inputs if name in graph.constants}
            shrunk = {name: _shrunk(array, depth, is_factor=node.op == "Mul") for name, array in constants.items()}
            if names := {name: graph.constant(f"{name}_shrunk", a) for name, a in shrunk.items() if a is not None}:
                graph.rewire(node, [names.get(name, name) for name in node.inputs])
                masks.count += 1
    for name in given_masks(graph, given):
        if not graph.is_float(name):
            name = next((node.output for node in graph.readers(name) if node.op == "Cast"), name)
        readers = graph.readers(name)
        clipped = graph.add("Clip", [name, graph.constant(f"{name}_floor", -depth, np.float32)], f"{name}_shrunk")
        graph.types[clipped] = graph.type_of(name)
        for reader in readers:
            graph.rewire(reader, [clipped if read == name else read for read in reader.inputs])
        masks.ranges |= {name: (-depth, 0), clipped: (-depth, 0)}
        masks.count += 1
    return masks


def cut_masked_scores(graph: Graph, masked: set[str], ranges: dict[str, Interval]) -> None:
    """Ends the range of masked scores a little below that of the scores, for the sake of a finer step.

    A masked score is then held at that end, where its weight is still nothing.
    """
    for softmax in graph.nodes("Softmax"):
        name = softmax.inputs[0]
        if name in masked and graph.only_reader(name) and (node := graph.made_by(name, "Add", "Sub", "Where")):
            scores = [ranges[x] for x in node.inputs if x in ranges and x not in masked]
            if len(scores) == 1:
                ranges[name] = max(ranges[name][0], scores[0][0] - _NEGLIGIBLE), ranges[name][1]


def _interval(node: Node, operands: list[Interval]) -> Interval:
    if node.op == "Neg" or node.op == "Sub":
        operands = [*operands[:-1], (-operands[-1][1], -operands[-1][0])]
    if node.op == "Mul":
        products = [a * b for a in operands[0] for b in operands[1] if a and b]
        return min(products, default=0), max(products, default=0)
    if node.op in ("Add", "Sub", "Sum"):
        return sum(low for low, _ in operands), sum(high for _, high in operands)
    return hull(*operands)


def allow_for_masks(graph: Graph, masks: Masks, ranges: dict[str, Interval]) -> set[str]:
    """Widens `ranges` to what a mask can make of them, and returns the tensors that it bears on.

    Samples with no padding leave a mask all zeros, and a range that was only measured would then hide nothing.
    """
    nodes = mask_nodes(graph)
    read = {name for node in nodes for name in node.inputs}
    flags = [name for name in graph.inputs if name in read and name in ranges and hull(ranges[name], (0, 1)) == (0, 1)]
    touched = dict.fromkeys(flags, (0.0, 1.0)) | masks.ranges

    def known(name: str) -> Interval:
        if (number := graph.number(name)) is not None:
            return number, number
        return extremes(graph.constants[name]) if name in graph.constants else touched.get(name, ranges[name])

    for node in (node for node in nodes if node.output in ranges and node.output not in masks.ranges):
        floats = [name for name in node.inputs[: 1 if node.op == "Clip" else None] if graph.is_float(name)]
        if node.op == "ConstantOfShape":
            possible = extremes(numpy_helper.to_array(node.get("value"))) if node.attributes else (0, 0)
        elif not floats:
            possible = 0, 1
        elif node.op == "Where" or any(name in touched for name in floats):
            possible = _interval(node, [known(name) for name in floats])
        else:
            continue
        touched[node.output] = hull(possible, ranges[node.output])
    ranges.update({name: hull(interval, ranges[name]) for name, interval in touched.items()})
    return set(touched)
