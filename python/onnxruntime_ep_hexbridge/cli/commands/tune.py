"""Search for the layout and compiler settings that make a model fastest on the NPU.

Candidates are timed on a real NPU. Elsewhere they are judged by the compiler's estimate of cycles. The choice is kept
in the cache, where later sessions with the same chip and options find it.

examples:
  hexbridge tune model.onnx
  hexbridge tune model.onnx --soc "X Elite" --seconds 600 -o model_ctx.onnx
  hexbridge tune model.onnx --shape sequence=128
"""

import argparse
import contextlib
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.inputs import declared_dims, resolve_shapes
from onnxruntime_ep_hexbridge._model.models import Model, load_model
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._text import shape_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    config_from,
    real,
)

DEFAULT_SECONDS = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "a compiled model that holds the choice")
    parser.add_argument("--seconds", type=real, help=f"the time to search for (default: {DEFAULT_SECONDS})")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1x128",
        help="the shape of an input, or the size of a named dimension; may be repeated",
    )
    add_session_arguments(parser, default="htp")


def search(model: Path, config: SessionConfig) -> None:
    sessions.open_session(model, config)


def _config(model: Model, arguments: argparse.Namespace) -> SessionConfig:
    config = config_from(arguments, "htp")
    if config.options.get("backend_type", "htp").strip().lower() not in ("htp", "npu"):
        raise UsageError("only the NPU is tuned, so --backend must be htp")
    if arguments.seconds and "tune_s" in config.options:
        raise UsageError("--seconds and the option tune_s say the same. Give one of them.")
    if "tune_s" not in config.options:
        config = config.adding({"tune_s": arguments.seconds or DEFAULT_SECONDS})
    if config.options.keys() & {"shapes", "shape_buckets"} and not arguments.shape:
        return config
    shapes = resolve_shapes(model, arguments.shape)
    dynamic = [value.name for value in model.inputs if declared_dims(value) != list(shapes[value.name])]
    named = ",".join(f"{name}={shape_text(shapes[name])}" for name in dynamic)
    sets = filter(None, [config.options.get("shapes"), named])
    return config.adding({"shapes": ";".join(sets)}) if named else config


def _summary(graph: dict[str, Any]) -> dict[str, Any]:
    tuning: dict[str, Any] = graph["tuning"]
    costs = {trial["candidate"]: trial["cost"] for trial in tuning["trials"]}
    usual, chosen = costs.get("default"), costs.get(tuning["chosen"])
    gain = usual / chosen if usual and chosen else None
    return {"name": graph["name"], "shapes": graph["shapes"], "target": graph["target"], "gain": gain, **tuning}


def _show(graph: dict[str, Any]) -> None:
    is_timed = graph["measure"] == "microseconds"

    def row(trial: dict[str, Any]) -> list[str]:
        verdict = "kept" if trial["candidate"] == graph["chosen"] else ""
        cost = f"{trial['cost']:,.0f}" if trial["cost"] else ""
        refusal = f"refused: {trial['refusal']}" if trial["refusal"] else ""
        return [trial["candidate"], cost, time_text(trial["seconds"]), refusal or verdict]

    shapes = ", ".join(f"{name}={shape_text(shape)}" for name, shape in graph["shapes"].items())
    columns = ["Candidate", ">Microseconds" if is_timed else ">Estimated cycles", ">Took", ""]
    terminal.print_table(f"{graph['name']} at {shapes}", columns, map(row, graph["trials"]))
    gain = f", {graph['gain']:.2f} times as fast as the default" if (graph["gain"] or 1) > 1 else ""
    terminal.say(f"\nKept: {graph['chosen']}{gain}{'' if is_timed or not gain else ' by the estimate'}.")
    if not is_timed:
        terminal.say("The figures are the compiler's estimates, not times on a device.")
    if graph["stand_in_soc"]:
        terminal.say(f"It gives none for {graph['target']['chip']}, so SoC {graph['stand_in_soc']} stands in.")
    if graph["from_cache"]:
        terminal.say("This is the cache's record of an earlier search.")
    if not graph["complete"]:
        terminal.say("Candidates are left. A run with more --seconds goes on from here.")


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    config = _config(model, arguments)
    output = Output(arguments.output, arguments.force, [*model.files, *config.files_read], is_context_model=True)
    saving = output.staged() if arguments.output else contextlib.nullcontext()
    with saving as file, scratch_folder() as folder, terminal.progress("Tuning") as show:
        config = config.with_report(folder)
        if file:
            config = config.adding_reserved(
                {"ep.context_enable": 1, "ep.context_embed_mode": 1, "ep.context_file_path": file}
            )
        with Child(lambda text: (show if text.startswith("Tuning ") else terminal.note)(text)) as child:
            child.call(search, model.path, config)
        report = read_report(config)
        graphs = [_summary(graph) for graph in report["graphs"] if graph["tuning"]]
        if not graphs:
            raise RunError("nothing was tuned: the model is compiled already, or none of it runs on the NPU")
    if arguments.json:
        terminal.print_json({"graphs": graphs, "output": arguments.output})
        return terminal.ALL_IS_WELL
    for graph in graphs:
        _show(graph)
    if arguments.output:
        terminal.say(f"\nWrote {arguments.output}.")
    return terminal.ALL_IS_WELL
