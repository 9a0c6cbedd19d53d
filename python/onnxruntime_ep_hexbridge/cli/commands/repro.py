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
import contextlib
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge import __version__
from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.anonymize import Anonymized, anonymize
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, prepare_for_editing
from onnxruntime_ep_hexbridge._model.input_files import input_paths
from onnxruntime_ep_hexbridge._model.inputs import load_inputs
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers, keep_layers
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.native import option_kinds
from onnxruntime_ep_hexbridge._text import count, json_text, some
from onnxruntime_ep_hexbridge._tools.faults import KINDS, Fault, Trials
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.private_paths import without_folders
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
from onnxruntime_ep_hexbridge.cli.commands import doctor

MAX_TRIALS = 300
NOISE_ATTEMPTS = 4
SHOWN_LINES = 60
MAX_MODEL_BYTES = 2**31 - 1  # of a protobuf
# Options that take free text, but only names of chips and of optimisations.
SHAREABLE_TEXTS = ("soc_model", "htp_arch", "vtcm_mb", "disable_rewrites", "optimization.disable_specified_optimizers")
# How ONNX Runtime's own session keys start.
RUNTIME_KEYS = ("session.", "optimization.", "mlas.", "ep.")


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
    try:
        return flag or (real(config.options[key]) if key in config.options else default)
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"{key} must end a hang here, but {error}") from None


def _shrink(case: ModelWithInputs, fault: Fault, trials: Trials, update: Callable[[str], None]) -> ModelWithInputs:
    """Drops halves, then quarters and so on, until no single layer can go."""
    arrays = array_names(case)
    layers = find_layers(case, arrays)
    size, start = (len(layers) + 1) // 2, 0
    while len(layers) > 1 and trials.count < MAX_TRIALS:
        if start >= len(layers):
            if size == 1:
                break
            size, start = (size + 1) // 2, 0
        rest = layers[:start] + layers[start + size :]
        update(f"Trial {trials.count + 1}: {len(rest)} of the {len(layers)} layers that still fail")
        smaller = keep_layers(case, layers, rest)
        if trials.repeat(smaller, fault):
            case, layers = smaller, find_layers(smaller, arrays)
            if size >= len(layers):
                size, start = (len(layers) + 1) // 2, 0
        else:
            start += size
    # Noise would spoil the constants of shape arithmetic, whose results are kept where they shape a node.
    if layers and len((folded := keep_layers(case, layers, layers)).nodes) < len(case.nodes):
        return folded if trials.repeat(folded, fault) else case
    return case


def _is_shareable(key: str, value: str) -> bool:
    """Whether an option is known to hold no path and no name. One that is misspelt may hold anything."""
    if option_kinds().get(key) == "setting" or key in SHAREABLE_TEXTS:
        return True
    return key not in option_kinds() and key.startswith(RUNTIME_KEYS) and value.isdecimal()


def _folders_of(config: SessionConfig, health: dict[str, Any], scratch: Path) -> list[str | Path]:
    """The folders that the doctor's report or the text of an error may name."""
    machine = health["machine"]
    variables = [value for name, value in machine["variables"].items() if name.endswith(("_DIR", "_PATH"))]
    lists = [*variables, config.options.get("op_packages", "")]
    listed = [part for text in lists for part in (text, *re.split(r"[;,]|:(?!\\)", text)) if re.search(r"[/\\]", part)]
    libraries = [section.get("library", "") for section in health["backends"]] + [
        config.options.get("backend_path", "")
    ]
    return [Path.home(), Path.cwd(), scratch, *machine["searched"], *listed, *(Path(one).parent for one in libraries)]


def _renamed(config: SessionConfig, anonymized: Anonymized) -> SessionConfig:
    types = {node.op_type.lower() for node in anonymized.case.nodes}
    items = [item.strip() for item in config.options.get("keep_on_cpu", "").split(",")]
    items = [anonymized.node_names.get(item, item if item.lower() in types else "") for item in items]
    rest = config.without("keep_on_cpu")
    return rest.adding({"keep_on_cpu": ",".join(filter(None, items))}) if any(items) else rest


def _anonymize_and_confirm(
    case: ModelWithInputs, fault: Fault, trials: Trials, seed: int
) -> tuple[Anonymized, Fault | None]:
    # The last trials use what the archive will, so that it is known to show the fault.
    needed = ("backend_path", "op_packages", "keep_on_cpu")
    private = [key for key, value in trials.config.options.items() if not _is_shareable(key, value)]
    config = trials.config.without(*(key for key in private if key not in needed))
    for attempt in range(NOISE_ATTEMPTS):
        anonymized = anonymize(case, abs(seed) * NOISE_ATTEMPTS + attempt, is_even=attempt % 2 == 1)
        if sum(len(tensor.raw_data) for tensor in anonymized.case.proto.graph.initializer) > MAX_MODEL_BYTES:
            raise RunError("the smallest model that fails has over 2 GB of weights, which is too much to share")
        trials.config = _renamed(config, anonymized)
        # Noise may be an input that no provider takes, such as an index out of range. That error is not the fault.
        with contextlib.suppress(UsageError):
            if fault.needs_a_run or fault.kind == "error":
                anonymized.case.reference()
            if again := trials.repeat(anonymized.case, fault):
                return anonymized, again
    return anonymized, None


