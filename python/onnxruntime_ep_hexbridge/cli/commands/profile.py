"""Show the costliest layers, and write an HTML page and a Chrome trace of a run.

The page needs nothing but a browser. The trace, which is written beside it, opens in Perfetto or chrome://tracing.

examples:
  hexbridge profile model.onnx
  hexbridge profile model.onnx --backend htp --input sample.npz -o npu.html
  hexbridge profile model.onnx --runs 50 --top 30 --force
"""

import argparse

from onnxruntime_ep_hexbridge import profile
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    input_keywords,
    positive,
    session_keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the page (default: MODEL_profile.html); the trace is PAGE.trace.json")
    parser.add_argument(
        "--runs", type=positive, default=5, metavar="N", help="to take medians of, after a first (default: 5)"
    )
    parser.add_argument("--top", type=positive, default=15, metavar="N", help="layers to show (default: 15)")
    add_input_arguments(parser)
    add_session_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    result = profile(
        arguments.model,
        runs=arguments.runs,
        top=arguments.top,
        output=arguments.output or True,
        force=arguments.force,
        **input_keywords(arguments),
        **session_keywords(arguments),
    )
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL
