"""Timing a model beside ONNX Runtime's CPU provider."""

from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._results.bench import BenchResult
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.timing import time_both


def bench_model(model: Model, feed: Feed, config: SessionConfig, runs: int | None, seconds: float) -> BenchResult:
    """Times each side for `runs` runs, or for `seconds` if that is None."""
    with scratch_folder() as folder, progress("Creating the sessions") as update:
        config = config.with_report(folder)
        ours, theirs = time_both(model.path, config, feed, runs, seconds, update)
        return BenchResult(ours, theirs, read_report(config))
