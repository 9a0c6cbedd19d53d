"""Time a model beside ONNX Runtime's CPU provider: latency, time to the first answer, and memory.

examples:
  hexbridge bench model.onnx
  hexbridge bench model.onnx --backend htp -O htp_performance_mode=burst --runs 200
  hexbridge bench Xenova/all-MiniLM-L6-v2 --shape sequence_length=128 --threads 4 --json
"""

import argparse

from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._text import size_text, time_text
from onnxruntime_ep_hexbridge._tools.bench import bench
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    config_from,
    positive,
    real,
)
from onnxruntime_ep_hexbridge.cli.placement import placement_text

ROWS = {
    "min_s": "Fastest run",
    "p50_s": "Median",
    "p90_s": "90th percentile",
    "p99_s": "99th percentile",
    "max_s": "Slowest run",
    "first_answer_s": "Time to first answer",
    "peak_bytes": "Memory at its peak",
    "held_bytes": "Memory held",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--runs", type=positive, metavar="N", help="timed runs on each side")
    length.add_argument("--seconds", type=real, default=3, help="to time each side for (default: 3)")
    add_input_arguments(parser)
    add_session_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    feed = load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    result = bench(model, feed, config_from(arguments), arguments.runs, arguments.seconds)
    report, sides, comparison = result.report, {"hexbridge": result.hexbridge.figures()}, {}
    if result.cpu_provider:
        sides["cpu_provider"] = result.cpu_provider.figures()
        comparison = {"speedup": result.speedup, "error": result.error}
    if arguments.json:
        terminal.print_json({"target": report["target"], "summary": report["summary"], **sides, **comparison})
        return terminal.ALL_IS_WELL
    terminal.say(f"Ran {placement_text(report)}.")
    rows = [["Runs", *(side["runs"] for side in sides.values())]]
    for key, title in ROWS.items():
        text = time_text if key.endswith("_s") else size_text
        rows.append([title, *(text(side[key]) for side in sides.values())])
    terminal.print_table("", ["", ">Hexbridge", ">CPU provider"][: len(sides) + 1], rows)
    terminal.say()
    if report["target"].get("emulator"):
        terminal.say("These are the emulator's times, not a device's. `hexbridge check` gives an estimate.", "yellow")
    elif comparison:
        terminal.say(f"At the median, Hexbridge is {comparison['speedup']:.2f} times as fast.", "bold")
    if comparison:
        terminal.say(f"The outputs differ by {comparison['error']:.1e} of their largest value.")
    return terminal.ALL_IS_WELL
