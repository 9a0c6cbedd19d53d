"""Bringing a model to one dialect: float32, opset 21 or later, and the standard's operators."""

import copy
import dataclasses
from collections.abc import Iterator

import numpy as np
import onnx
import onnx.version_converter
from onnx import TensorProto, helper, numpy_helper

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.edit import constants_to_weights
from onnxruntime_ep_hexbridge._model.models import graphs_of
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node, attributes_of
from onnxruntime_ep_hexbridge._quantize.storage import graph_of, outline, rename_reads
from onnxruntime_ep_hexbridge._quantize.tensor_types import infer_types

# The first with 16-bit QuantizeLinear, and the IR version that goes with it.
OPSET, IR_VERSION = 21, 10
_HIDDEN = "hexbridge.hidden"


def _nodes_in(proto: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    return (node for graph in graphs_of(proto.graph) for node in graph.node)


def _keep_old_sampling(node: onnx.NodeProto) -> None:
    """Before opset 11, Resize and Upsample sampled in a way that ONNX's converter does not carry over."""
    old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    kept = [attribute for attribute in node.attribute if attribute.name not in old]
    node.ClearField("attribute")
    node.attribute.extend([*kept, *attributes_of(**old).values()])


def _spread_group_weights(graph: Graph, node: Node) -> None:
    """Before opset 21, GroupNormalization had a weight for each group, and not for each channel."""
    shape = graph.type_of(node.inputs[0]).shape
    if shape and shape[1] and all(name in graph.constants for name in node.inputs[1:]):
        repeats = shape[1] // node.get("num_groups")
        spread = [graph.constant(name, np.repeat(graph.constants[name], repeats)) for name in node.inputs[1:]]
        graph.swap(node, dataclasses.replace(node, op=f"{_HIDDEN}.{node.op}", inputs=(node.inputs[0], *spread)))


def with_new_opset(graph: Graph) -> Graph:
    """The model in OPSET, or itself if it is at least that new."""
    old = graph.opset
    if old >= OPSET:
        return graph
    if norms := graph.nodes("GroupNormalization"):
        infer_types(graph)
        for node in norms:
            _spread_group_weights(graph, node)
    proto = outline(graph)
    # ONNX Runtime has operators in the standard's domain that the standard lacks, or lacked then.
    for node in _nodes_in(proto):
        if node.domain in ("", "ai.onnx") and old and not onnx.defs.has(node.op_type, old):
            node.domain = _HIDDEN
    proto.opset_import.append(helper.make_opsetid(_HIDDEN, 1))
    try:
        proto = onnx.version_converter.convert_version(proto, OPSET) if old else proto
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        cause = str(error).rpartition("failed: ")[2]
        raise UsageError(
            f"ONNX cannot convert the model from opset {old} to {OPSET}: {cause}. Export it at a newer opset."
        ) from None
    for node in _nodes_in(proto):
        if node.domain == _HIDDEN:
            node.ClearField("domain")
        if node.op_type == "Resize" and old < 11:
            _keep_old_sampling(node)
    constants_to_weights(proto.graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer} | graph.constants
    shell = copy.deepcopy(graph.shell)
    others = [entry for entry in shell.opset_import if entry.domain not in ("", "ai.onnx")]
    shell.ClearField("opset_import")
    shell.opset_import.extend([helper.make_opsetid("", OPSET), *others])
    shell.ir_version = max(shell.ir_version, IR_VERSION)
    shell.graph.node.extend(proto.graph.node)
    return graph_of(shell, constants)


def _retype_tensor(tensor: onnx.TensorProto, old: int) -> None:
    if tensor.data_type == old:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))


def _retype_node(node: onnx.NodeProto, old: int) -> None:
    for attribute in node.attribute:
        _retype_tensor(attribute.t, old)
        if attribute.name in ("to", "dtype", "output_datatype") and attribute.i == old:
            attribute.i = TensorProto.FLOAT
        for tensor in attribute.g.initializer:
            _retype_tensor(tensor, old)
        for value in (*attribute.g.input, *attribute.g.output, *attribute.g.value_info):
            for kind in value.type, value.type.sequence_type.elem_type:
                if kind.tensor_type.elem_type == old:
                    kind.tensor_type.elem_type = TensorProto.FLOAT
        for inner in attribute.g.node:
            _retype_node(inner, old)


def _retype(graph: Graph, old: int) -> None:
    for name, array in graph.constants.items():
        if graph.type_of(name).element == old and name not in graph.outputs:
            graph.constants[name] = array.astype(np.float32)
    ports = [*graph.shell.graph.input, *graph.shell.graph.output]
    names = dict.fromkeys(value.name for value in ports if value.type.tensor_type.elem_type == old)
    inner = {name: graph.fresh(f"{name}_float32") for name in names}
    made = set(graph.producers)
    for node in graph.nodes():
        holder = onnx.GraphProto(node=[node.proto()])
        rename_reads(holder, inner)
        _retype_node(proto := holder.node[0], old)
        proto.output[:] = [inner.get(name, name) for name in proto.output]
        graph.remove(node)
        graph.insert(Node.of(proto, node.place))
    for port, name in inner.items():
        source, result, to = (name, port, old) if port in made else (port, name, TensorProto.FLOAT)
        place = graph.producers[name].place if port in made else -1
        graph.insert(Node("Cast", (source,), (result,), graph.fresh(f"{port}_cast"), attributes_of(to=to), (), place))


def compute_in_float32(graph: Graph) -> None:
    """Float16 cannot hold a fine scale, and float64 cannot be quantised. Inputs and outputs keep their types.

    Float64 is changed only if the layers have it. Elsewhere it is there for its precision.
    """
    _retype(graph, TensorProto.FLOAT16)
    weights = (graph.constants.get(node.inputs[1]) for node in graph.nodes("Conv", "Gemm", "MatMul"))
    if any(array is not None and array.dtype == np.float64 for array in weights):
        _retype(graph, TensorProto.DOUBLE)


def foreign_operators(graph: Graph) -> list[str]:
    """The operators of the model that ONNX does not define."""
    nodes = _nodes_in(onnx.ModelProto(graph=onnx.GraphProto(node=[node.proto() for node in graph.nodes()])))
    found = {(node.domain.removeprefix("ai.onnx") and node.domain, node.op_type) for node in nodes}
    return sorted(f"{domain}.{op}".lstrip(".") for domain, op in found if not onnx.defs.has(op, domain))


def drop_unused_domains(graph: Graph) -> None:
    used = {node.domain for node in _nodes_in(outline(graph))} | {"", "ai.onnx"}
    kept = [entry for entry in graph.shell.opset_import if entry.domain in used]
    graph.shell.ClearField("opset_import")
    graph.shell.opset_import.extend(kept)
