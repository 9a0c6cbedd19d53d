"""Compile a model once, into a context model that starts at once on the device. No device is needed.

With several chips, the one that is present is picked when the model is loaded.

examples:
  hexbridge compile model.onnx --soc "X Elite" --shape input_ids=1x128 -o model_ctx.onnx
  hexbridge compile model.onnx --soc SM8650 --soc SM8750 --embed
  hexbridge compile model.onnx --shape length=64 --shape length=256
  hexbridge compile model.onnx --input quiet.npz --input loud.npz
  hexbridge compile model.onnx --bucket length=64,128,384
  hexbridge compile chat-model/model.onnx --capacity 1024,4096
"""

import argparse

from onnxruntime_ep_hexbridge import compile
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    add_shape_argument,
    session_keywords,
)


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
        "--capacity",
        action="append",
        default=[],
        metavar="1024,4096",
        help="save a language model for caches of these lengths; 'source:1500' and 'batch:1,4' name the other sizes",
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


def run(arguments: argparse.Namespace) -> int:
    result = compile(
        arguments.model,
        arguments.output,
        inputs=arguments.input,
        shapes=arguments.shape,
        buckets=arguments.bucket,
        capacities=arguments.capacity,
        embed=arguments.embed,
        force=arguments.force,
        **session_keywords(arguments),
    )
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL
