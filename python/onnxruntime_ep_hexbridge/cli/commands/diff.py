"""Name the first layer at which a backend departs from ONNX Runtime's CPU provider, and say why.

It judges the backend's own answer, and shows what a session would move to the host to mend it.
An error is the largest difference in a tensor, as a share of its largest value. A layer's own error is what it adds;
its inherited error comes from its inputs. The exit code is 1 if the outputs depart, or if a quantiser clips the given
inputs badly.

examples:
  hexbridge diff model.onnx --backend htp --input sample.npz
  hexbridge diff model.onnx --soc SM8650 --shape input_ids=1x64 --tolerance 0.05 --json
"""

import argparse
from dataclasses import asdict
from typing import Any

from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._runner.reports import mends
from onnxruntime_ep_hexbridge._text import count, some
from onnxruntime_ep_hexbridge._tools.diagnosis import LayerMeasurement
from onnxruntime_ep_hexbridge._tools.diff import Cause, DiffResult, FirstDivergence, diff
from onnxruntime_ep_hexbridge._tools.ranges import CLIPPING_REMEDY
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    add_tolerance_argument,
    config_from,
)
from onnxruntime_ep_hexbridge.cli.placement import placement_text, show_host_parts
from onnxruntime_ep_hexbridge.cli.plot import plot_errors

SHOWN_LAYERS = 8
EXPLANATIONS = {
    Cause.WRONG_RESULT: "Given the same inputs, it gives another result than the CPU provider does.",
    Cause.FP16_OVERFLOW: "This is an fp16 overflow: its values reach {largest:.3g}, and fp16 ends at 65504.",
    Cause.WRONG_WHEN_FUSED: "It is right alone, and wrong when fused with the layers before it.",
    Cause.ACCUMULATED: "No layer is wrong by itself: rounding errors add up, and pass the tolerance here.",
    Cause.CLIPPED_QUANTIZATION: "This is clipped quantisation, and the CPU provider clips alike. {clipped}",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_tolerance_argument(parser)
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def _explanation(result: DiffResult, first: FirstDivergence) -> str:
    return EXPLANATIONS[first.cause].format(**asdict(result.layers[first.index].range))


def _layer_json(depth: int, one: LayerMeasurement) -> dict[str, Any]:
    errors = {"own_error": one.own, "inherited_error": one.inherited, "total_error": one.total}
    return {
        "depth": depth,
        "name": one.layer.main.name,
        "op_type": one.layer.main.op_type,
        **errors,
        **asdict(one.range),
    }


def _as_json(result: DiffResult) -> dict[str, Any]:
    layers, first = [_layer_json(depth, one) for depth, one in enumerate(result.layers, 1)], result.first
    return {
        "target": result.report["target"],
        "placement": placement_text(result.report),
        "host_parts": result.report["host_parts"],
        "tolerance": result.tolerance,
        "outputs": result.output_errors,
        "outputs_depart": result.outputs_diverge,
        "first": first and layers[first.index] | {"cause": first.cause, "explanation": _explanation(result, first)},
        "remedy": result.remedy and asdict(result.remedy),
        "layers": layers,
    }


def _show_verdict(result: DiffResult, is_noise: bool) -> None:
    name, error = max(result.output_errors.items(), key=lambda item: item[1])
    verdict, style = ("depart", "bold red") if result.outputs_diverge else ("agree", "bold green")
    basis = "by the provider's rule" if result.is_providers_verdict else f"with a tolerance of {result.tolerance}"
    terminal.say(f"\nThe outputs {verdict}, {basis}: {name} is off by {error:.2g}.", style)
    if result.outputs_diverge and mends(result.report):
        terminal.say("Those are the backend's own. A session mends them as shown above, unless verify=off.")
    if not (first := result.first):
        terminal.say("No layer departs.")
        return
    one = result.layers[first.index]
    place = f"{one.layer.main.name} ({one.layer.main.op_type}), layer {first.index + 1} of {len(result.layers)}"
    if first.cause is Cause.CLIPPED_QUANTIZATION:
        terminal.say(f"The first layer that loses its values is {place}.", "bold")
    else:
        terminal.say(f"The first layer that departs is {place}.", "bold")
        terminal.say(f"Its own error is {one.own:.2g}, and it inherited {one.inherited:.2g}.")
    terminal.say(_explanation(result, first))
    if first.cause is Cause.CLIPPED_QUANTIZATION:
        terminal.say("The inputs were noise, so try real ones with --input." if is_noise else CLIPPING_REMEDY)
    elif not result.outputs_diverge:
        terminal.say("It does the outputs no harm on these inputs; it may happen only when each layer is an output.")
    if remedy := result.remedy:
        outcome = "the outputs agree" if remedy.mends else "the outputs still depart"
        terminal.say(f"\nThis provider option keeps it on the CPU. With it {outcome}, off by {remedy.error:.2g}:")
        terminal.say(f"  {terminal.option_text('keep_on_cpu', remedy.keep_on_cpu)}", "bold cyan")


def _show(result: DiffResult, is_noise: bool) -> None:
    terminal.say(f"Ran {placement_text(result.report)}.")
    if layers := result.layers:
        marked = result.first.index if result.first else None
        plot_errors([one.own for one in layers], [one.total for one in layers], result.tolerance, marked)
        worst = sorted(range(len(layers)), key=lambda index: -layers[index].own)[:SHOWN_LAYERS]
        rows = [
            (index + 1, one.layer.main.name, one.layer.main.op_type, f"{one.own:.1e}", f"{one.inherited:.1e}")
            for index, one in enumerate(layers)
            if index in worst and one.own
        ]
        if rows:
            terminal.print_table("The largest own errors", [">Depth", "Layer", "Operator", ">Own", ">Inherited"], rows)
    show_host_parts(result.report)
    _show_verdict(result, is_noise)
    if clipped := [one.layer.main.name for one in layers if one.range.clipped]:
        terminal.say(f"\nQuantisers clip at {count(len(clipped), 'layer')}: {some(clipped, 5)}.")


def run(arguments: argparse.Namespace) -> int:
    config = config_from(arguments, "htp")
    model = load_model(arguments.model)
    feed = load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    result = diff(model, feed, config, arguments.tolerance)
    if arguments.json:
        terminal.print_json(_as_json(result))
    else:
        _show(result, is_noise=not arguments.input)
    clips = arguments.input and any(one.range.clipped for one in result.layers)
    return terminal.ANSWER_IS_NO if result.outputs_diverge or clips else terminal.ALL_IS_WELL
