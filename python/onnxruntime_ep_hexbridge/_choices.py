"""Turning the choices that every entry point takes (a backend, a chip, options) into provider options."""

import os
from collections.abc import Iterable, Mapping, Sequence

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._library import EP_NAME

PathLike = str | os.PathLike[str]
Chips = str | int | Sequence[str | int]
Options = Mapping[str, object] | str | Sequence[str]

BACKENDS = ("cpu", "gpu", "htp", "npu")
BACKEND_KEYS = frozenset({"backend_type", "backend_path"})
CHIP_KEYS = frozenset({"soc_model", "htp_arch"})


def _text_of(value: object) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, list | tuple):
        return ",".join(map(_text_of, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike | bytes) else str(value)


def _pairs(options: Options) -> Iterable[tuple[str, str]]:
    if isinstance(options, Mapping):
        yield from ((str(key), _text_of(value)) for key, value in options.items() if value is not None)
        return
    for item in options if isinstance(options, list | tuple) else [options]:
        key, mark, value = str(item).partition("=")
        if not mark or not key.strip():
            raise UsageError(f"--option cannot be {item!r}: it takes KEY=VALUE")
        yield key, value


def provider_options(
    backend: str | None, backend_path: PathLike | None, soc: Chips | None, options: Options | None
) -> dict[str, str]:
    """The provider options and, with a dot in their names, the session keys. A chip implies the NPU."""
    backend = None if backend is None else str(backend).strip().lower()
    if backend not in (None, *BACKENDS):
        raise UsageError(f"the backend cannot be {backend!r}: it is one of {', '.join(BACKENDS)}")
    named = {"backend_type": backend, "backend_path": backend_path, "soc_model": soc}
    chosen = {key: _text_of(value) for key, value in named.items() if value}
    for typed, value in _pairs(options or {}):
        key = typed.strip().lower().removeprefix(f"ep.{EP_NAME.lower()}.")
        if "." in key:  # ONNX Runtime reads only "1" as true
            value = {"true": "1", "false": "0", "1": "1", "0": "0"}.get(value.strip().lower(), value)
        if key == "keep_on_cpu" and key in chosen:
            chosen[key] += f",{value}"
        elif chosen.setdefault(key, value) != value:
            raise UsageError(f"{key} is given twice, as {chosen[key]!r} and as {value!r}")
    if chosen.keys() & CHIP_KEYS and not chosen.keys() & BACKEND_KEYS:
        chosen["backend_type"] = "htp"
    return chosen
