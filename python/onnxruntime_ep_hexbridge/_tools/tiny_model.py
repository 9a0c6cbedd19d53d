"""The doctor's model: a convolution, pooling, a product and a softmax, in floats or quantised."""

import statistics
import time
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.sessions import open_session, runtime_errors


def _build(is_quantized: bool) -> bytes:
    random = np.random.default_rng(0)
    constants: dict[str, Any] = {
        "filter": random.normal(0, 0.2, (8, 3, 3, 3)).astype(np.float32),
        "matrix": random.normal(0, 0.1, (128, 10)).astype(np.float32),
    }
    nodes = []

    def quantize_dequantize(name: str, step: float, zero: int = 128) -> str:
        """Passes a value through a QuantizeLinear and a DequantizeLinear if the model is quantised."""
        if not is_quantized:
            return name
        constants.update({f"{name}_step": np.float32(step), f"{name}_zero": np.uint8(zero)})
        parameters = [f"{name}_step", f"{name}_zero"]
        nodes.append(helper.make_node("QuantizeLinear", [name, *parameters], [f"{name}_q"]))
        nodes.append(helper.make_node("DequantizeLinear", [f"{name}_q", *parameters], [f"{name}_real"]))
        return f"{name}_real"

    def add(op_type: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [op_type.lower()], **attributes))
        return op_type.lower()

    y = quantize_dequantize(
        add("Conv", quantize_dequantize("x", 1 / 32), quantize_dequantize("filter", 1 / 128), pads=[1, 1, 1, 1]), 1 / 32
    )
    y = quantize_dequantize(add("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), 1 / 32)
    y = quantize_dequantize(
        add("MatMul", quantize_dequantize(add("Flatten", y), 1 / 32), quantize_dequantize("matrix", 1 / 256)), 1 / 32
    )
    y = quantize_dequantize(add("Softmax", y), 1 / 256, 0)
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 8, 8])],
        [helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 10])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return bytes(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()
    )


def run_tiny_model(options: dict[str, str], is_quantized: bool) -> dict[str, Any]:
    """Runs the model wholly on the backend, and returns its error against the CPU provider, and its times."""
    model = _build(is_quantized)
    feed = {"x": np.random.default_rng(1).standard_normal((1, 3, 8, 8), np.float32)}
    config = SessionConfig(options | {"session.disable_cpu_ep_fallback": "1"}, optimize=False)
    start = time.perf_counter()
    session = open_session(model, config)
    create_s = time.perf_counter() - start
    times = []
    with runtime_errors():
        for _ in range(3):
            start = time.perf_counter()
            (got,) = session.run(None, feed)
            times.append(time.perf_counter() - start)
        (expected,) = open_session(model, config.reference()).run(None, feed)
    error = float(np.abs(got - expected).max())
    return {"error": error, "is_right": error < 0.03, "create_s": create_s, "run_s": statistics.median(times)}
