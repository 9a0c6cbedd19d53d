"""Error by depth, drawn with characters."""

import math
from collections.abc import Sequence

from onnxruntime_ep_hexbridge._results.document import Document

WIDTH = 68
HIGHEST, LOWEST = 0, -8  # powers of ten


def _level(error: float) -> int:
    return max(LOWEST, round(math.log10(min(error, 10.0**HIGHEST)))) if error > 0 else LOWEST


def plot_errors(
    out: Document, own: Sequence[float], total: Sequence[float], tolerance: float, marked: int | None
) -> None:
    """Draws each layer's own and total error, with a mark under the layer at the index `marked`.

    If there are more layers than columns, a column shows the worst of several.
    """
    per_column = math.ceil(len(own) / WIDTH)
    starts = range(0, len(own), per_column)
    stretch = min(WIDTH // len(starts), 4)
    columns = [[_level(max(errors[start : start + per_column])) for errors in (own, total)] for start in starts]
    out.say("\nError by depth (# own, o total, - tolerance)", "bold")
    for level in range(HIGHEST, LOWEST - 1, -1):
        blank = "-" if level == _level(tolerance) else " "
        marks = ["#" if mine >= level else "o" if whole == level else blank for mine, whole in columns]
        label = {HIGHEST: ">=1", LOWEST: f"<=1e{LOWEST}"}.get(level, f"1e{level}")
        out.say(f"{label:>7} |{''.join(mark.ljust(stretch, blank) for mark in marks)}".rstrip())
    axis = ["-"] * (len(starts) * stretch)
    if marked is not None:
        axis[marked // per_column * stretch] = "^"
    out.say(f"{'':>7} +{''.join(axis)}")
    out.say(f"{'layer':>7}  1{len(own):>{max(len(axis) - 1, 2)}}")
