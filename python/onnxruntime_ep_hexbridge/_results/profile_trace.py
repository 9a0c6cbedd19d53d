"""The profile as a Chrome trace, which Perfetto opens."""

from typing import Any

from onnxruntime_ep_hexbridge._results.profile import Step


def chrome_trace(steps: list[Step], title: str, is_emulated: bool) -> dict[str, Any]:
    """The trace's JSON. Backends give durations and no start times, so the steps are laid end to end."""
    lanes = {where: number for number, where in enumerate(dict.fromkeys(step.where for step in steps), 1)}
    label = f"{title} (emulator, not a device)" if is_emulated else title
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": label}}]
    for where, lane in lanes.items():
        events.append({"ph": "M", "pid": 1, "tid": lane, "name": "thread_name", "args": {"name": where}})
    start = 0
    for step in steps:
        # Whole microseconds add up exactly, so no step seems to overlap the next.
        place = {"ph": "X", "pid": 1, "tid": lanes[step.where], "ts": start, "dur": round(step.us)}
        details = {"does": step.does, "nodes": step.nodes} | ({"cycles": step.cycles} if step.cycles else {})
        events.append({**place, "name": step.name, "cat": step.op_type, "args": details})
        start += round(step.us)
    return {"traceEvents": events}
