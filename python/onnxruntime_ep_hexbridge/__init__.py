"""Hexbridge: ONNX Runtime's QNNExecutionProvider, for models as they were exported.

Importing this module changes nothing. Call `register()`, or register `get_library_path()` yourself. `check`, `diff`,
`profile`, `bench`, `quantize` and `compile` are the commands of those names, as functions.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from onnxruntime_ep_hexbridge._errors import Crashed, HexbridgeError, RunError, UnusableRuntime, UsageError
from onnxruntime_ep_hexbridge._library import EP_NAME, get_ep_name, get_ep_names, get_library_path
from onnxruntime_ep_hexbridge._watch import report

__version__ = "0.1.0"
__all__ = [
    "EP_NAME",
    "BenchResult",
    "CheckResult",
    "CompileResult",
    "Crashed",
    "DiffResult",
    "HexbridgeError",
    "ProfileResult",
    "QuantizeResult",
    "RunError",
    "UnusableRuntime",
    "UsageError",
    "__version__",
    "bench",
    "check",
    "compile",
    "diff",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "profile",
    "quantize",
    "register",
    "report",
]

# The tools need NumPy and ONNX, which an application that only registers the provider should not wait for. So the
# names of `_api.exports` are imported when they are first used. So is `register`, which takes longer to import than a
# small model takes to open.
if TYPE_CHECKING:
    from onnxruntime_ep_hexbridge._api.exports import *  # noqa: F403
    from onnxruntime_ep_hexbridge._register import register
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if name == "register":
            from onnxruntime_ep_hexbridge._register import register

            return register
        if getattr(sys, "frozen", False):
            raise UsageError(f"{name} needs a Python interpreter, which a frozen application is not")
        return getattr(importlib.import_module(f"{__name__}._api.exports"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
