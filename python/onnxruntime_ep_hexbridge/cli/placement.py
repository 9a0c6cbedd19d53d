"""Where a model ran, in words."""

from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals
from onnxruntime_ep_hexbridge._text import count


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
    return f"{share} on {_target_text(report)}, in {count(summary['partitions'], 'partition')}{moved}"
