"""Name the first layer at which a backend departs from ONNX Runtime's CPU provider, and say why.

It judges the backend's own answer, and shows what a session would move to the host to mend it.
An error is the largest difference in a tensor, as a share of its largest value. A layer's own error is what it adds;
its inherited error comes from its inputs. The exit code is 1 if the outputs depart, or if a quantiser clips the given
inputs badly.

examples:
  hexbridge diff model.onnx --backend htp --input sample.npz
  hexbridge diff model.onnx --soc SM8650 --shape input_ids=1x64 --tolerance 0.05 --json
  hexbridge diff model_ctx.onnx model.onnx --input sample.npz
"""

import argparse

from onnxruntime_ep_hexbridge import diff
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    add_tolerance_argument,
    input_keywords,
    session_keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("original", nargs="?", help="if the model is a context model, the one that it was made from")
    add_tolerance_argument(parser)
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def run(arguments: argparse.Namespace) -> int:
    result = diff(
        arguments.model,
        arguments.original,
        tolerance=arguments.tolerance,
        **input_keywords(arguments),
        **session_keywords(arguments),
    )
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL if result.ok else terminal.ANSWER_IS_NO
