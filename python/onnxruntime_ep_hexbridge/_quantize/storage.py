"""Reading a model into a Graph, and writing a Graph as a model."""

import copy
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from onnxruntime_ep_hexbridge._model.edit import constants_to_weights
from onnxruntime_ep_hexbridge._model.model_files import load_external_data
from onnxruntime_ep_hexbridge._model.models import SMALLEST_EXTERNAL_BYTES, Model, graphs_of
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._runner.sessions import Array

# Protobuf's limit for one message.
LARGEST_FILE_BYTES = 2**31 - 1
# A constant with more elements is a weight, and never a shape or a list of axes.
MOST_PARAMETER_ELEMENTS = 256
# What a tensor takes in a file besides its name and its values is less than this.
_TENSOR_HEADER_BYTES = 128
_PAGE_BYTES = 1 << 16


def _array_of(tensor: onnx.TensorProto, model: Path) -> Array:
    """Each tensor gets a message of its own, since Protobuf frees a message's memory only as a whole."""
    holder = onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor]))
    load_external_data(holder, model)
    return numpy_helper.to_array(holder.graph.initializer[0])


def _dense(sparse: onnx.SparseTensorProto, model: Path) -> Array:
    values, indices = _array_of(sparse.values, model), _array_of(sparse.indices, model)
    array = np.zeros(tuple(sparse.dims), values.dtype)
    np.put(array, indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape), values)
    return array


def rename_reads(body: onnx.GraphProto, names: dict[str, str]) -> None:
    """Renames what the nodes of a body, and of the bodies in it, read."""
    for node in (node for graph in graphs_of(body) for node in graph.node):
        node.input[:] = [names.get(name, name) for name in node.input]


def _hoist_weights(main: onnx.GraphProto, model: Path) -> dict[str, Array]:
    """Takes the weights out of the bodies of If, Loop and Scan, and returns them under names that are unique."""
    taken = {name for graph in graphs_of(main) for node in graph.node for name in node.output}
    taken.update(value.name for graph in graphs_of(main) for value in (*graph.input, *graph.initializer))
    for graph in graphs_of(main):
        constants_to_weights(graph)
    weights = {}
    # Inner bodies come first, since a name of theirs hides the same name further out.
    for body in list(graphs_of(main))[:0:-1]:
        ports, names = {value.name for value in (*body.input, *body.output)}, dict[str, str]()
        for index, tensor in reversed(list(enumerate(body.initializer))):
            if np.prod(tensor.dims) > MOST_PARAMETER_ELEMENTS and tensor.name not in ports:
                name = tensor.name
                while name in taken:
                    name += "_"
                taken.add(names.setdefault(tensor.name, name))
                weights[name] = _array_of(tensor, model)
                del body.initializer[index]
        rename_reads(body, names)
    return weights


def graph_of(proto: onnx.ModelProto, constants: dict[str, Array]) -> Graph:
    """The Graph of a model's nodes and these constants. An initializer of an input stays in the shell."""
    nodes = [Node.of(node, place) for place, node in enumerate(proto.graph.node)]
    for part in "node", "value_info", "sparse_initializer", "quantization_annotation":
        proto.graph.ClearField(part)
    return Graph(copy.deepcopy(proto), nodes, constants)


