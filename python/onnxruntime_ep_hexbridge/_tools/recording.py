"""Recording where a run's time goes, from the provider's CSV and ONNX Runtime's own profile."""

import csv
import io
import json
import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge import EP_NAME
from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._results.profile import BACKEND, CPU_FALLBACK, RUNTIME, Step
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._runner.sessions import Feed

Row = dict[str, str]
# A step that does the work of several nodes is counted under the first of these that it has.
_HEAVY = ("Softmax", "Attention", "Conv", "MatMul", "Gemm", "LSTM", "GRU", "Norm", "Pool", "Resize", "Reduce", "Gather")
# These give a step its name only if it does nothing else.
_LIGHT = ("QuantizeLinear", "DequantizeLinear", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Cast")


def record(model: Path, config: SessionConfig, feed: Feed, runs: int, folder: Path) -> tuple[list[list[Row]], Path]:
    """Runs the model, in the child. Returns the CSV's rows for each run but a first, and ONNX Runtime's profile."""
    session = sessions.open_session(model, config, profile_prefix=folder / "runtime")
    rows = []
    with open(config.options["profiling_file_path"], encoding="utf-8", errors="replace", newline="") as file:
        columns = next(csv.reader([file.readline()]))
        for _ in range(runs + 1):
            file.read()
            with sessions.runtime_errors():
                session.run(None, feed)
            rows.append(list(csv.DictReader(io.StringIO(file.read()), columns)))
    return rows[1:], Path(session.end_profiling())


def _source_names(field: str, op_types: dict[str, str]) -> tuple[str, ...]:
    """The ONNX nodes in a field of the CSV.

    The provider joins names with semicolons, which a name may contain too, so the longest known name wins. It also puts
    an apostrophe before text that a spreadsheet would take for a formula.
    """
    names, parts = [], (field[1:] if field[:1] == "'" and field[1:2] in "=+-@\t\r" else field).split(";")
    while parts:
        length = next((n for n in range(min(len(parts), 8), 1, -1) if ";".join(parts[:n]) in op_types), 1)
        names.append(";".join(parts[:length]))
        parts = parts[length:]
    return tuple(filter(None, names))


def _step(row: Row, op_types: dict[str, str], late: set[str], us: float, cycles: int) -> Step:
    """The step for one row of the CSV. `late` holds the nodes of a partition that our CPU backend runs."""
    nodes = _source_names(row["ONNX Source Ops"], op_types)
    label = row["Event Identifier"]
    if not nodes:
        kernel = label.partition(" OpId")[0].partition(":")[0]
        return Step(f"({kernel or 'unnamed'})", "(data movement)", (), BACKEND, us, cycles)

    def weight(name: str) -> int:
        op_type = op_types.get(name, "")
        return next((rank for rank, word in enumerate(_HEAVY) if word in op_type), len(_HEAVY) + (op_type in _LIGHT))

    main = min(nodes, key=weight)
    types = {op_types.get(name, "?") for name in nodes}
    op_type = "Attention" if {"Softmax", "MatMul"} <= types else op_types.get(main, "?")
    if label.endswith(":copy") and op_type not in _LIGHT and weight(main) < len(_HEAVY):
        op_type = "(data movement)"
    return Step(main, op_type, nodes, CPU_FALLBACK if main in late else BACKEND, us, cycles)


def _executions(rows: list[Row], op_types: dict[str, str], late: set[str]) -> list[list[Step]]:
    """The steps of each QNN graph that ran.

    HTP gives each step's cycles, and microseconds only for the whole graph, so those are shared out by the cycles.
    """
    executions: list[list[Step]] = []
    for place, row in enumerate(rows):
        if row["Message"] != "NODE":
            continue
        if place == 0 or rows[place - 1]["Message"] != "NODE":
            executions.append([])
            us_per_cycle = 0.0
        value = int(row["Time"])
        if row["Unit of Measurement"] != "CYCLES":
            executions[-1].append(_step(row, op_types, late, value, 0))
            continue
        if not executions[-1]:
            end = next((end for end in range(place, len(rows)) if rows[end]["Message"] != "NODE"), len(rows))
            totals = ("Accelerator (execute) time", "QNN (execute) time")
            us = next((int(later["Time"]) for later in rows[end:] if later["Event Identifier"] in totals), 0)
            us_per_cycle = us / max(sum(int(other["Time"]) for other in rows[place:end]), 1)
        executions[-1].append(_step(row, op_types, late, value * us_per_cycle, value))
    return executions


def _in_order(kernels: list[dict[str, Any]], executions: list[list[Step]], partition_of: dict[str, int]) -> list[Step]:
    """The steps of one run: ONNX Runtime's kernels in order, with each partition replaced by the steps inside it."""

    def partition(steps: list[Step]) -> int | None:
        return next((partition_of[step.name] for step in steps if step.name in partition_of), None)

    steps: list[Step] = []
    waiting = executions[::-1]
    for kernel in kernels:
        name, op_type = kernel["name"].removesuffix("_kernel_time"), kernel["args"]["op_name"]
        if kernel["args"]["provider"] != EP_NAME:
            # The kernels in the body of an If, a Loop or a Scan are listed too, so its own time would count twice.
            us = 0 if op_type in ("If", "Loop", "Scan") else kernel["dur"]
            steps.append(Step(name, op_type, (name,), RUNTIME, us))
        elif waiting:
            steps += (first := waiting.pop())
            while waiting and partition(waiting[-1]) == partition(first) and waiting[-1][0].nodes != first[0].nodes:
                steps += waiting.pop()
    return steps + [step for execution in waiting[::-1] for step in execution]


def typical_run(rows: list[list[Row]], runtime_profile: Path, report: Report) -> tuple[list[Step], float]:
    """The steps of a run, each with its median time, and the median microseconds of a whole run."""
    partition_of, op_types = {}, {}
    for number, partition in enumerate(report["partitions"]):
        for node in partition["nodes"]:
            partition_of[node["name"]], op_types[node["name"]] = number, node["op_type"]
    late = {name for stage in compiler_refusals(report) for name in stage["nodes"]}
    late |= {name for part in report["host_parts"] for name in part["nodes"]}
    try:
        events = json.loads(runtime_profile.read_text(encoding="utf-8", errors="replace"), strict=False)
    except json.JSONDecodeError as error:
        raise RunError(f"ONNX Runtime wrote a profile that is not JSON: {error}") from None
    wholes: list[float] = []
    kernels: list[list[dict[str, Any]]] = [[]]
    for event in events:
        if event["name"] == "model_run" and event["cat"] == "Session":
            wholes.append(event["dur"])
            kernels.append([])
        elif event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            kernels[-1].append(event)
    runs = [
        _in_order(of_run, _executions(of_csv, op_types, late), partition_of)
        for of_run, of_csv in zip(kernels[1:-1], rows, strict=False)
    ]
    alike = defaultdict(list)
    for run in runs:
        alike[tuple(step.name for step in run)].append(run)
    steps = [
        replace(same[0], us=statistics.median(s.us for s in same), cycles=statistics.median_low(s.cycles for s in same))
        for same in zip(*max(alike.values(), key=len), strict=True)
    ]
    return steps, statistics.median(wholes[1:])
