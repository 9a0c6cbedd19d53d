"""Searching for the layout and compiler settings that make a model fastest on the NPU. The provider does the search."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._model.shapes import declared_dims, resolve_shapes
from onnxruntime_ep_hexbridge._notices import note, progress
from onnxruntime_ep_hexbridge._results.prediction import Prediction
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report, why_no_estimate
from onnxruntime_ep_hexbridge._text import shape_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.prediction import npu_stages, predict, usage_of

DEFAULT_SECONDS = 120


@dataclass
class Candidate:
    description: str
    cost: float | None  # in the graph's measure; None if it was refused
    seconds: float  # that trying it took
    refusal: str | None
    prediction: Prediction | None  # if its cost is in estimated cycles


@dataclass
class TunedGraph:
    name: str
    shapes: dict[str, list[int]]
    target: dict[str, Any]  # as in the report
    chosen: str  # the description of the candidate that was kept
    measure: Literal["microseconds", "estimated_cycles"]
    proxy_soc: int | None  # the chip whose estimates were used, if the target gives none
    is_complete: bool  # whether every candidate was tried
    from_cache: bool
    candidates: list[Candidate]

    @property
    def gain(self) -> float | None:
        """The cost of the default settings over that of the chosen ones."""
        costs = {candidate.description: candidate.cost for candidate in self.candidates}
        usual, chosen = costs.get("default"), costs.get(self.chosen)
        return usual / chosen if usual and chosen else None

    def prediction(self, description: str) -> Prediction | None:
        return next((one.prediction for one in self.candidates if one.description == description), None)


@dataclass
class TuneResult:
    graphs: list[TunedGraph]


def _candidate(trial: dict[str, Any], graph: dict[str, Any]) -> Candidate:
    """All candidates are taken to have the calls, ports and precisions of the graph that was kept."""
    prediction = None
    if trial["cost"] and graph["tuning"]["measure"] == "estimated_cycles":
        own = {
            "cycles": round(trial["cost"]),
            "spread": trial["spread"],
            "unpriced_operators": trial["unpriced_operators"],
        }
        prediction = predict(replace(usage_of(npu_stages([graph])), **own), graph["target"])
    return Candidate(trial["candidate"], trial["cost"], trial["seconds"], trial["refusal"], prediction)


def _tuned_graph(graph: dict[str, Any]) -> TunedGraph:
    tuning = graph["tuning"]
    return TunedGraph(
        name=graph["name"],
        shapes=graph["shapes"],
        target=graph["target"],
        chosen=tuning["chosen"],
        measure=tuning["measure"],
        proxy_soc=tuning["stand_in_soc"],
        is_complete=tuning["complete"],
        from_cache=tuning["from_cache"],
        candidates=[_candidate(trial, graph) for trial in tuning["trials"]],
    )


def _with_time_limit(config: SessionConfig, seconds: float | None) -> SessionConfig:
    if "tune_s" not in config.options:
        return config.adding({"tune_s": seconds or DEFAULT_SECONDS})
    if seconds:
        raise UsageError("--seconds and the option tune_s say the same. Give one of them.")
    return config


def _with_shapes(config: SessionConfig, model: Model, items: Sequence[str]) -> SessionConfig:
    """Only a graph whose shapes are known when the session is created is tuned, so each dynamic input gets one."""
    if config.options.keys() & {"shapes", "shape_buckets"} and not items:
        return config
    shapes = resolve_shapes(model, items)
    dynamic = [value.name for value in model.inputs if declared_dims(value) != list(shapes[value.name])]
    named = ",".join(f"{name}={shape_text(shapes[name])}" for name in dynamic)
    sets = filter(None, [config.options.get("shapes"), named])
    return config.adding({"shapes": ";".join(sets)}) if named else config


def tune(
    model: Model,
    config: SessionConfig,
    output: Output | None = None,
    *,
    shapes: Sequence[str] = (),
    seconds: float | None = None,
) -> TuneResult:
    """Keeps the choice in the cache, and in a context model at `output`. `shapes` are items as --shape takes them."""
    if config.options.get("backend_type", "htp").strip().lower() not in ("htp", "npu"):
        raise UsageError("only the NPU is tuned, so --backend must be htp")
    config = _with_shapes(_with_time_limit(config, seconds), model, shapes)
    saving = output.staged() if output else contextlib.nullcontext()
    with saving as file, scratch_folder() as folder, progress("Tuning") as update:
        config = config.with_report(folder)
        if file:
            context = {"ep.context_enable": 1, "ep.context_embed_mode": 1, "ep.context_file_path": file}
            config = config.adding_reserved(context)
        # The provider logs its progress as warnings, and ONNX Runtime's log carries nothing but their text.
        with Child(lambda text: (update if text.startswith("Tuning ") else note)(text)) as child:
            child.call(sessions.create_only, model.path, config)
        report = read_report(config)
        graphs = [_tuned_graph(graph) for graph in report["graphs"] if graph["tuning"]]
        if not graphs:
            raise RunError("nothing was tuned: the model is compiled already, or none of it runs on the NPU")
        if report["target"]["emulator"] and not any(one.cost for graph in graphs for one in graph.candidates):
            raise RunError(f"nothing was tuned. {why_no_estimate(report)}")
    return TuneResult(graphs)
