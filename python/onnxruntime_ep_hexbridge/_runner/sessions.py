"""Sessions on the backend that a command names, and on ONNX Runtime's CPU provider."""

import contextlib
import importlib
import os
import re
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxruntime_ep_hexbridge import EP_NAME, register
from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._routing import exempt
from onnxruntime_ep_hexbridge._runner.config import SessionConfig

Array = NDArray[Any]
Feed = dict[str, Array]


@contextlib.contextmanager
def runtime_errors() -> Iterator[None]:
    """Turns ONNX Runtime's exceptions, which share no base class, into ours, by their status code.

    The message keeps only the cause, without the prefixes that ONNX Runtime adds.
    """
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidProtobuf, NoSuchFile

    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime.") and type(error) not in (RuntimeError, ValueError):
            raise
        text = str(error).strip()
        text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
        text = re.sub(r"^Non-zero status code returned while running \w*ExecutionProvider.*?Status Message: ", "", text)
        raise (UsageError if isinstance(error, InvalidArgument | InvalidProtobuf | NoSuchFile) else RunError)(
            text
        ) from None


def _expect_utf_8(*values: object) -> None:
    """ONNX Runtime's binding fails obscurely on a path or an option that is not UTF-8, so this names the cause."""
    for text in (str(value) for value in values if isinstance(value, str | Path)):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"ONNX Runtime takes only text in UTF-8, which {text} is not. Rename it.") from None


def _expect_weights_file_free(model: Path | bytes, config: SessionConfig) -> None:
    """Refuses to let ONNX Runtime write a context model's weights over an existing file, which it would do silently."""
    key = "ep.context_model_external_initializers_file_name"
    context = config.options.get("ep.context_file_path") or (model if isinstance(model, Path) else "")
    if config.options.get(key) and os.path.lexists(file := Path(context).parent / config.options[key]):
        raise UsageError(f"{key} names {file}, which exists. Name another file.")


def open_session(model: Path | bytes, config: SessionConfig, profile_prefix: Path | None = None) -> Any:
    """An InferenceSession in this process. Run it under `runtime_errors`.

    With `profile_prefix`, ONNX Runtime writes its own profile to a file whose path starts so.
    """
    import onnxruntime

    _expect_utf_8(model, profile_prefix, *config.options.values())
    _expect_weights_file_free(model, config)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = config.threads
    if profile_prefix:
        settings.enable_profiling, settings.profile_file_prefix = True, str(profile_prefix)
    if not config.optimize:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with runtime_errors():
        if config.is_reference:
            settings.log_severity_level = 4
            with exempt():
                return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        register()
        for key in filter(lambda key: "." in key, config.options):
            settings.add_session_config_entry(key, config.options[key])
        # A command is asked about the backend, so the CPU must not answer in its place while it compiles.
        options = {"wait_for_npu": "1"} | {key: value for key, value in config.options.items() if "." not in key}
        return onnxruntime.InferenceSession(model, settings, [(EP_NAME, options)], enable_fallback=False)


def tensors_of(session: Any, values: list[Any]) -> Feed:
    """A run's outputs by name. A sequence or a map gives an array for each of its items, named `output[key]`."""
    tensors = {}
    pending = [(output.name, value) for output, value in zip(session.get_outputs(), values, strict=True)][::-1]
    while pending:
        name, value = pending.pop()
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [(f"{name}[{key}]", item) for key, item in items][::-1]
        elif value is not None:
            tensors[name] = np.asarray(value)
    return tensors


def import_runtime() -> None:
    """Imports ONNX Runtime ahead of a step that is timed, so that the import is not counted."""
    importlib.import_module("onnxruntime")


def create_only(model: Path, config: SessionConfig) -> None:
    """Creates a session and drops it, for the sake of the report or the context model that it writes."""
    open_session(model, config)


def run_once(model: Path, config: SessionConfig, feed: Feed) -> tuple[Feed, float]:
    """Creates a session and runs it. Returns the outputs, and the seconds that both steps took."""
    import_runtime()
    start = time.perf_counter()
    session = open_session(model, config)
    with runtime_errors():
        values = session.run(None, feed)
    return tensors_of(session, values), time.perf_counter() - start


def run_each(model: Path, config: SessionConfig, feeds: list[Feed]) -> None:
    """Runs one session on each feed in turn, for the sake of what it learns and reports."""
    session = open_session(model, config)
    with runtime_errors():
        for feed in feeds:
            session.run(None, feed)


def save_arrays(path: Path, arrays: Feed) -> None:
    """Writes an .npz file."""
    # numpy.savez would take an array named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array.astype(str) if array.dtype.kind == "O" else array)