def _shared_options(trials: Trials, fault: Fault) -> dict[str, str]:
    """With no folder's name, and with what makes the script end on this fault."""
    given = trials.config.options
    options = {key: value for key, value in given.items() if _is_shareable(key, value) or key == "keep_on_cpu"}
    if library := trials.config.options.get("backend_path"):
        options["backend_path"] = Path(library).name
    if fault.kind == "hang" and fault.detail == "running":
        options["run_timeout_s"] = f"{trials.run_timeout_s:g}"
    elif fault.kind == "hang":
        options["compile_timeout_s"] = f"{trials.compile_timeout_s:g}"
    if "keep_on_cpu" not in options and (fault.kind == "refused" or fault.detail == "compiling"):
        options["session.disable_cpu_ep_fallback"] = "1"
    return options


def _write_archive(file: Path, case: ModelWithInputs, summary: dict[str, Any], health: dict[str, Any]) -> None:
    sessions.save_arrays(case.folder / "inputs.npz", case.feed)
    members = {
        "model.onnx": case.proto.SerializeToString(),
        "inputs.npz": (case.folder / "inputs.npz").read_bytes(),
        "repro.json": json_text(summary),
        "doctor.json": json_text(health),
        "repro.py": (Path(__file__).parents[2] / "_tools" / "repro_script.py").read_bytes(),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _pursue(
    arguments: argparse.Namespace, model: Model, given: SessionConfig, file: Path, folder: Path, child: Child
) -> dict[str, Any] | None:
    case = prepare_for_editing(model, load_inputs(model, arguments.input, arguments.shape, arguments.seed), folder)
    compile_s = _limit(arguments.compile_timeout, given, "compile_timeout_s", 600)
    run_s = _limit(arguments.timeout, given, "run_timeout_s", 60)
    # The limits are kept from outside, where they hold for every backend.
    config = given.for_variants(given.optimize).without("run_timeout_s", "compile_timeout_s")
    trials = Trials(config, child, compile_s, run_s, arguments.tolerance)
    with terminal.progress("Trying the whole model") as update:
        case.reference()
        fault = next((one for one in trials.faults_of(case) if arguments.fault in (None, one.kind)), None)
        if not fault:
            return None
        terminal.note(fault.text)
        small = _shrink(case, fault, trials, update)
        update("Replacing weights and inputs with noise")
        anonymized, again = _anonymize_and_confirm(small, fault, trials, arguments.seed)
    # The original's message may hold its names.
    text = again.text if again else "Noise does not reproduce the fault, which needs the real weights or inputs."
    summary = {
        "hexbridge": __version__,
        "fault": {"kind": fault.kind, "detail": fault.detail, "text": text},
        "reproduces": again is not None,
        "nodes": len(anonymized.case.nodes),
        "options": _shared_options(trials, fault),
        "optimise": config.optimize,
        "tolerance": trials.tolerance or 0.02,
        "kept": anonymized.kept,
    }
    library = config.options.get("backend_path")
    backend = None if library else config.options["backend_type"]
    health = doctor.examine(backend, library, None, int(run_s) + 10)
    folders = _folders_of(config, health, folder)
    summary["fault"] = without_folders(summary["fault"], folders)
    _write_archive(file, anonymized.case, summary, without_folders(health, folders))
    return summary | {"original_nodes": [node.name for node in small.nodes], "trials": trials.count}


def _show(result: dict[str, Any]) -> None:
    nodes = count(result["nodes"], "node")
    terminal.say(f"The fault ({result['fault']['kind']}) came down to {nodes}, in {result['trials']} trials.", "bold")
    terminal.say(f"In your model: {some(result['original_nodes'], 10)}. These names are not in the archive.")
    if result["reproduces"]:
        terminal.say(f"It still fails with noise. {result['fault']['text']}", "green")
    else:
        terminal.say(f"{result['fault']['text']} The archive includes no real weight all the same.", "bold yellow")
    terminal.say("\nWhat the archive keeps, to judge before you share it", "bold")
    for line in result["kept"][:SHOWN_LINES]:
        terminal.say(f"  {line}")
    if len(result["kept"]) > SHOWN_LINES:
        terminal.say(f"  and {len(result['kept']) - SHOWN_LINES} more lines, in its repro.json")
    terminal.say(f"  options: {', '.join(f'{key}={value}' for key, value in result['options'].items())}")
    terminal.say("  the doctor's report: versions, the chip, and the names of libraries without their folders")
    terminal.say(f"\nWrote {result['archive']}.")


def run(arguments: argparse.Namespace) -> int:
    # A cached graph would hide a fault of the compiler, and these variants are of no further use.
    os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
    path = arguments.output or Path("hexbridge-repro.zip")
    model, given = load_model(arguments.model), config_from(arguments, "htp")
    output = Output(path, arguments.force, [*model.files, *input_paths(arguments.input), *given.files_read])
    with output.staged() as file, weights_folder() as folder, Child(lambda _: None) as child:
        result = _pursue(arguments, model, given, file, folder, child)
    if arguments.json:
        terminal.print_json(result | {"archive": str(path)} if result else {"fault": None, "reproduces": False})
    elif result:
        _show(result | {"archive": path})
    else:
        wanted = f"no fault of the kind {arguments.fault}" if arguments.fault else "no fault"
        terminal.say(f"The model shows {wanted} with these inputs and options, so no archive was written.")
    return terminal.ALL_IS_WELL if result and result["reproduces"] else terminal.ANSWER_IS_NO
