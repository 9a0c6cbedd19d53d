"""A copy of a model that can be shared: with noise for its weights and inputs, and with none of its names.

The copy is built anew from the few fields that it needs, so a field that is not mentioned here is not in it.
"""

import functools
import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, constants_to_weights, declare
from onnxruntime_ep_hexbridge._model.models import bodies_of, graphs_of
from onnxruntime_ep_hexbridge._model.noise import noise_like
from onnxruntime_ep_hexbridge._runner.native import fixed_inputs
from onnxruntime_ep_hexbridge._runner.sessions import Array
from onnxruntime_ep_hexbridge._text import shape_text

# A constant that is one of these numbers tells nothing of a model, and noise would change what its node does: a square
# would become a power that gives NaN, and the number of an axis would fall out of range.
_COMMON_NUMBERS = (-1, 0, 0.5, 1, 2, 3)
# An operator that the importer lacks may keep its data in attributes. Of its lists and texts, only these are settings.
_COMMON_SETTINGS = {
    *("activation", "activation_params", "activation_type", "auto_pad", "axes", "coordinate_transformation_mode"),
    *("dilations", "kernel_shape", "mode", "pads", "reduction", "scales", "shape", "strides"),
}
_MAX_SETTING_LENGTH = 32

_SHOWN_VALUES = 8


@dataclass
class Anonymized:
    case: ModelWithInputs
    node_names: dict[str, str]  # old to new
    kept: list[str]  # all that remains of the original, in words


