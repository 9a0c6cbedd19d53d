"""Sessions on Qualcomm's own provider, in a process of their own, since both providers register one name."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnxruntime as ort
from onnxruntime_ep_hexbridge._library import spelled_for_runtime
from support import EP


def _run(model, options, keys, feed):
    import onnxruntime_qnn

    devices = [device for device in ort.get_ep_devices() if device.ep_name == EP]
    if not devices:
        library = Path(onnxruntime_qnn.get_library_path())
        ort.register_execution_provider_library(EP, str(spelled_for_runtime(library.parent) / library.name))
        return _run(model, options, keys, feed)
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in {"session.record_ep_graph_assignment_info": 1, **keys}.items():
        settings.add_session_config_entry(key, str(value))
    settings.add_provider_for_devices(devices[:1], {key: str(value) for key, value in options.items()})
    session = ort.InferenceSession(model, settings, enable_fallback=0)
    parts = session.get_provider_graph_assignment_info()
    left = [node.op_type for part in parts if part.ep_name != EP for node in part.get_nodes()]
    return session.run(None, feed), left


class Qualcomm(ProcessPoolExecutor):
    def __init__(self):
        super().__init__(1, multiprocessing.get_context("spawn"))

    def run(self, model, feed, options, keys=None):
        """The outputs, and the operators that it left to ONNX Runtime. `model` is bytes or a path."""
        return self.submit(_run, model, options, keys or {}, feed).result()
