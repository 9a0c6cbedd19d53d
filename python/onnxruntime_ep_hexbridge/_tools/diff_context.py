"""Comparing a context model with the model that it was made from."""

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.model_files import is_context_model
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import progress
from onnxruntime_ep_hexbridge._results.diff import DiffResult
from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.folders import weights_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._tools import contexts, diagnosis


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
        report = read_report(config)
    errors = diagnosis.output_errors(case, got, expected)
    tolerance = tolerance or diagnosis.default_tolerance(case, report)
    return DiffResult(
        report=report,
        tolerance=tolerance,
        outputs=errors,
        outputs_depart=max(errors.values(), default=0) > tolerance,
        layers=[],
        first=None,
        remedy=None,
        is_providers_verdict=False,
        is_noise=is_noise,
    )
