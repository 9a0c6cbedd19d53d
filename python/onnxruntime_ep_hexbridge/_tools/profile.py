"""Finding where the time of a run goes, by layer and by operator."""

import collections
import dataclasses
from dataclasses import asdict, dataclass

from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import Report, read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.recording import BACKEND, Step, record, typical_run


@dataclass
class Cost:
    """The time of one layer, or of all the layers of one operator."""

    op_type: str
    us: float
    cycles: int  # 0 where the backend counts none
    steps: int
    share: float  # of the time of all steps


@dataclass
class LayerCost(Cost):
    name: str
    where: str
    nodes: list[str]  # all the ONNX nodes whose work its steps do


@dataclass
class ProfileResult:
    report: Report
    runs: int
    run_us: float  # the median of a whole run
    steps: list[Step]  # in the order in which they ran
    layers: list[LayerCost]  # the costliest first, as are the operators
    operators: list[Cost]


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
        return LayerCost(**asdict(cost(group)), name=group[0].name, where=group[0].where, nodes=nodes)

    layers, operators = map(layer_cost, by_layer.values()), map(cost, by_operator.values())
    return sorted(layers, key=lambda one: -one.us), sorted(operators, key=lambda one: -one.us)


def profile(model: Model, feed: Feed, config: SessionConfig, runs: int) -> ProfileResult:
    """Takes the medians of `runs` runs, after a first that is not counted."""
    with scratch_folder() as folder:
        own = {"profiling_level": "detailed", "profiling_file_path": folder / "profile.csv"}
        own |= {"enable_framework_op_trace": 1, "framework_op_trace_dir": folder}
        config = config.adding_reserved(own).with_report(folder)
        # The provider's warning that says where the CSV is would name a file that the user never sees.
        with progress("Profiling"), Child(ignored=str(folder)) as child:
            rows, runtime_profile = child.call(record, model.path, config, feed, runs, folder)
        report = read_report(config)
        steps, run_us = typical_run(rows, runtime_profile, report)
    backend = report["target"]["backend"]
    steps = [dataclasses.replace(step, where=backend) if step.where == BACKEND else step for step in steps]
    return ProfileResult(report, runs, run_us, steps, *_costs(steps))
