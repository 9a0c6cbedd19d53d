"""Making variants of a model: with more outputs, or with fewer nodes."""

import heapq
import itertools
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model, bodies_of, save_with_weights_apart
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed

REFERENCE = SessionConfig(optimize=False, is_reference=True)
_serial_numbers = itertools.count()


def operands(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads: its inputs, and the outer values that its If, Loop or Scan bodies use."""
    names = [name for name in node.input if name]
    for body in bodies_of(node):
        own = {value.name for value in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in operands(inner)] + [value.name for value in body.output]
        names += [name for name in read if name not in own]
    return names


def declare(name: str, array: Array) -> onnx.ValueInfoProto:
    """The declaration of a graph input with this array's type and shape."""
    kind = onnx.TensorProto.STRING if array.dtype.kind in "OU" else helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


@dataclass
class ModelWithInputs:
    """A model together with arrays for its inputs, which the code calls a case.

    Its large weights lie in one file in `folder`, so that the variants that are cut from it can share them.
    """

    proto: onnx.ModelProto
    feed: Feed
    folder: Path

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        return list(self.proto.graph.node)

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.proto.graph.output]

    def variant(
        self, nodes: Iterable[onnx.NodeProto], outputs: Iterable[str], feed: Feed, constants: Feed
    ) -> "ModelWithInputs":
        """A model of these nodes and outputs, with only the inputs and weights that they read.

        `feed` offers its inputs, and `constants` are new weights. ONNX Runtime infers the types of new outputs.
        """
        nodes, outputs, old = list(nodes), list(dict.fromkeys(outputs)), self.proto.graph
        made = {name for node in nodes for name in node.output}
        read = {name for node in nodes for name in operands(node)}.union(outputs) - made
        feed = {name: array for name, array in feed.items() if name in read}
        known = {value.name: value for value in (*old.value_info, *old.output)}
        graph = helper.make_graph(
            nodes,
            "variant",
            [declare(name, array) for name, array in feed.items()],
            [known.get(name) or onnx.ValueInfoProto(name=name) for name in outputs],
            [tensor for tensor in old.initializer if tensor.name in read and tensor.name not in feed]
            + [numpy_helper.from_array(array, name) for name, array in constants.items()],
            value_info=[known[name] for name in sorted(made.intersection(known).difference(outputs))],
            sparse_initializer=[tensor for tensor in old.sparse_initializer if tensor.values.name in read],
        )
        proto = helper.make_model(
            graph, opset_imports=self.proto.opset_import, ir_version=max(self.proto.ir_version, 4)
        )
        return ModelWithInputs(proto, feed, self.folder)

    def needed_for(self, names: Iterable[str], given: Container[str] = ()) -> list[onnx.NodeProto]:
        """The nodes that are needed to compute `names`, when the inputs and the values in `given` are known."""
        wanted, nodes = set(names), []
        for node in reversed(self.proto.graph.node):
            if wanted.intersection(node.output):
                nodes.append(node)
                wanted.update(name for name in operands(node) if name not in given)
        return nodes[::-1]

    def exposing(self, names: Iterable[str]) -> "ModelWithInputs":
        """A variant whose outputs are these values, without the nodes that they do not need."""
        names = list(names)
        return self.variant(self.needed_for(names), names, self.feed, {})

    @contextmanager
    def saved(self) -> Iterator[Path]:
        """Yields the path of a temporary file that holds the model, beside its weights."""
        path = self.folder / f"variant{next(_serial_numbers)}.onnx"
        path.write_bytes(self.proto.SerializeToString())
        try:
            yield path
        finally:
            path.unlink()

    def reference(self) -> Feed:
        """The right outputs: those of ONNX Runtime's CPU provider, with its optimiser off."""
        with self.saved() as path:
            try:
                return sessions.run_once(path, REFERENCE, self.feed)[0]
            except HexbridgeError as error:
                raise UsageError(
                    f"ONNX Runtime's CPU provider, which gives the right answers, fails: {error}"
                ) from None


def _in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Sorts the nodes topologically, moving as few as it can. ONNX Runtime accepts any order, so files may have any."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}
    waits = [{producers[name] for name in operands(node) if name in producers} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(waits):
        for producer in earlier:
            readers[producer].append(index)
    ready, order = [index for index, earlier in enumerate(waits) if not earlier], []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            waits[reader].remove(done)
            if not waits[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        raise UsageError("the model's nodes form a cycle")
    return [nodes[index] for index in order]


def _constant_of(node: onnx.NodeProto) -> onnx.TensorProto | None:
    if node.op_type != "Constant" or len(node.attribute) != 1:
        return None
    kind, value = node.attribute[0].name, helper.get_attribute_value(node.attribute[0])
    if kind.startswith(("value_float", "value_int")):
        value = numpy_helper.from_array(np.array(value, np.float32 if "float" in kind else np.int64))
    elif kind.startswith("value_string"):
        dims, texts = ([len(value)], value) if isinstance(value, list) else ([], [value])
        value = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=dims, string_data=texts)
    if not isinstance(value, onnx.TensorProto):
        return None
    value.name = node.output[0]
    return value


def constants_to_weights(graph: onnx.GraphProto) -> None:
    """Replaces the graph's Constant nodes with initializers, in place."""
    constants = [_constant_of(node) for node in graph.node]
    graph.initializer.extend(tensor for tensor in constants if tensor is not None)
    for index in reversed(range(len(constants))):
        if constants[index] is not None:
            del graph.node[index]


def prepare_for_editing(model: Model, feed: Feed, folder: Path) -> ModelWithInputs:
    """Copies the model's weights into `folder`, and returns the model in a form that variants can be cut from.

    Its functions are inlined, its nodes are sorted and named as the provider names them, and its inputs have the shapes
    of `feed`.
    """
    if is_context_model(model.proto):
        raise UsageError(f"{model.name} is a context model, whose layers are compiled away. Give the original model.")
    proto = model.with_weights()
    constants_to_weights(proto.graph)
    save_with_weights_apart(proto, folder / "weights.onnx")
    # Protobuf frees a message's memory only as a whole, so the model is read again to drop its weights.
    proto = onnx.load(folder / "weights.onnx", load_external_data=False)
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
        constants_to_weights(proto.graph)
    for node in proto.graph.node:
        node.name = node.name or f"{node.op_type}_{node.output[0] if node.output else ''}"
    case = ModelWithInputs(proto, feed, folder)
    return case.variant(_in_order(case.nodes), case.outputs, feed, {})
