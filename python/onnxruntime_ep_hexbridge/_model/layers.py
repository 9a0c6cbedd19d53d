"""A model as layers: the smallest groups of nodes whose results can be looked at without changing how they compute.

A layer is one node, or a quantised operator with its DequantizeLinear and QuantizeLinear nodes. Arithmetic on constants
and shapes belongs to no layer.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError
from onnxruntime_ep_hexbridge._model.compare import QuantParams
from onnxruntime_ep_hexbridge._model.edit import REFERENCE, ModelWithInputs, operands
from onnxruntime_ep_hexbridge._runner import sessions

WINDOW_BYTES = 512 << 20
QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_ARRAY_TYPES = {
    f"tensor({name})"
    for name in ["float", "float16", "double", "bool", "string"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
}


@dataclass
class Layer:
    main: onnx.NodeProto  # the node that does the work, after which the layer is named
    last: onnx.NodeProto  # the node that gives its outputs: the main one, or its QuantizeLinear
    members: list[int]  # the indices of its nodes in the model
    inputs: list[str]  # the model's inputs and other layers' outputs
    outputs: list[str]


def array_names(case: ModelWithInputs) -> set[str]:
    """The names of the nodes' outputs that NumPy can hold, which leaves out sequences, maps and packed integers."""
    names = [name for node in case.nodes for name in node.output if name]
    with case.variant(case.nodes, names, case.feed, {}).saved() as path:
        try:
            values = sessions.open_session(path, REFERENCE).get_outputs()
        except HexbridgeError as error:
            raise UsageError(f"ONNX Runtime's CPU provider, which gives the right answers, fails: {error}") from None
    return {value.name for value in values if value.type in _ARRAY_TYPES}


def fixed_values(case: ModelWithInputs) -> set[str]:
    """The names of the values that follow from constants and shapes alone."""
    fixed = {tensor.name for tensor in case.proto.graph.initializer}
    for node in case.nodes:
        is_random = node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        if node.op_type in ("Shape", "Size") or (fixed.issuperset(operands(node)) and not is_random):
            fixed.update(node.output)
    return fixed


def _inner_values(case: ModelWithInputs, arrays: set[str], fixed: set[str]) -> set[str]:
    """The values that lie inside a layer.

    Making one an output would stop a backend from fusing a quantised operator, or NumPy cannot hold it.
    """
    readers = defaultdict(list)
    for node in case.nodes:
        for name in operands(node):
            readers[name].append(node)
    inner, quantized = set(), set()
    for node in reversed(case.nodes):
        for name in filter(None, node.output):
            # A backend folds an activation into the quantiser that follows it.
            if readers[name] and all(
                reader.input[:1] == [name]
                and (
                    reader.op_type == QUANTIZE or (reader.op_type in ("Relu", "Clip") and reader.output[0] in quantized)
                )
                for reader in readers[name]
            ):
                quantized.add(name)
            if node.op_type == DEQUANTIZE or (name not in fixed and (name in quantized or name not in arrays)):
                inner.add(name)
    return inner


def find_layers(case: ModelWithInputs, arrays: set[str]) -> list[Layer]:
    """The model's layers, in order. `arrays` is the result of `array_names`."""
    nodes, fixed, results = case.nodes, fixed_values(case), set(case.outputs)
    inner = _inner_values(case, arrays, fixed)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    layers = []
    for index, node in enumerate(nodes):
        outputs = [
            name for name in node.output if name and name not in fixed and (name in results or name not in inner)
        ]
        if not outputs:
            continue
        members, inputs, pending = {index}, [], operands(node)
        while pending:
            name = pending.pop()
            if name in inner and producers[name] not in members:
                members.add(producers[name])
                pending += operands(nodes[producers[name]])
            elif name not in inner and name not in fixed and name not in inputs:
                inputs.append(name)
        workers = [nodes[place] for place in sorted(members) if nodes[place].op_type not in (QUANTIZE, DEQUANTIZE)]
        main = workers[0] if workers and node.op_type == QUANTIZE else node
        layers.append(Layer(main, node, sorted(members), inputs, outputs))
    return layers


