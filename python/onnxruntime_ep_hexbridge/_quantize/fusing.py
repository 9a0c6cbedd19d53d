"""Making one operator of each formula that exporters spell out, so that its inner values need no range."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._runner.sessions import Array

# A name, which stands for the same tensor wherever it occurs; a number; or an operator and its operands.
Pattern = str | float | tuple[Any, ...]
Match = dict[str, str]


def _match(graph: Graph, pattern: Pattern, name: str, found: Match) -> Match | None:
    if isinstance(pattern, str):
        return found | {pattern: name} if found.get(pattern, name) == name else None
    if not isinstance(pattern, tuple):
        number = graph.number(name)
        return found if number is not None and math.isclose(number, pattern, rel_tol=1e-3) else None
    node = graph.made_by(name, pattern[0])
    if not node or len(node.inputs) != len(pattern) - 1:
        return None
    for inputs in [node.inputs, node.inputs[::-1]][: 1 + (node.op in ("Add", "Mul"))]:
        so_far: Match | None = found
        for operand, given in zip(pattern[1:], inputs, strict=True):
            so_far = None if so_far is None else _match(graph, operand, given, so_far)
        if so_far is not None:
            return so_far
    return None


def _first_match(graph: Graph, patterns: list[Pattern], name: str) -> Match:
    return next(filter(None, (_match(graph, pattern, name, {}) for pattern in patterns)), {})


_erf = np.vectorize(math.erf)
_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Clip": np.clip,
    "Erf": _erf,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Pow": np.power,
    "Relu": lambda x: np.maximum(x, 0),
    "Sub": np.subtract,
    "Tanh": np.tanh,
}
_OPERANDS = {"Clip": 3, "Erf": 1, "HardSigmoid": 1, "Relu": 1, "Tanh": 1}
_X = np.concatenate([np.linspace(-8, 8, 64), [-1e4, -30, 30, 1e4]])
# Each activation, with its attributes and its values at _X.
_ACTIVATIONS: list[tuple[str, dict[str, object], Array]] = [
    ("Gelu", {}, _X / 2 * (1 + _erf(_X / math.sqrt(2)))),
    ("Gelu", {"approximate": "tanh"}, _X / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (_X + 0.044715 * _X**3)))),
    ("HardSwish", {}, _X * np.clip(_X / 6 + 0.5, 0, 1)),
]
_LONGEST_FORMULA = 12


def _evaluate(graph: Graph, name: str, x: str, depth: int = _LONGEST_FORMULA) -> Array | None:
    """The tensor's values where `x` is _X. None unless it is a formula of `x` and of numbers alone."""
    if name == x:
        return _X
    if (number := graph.number(name)) is not None:
        return np.array(number)
    node = graph.made_by(name, *_ELEMENTWISE, "HardSigmoid")
    if not node or not depth or len(node.inputs) != _OPERANDS.get(node.op, 2):
        return None
    operands = []
    for operand in node.inputs:
        if (values := _evaluate(graph, operand, x, depth - 1)) is None:
            return None
        operands.append(values)
    with np.errstate(all="ignore"):
        if node.op == "HardSigmoid":
            return np.asarray(np.clip(operands[0] * node.get("alpha", 0.2) + node.get("beta", 0.5), 0, 1))
        return _ELEMENTWISE[node.op](*operands)


def _fuse_activation(graph: Graph, node: Node) -> None:
    """Exporters spell these in many ways, so a formula is known by its values. Each is x times something."""
    inner = [product.inputs for name in node.inputs if (product := graph.made_by(name, "Mul"))]
    for x in dict.fromkeys(itertools.chain(node.inputs, *inner)):
        if x in graph.constants or not _keeps_rank(graph, node, x):
            continue
        if (values := _evaluate(graph, node.output, x)) is not None:
            errors = [np.abs((values - curve) / _X).max() for _, _, curve in _ACTIVATIONS]
            # The constants of a model in float16 are this far off.
            if min(errors) < 5e-4:
                op, attributes, _ = _ACTIVATIONS[int(np.argmin(errors))]
                return graph.replace(node, op, [x], **attributes)


