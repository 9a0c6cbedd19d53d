"""Time a model beside ONNX Runtime's CPU provider: latency, time to the first answer, and memory.

examples:
  hexbridge bench model.onnx
  hexbridge bench model.onnx --backend htp -O htp_performance_mode=burst --runs 200
  hexbridge bench Xenova/all-MiniLM-L6-v2 --shape sequence_length=128 --threads 4 --json
"""

import argparse

from onnxruntime_ep_hexbridge import bench
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    input_keywords,
    positive,
    real,
    session_keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--runs", type=positive, metavar="N", help="timed runs on each side")
    length.add_argument("--seconds", type=real, help="to time each side for (default: 3)")
    add_input_arguments(parser)
    add_session_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    result = bench(
        arguments.model,
        runs=arguments.runs,
        seconds=arguments.seconds,
        **input_keywords(arguments),
        **session_keywords(arguments),
    )
    terminal.show(result, arguments.json)
    return terminal.ALL_IS_WELL
