"""Trying a model on a backend, and naming the way in which it fails."""

from dataclasses import dataclass

from onnxruntime_ep_hexbridge._errors import Crashed, HexbridgeError
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs
from onnxruntime_ep_hexbridge._runner import worker_state
from onnxruntime_ep_hexbridge._runner.child import Child, TimedOut
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals, read_report
from onnxruntime_ep_hexbridge._tools.diagnosis import default_tolerance, output_errors

# The gravest first.
KINDS = ["hang", "crash", "error", "wrong", "refused"]
# The kinds of refusal that are no fault: the user asked for them, they only follow from another, or no backend is
# meant to run the node.
_NO_FAULT = {"kept_on_cpu", "pinned", "offloaded", "follows_neighbor", "too_little_work", "taken_apart", "random"}


@dataclass(frozen=True)
class Fault:
    kind: str  # one of KINDS
    detail: str  # "compiling", "running", the operator that is refused, or empty for a wrong result
    text: str

    @property
    def needs_a_run(self) -> bool:
        """Whether the fault shows only when the model runs, and not yet when its session is created."""
        return self.kind == "wrong" or self.detail == "running"

    def is_like(self, other: "Fault") -> bool:
        """Whether both are the same fault, though their texts may name other nodes or figures."""
        return (self.kind, self.detail) == (other.kind, other.detail)


@dataclass
class Trials:
    """Runs variants of a model in a child process, and counts the attempts."""

    config: SessionConfig
    child: Child
    compile_timeout_s: float
    run_timeout_s: float
    tolerance: float | None  # if it is None, the first trial chooses it
    count: int = 0

    def faults_of(self, case: ModelWithInputs, wanted: Fault | None = None) -> list[Fault]:
        """The faults that the model shows, the gravest first. With `wanted`, steps that cannot show it are skipped."""
        self.count += 1
        config = self.config.with_report(case.folder)
        config.report_path.unlink(missing_ok=True)
        stage, faults = "compiling", []
        try:
            self.child.call(worker_state.prepare, case.feed)
            with case.saved() as path:
                self.child.call(worker_state.create, path, config, timeout=self.compile_timeout_s)
            report = read_report(config)
            self.tolerance = self.tolerance or default_tolerance(case, report)
            faults = _refusals(report)
            if wanted and not wanted.needs_a_run:
                return faults
            stage = "running"
            got, _ = self.child.call(worker_state.run, timeout=self.run_timeout_s)
        except HexbridgeError as error:
            # With no report, the backend did not open: the options or the installation are at fault, and no node.
            if not wanted and not isinstance(error, Crashed | TimedOut) and not config.report_path.exists():
                raise
            kind = "hang" if isinstance(error, TimedOut) else "crash" if isinstance(error, Crashed) else "error"
            text = error.summary if isinstance(error, Crashed) else str(error)
            return [Fault(kind, stage, f"While {stage}, {text}"), *faults]
        if not wanted or wanted.kind == "wrong":
            off = max(output_errors(case, got, case.reference()).values(), default=0)
            if off > self.tolerance:
                faults.append(
                    Fault("wrong", "", f"The outputs are off by {off:.2g}; the tolerance is {self.tolerance}")
                )
        return sorted(faults, key=lambda fault: KINDS.index(fault.kind))

    def repeat(self, case: ModelWithInputs, wanted: Fault) -> Fault | None:
        """The model's fault that is like `wanted`, or None if it shows no such fault."""
        return next(filter(wanted.is_like, self.faults_of(case, wanted)), None)


def _refusals(report: Report) -> list[Fault]:
    """A fault for each node or stage that the backend did not take, other than by the user's own choice."""
    faults = [
        Fault("crash" if stage["kind"] == "compiler_crash" else "refused", "compiling", stage["reason"])
        for stage in compiler_refusals(report)
    ]
    refused = [node for node in report["refused"] if node["kind"] not in _NO_FAULT]
    return faults + [Fault("refused", n["op_type"], f"{n['op_type']} is refused: {n['reason']}") for n in refused]
