"""Builds small seeded models, and measures a provider's outputs against ONNX Runtime's CPU provider."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import support
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

Feed = dict[str, np.ndarray]
Outputs = list[list[np.ndarray]]  # indexed by feed, then by graph output

BACKENDS = ["cpu", "htp"]

HALF = 5e-3  # a few operators in fp16, or on 16-bit integers
BYTE = 2e-2  # two steps of an 8-bit output whose range is centred on zero
DEEP_BYTE = 4e-2  # a chain of 8-bit operators, along which one-step differences add up


@dataclass
class Case:
    """A model, its inputs, and the largest error allowed as a fraction of each output's largest magnitude."""

    model: onnx.ModelProto
    feeds: list[Feed]
    tolerance: float


def run_on_cpu(model: onnx.ModelProto, feeds: list[Feed]) -> Outputs:
    """Runs the model as written, on the CPU provider."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return [session.run(None, feed) for feed in feeds]


def reference(case: Case) -> Outputs:
    """The outputs that a provider is compared with."""
    return run_on_cpu(case.model, case.feeds)


def run(case: Case, backend: str, **options: Any) -> Outputs:
    """The outputs of one session, which must take every node, for each feed."""
    session = support.open_session(case.model, backend, **options)
    return [session.run(None, feed) for feed in case.feeds]


def is_refusal(failure: Exception) -> bool:
    """Whether a session without fallback failed because the provider left nodes to ONNX Runtime, with its reasons."""
    return isinstance(failure, Fail) and bool(
        re.search(r"fallback is disabled, and .* cannot run \d+ of", str(failure))
    )


def with_symbolic_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which every axis of every input and output has a name of its own, and no size."""
    model = copy.deepcopy(model)
    for value in [*model.graph.input, *model.graph.output]:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}_axis{axis}"
    return model


def error(expected: Outputs, actual: Outputs) -> float:
    """The figure to compare with `Case.tolerance`. A wrong shape or type, NaN or infinity makes it infinite."""
    worst = 0.0
    for expected_run, actual_run in zip(expected, actual, strict=True):
        for want, got in zip(expected_run, actual_run, strict=True):
            if want.shape != got.shape or want.dtype != got.dtype or not np.isfinite(got).all():
                return float("inf")
            exact = want.astype(np.float64)
            largest = np.abs(exact).max(initial=0) or 1
            worst = max(worst, float(np.abs(got - exact).max(initial=0) / largest))
    return worst


