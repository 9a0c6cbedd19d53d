"""Compile a model once, into a context model that starts at once on the device. No device is needed.

With several chips, the one that is present is picked when the model is loaded.

examples:
  hexbridge compile model.onnx --soc "X Elite" --shape input_ids=1x128 -o model_ctx.onnx
  hexbridge compile model.onnx --soc SM8650 --soc SM8750 --embed
  hexbridge compile model.onnx --shape length=64 --shape length=256
  hexbridge compile model.onnx --bucket length=64,128,384
"""

import argparse
import time
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._model.inputs import parse_shapes, resolve_shapes, shapes_option
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._text import count, size_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    config_from,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the context model (default: MODEL_ctx.onnx)")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1x128",
        help="the shape of an input, or the size of a named dimension; a name that comes again starts another set",
    )
    parser.add_argument(
        "--bucket",
        action="append",
        default=[],
        metavar="DIMENSION=64,128",
        help="compile these sizes, and pad each run up to the next",
    )
    parser.add_argument("--embed", action="store_true", help="put the binaries inside the model, not beside it")
    add_session_arguments(parser, default="htp")


def _shape_sets(items: list[str]) -> list[list[str]]:
    sets: list[list[str]] = []
    for item in items:
        for place, part in enumerate(filter(str.strip, item.split(";"))):
            if not sets or place > 0 or parse_shapes(sets[-1]).keys() & parse_shapes([part]).keys():
                sets.append([])
            sets[-1].append(part)
    return sets


def _context_options(model: Model, arguments: argparse.Namespace, given: dict[str, str]) -> dict[str, object]:
    options: dict[str, object] = {"ep.context_enable": 1, "enable_htp_prepare_only": 1}
    sets = _shape_sets(arguments.shape)
    if arguments.embed:
        options["ep.context_embed_mode"] = 1
    if arguments.bucket:
        options["shape_buckets"] = ";".join(arguments.bucket)
    if arguments.bucket or given.keys() & {"shapes", "shape_buckets"}:
        shapes = [parse_shapes(items) for items in sets]
    else:
        shapes = [resolve_shapes(model, items) for items in sets or [[]]]
    if text := ";".join(filter(None, (shapes_option(model, one) for one in shapes))):
        options["shapes"] = text
    return options


def _output(model: Model, arguments: argparse.Namespace, config: SessionConfig) -> Output:
    folder = model.origin.parent if Path(model.name).expanduser().exists() else Path()
    path: Path = arguments.output or folder / f"{model.origin.stem}_ctx.onnx"
    output = Output(path, arguments.force, [*model.files, *config.files_read], is_context_model=True)
    output.expect_free(path)
    if not arguments.embed:
        output.expect_free(path.with_name(f"{path.stem}_qnn.bin"))
    return output


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    config = config_from(arguments, "htp")
    config = config.adding_reserved(_context_options(model, arguments, config.options))
    output = _output(model, arguments, config)
    path = output.path
    start = time.perf_counter()
    with output.staged() as file, scratch_folder() as folder:
        config = config.adding_reserved({"ep.context_file_path": file}).with_report(folder)
        with terminal.progress(f"Compiling {model.name}"), Child() as child:
            child.call(sessions.create_only, model.path, config)
        report = read_report(config)
        if not file.exists():
            raise RunError("ONNX Runtime wrote no context model, since no node was compiled")
        files = {str(path.with_name(made.name)): made.stat().st_size for made in sorted(file.parent.iterdir())}
    seconds = time.perf_counter() - start
    targets = list(dict.fromkeys(g["target"].get("chip", g["target"]["backend"]) for g in report["graphs"]))
    if arguments.json:
        facts = {key: report[key] for key in ("summary", "refused", "risks")}
        terminal.print_json({"model": str(path), "files": files, "targets": targets, "seconds": seconds, **facts})
        return terminal.ALL_IS_WELL
    taken, left = report["summary"]["nodes_on_backend"], report["summary"]["nodes_refused"]
    terminal.say(f"Compiled {taken:,} of {taken + left:,} nodes for {' and '.join(targets)} in {seconds:.1f} s.")
    if report["risks"]:
        terminal.say(f"`hexbridge check` tells of {count(len(report['risks']), 'risk')} in this model.")
    terminal.print_table("", ["File", ">Size"], [(name, size_text(size)) for name, size in files.items()])
    return terminal.ALL_IS_WELL
