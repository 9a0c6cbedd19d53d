"""The result of `profile`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.placement import describe_host_parts, placement_text
from onnxruntime_ep_hexbridge._runner.reports import Report
from onnxruntime_ep_hexbridge._text import count, some, time_text

SHOWN_NODES = 8
EMULATED = "These are the emulator's figures, not a device's. Even their proportions may differ on an NPU."
# Where a step ran: on the session's backend, on our CPU backend in its place, or outside the provider.
BACKEND, CPU_FALLBACK, RUNTIME = "backend", "our CPU backend", "ONNX Runtime's CPU provider"
BETWEEN = "between the steps: copies, conversions and bookkeeping"


@dataclass(frozen=True)
class Step:
    """One kernel of one run."""

    name: str  # of the ONNX node that it mainly serves
    op_type: str  # under which it counts
    does: str  # all its work, such as "MatMul + Add + Gelu"
    nodes: tuple[str, ...]
    where: str
    us: float
    cycles: int = 0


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
    does: str
    where: str
    nodes: list[str]  # all the ONNX nodes whose work its steps do


def _time_cells(cost: Cost) -> list[str]:
    return [time_text(cost.us / 1e6), f"{cost.share:.1%}"]


@dataclass(repr=False)
class ProfileResult(Result):
    model: str
    report: Report
    runs: int
    run_us: float  # the median of a whole run
    steps: list[Step]  # in the order in which they ran
    layers: list[LayerCost]  # the costliest first, as are the operators
    operators: list[Cost]
    top: int  # how many of each are printed
    page: Path | None = None  # if it was written, as is the trace
    trace: Path | None = None

    @property
    def places(self) -> dict[str, float]:
        """The microseconds of a run by where they are spent, with those between the steps under BETWEEN."""
        places: dict[str, float] = {}
        for step in self.steps:
            places[step.where] = places.get(step.where, 0) + step.us
        return places | {BETWEEN: max(self.run_us - sum(places.values()), 0)}

    @property
    def outside_us(self) -> float:
        """The time of the nodes that stay with ONNX Runtime."""
        return self.places.get(RUNTIME, 0)

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "target": self.report["target"],
            "placement": placement_text(self.report),
            "host_parts": self.report["host_parts"],
            "runs": self.runs,
            "run_us": self.run_us,
            "outside_us": self.outside_us,
            "places": self.places,
            "layers": [asdict(one) for one in self.layers],
            "operators": [asdict(one) for one in self.operators],
            "page": self.page and str(self.page),
            "trace": self.trace and str(self.trace),
        }

    def describe(self, out: Document) -> None:
        out.say(f"Ran {placement_text(self.report)}. A run takes {time_text(self.run_us / 1e6)}.")
        if self.report["target"].get("emulator"):
            out.say(EMULATED, "yellow")
        whole = sum(self.places.values()) or 1
        places = [
            (
                time_text(us / 1e6),
                f"{us / whole:.1%}",
                f"outside our partitions, on {where}" if where == RUNTIME else where,
            )
            for where, us in self.places.items()
        ]
        out.add_table("Where a run's time goes", [">Time", ">Share", "Where"], places)
        layers = [
            [
                *_time_cells(one),
                one.name,
                one.does,
                some([name for name in one.nodes if name != one.name], SHOWN_NODES),
                one.where,
            ]
            for one in self.layers[: self.top]
        ]
        columns = [">Time", ">Share", "Layer", "Does", "Fused with", "Where"]
        if len({one.where for one in self.layers}) == 1:
            layers, columns = [row[:-1] for row in layers], columns[:-1]
        out.add_table(f"The costliest of {count(len(self.layers), 'layer')}", columns, layers)
        operators = [[*_time_cells(one), one.op_type, one.steps] for one in self.operators[: self.top]]
        out.add_table("By operator", [">Time", ">Share", "Operator", ">Steps"], operators)
        describe_host_parts(out, self.report)
        if self.page:
            out.say(f"\nWrote {self.page} and {self.trace}.")
