"""Calling hexbridge-tool, which reads the cache, loads backends without ONNX Runtime, and prints our tables."""

import functools
import json
import subprocess
from typing import Any, Literal

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._library import announce_qualcomm_folder, tool_path


def call_native_tool(*words: str, **flags: object) -> dict[str, Any]:
    """Runs a command of hexbridge-tool, and returns its JSON. `cache_dir=x` becomes --cache-dir=x, unless x is None."""
    announce_qualcomm_folder()
    given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
    try:
        done = subprocess.run([tool_path(), *words, *given, "--json"], capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise RunError(f"{tool_path()} does not start: {error.strerror}. Install the package again.") from None
    if not done.stdout:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("hexbridge-tool: ")
        raise (UsageError if done.returncode == 2 else RunError)(cause or f"{tool_path()} ended with {done.returncode}")
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer


@functools.cache
def read_chips(text: str) -> tuple[int, str]:
    """How many chips a value of soc_model names, and a sentence on how it was read if it is ambiguous."""
    answer = call_native_tool("chips", soc=text)
    return len(answer["chips"]), answer["note"]


@functools.cache
def _tables() -> dict[str, Any]:
    return call_native_tool("tables")


def option_kinds() -> dict[str, Literal["setting", "path", "text"]]:
    """The provider's options and session keys. A setting is a flag, a number or a choice, which the provider checks."""
    return dict(_tables()["options"])


@functools.cache
def fixed_inputs(operator: str, opset: int) -> frozenset[int] | None:
    """The places of the inputs that the importer needs as constants; None if it has no importer for the operator.

    `operator` is "Reshape", or "com.microsoft.Attention".
    """
    rows = [row for row in _tables()["operators"] if row["name"] == operator and row["first_opset"] <= opset]
    return frozenset(max(rows, key=lambda row: row["first_opset"])["fixed_inputs"]) if rows else None
