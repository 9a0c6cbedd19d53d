"""Cutting a failing model down to a small one, and packing it with noise for its data into an archive to share."""

import contextlib
import dataclasses
import re
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge import __version__
from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.amend import seed_random_operators
from onnxruntime_ep_hexbridge._model.anonymize import Anonymized, anonymize
from onnxruntime_ep_hexbridge._model.compare import TOLERANCES
from onnxruntime_ep_hexbridge._model.edit import ModelWithInputs, prepare_for_editing
from onnxruntime_ep_hexbridge._model.layers import array_names, find_layers, keep_layers
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import ShowText, ignore, note, progress
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.native import option_kinds
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import json_text
from onnxruntime_ep_hexbridge._tools.doctor import DoctorReport, examine
from onnxruntime_ep_hexbridge._tools.faults import Fault, Trials
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.private_paths import without_folders

MAX_TRIALS = 300
NOISE_ATTEMPTS = 4
MAX_MODEL_BYTES = 2**31 - 1  # of a protobuf
# Options that take free text, but only names of chips and of optimisations.
SHAREABLE_TEXTS = ("soc_model", "htp_arch", "vtcm_mb", "disable_rewrites", "optimization.disable_specified_optimizers")
# How ONNX Runtime's own session keys start.
RUNTIME_KEYS = ("session.", "optimization.", "mlas.", "ep.")


@dataclass
class Reproducer:
    """What the archive holds. None of it names or quotes the user's model."""

    fault: Fault
    reproduces: bool  # whether the fault remains with noise for the weights and inputs
    nodes: int
    options: dict[str, str]
    optimize: bool
    tolerance: float
    kept: list[str]  # all that remains of the original, in words

    def as_json(self) -> dict[str, Any]:
        """The archive's repro.json, which its script reads."""
        return {
            "hexbridge": __version__,
            "fault": asdict(self.fault),
            "reproduces": self.reproduces,
            "nodes": self.nodes,
            "options": self.options,
            "optimise": self.optimize,
            "tolerance": self.tolerance,
            "kept": self.kept,
        }


@dataclass
class ReproResult:
    shared: Reproducer
    original_nodes: list[str]  # the names, in the user's model, of the nodes that are left
    trials: int


def _shrink(case: ModelWithInputs, fault: Fault, trials: Trials, update: ShowText) -> ModelWithInputs:
    """A smaller model with the same fault. It drops halves of the layers, then quarters and so on, while it can."""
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


def _folders_of(config: SessionConfig, health: DoctorReport, scratch: Path) -> list[str | Path]:
    """The folders that the doctor's report or the text of an error may name."""
    machine = health.machine
    variables = [value for name, value in machine["variables"].items() if name.endswith(("_DIR", "_PATH"))]
    lists = [*variables, config.options.get("op_packages", "")]
    listed = [part for text in lists for part in (text, *re.split(r"[;,]|:(?!\\)", text)) if re.search(r"[/\\]", part)]
    libraries = [section.get("library", "") for section in health.backends] + [config.options.get("backend_path", "")]
    return [Path.home(), Path.cwd(), scratch, *machine["searched"], *listed, *(Path(one).parent for one in libraries)]


def _renamed(config: SessionConfig, anonymized: Anonymized) -> SessionConfig:
    """Translates keep_on_cpu to the anonymous model's names, and drops the items that match nothing in it."""
    types = {node.op_type.lower() for node in anonymized.case.nodes}
    items = [item.strip() for item in config.options.get("keep_on_cpu", "").split(",")]
    items = [anonymized.node_names.get(item, item if item.lower() in types else "") for item in items]
    rest = config.without("keep_on_cpu")
    return rest.adding({"keep_on_cpu": ",".join(filter(None, items))}) if any(items) else rest


def _anonymize_and_confirm(
    case: ModelWithInputs, fault: Fault, trials: Trials, seed: int
) -> tuple[Anonymized, Fault | None]:
    """Tries several draws of noise. Returns the last anonymous model, and its fault if it still shows the same one."""
    # The last trials use what the archive will, so that it is known to show the fault.
    needed = ("backend_path", "op_packages", "keep_on_cpu")
    private = [key for key, value in trials.config.options.items() if not _is_shareable(key, value)]
    config = trials.config.without(*(key for key in private if key not in needed))
    for attempt in range(NOISE_ATTEMPTS):
        anonymized = anonymize(case, abs(seed) * NOISE_ATTEMPTS + attempt, is_uniform=attempt % 2 == 1)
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
    """The options for the archive: none that holds a path or a name, and those that stop its script at the fault."""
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
        "repro.py": Path(__file__).with_name("repro_script.py").read_bytes(),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _pursue(case: ModelWithInputs, trials: Trials, kind: str | None, seed: int, archive: Path) -> ReproResult | None:
    config = trials.config
    with progress("Trying the whole model") as update:
        case.reference()  # a model that the CPU provider cannot run either is the user's mistake, and no fault
        fault = next((one for one in trials.faults_of(case) if kind in (None, one.kind)), None)
        if not fault:
            return None
        note(fault.text)
        small = _shrink(case, fault, trials, update)
        update("Replacing weights and inputs with noise")
        anonymized, again = _anonymize_and_confirm(small, fault, trials, seed)
    library = config.options.get("backend_path")
    backend = None if library else config.options["backend_type"]
    health = examine(backend, library, None, int(trials.run_timeout_s) + 10)
    folders = _folders_of(config, health, case.folder)
    # The text of the original fault may hold the model's names, so only that of the anonymous copy is shared.
    text = again.text if again else "Noise does not reproduce the fault, which needs the real weights or inputs."
    shared = Reproducer(
        fault=dataclasses.replace(fault, text=without_folders(text, folders)),
        reproduces=again is not None,
        nodes=len(anonymized.case.nodes),
        options=_shared_options(trials, fault),
        optimize=config.optimize,
        tolerance=trials.tolerance or TOLERANCES["fp16"],
        kept=anonymized.kept,
    )
    _write_archive(archive, anonymized.case, shared.as_json(), without_folders(asdict(health), folders))
    return ReproResult(shared, [node.name for node in small.nodes], trials.count)


def repro(
    model: Model,
    feed: Feed,
    config: SessionConfig,
    output: Output,
    *,
    compile_timeout_s: float,
    run_timeout_s: float,
    kind: str | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> ReproResult | None:
    """Writes the archive for the gravest fault, or for one of this `kind`. Returns None if there is no such fault."""
    # The provider's own time limits do not hold for every backend, so the child process is timed from outside.
    config = config.for_variants(config.optimize).without("run_timeout_s", "compile_timeout_s")
    seed_random_operators(model, seed)
    # A mend would hide the fault that is sought.
    config = config if "verify" in config.options else config.unchecked()
    with (
        output.staged() as archive,
        weights_folder() as folder,
        Child(ignore, uses_cache=False) as child,  # a cached graph would hide a fault of the compiler
    ):
        trials = Trials(config, child, compile_timeout_s, run_timeout_s, tolerance)
        return _pursue(prepare_for_editing(model, feed, folder), trials, kind, seed, archive)
