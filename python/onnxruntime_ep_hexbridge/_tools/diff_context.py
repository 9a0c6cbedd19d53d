"""Comparing a context model with the model that it was made from."""

import math

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import ignore, progress
from onnxruntime_ep_hexbridge._results.diff import DiffResult
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools import contexts, diagnosis

# How many times the original's error on the same backend a context model may have. Other shapes round otherwise.
LEEWAY = 1.5


def original_and_context(first: Model, second: Model | None) -> tuple[Model, Model | None]:
    """Sorts out the one or two models that `diff` was given, in either order."""
    if second is None:
        if is_context_model(first.proto):
            raise UsageError(
                f"{first.name} is a context model, whose layers are compiled away. Give the original model too: "
                f"hexbridge diff {first.name} ORIGINAL.onnx"
            )
        return first, None
    if is_context_model(first.proto) == is_context_model(second.proto):
        raise UsageError(f"of {first.name} and {second.name}, one must be a context model and the other its original")
    original, context = (second, first) if is_context_model(first.proto) else (first, second)
    for side, ours, theirs in (
        ("inputs", context.inputs, original.inputs),
        ("outputs", context.proto.graph.output, original.proto.graph.output),
    ):
        if odd := {value.name for value in ours} ^ {value.name for value in theirs}:
            raise UsageError(f"{context.name} was not made from {original.name}: their {side} differ in {min(odd)}")
    return original, context


def diff_context(
    context: Model, original: Model, feed: Feed, config: SessionConfig, tolerance: float | None, *, is_noise: bool
) -> DiffResult:
    """Compares the outputs of the context model, as a user gets them, with the CPU provider's for the original."""
    with weights_folder() as folder, progress(f"Running {original.name} on the CPU provider") as update:
        case = prepare_for_editing(original, feed, folder)
        expected = case.reference()
        update(f"Running {context.name}")
        config = contexts.on_its_own_chip(context, config).with_report(folder)
        with Child() as child:
            got, _ = child.call(sessions.run_once, context.path, config, feed)
        report, errors = read_report(config), diagnosis.output_errors(case, got, expected)
        limit, uncompiled = tolerance or diagnosis.default_tolerance(case, report), None
        departing = [name for name, error in errors.items() if error > limit]
        # fp16 alone takes some models further off than any fixed tolerance, which is no fault of the file.
        if departing and not tolerance and report["target"]["fp16"]:
            update(f"Running {original.name} on the same backend")
            with Child(ignore) as child:
                got, _ = child.call(sessions.run_once, original.path, config.for_variants(config.optimize), feed)
            uncompiled = diagnosis.output_errors(case, got, expected)
            departing = [name for name in departing if not errors[name] <= LEEWAY * uncompiled[name] < math.inf]
    return DiffResult(
        report=report,
        tolerance=limit,
        outputs=errors,
        outputs_depart=bool(departing),
        layers=[],
        first=None,
        remedy=None,
        is_providers_verdict=False,
        is_noise=is_noise,
        uncompiled=uncompiled,
    )
