"""Folding scales and biases into the layers, which then have one form each.

While this runs, a MatMul with constant weights may have its bias as a third input. `fold_into_layers` leaves none.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from onnxruntime_ep_hexbridge._quantize.encodings import GAMMA_BITS, Encoding
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.masks import SMALLEST_MASK
from onnxruntime_ep_hexbridge._quantize.operators import extremes
from onnxruntime_ep_hexbridge._runner.sessions import Array

_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")


@dataclass(frozen=True)
class _Affine:
    """A node that multiplies by constant weights and adds a constant bias, for each channel of its result."""

    node: Node
    weights: Array
    bias: Array
    trailing: int  # axes of the result that follow its channels

    def by_channel(self, term: Array) -> Array | None:
        """A constant that is broadcast over the result, as one value for each channel. None if it varies otherwise."""
        is_along = term.ndim > self.trailing and term.shape[-1 - self.trailing] == term.size == self.bias.size
        return np.broadcast_to(term.ravel(), self.bias.shape) if is_along or term.size == 1 else None

    def scaled_weights(self, factors: Array) -> Array:
        weights = self.weights
        if self.node.op == "Conv":
            return weights * factors.reshape(-1, *[1] * (weights.ndim - 1))
        if self.node.op == "ConvTranspose":
            groups = self.node.get("group", 1)
            grouped = weights.reshape(groups, -1, weights.shape[1], weights[0, 0].size)
            return (grouped * factors.reshape(groups, 1, -1, 1)).reshape(weights.shape)
        return weights * factors


def _affine(graph: Graph, name: str) -> _Affine | None:
    node = graph.made_by(name, "Conv", "ConvTranspose", "MatMul", "LayerNormalization")
    if not node or any(node.outputs[1:]) or not all(x in graph.constants for x in node.inputs[1:] if x):
        return None
    weights = graph.constants[node.inputs[1]]
    if weights.dtype != np.float32 or not weights.size:
        return None
    if node.op in ("Conv", "ConvTranspose"):
        channels = len(weights) if node.op == "Conv" else weights.shape[1] * node.get("group", 1)
    elif weights.ndim == (2 if node.op == "MatMul" else 1):
        channels = weights.shape[-1]
    else:
        return None
    bias = graph.constants[node.inputs[2]] if node.input(2) else np.zeros(channels, np.float32)
    return _Affine(node, weights, bias, max(weights.ndim - 2, 0)) if bias.shape == (channels,) else None


def _rewrite(graph: Graph, layer: _Affine, factors: Array | None, bias: Array) -> None:
    node, weights = layer.node, layer.node.inputs[1]
    if factors is not None:
        weights = graph.constant(f"{weights}_scaled", layer.scaled_weights(factors))
    graph.rewire(node, [node.inputs[0], weights, graph.constant(node.input(2) or f"{node.label}_bias", bias)])


def _split_gemm(graph: Graph, node: Node) -> None:
    """Spells a Gemm as a MatMul and what follows it, so that every linear layer takes one road from here on."""
    operands = list(node.inputs[:2])
    for index, flag in enumerate(["transA", "transB"]):
        name = operands[index]
        if node.get(flag) and name in graph.constants:
            operands[index] = graph.constant(f"{name}_transposed", graph.constants[name].T)
        elif node.get(flag):
            operands[index] = graph.add("Transpose", [name], f"{name}_transposed", perm=[1, 0])

    def times(name: str, factor: float) -> str:
        if factor == 1:
            return name
        if name in graph.constants:
            return graph.constant(f"{name}_scaled", graph.constants[name] * np.float32(factor))
        return graph.add("Mul", [name, graph.constant(f"{name}_factor", factor, np.float32)], f"{name}_scaled")

    operands[1] = times(operands[1], node.get("alpha", 1))
    if not node.input(2):
        return graph.replace(node, "MatMul", operands)
    product = graph.fresh(f"{node.output}_product")
    graph.insert(Node("MatMul", tuple(operands), (product,), node.name, place=node.place))
    graph.types[product] = graph.type_of(node.output)
    inputs = product, times(node.inputs[2], node.get("beta", 1))
    graph.swap(node, Node("Add", inputs, node.outputs, graph.fresh(f"{node.label}_add"), place=node.place))


def _split_batch_norm(graph: Graph, node: Node) -> None:
    rank = graph.rank(node.inputs[0]) or graph.rank(node.output)
    if not rank or node.get("training_mode") or not all(name in graph.constants for name in node.inputs[1:]):
        return
    gamma, beta, mean, variance = (graph.constants[name].reshape(-1, *[1] * (rank - 2)) for name in node.inputs[1:])
    factors = gamma / np.sqrt(variance.astype(np.float64) + node.get("epsilon", 1e-5))
    factor = graph.constant(f"{node.label}_factor", factors, np.float32)
    scaled = graph.add("Mul", [node.inputs[0], factor], f"{node.output}_scaled")
    graph.types[scaled] = graph.type_of(node.output)
    graph.replace(node, "Add", [scaled, graph.constant(f"{node.label}_offset", beta - mean * factors, np.float32)])


def _tanh_by_sigmoid(graph: Graph, node: Node) -> None:
    """Qualcomm's compiler misplaces the results of a 16-bit Tanh that follows a product of more than 8 rows."""
    x = source = node.inputs[0]
    while before := graph.made_by(source, "Add", "Mul", *_RESHAPING):
        source = before.inputs[before.op not in _RESHAPING and before.inputs[0] not in graph.producers]
    rows = (graph.type_of(source).shape or (None, None))[:-1]
    if not graph.made_by(source, "MatMul") or (None not in rows and math.prod(filter(None, rows)) <= 8):
        return
    two, one = (graph.constant(f"{node.label}_{number}", number, np.float32) for number in (2, 1))
    for op, operands in ("Mul", [two]), ("Sigmoid", []), ("Mul", [two]):
        x = graph.add(op, [x, *operands], f"{node.output}_{op}")
        graph.types[x] = graph.type_of(node.output)
    graph.replace(node, "Sub", [x, one])


