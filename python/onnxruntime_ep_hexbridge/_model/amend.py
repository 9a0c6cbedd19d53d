"""Small changes that a tool makes to its own copy of the user's model."""

import copy
import zlib
from collections.abc import Iterable, Iterator

import onnx
from onnx import numpy_helper

from onnxruntime_ep_hexbridge._model.edit import constants_to_weights
from onnxruntime_ep_hexbridge._model.models import (
    Model,
    bodies_of,
    copy_to_one_folder,
    graphs_of,
    save_with_weights_apart,
)
from onnxruntime_ep_hexbridge._runner.folders import weights_folder

# ONNX Runtime holds a larger initializer by its address.
_LARGEST_INLINE_BYTES = 127
_RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


def _keep_changes(model: Model) -> None:
    """Makes sessions open `model.proto` as it is now. The user's files stay as they are."""
    if model.path == model.origin and not model.is_in_memory:
        copy_to_one_folder(model)
    model.path.write_bytes(model.proto.SerializeToString())


def _with_inner(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        yield from (inner for body in bodies_of(node) for graph in graphs_of(body) for inner in graph.node)


def seed_random_operators(model: Model, seed: int) -> None:
    """Gives each random operator a seed, unless it has one, so that every session's first run draws the same values.

    Such operators run on ONNX Runtime under any provider. A seed follows from the node's name, which a context model
    keeps.
    """
    nodes = [*model.proto.graph.node, *(node for function in model.proto.functions for node in function.node)]
    unseeded = [
        node
        for node in _with_inner(nodes)
        # A Dropout draws only if its third input says that it is training.
        if node.op_type in _RANDOM or (node.op_type == "Dropout" and any(node.input[2:]))
        if node.domain in ("", "ai.onnx") and all(attribute.name != "seed" for attribute in node.attribute)
    ]
    for node in unseeded:
        number = zlib.crc32(f"{seed} {node.name or node.output[0]}".encode()) % 2**24 + 1  # a float holds it exactly
        node.attribute.append(
            onnx.helper.make_attribute("seed", number if node.op_type == "Dropout" else float(number))
        )
    if unseeded:
        _keep_changes(model)


def _hand_weights_down(graph: onnx.GraphProto, outer: dict[str, onnx.TensorProto]) -> None:
    """Gives the graph, and each body in it, its own copy of the `outer` weights that its nodes read."""
    constants_to_weights(graph)
    inputs = {value.name for value in graph.input}
    weights = {name: tensor for name, tensor in outer.items() if name not in inputs}
    weights |= {tensor.name: tensor for tensor in graph.initializer if tensor.name not in inputs}
    for body in (body for node in graph.node for body in bodies_of(node)):
        _hand_weights_down(body, weights)
    read = {name for node in graph.node for name in node.input}.union(value.name for value in graph.output)
    kept = [tensor for tensor in graph.initializer if tensor.name in inputs]
    kept += [tensor for name, tensor in weights.items() if name in read]
    # Only raw data can move to a file.
    is_raw = [tensor.HasField("raw_data") or tensor.data_type == onnx.TensorProto.STRING for tensor in kept]
    copies = [
        copy.deepcopy(tensor) if raw else numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name)
        for tensor, raw in zip(kept, is_raw, strict=True)
    ]
    del graph.initializer[:]
    graph.initializer.extend(copies)


def make_bodies_savable(model: Model) -> None:
    """Lets ONNX Runtime write a context model in which an If, a Loop or a Scan stays as it is.

    It leaves out a weight that only a body reads from outside, and fails on a body's own unless that is external data.
    """
    proto = model.with_weights()
    _hand_weights_down(proto.graph, {})
    model.path = model.temporary_files.enter_context(weights_folder()) / model.origin.name
    save_with_weights_apart(proto, model.path, _LARGEST_INLINE_BYTES + 1)
