"""The keywords that the library's functions share, in the forms that a Python caller writes them."""

import contextlib
import math
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from onnxruntime_ep_hexbridge._choices import PathLike
from onnxruntime_ep_hexbridge._errors import UsageError, typed_errors
from onnxruntime_ep_hexbridge._model.input_files import InputItem, input_paths
from onnxruntime_ep_hexbridge._model.models import Model, load_model, model_in_memory
from onnxruntime_ep_hexbridge._notices import ShowText, ignore, showing_progress
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runtime import expect_runtime
from onnxruntime_ep_hexbridge._tools.outputs import Output

ModelSource = PathLike | onnx.ModelProto | bytes
Arrays = Mapping[str, ArrayLike | PathLike]
Inputs = Arrays | PathLike | np.ndarray[Any, Any] | Sequence[Arrays | PathLike | np.ndarray[Any, Any]]
Sizes = Mapping[str, int | str | Sequence[int]] | str
Shapes = Sizes | Sequence[Sizes]
Capacities = int | str | Sequence[int | str]
Progress = bool | ShowText


@contextlib.contextmanager
def opened(source: ModelSource) -> Iterator[Model]:
    """The model, whose temporary files last as long as the block does."""
    if isinstance(source, onnx.ModelProto | bytes):
        model = model_in_memory(source)
    elif isinstance(source, str | os.PathLike):
        model = load_model(os.fsdecode(source))
    else:
        raise UsageError(f"the model must be a path or an onnx.ModelProto, not a {type(source).__name__}")
    with model.temporary_files:
        yield model


@contextlib.contextmanager
def working_on(source: ModelSource, progress: Progress) -> Iterator[Model]:
    """The frame of each of the library's functions: it yields the model, routes progress, and types the errors."""
    expect_runtime()
    routed = contextlib.nullcontext() if progress is True else showing_progress(progress or ignore)
    with typed_errors(), routed, opened(source) as model:
        yield model


def _listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _array_item(name: str, value: object) -> InputItem:
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isfile(os.path.expanduser(value))):
        return f"{name}={os.fsdecode(value)}"
    try:
        return {name: np.asarray(value)}
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"the input {name} is not an array: {error}") from None


def input_samples(inputs: Inputs | None) -> list[list[InputItem]]:
    """The items of each mapping in `inputs`, or of each file or array."""
    samples: list[list[InputItem]] = []
    for given in _listed(inputs):
        if isinstance(given, Mapping):
            samples.append([_array_item(str(name), value) for name, value in given.items()])
        elif isinstance(given, str | os.PathLike):
            samples.append([os.fsdecode(given)])
        elif isinstance(given, np.ndarray):
            samples.append([{"": given}])
        else:
            raise UsageError(f"inputs must be arrays by name, or files, and not a {type(given).__name__}")
    return samples


def input_items(inputs: Inputs | None) -> list[InputItem]:
    return [item for sample in input_samples(inputs) for item in sample]


def size_items(sizes: Shapes | Capacities | None, between: str = "x", separator: str = ",") -> list[str]:
    """Items as --shape takes them, or with other marks as --bucket does. Each mapping becomes one."""

    def item(name: str, size: Any) -> str:
        return f"{name}={between.join(map(str, size)) if np.ndim(size) else size}"

    items = [
        separator.join(item(*pair) for pair in given.items()) if isinstance(given, Mapping) else str(given)
        for given in _listed(sizes)
    ]
    return list(filter(None, items))


def expect_positive(kind: type, **values: Any) -> None:
    """Raises UsageError unless each value is None, or a finite number of this kind above 0."""
    for name, value in values.items():
        given: Any = value
        if value is not None and not (isinstance(value, kind) and 0 < given < math.inf):
            wanted = "a whole number" if kind is numbers.Integral else "a number"
            raise UsageError(f"{name} cannot be {value!r}: it must be {wanted} above 0")


def output_for(
    path: PathLike,
    force: bool,
    model: Model,
    items: Sequence[InputItem],
    config: SessionConfig,
    is_context_model: bool = False,
) -> Output:
    """A file to write, which may replace nothing that the call reads."""
    sources = [*model.files, *input_paths(items), *config.files_read]
    return Output(Path(path).expanduser(), force, sources, is_context_model)
