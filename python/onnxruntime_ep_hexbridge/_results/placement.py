"""Where a model ran, in words."""

from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._text import count, some


def _target_text(report: Report) -> str:
    target = report["target"]
    if "chip" not in target:
        return str(target["backend"])
    return f"{target['backend']} {'emulating' if target['emulator'] else 'of'} {target['chip']}"


def placement_text(report: Report) -> str:
    """Such as "5 of 6 nodes on the CPU backend, in 2 partitions"."""
    summary = report["summary"]
    taken, left = summary["nodes_on_backend"], summary["nodes_refused"]
    share = f"{taken:,} of {taken + left:,} nodes" if left else f"all {taken:,} nodes" if taken != 1 else "1 node"
    late = {name for stage in compiler_refusals(report) for name in stage["nodes"]}
    moved = f"; the compiler then left {len(late)} of them to our CPU backend" if late else ""
    if on_host := {name for part in report["host_parts"] for name in part["nodes"]}:
        moved += f"; the host runs {len(on_host)} of them, so that they are right"
    return f"{share} on {_target_text(report)}, in {count(summary['partitions'], 'partition')}{moved}"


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
