"""Search for the layout and compiler settings that make a model fastest on the NPU.

Candidates are timed on a real NPU. Elsewhere they are judged by the compiler's estimate of cycles, which predicts a
time. The choice is kept in the cache, where later sessions with the same chip and options find it.

examples:
  hexbridge tune model.onnx
  hexbridge tune model.onnx --soc "X Elite" --seconds 600 -o model_ctx.onnx
  hexbridge tune model.onnx --shape sequence=128
"""

import argparse
import dataclasses
from typing import Any

from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._text import shapes_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.tune import DEFAULT_SECONDS, Candidate, TunedGraph, tune
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import (
    add_model_argument,
    add_output_arguments,
    add_session_arguments,
    add_shape_argument,
    config_from,
    real,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    add_output_arguments(parser, "a compiled model that holds the choice")
    parser.add_argument("--seconds", type=real, help=f"the time to search for (default: {DEFAULT_SECONDS})")
    add_shape_argument(parser)
    add_session_arguments(parser, default="htp")


def _as_json(graph: TunedGraph) -> dict[str, Any]:
    return {
        "name": graph.name,
        "shapes": graph.shapes,
        "target": graph.target,
        "gain": graph.gain,
        "chosen": graph.chosen,
        "measure": graph.measure,
        "stand_in_soc": graph.proxy_soc,
        "complete": graph.is_complete,
        "from_cache": graph.from_cache,
        "trials": [
            {
                "candidate": one.description,
                "cost": one.cost,
                "seconds": one.seconds,
                "refusal": one.refusal,
                "prediction": one.prediction and dataclasses.asdict(one.prediction),
            }
            for one in graph.candidates
        ],
    }


def _show_time(graph: TunedGraph) -> None:
    kept, usual = graph.prediction(graph.chosen), graph.prediction("default")
    if kept and kept.why_none:
        terminal.say(f"No time is predicted, since {kept.why_none}.")
    elif kept:
        against = f", and the default {usual.text}" if usual and usual.text and usual is not kept else ""
        terminal.say(f"On the NPU it takes {kept.text}{against}: {kept.basis}.")


def _show(graph: TunedGraph) -> None:
    is_timed = graph.measure == "microseconds"

    def row(candidate: Candidate) -> list[str]:
        verdict = "kept" if candidate.description == graph.chosen else ""
        cost = f"{candidate.cost:,.0f}" if candidate.cost else ""
        refusal = f"refused: {candidate.refusal}" if candidate.refusal else ""
        return [candidate.description, cost, time_text(candidate.seconds), refusal or verdict]

    shapes = shapes_text(graph.shapes)
    columns = ["Candidate", ">Microseconds" if is_timed else ">Estimated cycles", ">Took", ""]
    terminal.print_table(f"{graph.name} at {shapes}, for {graph.target['chip']}", columns, map(row, graph.candidates))
    better = "as fast as" if is_timed else "fewer cycles than"
    gain = f", {graph.gain:.2f} times {better} the default" if round(graph.gain or 1, 2) > 1 else ""
    terminal.say(f"\nKept: {graph.chosen}{gain}.")
    if not is_timed:
        terminal.say("The cycles are the compiler's estimates.")
    if graph.proxy_soc:
        terminal.say(f"It gives none for {graph.target['chip']}, so SoC {graph.proxy_soc} stands in.")
    _show_time(graph)
    if graph.from_cache:
        terminal.say("This is the cache's record of an earlier search.")
    if not graph.is_complete:
        terminal.say("Candidates are left. A run with more --seconds goes on from here.")


def run(arguments: argparse.Namespace) -> int:
    model, config = load_model(arguments.model), config_from(arguments, "htp")
    sources = [*model.files, *config.files_read]
    output = arguments.output and Output(arguments.output, arguments.force, sources, is_context_model=True)
    result = tune(model, config, output, shapes=arguments.shape, seconds=arguments.seconds)
    if arguments.json:
        terminal.print_json({"graphs": [_as_json(graph) for graph in result.graphs], "output": arguments.output})
        return terminal.ALL_IS_WELL
    for graph in result.graphs:
        _show(graph)
    if arguments.output:
        terminal.say(f"\nWrote {arguments.output}.")
    return terminal.ALL_IS_WELL
