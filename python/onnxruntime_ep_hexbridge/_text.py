"""Numbers, shapes and results as text."""

import json
import math
import re
from collections.abc import Sequence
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


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def json_text(result: object) -> str:
    """Indented JSON. It has no NaN or infinity, so they become the strings "nan", "inf" and "-inf"."""
    return json.dumps(_finite(result), indent=1, default=str) + "\n"
