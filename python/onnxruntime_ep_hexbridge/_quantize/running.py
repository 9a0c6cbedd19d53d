"""Running a Graph on ONNX Runtime's CPU provider, exactly as it is written."""

import contextlib
import dataclasses
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import HexbridgeError, RunError
from onnxruntime_ep_hexbridge._quantize.graph import Graph, attributes_of
from onnxruntime_ep_hexbridge._quantize.storage import write_graph
from onnxruntime_ep_hexbridge._runner.sessions import Feed, runtime_errors, tensors_of

RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def cpu_session(model: Path | bytes, *, optimize: bool = False) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    if not optimize:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Nodes then run in the file's order, so a tensor that is only measured is freed at once.
        settings.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    # A pattern is kept for each shape that the session has seen, so memory would grow with the samples.
    settings.enable_mem_pattern = False
    # NumPy works between the runs, and needs the cores.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    source = model if isinstance(model, bytes) else str(model)
    try:
        with runtime_errors():
            return onnxruntime.InferenceSession(source, settings, providers=["CPUExecutionProvider"])
    except HexbridgeError as error:
        cause = str(error).removeprefix(f"Load model from {source} failed:") if isinstance(source, str) else error
        raise RunError(
            f"ONNX Runtime's CPU provider, which the quantiser needs, cannot open the model: {cause}"
        ) from None


def _seeded(graph: Graph) -> Graph:
    """A copy whose random nodes draw the same values in every session."""
    graph = graph.copy()
    for node in graph.nodes(*RANDOM):
        seed = attributes_of(seed=float(zlib.crc32(node.output.encode()) % 2**20))
        graph.swap(node, dataclasses.replace(node, attributes=seed | node.attributes))
    return graph


@contextlib.contextmanager
def running(graph: Graph, folder: Path) -> Iterator[Callable[[Feed], Feed]]:
    """Yields a function from inputs to outputs. The model is a file in `folder` meanwhile."""
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as own:
        write_graph(_seeded(graph), Path(own, "model.onnx"), external=True)
        sessions = [cpu_session(Path(own, "model.onnx"))]

        def run(feed: Feed) -> Feed:
            with runtime_errors():
                return tensors_of(sessions[0], sessions[0].run(None, feed))

        try:
            yield run
        finally:
            # The caller may still hold `run`, and Windows removes no file that a session has mapped.
            sessions.clear()
