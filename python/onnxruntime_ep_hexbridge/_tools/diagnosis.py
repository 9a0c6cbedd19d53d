"""Finding the first layer at which a backend diverges from ONNX Runtime's CPU provider.

The backend runs once with every layer's result as an output. The CPU provider then computes each layer from the
backend's own inputs to it. What still differs is that layer's own error; the rest was inherited.
"""

import bisect
from dataclasses import dataclass

import onnx

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.compare import TOLERANCES, divergence
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, operands
from onnxruntime_ep_hexbridge._model.layers import Layer, keep_layers, quant_params, windows
from onnxruntime_ep_hexbridge._notices import ShowText, ignore
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.reports import Report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.ranges import Range, measure_ranges


@dataclass
class LayerMeasurement:
    layer: Layer
    own: float  # the error that the layer adds, given the backend's inputs to it
    inherited: float  # the error that those inputs cause
    total: float  # against the right outputs
    range: Range


def default_tolerance(case: ModelWithInputs, report: Report) -> float:
    """The error to accept, by the lowest precision in the model or on the backend."""
    if quant_params(case):
        return TOLERANCES["quantised"]
    graph = case.proto.graph
    types = {tensor.data_type for tensor in graph.initializer} | {v.type.tensor_type.elem_type for v in graph.input}
    return TOLERANCES["fp16" if report["target"]["fp16"] or onnx.TensorProto.FLOAT16 in types else "fp32"]


def output_errors(case: ModelWithInputs, got: Feed, expected: Feed) -> dict[str, float]:
    """The divergence of each output."""
    steps = quant_params(case)
    return {name: divergence(got.get(name), expected[name], steps.get(name)) for name in expected}


def run_on(child: Child, case: ModelWithInputs, config: SessionConfig) -> Feed:
    """The model's outputs on the backend that `config` names."""
    with case.saved() as path:
        return child.call(sessions.run_once, path, config, case.feed)[0]


def _each_alone(case: ModelWithInputs, window: list[Layer], given: Feed) -> Feed:
    """Each layer's outputs, computed by the CPU provider from the `given` values of its inputs."""
    names = [name for layer in window for name in layer.outputs]
    nodes = []
    for node in case.needed_for(names, given):
        nodes.append(copy := onnx.NodeProto())
        copy.CopyFrom(node)
        copy.output[:] = [f"{name}\nalone" if name in given else name for name in node.output]
    alone = case.variant(nodes, [f"{name}\nalone" for name in names], case.feed | given, {}).reference()
    return {name: alone[f"{name}\nalone"] for name in names}


def _alone_or_right(case: ModelWithInputs, window: list[Layer], given: Feed, right: Feed) -> Feed:
    """Like `_each_alone`, but a layer that fails on the backend's values gets its `right` outputs.

    A wrong index or shape from the backend can make a later layer fail. Such layers are found by halving the window.
    """
    try:
        return _each_alone(case, window, given)
    except UsageError:
        if len(window) == 1:
            return right
        halves = window[: len(window) // 2], window[len(window) // 2 :]
        first, second = (_alone_or_right(case, half, given, right) for half in halves)
        return second | {name: first[name] for layer in halves[0] for name in layer.outputs}


def measure_layers(
    case: ModelWithInputs,
    layers: list[Layer],
    arrays: set[str],
    config: SessionConfig,
    child: Child,
    update: ShowText,
) -> list[LayerMeasurement]:
    """The errors and the range of values of each layer whose outputs NumPy can hold."""
    steps = quant_params(case)
    measured: list[LayerMeasurement] = []
    for window in windows(case, layers, arrays):
        which = f"layers {len(measured) + 1} to {len(measured) + len(window)} of {len(layers)}"
        update(f"Running {which} on the CPU provider")
        ranges, right = measure_ranges(case, window, arrays)
        names = [name for layer in window for name in (*layer.inputs, *layer.outputs)]
        update(f"Compiling and running {which} on the backend, each as an output")
        got = run_on(child, case.exposing(name for name in names if name in arrays), config)
        update(f"Comparing {which}")
        alone = _alone_or_right(case, window, got, right)
        for layer, found in zip(window, ranges, strict=True):
            own, inherited, total = (
                max(divergence(ours[name], theirs[name], steps.get(name)) for name in layer.outputs)
                for ours, theirs in ((got, alone), (alone, right), (got, right))
            )
            measured.append(LayerMeasurement(layer, own, inherited, total, found))
    return measured


def bisect_fused_fault(
    case: ModelWithInputs,
    layers: list[Layer],
    config: SessionConfig,
    child: Child,
    tolerance: float,
    update: ShowText = ignore,
) -> Layer:
    """The first layer at which the model, cut off after it, gives wrong outputs.

    This finds a fault that needs layers to be fused, and so hides when each layer's result is an output.
    """

    def is_wrong(last: int) -> bool:
        update(f"Searching for a fault of fused layers: the first {last + 1} of {len(layers)}")
        start = keep_layers(case, layers, layers[: last + 1])
        return max(output_errors(start, run_on(child, start, config), start.reference()).values()) > tolerance

    return layers[bisect.bisect_left(range(len(layers) - 1), True, key=is_wrong)]


def names_in_session(case: ModelWithInputs, layers: list[Layer], report: Report) -> list[str]:
    """The names by which keep_on_cpu reaches these layers. ONNX Runtime's optimiser may have fused and renamed them."""
    offered = [node for partition in report["partitions"] for node in partition["nodes"]] + report["refused"]
    known = {node["name"] for node in offered}
    # A fused node keeps the output name of its last part, so the other parts are found by walking back from there.
    heirs = {output: node["name"] for node in offered for output in node["outputs"]}
    for node in reversed(case.nodes):
        if heir := next((heirs[name] for name in node.output if name in heirs), None):
            for name in operands(node):
                heirs.setdefault(name, heir)
    names = [layer.main.name if layer.main.name in known else heirs.get(layer.main.output[0]) for layer in layers]
    return list(dict.fromkeys(filter(None, names)))
