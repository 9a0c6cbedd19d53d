"""Choosing the scale and the zero point of each activation and of each constant that is not a layer's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.operators import (
    EVERYTHING,
    PICKING,
    Interval,
    clamp_bounds,
    data_slots,
    extremes,
    hull,
    keeps_range,
    saturation,
)
from onnxruntime_ep_hexbridge._runner.sessions import Array

# At any precision, since the NPU computes a norm with a wider gamma in float.
GAMMA_BITS = 8
NARROWEST_SPAN, WIDEST_SPAN = 1e-6, 1e30


@dataclass(frozen=True)
class Encoding:
    """real = (level - zero) * scale, with unsigned levels."""

    scale: float
    zero: int
    bits: int

    @staticmethod
    def spanning(interval: Interval, bits: int) -> "Encoding":
        """It holds the interval and 0, to within half a step."""
        low, high = hull(interval, (0, 0))
        scale = float(np.float32(max(high - low, NARROWEST_SPAN) if high > low else 1) / np.float32(2**bits - 1))
        return Encoding(scale, round(-low / scale), bits)

    @staticmethod
    def centred(interval: Interval, bits: int) -> "Encoding":
        reach = max(-interval[0], interval[1], NARROWEST_SPAN)
        return Encoding(float(np.float32(reach / (2 ** (bits - 1) - 1))), 2 ** (bits - 1), bits)

    @staticmethod
    def exactly(number: float, bits: int) -> "Encoding":
        """The level is a power of two, so the number comes back to its last bit, as an exponent must."""
        return Encoding(abs(number) / 2 ** (bits - 1), 2 ** (bits - 1) if number < 0 else 0, bits)

    @property
    def dtype(self) -> type[np.uint8 | np.uint16]:
        return np.uint8 if self.bits == 8 else np.uint16

    @property
    def interval(self) -> Interval:
        return -self.zero * self.scale, (2**self.bits - 1 - self.zero) * self.scale

    def levels(self, values: Array) -> Array:
        return np.asarray(
            np.clip(np.rint(values / np.float32(self.scale)) + self.zero, 0, 2**self.bits - 1), self.dtype
        )


class Encodings:
    """The encodings of a graph in which `nodes` are quantised to `bits`, and whose tensors stay within `ranges`."""

    def __init__(self, graph: Graph, nodes: set[Node], ranges: Mapping[str, Interval], bits: int) -> None:
        self.graph, self.nodes, self.ranges, self.bits = graph, nodes, ranges, bits
        self._chosen: dict[str, Encoding] = {}

    def of(self, name: str) -> Encoding:
        if name not in self._chosen:
            node = self.graph.producers.get(name)
            is_shared = node in self.nodes and node and (keeps_range(self.graph, node) or self.is_redundant(node))
            self._chosen[name] = self.of(node.inputs[0]) if node and is_shared else self._own(name)
        return self._chosen[name]

    def is_redundant(self, node: Node) -> bool:
        """Whether the node is a clamp that cuts off nothing, once its input is quantised."""
        if not (bounds := clamp_bounds(self.graph, node)):
            return False
        encoding = self.of(node.inputs[0])
        low, high = encoding.interval
        return low >= bounds[0] - encoding.scale / 50 and high <= bounds[1] + encoding.scale / 50

    def is_cut(self, name: str) -> bool:
        """Whether the tensor's range leaves out values that its readers cannot tell apart."""
        return self._needed(name) != EVERYTHING

    def is_bounded(self, name: str) -> bool:
        """Whether any encoding can hold the tensor."""
        low, high = self._interval(name)
        return high - low < WIDEST_SPAN

    def _quantized_readers(self, name: str) -> list[Node]:
        return [reader for reader in self.graph.readers(name) if reader in self.nodes]

    def _needed(self, name: str) -> Interval:
        """The values that make a difference to those who read the quantised tensor."""
        graph, intervals = self.graph, []
        is_made_quantized = graph.producers.get(name) in self.nodes
        if is_made_quantized and name in graph.outputs:
            return EVERYTHING
        for reader in graph.readers(name) if is_made_quantized else self._quantized_readers(name):
            if name in (*reader.inputs[1:], *reader.captured):
                return EVERYTHING
            passes_on = reader.op in PICKING and reader in self.nodes and not any(reader.outputs[1:])
            intervals.append(self._needed(reader.output) if passes_on else saturation(graph, reader))
        return hull(*intervals) if intervals else EVERYTHING

    def _is_second_factor(self, name: str) -> bool:
        for reader in self._quantized_readers(name):
            if reader.op == "MatMul" and reader.inputs[1] == name:
                return True
            if keeps_range(self.graph, reader) and any(map(self._is_second_factor, filter(None, reader.outputs))):
                return True
        return False

    def _joined(self, name: str) -> Interval:
        """The range of the Concat that the tensor alone goes to, if any.

        With that range the tensor is rounded once and not twice, and a cache that the samples left empty gets one.
        """
        reader = self.graph.only_reader(name)
        if not reader or reader not in self.nodes or any(reader.outputs[1:]):
            return 0, 0
        if reader.op == "Concat":
            return self._interval(reader.output)
        passes_on = keeps_range(self.graph, reader) or clamp_bounds(self.graph, reader)
        return self._joined(reader.output) if passes_on else (0, 0)

    def _interval(self, name: str) -> Interval:
        if name in self.graph.constants:
            return extremes(self.graph.constants[name])
        low, high = hull(self.ranges[name], self._joined(name))
        node = self.graph.producers.get(name)
        possible = (0, 1) if node and node.op == "HardSigmoid" else node and clamp_bounds(self.graph, node)
        for floor, ceiling in self._needed(name), possible or EVERYTHING:
            low, high = min(max(low, floor), ceiling), min(max(high, floor), ceiling)
        return low, high

    def _own(self, name: str) -> Encoding:
        node, bits = self.graph.producers.get(name), self.bits
        # QNN defines these operators for one encoding of their result.
        if node and node.op in ("Sigmoid", "Softmax"):
            return Encoding(2.0**-bits, 0, bits)
        if node and node.op == "Tanh":
            return Encoding(2.0 ** (1 - bits), 2 ** (bits - 1), bits)
        if (number := self.graph.number(name)) and abs(number) > 1e-30:
            return Encoding.exactly(number, bits)
        # The NPU multiplies two 16-bit tensors only if the second is centred.
        is_centred = bits == 16 and self._is_second_factor(name)
        return (Encoding.centred if is_centred else Encoding.spanning)(self._interval(name), bits)

    def unbounded_nodes(self) -> list[Node]:
        """The quantised nodes that read or make a tensor which no encoding can hold."""
        found = []
        for node in self.graph.nodes():
            read = [node.inputs[slot] for slot in data_slots(self.graph, node)] if node in self.nodes else []
            if read and not all(self.is_bounded(name) for name in (*read, node.output)):
                found.append(node)
        return found
