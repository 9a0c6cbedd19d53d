"""Finding out, with no device, whether a model will run on a chip, what it will cost, and what may go wrong."""

from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import HexbridgeError, RunError, UsageError
from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers, windows
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._model.shapes import shapes_option
from onnxruntime_ep_hexbridge._notices import ShowText, ignore, note, progress
from onnxruntime_ep_hexbridge._results.check import CheckResult, Estimate
from onnxruntime_ep_hexbridge._results.diff import CLIPPING_REMEDY
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.native import read_chips
from onnxruntime_ep_hexbridge._runner.reports import (
    Report,
    graphs_of_a_run,
    partitions_of,
    read_report,
    uncompiled_partitions,
    why_no_estimate,
)
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import count
from onnxruntime_ep_hexbridge._tools import contexts
from onnxruntime_ep_hexbridge._tools.prediction import npu_stages, predict, usage_of
from onnxruntime_ep_hexbridge._tools.ranges import measure_ranges
from onnxruntime_ep_hexbridge._tools.ruinous_forms import ruinous_forms

# Qualcomm's compiler estimates cycles for only a few chips. This one, a v73 with 8 MB of on-chip memory, is compiled
# for in the place of the others.
PROXY_SOC = 52
# The emulator takes a few seconds for this many.
EMULATED_MULTIPLY_ADDS = 2e9
# The provider's warning about refused nodes only points to this command, whose result says more.
_POINTS_HERE = "`hexbridge check` lists"


def _compile(model: Model, config: SessionConfig, child: Child) -> CheckResult:
    """A model that the provider refuses as a whole still has a report, so that is a result and not an exception."""
    try:
        child.call(sessions.create_only, model.path, config.adding({"enable_htp_prepare_only": 1}))
    except RunError as error:
        report = read_report(config) if config.report_path.is_file() else None
        if not report or not (report["partitions"] or report["refused"]):
            raise
        return CheckResult(report, str(error))
    return CheckResult(read_report(config))


def _run(model: Model, feed: Feed, config: SessionConfig, child: Child, *, is_dry: bool) -> CheckResult:
    """Runs the model once. A dry run compiles every graph that the inputs lead to, and emulates none of them."""
    running = config.without("enable_htp_prepare_only", "dry_run").adding({"dry_run": 1} if is_dry else {})
    try:
        child.call(sessions.run_each, model.path, running, [feed])
    except HexbridgeError as error:
        # To a context model, inputs that the original would take may be an invalid argument.
        if isinstance(error, UsageError) and not is_context_model(model.proto):
            raise
        return CheckResult(read_report(config), str(error))
    return CheckResult(read_report(config))


def _estimate(report: Report, target: dict[str, Any]) -> Estimate | None:
    """`target` is the chip that was asked for. The report may be a stand-in's."""
    graphs = graphs_of_a_run(report)
    stages = npu_stages(graphs)
    if not stages or not all("estimated_cycles" in stage for stage in stages):
        return None
    usage, priced = usage_of(stages), len(partitions_of(report, graphs))
    is_partial = priced < len(report["partitions"])
    return Estimate(
        **vars(usage),
        chip=report["target"]["chip"],
        is_stand_in=report["target"] != target,
        spill_bytes=sum(stage.get("spill_bytes", 0) for stage in stages),
        partitions=priced,
        is_partial=is_partial,
        prediction=predict(usage, target, is_partial=is_partial),
    )


def _proxy_estimate(
    model: Model, feed: Feed | None, config: SessionConfig, target: dict[str, Any], folder: Path
) -> Estimate | None:
    """`feed` is given if only a run reaches every partition."""
    of_this_chip = ("htp_arch", "vtcm_mb", "htp_num_cores", "report_path")
    other = config.without(*of_this_chip).adding({"soc_model": PROXY_SOC, "report_path": folder / "proxy.json"})
    with Child(ignore) as child:
        try:
            result = _compile(model, other, child) if feed is None else _run(model, feed, other, child, is_dry=True)
        except HexbridgeError as error:
            result = CheckResult({}, str(error))
    if result.error is None:
        return _estimate(result.report, target)
    note(f"There is no estimate, because the stand-in chip fails: {result.error}")
    return None


def _measured_risks(model: Model, feed: Feed, report: Report, is_noise: bool, folder: Path) -> list[dict[str, Any]]:
    case = prepare_for_editing(model, feed, folder)
    arrays = array_names(case)
    source = "On seeded noise" if is_noise else "On the given inputs"
    risks = []
    for window in windows(case, find_layers(case, arrays), arrays):
        for layer, found in zip(window, measure_ranges(case, window, arrays)[0], strict=True):
            risk = {"nodes": [layer.main.name], "measured": True}
            if found.exceeds_fp16 and report["target"]["fp16"]:
                text = f"{source}, its values reach {found.largest:.3g}, and fp16 ends at 65504."
                remedy = "A run moves such nodes to the host, unless verify=off. To keep them, rescale the values."
                risks.append({"kind": "fp16_overflow", **risk, "text": text, "remedy": remedy})
            # A quantiser is calibrated on real inputs, so that it clips noise means nothing.
            if found.clipped and not is_noise:
                risks.append({"kind": "clipped_quantisation", **risk, "text": found.clipped, "remedy": CLIPPING_REMEDY})
    return risks


