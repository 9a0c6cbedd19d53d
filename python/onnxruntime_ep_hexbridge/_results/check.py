"""The result of `check`."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.placement import describe_host_parts, placement_text
from onnxruntime_ep_hexbridge._results.prediction import Prediction, Usage
from onnxruntime_ep_hexbridge._runner.reports import (
    Report,
    compiler_refusals,
    fell_back_late,
    graphs_of_a_run,
    set_text,
    uncompiled_partitions,
)
from onnxruntime_ep_hexbridge._text import count, shapes_text, size_text, some

SHOWN_PARTITIONS = 20
SHOWN_NAMES = 12
RISKS = {
    "fp16_overflow": "fp16 overflow",
    "fp16_underflow": "fp16 underflow",
    "swallowed_range": "A mask swallows a quantisation range",
    "clipped_quantisation": "Clipped quantisation",
    "per_channel_activation": "Activations with a scale for each channel",
    "wide_norm_weights": "Norms with 16-bit weights",
    "beyond_on_chip_memory": "Tensors far beyond on-chip memory",
}


@dataclass
class Estimate(Usage):
    """The compiler's figures for one run, summed over the graphs that were compiled, and the time that they predict."""

    chip: str
    is_stand_in: bool  # whether `chip` stands in for the one that was asked for
    spill_bytes: int  # written to DRAM between operators
    partitions: int  # how many it covers
    is_partial: bool  # whether the model has more
    prediction: Prediction  # for the chip that was asked for

    @property
    def us(self) -> int | None:
        return self.prediction.us


@dataclass(repr=False)
class CheckResult(Result):
    report: Report
    error: str | None = None  # why the model will not run at all
    estimate: Estimate | None = None
    why_no_estimate: str | None = None
    measured_risks: list[dict[str, Any]] = field(default_factory=list)  # in the form of the report's risks
    why_left_out: str = ""
    untried: str | None = None  # what else could not be checked

    @property
    def left_out(self) -> list[int]:
        """The numbers, from 1, of the partitions that were not compiled, and so are not checked or priced."""
        return uncompiled_partitions(self.report) if self.error is None else []

    @property
    def chips(self) -> list[str]:
        """Those that a context model has a binary for."""
        return list(dict.fromkeys(chip["chip"] for context in self.report["contexts"] for chip in context["chips"]))

    @property
    def risks(self) -> list[dict[str, Any]]:
        return [*self.measured_risks, *self.report["risks"]]

    @property
    def whole(self) -> bool:
        """Whether every node runs on the backend, as far as it was checked: see `left_out`."""
        report = self.report
        return not (report["refused"] or compiler_refusals(report) or fell_back_late(report)) and self.error is None

    def as_json(self) -> dict[str, Any]:
        estimate = self.estimate and {
            "chip": self.estimate.chip,
            "is_stand_in": self.estimate.is_stand_in,
            "estimated_cycles": self.estimate.cycles,
            "estimated_us": self.estimate.us,
            "spill_bytes": self.estimate.spill_bytes,
            "unpriced_operators": self.estimate.unpriced_operators,
            "partitions": self.estimate.partitions,
            "is_partial": self.estimate.is_partial,
            "prediction": asdict(self.estimate.prediction),
        }
        error = {} if self.error is None else {"error": self.error}
        cost = {"estimate": estimate, "why_no_estimate": self.why_no_estimate}
        left_out = {"partitions": self.left_out, "reason": self.why_left_out} if self.left_out else None
        cover = {"left_out": left_out, "untried": self.untried}
        return self.report | error | cost | cover | {"risks": self.risks, "whole": self.whole}

    def describe(self, out: Document) -> None:
        report = self.report
        if self.error is not None:
            out.say(f"It will not run. {self.error}", "bold red")
        elif self.left_out and not fell_back_late(report):
            rest = f"{len(self.left_out)} of its {count(len(report['partitions']), 'partition')}"
            out.say(f"Only a part was checked, with {rest} left out: {placement_text(report)}.", "bold yellow")
        elif self.whole:
            out.say(f"It will run: {placement_text(report)}.", "bold green")
        else:
            out.say(f"It will run, but not whole: {placement_text(report)}.", "bold yellow")
        if self.untried:
            out.say(self.untried, "yellow")
        _describe_partitions(out, report, self.left_out)
        if self.left_out:
            out.say(f"\nLeft out: partition {some(list(map(str, self.left_out)), SHOWN_PARTITIONS)}", "bold")
            out.say_labeled("reason", f"It was not compiled, since {self.why_left_out}.")
        if fell_back_late(report):
            out.say("\nAt these shapes, some of it is beyond the backend", "bold")
            for warning in report["warnings"]:
                out.say_labeled("warning", warning)
        _describe_contexts(out, self)
        _describe_refusals(out, report)
        describe_host_parts(out, report)
        if graphs_of_a_run(report):
            _describe_costs(out, self)
        if report["graphs"] or self.risks:
            _describe_risks(out, self.risks)


def _tally(counts: Counter[str]) -> list[str]:
    return [f"{name} x{number}" if number > 1 else name for name, number in counts.most_common()]


