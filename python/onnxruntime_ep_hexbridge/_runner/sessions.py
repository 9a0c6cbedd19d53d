"""Sessions on the backend that a command names, and on ONNX Runtime's CPU provider."""

import argparse
import contextlib
import dataclasses
import importlib
import json
import os
import re
import time
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxruntime_ep_hexbridge import EP_NAME, register
from onnxruntime_ep_hexbridge._runner.native import option_kinds
from onnxruntime_ep_hexbridge.cli.terminal import RunError, UsageError, count, positive

Array = NDArray[Any]
Feed = dict[str, Array]
Report = dict[str, Any]  # what the option report_path writes


@dataclass(frozen=True)
class SessionConfig:
    """How a session is made. `options` holds provider options and, with a dot in their names, session keys."""

    options: dict[str, str] = field(default_factory=dict)
    optimize: bool = True
    threads: int = 0
    is_reference: bool = False  # ONNX Runtime's CPU provider alone

    def adding(self, options: Mapping[str, object]) -> "SessionConfig":
        return dataclasses.replace(self, options=self.options | {key: str(value) for key, value in options.items()})

    def adding_reserved(self, options: Mapping[str, object]) -> "SessionConfig":
        """As `adding`, for options that the user must leave to the command."""
        if clashes := self.options.keys() & options.keys():
            raise UsageError(f"this command sets {min(clashes)} itself, so leave it out of --option")
        return self.adding(options)

    def without(self, *keys: str) -> "SessionConfig":
        return dataclasses.replace(self, options={key: self.options[key] for key in self.options if key not in keys})

    def for_variants(self, optimize: bool) -> "SessionConfig":
        """For models cut from the user's, which have fixed shapes and must write none of the user's files."""
        writes = ("report_", "profiling_", "dump_", "enable_framework_op_trace", "ep.context_", "cache_dir")
        rest = self.without("shapes", "shape_buckets", *(key for key in self.options if key.startswith(writes)))
        return dataclasses.replace(rest, optimize=optimize)

    def reference(self) -> "SessionConfig":
        return SessionConfig({}, self.optimize, self.threads, is_reference=True)


def add_session_arguments(parser: argparse.ArgumentParser, default: str = "a real NPU, else cpu") -> None:
    group = parser.add_argument_group("backend")
    group.add_argument(
        "-b",
        "--backend",
        type=lambda text: text.strip().lower(),
        choices=["cpu", "gpu", "htp", "npu"],
        help=f"htp and npu are the NPU, which x86 emulates (default: {default})",
    )
    group.add_argument("--backend-path", metavar="LIBRARY", help="a QNN backend's library")
    group.add_argument("--soc", action="append", default=[], metavar="CHIP", help='such as "X Elite", SM8650 or 57')
    group.add_argument(
        "-O",
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a provider option or a session key; may be repeated",
    )
    group.add_argument(
        "--no-optimise",
        "--no-optimize",
        dest="no_optimize",
        action="store_true",
        help="turn ONNX Runtime's optimiser off",
    )
    group.add_argument("--threads", type=positive, default=0, metavar="N", help="(default: one for each core)")


def config_from(arguments: argparse.Namespace, default_backend: str = "") -> SessionConfig:
    flags = {"backend_type": arguments.backend, "backend_path": arguments.backend_path}
    options = {key: value for key, value in (flags | {"soc_model": ",".join(arguments.soc)}).items() if value}
    for item in arguments.option:
        key, mark, value = item.partition("=")
        key = key.strip().lower().removeprefix(f"ep.{EP_NAME.lower()}.")
        if not mark or not key:
            raise UsageError(f"--option cannot be {item!r}: it takes KEY=VALUE")
        if value.strip().startswith("~") and option_kinds().get(key) == "path":
            value = os.path.expanduser(value.strip())
        if key == "keep_on_cpu" and key in options:
            options[key] += f",{value}"
        elif options.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice, as {options[key]!r} and as {value!r}")
    backend = "htp" if options.keys() & {"soc_model", "htp_arch"} else default_backend
    if backend and not options.keys() & flags.keys():
        options["backend_type"] = backend
    return SessionConfig(options, not arguments.no_optimize, arguments.threads)


