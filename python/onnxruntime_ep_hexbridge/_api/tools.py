"""`check`, `diff`, `profile`, `bench` and `compile`. docs/library.md describes the keywords that they share."""

from contextlib import nullcontext
from numbers import Integral, Real
from pathlib import Path

from onnxruntime_ep_hexbridge._api.arguments import (
    Capacities,
    Inputs,
    ModelSource,
    Progress,
    Shapes,
    expect_positive,
    input_items,
    input_samples,
    opened,
    output_for,
    size_items,
    working_on,
)
from onnxruntime_ep_hexbridge._choices import Chips, Options, PathLike
from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.amend import seed_random_operators
from onnxruntime_ep_hexbridge._model.inputs import load_inputs, load_samples
from onnxruntime_ep_hexbridge._model.model_files import is_context_model, usual_backend
from onnxruntime_ep_hexbridge._model.shapes import CannotGenerateInput
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._results.bench import BenchResult
from onnxruntime_ep_hexbridge._results.check import CheckResult
from onnxruntime_ep_hexbridge._results.compile import CompileResult
from onnxruntime_ep_hexbridge._results.diff import DiffResult
from onnxruntime_ep_hexbridge._results.profile import ProfileResult
from onnxruntime_ep_hexbridge._runner.config import session_config
from onnxruntime_ep_hexbridge._tools.bench import bench_model
from onnxruntime_ep_hexbridge._tools.check import check_model
from onnxruntime_ep_hexbridge._tools.compile import compile_model, default_context_path
from onnxruntime_ep_hexbridge._tools.diff import diff_model
from onnxruntime_ep_hexbridge._tools.diff_context import diff_context, original_and_context
from onnxruntime_ep_hexbridge._tools.profile import profile_model


def check(
    model: ModelSource,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    estimate: bool = True,
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
    progress: Progress = True,
) -> CheckResult:
    """Tells, with no device, whether the model will run on a chip, what it will cost, and what may go wrong.

    A model that the backend refuses is a result whose `whole` is false, and no error. `estimate=False` skips the
    second compile, for the stand-in chip.
    """
    with working_on(model, progress) as loaded:
        config = session_config(backend, backend_path, soc, options, optimize, threads)
        config = config.defaulting_to(usual_backend(loaded.proto))
        items, sizes = input_items(inputs), size_items(shapes)
        try:
            # A context model has shapes of its own, and is not judged by any that were only assumed.
            is_asked = items or sizes or not is_context_model(loaded.proto)
            feed = load_inputs(loaded, items, sizes, seed) if is_asked else None
        except CannotGenerateInput as error:
            if items or sizes:
                raise
            note(f"Only what needs no inputs is checked, because {error}")
            feed = None
        return check_model(loaded, feed, config, is_noise=not items, may_use_proxy=estimate)


def diff(
    model: ModelSource,
    original: ModelSource | None = None,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
    progress: Progress = True,
) -> DiffResult:
    """Names the first layer at which a backend departs from ONNX Runtime's CPU provider, and says why.

    A context model has no layers, so its outputs are compared with those of its `original`.
    """
    expect_positive(Real, tolerance=tolerance)
    with working_on(model, progress) as first, nullcontext() if original is None else opened(original) as second:
        source, context = original_and_context(first, second)
        config = session_config(backend, backend_path, soc, options, optimize, threads)
        config = config.defaulting_to(usual_backend((context or source).proto))
        items = input_items(inputs)
        feed = load_inputs(source, items, size_items(shapes), seed)
        seed_random_operators(source, seed)
        if not context:
            return diff_model(source, feed, config, tolerance, is_noise=not items)
        seed_random_operators(context, seed)
        return diff_context(context, source, feed, config, tolerance, is_noise=not items)


def profile(
    model: ModelSource,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    runs: int = 5,
    top: int = 15,
    output: PathLike | bool | None = None,
    force: bool = False,
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
    progress: Progress = True,
) -> ProfileResult:
    """Finds where the time of a run goes, by layer and by operator.

    With `output` it writes an HTML page there, and a Chrome trace beside it. `True` names them after the model.
    """
    expect_positive(Integral, runs=runs, top=top)
    with working_on(model, progress) as loaded:
        config = session_config(backend, backend_path, soc, options, optimize, threads)
        items = input_items(inputs)
        feed = load_inputs(loaded, items, size_items(shapes), seed)
        seed_random_operators(loaded, seed)
        path = Path(f"{loaded.origin.stem}_profile.html") if output is True else output
        page = output_for(path, force, loaded, items, config) if path else None
        return profile_model(loaded, feed, config, runs, top, page)


def bench(
    model: ModelSource,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    runs: int | None = None,
    seconds: float | None = None,
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
    progress: Progress = True,
) -> BenchResult:
    """Times the model beside ONNX Runtime's CPU provider, each for `runs` runs or for `seconds`, by default 3."""
    expect_positive(Integral, runs=runs)
    expect_positive(Real, seconds=seconds)
    if runs and seconds:
        raise UsageError("give runs or seconds, and not both")
    with working_on(model, progress) as loaded:
        config = session_config(backend, backend_path, soc, options, optimize, threads)
        feed = load_inputs(loaded, input_items(inputs), size_items(shapes), seed)
        seed_random_operators(loaded, seed)
        return bench_model(loaded, feed, config, runs, seconds or 3)


def compile(
    model: ModelSource,
    output: PathLike | None = None,
    *,
    inputs: Inputs | None = None,
    shapes: Shapes | None = None,
    buckets: Shapes | None = None,
    capacities: Capacities | None = None,
    embed: bool = False,
    force: bool = False,
    backend: str | None = None,
    backend_path: PathLike | None = None,
    soc: Chips | None = None,
    options: Options | None = None,
    optimize: bool = True,
    threads: int | None = None,
    progress: Progress = True,
) -> CompileResult:
    """Writes a context model at `output`, by default MODEL_ctx.onnx.

    `inputs`, `shapes` and `soc` may be lists: of samples to compare on, of sets of shapes, and of chips.
    `capacities` are the lengths of a language model's cache.
    """
    with working_on(model, progress) as loaded:
        config = session_config(backend, backend_path, soc, options, optimize, threads).defaulting_to("htp")
        path = output or default_context_path(loaded)
        return compile_model(
            loaded,
            config,
            output_for(path, force, loaded, input_items(inputs), config, is_context_model=True),
            shapes=size_items(shapes),
            buckets=size_items(buckets, ",", ";"),
            capacities=size_items(capacities),
            embed=embed,
            samples=load_samples(loaded, input_samples(inputs)),
        )
