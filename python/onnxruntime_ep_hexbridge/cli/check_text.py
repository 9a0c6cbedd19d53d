"""The result of `hexbridge check`, for a person."""

from collections import Counter, defaultdict
from typing import Any

from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._text import count, size_text, some, time_text
from onnxruntime_ep_hexbridge._tools.check import CheckResult
from onnxruntime_ep_hexbridge.cli.placement import placement_text, show_host_parts
from onnxruntime_ep_hexbridge.cli.terminal import print_table, say, say_labeled

SHOWN_PARTITIONS = 20
RISKS = {
    "fp16_overflow": "fp16 overflow",
    "fp16_underflow": "fp16 underflow",
    "swallowed_range": "A mask swallows a quantisation range",
    "clipped_quantisation": "Clipped quantisation",
    "beyond_on_chip_memory": "Tensors far beyond on-chip memory",
}


def _tally(counts: Counter[str]) -> list[str]:
    return [f"{name} x{number}" if number > 1 else name for name, number in counts.most_common()]


def _show_partitions(partitions: list[dict[str, Any]]) -> None:
    rows = []
    for number, partition in enumerate(partitions[:SHOWN_PARTITIONS], 1):
        nodes = partition["nodes"]
        operators = some(_tally(Counter(node["op_type"] for node in nodes)), 5)
        rows.append((number, len(nodes), nodes[-1]["name"], operators))
    if rows:
        print_table("Partitions", [">#", ">Nodes", "Ends at", "Operators"], rows)
    if len(partitions) > SHOWN_PARTITIONS:
        say(f"--json lists the other {len(partitions) - SHOWN_PARTITIONS}.")


def _show_refusals(report: Report) -> None:
    alike = defaultdict(list)
    for node in report["refused"]:
        alike[node["op_type"], node["reason"], node["remedy"]].append(node["name"])
    for stage in compiler_refusals(report):
        alike["Refused by the compiler", stage["reason"], stage["remedy"]] += stage["nodes"]
    if alike:
        say("\nRefused nodes", "bold")
    for (op_type, reason, remedy), names in alike.items():
        say(f"{op_type}: {', '.join(dict.fromkeys(names))}", "cyan")
        say_labeled("reason", "", reason)
        say_labeled("remedy", "", remedy)


def _show_costs(result: CheckResult) -> None:
    report, estimate = result.report, result.estimate
    rewrites = sum((Counter(graph["rewrites"]) for graph in report["graphs"]), Counter[str]())
    say("\nRewrites", "bold")
    say_labeled("applied", "", ", ".join(_tally(rewrites)) or "none")
    say("\nCost", "bold")
    if estimate:
        chip = f"{estimate.chip} as a stand-in, since this chip gives none" if estimate.is_proxy else "this chip"
        text = f"{estimate.cycles:,}, or {time_text(estimate.us / 1e6)}"
        say_labeled("cycles", "", f"{text}: the compiler's estimate for {chip}. It is no measurement.")
        if left_out := estimate.unpriced_operators:
            say_labeled("", "", f"It leaves out {count(left_out, 'operator')} for which the compiler has no price.")
        say_labeled("spill", "", f"{size_text(estimate.spill_bytes)} written to DRAM between operators")
    elif result.why_no_estimate:
        say_labeled("cycles", "", result.why_no_estimate)
    memories = [graph["memory"] for graph in report["graphs"]]
    weights = size_text(sum(memory["weight_bytes"] for memory in memories))
    peak = size_text(max(memory["peak_activation_bytes"] for memory in memories))
    largest = size_text(max(memory["largest_tensor_bytes"] for memory in memories))
    say_labeled("memory", "", f"{weights} of weights, and about {peak} of activations; the largest tensor is {largest}")


def _show_risks(all_risks: list[dict[str, Any]]) -> None:
    alike = defaultdict(list)
    for risk in all_risks:
        alike[risk["kind"], risk["remedy"]].append(risk)
    say("\nRisks" if alike else "\nNo risk was found.", "bold")
    for (kind, remedy), risks in alike.items():
        say(RISKS.get(kind, kind), "yellow")
        for risk in risks[:3]:
            say_labeled("at", "", f"{some(risk['nodes'], 3)}: {risk['text']}")
        if risks[3:]:
            say_labeled("", "", f"--json lists {len(risks) - 3} more.")
        say_labeled("remedy", "", remedy)


def show(result: CheckResult) -> None:
    report = result.report
    if result.error is not None:
        say(f"It will not run. {result.error}", "bold red")
    elif result.is_whole:
        say(f"It will run: {placement_text(report)}.", "bold green")
    else:
        say(f"It will run, but not whole: {placement_text(report)}.", "bold yellow")
    _show_partitions(report["partitions"])
    _show_refusals(report)
    show_host_parts(report)
    if report["graphs"]:
        _show_costs(result)
    elif report["partitions"] and result.error is None:
        say("\nNothing was compiled, so there is no estimate: the shapes are open, or the model is compiled already.")
    if report["graphs"] or result.risks:
        _show_risks(result.risks)
