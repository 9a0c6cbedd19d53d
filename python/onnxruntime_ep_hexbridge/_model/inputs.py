"""A model's inputs: from files, or seeded noise of the shapes that the user gives."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.input_files import match_files
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed
from onnxruntime_ep_hexbridge._text import shape_text

Shapes = dict[str, tuple[int, ...]]
MAX_ELEMENTS = 2**32


class CannotGenerateInput(UsageError):
    """An input cannot be made up: its size is not given, or it is not numeric."""


def declared_dims(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """A size, a name, or "" for each axis. None if even the rank is open."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param for dim in dims]


def _dtype(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    if not value.type.tensor_type.elem_type:
        raise CannotGenerateInput(f"the input {value.name} is not a tensor, and the commands feed only tensors")
    return onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _converted(array: Array, value: onnx.ValueInfoProto) -> Array:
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


def read_files(model: Model, items: Sequence[str]) -> Feed:
    known = {value.name: value for value in model.proto.graph.input}
    return {name: _converted(array, known[name]) for name, array in match_files(model, items).items()}


def parse_shapes(items: Sequence[str]) -> Shapes:
    """Takes `x=1x3x8x8`, `x=1,3,8,8`, `x:[1, 3, 8, 8]` and `batch=1,length=128`."""
    sizes: dict[str, list[str]] = {}
    for item in items:
        name = None
        for part in item.split(","):
            mark = max(part.rfind("="), part.rfind(":"))
            if mark >= 0:
                name = part[:mark].strip()
                if name in sizes:
                    raise UsageError(f"--shape gives {name} twice")
            if name is None:
                raise UsageError(f"--shape cannot be {item!r}: it takes INPUT=1x128 or DIMENSION=128")
            sizes.setdefault(name, []).extend(size.strip(" []()") for size in part[mark + 1 :].lower().split("x"))
    for name, texts in sizes.items():
        if not all(text.isdecimal() for text in texts):
            raise UsageError(f"--shape cannot give {name} the sizes {'x'.join(texts)!r}: it takes {name}=1x128")
    return {name: tuple(map(int, texts)) for name, texts in sizes.items()}


def _size_of(dim: int | str, named: dict[str, int]) -> int | None:
    """Exporters name some dimensions by a sum or a product of others."""
    if isinstance(dim, int) or dim.isdecimal():
        return int(dim)
    if dim in named or not any(sign in dim for sign in "+*"):
        return named.get(dim)
    sign = "+" if "+" in dim else "*"
    terms = [_size_of(term.strip(), named) for term in dim.split(sign)]
    sizes = [size for size in terms if size is not None]
    return None if sizes != terms else sum(sizes) if sign == "+" else math.prod(sizes)


def resolve_shapes(model: Model, items: Sequence[str], feed: Feed | None = None) -> Shapes:
    """The shape of every input, from --shape and from the arrays at hand. A batch that is left open becomes 1."""
    declared = {value.name: declared_dims(value) for value in model.inputs}
    names = sorted({dim for dims in declared.values() for dim in dims or [] if isinstance(dim, str) and dim})
    shapes: Shapes = {name: array.shape for name, array in (feed or {}).items() if name in declared}
    named: dict[str, int] = {}
    for name, shape in parse_shapes(items).items():
        if name in declared:
            if shapes.setdefault(name, shape) != shape:
                raise UsageError(
                    f"--shape gives {name} {shape_text(shape)}, but its file has {shape_text(shapes[name])}"
                )
        elif name in names and len(shape) == 1:
            named[name] = shape[0]
        else:
            raise UsageError(
                f"--shape cannot give {name}={shape_text(shape)}. The model's inputs are "
                f"{', '.join(declared) or 'none'}, and its named dimensions are {', '.join(names) or 'none'}."
            )
    asked = dict(named)
    for name, shape in shapes.items():
        dims = declared[name]
        if dims is None:
            continue
        if len(dims) != len(shape) or any(isinstance(d, int) and d != s for d, s in zip(dims, shape, strict=True)):
            raise UsageError(f"the input {name} takes {shape_text([d or '?' for d in dims])}, not {shape_text(shape)}")
        for dim, size in zip(dims, shape, strict=True):
            if isinstance(dim, str) and dim:
                if _size_of(dim, asked) not in (None, size):
                    raise UsageError(
                        f"--shape makes {dim} {_size_of(dim, asked)}, but the input {name} is {shape_text(shape)}"
                    )
                named.setdefault(dim, size)
    for name, dims in declared.items():
        if name not in shapes:
            shapes[name] = _complete(name, dims, named)
    return shapes


def _complete(name: str, dims: list[int | str] | None, named: dict[str, int]) -> tuple[int, ...]:
    if dims is None:
        raise CannotGenerateInput(f"the input {name} has no declared shape. Give one: --shape {name}=1x128")
    sizes = []
    for axis, dim in enumerate(dims):
        size = _size_of(dim, named)
        if size is None and axis == 0 and len(dims) > 1:
            note(f"{dim or f'The first axis of {name}'} is taken as 1; --shape gives another size.")
            size = 1
            named.update({str(dim): 1} if dim else {})
        if size is None:
            example = f"{dim}=128" if dim else f"{name}={shape_text([d if isinstance(d, int) else 1 for d in dims])}"
            shape = shape_text([d or "?" for d in dims])
            raise CannotGenerateInput(
                f"the input {name} is dynamic ({shape}). Give --input, or a size: --shape {example}"
            )
        sizes.append(size)
    return tuple(sizes)


def shapes_option(model: Model, shapes: Shapes) -> str:
    """As the provider option `shapes` takes them. Inputs whose shape the model fixes are left out."""
    declared = {value.name: declared_dims(value) for value in model.proto.graph.input}
    needed = {name: shape for name, shape in shapes.items() if shape and declared.get(name) != list(shape)}
    return ",".join(f"{name}={shape_text(shape)}" for name, shape in needed.items())


def _table_rows(model: Model, name: str) -> int | None:
    """The rows of the smallest table that this input indexes."""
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


def load_inputs(model: Model, files: Sequence[str] = (), shape_items: Sequence[str] = (), seed: int = 0) -> Feed:
    """An array for every input: from `files` where they give one, else noise. The items are --input's and --shape's."""
    feed = read_files(model, files)
    shapes = resolve_shapes(model, shape_items, feed)
    random = np.random.default_rng(abs(seed))
    missing = [value for value in model.inputs if value.name not in feed]
    if feed and missing:
        note(f"No file gives {', '.join(value.name for value in missing)}, so noise does.")
    return feed | {value.name: _noise(model, value, shapes[value.name], random) for value in missing}
