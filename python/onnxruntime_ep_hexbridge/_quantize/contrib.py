"""Spelling ONNX Runtime's own fused operators in those of the standard.

Each function returns the tensors that stand for the node's outputs, or None for a form that it cannot spell.
"""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node

Results = list[str] | None
_ACTIVATION_PARAMETERS = {"LeakyRelu": ["alpha"], "HardSigmoid": ["alpha", "beta"]}


class _Speller:
    """Adds nodes and constants that are named after the node which they replace."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node = graph, node

    def __call__(self, op: str, *inputs: str | float | list[int], **attributes: object) -> str:
        """A float among the inputs is a float32 constant, and a list or an int is an int64 one."""
        hint = f"{self.node.output}_{op}"
        names = [
            x if isinstance(x, str) else self.graph.constant(hint, x, np.float32 if isinstance(x, float) else np.int64)
            for x in inputs
        ]
        return self.graph.add(op, names, hint, **attributes)

    def plus(self, x: str, *terms: str) -> str:
        """Leaves out the terms that the node lacks."""
        for term in filter(None, terms):
            x = self("Add", x, term)
        return x

    def rms_norm(self, x: str, gamma: str, default_epsilon: float) -> str:
        mean = self("ReduceMean", self("Mul", x, x), [-1])
        root = self("Sqrt", self("Add", mean, float(self.node.get("epsilon", default_epsilon))))
        return self("Mul", self("Div", x, root), gamma)

    def layer_norm(self, x: str, gamma: str, beta: str) -> str:
        return self("LayerNormalization", x, gamma, *filter(None, [beta]), epsilon=self.node.get("epsilon", 1e-12))


def _gelu(s: _Speller, node: Node) -> Results:
    approximate = "tanh" if node.op.endswith("FastGelu") else "none"
    return [s("Gelu", s.plus(node.inputs[0], node.input(1)), approximate=approximate)]


def _quick_gelu(s: _Speller, node: Node) -> Results:
    x = node.inputs[0]
    return [s("Mul", x, s("Sigmoid", s("Mul", x, float(node.get("alpha", 1.702)))))]


def _skip_layer_norm(s: _Speller, node: Node) -> Results:
    total = s.plus(node.inputs[0], node.input(4), node.inputs[1])
    return [s.layer_norm(total, node.inputs[2], node.input(3)), "", "", total]


def _skip_rms_norm(s: _Speller, node: Node) -> Results:
    total = s.plus(node.inputs[0], node.input(3), node.inputs[1])
    return [s.rms_norm(total, node.inputs[2], 1e-12), "", "", total]


def _rms_norm(s: _Speller, node: Node) -> Results:
    is_last = node.get("axis", -1) in (-1, (s.graph.rank(node.inputs[0]) or 0) - 1)
    return [s.rms_norm(node.inputs[0], node.inputs[1], 1e-5)] if is_last else None


def _fused_matmul(s: _Speller, node: Node) -> Results:
    operands = list(node.inputs)
    for index, side in enumerate("AB"):
        rank = s.graph.rank(operands[index])
        if node.get(f"transBatch{side}") or (node.get(f"trans{side}") and rank is None):
            return None
        if node.get(f"trans{side}") and rank and rank > 1:
            operands[index] = s("Transpose", operands[index], perm=[*range(rank - 2), rank - 1, rank - 2])
    return [s("Mul", s("MatMul", *operands), float(node.get("alpha", 1.0)))]


def _fused_layer(s: _Speller, node: Node) -> Results:
    own = {name: node.get(name) for name in node.attributes if not name.startswith("activation")}
    y = s.plus(s(node.op.partition("Fused")[2], *node.inputs[:3], **own), node.input(3))
    activation, given = node.get("activation", b"").decode(), node.get("activation_params", [])
    if activation == "Clip":
        return [s("Clip", y, *map(float, given))]
    parameters = dict(zip(_ACTIVATION_PARAMETERS.get(activation, []), given, strict=False))
    for name in "alpha", "beta", "gamma":
        parameters |= {name: node.get(f"activation_{name}")} if f"activation_{name}" in node.attributes else {}
    return [s(activation, y, **parameters) if activation else y]


def _embed_layer_norm(s: _Speller, node: Node) -> Results:
    ids, segments, words, places, kinds, gamma, beta, mask, positions = map(node.input, range(9))
    positions = positions or s("Range", 0, s("Gather", s("Shape", ids), 1), 1)
    total = s.plus(s("Gather", words, ids), s("Gather", places, positions), segments and s("Gather", kinds, segments))
    lengths = s("ReduceSum", mask, [1], keepdims=0) if mask else ""
    return [s.layer_norm(total, gamma, beta), lengths, total]


def _attend(s: _Speller, node: Node, qkv: list[str], widths: list[int], mask: str, bias: str) -> Results:
    """Attention between tensors of [batch, tokens, width]. A mask holds lengths, or a flag for each key."""
    heads, rank = node.get("num_heads"), s.graph.rank(mask)
    if node.get("unidirectional") or node.get("do_rotary") or (mask and rank not in (1, 2)):
        return None
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (
        s("Transpose", s("Reshape", x, [0, 0, heads, width // heads]), perm=order)
        for x, width, order in zip(qkv, widths, orders, strict=True)
    )
    scores = s.plus(s("Mul", s("MatMul", q, k), float(node.get("scale") or (widths[0] // heads) ** -0.5)), bias)
    if mask:
        if rank == 1:
            keys = s("Range", 0, s("Gather", s("Shape", qkv[1]), 1), 1)
            mask = s("Less", keys, s("Unsqueeze", s("Cast", mask, to=TensorProto.INT64), [1]))
        hidden = s("Sub", 1.0, s("Cast", s("Unsqueeze", mask, [1, 2]), to=TensorProto.FLOAT))
        scores = s("Add", scores, s("Mul", hidden, float(node.get("mask_filter_value", -10000.0))))
    mixed = s("Transpose", s("MatMul", s("Softmax", scores), v), perm=[0, 2, 1, 3])
    return [s("Reshape", mixed, [0, 0, widths[2]])]


def _holds_only_lengths(graph: Graph, mask: str, x: str) -> bool:
    """A mask of rank 1 may also hold starts, which only its size tells."""
    sizes, batch = graph.type_of(mask).shape, (graph.type_of(x).shape or [None])[0]
    return not sizes or len(sizes) != 1 or sizes[0] == batch


def _attention(s: _Speller, node: Node) -> Results:
    x, weights, bias, mask, past, extra = map(node.input, range(6))
    constants = s.graph.constants
    if past or not {weights, bias or weights} <= constants.keys() or not _holds_only_lengths(s.graph, mask, x):
        return None
    widths = node.get("qkv_hidden_sizes") or [constants[weights].shape[1] // 3] * 3

    def parts(name: str) -> list[str]:
        if not name:
            return [""] * 3
        return [s.graph.constant(name, part) for part in np.split(constants[name], np.cumsum(widths[:2]), -1)]

    qkv = [s.plus(s("MatMul", x, matrix), offset) for matrix, offset in zip(parts(weights), parts(bias), strict=True)]
    return _attend(s, node, qkv, widths, mask, extra)


def _multi_head_attention(s: _Speller, node: Node) -> Results:
    qkv, (bias, mask, extra) = list(map(node.input, range(3))), map(node.input, range(3, 6))
    shapes = [s.graph.type_of(name).shape or () for name in qkv]
    widths = [shape[2] for shape in shapes if len(shape) == 3 and shape[2]]
    if len(widths) < 3 or any(node.inputs[6:]) or not _holds_only_lengths(s.graph, mask, qkv[0]):
        return None
    if bias:
        ends = np.cumsum([0, *widths]).tolist()
        qkv = [s("Add", x, s("Slice", bias, ends[i : i + 1], ends[i + 1 : i + 2])) for i, x in enumerate(qkv)]
    return _attend(s, node, qkv, widths, mask, extra)


_SPELLINGS: dict[str, Callable[[_Speller, Node], Results]] = {
    "SimplifiedLayerNormalization": _rms_norm,
    "com.microsoft.Attention": _attention,
    "com.microsoft.BiasGelu": _gelu,
    "com.microsoft.EmbedLayerNormalization": _embed_layer_norm,
    "com.microsoft.FastGelu": _gelu,
    "com.microsoft.FusedConv": _fused_layer,
    "com.microsoft.FusedGemm": _fused_layer,
    "com.microsoft.FusedMatMul": _fused_matmul,
    "com.microsoft.Gelu": _gelu,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
    "com.microsoft.QuickGelu": _quick_gelu,
    "com.microsoft.SkipLayerNormalization": _skip_layer_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": _skip_rms_norm,
}


def spell_in_standard(graph: Graph) -> None:
    """Replaces each fused node that has a spelling for all of its outputs that are used."""
    for node in graph.nodes(*_SPELLINGS):
        results = _SPELLINGS[node.op](_Speller(graph, node), node) or []
        sources = {name: result for name, result in zip(node.outputs, results, strict=False) if name and result}
        needed = [name for name in node.outputs if name in graph.outputs or graph.is_read(name)]
        if sources.keys() >= set(needed):
            graph.remove(node)
            for name in needed:
                graph.insert(Node("Identity", (sources[name],), (name,), place=node.place))
    graph.drop_unread()
