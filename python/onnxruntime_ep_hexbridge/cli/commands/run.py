"""Run a model once, and show its outputs and where it ran.

examples:
  hexbridge run model.onnx --input picture.npy
  hexbridge run model.onnx --backend htp --input test_data_set_0 -o outputs.npz
  hexbridge run Xenova/all-MiniLM-L6-v2 --shape sequence_length=16
"""

import argparse
from typing import Any

import numpy as np

from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._results.placement import placement_text
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._text import shape_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.run import run_model
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    config_from,
)

SHOWN_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "an .npz file for the outputs")
    add_input_arguments(parser)
    add_session_arguments(parser)


def _describe(name: str, array: sessions.Array) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "type": str(array.dtype), "shape": list(array.shape)}
    if array.dtype.kind in "fiub" and array.size:
        with np.errstate(all="ignore"):
            facts |= {"min": array.min().item(), "max": array.max().item(), "mean": float(array.mean(dtype=float))}
    return facts | {"first": array.ravel()[:SHOWN_VALUES].tolist()}


def _row(output: dict[str, Any]) -> list[str]:
    def text(value: object) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    figures = [text(output.get(key, "")) for key in ("min", "max", "mean")]
    first = " ".join(map(text, output["first"]))
    return [output["name"], output["type"], shape_text(output["shape"]), *figures, first]


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    feed = load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    config = config_from(arguments)
    sources = [*model.files, *input_paths(arguments.input), *config.files_read]
    result = run_model(model, feed, config, arguments.output and Output(arguments.output, arguments.force, sources))
    report, seconds = result.report, result.first_answer_s
    outputs = [_describe(name, array) for name, array in result.outputs.items()]
    if arguments.json:
        where = {"target": report["target"], "summary": report["summary"]}
        terminal.print_json({"outputs": outputs, "first_answer_s": seconds, **where})
        return terminal.ALL_IS_WELL
    terminal.say(f"Ran {placement_text(report)}. The first answer took {time_text(seconds)}.")
    terminal.print_table("", ["Output", "Type", "Shape", ">Min", ">Max", ">Mean", "First values"], map(_row, outputs))
    if arguments.output:
        terminal.say(f"\nWrote {arguments.output}.")
    return terminal.ALL_IS_WELL
