"""Will this model run on that chip? No device is needed.

It compiles the model, and shows the partitions, each refused node with a remedy, what was rewritten, the compiler's
estimate, memory and risks. The exit code is 0 if the whole model runs on the backend, and 1 if not.

examples:
  hexbridge check model.onnx --soc "X Elite"
  hexbridge check model.onnx --soc SM8650 --shape input_ids=1x128 --json
  hexbridge check model.onnx --input sample.npz      (real inputs make the ranges real)
"""

import argparse

from onnxruntime_ep_hexbridge import check
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    input_keywords,
    session_keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--no-estimate", action="store_true", help="skip the second compile, for the stand-in chip")
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def run(arguments: argparse.Namespace) -> int:
    result = check(
        arguments.model, estimate=not arguments.no_estimate, **input_keywords(arguments), **session_keywords(arguments)
    )
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL if result.whole else terminal.ANSWER_IS_NO
