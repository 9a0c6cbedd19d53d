"""A model in a form that is cheap to edit: nodes that know their neighbours, and constants as arrays."""

import copy
import dataclasses
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.edit import operands
from onnxruntime_ep_hexbridge._runner.sessions import Array

# They read only the shape of their input.
SIZE_READERS = ("Shape", "Size")


@dataclass(frozen=True)
class TensorType:
    element: int = 0  # a TensorProto.DataType; 0 if it is unknown, or the value is not a tensor
    shape: tuple[int | None, ...] | None = None


@dataclass(frozen=True, eq=False)
class Node:
    """A node, which never changes once it is made. An operator outside the standard is `domain.Name`."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    name: str = ""
    attributes: dict[str, onnx.AttributeProto] = field(default_factory=dict)
    captured: tuple[str, ...] = ()  # the outer values that its bodies read
    place: int = 0  # in the original model, whose order is kept where it can be

    @staticmethod
    def of(proto: onnx.NodeProto, place: int) -> "Node":
        op = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
        captured = tuple(dict.fromkeys(operands(proto)[sum(map(bool, proto.input)) :]))
        attributes = {attribute.name: copy.deepcopy(attribute) for attribute in proto.attribute}
        return Node(op, tuple(proto.input), tuple(proto.output), proto.name, attributes, captured, place)

    def proto(self) -> onnx.NodeProto:
        domain, _, op_type = self.op.rpartition(".")
        proto = helper.make_node(op_type, self.inputs, self.outputs, self.name, domain=domain or None)
        proto.attribute.extend(self.attributes.values())
        return proto

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def reads(self) -> list[str]:
        return [name for name in dict.fromkeys((*self.inputs, *self.captured)) if name]

    @property
    def label(self) -> str:
        return self.name or self.output

    def input(self, index: int) -> str:
        """Empty if the node lacks that input."""
        return self.inputs[index] if index < len(self.inputs) else ""

    def get(self, attribute: str, default: Any = None) -> Any:
        return helper.get_attribute_value(self.attributes[attribute]) if attribute in self.attributes else default


def attributes_of(**values: object) -> dict[str, onnx.AttributeProto]:
    return {name: helper.make_attribute(name, value) for name, value in values.items()}


class Graph:
    """The main graph of a model. `shell` is the model without its nodes and constants.

    Constants are shared between copies, so they are replaced and never written to.
    """

    def __init__(self, shell: onnx.ModelProto, nodes: Iterable[Node], constants: dict[str, Array]) -> None:
        self.shell = shell
        self.constants = constants
        self.types: dict[str, TensorType] = {}
        self.producers: dict[str, Node] = {}
        self._readers: defaultdict[str, list[Node]] = defaultdict(list)
        self._nodes: dict[Node, None] = {}
        self._names = {*constants, *self.inputs}
        self._place = 0
        for node in nodes:
            self.insert(node)

    def copy(self) -> "Graph":
        other = Graph(copy.deepcopy(self.shell), self._nodes, dict(self.constants))
        other.types = dict(self.types)
        return other

    @property
    def inputs(self) -> list[str]:
        return [value.name for value in self.shell.graph.input]

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.shell.graph.output]

    @property
    def opset(self) -> int:
        return max((entry.version for entry in self.shell.opset_import if entry.domain in ("", "ai.onnx")), default=0)

    def __contains__(self, node: Node) -> bool:
        return node in self._nodes

    def nodes(self, *ops: str) -> list[Node]:
        """The nodes, or those of these operators, each after all that it depends on."""
        serials = {node: serial for serial, node in enumerate(self._nodes)}
        waits = {node: sum(name in self.producers for name in node.reads) for node in serials}
        ready = [(node.place, serial, node) for node, serial in serials.items() if not waits[node]]
        heapq.heapify(ready)
        order = []
        while ready:
            order.append(node := heapq.heappop(ready)[2])
            for reader in (reader for name in node.outputs for reader in self._readers[name]):
                waits[reader] -= 1
                if not waits[reader]:
                    heapq.heappush(ready, (reader.place, serials[reader], reader))
        if len(order) < len(serials):
            raise UsageError("the model's nodes form a cycle")
        return [node for node in order if not ops or node.op in ops]

    def readers(self, name: str) -> list[Node]:
        """The nodes that read the tensor's values, and not just its shape."""
        return [node for node in self._readers[name] if node.op not in SIZE_READERS]

    def is_read(self, name: str) -> bool:
        return bool(self._readers[name])

    def is_measured(self, name: str) -> bool:
        """Whether a node reads the tensor's shape."""
        return any(node.op in SIZE_READERS for node in self._readers[name])

    def only_reader(self, name: str) -> Node | None:
        """The one node that reads the tensor's values, unless there are more or the tensor is an output."""
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def made_by(self, name: str, *ops: str) -> Node | None:
        node = self.producers.get(name)
        return node if node and node.op in ops else None

    def type_of(self, name: str) -> TensorType:
        if (array := self.constants.get(name)) is not None:
            return TensorType(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        return self.types.get(name, TensorType())

    def is_float(self, name: str) -> bool:
        return self.type_of(name).element == onnx.TensorProto.FLOAT

    def rank(self, name: str) -> int | None:
        shape = self.type_of(name).shape
        return None if shape is None else len(shape)

    def number(self, name: str) -> float | None:
        """The value of a numeric constant of one element."""
        array = self.constants.get(name)
        return float(array.item()) if array is not None and array.size == 1 and array.dtype.kind in "fiu" else None

    def reserve(self, names: Iterable[str]) -> None:
        """Keeps `fresh` from giving these names."""
        self._names.update(names)

    def fresh(self, hint: str) -> str:
        """A name that no tensor or node has."""
        tries = itertools.chain([hint], (f"{hint}_{serial}" for serial in itertools.count(2)))
        name = next(name for name in tries if name not in self._names)
        self._names.add(name)
        return name

    def constant(self, hint: str, value: object, dtype: Any = None) -> str:
        name = self.fresh(hint)
        self.constants[name] = np.asarray(value, dtype)
        return name

    def insert(self, node: Node) -> None:
        self._nodes[node] = None
        self._names.update((*node.outputs, node.name))
        self.producers.update((name, node) for name in node.outputs if name)
        for name in node.reads:
            self._readers[name].append(node)
        for attribute in node.attributes.values():
            self.reserve(_names_in(attribute.g))

    def add(self, op: str, inputs: Sequence[str], hint: str, **attributes: object) -> str:
        """Adds a node, and returns its output, whose name is made from `hint`."""
        output = self.fresh(hint)
        beside = max((self.producers[name].place for name in inputs if name in self.producers), default=self._place)
        self.insert(Node(op, tuple(inputs), (output,), output, attributes_of(**attributes), place=beside))
        return output

    def remove(self, node: Node) -> None:
        """Takes out the node alone. Its outputs are then undefined until something else makes them."""
        del self._nodes[node]
        self._place = node.place
        for name in node.outputs:
            self.producers.pop(name, None)
        for name in node.reads:
            self._readers[name].remove(node)

    def swap(self, old: Node, new: Node) -> None:
        """Puts one node in the place of another, and drops what only the old one needed."""
        self.remove(old)
        self.insert(new)
        self.drop_unread(old.reads)

    def replace(self, node: Node, op: str, inputs: Sequence[str], **attributes: object) -> None:
        """Lets another operator compute the node's first output."""
        self.swap(
            node, Node(op, tuple(inputs), node.outputs[:1], node.name, attributes_of(**attributes), (), node.place)
        )

    def rewire(self, node: Node, inputs: Sequence[str]) -> None:
        self.swap(node, dataclasses.replace(node, inputs=tuple(inputs)))

    def bypass(self, node: Node, source: str) -> None:
        """Lets the readers of the node's first output read `source`. An Identity stays where the name is needed."""
        for reader in list(self._readers[node.output]):
            inputs = tuple(source if name == node.output else name for name in reader.inputs)
            self.remove(reader)
            self.insert(dataclasses.replace(reader, inputs=inputs))
        if self._readers[node.output] or node.output in self.outputs:
            self.replace(node, "Identity", [source])
        else:
            self.remove(node)
            self.drop_unread(node.reads)

    def drop_unread(self, names: Iterable[str] | None = None) -> None:
        """Drops those of these tensors, or of all, that nothing reads, and then what only they needed."""
        pending, outputs = list([*self.producers, *self.constants] if names is None else names), set(self.outputs)
        while pending:
            name = pending.pop()
            node = self.producers.get(name)
            if any(self._readers[made] or made in outputs for made in (node.outputs if node else [name])):
                continue
            self.constants.pop(name, None)
            if node:
                self.remove(node)
                pending += node.reads


def _names_in(body: onnx.GraphProto) -> list[str]:
    names = [value.name for value in (*body.input, *body.initializer)]
    for node in body.node:
        names += [*node.output, *(name for attribute in node.attribute for name in _names_in(attribute.g))]
    return names
