"""Timing a model beside ONNX Runtime's CPU provider."""

from dataclasses import dataclass

from onnxruntime_ep_hexbridge._model.compare import divergence
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import Report, read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.timing import Timing, time_both


@dataclass
class BenchResult:
    hexbridge: Timing
    cpu_provider: Timing | None  # None if it cannot run the model
    report: Report

    @property
    def speedup(self) -> float | None:
        """The CPU provider's median latency over ours."""
        return self.cpu_provider.figures()["p50_s"] / self.hexbridge.figures()["p50_s"] if self.cpu_provider else None

    @property
    def error(self) -> float | None:
        """The largest divergence of an output from the CPU provider's."""
        if not self.cpu_provider:
            return None
        got, expected = self.hexbridge.outputs, self.cpu_provider.outputs
        return max((divergence(got.get(name), array) for name, array in expected.items()), default=0)


def bench(model: Model, feed: Feed, config: SessionConfig, runs: int | None, seconds: float) -> BenchResult:
    """Times each side for `runs` runs, or for `seconds` if that is None."""
    with scratch_folder() as folder, progress("Creating the sessions") as update:
        config = config.with_report(folder)
        ours, theirs = time_both(model.path, config, feed, runs, seconds, update)
        return BenchResult(ours, theirs, read_report(config))
