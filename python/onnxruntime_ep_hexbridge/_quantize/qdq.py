"""Writing the quantised graph: a DequantizeLinear before each quantised node, and a QuantizeLinear after it."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from onnxruntime_ep_hexbridge._quantize.encodings import GAMMA_BITS, Encoding, Encodings
from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node, attributes_of
from onnxruntime_ep_hexbridge._quantize.operators import NORMS, data_slots, extremes
from onnxruntime_ep_hexbridge._quantize.rounding import HIGHEST_BIAS_LEVEL, RoundedLayer
from onnxruntime_ep_hexbridge._runner.sessions import Array


class _Writer:
    """A quantised node's result keeps its name, which is then that of the DequantizeLinear's output."""

    def __init__(self, encodings: Encodings, layers: Mapping[Node, RoundedLayer]) -> None:
        self.source, self.encodings, self.layers = encodings.graph, encodings, layers
        self.graph = self.source.copy()
        self._place = 0
        self._parameters: dict[Encoding, tuple[str, str]] = {}
        self._levels: dict[str, str] = {}
        self._real: dict[str, str] = {}
        self._weights: dict[int, tuple[str, ...]] = {}

    def _emit(self, op: str, inputs: tuple[str, ...], output: str, **attributes: object) -> str:
        name = self.graph.fresh(f"{output}_{op}")
        self.graph.insert(Node(op, inputs, (output,), name, attributes_of(**attributes), place=self._place))
        return output

    def _scale_and_zero(self, name: str) -> tuple[str, str]:
        encoding = self.encodings.of(name)
        if encoding not in self._parameters:
            scale = self.graph.constant(f"{name}_scale", encoding.scale, np.float32)
            self._parameters[encoding] = scale, self.graph.constant(f"{name}_zero_point", encoding.zero, encoding.dtype)
        return self._parameters[encoding]

    def _quantize(self, name: str, real: str) -> None:
        levels = self.graph.fresh(f"{name}_quantized")
        self._levels[name] = self._emit("QuantizeLinear", (real, *self._scale_and_zero(name)), levels)

    def _dequantize(self, name: str, output: str) -> None:
        self._real[name] = self._emit("DequantizeLinear", (self._levels[name], *self._scale_and_zero(name)), output)

    def _operand(self, name: str) -> str:
        if name not in self._real:
            if name in self.source.constants:
                levels = self.encodings.of(name).levels(self.source.constants[name])
                self._levels[name] = self.graph.constant(f"{name}_quantized", levels)
            else:
                self._quantize(name, name)
            self._dequantize(name, self.graph.fresh(f"{name}_dequantized"))
        return self._real[name]

    def _store(self, name: str, levels: Array, scales: Array, zero: int = 0) -> tuple[str, ...]:
        parts = {"quantized": levels, "scale": scales, "zero_point": np.full(scales.shape, zero, levels.dtype)}
        return tuple(self.graph.constant(f"{name}_{part}", array) for part, array in parts.items())

    def _read(self, name: str, stored: tuple[str, ...], axis: int) -> str:
        attributes = {"axis": axis} if self.graph.rank(stored[1]) else {}
        return self._emit("DequantizeLinear", stored, self.graph.fresh(f"{name}_dequantized"), **attributes)

    def _bias(self, node: Node, values: Array, weight_scales: Array) -> str:
        scales = np.asarray(weight_scales * np.float32(self.encodings.of(node.inputs[0]).scale), np.float32)
        levels = np.rint(values.astype(np.float64) / scales).clip(-(2**31) + 1, 2**31 - 1).astype(np.int32)
        name = node.input(2) or f"{node.label}_bias"
        return self._read(name, self._store(name, levels, scales), 0)

    def _layer_operands(self, node: Node) -> list[str]:
        layer = self.layers[node]
        levels, axis = (layer.levels.T, 0) if node.op == "Gemm" else (layer.levels, layer.axis)
        if id(layer.levels) not in self._weights:
            self._weights[id(layer.levels)] = self._store(node.inputs[1], levels, layer.scales)
        weights = self._read(node.inputs[1], self._weights[id(layer.levels)], axis)
        return [weights, self._bias(node, layer.bias, layer.scales)]

    def _norm_operands(self, node: Node) -> list[str]:
        gamma = self.source.constants[node.inputs[1]]
        beta = self.source.constants.get(node.input(2), np.zeros_like(gamma))
        encoding = Encoding.spanning(extremes(gamma), GAMMA_BITS)
        least = float(np.abs(beta).max()) / (self.encodings.of(node.inputs[0]).scale * HIGHEST_BIAS_LEVEL)
        encoding = dataclasses.replace(encoding, scale=max(encoding.scale, least))
        scale = np.array(encoding.scale, np.float32)
        weights = self._read(
            node.inputs[1], self._store(node.inputs[1], encoding.levels(gamma), scale, encoding.zero), 0
        )
        return [weights] if node.op == "RMSNormalization" else [weights, self._bias(node, beta, scale)]

    def rewrite(self, node: Node) -> None:
        self._place = node.place
        self.graph.remove(node)
        inputs = list(node.inputs)
        for slot in data_slots(self.source, node):
            inputs[slot] = self._operand(inputs[slot])
        if node.op == "Identity" or self.encodings.is_redundant(node):
            self._levels[node.output] = self._levels[node.inputs[0]]
            return self._dequantize(node.output, node.output)
        if node in self.layers:
            inputs[1:] = self._layer_operands(node)
        elif node.op in NORMS:
            inputs[1:] = self._norm_operands(node)
        raw = {name: self.graph.fresh(f"{name}_exact") for name in node.outputs if self.source.is_float(name)}
        outputs = tuple(raw.get(name, name) for name in node.outputs)
        # Without transB, ONNX Runtime's CPU provider fuses a Gemm into a kernel that rounds 16-bit inputs to 8 bits.
        attributes = attributes_of(transB=1) if node.op == "Gemm" else node.attributes
        self.graph.insert(dataclasses.replace(node, inputs=tuple(inputs), outputs=outputs, attributes=attributes))
        for name, real in raw.items():
            self._quantize(name, real)
            self._dequantize(name, name)


def quantized_graph(encodings: Encodings, layers: Mapping[Node, RoundedLayer]) -> Graph:
    writer = _Writer(encodings, layers)
    for node in encodings.graph.nodes():
        if node in encodings.nodes:
            writer.rewrite(node)
    writer.graph.drop_unread()
    return writer.graph
