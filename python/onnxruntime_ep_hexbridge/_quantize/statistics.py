"""The pass over the samples: each tensor's range, and the mean and the covariance of what each layer reads."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxruntime_ep_hexbridge._quantize.graph import Graph, Node
from onnxruntime_ep_hexbridge._quantize.operators import Interval
from onnxruntime_ep_hexbridge._quantize.patches import as_matrices, rows_read
from onnxruntime_ep_hexbridge._quantize.running import running
from onnxruntime_ep_hexbridge._quantize.samples import Sample, token_flags
from onnxruntime_ep_hexbridge._quantize.storage import with_outputs
from onnxruntime_ep_hexbridge._runner.sessions import Array

# Past this, the covariance of a wide layer is kept only within blocks of its inputs.
MOST_COVARIANCE_BYTES = 1.5e9
_BLOCK_WIDTHS = 4608, 2048, 1024, 512, 256, 128
# A product over few rows is bound by the memory of its result, so rows wait for others.
_FEWEST_ROWS = 512


class Covariance:
    """That of rows of [group, input], within blocks of at most `widest` inputs."""

    def __init__(self, inputs: int, widest: int) -> None:
        self.blocks = [slice(part[0], part[-1] + 1) for part in np.array_split(range(inputs), -(-inputs // widest))]
        self.count = 0
        self._waiting: list[Array] = []
        # The sums are taken about the first rows' mean, since a large mean would drown the spread in float32.
        self._origin: Array | None = None
        self._sum: Array = np.zeros(())
        self._products: list[Array] = []

    def add(self, rows: Array) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= min(_FEWEST_ROWS, rows.shape[2]):
            self._take_waiting()

    def _take_waiting(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting = np.concatenate(self._waiting), []
        if self._origin is None:
            self._origin = rows.mean(0)
        rows = np.ascontiguousarray((rows - self._origin).transpose(1, 0, 2))
        self.count += rows.shape[1]
        self._sum = self._sum + rows.sum(1, dtype=np.float64)
        for index, block in enumerate(self.blocks):
            product = rows[..., block].transpose(0, 2, 1) @ rows[..., block]
            if index < len(self._products):
                self._products[index] += product
            else:
                self._products.append(product)

    def matrices(self, index: int) -> Array | None:
        """That of one block, as [group, input, input]. None if no row came."""
        self._take_waiting()
        if not self.count:
            return None
        mean = (self._sum[:, self.blocks[index]] / self.count).astype(np.float32)
        matrices: Array = self._products[index] / np.float32(self.count)
        matrices -= mean[:, :, None] * mean[:, None, :]
        return matrices


@dataclass
class SharedWeights:
    """Layers with equal weights, which are rounded once and stored once. Most have only one layer."""

    weights: Array
    covariance: Covariance
    sums: dict[Node, tuple[Array, int]]  # of the rows that each layer read, and their number

    def mean(self, layer: Node) -> Array:
        total, count = self.sums[layer]
        return total / max(count, 1)


@dataclass
class Statistics:
    ranges: dict[str, Interval]  # each holds 0
    deviations: dict[str, Interval]  # of its two ends, from sample to sample
    weights: list[SharedWeights]

    def widened(self, bits: int) -> dict[str, Interval]:
        """The ranges with room for inputs that were not among the samples.

        At 16 bits, half as much again costs under one bit of many. At 8, each end moves only by its deviation.
        """
        ranges = {}
        for name, (low, high) in self.ranges.items():
            below, above = self.deviations[name] if bits == 8 else (math.inf, math.inf)
            ranges[name] = low - min(below, -low / 2), high + min(above, high / 2)
        return ranges


def _share_weights(graph: Graph, layers: Sequence[Node]) -> list[SharedWeights]:
    groups: dict[object, list[Node]] = {}
    for layer in layers:
        weights = np.ascontiguousarray(graph.constants[layer.inputs[1]])
        key = layer.op, layer.get("group", 1), weights.shape, hashlib.sha256(weights.data).digest()
        groups.setdefault(key, []).append(layer)
    arrays = [graph.constants[group[0].inputs[1]] for group in groups.values()]
    shapes = [as_matrices(group[0], array).shape[:2] for group, array in zip(groups.values(), arrays, strict=True)]
    fitting = (w for w in _BLOCK_WIDTHS if sum(4 * g * n * min(n, w) for g, n in shapes) <= MOST_COVARIANCE_BYTES)
    widest = next(fitting, _BLOCK_WIDTHS[-1])
    return [
        SharedWeights(array, Covariance(shape[1], widest), dict.fromkeys(group, (np.zeros(shape), 0)))
        for group, array, shape in zip(groups.values(), arrays, shapes, strict=True)
    ]


def _observe(shared: SharedWeights, layer: Node, x: Array, tokens: Array | None, random: np.random.Generator) -> None:
    if layer.op == "Gemm" and tokens is not None and len(x) == tokens.size:
        x = x[tokens.ravel()]
    if not x.size:
        return
    total, count = shared.sums[layer]
    rows = rows_read(layer, shared.weights, x, int(np.clip(2**20 // total.size, 256, 1024)), random)
    if np.isfinite(sums := rows.sum(0, dtype=np.float64)).all():
        shared.covariance.add(rows)
        shared.sums[layer] = total + sums, count + len(rows)


def collect(graph: Graph, layers: Sequence[Node], samples: Iterable[Sample], folder: Path) -> Statistics:
    """Runs each sample once. Memory depends on the model and on the largest sample, but not on their number."""
    measured = graph.copy()
    floats = [name for name in (*graph.inputs, *graph.producers) if graph.is_float(name)]
    ends = {name: [measured.add(op, [name], name, keepdims=0) for op in ("ReduceMin", "ReduceMax")] for name in floats}
    measured = with_outputs(
        measured, [*(end for pair in ends.values() for end in pair), *(n.inputs[0] for n in layers)]
    )
    weights, count = _share_weights(graph, layers), 0
    reach, total, squares = np.zeros((3, len(floats), 2))
    with running(measured, folder) as run, np.errstate(all="ignore"):
        for sample in samples:
            values, tokens = sample.through(run), token_flags(sample.load())
            # How far each tensor reaches below zero, and above.
            reached = np.reshape([(-values[low], values[high]) for low, high in ends.values()], (-1, 2))
            reached = np.where(np.isnan(reached), np.inf, reached).clip(0).astype(float)
            reach, total, squares, count = np.maximum(reach, reached), total + reached, squares + reached**2, count + 1
            random = np.random.default_rng(list(sample.digest))
            for shared in weights:
                for layer in shared.sums:
                    _observe(shared, layer, values[layer.inputs[0]], tokens, random)
            del values
        deviations = np.nan_to_num(np.sqrt(squares / count - (total / count) ** 2))
    ranges = {name: (-below, above) for name, (below, above) in zip(floats, reach.tolist(), strict=True)}
    return Statistics(ranges, dict(zip(floats, map(tuple, deviations.tolist()), strict=True)), weights)