def _is_affordable(report: Report, multiply_adds: float) -> bool:
    return not report["target"].get("emulator") or multiply_adds <= EMULATED_MULTIPLY_ADDS


def _with_mends(model: Model, feed: Feed, config: SessionConfig, result: CheckResult) -> CheckResult:
    """Runs the model once, so that the report has the mends that these inputs call for."""
    work = sum(stage["multiply_adds"] for graph in graphs_of_a_run(result.report) for stage in graph["stages"])
    if not _is_affordable(result.report, work):
        note("The model is too large for the emulator, so mends are not sought. `hexbridge diff` finds them.")
        return result
    with Child(ignore) as child:
        ran = _run(model, feed, config, child, is_dry=False)
    return ran if ran.error is None else CheckResult(result.report, ran.error)


def _why_left_out(feed: Feed | None, *, has_run: bool) -> str:
    if has_run:
        return "the run on these inputs did not reach it on the backend"
    if feed is None:
        return "its shapes are open. Give --input, or --shape"
    return "its shapes depend on the values of the inputs. Give real ones with --input"


def _check_source(
    model: Model,
    feed: Feed | None,
    config: SessionConfig,
    folder: Path,
    update: ShowText,
    is_noise: bool,
    may_use_proxy: bool,
) -> CheckResult:
    if shapes := shapes_option(model, {name: array.shape for name, array in (feed or {}).items()}):
        config = config.adding({"shapes": config.options.get("shapes", shapes)})
    real, reaching = None if is_noise else feed, None
    with Child(ignored=_POINTS_HERE) as child:
        result = _compile(model, config, child)
    if real is not None and result.error is None and (rest := uncompiled_partitions(result.report)):
        update(
            f"Running the inputs on the CPU, to compile {count(len(rest), 'partition')} at the shapes that they give"
        )
        with Child(ignore) as child:
            result = _run(model, reaching := real, config, child, is_dry=True)
    if real is not None and result.error is None and result.report["target"]["fp16"]:
        update("Comparing a run with the CPU")
        result = _with_mends(model, real, config, result)
    report = result.report
    result.why_left_out = _why_left_out(feed, has_run=real is not None)
    result.estimate = _estimate(report, report["target"])
    if report["graphs"] and "chip" in report["target"] and not result.estimate and may_use_proxy:
        if report["target"]["emulator"]:
            update(f"This chip gives no estimate, so compiling for SoC {PROXY_SOC} as a stand-in")
            result.estimate = _proxy_estimate(model, reaching, config, report["target"], folder)
        if not result.estimate:
            result.why_no_estimate = why_no_estimate(report)
    if feed is not None and (report["target"]["fp16"] or not is_noise):
        update("Measuring the ranges of values on the CPU")
        try:
            result.measured_risks = _measured_risks(model, feed, report, is_noise, folder)
        except HexbridgeError as error:
            note(f"The ranges of values were not measured: {error}")
    return result


def _check_context(
    model: Model, feed: Feed | None, config: SessionConfig, update: ShowText, is_noise: bool
) -> CheckResult:
    """Loads a context model, and finds out whether it takes `feed`, if there is one."""
    config = contexts.on_its_own_chip(model, config)
    with Child(ignored=_POINTS_HERE) as child:
        result = _compile(model, config, child)
    report, has_run = result.report, False
    if feed is not None and result.error is None:
        result.error = contexts.why_shapes_fail(report, feed)
    if feed is not None and result.error is None and not (is_noise and contexts.shapes_surely_fit(report, feed)):
        if has_run := _is_affordable(report, contexts.multiply_adds(report, feed)):
            update("Running it once")
            with Child(ignore) as child:
                # Noise may trip a guard that real inputs never do.
                result = _run(model, feed, config.unchecked() if is_noise else config, child, is_dry=True)
        else:
            result.untried = "It is too large for the emulator, so only the sizes of its inputs were looked at."
    result.why_left_out = _why_left_out(feed, has_run=has_run)
    result.why_no_estimate = "A context model holds none. Check the original model."
    return result


def check_model(
    model: Model, feed: Feed | None, config: SessionConfig, *, is_noise: bool, may_use_proxy: bool = True
) -> CheckResult:
    """Compiles the model at the shapes of `feed`, and measures the ranges of its values on the CPU.

    Without a feed, only what needs no inputs is checked. `is_noise` says that the feed is not the user's own data.
    """
    if "," in (chips := config.options.get("soc_model", "")) and read_chips(chips)[0] > 1:
        raise UsageError("check takes one chip at a time")
    with weights_folder() as folder, progress(f"Compiling {model.name}") as update:
        config = config.with_report(folder)
        if is_context_model(model.proto):
            return _check_context(model, feed, config, update, is_noise)
        result = _check_source(model, feed, config, folder, update, is_noise, may_use_proxy)
    if "chip" in result.report["target"]:
        result.measured_risks += ruinous_forms(model.proto)
    return result
