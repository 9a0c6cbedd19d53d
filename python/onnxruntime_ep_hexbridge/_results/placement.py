"""Where a model ran, in words."""

from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._text import nodes_text, some


def placement_text(report: Report) -> str:
    """How many nodes run where, with those that the compiler refused and those that the host runs."""
    late = {name for stage in compiler_refusals(report) for name in stage["nodes"]}
    moved = f"; the compiler then left {len(late)} of them to our CPU backend" if late else ""
    if on_host := {name for part in report["host_parts"] for name in part["nodes"]}:
        moved += f"; the host runs {len(on_host)} of them, so that they are right"
    return nodes_text(report) + moved


def host_part_title(part: dict[str, Any]) -> str:
    """Such as "Mended: square, next", for an item of the report's `host_parts`."""
    kind = "On the host" if not part["is_mend"] else "Mended" if part["every_run"] else "On the CPU in some runs"
    return f"{kind}: {some(part['nodes'], 20)}"


def describe_host_parts(out: Document, report: Report) -> None:
    """Adds the nodes that run on the host so that the answer is right, with the reasons."""
    if report["host_parts"]:
        out.say("\nHost parts and mends", "bold")
    for part in report["host_parts"]:
        out.say(host_part_title(part), "cyan")
        out.say_labeled("reason", part["reason"])
        out.say_labeled("remedy", part["remedy"])
