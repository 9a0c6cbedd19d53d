"""The report that the provider writes for the option report_path. docs/commands.md lists its keys."""

import json
import sys
from typing import Any

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._text import shapes_text

Report = dict[str, Any]


def read_report(config: SessionConfig) -> Report:
    """The report of a session that was made from `config`, which must be a result of `with_report`."""
    path = config.report_path
    if not path.is_file():
        raise RunError("ONNX Runtime offered the provider no node: the model folds to constants")
    try:
        report: Report = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        raise UsageError(f"report_path names {path}, which is not a report") from None
    report.pop("other_sessions", None)
    return report


def compiler_refusals(report: Report) -> list[dict[str, Any]]:
    """The stages that passed validation, did not compile, and run on our CPU backend."""
    stages = [stage for graph in report["graphs"] for stage in graph["stages"]]
    return [stage for stage in stages if stage["on_cpu"] and not stage["is_host_part"]]


def mends(report: Report) -> list[dict[str, Any]]:
    """The host parts that a comparison with the CPU called for."""
    return [part for part in report["host_parts"] if part["is_mend"]]


def graphs_of_a_run(report: Report) -> list[dict[str, Any]]:
    """The graphs that were compiled for the backend, each at the first of its shapes."""
    graphs: dict[tuple[str, ...], dict[str, Any]] = {}
    for graph in report["graphs"]:
        if graph["target"] == report["target"]:
            graphs.setdefault(tuple(graph["outputs"]), graph)
    return list(graphs.values())


def partitions_of(report: Report, graphs: list[dict[str, Any]]) -> set[int]:
    """The numbers, from 1, of the partitions that these graphs or contexts belong to."""
    outputs = {name for graph in graphs for name in graph["outputs"]}
    return {
        number
        for number, partition in enumerate(report["partitions"], 1)
        if any(outputs.intersection(node["outputs"]) for node in partition["nodes"])
    }


def uncompiled_partitions(report: Report) -> list[int]:
    """The numbers, from 1, of the partitions that have no graph on the backend yet."""
    compiled = partitions_of(report, graphs_of_a_run(report) + report["contexts"])
    return [number for number in range(1, len(report["partitions"]) + 1) if number not in compiled]


def fell_back_late(report: Report) -> bool:
    """Whether a partition was beyond the backend at the shapes of a run."""
    return "late_fallbacks" in report["summary"]


def set_text(one_set: dict[str, Any]) -> str:
    """One of a context's sets of shapes."""
    if "decoder_step" in one_set:
        return str(one_set["decoder_step"])
    return f"{'up to ' if one_set['is_capacity'] else ''}{shapes_text(one_set['shapes'])}"


def why_no_estimate(report: Report) -> str:
    """What to tell a user whose model was compiled for the NPU, and got no estimate of cycles."""
    if not report["target"]["emulator"]:
        return "This chip gives no estimate, and a device compiles for no other. `hexbridge bench` times the model."
    if sys.platform == "win32":
        return "Qualcomm's compiler gives no estimate on Windows. Its library for Linux x86-64 does, so use WSL."
    return "Qualcomm's compiler gives no estimate for this model."