def read_graph(model: Model, fed: Collection[str] = ()) -> tuple[Graph, list[str]]:
    """The model with its weights, and the inputs that became constants.

    Some exporters list every weight as an input. Those of such a model that are not `fed` become constants.
    """
    proto = onnx.inliner.inline_local_functions(model.proto) if model.proto.functions else copy.deepcopy(model.proto)
    main = proto.graph
    constants = _hoist_weights(main, model.path)
    listed = {value.name for value in main.input}
    optional = [tensor for tensor in main.initializer if tensor.name in listed and tensor.name not in fed]
    lists_weights = proto.ir_version < 4 or any(len(t.dims) > 1 and min(t.dims[:2]) > 1 for t in optional)
    frozen = [tensor.name for tensor in optional if lists_weights]
    listed.difference_update(frozen)
    inputs = [value for value in main.input if value.name in listed]
    defaults = [tensor for tensor in main.initializer if tensor.name in listed]
    constants |= {
        tensor.name: _array_of(tensor, model.path) for tensor in main.initializer if tensor.name not in listed
    }
    constants |= {sparse.values.name: _dense(sparse, model.path) for sparse in main.sparse_initializer}
    for part in "input", "initializer", "sparse_initializer":
        main.ClearField(part)
    main.input.extend(inputs)
    main.initializer.extend(defaults)
    load_external_data(proto, model.path)
    # Before version 4, a model had to list its constants as inputs.
    frozen = frozen if proto.ir_version >= 4 else []
    proto.ir_version = max(proto.ir_version, 4)
    graph = graph_of(proto, constants)
    graph.drop_unread()
    return graph, frozen


def _with_nodes(graph: Graph) -> onnx.ModelProto:
    proto = copy.deepcopy(graph.shell)
    proto.graph.node.extend(node.proto() for node in graph.nodes())
    return proto


def outline(graph: Graph) -> onnx.ModelProto:
    """The model with its weights as inputs, which ONNX's tools can copy about at no cost.

    Outputs have no shapes, and no size is negative: exporters get the first wrong, and write the second for any size.
    """
    proto = _with_nodes(graph)
    proto.graph.ClearField("initializer")
    for dim in (dim for value in proto.graph.input for dim in value.type.tensor_type.shape.dim if dim.dim_value < 0):
        dim.Clear()
    for value in (value for value in proto.graph.output if value.type.HasField("tensor_type")):
        value.type.tensor_type.ClearField("shape")
    for name, array in graph.constants.items():
        if array.size > MOST_PARAMETER_ELEMENTS:
            proto.graph.input.append(helper.make_tensor_value_info(name, graph.type_of(name).element, array.shape))
        else:
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def with_outputs(graph: Graph, names: Iterable[str]) -> Graph:
    """A copy that computes these tensors, and nothing else. ONNX Runtime infers their types."""
    other, known = graph.copy(), {value.name: value for value in graph.shell.graph.output}
    other.shell.graph.ClearField("output")
    other.shell.graph.output.extend(known.get(name) or onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    other.drop_unread()
    return other


def write_graph(graph: Graph, path: Path, *, external: bool = False) -> None:
    """Writes the model. If it is too large for one file, or `external`, its weights go to PATH.data."""
    proto = _with_nodes(graph)
    size = sum(array.nbytes + len(name.encode()) + _TENSOR_HEADER_BYTES for name, array in graph.constants.items())
    if not external and proto.ByteSize() + size <= LARGEST_FILE_BYTES:
        for name, array in graph.constants.items():
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
    else:
        with data_file(path).open("wb") as data:
            for name, array in graph.constants.items():
                tensor = numpy_helper.from_array(array, name)
                if len(content := tensor.raw_data) >= SMALLEST_EXTERNAL_BYTES and array.size > MOST_PARAMETER_ELEMENTS:
                    # ONNX Runtime maps a large tensor into memory, which Windows allows only at these offsets.
                    data.write(bytes(-data.tell() % (_PAGE_BYTES if len(content) > 16 * _PAGE_BYTES else 64)))
                    tensor.ClearField("raw_data")
                    tensor.data_location = onnx.TensorProto.EXTERNAL
                    for key, value in (
                        ("location", data_file(path).name),
                        ("offset", data.tell()),
                        ("length", len(content)),
                    ):
                        tensor.external_data.add(key=key, value=str(value))
                    data.write(content)
                proto.graph.initializer.append(tensor)
    path.write_bytes(proto.SerializeToString(deterministic=True))


def data_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.data")