def _describe_partitions(out: Document, report: Report, left_out: list[int]) -> None:
    partitions, graphs, rows = report["partitions"], graphs_of_a_run(report), []
    for number, partition in enumerate(partitions[:SHOWN_PARTITIONS], 1):
        nodes = partition["nodes"]
        outputs = {name for node in nodes for name in node["outputs"]}
        shapes = [shapes_text(graph["shapes"]) for graph in graphs if outputs.intersection(graph["outputs"])]
        operators = some(_tally(Counter(node["op_type"] for node in nodes)), 5)
        at = "not compiled" if number in left_out else "; ".join(shapes)
        rows.append((number, len(nodes), nodes[-1]["name"], operators, at))
    if rows:
        out.add_table("Partitions", [">#", ">Nodes", "Ends at", "Operators", "Compiled at"], rows)
    if len(partitions) > SHOWN_PARTITIONS:
        out.say(f"--json lists the other {len(partitions) - SHOWN_PARTITIONS}.")


def _describe_contexts(out: Document, result: CheckResult) -> None:
    contexts = result.report["contexts"]
    if contexts:
        out.say("\nThe context model holds", "bold")
        out.say_labeled("chips", ", ".join(result.chips) or f"none: it is for {result.report['target']['backend']}")
    for context in contexts[:SHOWN_PARTITIONS]:
        for one in context["sets"]:
            out.say_labeled("shapes", set_text(one))


def _describe_refusals(out: Document, report: Report) -> None:
    alike = defaultdict(list)
    for node in report["refused"]:
        # These stay for the sake of other nodes, whatever their own operator is.
        what = "Their neighbours" if node["kind"] in ("too_little_work", "follows_neighbor") else node["op_type"]
        alike[what, node["reason"], node["remedy"]].append(node["name"])
    for stage in compiler_refusals(report):
        alike["Refused by the compiler", stage["reason"], stage["remedy"]] += stage["nodes"]
    if alike:
        out.say("\nRefused nodes", "bold")
    for (op_type, reason, remedy), names in alike.items():
        out.say(f"{op_type}: {some(list(dict.fromkeys(names)), SHOWN_NAMES)}", "cyan")
        out.say_labeled("reason", reason)
        out.say_labeled("remedy", remedy)


def _describe_time(out: Document, prediction: Prediction, report: Report) -> None:
    if prediction.why_none:
        out.say_labeled("time", f"None is predicted, since {prediction.why_none}.")
        return
    out.say_labeled("time", f"{prediction.text}: {prediction.basis}.")
    if report["refused"] or any(stage["on_cpu"] for graph in graphs_of_a_run(report) for stage in graph["stages"]):
        out.say_labeled("", "That is the NPU's part alone. What runs on the CPU adds to it.")


def _describe_costs(out: Document, result: CheckResult) -> None:
    report, estimate = result.report, result.estimate
    rewrites = sum((Counter(graph["rewrites"]) for graph in graphs_of_a_run(report)), Counter[str]())
    out.say("\nRewrites", "bold")
    out.say_labeled("applied", ", ".join(_tally(rewrites)) or "none")
    out.say("\nCost", "bold")
    if estimate:
        chip = f"{estimate.chip} as a stand-in, since this chip gives none" if estimate.is_stand_in else "this chip"
        out.say_labeled("cycles", f"{estimate.cycles:,}: the compiler's estimate for {chip}.")
        if estimate.is_partial:
            covered = f"{estimate.partitions} of the {len(report['partitions'])} partitions"
            out.say_labeled("", f"That is for only {covered}, and not for the model.")
        if report["refused"]:
            out.say_labeled("", f"It leaves out the {count(len(report['refused']), 'node')} that ONNX Runtime runs.")
        if left_out := estimate.unpriced_operators:
            out.say_labeled("", f"It leaves out {count(left_out, 'operator')} for which the compiler has no price.")
        _describe_time(out, estimate.prediction, report)
        out.say_labeled("spill", f"{size_text(estimate.spill_bytes)} written to DRAM between operators")
    elif result.why_no_estimate:
        out.say_labeled("cycles", result.why_no_estimate)
    memories = [graph["memory"] for graph in graphs_of_a_run(report)]
    weights = size_text(sum(memory["weight_bytes"] for memory in memories))
    peak = size_text(max(memory["peak_activation_bytes"] for memory in memories))
    largest = size_text(max(memory["largest_tensor_bytes"] for memory in memories))
    out.say_labeled("memory", f"{weights} of weights, and about {peak} of activations; the largest tensor is {largest}")


def _describe_risks(out: Document, all_risks: list[dict[str, Any]]) -> None:
    alike = defaultdict(list)
    for risk in all_risks:
        alike[risk["kind"], risk["remedy"]].append(risk)
    out.say("\nRisks" if alike else "\nNo risk was found.", "bold")
    for (kind, remedy), risks in alike.items():
        out.say(RISKS.get(kind, kind), "yellow")
        for risk in risks[:3]:
            out.say_labeled("at", f"{some(risk['nodes'], 3)}: {risk['text']}")
        if risks[3:]:
            out.say_labeled("", f"--json lists {len(risks) - 3} more.")
        out.say_labeled("remedy", remedy)
