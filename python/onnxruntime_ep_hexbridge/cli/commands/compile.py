"""Compile a model once, into a context model that starts at once on the device. No device is needed.

With several chips, the one that is present is picked when the model is loaded.

examples:
  hexbridge compile model.onnx --soc "X Elite" --shape input_ids=1x128 -o model_ctx.onnx
  hexbridge compile model.onnx --soc SM8650 --soc SM8750 --embed
  hexbridge compile model.onnx --shape length=64 --shape length=256
  hexbridge compile model.onnx --input quiet.npz --input loud.npz
  hexbridge compile model.onnx --bucket length=64,128,384
"""

import argparse
from pathlib import Path

from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_samples
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._text import count, size_text
from onnxruntime_ep_hexbridge._tools.compile import compile_model
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    add_shape_argument,
    config_from,
)
from onnxruntime_ep_hexbridge.cli.placement import show_host_parts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the context model (default: MODEL_ctx.onnx)")
    add_shape_argument(parser, "a name that comes again starts another set")
    parser.add_argument(
        "--bucket",
        action="append",
        default=[],
        metavar="DIMENSION=64,128",
        help="compile these capacities, and take any size up to the largest",
    )
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="real inputs, to compare with the CPU and mend on; an input that comes again starts another sample",
    )
    parser.add_argument("--embed", action="store_true", help="put the binaries inside the model, not beside it")
    add_session_arguments(parser, default="htp")


def _default_path(model: Model) -> Path:
    """Where the context model goes: beside a local model, and in the working folder for one from the hub."""
    folder = model.origin.parent if Path(model.name).expanduser().exists() else Path()
    return folder / f"{model.origin.stem}_ctx.onnx"


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    config = config_from(arguments, "htp")
    path = arguments.output or _default_path(model)
    output = Output(
        path, arguments.force, [*model.files, *input_paths(arguments.input), *config.files_read], is_context_model=True
    )
    result = compile_model(
        model,
        config,
        output,
        shapes=arguments.shape,
        buckets=arguments.bucket,
        embed=arguments.embed,
        samples=load_samples(model, arguments.input),
    )
    files, targets, seconds, report = result.files, result.targets, result.seconds, result.report
    if arguments.json:
        facts = {key: report[key] for key in ("summary", "refused", "host_parts", "risks")}
        terminal.print_json({"model": str(path), "files": files, "targets": targets, "seconds": seconds, **facts})
        return terminal.ALL_IS_WELL
    taken, left = report["summary"]["nodes_on_backend"], report["summary"]["nodes_refused"]
    terminal.say(f"Compiled {taken:,} of {taken + left:,} nodes for {' and '.join(targets)} in {seconds:.1f} s.")
    show_host_parts(report)
    if report["risks"]:
        terminal.say(f"`hexbridge check` tells of {count(len(report['risks']), 'risk')} in this model.")
    terminal.print_table("", ["File", ">Size"], [(name, size_text(size)) for name, size in files.items()])
    return terminal.ALL_IS_WELL
