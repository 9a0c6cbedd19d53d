"""Show the costliest layers, and write an HTML page and a Chrome trace of a run.

The page needs nothing but a browser. The trace, which is written beside it, opens in Perfetto or chrome://tracing.

examples:
  hexbridge profile model.onnx
  hexbridge profile model.onnx --backend htp --input sample.npz -o npu.html
  hexbridge profile model.onnx --runs 50 --top 30 --force
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._text import count, json_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.recording import BACKEND, Step, record, typical_run
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    config_from,
    positive,
)
from onnxruntime_ep_hexbridge.cli.placement import placement_text
from onnxruntime_ep_hexbridge.cli.profile_page import EMULATED, render_page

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


def _totals(steps: list[Step], by_layer: bool) -> list[dict[str, Any]]:
    """The costliest first."""
    whole = sum(step.us for step in steps) or 1
    totals: dict[object, dict[str, Any]] = {}
    for step in steps:
        identity = {"op_type": step.op_type} | ({"name": step.name, "where": step.where} if by_layer else {})
        total = totals.setdefault(tuple(identity.values()), identity | {"us": 0, "cycles": 0, "steps": 0})
        total.update(us=total["us"] + step.us, cycles=total["cycles"] + step.cycles, steps=total["steps"] + 1)
        total["share"] = total["us"] / whole
        if by_layer:
            total["nodes"] = list(dict.fromkeys([*total.get("nodes", []), *step.nodes]))
    return sorted(totals.values(), key=lambda total: -total["us"])


def chrome_trace(steps: list[Step], title: str, is_emulated: bool) -> dict[str, Any]:
    """Backends give durations and no start times, so the steps are laid end to end."""
    lanes = {where: number for number, where in enumerate(dict.fromkeys(step.where for step in steps), 1)}
    label = f"{title} (emulator, not a device)" if is_emulated else title
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": label}}]
    for where, lane in lanes.items():
        events.append({"ph": "M", "pid": 1, "tid": lane, "name": "thread_name", "args": {"name": where}})
    start = 0
    for step in steps:
        # Whole microseconds add up exactly, so no step seems to overlap the next.
        place = {"ph": "X", "pid": 1, "tid": lanes[step.where], "ts": start, "dur": round(step.us)}
        details = {"nodes": step.nodes} | ({"cycles": step.cycles} if step.cycles else {})
        events.append({**place, "name": step.name, "cat": step.op_type, "args": details})
        start += round(step.us)
    return {"traceEvents": events}


def _show(result: dict[str, Any], top: int) -> None:
    def time(total: dict[str, Any]) -> list[str]:
        return [time_text(total["us"] / 1e6), f"{total['share']:.1%}"]

    terminal.say(f"Ran {result['placement']}. A run takes {time_text(result['run_us'] / 1e6)}.")
    if result["target"].get("emulator"):
        terminal.say(EMULATED, "yellow")
    layers = [[*time(one), one["name"], one["op_type"], one["where"]] for one in result["layers"][:top]]
    columns = [">Time", ">Share", "Layer", "Operator", "Where"]
    if len({one["where"] for one in result["layers"]}) == 1:
        layers, columns = [row[:-1] for row in layers], columns[:-1]
    terminal.print_table(f"The costliest of {count(len(result['layers']), 'layer')}", columns, layers)
    operators = [[*time(one), one["op_type"], one["steps"]] for one in result["operators"][:top]]
    terminal.print_table("By operator", [">Time", ">Share", "Operator", ">Steps"], operators)
    terminal.say(f"\nWrote {result['page']} and {result['trace']}.")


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
    with output.staged() as file, scratch_folder() as folder:
        own = {"profiling_level": "detailed", "profiling_file_path": folder / "profile.csv"}
        own |= {"enable_framework_op_trace": 1, "framework_op_trace_dir": folder}
        config = config.adding_reserved(own).with_report(folder)
        with terminal.progress("Profiling"), Child(ignored=str(folder)) as child:
            rows, runtime_profile = child.call(record, model.path, config, feed, arguments.runs, folder)
        report = read_report(config)
        steps, run_us = typical_run(rows, runtime_profile, report)
        backend = report["target"]["backend"]
        steps = [dataclasses.replace(step, where=backend) if step.where == BACKEND else step for step in steps]
        result = {
            "model": model.name,
            "target": report["target"],
            "placement": placement_text(report),
            "runs": arguments.runs,
            "run_us": run_us,
            "layers": _totals(steps, by_layer=True),
            "operators": _totals(steps, by_layer=False),
            "page": str(page),
            "trace": str(trace),
        }
        file.write_text(render_page(result, steps, report), encoding="utf-8", errors="replace")
        events = chrome_trace(steps, model.name, report["target"].get("emulator", False))
        file.with_name(trace.name).write_text(json_text(events))
    if arguments.json:
        terminal.print_json(result)
    else:
        _show(result, arguments.top)
    return terminal.ALL_IS_WELL