def _push_factor(graph: Graph, name: str, factor: Array) -> bool:
    """Multiplies a tensor by a number, in the weights that it is computed from. False if there are none to spare."""
    reader, node = graph.only_reader(name), graph.producers.get(name)
    if not reader or not node or reader.inputs.count(name) > 1 or reader.captured:
        return False
    if layer := _affine(graph, name):
        _rewrite(graph, layer, np.broadcast_to(factor, layer.bias.shape), layer.bias * factor)
        return True
    operands = node.inputs[: 2 if node.op == "MatMul" else node.op in _RESHAPING]
    return any(_push_factor(graph, operand, factor) for operand in operands)


def _fold_term(graph: Graph, node: Node) -> None:
    """Folds an Add, Sub or Mul of a constant into the layer before it."""
    x, constant = node.inputs[::-1] if node.inputs[0] in graph.constants and node.op != "Sub" else node.inputs
    term, layer = graph.constants.get(constant), _affine(graph, x)
    if term is None or term.dtype != np.float32 or not graph.only_reader(x) or not np.all(np.abs(term) < SMALLEST_MASK):
        return
    if term.ndim > (graph.rank(x) or (layer.trailing + 1 + bool(layer.trailing) if layer else 0)):
        return
    if layer and (values := layer.by_channel(term)) is not None:
        if node.op == "Mul":
            _rewrite(graph, layer, values, layer.bias * values)
        else:
            _rewrite(graph, layer, None, layer.bias + (values if node.op == "Add" else -values))
    elif not (node.op == "Mul" and term.size == 1 and _push_factor(graph, x, term.ravel())):
        return
    source = graph.producers[x]
    if node.output in graph.outputs and not graph.is_measured(x):
        graph.remove(node)
        outputs = tuple(node.output if name == x else name for name in source.outputs)
        graph.swap(source, dataclasses.replace(source, outputs=outputs))
    else:
        graph.bypass(node, x)


def _round_gamma(graph: Graph, name: str) -> None:
    """Puts a norm's gamma on its 8-bit levels at no loss, if only linear layers read it and can make up for that."""
    norm, readers = _affine(graph, name), [_affine(graph, reader.output) for reader in graph.readers(name)]
    layers = [layer for layer in readers if layer and layer.node.op == "MatMul"]
    if not norm or name in graph.outputs or len(layers) < len(readers):
        return
    encoding = Encoding.spanning(extremes(norm.weights), GAMMA_BITS)
    rounded = (encoding.levels(norm.weights) - np.float32(encoding.zero)) * np.float32(encoding.scale)
    factors = np.divide(rounded, norm.weights, out=np.ones_like(rounded), where=rounded != 0)
    _rewrite(graph, norm, factors, norm.bias * factors)
    for layer in layers:
        x, weights, *bias = layer.node.inputs
        graph.rewire(layer.node, [x, graph.constant(f"{weights}_scaled", layer.weights / factors[:, None]), *bias])


def _as_gemm(graph: Graph, layer: _Affine) -> None:
    """Only a Gemm adds its bias before the result is quantised, and it takes only matrices."""
    node, (x, weights, bias) = layer.node, layer.node.inputs
    if graph.rank(x) == 2:
        return graph.replace(node, "Gemm", node.inputs)
    rows = graph.add("Flatten", [x], f"{node.output}_rows", axis=-1)
    product = graph.fresh(f"{node.output}_product")
    sizes = graph.type_of(x).shape
    if sizes is not None and sizes[:-1].count(None) <= 1 and 0 not in sizes:
        shape = graph.constant(f"{product}_shape", [*(size or -1 for size in sizes[:-1]), len(layer.bias)], np.int64)
    else:
        leading = graph.add("Shape", [x], f"{product}_leading", end=-1)
        width = graph.constant(f"{product}_width", [len(layer.bias)], np.int64)
        shape = graph.add("Concat", [leading, width], f"{product}_shape", axis=0)
    graph.insert(Node("Gemm", (rows, weights, bias), (product,), node.name, place=node.place))
    name = graph.fresh(f"{node.label}_reshape")
    graph.swap(node, Node("Reshape", (product, shape), node.outputs, name, place=node.place))


def fold_into_layers(graph: Graph) -> None:
    """Afterwards each layer with constant weights is a Conv, a ConvTranspose or a plain Gemm, and has a bias."""
    for node in graph.nodes("Gemm", "BatchNormalization"):
        if graph.is_float(node.output):
            (_split_gemm if node.op == "Gemm" else _split_batch_norm)(graph, node)
    for node in graph.nodes("Tanh"):
        if graph.is_float(node.output):
            _tanh_by_sigmoid(graph, node)
    # A fold renews the nodes after it, so each is looked up by its output.
    for name in [node.output for node in graph.nodes("Add", "Sub", "Mul")]:
        if term := graph.made_by(name, "Add", "Sub", "Mul"):
            _fold_term(graph, term)
    for node in graph.nodes("LayerNormalization"):
        _round_gamma(graph, node.output)
    for name in [node.output for node in graph.nodes()]:
        if (layer := _affine(graph, name)) and not layer.node.input(2):
            _rewrite(graph, layer, None, layer.bias)
        if (layer := _affine(graph, name)) and layer.node.op == "MatMul":
            _as_gemm(graph, layer)
    graph.drop_unread()
