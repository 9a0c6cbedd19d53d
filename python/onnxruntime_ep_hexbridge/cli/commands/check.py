"""Will this model run on that chip? No device is needed.

It compiles the model, and shows the partitions, each refused node with a remedy, what was rewritten, the compiler's
estimate, memory and risks. The exit code is 0 if the whole model runs on the backend, and 1 if not.

examples:
  hexbridge check model.onnx --soc "X Elite"
  hexbridge check model.onnx --soc SM8650 --shape input_ids=1x128 --json
  hexbridge check model.onnx --input sample.npz      (real inputs make the ranges real)
"""

import argparse
from typing import Any

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._model.shapes import CannotGenerateInput
from onnxruntime_ep_hexbridge._runner.native import read_chips
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools.check import CheckResult, check
from onnxruntime_ep_hexbridge.cli import check_text, terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_session_arguments,
    config_from,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--no-estimate", action="store_true", help="skip the second compile, for the stand-in chip")
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def _inputs(model: Model, arguments: argparse.Namespace) -> Feed | None:
    """The model's inputs, or None if the user gave none and noise cannot be made, as for a dynamic model."""
    try:
        return load_inputs(model, arguments.input, arguments.shape, arguments.seed)
    except CannotGenerateInput as error:
        if arguments.input or arguments.shape:
            raise
        terminal.note(f"Only what needs no inputs is checked, because {error}")
        return None


def _as_json(result: CheckResult) -> dict[str, Any]:
    estimate = result.estimate and {
        "chip": result.estimate.chip,
        "is_stand_in": result.estimate.is_proxy,
        "estimated_cycles": result.estimate.cycles,
        "estimated_us": result.estimate.us,
        "spill_bytes": result.estimate.spill_bytes,
        "unpriced_operators": result.estimate.unpriced_operators,
    }
    error = {} if result.error is None else {"error": result.error}
    cost = {"estimate": estimate, "why_no_estimate": result.why_no_estimate}
    return result.report | error | cost | {"risks": result.risks, "whole": result.is_whole}


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    config = config_from(arguments, "htp")
    if "," in (chips := config.options.get("soc_model", "")) and read_chips(chips)[0] > 1:
        raise UsageError("check takes one chip at a time")
    feed = _inputs(model, arguments)
    result = check(model, feed, config, is_noise=not arguments.input, may_use_proxy=not arguments.no_estimate)
    if arguments.json:
        terminal.print_json(_as_json(result))
    else:
        check_text.show(result)
    return terminal.ALL_IS_WELL if result.is_whole else terminal.ANSWER_IS_NO
