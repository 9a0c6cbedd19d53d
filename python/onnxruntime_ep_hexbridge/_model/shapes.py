"""The shapes of a model's inputs, from its declarations, from the user's --shape, and from the arrays at hand."""

import math
from collections.abc import Sequence

import onnx

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.models import Model
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.sessions import Feed
from onnxruntime_ep_hexbridge._text import misspelt, shape_text

Shapes = dict[str, tuple[int, ...]]


class CannotGenerateInput(UsageError):
    """An input cannot be made up: its size is not given, or it is not numeric."""


def declared_dims(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """For each axis its size, its name, or "" if it has neither. None if even the rank is undeclared."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param for dim in dims]


def parse_shapes(items: Sequence[str]) -> Shapes:
    """Parses values of --shape, such as `x=1x3x8x8`, `x=1,3,8,8`, `x:[1, 3, 8, 8]` and `batch=1,length=128`."""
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
    """The size of a dimension, or None if `named` lacks it. Exporters write some as a sum or a product of others."""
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
            why = "a dimension takes one size" if name in names else misspelt(name, [*declared, *names])
            raise UsageError(
                f"--shape cannot give {name}={shape_text(shape)}: {why}. The model's inputs are "
                f"{', '.join(declared) or 'none'}, and its named dimensions are {', '.join(names) or 'none'}."
            )
    asked = dict(named)
    for name, shape in shapes.items():
        dims = declared[name]
        if dims is None:
            continue
        if len(dims) != len(shape) or any(isinstance(d, int) and d != s for d, s in zip(dims, shape, strict=True)):
            raise UsageError(f"the input {name} takes {shape_text(dims)}, not {shape_text(shape)}")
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
    """The shape of an input that no file or flag gives. If it takes a named batch as 1, it adds that to `named`."""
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
            raise CannotGenerateInput(
                f"the input {name} is dynamic, {shape_text(dims)}. Give --input, or a size: --shape {example}"
            )
        sizes.append(size)
    return tuple(sizes)


def shapes_option(model: Model, shapes: Shapes) -> str:
    """The value of the provider option `shapes` for these. Inputs whose shape the model fixes are left out."""
    declared = {value.name: declared_dims(value) for value in model.proto.graph.input}
    needed = {name: shape for name, shape in shapes.items() if shape and declared.get(name) != list(shape)}
    return ",".join(f"{name}={shape_text(shape)}" for name, shape in needed.items())
