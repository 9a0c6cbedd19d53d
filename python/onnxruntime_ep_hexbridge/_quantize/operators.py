"""What the quantiser knows of each operator: whether it has a quantised form, and which inputs carry its data."""

import math

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._runner.sessions import Array

Interval = tuple[float, float]
EVERYTHING: Interval = (-math.inf, math.inf)

# fmt: off
LAYERS = ("Conv", "ConvTranspose", "Gemm")
NORMS = ("LayerNormalization", "InstanceNormalization", "GroupNormalization", "RMSNormalization")
# Each element of their result is an element of their first input.
PICKING = (
    "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "GlobalMaxPool", "Identity", "MaxPool",
    "ReduceMax", "ReduceMin", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "TopK", "Transpose",
    "Unsqueeze",
)
ACTIVATIONS = (
    "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "LogSoftmax", "Mish", "Relu", "Sigmoid", "Softmax",
    "Softplus", "Tanh",
)
_UNARY = (
    *PICKING, *ACTIVATIONS, "Abs", "AveragePool", "Clip", "Cos", "CumSum", "Exp", "GlobalAveragePool", "LRN", "Log",
    "LpNormalization", "Neg", "Pad", "Reciprocal", "ReduceMean", "ReduceSum", "Resize", "Sin", "Sqrt",
)
_OF_ALL_INPUTS = (
    "Add", "Concat", "Div", "Einsum", "GridSample", "MatMul", "Max", "Min", "Mul", "PRelu", "Pow", "Sub", "Sum",
)
# fmt: on
_OF_SOME_INPUTS = {"Where": (1, 2), "ScatterND": (0, 2), "ScatterElements": (0, 2)}
# Beyond these, the result differs from that at the bound by less than half a 16-bit step.
_SATURATION: dict[str, Interval] = {
    "Relu": (0, math.inf),
    "HardSwish": (-3, math.inf),
    "Gelu": (-5.5, math.inf),
    "Sigmoid": (-12, 12),
    "Tanh": (-6, 6),
}


def data_slots(graph: Graph, node: Node) -> tuple[int, ...]:
    """The inputs that the node's quantised form takes as quantised tensors, weights aside. Empty if it has no form."""
    if node.op in (*LAYERS, *NORMS):
        has_weights = all(name in graph.constants for name in node.inputs[1:] if name) and not any(node.outputs[1:])
        slots: tuple[int, ...] = (0,) if has_weights and (node.op in NORMS or node.input(2)) else ()
    elif node.op == "AveragePool" and node.get("dilations"):
        slots = ()
    elif node.op in _OF_ALL_INPUTS:
        slots = tuple(range(len(node.inputs)))
    else:
        slots = (0,) if node.op in _UNARY else _OF_SOME_INPUTS.get(node.op, ())
    return slots if all(graph.is_float(node.inputs[slot]) for slot in slots) else ()


def keeps_range(graph: Graph, node: Node) -> bool:
    """Whether the node's result fits every range that holds 0 and its first input."""
    if node.op == "Pad":
        return not node.input(2) or graph.number(node.inputs[2]) == 0
    if node.op == "Resize":
        return node.get("mode") != b"cubic" and not node.get("extrapolation_value")
    return node.op in PICKING


def clamp_bounds(graph: Graph, node: Node) -> Interval | None:
    """The bounds of a Relu, or of a Clip if they are constant."""
    if node.op != "Clip":
        return _SATURATION["Relu"] if node.op == "Relu" else None
    low, high = (graph.number(name) if (name := node.input(1 + side)) else EVERYTHING[side] for side in (0, 1))
    return None if low is None or high is None else (low, high)


def saturation(graph: Graph, node: Node) -> Interval:
    """The values of its first input that the node tells apart."""
    if node.op == "HardSigmoid" and (slope := node.get("alpha", 0.2)) > 0:
        return -node.get("beta", 0.5) / slope, (1 - node.get("beta", 0.5)) / slope
    return clamp_bounds(graph, node) or _SATURATION.get(node.op, EVERYTHING)


def extremes(array: Array) -> Interval:
    """The least interval that holds 0 and the array."""
    return float(array.min(initial=0)), float(array.max(initial=0))


def hull(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)
