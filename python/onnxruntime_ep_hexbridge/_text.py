"""Numbers, shapes and results as text."""

import difflib
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text with its control characters as escapes, so that a model's names cannot steer a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def count(number: int, noun: str) -> str:
    """Such as "1 node" or "1,200 nodes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], limit: int) -> str:
    """The first `limit` items, such as "a, b and 3 more"."""
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def size_text(size: float) -> str:
    for unit, scale in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def shape_text(shape: Sequence[object]) -> str:
    """Such as "1x128", or "[batch, 128]" if a size is a name or is unknown."""
    sizes = [str(size) or "?" for size in shape]
    return ("x".join(sizes) or "scalar") if all(map(str.isdecimal, sizes)) else f"[{', '.join(sizes)}]"


def shapes_text(shapes: Mapping[str, Sequence[object]]) -> str:
    """Such as "ids=1x128, rate=scalar"."""
    return some([f"{name}={shape_text(shape)}" for name, shape in shapes.items()], 6) or "no inputs"


def misspelt(name: str, known: Sequence[str]) -> str:
    """Such as "lenght is unknown or misspelt; the nearest is length"."""
    nearest = difflib.get_close_matches(name, known, 1, 0)
    return f"{name} is unknown or misspelt" + (f"; the nearest is {nearest[0]}" if nearest else "")


def target_text(target: dict[str, Any]) -> str:
    """A report's target, such as "the NPU (HTP) of SM8650 (soc_model 57, v75)"."""
    if "chip" not in target:
        return str(target["backend"])
    return f"{target['backend']} {'emulating' if target['emulator'] else 'of'} {target['chip']}"


def nodes_text(report: dict[str, Any]) -> str:
    """Such as "5 of 6 nodes on the CPU backend, in 2 partitions", from a report's summary and target."""
    summary = report["summary"]
    taken, left = summary["nodes_on_backend"], summary["nodes_refused"]
    share = f"{taken:,} of {taken + left:,} nodes" if left else f"all {taken:,} nodes" if taken != 1 else "1 node"
    return f"{share} on {target_text(report['target'])}, in {count(summary['partitions'], 'partition')}"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def json_text(result: object) -> str:
    """Indented JSON. It has no NaN or infinity, so they become the strings "nan", "inf" and "-inf"."""
    return json.dumps(_finite(result), indent=1, default=str) + "\n"
