"""Running a model once."""

import contextlib
from dataclasses import dataclass

from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import Report, read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.outputs import Output


@dataclass
class RunResult:
    outputs: Feed
    first_answer_s: float  # from creating the session
    report: Report


def run_model(model: Model, feed: Feed, config: SessionConfig, output: Output | None = None) -> RunResult:
    """Runs the model in a child process, and saves its outputs as an .npz file if `output` is given."""
    saving = output.staged() if output else contextlib.nullcontext()
    with saving as file, scratch_folder() as folder, progress("Running"), Child() as child:
        config = config.with_report(folder)
        arrays, seconds = child.call(sessions.run_once, model.path, config, feed)
        report = read_report(config)
        if file:
            sessions.save_arrays(file, arrays)
    return RunResult(arrays, seconds, report)
