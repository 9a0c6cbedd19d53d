"""The result of `compile`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._results.document import Document, Result
from onnxruntime_ep_hexbridge._results.placement import describe_host_parts
from onnxruntime_ep_hexbridge._runner.reports import Report
from onnxruntime_ep_hexbridge._text import count, size_text


@dataclass(repr=False)
class CompileResult(Result):
    path: Path  # of the context model
    files: dict[str, int]  # the size of each file that was written
    targets: list[str]  # the chips, or the backend
    seconds: float
    report: Report
    shapes: str  # as the provider option of this name; empty if none were declared
    buckets: str  # as shape_buckets
    capacities: str  # as decoder_sizes

    def as_json(self) -> dict[str, Any]:
        facts = {key: self.report[key] for key in ("summary", "refused", "host_parts", "risks")}
        return {"model": str(self.path), "files": self.files, "targets": self.targets, "seconds": self.seconds, **facts}

    def describe(self, out: Document) -> None:
        report = self.report
        taken, left = report["summary"]["nodes_on_backend"], report["summary"]["nodes_refused"]
        targets = " and ".join(self.targets)
        out.say(f"Compiled {taken:,} of {taken + left:,} nodes for {targets} in {self.seconds:.1f} s.")
        if self.buckets:
            out.say(f"It takes any size up to the largest of {self.buckets}.")
        if self.capacities:
            out.say(f"It takes any text up to the largest of the capacities {self.capacities}.")
        elif self.shapes:
            out.say(f"It takes only {self.shapes}. --bucket compiles for a range of sizes.")
        later = sum(node["kind"] == "not_known_ahead" for node in report["refused"])
        if later:
            out.say(
                f"The data decides the shapes of {count(later, 'node')}, so they stay in the file as ONNX nodes. "
                "The device compiles them when they first run, and caches the result."
            )
        if left > later:
            out.say(f"It also holds {count(left - later, 'node')} for ONNX Runtime. `hexbridge check` says why.")
        describe_host_parts(out, report)
        if report["risks"]:
            out.say(f"`hexbridge check` tells of {count(len(report['risks']), 'risk')} in this model.")
        out.add_table("", ["File", ">Size"], [(name, size_text(size)) for name, size in self.files.items()])
