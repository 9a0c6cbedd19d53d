"""Comparing a backend with ONNX Runtime's CPU provider: where they first diverge, why, and what mends it."""

from dataclasses import asdict, dataclass

from onnxruntime_ep_hexbridge._errors import RunError
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, prepare_for_editing
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import ShowText, ignore, progress
from onnxruntime_ep_hexbridge._results.diff import Cause, DiffResult, FirstDeparture, LayerError, Remedy
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.reports import mends, read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools import diagnosis
from onnxruntime_ep_hexbridge._tools.diagnosis import LayerMeasurement


@dataclass
class FirstDivergence:
    index: int  # among the layers
    cause: Cause


def _suspects(
    measured: list[LayerMeasurement], first: FirstDivergence, tolerance: float
) -> list[list[LayerMeasurement]]:
    """Sets of layers to try keeping on the CPU, the smallest first."""
    wrong = [one for one in measured if one.own > tolerance]
    if first.cause is Cause.FP16_OVERFLOW:
        # A value that is too large must not come back to the backend either, so all that read one are included.
        large = [one for one in measured if one.range.exceeds_fp16]
        return [large, large + wrong]
    if first.cause is Cause.ACCUMULATED:
        worst = sorted(measured, key=lambda one: -one.own)
        return [worst[:1], worst[:4], worst[:16]]
    return [] if first.cause is Cause.CLIPPED_QUANTIZATION else [[measured[first.index]], wrong]


class _Comparison:
    """Runs the whole model as the user would, when it is made. Its methods then explain and mend the difference."""

    def __init__(
        self,
        model: Model,
        feed: Feed,
        case: ModelWithInputs,
        config: SessionConfig,
        child: Child,
        tolerance: float | None,
    ) -> None:
        # The case has dropped the inputs that no node reads, which the model itself still needs.
        self.model, self.feed, self.case, self.child = model, feed, case, child
        self.expected = case.reference()
        is_checked = config.options.get("verify", "on").strip().lower() not in ("off", "0", "false", "no")
        reporting = (config.without("verify") if is_checked else config).with_report(case.folder)
        self.errors = self.run_whole(reporting)
        self.report = read_report(reporting)
        self.tolerance = tolerance or diagnosis.default_tolerance(case, self.report)
        # Later runs are our own experiments, so they add nothing to the user's report and profile.
        self.config = config.unchecked().without("report_path", "profiling_level", "profiling_file_path")
        if mends(self.report):
            self.errors = self.run_whole(self.config)
        worst = max(self.errors.values(), default=0)
        self.is_providers_verdict = is_checked and self.report["target"]["fp16"] and not tolerance
        self.diverges = self.fails_providers_rule(worst) if self.is_providers_verdict else worst > self.tolerance
        if self.diverges and 0 < worst <= self.tolerance:
            self.tolerance = worst / 2
        # ONNX Runtime's optimiser would fuse the layers that are to be told apart.
        self.layer_config = self.config.for_variants(optimize=False)

    def run_whole(self, config: SessionConfig) -> dict[str, float]:
        """The error of each output."""
        got, _ = self.child.call(sessions.run_once, self.model.path, config, self.feed)
        return diagnosis.output_errors(self.case, got, self.expected)

    def fails_providers_rule(self, error: float) -> bool:
        """Whether the provider finds fault with the backend's answer, which is `error` off ONNX Runtime's."""
        kinds = {part["kind"] for part in mends(self.report)}
        if kinds - {"overflow", "not_finite"}:
            return True
        # A value that leaves the backend's range is mended even if the outputs agree. Only a strict session tells.
        try:
            if kinds:
                self.run_whole(self.config.adding({"verify": "strict"}))
        except RunError:
            return True
        # The provider compares with our CPU backend, so it cannot see a fault that the two share.
        on_cpu = SessionConfig({"backend_type": "cpu"}, self.config.optimize, self.config.threads)
        return error > self.tolerance and max(self.run_whole(on_cpu).values()) > self.tolerance

    def first_divergence(self, measured: list[LayerMeasurement], update: ShowText) -> FirstDivergence | None:
        """The first layer to blame. One that is wrong by itself comes before any other explanation."""
        for index, one in enumerate(measured):
            if one.own > self.tolerance:
                overflows = one.range.exceeds_fp16 and self.report["target"]["fp16"]
                return FirstDivergence(index, Cause.FP16_OVERFLOW if overflows else Cause.WRONG_RESULT)
        results = set(self.case.outputs)
        if self.diverges and any(one.total > self.tolerance for one in measured if results & set(one.layer.outputs)):
            index = next(index for index, one in enumerate(measured) if one.total > self.tolerance)
            return FirstDivergence(index, Cause.ACCUMULATED)
        if self.diverges and measured:
            layers = [one.layer for one in measured]
            last = diagnosis.bisect_fused_fault(
                self.case, layers, self.layer_config, self.child, self.tolerance, update
            )
            return FirstDivergence(layers.index(last), Cause.WRONG_WHEN_FUSED)
        clipped = [index for index, one in enumerate(measured) if one.range.clipped]
        return FirstDivergence(clipped[0], Cause.CLIPPED_QUANTIZATION) if clipped else None

    def remedy(self, suspects: list[list[LayerMeasurement]]) -> Remedy | None:
        """Keeps each set of layers on the CPU in turn. Returns the first that mends the outputs, else the first."""
        tried: dict[str, Remedy] = {}
        for suspect in suspects:
            names = diagnosis.names_in_session(self.case, [one.layer for one in suspect], self.report)
            value = ",".join(filter(None, [self.config.options.get("keep_on_cpu"), *names]))
            if not names or value in tried:
                continue
            chosen = self.config.adding({"keep_on_cpu": value, "session.disable_cpu_ep_fallback": 0})
            error = max(self.run_whole(chosen).values())
            tried[value] = Remedy(value, error, mends=error <= self.tolerance)
            if tried[value].mends:
                return tried[value]
        return next(iter(tried.values()), None)


def _layer_error(depth: int, one: LayerMeasurement) -> LayerError:
    node = one.layer.main
    return LayerError(depth, node.name, node.op_type, one.own, one.inherited, one.total, **asdict(one.range))


def diff_model(
    model: Model, feed: Feed, config: SessionConfig, tolerance: float | None, *, is_noise: bool
) -> DiffResult:
    """Measures every layer's error. Without a `tolerance`, one is chosen by the model's and the backend's precision."""
    with (
        weights_folder() as folder,
        progress("Running the whole model") as update,
        Child(uses_cache=False) as child,  # the model's many variants would push useful entries out
    ):
        case = prepare_for_editing(model, feed, folder)
        whole = _Comparison(model, feed, case, config, child, tolerance)
        child.log = ignore  # later warnings are about variants that the user never sees
        arrays = array_names(case)
        measured = diagnosis.measure_layers(case, find_layers(case, arrays), arrays, whole.layer_config, child, update)
        first, remedy = whole.first_divergence(measured, update), None
        if first and (suspects := _suspects(measured, first, whole.tolerance)):
            update("Trying a remedy")
            remedy = whole.remedy(suspects)
    layers = [_layer_error(depth, one) for depth, one in enumerate(measured, 1)]
    return DiffResult(
        report=whole.report,
        tolerance=whole.tolerance,
        outputs=whole.errors,
        outputs_depart=whole.diverges,
        layers=layers,
        first=FirstDeparture(**asdict(layers[first.index]), cause=first.cause) if first else None,
        remedy=remedy,
        is_providers_verdict=whole.is_providers_verdict,
        is_noise=is_noise,
    )
