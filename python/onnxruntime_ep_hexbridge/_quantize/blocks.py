"""Weights in blocks of 4 or 8 bits under float activations, as MatMulNBits. This needs no samples."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from onnxruntime_ep_hexbridge._model.models import graphs_of
from onnxruntime_ep_hexbridge._notices import ShowText
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node, attributes_of
from onnxruntime_ep_hexbridge._runner.sessions import Array

BLOCK = 32
# The scales that are tried for a block, as shares of the one that puts its largest weight on the lowest level.
_TRIED = {4: (1.0, 0.94, 0.88, 1.06, 1.12), 8: (1.0, 1.008)}
_CHUNK_ELEMENTS = 1 << 18


def round_blocks(blocks: Array, bits: int, dtype: np.dtype[np.floating]) -> tuple[Array, Array]:
    """Levels about 0 and a scale of `dtype` for each row of `blocks`, with the least squared error of those tried.

    There is one level more below zero than above, so a scale takes the sign that gives it to the largest weight.
    """
    half = 2 ** (bits - 1)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1)

    def levels_at(scales: Array) -> Array:
        return np.clip(np.rint(blocks / np.where(scales == 0, np.inf, scales)), -half, half - 1)

    best, least = np.zeros_like(peaks), np.full_like(peaks, np.inf)
    for share in _TRIED[bits]:
        scales = (peaks * np.float32(-share / half)).astype(dtype).astype(np.float32)
        errors = np.square(levels_at(scales) * scales - blocks).sum(1, keepdims=True)
        best, least = np.where(errors < least, scales, best), np.minimum(errors, least)
    return levels_at(best), best[:, 0].astype(dtype)


def pack(weights: Array, bits: int) -> tuple[Array, Array]:
    """A matrix of [input, output] as MatMulNBits holds it, with its default zero point: bytes, and scales."""
    inputs, outputs = weights.shape
    blocks = -(-inputs // BLOCK)
    packed, scales = (
        np.empty((outputs, blocks, BLOCK * bits // 8), np.uint8),
        np.empty((outputs, blocks), weights.dtype),
    )
    step = max(_CHUNK_ELEMENTS // inputs, 1)
    for part in (slice(start, start + step) for start in range(0, outputs, step)):
        rows = np.pad(weights[:, part].T.astype(np.float32, order="C"), [(0, 0), (0, -inputs % BLOCK)])
        levels, found = round_blocks(rows.reshape(-1, BLOCK), bits, weights.dtype)
        stored = (levels + 2 ** (bits - 1)).astype(np.uint8).reshape(len(rows), blocks, BLOCK)
        packed[part] = stored if bits == 8 else stored[..., ::2] | stored[..., 1::2] << 4
        scales[part] = found.reshape(len(rows), blocks)
    return packed, scales


@dataclass
class _Packer:
    graph: Graph
    bits: int
    update: ShowText
    packed: dict[tuple[str, bool], tuple[str, str]] = field(default_factory=dict)
    layers: int = 0

    def _source(self, name: str, makers: dict[str, Node]) -> tuple[str, bool]:
        """The constant behind a name, and whether it is transposed on the way, as a tied output layer's is."""
        is_transposed = False
        while (node := makers.get(name)) and node.op in ("Identity", "Transpose"):
            name = node.inputs[0]
            is_transposed ^= node.op == "Transpose" and node.get("perm", [1, 0]) == [1, 0]
        return name, is_transposed

    def replacement(self, node: Node, makers: dict[str, Node]) -> list[Node] | None:
        if (
            node.op not in ("MatMul", "Gemm")
            or node.get("transA")
            or {node.get("alpha", 1), node.get("beta", 1)} != {1}
        ):
            return None
        name, is_transposed = self._source(node.inputs[1], makers)
        key = name, is_transposed != bool(node.get("transB"))
        weights = self.graph.constants.get(name)
        if weights is None or weights.ndim != 2 or weights.dtype not in (np.float32, np.float16):
            return None
        weights = weights.T if key[1] else weights
        # A short column would be mostly padding. Such products are rarely layers, and often need their precision.
        if len(weights) < BLOCK or not weights.size or not np.isfinite(weights).all():
            return None
        if key not in self.packed:
            if len(self.packed) % 16 == 0:
                self.update(f"Rounding layer {len(self.packed) + 1}")
            levels, scales = pack(weights, self.bits)
            self.packed[key] = (
                self.graph.constant(f"{name}_blocks", levels),
                self.graph.constant(f"{name}_scales", scales),
            )
        self.layers += 1
        product = self.graph.fresh(f"{node.output}_product") if node.input(2) else node.output
        sizes = {"K": len(weights), "N": weights.shape[1], "bits": self.bits, "block_size": BLOCK}
        inputs = node.inputs[0], *self.packed[key]
        nodes = [
            Node("com.microsoft.MatMulNBits", inputs, (product,), node.name, attributes_of(**sizes), place=node.place)
        ]
        if node.input(2):
            nodes.append(Node("Add", (product, node.inputs[2]), node.outputs, product, place=node.place))
        return nodes

    def with_packed_bodies(self, node: Node) -> Node:
        holder = onnx.GraphProto(node=[node.proto()])
        for body in list(graphs_of(holder))[:0:-1]:
            inner = [Node.of(proto, 0) for proto in body.node]
            makers = self.graph.producers | {name: maker for maker in inner for name in maker.outputs}
            inner = [new for old in inner for new in self.replacement(old, makers) or [old]]
            read = {name for reader in inner for name in reader.reads} | {value.name for value in body.output}
            body.ClearField("node")
            body.node.extend(n.proto() for n in inner if n.op not in ("Identity", "Transpose") or n.output in read)
        return Node.of(holder.node[0], node.place)


def pack_weights(graph: Graph, bits: int, update: ShowText) -> tuple[int, Counter[str]]:
    """Replaces the products with constant matrices, in the bodies of If and Loop too.

    Returns their number, and the bytes of the float matrices and filters that are left, by an operator that reads them.
    """
    packer, originals = _Packer(graph, bits, update), list(graph.constants)
    for node in graph.nodes():
        nodes = [packer.with_packed_bodies(node)] if node.captured else packer.replacement(node, graph.producers)
        if nodes:
            graph.remove(node)
            for new in nodes:
                graph.insert(new)
    graph.drop_unread()
    if not any(entry.domain == "com.microsoft" for entry in graph.shell.opset_import):
        graph.shell.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    left = Counter[str]()
    for name in filter(graph.constants.__contains__, originals):
        if (array := graph.constants[name]).dtype.kind == "f" and array.ndim > 1 and graph.readers(name):
            left[graph.readers(name)[0].op.rpartition(".")[2]] += array.nbytes
    return packer.layers, left
