"""Show the costliest layers, and write an HTML page and a Chrome trace of a run.

The page needs nothing but a browser. The trace, which is written beside it, opens in Perfetto or chrome://tracing.

examples:
  hexbridge profile model.onnx
  hexbridge profile model.onnx --backend htp --input sample.npz -o npu.html
  hexbridge profile model.onnx --runs 50 --top 30 --force
"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._text import count, json_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.profile import Cost, ProfileResult, profile
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    config_from,
    positive,
)
from onnxruntime_ep_hexbridge.cli.placement import placement_text, show_host_parts
from onnxruntime_ep_hexbridge.cli.profile_page import EMULATED, render_page
from onnxruntime_ep_hexbridge.cli.profile_trace import chrome_trace

# ONNX Runtime stops recording at a million events.
MAX_RUNS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the page (default: MODEL_profile.html); the trace is PAGE.trace.json")
    parser.add_argument(
        "--runs", type=positive, default=5, metavar="N", help="to take medians of, after a first (default: 5)"
    )
    parser.add_argument("--top", type=positive, default=15, metavar="N", help="layers to show (default: 15)")
    add_input_arguments(parser)
    add_session_arguments(parser)


def _as_json(result: ProfileResult) -> dict[str, Any]:
    return {
        "target": result.report["target"],
        "placement": placement_text(result.report),
        "host_parts": result.report["host_parts"],
        "runs": result.runs,
        "run_us": result.run_us,
        "layers": [asdict(one) for one in result.layers],
        "operators": [asdict(one) for one in result.operators],
    }


def _show(result: ProfileResult, top: int) -> None:
    def time(cost: Cost) -> list[str]:
        return [time_text(cost.us / 1e6), f"{cost.share:.1%}"]

    terminal.say(f"Ran {placement_text(result.report)}. A run takes {time_text(result.run_us / 1e6)}.")
    if result.report["target"].get("emulator"):
        terminal.say(EMULATED, "yellow")
    layers = [[*time(one), one.name, one.op_type, one.where] for one in result.layers[:top]]
    columns = [">Time", ">Share", "Layer", "Operator", "Where"]
    if len({one.where for one in result.layers}) == 1:
        layers, columns = [row[:-1] for row in layers], columns[:-1]
    terminal.print_table(f"The costliest of {count(len(result.layers), 'layer')}", columns, layers)
    operators = [[*time(one), one.op_type, one.steps] for one in result.operators[:top]]
    terminal.print_table("By operator", [">Time", ">Share", "Operator", ">Steps"], operators)
    show_host_parts(result.report)


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    feed = load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    if arguments.runs > MAX_RUNS:
        raise UsageError(f"--runs is at most {MAX_RUNS}")
    page = arguments.output or Path(f"{model.path.stem}_profile.html")
    config = config_from(arguments)
    output = Output(page, arguments.force, [*model.files, *input_paths(arguments.input), *config.files_read])
    output.expect_free(page)
    trace = page.with_suffix(".trace.json")
    output.expect_free(trace)
    with output.staged() as file:
        result = profile(model, feed, config, arguments.runs)
        file.write_text(render_page(model.name, result), encoding="utf-8", errors="replace")
        events = chrome_trace(result.steps, model.name, result.report["target"].get("emulator", False))
        file.with_name(trace.name).write_text(json_text(events))
    if arguments.json:
        terminal.print_json({"model": model.name, **_as_json(result), "page": str(page), "trace": str(trace)})
    else:
        _show(result, arguments.top)
        terminal.say(f"\nWrote {page} and {trace}.")
    return terminal.ALL_IS_WELL
