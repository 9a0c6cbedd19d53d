"""The library's `quantize`."""

import math
import numbers
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from onnxruntime_ep_hexbridge._api.arguments import ModelSource, Progress, working_on
from onnxruntime_ep_hexbridge._choices import Chips, Options, PathLike
from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._quantize.output import QuantizedOutput
from onnxruntime_ep_hexbridge._quantize.samples import SampleSource
from onnxruntime_ep_hexbridge._quantize.search import PRECISIONS, quantize_model
from onnxruntime_ep_hexbridge._quantize.weights_only import WEIGHT_BITS, quantize_weights
from onnxruntime_ep_hexbridge._results.quantize import QuantizeResult
from onnxruntime_ep_hexbridge._runner.config import session_config

DEFAULT_MIN_DB = 25


def _choice(what: str, given: object, choices: Collection[str]) -> str:
    if (word := str(given).strip().lower()) not in choices:
        raise UsageError(f"{what} cannot be {given!r}: it is one of {', '.join(choices)}")
    return word


def _precisions(given: str | Sequence[str] | None) -> list[str]:
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    asked = {_choice("the precision", word, PRECISIONS) for item in listed for word in str(item).split(",")}
    if asked == {"float"}:
        raise UsageError("the precision cannot be float alone, which would leave nothing to try")
    return [precision for precision in PRECISIONS if precision in asked or not asked]


def _default_path(model: Model, suffix: str) -> Path:
    """Beside a local model, and in the working folder for one from the hub."""
    if model.is_in_memory:
        raise UsageError("a model in memory has no folder, so name the result: output='small.onnx'")
    folder = model.origin.parent if Path(model.name).expanduser().exists() else Path()
    return folder / f"{model.origin.stem}_{suffix}.onnx"


def quantize(
    model: ModelSource,
    output: PathLike | None = None,
    *,
    samples: SampleSource | None = None,
    min_db: float | None = None,
    precision: str | Sequence[str] | None = None,
    weights_only: str | None = None,
    force: bool = False,
    soc: Chips | None = None,
    backend_path: PathLike | None = None,
    options: Options | None = None,
    progress: Progress = True,
) -> QuantizeResult:
    """Writes the cheapest quantised model that stays `min_db` (25) from the float one, by default at MODEL_qdq.onnx.

    `samples` is a folder, or any iterable of feeds, which is read once. If float wins, or nothing passes, no file is
    written and the result's `path` is None. `weights_only`, "int4" or "int8", needs no samples.
    """
    limit: object = min_db
    if limit is not None and not (isinstance(limit, numbers.Real) and 0 <= float(limit) < math.inf):
        raise UsageError(f"min_db cannot be {min_db!r}: it must be a number from 0 up, such as {DEFAULT_MIN_DB}")
    if output is not None and not isinstance(output, str | os.PathLike):
        raise UsageError(f"output must be a path, and not a {type(output).__name__}. Samples go in samples=.")
    precisions = _precisions(precision)
    kind = None if weights_only is None else _choice("--weights-only", weights_only, WEIGHT_BITS)
    if kind and (precision or backend_path or options):
        raise UsageError("--weights-only prices nothing, so leave out --precision, --backend-path and --option")
    if kind and samples is None and min_db is not None:
        raise UsageError("--min-db needs --samples to judge on")
    with working_on(model, progress) as loaded:
        config = session_config(None, backend_path, soc, options).defaulting_to("htp")
        path = Path(output).expanduser() if output else _default_path(loaded, kind or "qdq")
        target = QuantizedOutput(path, force, [*loaded.files, *config.files_read])
        if kind:
            return quantize_weights(loaded, kind, samples, None if min_db is None else float(min_db), config, target)
        if samples is None:
            raise UsageError(
                "give --samples, a folder of real inputs. For a language model, --weights-only needs none."
            )
        return quantize_model(
            loaded, samples, float(DEFAULT_MIN_DB if min_db is None else min_db), precisions, config, target
        )
