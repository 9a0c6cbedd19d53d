"""Asking the native tool, which alone reads the cache and loads backends without ONNX Runtime."""

import json
import subprocess
from typing import Any

from onnxruntime_ep_hexbridge._library import announce_qualcomm_folder, tool_path
from onnxruntime_ep_hexbridge.cli.terminal import Failure, Mistake


def ask_tool(*words: str, **flags: object) -> dict[str, Any]:
    """A flag that is None is left out."""
    announce_qualcomm_folder()
    given = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
    try:
        done = subprocess.run([tool_path(), *words, *given, "--json"], capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise Failure(f"{tool_path()} does not start: {error.strerror}. Install the package again.") from None
    if not done.stdout:
        cause = done.stderr.decode(errors="replace").strip().removeprefix("hexbridge-tool: ")
        raise (Mistake if done.returncode == 2 else Failure)(cause or f"{tool_path()} ended with {done.returncode}")
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer
