"""Compiling a model into a context model."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.amend import make_bodies_savable
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._model.shapes import parse_shapes, resolve_shapes, shapes_option
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._results.compile import CompileResult
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.outputs import Output

_NOT_FOR_SAMPLES = (
    "ep.context_",
    "ep.share_",
    "ep.stop_",
    "enable_htp_prepare_only",
    "share_weights",
    "report_",
    "profiling_",
)
_SIZE_OPTIONS = ("shapes", "shape_buckets", "decoder_sizes")
_CHIP_OPTIONS = ("soc_model", "htp_arch", "vtcm_mb")


def default_context_path(model: Model) -> Path:
    """Where the context model goes: beside a local model, and in the working folder for one from the hub."""
    if model.is_in_memory:
        raise UsageError("a model in memory has no folder, so name the context model: output='model_ctx.onnx'")
    folder = model.origin.parent if Path(model.name).expanduser().exists() else Path()
    return folder / f"{model.origin.stem}_ctx.onnx"


def _shape_sets(items: Sequence[str]) -> list[list[str]]:
    """Groups the items into sets of shapes. A semicolon, or a name that comes again, starts the next set."""
    sets: list[list[str]] = []
    for item in items:
        for place, part in enumerate(filter(str.strip, item.split(";"))):
            if not sets or place > 0 or parse_shapes(sets[-1]).keys() & parse_shapes([part]).keys():
                sets.append([])
            sets[-1].append(part)
    return sets


def _shape_options(
    model: Model, config: SessionConfig, shapes: Sequence[str], buckets: Sequence[str]
) -> dict[str, str]:
    sets = _shape_sets(shapes)
    options = {"shape_buckets": ";".join(buckets)} if buckets else {}
    # Buckets and the user's own options may give the remaining sizes, so the provider is left to complete such shapes.
    if buckets or config.options.keys() & _SIZE_OPTIONS:
        parsed = [parse_shapes(items) for items in sets]
    else:
        parsed = [resolve_shapes(model, items) for items in sets or [[]]]
    if text := ";".join(filter(None, (shapes_option(model, one) for one in parsed))):
        options["shapes"] = text
    return options


def _learn_from(model: Model, config: SessionConfig, samples: Sequence[Feed], folder: Path) -> SessionConfig:
    """Runs the samples for each chip, which leaves the mends in a cache. Returns a config that reads that cache."""
    cache = config.options.get("cache_dir") or os.environ.get("HEXBRIDGE_CACHE_DIR", "")
    if cache.strip().lower() in ("off", "0", "false", "none"):
        config = config.adding({"cache_dir": folder / "cache"})
    running = config.without(*(key for key in config.options if key.startswith(_NOT_FOR_SAMPLES)))
    # Several chips are given as lists, whose items go together.
    lists = {key: running.options[key].split(",") for key in _CHIP_OPTIONS if key in running.options}
    for place in range(max(map(len, lists.values()), default=1)):
        chip = {key: items[min(place, len(items) - 1)] for key, items in lists.items()}
        with progress(f"Comparing {model.name} with the CPU on the samples"), Child() as child:
            child.call(sessions.run_each, model.path, running.adding(chip), list(samples))
    return config


def _leaves_bodies(config: SessionConfig) -> bool:
    """Whether the session of `config` has left an If, a Loop or a Scan to ONNX Runtime."""
    refused = read_report(config)["refused"] if config.report_path.is_file() else []
    return any(node["op_type"] in ("If", "Loop", "Scan") for node in refused)


def compile_model(
    model: Model,
    config: SessionConfig,
    output: Output,
    *,
    shapes: Sequence[str] = (),
    buckets: Sequence[str] = (),
    capacities: Sequence[str] = (),
    embed: bool = False,
    samples: Sequence[Feed] = (),
) -> CompileResult:
    """Writes the context model, with its binaries beside it or, with `embed`, inside it.

    `shapes`, `buckets` and `capacities` are items as their flags take them. The graphs are compared and mended on
    `samples`, whose shapes are compiled for unless others are named.
    """
    if is_context_model(model.proto):
        raise UsageError(f"No context model can be written: {model.name} is one already. Give the original model.")
    config = config.adding_reserved({"decoder_sizes": ";".join(capacities)} if capacities else {})
    if not shapes and not buckets and not config.options.keys() & _SIZE_OPTIONS:
        sets = (shapes_option(model, {name: array.shape for name, array in feed.items()}) for feed in samples)
        shapes = [";".join(dict.fromkeys(sets))] if samples else []
    options = {"ep.context_enable": "1", "enable_htp_prepare_only": "1"}
    options |= {"ep.context_embed_mode": "1"} if embed else {}
    config = config.adding_reserved(options | _shape_options(model, config, shapes, buckets))
    path = output.path
    # These two names are known now, so a clash is reported before the long compile.
    output.expect_free(path)
    if not embed:
        output.expect_free(path.with_name(f"{path.stem}_qnn.bin"))
    start = time.perf_counter()
    with output.staged() as file, scratch_folder() as folder:
        if samples:
            config = _learn_from(model, config, samples, folder)
        config = config.adding_reserved({"ep.context_file_path": file}).with_report(folder)
        with progress(f"Compiling {model.name}"), Child() as child:
            try:
                child.call(sessions.create_only, model.path, config)
            except RunError:
                if not _leaves_bodies(config):
                    raise
                make_bodies_savable(model)
                child.call(sessions.create_only, model.path, config)
        report = read_report(config)
        if not file.exists():
            raise RunError("ONNX Runtime wrote no context model, since no node was compiled")
        files = {str(path.with_name(made.name)): made.stat().st_size for made in sorted(file.parent.iterdir())}
    saved = [graph["target"] for graph in report["graphs"] if graph["target"]["backend"] == report["target"]["backend"]]
    targets = list(dict.fromkeys(target.get("chip", target["backend"]) for target in saved))
    sizes = [config.options.get(key, "") for key in _SIZE_OPTIONS]
    return CompileResult(path, files, targets, time.perf_counter() - start, report, *sizes)
