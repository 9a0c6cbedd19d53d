"""A model's inputs: from files, or seeded noise of the shapes that the user gives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.input_files import InputItem, match_files
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._model.shapes import CannotGenerateInput, resolve_shapes
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed
from onnxruntime_ep_hexbridge._text import shape_text

MAX_ELEMENTS = 2**32


def _dtype(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    if not value.type.tensor_type.elem_type:
        raise CannotGenerateInput(f"the input {value.name} is not a tensor, and the commands feed only tensors")
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _converted(array: Array, value: onnx.ValueInfoProto) -> Array:
    """The array in the input's type. Floats may be rounded, but an integer input must get exactly the given values."""
    dtype = _dtype(value)
    if array.dtype == dtype or (dtype.kind == "O" and array.dtype.kind == "U"):
        return array
    if array.dtype.kind in "fiub" and dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if dtype.kind == "f" or np.array_equal(converted, array):
            note(f"The input {value.name} is converted from {array.dtype} to {dtype}.")
            return converted
    raise UsageError(f"the input {value.name} takes {dtype}, which cannot hold these {array.dtype} values")


def read_files(model: Model, items: Sequence[InputItem]) -> Feed:
    """The arrays that these values of --input give, by input and in each input's type."""
    known = {value.name: value for value in model.proto.graph.input}
    return {name: _converted(array, known[name]) for name, array in match_files(model, items).items()}


def _table_rows(model: Model, name: str) -> int | None:
    """The number of rows of the smallest table that a Gather indexes with this input; None if there is none."""
    graph = model.proto.graph
    rows = {tensor.name: tensor.dims[0] for tensor in graph.initializer if tensor.dims}
    aliases, found = {name}, []
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in rows:
            rows[node.output[0]] = rows[node.input[0]]
        elif node.op_type in ("Reshape", "Cast", "Identity", "Unsqueeze", "Squeeze") and node.input[0] in aliases:
            aliases.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in aliases and node.input[0] in rows:
            found += [rows[node.input[0]]] if not any(attribute.i for attribute in node.attribute) else []
    return min(found, default=None)


def _noise(model: Model, value: onnx.ValueInfoProto, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Made-up values that the model is likely to accept, guessed from the input's name, its type and its use."""
    dtype, name = _dtype(value), value.name.lower()
    if math.prod(shape) >= MAX_ELEMENTS:
        raise UsageError(f"the input {value.name} would be {shape_text(shape)}, above the limit of 2^32 elements")
    if dtype.kind not in "fiub":
        raise CannotGenerateInput(
            f"the input {value.name} is not numeric, so it needs a file: --input {value.name}=FILE.npy"
        )
    if "mask" in name:
        return np.ones(shape, dtype)
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape, np.float32), dtype)
    if "position" in name and shape:
        return np.broadcast_to(np.arange(shape[-1]), shape).astype(dtype, order="C")
    is_quantized = dtype.kind in "iu" and dtype.itemsize <= 2
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if is_quantized else (0, 2)
    rows = _table_rows(model, value.name)
    return np.asarray(random.integers(0, rows, shape) if rows else random.integers(low, high, shape)).astype(dtype)


def load_inputs(model: Model, files: Sequence[InputItem] = (), shape_items: Sequence[str] = (), seed: int = 0) -> Feed:
    """An array for every input: from `files` where they give one, else noise from `seed`.

    `files` and `shape_items` are values as --input and --shape take them.
    """
    if not isinstance(seed, int | np.integer):
        raise UsageError(f"the seed cannot be {seed!r}: it must be a whole number")
    feed = read_files(model, files)
    shapes = resolve_shapes(model, shape_items, feed)
    random = np.random.default_rng(abs(seed))
    missing = [value for value in model.inputs if value.name not in feed]
    if feed and missing:
        note(f"No file gives {', '.join(value.name for value in missing)}, so noise does.")
    return feed | {value.name: _noise(model, value, shapes[value.name], random) for value in missing}


def load_samples(model: Model, parts: Sequence[Sequence[InputItem]]) -> list[Feed]:
    """Several sets of inputs. The items of a part stay together, and a part that gives an input again starts a set."""
    groups: list[list[InputItem]] = []
    for part in parts:
        try:
            match_files(model, [*groups[-1], *part])
            groups[-1] += part
        except (IndexError, UsageError):
            groups.append(list(part))
    return [load_inputs(model, group) for group in groups]
