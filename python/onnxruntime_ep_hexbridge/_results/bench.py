"""The result of `bench`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnxruntime_ep_hexbridge._model.compare import divergence
from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.placement import placement_text
from onnxruntime_ep_hexbridge._runner.reports import Report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import size_text, time_text

ROWS = {
    "min_s": "Fastest run",
    "p50_s": "Median",
    "p90_s": "90th percentile",
    "p99_s": "99th percentile",
    "max_s": "Slowest run",
    "first_answer_s": "Time to first answer",
    "peak_bytes": "Memory at its peak",
    "held_bytes": "Memory held",
}


@dataclass
class Timing:
    outputs: Feed = field(repr=False)
    first_answer_s: float  # from creating the session
    peak_bytes: int  # sampled up to the first answer, with the compiler's process
    held_bytes: int = 0  # after the runs. Neither figure counts what the process held before the session.
    latencies: list[float] = field(default_factory=list, repr=False)

    @property
    def median_s(self) -> float:
        return float(np.median(self.latencies))

    def figures(self) -> dict[str, float]:
        """The percentiles of the latency and the other figures, under the keys of `bench --json`."""
        marks = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
        return {
            "runs": len(self.latencies),
            **{f"{name}_s": float(np.percentile(self.latencies, mark)) for name, mark in marks.items()},
            "first_answer_s": self.first_answer_s,
            "peak_bytes": self.peak_bytes,
            "held_bytes": self.held_bytes,
        }


@dataclass(repr=False)
class BenchResult(Result):
    hexbridge: Timing
    cpu_provider: Timing | None  # None if it cannot run the model
    report: Report

    @property
    def speedup(self) -> float | None:
        """The CPU provider's median latency over ours."""
        return self.cpu_provider.median_s / self.hexbridge.median_s if self.cpu_provider else None

    @property
    def error(self) -> float | None:
        """The largest divergence of an output from the CPU provider's."""
        if not self.cpu_provider:
            return None
        got, expected = self.hexbridge.outputs, self.cpu_provider.outputs
        return max((divergence(got.get(name), array) for name, array in expected.items()), default=0)

    def as_json(self) -> dict[str, Any]:
        facts = {key: self.report[key] for key in ("target", "summary")} | {"hexbridge": self.hexbridge.figures()}
        if self.cpu_provider:
            facts |= {"cpu_provider": self.cpu_provider.figures(), "speedup": self.speedup, "error": self.error}
        return facts

    def describe(self, out: Document) -> None:
        sides = [side.figures() for side in (self.hexbridge, self.cpu_provider) if side]
        out.say(f"Ran {placement_text(self.report)}.")
        rows = [["Runs", *(side["runs"] for side in sides)]]
        for key, title in ROWS.items():
            text = time_text if key.endswith("_s") else size_text
            rows.append([title, *(text(side[key]) for side in sides)])
        out.add_table("", ["", ">Hexbridge", ">CPU provider"][: len(sides) + 1], rows)
        out.say()
        if self.report["target"].get("emulator"):
            out.say("These are the emulator's times, not a device's. `hexbridge check` gives an estimate.", "yellow")
        elif self.cpu_provider:
            out.say(f"At the median, Hexbridge is {self.speedup:.2f} times as fast.", "bold")
        if self.cpu_provider:
            out.say(f"The outputs differ by {self.error:.1e} of their largest value.")