def _keeps_rank(graph: Graph, node: Node, x: str) -> bool:
    """A number in a formula may be a tensor of one element, which could add axes to the result."""
    return graph.rank(node.output) == graph.rank(x)


def _trailing_axes(graph: Graph, mean: str, x: str) -> int | None:
    """Over how many axes a ReduceMean runs, if they are the last and it keeps them."""
    node, rank = graph.producers[mean], graph.rank(x)
    axes = graph.constants.get(node.input(1))
    if axes is None or not node.get("keepdims", 1):
        return None
    from_end = sorted(axis if axis < 0 else axis - (rank or 0) for axis in axes.ravel().tolist())
    return len(from_end) if from_end == list(range(-len(from_end), 0)) else None


def _root(square: Pattern) -> Pattern:
    return "Sqrt", ("Add", ("ReduceMean", square, "axes"), "epsilon")


_ROOTS = [_root(("Pow", "centred", 2.0)), _root(("Mul", "centred", "centred"))]
_NORMS: list[Pattern] = [("Div", "centred", root) for root in _ROOTS]
_NORMS += [("Mul", "centred", ("Reciprocal", root)) for root in _ROOTS]


def _fuse_layer_norm(graph: Graph, node: Node) -> None:
    """The norm gets a gamma of ones. What follows it is folded in later, as for any layer."""
    found = _first_match(graph, _NORMS, node.output)
    centring = found and _match(graph, ("Sub", "x", ("ReduceMean", "x", "axes")), found["centred"], {})
    if not centring or (epsilon := graph.number(found["epsilon"])) is None:
        return
    x, mean = graph.producers[found["centred"]].inputs
    squares = [square.output for square in graph.readers(found["centred"]) if square.op in ("Pow", "Mul")]
    variances = [n.output for name in squares for n in graph.readers(name) if n.op == "ReduceMean"]
    counts = {_trailing_axes(graph, name, x) for name in (mean, *variances)}
    if len(counts) > 1 or not (count := counts.pop()) or not _keeps_rank(graph, node, x):
        return
    sizes = (graph.type_of(x).shape or (None,))[-count:]
    if not all(sizes) and count == 1 and (gain := graph.only_reader(node.output)) and gain.op == "Mul":
        # An export with open sizes may hide the width, which gamma then tells.
        sizes = next((a.shape for n in gain.inputs if (a := graph.constants.get(n)) is not None and a.size > 1), sizes)
    if len(sizes) == count and all(sizes):
        gamma = graph.constant(f"{node.output}_gamma", np.ones([size or 0 for size in sizes], np.float32))
        graph.replace(node, "LayerNormalization", [x, gamma], axis=-count, epsilon=epsilon)


def _divide_by_product(graph: Graph, node: Node) -> None:
    """The NPU multiplies more cheaply than it divides, and formulas then have one spelling."""
    divisor = graph.constants.get(node.inputs[1])
    if divisor is not None and divisor.dtype == np.float32 and np.all(np.abs(divisor) > 1e-30):
        graph.replace(node, "Mul", [node.inputs[0], graph.constant(f"{node.inputs[1]}_inverse", 1 / divisor)])


def _drop_idle_dilations(graph: Graph, node: Node) -> None:
    """ONNX Runtime's optimiser hands the attribute to its quantised pool, which refuses it."""
    if set(node.get("dilations", [0])) == {1}:
        others = {name: value for name, value in node.attributes.items() if name != "dilations"}
        graph.swap(node, dataclasses.replace(node, attributes=others))


_RULES: list[tuple[tuple[str, ...], Callable[[Graph, Node], None]]] = [
    (("AveragePool",), _drop_idle_dilations),
    (("Div",), _divide_by_product),
    (("Mul",), _fuse_activation),
    (("Div", "Mul"), _fuse_layer_norm),
]


def fuse_formulas(graph: Graph, exact: set[Node]) -> None:
    """Leaves the nodes in `exact` alone, whose results must not change in their last bit."""
    for ops, rule in _RULES:
        for node in graph.nodes(*ops):
            if node in graph and node not in exact and graph.is_float(node.output):
                rule(graph, node)
