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
from onnxruntime_ep_hexbridge._tools.step_names import NodeFacts, is_product

Row = dict[str, str]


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


def _step(row: Row, facts: NodeFacts, late: set[str], us: float, cycles: int) -> Step:
    """The step for one row of the CSV. `late` holds the nodes of a partition that our CPU backend runs."""
    nodes = _source_names(row["ONNX Source Ops"], facts.op_types)
    label = row["Event Identifier"]
    if not nodes:
        kernel = label.partition(" OpId")[0].partition(":")[0]
        return Step(f"({kernel or 'unnamed'})", "(data movement)", "(data movement)", (), BACKEND, us, cycles)
    main, op_type, does = facts.describe(nodes, is_copy=label.endswith(":copy"))
    return Step(main, op_type, does, nodes, CPU_FALLBACK if main in late else BACKEND, us, cycles)


def _idle_products(steps: list[Step], facts: NodeFacts) -> set[int]:
    """The places of the steps that multiply matrices or convolve, and are charged no cycles."""
    places = defaultdict(list)
    for place, step in enumerate(steps):
        places[step.nodes].append(place)
    idle = set()
    for nodes, own in places.items():
        # A node may also have become changes of layout, which are often free. Their steps come in the same order.
        types = facts.lowered.get(nodes, [])
        if len(types) == len(own):
            idle |= {
                place for place, kind in zip(own, types, strict=True) if is_product(kind) and not steps[place].cycles
            }
        elif is_product(steps[own[0]].op_type) and not any(steps[place].cycles for place in own):
            idle.add(own[-1])
    return idle


def _with_fusions_joined(steps: list[Step], facts: NodeFacts) -> list[Step]:
    """HTP fuses a product with the operators after it, and charges the last of them. This makes one step of them."""
    steps, idle, joined = list(steps), _idle_products(steps, facts), set()
    with_step = {name for step in steps for name in step.nodes}
    for place, step in enumerate(steps):
        if place not in idle:
            continue
        near, pending = set(step.nodes), list(step.nodes)
        while pending:
            readers = set(facts.readers[pending.pop()]) - near
            near |= readers
            pending += readers - with_step
        heir = next((later for later in range(place + 1, len(steps)) if near.intersection(steps[later].nodes)), None)
        if heir is None:
            continue
        nodes = tuple(dict.fromkeys(step.nodes + steps[heir].nodes))
        name, op_type, does = facts.describe(nodes)
        steps[heir] = replace(steps[heir], name=name, op_type=op_type, does=does, nodes=nodes)
        joined.add(place)
        if not steps[heir].cycles:
            idle.add(heir)
    return [step for place, step in enumerate(steps) if place not in joined]


def _executions(rows: list[Row], facts: NodeFacts, late: set[str]) -> list[list[Step]]:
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
            executions[-1].append(_step(row, facts, late, value, 0))
            continue
        if not executions[-1]:
            end = next((end for end in range(place, len(rows)) if rows[end]["Message"] != "NODE"), len(rows))
            totals = ("Accelerator (execute) time", "QNN (execute) time")
            us = next((int(later["Time"]) for later in rows[end:] if later["Event Identifier"] in totals), 0)
            us_per_cycle = us / max(sum(int(other["Time"]) for other in rows[place:end]), 1)
        executions[-1].append(_step(row, facts, late, value * us_per_cycle, value))
    return [_with_fusions_joined(steps, facts) if any(s.cycles for s in steps) else steps for steps in executions]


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
            steps.append(Step(name, op_type, op_type, (name,), RUNTIME, us))
        elif waiting:
            steps += (first := waiting.pop())
            while waiting and partition(waiting[-1]) == partition(first) and waiting[-1][0].nodes != first[0].nodes:
                steps += waiting.pop()
    return steps + [step for execution in waiting[::-1] for step in execution]


def typical_run(
    rows: list[list[Row]], runtime_profile: Path, report: Report, trace: dict[str, Any]
) -> tuple[list[Step], float]:
    """The steps of a run, each with its median time, and the median microseconds of a whole run."""
    facts = NodeFacts(report, trace)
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
        _in_order(of_run, _executions(of_csv, facts, late), facts.partition_of)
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
