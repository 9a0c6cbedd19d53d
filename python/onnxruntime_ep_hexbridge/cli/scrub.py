"""A copy of a model that can be shared: with noise for its weights and inputs, and with none of its names.

The copy is built anew from the few fields that it needs, so a field that is not mentioned here is not in it.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from onnxruntime_ep_hexbridge.cli.models import graphs_of
from onnxruntime_ep_hexbridge.cli.sessions import Array
from onnxruntime_ep_hexbridge.cli.surgery import Case, constants_to_weights, declare
from onnxruntime_ep_hexbridge.cli.terminal import Failure, shape_text

# The inputs, as ONNX's schemas name them, that say what a node does rather than what it has learned.
_STRUCTURAL = re.compile(
    r"shape|axes|axis|starts|ends|steps|pads|constant_value|scales|sizes|roi|repeats|split|[Kk]|min|max|depth|size|M"
    r"|start|limit|delta|cond|ratio|training_mode|\w+_(scale|zero_point|shape|length|step|threshold|per_class)"
)
_ALSO_STRUCTURAL = {("Pow", 1), ("ConstantOfShape", 0), ("OneHot", 2), ("BitShift", 1)}
_SHOWN_VALUES = 8


@dataclass
class Scrubbed:
    case: Case
    node_names: dict[str, str]  # old to new
    kept: list[str]  # all that remains of the original, in words


def _rounded(value: float) -> float:
    return float(f"{value:.1e}")


def noise_like(array: Array, random: np.random.Generator, is_even: bool) -> Array:
    """Of about the same range; bell-shaped with about the same mean and spread, unless `is_even`."""
    if array.dtype.kind in "OU":
        return np.full(array.shape, "text", object)
    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < _rounded(float(array.mean()) if array.size else 0))
    values = array.astype(np.float64)
    # What is not finite, and masks, would swamp the range of the rest.
    is_special = ~np.isfinite(values) | (values < -1e30)
    usual = values[~is_special] if not is_special.all() else np.zeros(1)
    if "int" in array.dtype.name:
        low, high, mean, spread = usual.min(), usual.max(), usual.mean(), usual.std()
        drawn = (
            random.uniform(low - 0.5, high + 0.5, array.shape) if is_even else random.normal(mean, spread, array.shape)
        )
        return np.asarray(np.rint(drawn).clip(low, high)).astype(np.int64).astype(array.dtype)
    low, high, mean, spread = (_rounded(figure) for figure in (usual.min(), usual.max(), usual.mean(), usual.std()))
    if low == high:
        low, high, is_even = min(0.95 * low, low), max(0.95 * low, low), True
    drawn = random.uniform(low, high, array.shape) if is_even else random.normal(mean, spread, array.shape)
    # Values at the ends are drawn again, since a rounded end may be a true weight. Zeros, as after a Relu, stay.
    again = np.where(((drawn < low) & (low == 0)), 0, random.uniform(low, high, array.shape))
    drawn = np.where((drawn < low) | (drawn > high), again, drawn)
    if is_special.any():
        drawn = np.where(random.permutation(is_special.ravel()).reshape(array.shape), values[is_special][0], drawn)
    return np.asarray(drawn).astype(array.dtype)


def _is_structural(node: onnx.NodeProto, place: int) -> bool:
    if not onnx.defs.has(node.op_type):
        return False
    formal = onnx.defs.get_schema(node.op_type).inputs
    is_named = place < len(formal) and _STRUCTURAL.fullmatch(formal[place].name)
    return bool(is_named) or (node.op_type, place) in _ALSO_STRUCTURAL


def _values_text(array: Array) -> str:
    shown = ", ".join(map(str, array.ravel()[:_SHOWN_VALUES]))
    return f"[{shown}{f' and {array.size - _SHOWN_VALUES} more' if array.size > _SHOWN_VALUES else ''}]"


@dataclass
class _Scrubber:
    source: Case
    random: np.random.Generator
    is_even: bool
    structural: set[str]
    values: dict[str, str] = field(default_factory=dict)
    node_names: dict[str, str] = field(default_factory=dict)
    node_count: int = 0
    kept: list[str] = field(default_factory=list)

    def name(self, old: str) -> str:
        return old and self.values.setdefault(old, f"t{len(self.values)}")

    def array(self, role: str, old: str, array: Array) -> Array:
        new = array if old in self.structural else noise_like(array, self.random, self.is_even)
        content = f"the true values {_values_text(array)}" if np.array_equal(new, array) else "noise of like range"
        self.kept.append(f"{role} {self.name(old)}: {array.dtype} {shape_text(array.shape)}, {content}")
        return new

    def weight(self, tensor: onnx.TensorProto) -> onnx.TensorProto:
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        array = numpy_helper.to_array(copy, str(self.source.folder))
        return numpy_helper.from_array(self.array("constant", tensor.name, array), self.name(tensor.name))

    def value(self, old: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        kind = old.type.tensor_type
        if not kind.elem_type:
            return onnx.ValueInfoProto(name=self.name(old.name))
        dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in kind.shape.dim]
        return helper.make_tensor_value_info(
            self.name(old.name), kind.elem_type, dims if kind.HasField("shape") else None
        )

    def attribute(self, node: onnx.NodeProto, old: AttributeProto) -> tuple[AttributeProto, str]:
        value = helper.get_attribute_value(old)
        if old.type == AttributeProto.GRAPH:
            return helper.make_attribute(old.name, self.graph(value, [self.value(v) for v in value.input])), "a graph"
        if old.type == AttributeProto.TENSOR and node.op_type == "ConstantOfShape":
            array = numpy_helper.to_array(value)
            return helper.make_attribute(old.name, numpy_helper.from_array(array)), _values_text(array)
        is_setting = old.type in (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING) or (
            isinstance(value, list) and len(value) <= 32 and (not old.strings or old.name == "activations")
        )
        if not is_setting or node.domain == "ai.onnx.ml":
            raise Failure(f"{node.op_type} holds its data in the attribute {old.name}, where noise cannot replace it")
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return helper.make_attribute(old.name, value, attr_type=old.type), text

    def node(self, old: onnx.NodeProto) -> onnx.NodeProto:
        name = self.node_names[old.name] = f"n{self.node_count}"
        self.node_count += 1
        inputs, outputs = list(map(self.name, old.input)), list(map(self.name, old.output))
        node = helper.make_node(old.op_type, inputs, outputs, name, domain=old.domain)
        attributes = [self.attribute(old, attribute) for attribute in old.attribute]
        node.attribute.extend(attribute for attribute, _ in attributes)
        words = ", ".join([*inputs, *(f"{attribute.name}={text}" for attribute, text in attributes)])
        self.kept.append(f"node {name}: {', '.join(outputs)} = {old.domain}{old.domain and '.'}{old.op_type}({words})")
        return node

    def graph(self, old: onnx.GraphProto, inputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
        if old.sparse_initializer:
            raise Failure("the model has sparse weights, which noise cannot replace")
        weights = [self.weight(tensor) for tensor in old.initializer]
        nodes = [self.node(node) for node in old.node]
        return helper.make_graph(nodes, "repro", inputs, [self.value(value) for value in old.output], weights)


def scrub(case: Case, seed: int, is_even: bool) -> Scrubbed:
    """Its weights are inside the model."""
    structural: set[str] = set()
    learned: set[str] = set()
    for graph in graphs_of(case.proto.graph):
        constants_to_weights(graph)
        for node in graph.node:
            for place, name in enumerate(node.input):
                (structural if _is_structural(node, place) else learned).add(name)
    # A single number, such as 0 or -1, is often shared between an axis and a sum.
    sizes = {t.name: np.prod(t.dims) for graph in graphs_of(case.proto.graph) for t in graph.initializer}
    structural -= {name for name in learned if sizes.get(name, 2) > 1}
    scrubber = _Scrubber(case, np.random.default_rng(seed), is_even, structural)
    feed = {scrubber.name(name): scrubber.array("input", name, array) for name, array in case.feed.items()}
    graph = scrubber.graph(case.proto.graph, [declare(name, array) for name, array in feed.items()])
    domains = {node.domain for body in graphs_of(graph) for node in body.node} | {"", "ai.onnx"}
    opsets = [helper.make_opsetid(one.domain, one.version) for one in case.proto.opset_import if one.domain in domains]
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=case.proto.ir_version)
    return Scrubbed(Case(proto, feed, case.folder), scrubber.node_names, scrubber.kept)
