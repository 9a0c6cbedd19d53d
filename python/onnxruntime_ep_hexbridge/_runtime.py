"""Checking for ONNX Runtime. Several packages provide it under one module name, so this package depends on none."""

import importlib.util

from packaging.version import Version

from onnxruntime_ep_hexbridge._errors import UnusableRuntime

OLDEST_RUNTIME = "1.26"


def expect_runtime() -> None:
    """Raises UnusableRuntime if ONNX Runtime is not installed. It does not import it."""
    spec = importlib.util.find_spec("onnxruntime")
    # Uninstalling one of two packages that share the folder leaves it without its __init__.py, and so with no origin.
    if not (spec and spec.origin):
        raise UnusableRuntime(
            f"Hexbridge needs ONNX Runtime {OLDEST_RUNTIME} or later, which is not installed. Install it with "
            "`pip install onnxruntime`, or one build such as onnxruntime-windowsml or onnxruntime-directml."
        )


def expect_recent_runtime() -> None:
    """Imports ONNX Runtime, and raises UnusableRuntime if it is missing or too old."""
    expect_runtime()
    import onnxruntime

    if Version(onnxruntime.__version__).release < Version(OLDEST_RUNTIME).release:
        raise UnusableRuntime(
            f"Hexbridge needs ONNX Runtime {OLDEST_RUNTIME} or later, and this is {onnxruntime.__version__}. "
            "Upgrade the package that provides it, as in: pip install -U onnxruntime"
        )