def _fixed_inputs(node: onnx.NodeProto, opsets: Mapping[str, int]) -> frozenset[int] | None:
    domain = _domain(node.domain)
    return fixed_inputs(f"{domain}.{node.op_type}" if domain else node.op_type, opsets.get(domain, 1))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _uses(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> Iterator[tuple[str, bool]]:
    """Yields the name of each value that the graph or its bodies read, and whether that read is a fixed input.

    A fixed input is one that the importer needs as a constant because it shapes the node, such as Reshape's shape.
    """
    yield from ((value.name, False) for value in graph.output)
    for node in graph.node:
        fixed = _fixed_inputs(node, opsets) or frozenset()
        yield from ((name, place in fixed) for place, name in enumerate(node.input))
        for body in bodies_of(node):
            own = {value.name for value in (*body.input, *body.initializer)}
            own.update(name for inner in body.node for name in inner.output)
            yield from (use for use in _uses(body, opsets) if use[0] not in own)


def _shaping_constants(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> set[str]:
    """The graph's own constants that are kept, because the importer's table says that they shape a node."""
    uses = set(_uses(graph, opsets))
    # A single number is often shared between an axis and a sum. Anything larger that is also data is treated as data.
    return {
        tensor.name
        for tensor in graph.initializer
        if (tensor.name, True) in uses and ((tensor.name, False) not in uses or math.prod(tensor.dims) <= 1)
    }


@functools.cache
def _known_attributes() -> set[tuple[str, str, str]]:
    """The domain, operator and name of each attribute that ONNX Runtime defines.

    Some operators accept any other attribute too. Such a one has no effect and may hold anything, so it is dropped.
    """
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    return {(schema.domain, schema.name, name) for schema in get_all_operator_schema() for name in schema.attributes}


def _content_text(old: Array, new: Array) -> str:
    if not np.array_equal(new, old):
        return "noise of like range"
    shown = ", ".join(map(str, old.ravel()[:_SHOWN_VALUES]))
    return f"the true values [{shown}{f' and {old.size - _SHOWN_VALUES} more' if old.size > _SHOWN_VALUES else ''}]"


@dataclass
class _Anonymizer:
    """Makes the anonymous copy of each part of a model, and lists in `kept` what that copy tells of the original."""

    source: ModelWithInputs
    random: np.random.Generator
    is_uniform: bool
    opsets: Mapping[str, int]
    drawn: dict[object, Array] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)
    node_names: dict[str, str] = field(default_factory=dict)
    node_count: int = 0
    kept: list[str] = field(default_factory=list)

    def name(self, old: str) -> str:
        """The new name of a value. The empty name of an optional input that is left out stays empty."""
        return old and self.values.setdefault(old, f"t{len(self.values)}")

    def noise(self, array: Array) -> Array:
        """Equal tensors get equal noise, so that a QuantizeLinear still matches its DequantizeLinear."""
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self.drawn:
            self.drawn[key] = noise_like(array, self.random, self.is_uniform)
        return self.drawn[key]

    def constant(self, array: Array) -> Array:
        """Noise for a constant, unless it is a single common number."""
        return array if array.size == 1 and array.item() in _COMMON_NUMBERS else self.noise(array)

    def listed(self, role: str, old_name: str, old: Array, new: Array) -> Array:
        """Records in `kept` what became of a tensor, and returns `new`."""
        self.kept.append(
            f"{role} {self.name(old_name)}: {old.dtype} {shape_text(old.shape)}, {_content_text(old, new)}"
        )
        return new

    def weight(self, tensor: onnx.TensorProto, shapes_a_node: bool) -> onnx.TensorProto:
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        old = numpy_helper.to_array(copy, str(self.source.folder))
        new = self.listed("constant", tensor.name, old, old if shapes_a_node else self.constant(old))
        return numpy_helper.from_array(new, self.name(tensor.name))

    def value(self, old: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        kind = old.type.tensor_type
        if not kind.elem_type:
            return onnx.ValueInfoProto(name=self.name(old.name))
        dims = [dim.dim_value if dim.HasField("dim_value") else None for dim in kind.shape.dim]
        return helper.make_tensor_value_info(
            self.name(old.name), kind.elem_type, dims if kind.HasField("shape") else None
        )

    def attribute(self, node: onnx.NodeProto, old: AttributeProto) -> tuple[AttributeProto, str]:
        """The attribute's copy, and its value in words."""
        value = helper.get_attribute_value(old)
        if old.type == AttributeProto.GRAPH:
            return helper.make_attribute(old.name, self.graph(value, [self.value(v) for v in value.input])), "a graph"
        if old.type == AttributeProto.TENSOR and node.op_type == "ConstantOfShape":
            array = numpy_helper.to_array(value)
            new = self.constant(array)
            return helper.make_attribute(old.name, numpy_helper.from_array(new)), _content_text(array, new)
        is_imported = _fixed_inputs(node, self.opsets) is not None
        is_list = old.type in (AttributeProto.INTS, AttributeProto.FLOATS, AttributeProto.STRINGS)
        is_short = old.type == AttributeProto.STRING or (is_list and len(value) <= _MAX_SETTING_LENGTH)
        is_setting = old.type in (AttributeProto.INT, AttributeProto.FLOAT) or (
            is_short and (is_imported or old.name in _COMMON_SETTINGS)
        )
        if not is_setting or node.domain == "ai.onnx.ml":
            raise RunError(f"{node.op_type} holds its data in the attribute {old.name}, where noise cannot replace it")
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return helper.make_attribute(old.name, value, attr_type=old.type), text

    def node(self, old: onnx.NodeProto) -> onnx.NodeProto:
        name = self.node_names[old.name] = f"n{self.node_count}"
        self.node_count += 1
        inputs, outputs = list(map(self.name, old.input)), list(map(self.name, old.output))
        node = helper.make_node(old.op_type, inputs, outputs, name, domain=old.domain)
        known = [one for one in old.attribute if (_domain(old.domain), old.op_type, one.name) in _known_attributes()]
        attributes = [self.attribute(old, attribute) for attribute in known]
        node.attribute.extend(attribute for attribute, _ in attributes)
        words = ", ".join([*inputs, *(f"{attribute.name}={text}" for attribute, text in attributes)])
        self.kept.append(f"node {name}: {', '.join(outputs)} = {old.domain}{old.domain and '.'}{old.op_type}({words})")
        return node

    def graph(self, old: onnx.GraphProto, inputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
        if old.sparse_initializer:
            raise RunError("the model has sparse weights, which noise cannot replace")
        shaping = _shaping_constants(old, self.opsets)
        weights = [self.weight(tensor, tensor.name in shaping) for tensor in old.initializer]
        nodes = [self.node(node) for node in old.node]
        return helper.make_graph(nodes, "repro", inputs, [self.value(value) for value in old.output], weights)


def anonymize(case: ModelWithInputs, seed: int, is_uniform: bool) -> Anonymized:
    """A copy of the model and its inputs that can be shared. The copy has no external data.

    `is_uniform` is passed to `noise_like`. Raises RunError if the model holds data that noise cannot replace.
    """
    for graph in graphs_of(case.proto.graph):
        constants_to_weights(graph)
    versions = {_domain(opset.domain): opset.version for opset in case.proto.opset_import}
    anonymizer = _Anonymizer(case, np.random.default_rng(seed), is_uniform, versions)
    # An input is the user's data, so it becomes noise even where it shapes a node.
    feed = {
        anonymizer.name(name): anonymizer.listed("input", name, array, anonymizer.noise(array))
        for name, array in case.feed.items()
    }
    graph = anonymizer.graph(case.proto.graph, [declare(name, array) for name, array in feed.items()])
    domains = {node.domain for body in graphs_of(graph) for node in body.node} | {"", "ai.onnx"}
    opsets = [helper.make_opsetid(one.domain, one.version) for one in case.proto.opset_import if one.domain in domains]
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=case.proto.ir_version)
    return Anonymized(ModelWithInputs(proto, feed, case.folder), anonymizer.node_names, anonymizer.kept)
