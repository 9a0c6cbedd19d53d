#!/usr/bin/env python3
"""Search for layers on which we cost more NPU cycles than Qualcomm's provider: npu_sweep.py ['conv-*-w8a8' ...]

Each graph of layers.py is priced as in npu_cost.py, in fp16, w8a8 and w8a16. Our answer is checked on the CPU backend
with the NPU's rewrites, and on the emulator. The inputs for that pass the calibrated ranges and hold negative indices.

A ratio under 0.95 is a loss, unless Qualcomm's graph has more operators without a price, or its answer is over three
times as far off as ours. A wrong answer of ours, or a loss, makes the exit status 1.
"""

import argparse
import fnmatch
import logging
import multiprocessing
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import models
import numpy as np
import onnx
import onnxruntime as ort
from layers import LAYERS
from npu_cost import MODE, compile_model, most_gain, run_model
from onnxruntime import quantization
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from onnxruntime.quantization.execution_providers import qnn

Feed = dict[str, np.ndarray]
Result = TypeVar("Result")
TOLERANCES = {"fp16": 3e-2, "w8a8": 6e-2, "w8a16": 3e-2}  # relative L2 errors


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, feed: Feed) -> None:
        self.rest = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self.rest, None)


def save(layer: str, precision: str, path: str) -> Feed:
    """Writes the graph, quantised as zoo.py does it, and returns the inputs that judge its answer."""
    model, feed = LAYERS[layer].build()
    onnx.save(model, path)
    if precision != "fp16":
        wide, kinds = precision == "w8a16", quantization.QuantType
        config = qnn.get_qnn_qdq_config(
            path,
            OneSample(feed),
            activation_type=kinds.QUInt16 if wide else kinds.QUInt8,
            weight_type=kinds.QUInt8 if wide else kinds.QInt8,
            per_channel=not wide,
        )
        quantization.quantize(path, path, config)
    # Floats lie on the steps of fp16 or of their quantiser, so that no rounding of an input decides a tie.
    graph = onnx.load(path).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    scales = {node.input[0]: constants[node.input[1]] for node in graph.node if node.op_type == "QuantizeLinear"}
    for name, value in feed.items():
        step = onnx.numpy_helper.to_array(scales[name]) if name in scales else 2.0**-9
        feed[name] = value - 8 if value.dtype.kind == "i" else (np.round(1.25 * value / step) * step).astype(np.float32)
    return feed


def step_of_output(path: str) -> float:
    """The scale of a quantised output, and 0 for any other."""
    graph = onnx.load(path).graph
    last = next(node for node in graph.node if graph.output[0].name in node.output)
    if last.op_type != "DequantizeLinear":
        return 0
    return float(onnx.numpy_helper.to_array(next(one for one in graph.initializer if one.name == last.input[1])))


class Provider:
    """A process that holds one provider, for all the graphs."""

    def __init__(self, target: str) -> None:
        self.target = target
        self.child = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), ort.set_default_logger_severity, (4,))

    def call(self, function: Callable[..., Result], path: str, *arguments: object, target: str = "") -> Result:
        return self.child.submit(function, path, target or self.target, *arguments).result()


def judge(ours: Provider, theirs: Provider, path: str, feed: Feed, tolerance: float) -> tuple[str, float | None, str]:
    """A verdict, the ratio if the two prices can be compared, and the figures."""
    expected = models.run_as_written(path, feed)
    cost = ours.call(compile_model, path, {})
    on_cpu = models.distance(ours.call(run_model, path, {"npu_rewrites": "1"}, feed, target="cpu"), expected)
    answer = ours.call(run_model, path, {"verify": "off"}, feed)
    error = models.distance(answer, expected)
    figures = (
        f"ours {cost.cycles / 1e3:6.0f}k, {cost.unpriced:2} unpriced, off by {error:.1e} ({on_cpu:.1e} on the CPU)"
    )
    # A softmax over thousands of classes uses only the first few levels, so one step is a large share of it.
    is_rounding = np.abs(answer[0] - expected[0]).max() <= 1.01 * step_of_output(path)
    if on_cpu > tolerance or (error > tolerance and not is_rounding):
        return "WRONG", None, figures
    try:
        other = min(theirs.call(compile_model, path, {MODE: mode}, True) for mode in "03")
    except Fail:
        return "only ours runs whole", None, figures
    ratio = min(other.cycles / cost.cycles, most_gain(cost, other))
    figures = f"{ratio:5.2f} | {figures} | Qualcomm's {other.cycles / 1e3:6.0f}k, {other.unpriced:2} unpriced"
    if ratio >= 0.95:
        return "holds", ratio, figures
    if other.unpriced > cost.unpriced:
        return "theirs has no price", None, figures
    other_error = models.distance(theirs.call(run_model, path, {}, feed), expected)
    figures += f", off by {other_error:.1e}"
    return ("theirs is less exact", None, figures) if other_error > 3 * error else ("LOSS", ratio, figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="of LAYER-PRECISION")
    patterns = parser.parse_args().patterns
    cases = {f"{layer}-{precision}": (layer, precision) for layer in LAYERS for precision in TOLERANCES}
    for pattern in patterns:
        if not fnmatch.filter(cases, pattern):
            parser.error(f"no case matches {pattern!r}; the layers are {', '.join(LAYERS)}")
    logging.disable(logging.WARNING)  # The quantiser advises on every graph.
    ours, theirs, verdicts, ratios = Provider("htp"), Provider("qualcomm"), defaultdict(list), []
    for name, (layer, precision) in cases.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "layer.onnx"))
            verdict, ratio, figures = judge(ours, theirs, path, save(layer, precision, path), TOLERANCES[precision])
        verdicts[verdict].append(name)
        ratios += [ratio] if ratio else []
        print(f"{name:30} {verdict:20} {figures}", flush=True)
    for verdict, names in verdicts.items():
        print(f"{verdict}: {len(names)}", "" if verdict == "holds" else f"({', '.join(names)})")
    if ratios:
        print(f"Geometric mean of the {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}")
    return int("WRONG" in verdicts or "LOSS" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
