"""What a model costs on the NPU: the time that the compiler's estimate predicts, or on a device, its measured time."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx.parser

from onnxruntime_ep_hexbridge._choices import CHIP_KEYS
from onnxruntime_ep_hexbridge._errors import HexbridgeError, RunError, UsageError
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._model.shapes import shapes_option
from onnxruntime_ep_hexbridge._notices import Listener, as_lines, ignore, listening
from onnxruntime_ep_hexbridge._results.check import CheckResult
from onnxruntime_ep_hexbridge._results.quantize import Chip, Price
from onnxruntime_ep_hexbridge._runner import worker_state
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.native import call_native_tool
from onnxruntime_ep_hexbridge._runner.reports import compiler_refusals, why_no_estimate
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.check import PROXY_SOC, check_model
from onnxruntime_ep_hexbridge._tools.prediction import predict, weighted_cycles

TIMED_SECONDS = 1.0
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_PROBE = '<ir_version: 10, opset_import: ["": 21]> probe (float[1,8] x) => (float[1,8] y) { y = Relu(x) }'


@dataclass
class Pricer:
    config: SessionConfig
    chip: Chip
    target: dict[str, Any] | None = None  # as in a report; None if the NPU's library does not open for this chip

    def price(self, model: Model, feed: Feed) -> Price | None:
        """At the shapes of `feed`. None if there is no compiler to ask."""
        if not self.target:
            return None
        is_device = not self.target["emulator"]
        shapes = shapes_option(model, {name: array.shape for name, array in feed.items()})
        config = self.config.adding({"shapes": self.config.options.get("shapes", shapes)} if shapes else {})
        try:
            checked = _quiet_check(model, None, config)
            if checked.left_out and not is_device:  # Only a run tells the shapes of those partitions.
                checked = _quiet_check(model, feed, config)
            seconds = _median_seconds(model, config, feed) if is_device and not checked.error else None
        except HexbridgeError as error:
            return Price(error=str(error))
        report, estimate = checked.report, checked.estimate
        left = [node["op_type"] for node in report["refused"]]
        left += ["Conv" for stage in compiler_refusals(report) if stage["multiply_adds"]]
        if estimate:
            self.chip.stand_in = estimate.chip if estimate.chip != self.chip.name else None
        elif seconds is None and not checked.error:
            self.chip.why_no_price = why_no_estimate(report)
        return Price(
            cycles=estimate.cycles if estimate else None,
            seconds=seconds,
            weighted_cycles=weighted_cycles(estimate, self.target) if estimate else None,
            prediction=predict(estimate, self.target, is_partial=estimate.is_partial) if estimate else None,
            unpriced_operators=estimate.unpriced_operators if estimate else 0,
            whole=checked.whole,
            layers_on_cpu=sum(op in _LAYERS for op in left),
            uncompiled_partitions=len(checked.left_out),
            error=checked.error,
        )


def _quiet_check(model: Model, feed: Feed | None, config: SessionConfig) -> CheckResult:
    """What `check` would say of a candidate that may never be written is not the user's concern."""
    with listening(Listener(ignore, as_lines(ignore))):
        return check_model(model, feed, config, is_noise=False)


def _median_seconds(model: Model, config: SessionConfig, feed: Feed) -> float:
    with Child(ignore) as child:
        child.call(worker_state.prepare, feed)
        child.call(worker_state.create, model.path, config.unchecked())
        child.call(worker_state.run)
        return statistics.median(child.call(worker_state.time_runs, None, TIMED_SECONDS))


def named_chip(config: SessionConfig) -> Chip | None:
    """The chip that the user names, as our table knows it."""
    if not (text := config.options.get("soc_model", "").strip()):
        return None
    chips = call_native_tool("chips", soc=text)["chips"]
    if len(chips) > 1:
        raise UsageError("quantize takes one chip at a time")
    return Chip(text, chips[0]["fp16"]) if chips else None


def _probe(config: SessionConfig, folder: Path) -> CheckResult:
    """What the NPU's library makes of a tiny float model."""
    onnx.save(onnx.parser.parse_model(_PROBE), folder / "probe.onnx")
    with listening(Listener(ignore, as_lines(ignore))):
        return check_model(load_model(str(folder / "probe.onnx")), None, config, is_noise=True, may_use_proxy=False)


def _is_another_device(config: SessionConfig, folder: Path) -> bool:
    """Whether the options work on a real NPU once they name no chip. It compiles for no chip but its own."""
    try:
        return not _probe(config.without(*CHIP_KEYS), folder).report["target"].get("emulator", True)
    except HexbridgeError:
        return False


def pricer_for(config: SessionConfig, folder: Path) -> Pricer:
    """Where no library is installed, or it cannot compile for the chip, the Pricer gives no prices and says why."""
    named = named_chip(config)
    config = config.adding({"cache_dir": config.options.get("cache_dir", "off")})
    try:
        checked = _probe(config, folder)
    except HexbridgeError as error:
        is_missing = isinstance(error, RunError) and "backend_path" not in config.options
        if not is_missing and not (named and _is_another_device(config, folder)):
            raise
        chip = named or Chip("the NPU", has_fp16=True)
        chip.why_no_price = f"There is no compiler to ask: {error}"
        return Pricer(config, chip)
    target = checked.report["target"]
    if "chip" not in target:
        raise UsageError("quantize prices models for the NPU, and these options name another backend")
    # The emulator's default chip gives no estimate, and the stand-in is its like, so one compile serves.
    is_default = target["emulator"] and not config.options.keys() & CHIP_KEYS
    config = config.adding({"soc_model": PROXY_SOC} if is_default else {})
    has_fp16 = not any(node["kind"] == "chip_lacks_fp16" for node in checked.report["refused"])
    return Pricer(config, Chip(target["chip"], has_fp16), target)
