"""Name the first layer at which a backend departs from ONNX Runtime's CPU provider, and say why.

An error is the largest difference in a tensor, as a share of its largest value. A layer's own error is what it adds;
its inherited error comes from its inputs. The exit code is 1 if the outputs depart, or if a quantiser clips the given
inputs badly.

examples:
  hexbridge diff model.onnx --backend htp --input sample.npz
  hexbridge diff model.onnx --soc SM8650 --shape input_ids=1x64 --tolerance 0.05 --json
"""

import argparse
import os
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._text import count, some
from onnxruntime_ep_hexbridge._tools import diagnosis
from onnxruntime_ep_hexbridge._tools.diagnosis import LayerMeasurement
from onnxruntime_ep_hexbridge._tools.ranges import CLIPPING_REMEDY
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    add_tolerance_argument,
    config_from,
)
from onnxruntime_ep_hexbridge.cli.placement import placement_text
from onnxruntime_ep_hexbridge.cli.plot import plot_errors

SHOWN_LAYERS = 8
EXPLANATIONS = {
    "wrong_result": "Given the same inputs, it gives another result than the CPU provider does.",
    "fp16_overflow": "This is an fp16 overflow: its values reach {largest:.3g}, and fp16 ends at 65504.",
    "wrong_when_fused": "It is right alone, and wrong when fused with the layers before it.",
    "accumulated": "No layer is wrong by itself: rounding errors add up, and pass the tolerance here.",
    "clipped_quantisation": "This is clipped quantisation, and the CPU provider clips alike. {clipped}",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_tolerance_argument(parser)
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def _entry(depth: int, one: LayerMeasurement) -> dict[str, Any]:
    errors = {"own_error": one.own, "inherited_error": one.inherited, "total_error": one.total}
    facts = {"largest": one.range.largest, "clipped": one.range.clipped}
    return {"depth": depth + 1, "name": one.layer.main.name, "op_type": one.layer.main.op_type, **errors, **facts}


def _suspects(
    measured: list[LayerMeasurement], first: int, cause: str, tolerance: float
) -> list[list[LayerMeasurement]]:
    """Sets of layers to keep on the CPU, the smallest first."""
    wrong = [one for one in measured if one.own > tolerance]
    if cause == "fp16_overflow":
        # A value that is too large must not come back to the backend either.
        large = [one for one in measured if one.range.exceeds_fp16]
        return [large, large + wrong]
    if cause == "accumulated":
        worst = sorted(measured, key=lambda one: -one.own)
        return [worst[:1], worst[:4], worst[:16]]
    return [[measured[first]], wrong] if cause != "clipped_quantisation" else []


class Comparison:
    """The whole model is run as the user would run it, and its layers with ONNX Runtime's optimiser off."""

    def __init__(self, arguments: argparse.Namespace, config: SessionConfig, folder: Path, child: Child) -> None:
        self.model = load_model(arguments.model)
        self.case = prepare_for_editing(
            self.model, load_inputs(self.model, arguments.input, arguments.shape, arguments.seed), folder
        )
        self.config, self.child = config, child
        self.expected = self.case.reference()
        reporting = config.with_report(folder)
        self.errors = self.run_whole(reporting)
        self.report = read_report(reporting)
        self.tolerance: float = arguments.tolerance or diagnosis.default_tolerance(self.case, self.report)
        self.diverges = max(self.errors.values(), default=0) > self.tolerance

    def run_whole(self, config: SessionConfig) -> dict[str, float]:
        got, _ = self.child.call(sessions.run_once, self.model.path, config, self.case.feed)
        return diagnosis.output_errors(self.case, got, self.expected)

    def first_divergence(self, measured: list[LayerMeasurement], probing: SessionConfig) -> tuple[int, str] | None:
        for depth, one in enumerate(measured):
            if one.own > self.tolerance:
                overflows = one.range.exceeds_fp16 and self.report["target"]["fp16"]
                return depth, "fp16_overflow" if overflows else "wrong_result"
        results = set(self.case.outputs)
        if self.diverges and any(one.total > self.tolerance for one in measured if results & set(one.layer.outputs)):
            return next(depth for depth, one in enumerate(measured) if one.total > self.tolerance), "accumulated"
        if self.diverges and measured:
            layers = [one.layer for one in measured]
            last = diagnosis.bisect_fused_fault(self.case, layers, probing, self.child, self.tolerance)
            return layers.index(last), "wrong_when_fused"
        return next(((depth, "clipped_quantisation") for depth, one in enumerate(measured) if one.range.clipped), None)

    def remedy(self, suspects: list[list[LayerMeasurement]]) -> dict[str, Any] | None:
        """The smallest set that mends the outputs when it is tried, else the first."""
        tried: dict[str, float] = {}
        for suspect in suspects:
            names = diagnosis.names_in_session(self.case, [one.layer for one in suspect], self.report)
            value = ",".join(filter(None, [self.config.options.get("keep_on_cpu"), *names]))
            if not names or value in tried:
                continue
            chosen = self.config.adding({"keep_on_cpu": value, "session.disable_cpu_ep_fallback": 0})
            tried[value] = max(self.run_whole(chosen).values())
            if tried[value] <= self.tolerance:
                return {"keep_on_cpu": value, "error": tried[value], "mends": True}
        return next(({"keep_on_cpu": value, "error": error, "mends": False} for value, error in tried.items()), None)


def _compare(arguments: argparse.Namespace) -> dict[str, Any]:
    config = config_from(arguments, "htp")
    with weights_folder() as folder, terminal.progress("Running the whole model") as update, Child() as child:
        whole = Comparison(arguments, config, folder, child)
        child.log = lambda _: None
        whole.config = config.without("report_path", "profiling_level", "profiling_file_path")
        probing = whole.config.for_variants(optimize=False)
        arrays = array_names(whole.case)
        measured = diagnosis.measure_layers(whole.case, find_layers(whole.case, arrays), arrays, probing, child, update)
        layers = [_entry(depth, one) for depth, one in enumerate(measured)]
        first = remedy = None
        if found := whole.first_divergence(measured, probing):
            depth, cause = found
            first = layers[depth] | {"cause": cause, "explanation": EXPLANATIONS[cause].format(**layers[depth])}
            if suspects := _suspects(measured, depth, cause, whole.tolerance):
                update("Trying a remedy")
                remedy = whole.remedy(suspects)
    return {
        "target": whole.report["target"],
        "placement": placement_text(whole.report),
        "tolerance": whole.tolerance,
        "outputs": whole.errors,
        "outputs_depart": whole.diverges,
        "first": first,
        "remedy": remedy,
        "layers": layers,
    }


def _show_verdict(result: dict[str, Any], is_noise: bool) -> None:
    first, remedy = result["first"], result["remedy"]
    name, error = max(result["outputs"].items(), key=lambda item: item[1])
    verdict, style = ("depart", "bold red") if result["outputs_depart"] else ("agree", "bold green")
    terminal.say(
        f"\nThe outputs {verdict}: {name} is off by {error:.2g}; the tolerance is {result['tolerance']}.", style
    )
    if not first:
        terminal.say("No layer departs.")
        return
    place = f"{first['name']} ({first['op_type']}), layer {first['depth']} of {len(result['layers'])}"
    if first["cause"] == "clipped_quantisation":
        terminal.say(f"The first layer that loses its values is {place}.", "bold")
    else:
        terminal.say(f"The first layer that departs is {place}.", "bold")
        terminal.say(f"Its own error is {first['own_error']:.2g}, and it inherited {first['inherited_error']:.2g}.")
    terminal.say(first["explanation"])
    if first["cause"] == "clipped_quantisation":
        terminal.say("The inputs were noise, so try real ones with --input." if is_noise else CLIPPING_REMEDY)
    elif not result["outputs_depart"]:
        terminal.say("It does the outputs no harm on these inputs; it may happen only when each layer is an output.")
    if remedy:
        outcome = "the outputs agree" if remedy["mends"] else "the outputs still depart"
        terminal.say(f"\nThis provider option keeps it on the CPU. With it {outcome}, off by {remedy['error']:.2g}:")
        terminal.say(f"  {terminal.option_text('keep_on_cpu', remedy['keep_on_cpu'])}", "bold cyan")


def _show(result: dict[str, Any], is_noise: bool) -> None:
    terminal.say(f"Ran {result['placement']}.")
    if layers := result["layers"]:
        own, total = ([layer[key] for layer in layers] for key in ("own_error", "total_error"))
        plot_errors(own, total, result["tolerance"], result["first"] and result["first"]["depth"] - 1)
        worst = sorted((one for one in layers if one["own_error"]), key=lambda one: -one["own_error"])[:SHOWN_LAYERS]
        rows = [
            (one["depth"], one["name"], one["op_type"], *(f"{one[f'{k}_error']:.1e}" for k in ("own", "inherited")))
            for one in sorted(worst, key=lambda layer: layer["depth"])
        ]
        if rows:
            terminal.print_table("The largest own errors", [">Depth", "Layer", "Operator", ">Own", ">Inherited"], rows)
    _show_verdict(result, is_noise)
    if clipped := [layer["name"] for layer in layers if layer["clipped"]]:
        terminal.say(f"\nQuantisers clip at {count(len(clipped), 'layer')}: {some(clipped, 5)}.")


def run(arguments: argparse.Namespace) -> int:
    # Its variants of the model would push useful entries out of the cache.
    os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
    result = _compare(arguments)
    if arguments.json:
        terminal.print_json(result)
    else:
        _show(result, not arguments.input)
    clips = arguments.input and any(layer["clipped"] for layer in result["layers"])
    return terminal.ANSWER_IS_NO if result["outputs_depart"] or clips else terminal.ALL_IS_WELL
