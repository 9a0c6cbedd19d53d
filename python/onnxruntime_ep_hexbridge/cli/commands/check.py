"""Will this model run on that chip? No device is needed.

It compiles the model, and shows the partitions, each refused node with a remedy, what was rewritten, the compiler's
estimate, memory and risks. The exit code is 0 if the whole model runs on the backend, and 1 if not.

examples:
  hexbridge check model.onnx --soc "X Elite"
  hexbridge check model.onnx --soc SM8650 --shape input_ids=1x128 --json
  hexbridge check model.onnx --input sample.npz      (real inputs make the ranges real)
"""

import argparse
import collections
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError
from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.inputs import CannotGenerateInput, load_inputs, shapes_option
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers, windows
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.reports import Report, compiler_refusals, read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.ranges import CLIPPING_REMEDY, measure_ranges
from onnxruntime_ep_hexbridge.cli import check_text, terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    config_from,
)

# A v73 with 8 MB of on-chip memory, and one of the few chips for which Qualcomm's compiler gives an estimate.
PROXY_SOC = 52


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--no-estimate", action="store_true", help="skip the second compile, for the stand-in chip")
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def _compile(model: Model, config: SessionConfig, child: Child) -> Report:
    """A model that the provider refuses as a whole has a report too, with the cause under "error"."""
    try:
        child.call(sessions.create_only, model.path, config)
    except UsageError:
        raise
    except HexbridgeError as error:
        report = read_report(config) if Path(config.options["report_path"]).is_file() else None
        if not report or not (report["partitions"] or report["refused"]):
            raise
        return report | {"error": str(error)}
    return read_report(config)


def _estimate(report: Report) -> dict[str, Any] | None:
    stages = [stage for graph in report["graphs"] for stage in graph["stages"] if not stage["on_cpu"]]
    if not stages or not all("estimated_cycles" in stage for stage in stages):
        return None
    totals: collections.Counter[str] = collections.Counter()
    for stage in stages:
        totals.update({key: stage.get(key, 0) for key in ("estimated_cycles", "estimated_us", "spill_bytes")})
        totals.update({"unpriced_operators": stage.get("unpriced_operators", 0)})
    return {"chip": report["target"]["chip"], "is_stand_in": False, **totals}


def _proxy_estimate(model: Model, config: SessionConfig, folder: Path) -> dict[str, Any] | None:
    of_this_chip = ("htp_arch", "vtcm_mb", "htp_num_cores", "report_path")
    other = config.without(*of_this_chip).adding({"soc_model": PROXY_SOC, "report_path": folder / "stand-in.json"})
    with Child(log=lambda _: None) as child:
        try:
            estimate = _estimate(_compile(model, other, child))
        except HexbridgeError as error:
            terminal.note(f"There is no estimate, because the stand-in chip fails: {error}")
            return None
    return estimate and estimate | {"is_stand_in": True}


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
                remedy = "Rescale the values. `hexbridge diff` prints the option that keeps these nodes on the CPU."
                risks.append({"kind": "fp16_overflow", **risk, "text": text, "remedy": remedy})
            # A quantiser was never calibrated on noise.
            if found.clipped and not is_noise:
                risks.append({"kind": "clipped_quantisation", **risk, "text": found.clipped, "remedy": CLIPPING_REMEDY})
    return risks


def _inputs(model: Model, arguments: argparse.Namespace) -> Feed | None:
    """None if the user has given nothing, and noise cannot be made."""
    try:
        return load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    except CannotGenerateInput as error:
        if arguments.input or arguments.shape:
            raise
        terminal.note(f"Only what needs no inputs is checked, because {error}")
        return None


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    config = config_from(arguments, "htp")
    if "," in config.options.get("soc_model", ""):
        raise UsageError("check takes one chip at a time")
    feed = _inputs(model, arguments)
    if shapes := shapes_option(model, {name: array.shape for name, array in (feed or {}).items()}):
        config = config.adding({"shapes": config.options.get("shapes", shapes)})
    with weights_folder() as folder, terminal.progress(f"Compiling {model.name}") as update:
        config = config.adding({"enable_htp_prepare_only": 1}).with_report(folder)
        # The tables say more than the provider's one line on placement.
        with Child(ignored="`hexbridge check` lists") as child:
            report = _compile(model, config, child)
        report["estimate"] = _estimate(report)
        if report["graphs"] and "chip" in report["target"] and not report["estimate"] and not arguments.no_estimate:
            update(f"This chip gives no estimate, so compiling for SoC {PROXY_SOC} as a stand-in")
            report["estimate"] = _proxy_estimate(model, config, folder)
        if feed is not None and (report["target"]["fp16"] or arguments.input):
            update("Measuring the ranges of values on the CPU")
            try:
                report["risks"] = _measured_risks(model, feed, report, not arguments.input, folder) + report["risks"]
            except HexbridgeError as error:
                terminal.note(f"The ranges of values were not measured: {error}")
    report["whole"] = not (report["refused"] or compiler_refusals(report) or "error" in report)
    if arguments.json:
        terminal.print_json(report)
    else:
        check_text.show(report)
    return terminal.ALL_IS_WELL if report["whole"] else terminal.ANSWER_IS_NO