class Graph:
    """Builds a model one node at a time. Tensors are passed around by name."""

    def __init__(self, seed: int, opset: int = 21) -> None:
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.samples: dict[str, Sequence[np.ndarray]] = {}
        self.scales: dict[str, np.ndarray] = {}  # of each DequantizeLinear output

    def normal(self, *shape: int, std: float = 1.0, mean: float = 0.0) -> np.ndarray:
        """Seeded fp32 noise."""
        return np.asarray(self.rng.normal(mean, std, shape), np.float32)

    def input(self, name: str, *samples: np.ndarray, shape: Sequence[int | str] | None = None) -> str:
        """A graph input with its value in each feed. `shape` names the axes that vary."""
        element = helper.np_dtype_to_tensor_dtype(samples[0].dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, shape or samples[0].shape))
        self.samples[name] = samples
        return name

    def constant(self, value: ArrayLike) -> str:
        """An initializer. Python floats become fp32 and Python integers int64."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def multi(self, kind: str, count: int, *inputs: str | ArrayLike, **attributes: Any) -> list[str]:
        """A node with `count` outputs. An input that is no name becomes a constant. "ms." marks a contrib one."""
        name = f"{kind}_{len(self.nodes)}"
        if kind.startswith("ms."):
            kind, attributes["domain"] = kind[3:], "com.microsoft"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"{name}_out{index}" for index in range(count)]
        self.nodes.append(helper.make_node(kind, names, outputs, name, **attributes))
        return outputs

    def op(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """A node with one output."""
        return self.multi(kind, 1, *inputs, **attributes)[0]

    def qdq(self, x: str, dtype: DTypeLike = np.uint8, span: tuple[float, float] | None = None) -> str:
        """Quantises and dequantises an activation over `span`, or else over the range it takes in the feeds."""
        if span is None:
            values = np.concatenate([run[0].ravel() for run in self._evaluate([x])])
            # Two digits, so that the model does not depend on how this machine rounds.
            span = (float(f"{1.05 * values.min():.2g}"), float(f"{1.05 * values.max():.2g}"))
        low, high, limits = min(span[0], 0.0), max(span[1], 1e-3), np.iinfo(dtype)
        scale = np.array((high - low) / (limits.max - limits.min), np.float32)
        zero = np.array(limits.min + round(-low / float(scale)), dtype)
        return self._dequantize(self.op("QuantizeLinear", x, scale, zero), scale, zero)

    def qdq_like(self, x: str, other: str) -> str:
        """Quantises and dequantises with the encoding of `other`, as quantisers do after an op that moves data."""
        encoding = next(node.input[1:] for node in self.nodes if node.output[0] == other)
        result = self.op("DequantizeLinear", self.op("QuantizeLinear", x, *encoding), *encoding)
        self.scales[result] = self.scales[other]
        return result

    def weight(self, values: np.ndarray, dtype: DTypeLike = np.int8, axis: int | None = None) -> str:
        """A symmetrically quantised constant, with one scale for each index of `axis` if that is given."""
        limits = np.iinfo(dtype)
        middle = (limits.max + limits.min + 1) // 2
        others = tuple(index for index in range(values.ndim) if index != axis)
        scale = np.abs(values).max(others, keepdims=True) / np.float32(limits.max - middle)
        stored = (np.rint(values / scale) + middle).astype(dtype)
        scale = scale.reshape(() if axis is None else -1)
        return self._dequantize(stored, scale, np.full(scale.shape, middle, dtype), axis)

    def bias(self, values: np.ndarray, x: str, weight: str) -> str:
        """An int32 constant at the product of the scales of `x` and `weight`."""
        scale = np.asarray(self.scales[x] * self.scales[weight])
        stored = np.rint(values / scale).astype(np.int32)
        return self._dequantize(stored, scale, np.zeros(scale.shape, np.int32), 0 if scale.ndim else None)

    def conv(self, x: str, inputs: int, outputs: int, size: int = 3, **attributes: Any) -> str:
        """A padded Conv with a bias. Its weights are int8 per channel when `x` is quantised."""
        kernel = self.normal(outputs, inputs, size, size, std=(inputs * size * size) ** -0.5)
        offsets = self.normal(outputs, std=0.1)
        if x not in self.scales:
            return self.op("Conv", x, kernel, offsets, pads=[size // 2] * 4, **attributes)
        weight = self.weight(kernel, axis=0)
        return self.op("Conv", x, weight, self.bias(offsets, x, weight), pads=[size // 2] * 4, **attributes)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        """A MatMul by a constant, which is int8 when `x` is quantised."""
        matrix = self.normal(inputs, outputs, std=inputs**-0.5)
        return self.op("MatMul", x, self.weight(matrix) if x in self.scales else matrix)

    def linear_int4(self, x: str, inputs: int, outputs: int) -> str:
        """A MatMulNBits with symmetric 4-bit weights in blocks of 32."""
        packed = self.rng.integers(0, 256, (outputs, inputs // 32, 16), np.uint8)
        scales = self.rng.uniform(0.1, 0.3, outputs * inputs // 32) * inputs**-0.5
        return self.op(
            "MatMulNBits", x, packed, scales, K=inputs, N=outputs, bits=4, block_size=32, domain="com.microsoft"
        )

    def case(self, *outputs: str, tolerance: float) -> Case:
        """The finished case. Output axes whose size differs between feeds are symbolic."""
        declared = []
        for name, values in zip(outputs, zip(*self._evaluate(outputs), strict=True), strict=True):
            sizes = zip(*(value.shape for value in values), strict=True)
            shape = [size[0] if len(set(size)) == 1 else f"{name}_axis{axis}" for axis, size in enumerate(sizes)]
            element = helper.np_dtype_to_tensor_dtype(values[0].dtype)
            declared.append(helper.make_tensor_value_info(name, element, shape))
        return Case(self._model(declared), self._feeds(), tolerance)

    def _dequantize(self, x: str | np.ndarray, scale: np.ndarray, zero: np.ndarray, axis: int | None = None) -> str:
        result = self.op("DequantizeLinear", x, scale, zero, axis=axis)
        self.scales[result] = scale
        return result

    def _feeds(self) -> list[Feed]:
        return [dict(zip(self.samples, values, strict=True)) for values in zip(*self.samples.values(), strict=True)]

    def _model(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, "graph", self.inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _evaluate(self, names: Sequence[str]) -> Outputs:
        return run_on_cpu(self._model([helper.make_empty_tensor_value_info(name) for name in names]), self._feeds())
