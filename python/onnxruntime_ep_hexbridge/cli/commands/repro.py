"""Cut a model that hangs, crashes, is refused or is wrong down to a small one that can be shared.

The archive holds the small model with noise for its weights and inputs and none of its names, the options, the doctor's
report and a script. All that remains of the original is listed. The exit code is 0 if the archive shows the fault, and
1 if it does not or if there is no fault.

examples:
  hexbridge repro model.onnx --backend htp --input sample.npz
  hexbridge repro model.onnx --soc SM8650 --timeout 5 -o hang.zip
  hexbridge repro model.onnx --fault refused
"""

import argparse
from pathlib import Path

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._text import count, some
from onnxruntime_ep_hexbridge._tools.faults import KINDS
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.repro import ReproResult, repro
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_input_arguments,
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    add_tolerance_argument,
    config_from,
    real,
)

SHOWN_LINES = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "the archive (default: hexbridge-repro.zip)")
    parser.add_argument("--fault", type=str.lower, choices=KINDS, help="the one to pursue (default: the gravest)")
    parser.add_argument(
        "--timeout", type=real, metavar="SECONDS", help="a longer run hangs (default: run_timeout_s, else 60)"
    )
    parser.add_argument(
        "--compile-timeout",
        type=real,
        metavar="SECONDS",
        help="a longer compile hangs (default: compile_timeout_s, else 600)",
    )
    add_tolerance_argument(parser)
    add_input_arguments(parser)
    add_session_arguments(parser, default="htp")


def _limit(flag: float | None, config: SessionConfig, key: str, default: float) -> float:
    """A time limit in seconds: from the flag, else from the provider option `key`, else the default."""
    try:
        return flag or (real(config.options[key]) if key in config.options else default)
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"{key} must end a hang here, but {error}") from None


def _show(result: ReproResult, archive: Path) -> None:
    shared = result.shared
    nodes = count(shared.nodes, "node")
    terminal.say(f"The fault ({shared.fault.kind}) came down to {nodes}, in {result.trials} trials.", "bold")
    terminal.say(f"In your model: {some(result.original_nodes, 10)}. These names are not in the archive.")
    if shared.reproduces:
        terminal.say(f"It still fails with noise. {shared.fault.text}", "green")
    else:
        terminal.say(f"{shared.fault.text} The archive includes no real weight all the same.", "bold yellow")
    terminal.say("\nWhat the archive keeps, to judge before you share it", "bold")
    for line in shared.kept[:SHOWN_LINES]:
        terminal.say(f"  {line}")
    if len(shared.kept) > SHOWN_LINES:
        terminal.say(f"  and {len(shared.kept) - SHOWN_LINES} more lines, in its repro.json")
    terminal.say(f"  options: {', '.join(f'{key}={value}' for key, value in shared.options.items())}")
    terminal.say("  the doctor's report: versions, the chip, and the names of libraries without their folders")
    terminal.say(f"\nWrote {archive}.")


def run(arguments: argparse.Namespace) -> int:
    path = arguments.output or Path("hexbridge-repro.zip")
    model, config = load_model(arguments.model), config_from(arguments, "htp")
    result = repro(
        model,
        load_inputs(model, arguments.input, arguments.shape, arguments.seed),
        config,
        Output(path, arguments.force, [*model.files, *input_paths(arguments.input), *config.files_read]),
        compile_timeout_s=_limit(arguments.compile_timeout, config, "compile_timeout_s", 600),
        run_timeout_s=_limit(arguments.timeout, config, "run_timeout_s", 60),
        kind=arguments.fault,
        tolerance=arguments.tolerance,
        seed=arguments.seed,
    )
    if result and arguments.json:
        private = {"original_nodes": result.original_nodes, "trials": result.trials, "archive": str(path)}
        terminal.print_json(result.shared.as_json() | private)
    elif result:
        _show(result, path)
    elif arguments.json:
        terminal.print_json({"fault": None, "reproduces": False})
    else:
        wanted = f"no fault of the kind {arguments.fault}" if arguments.fault else "no fault"
        terminal.say(f"The model shows {wanted} with these inputs and options, so no archive was written.")
    return terminal.ALL_IS_WELL if result and result.shared.reproduces else terminal.ANSWER_IS_NO
