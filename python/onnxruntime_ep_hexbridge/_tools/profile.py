"""Finding where the time of a run goes, by layer and by operator."""

import collections
import dataclasses
import json
from dataclasses import asdict

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._results.profile import BACKEND, Cost, LayerCost, ProfileResult, Step
from onnxruntime_ep_hexbridge._results.profile_page import render_page
from onnxruntime_ep_hexbridge._results.profile_trace import chrome_trace
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import json_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.recording import record, typical_run

# ONNX Runtime stops recording at a million events.
MAX_RUNS = 1000


def _costs(steps: list[Step]) -> tuple[list[LayerCost], list[Cost]]:
    whole = sum(step.us for step in steps) or 1
    by_layer, by_operator = collections.defaultdict(list), collections.defaultdict(list)
    for step in steps:
        by_layer[step.op_type, step.name, step.where].append(step)
        by_operator[step.op_type].append(step)

    def cost(group: list[Step]) -> Cost:
        us = sum(step.us for step in group)
        return Cost(group[0].op_type, us, sum(step.cycles for step in group), len(group), us / whole)

    def layer_cost(group: list[Step]) -> LayerCost:
        nodes = list(dict.fromkeys(name for step in group for name in step.nodes))
        return LayerCost(
            **asdict(cost(group)),
            name=group[0].name,
            does=max(group, key=lambda step: step.us).does,
            where=group[0].where,
            nodes=nodes,
        )

    layers, operators = map(layer_cost, by_layer.values()), map(cost, by_operator.values())
    return sorted(layers, key=lambda one: -one.us), sorted(operators, key=lambda one: -one.us)


def _measure(model: Model, feed: Feed, config: SessionConfig, runs: int, top: int) -> ProfileResult:
    with scratch_folder() as folder:
        own = {"profiling_level": "detailed", "profiling_file_path": folder / "profile.csv"}
        own |= {"enable_framework_op_trace": 1, "framework_op_trace_dir": folder}
        config = config.adding_reserved(own).with_report(folder)
        # The provider's warning that says where the CSV is would name a file that the user never sees.
        with progress("Profiling"), Child(ignored=str(folder)) as child:
            rows, runtime_profile = child.call(record, model.path, config, feed, runs, folder)
        report = read_report(config)
        trace = json.loads((folder / "qnn_op_trace.json").read_text(encoding="utf-8"))
        steps, run_us = typical_run(rows, runtime_profile, report, trace)
    backend = report["target"]["backend"]
    steps = [dataclasses.replace(step, where=backend) if step.where == BACKEND else step for step in steps]
    return ProfileResult(model.name, report, runs, run_us, steps, *_costs(steps), top)


def profile_model(
    model: Model, feed: Feed, config: SessionConfig, runs: int, top: int, page: Output | None
) -> ProfileResult:
    """Takes the medians of `runs` runs, after a first that is not counted. The trace is written beside the page."""
    if runs > MAX_RUNS:
        raise UsageError(f"--runs is at most {MAX_RUNS}")
    if not page:
        return _measure(model, feed, config, runs, top)
    page.expect_free(page.path)
    trace = page.path.with_suffix(".trace.json")
    page.expect_free(trace)
    with page.staged() as file:
        result = _measure(model, feed, config, runs, top)
        file.write_text(render_page(result), encoding="utf-8", errors="replace")
        events = chrome_trace(result.steps, model.name, result.report["target"].get("emulator", False))
        file.with_name(trace.name).write_text(json_text(events))
    return dataclasses.replace(result, page=page.path, trace=trace)