@contextlib.contextmanager
def runtime_errors() -> Iterator[None]:
    """Turns ONNX Runtime's exceptions, which share no base class, into a Failure with only the cause."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime.") and type(error) not in (RuntimeError, ValueError):
            raise
        text = str(error).strip()
        is_mistake = re.search(r": (INVALID_ARGUMENT|INVALID_PROTOBUF|NO_SUCHFILE) :|The option \w+ (cannot|is)", text)
        text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
        text = re.sub(r"^Non-zero status code returned while running \w*ExecutionProvider.*?Status Message: ", "", text)
        raise (UsageError if is_mistake else RunError)(text) from None


def _expect_utf_8(*values: object) -> None:
    for text in (str(value) for value in values if isinstance(value, str | Path)):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"ONNX Runtime takes only text in UTF-8, which {text} is not. Rename it.") from None


def _expect_weights_file_free(model: Path | bytes, config: SessionConfig) -> None:
    """ONNX Runtime writes the weights that a context model keeps over whatever has the name that this key gives."""
    key = "ep.context_model_external_initializers_file_name"
    context = config.options.get("ep.context_file_path") or (model if isinstance(model, Path) else "")
    if config.options.get(key) and os.path.lexists(file := Path(context).parent / config.options[key]):
        raise UsageError(f"{key} names {file}, which exists. Name another file.")


def files_read(config: SessionConfig) -> list[Path]:
    """The files that the options make a session read."""
    return [Path(config.options[key].strip()) for key in ("op_affinity", "backend_path") if key in config.options]


def open_session(model: Path | bytes, config: SessionConfig, profile_prefix: Path | None = None) -> Any:
    """An InferenceSession in this process. Use it under `runtime_errors`."""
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
            return onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        register()
        for key in filter(lambda key: "." in key, config.options):
            settings.add_session_config_entry(key, config.options[key])
        options = {key: value for key, value in config.options.items() if "." not in key}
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
    """For a child to do before a step that is timed."""
    importlib.import_module("onnxruntime")


def create_only(model: Path, config: SessionConfig) -> None:
    open_session(model, config)


def run_once(model: Path, config: SessionConfig, feed: Feed) -> tuple[Feed, float]:
    """The outputs, and the seconds from creating the session to having them."""
    import_runtime()
    start = time.perf_counter()
    session = open_session(model, config)
    with runtime_errors():
        values = session.run(None, feed)
    return tensors_of(session, values), time.perf_counter() - start


def save_arrays(path: Path, arrays: Feed) -> None:
    # numpy.savez would take an array named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array.astype(str) if array.dtype.kind == "O" else array)


def with_report(config: SessionConfig, folder: Path) -> SessionConfig:
    """The same, writing its report into `folder` unless the user has named a place."""
    return (
        config
        if config.options.get("report_path", "").strip()
        else config.adding({"report_path": folder / "report.json"})
    )


def read_report(config: SessionConfig) -> Report:
    path = Path(config.options["report_path"].strip())
    if not path.is_file():
        raise RunError("ONNX Runtime offered the provider no node: the model folds to constants")
    try:
        report: Report = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        raise UsageError(f"report_path names {path}, which is not a report") from None
    return report


def compiler_refusals(report: Report) -> list[dict[str, Any]]:
    """The stages that passed validation, did not compile, and run on our CPU backend."""
    return [stage for graph in report["graphs"] for stage in graph["stages"] if stage["on_cpu"]]


def target_text(report: Report) -> str:
    target = report["target"]
    if "chip" not in target:
        return str(target["backend"])
    return f"{target['backend']} {'emulating' if target['emulator'] else 'of'} {target['chip']}"


def placement_text(report: Report) -> str:
    summary = report["summary"]
    taken, left = summary["nodes_on_backend"], summary["nodes_refused"]
    share = f"{taken:,} of {taken + left:,} nodes" if left else f"all {taken:,} nodes" if taken != 1 else "1 node"
    late = {name for stage in compiler_refusals(report) for name in stage["nodes"]}
    moved = f"; the compiler then left {len(late)} of them to our CPU backend" if late else ""
    return f"{share} on {target_text(report)}, in {count(summary['partitions'], 'partition')}{moved}"