def keep_layers(case: ModelWithInputs, layers: Sequence[Layer], kept: Sequence[Layer]) -> ModelWithInputs:
    """A variant with only the `kept` layers. What the others computed for them becomes its inputs or constants."""
    all_nodes, fixed, chosen = case.nodes, fixed_values(case), set(map(id, kept))
    nodes = [all_nodes[place] for place in sorted({place for layer in kept for place in layer.members})]
    inside = {name for layer in kept for name in layer.inputs}
    outside = {name for layer in layers if id(layer) not in chosen for name in layer.inputs}.union(case.outputs)
    outputs = [name for layer in kept for name in layer.outputs if name in outside or name not in inside]
    present = {name for node in nodes for name in node.output}.union(case.feed)
    present.update(tensor.name for tensor in case.proto.graph.initializer)
    missing = sorted({name for node in nodes for name in operands(node)} - present)
    values = case.exposing(missing).reference() if missing else {}
    feed = case.feed | {name: array for name, array in values.items() if name not in fixed}
    return case.variant(nodes, outputs, feed, {name: array for name, array in values.items() if name in fixed})


def windows(case: ModelWithInputs, layers: Sequence[Layer], arrays: set[str]) -> Iterator[list[Layer]]:
    """Splits the layers into consecutive groups, each of whose outputs fit in WINDOW_BYTES together.

    A layer with an output that NumPy cannot hold is left out.
    """
    names = [name for layer in layers for name in layer.outputs if name in arrays]
    probes = [helper.make_node("Shape", [name], [f"{name}\nshape"]) for name in names]
    outputs = [probe.output[0] for probe in probes]
    shapes = case.variant(case.nodes + probes, outputs, case.feed, {}).reference() if names else {}
    window: list[Layer] = []
    size = 0
    for layer in layers:
        if not arrays.issuperset(layer.outputs):
            continue
        own = sum(4 * math.prod(shapes[f"{name}\nshape"].tolist()) for name in layer.outputs)
        if window and size + own > WINDOW_BYTES:
            yield window
            window, size = [], 0
        window.append(layer)
        size += own
    if window:
        yield window


def quantizers(case: ModelWithInputs) -> dict[str, tuple[float, float]]:
    """The scale and zero point of each per-tensor QuantizeLinear and DequantizeLinear, by the name of its output."""
    scalars = {
        tensor.name: float(numpy_helper.to_array(tensor).item())
        for tensor in case.proto.graph.initializer
        if math.prod(tensor.dims) == 1 and tensor.data_type != onnx.TensorProto.STRING and not tensor.external_data
    }
    return {
        node.output[0]: (scalars[node.input[1]], scalars.get(node.input[2], 0) if len(node.input) > 2 else 0)
        for node in case.nodes
        if node.op_type in (QUANTIZE, DEQUANTIZE) and node.input[1] in scalars
    }


def quant_params(case: ModelWithInputs) -> dict[str, QuantParams]:
    """The quantisation of each value that is quantised, or that comes straight from a DequantizeLinear."""
    known, found = quantizers(case), {}
    for node in case.nodes:
        scale, zero = known.get(node.output[0], (0, 0))
        if node.op_type == DEQUANTIZE and scale:
            found[node.output[0]] = QuantParams(abs(scale))
        elif node.op_type in (QUANTIZE, "DynamicQuantizeLinear") or node.op_type.startswith("QLinear"):
            found[node.output[0]] = QuantParams(1, zero)
    return found


def quantizer_range(scale: float, zero: float, dtype: np.dtype[np.integer]) -> tuple[float, float]:
    """The lowest and the highest real value that a quantiser can represent."""
    limits = np.iinfo(dtype)
    return (limits.min - zero) * scale, (limits.max - zero) * scale
