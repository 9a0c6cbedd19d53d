"""Carries `hexbridge python` into the Python processes that a program starts, with this folder on their PYTHONPATH.

It may run in any interpreter, which need not have the package. It does nothing more until ONNX Runtime is imported.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every process's start
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PACKAGE = "onnxruntime_ep_hexbridge"
_HERE = os.path.dirname(os.path.abspath(__file__))


def _join(launch: str) -> None:
    try:
        if _PACKAGE not in sys.modules:
            spec = importlib.util.spec_from_file_location(_PACKAGE, os.path.join(os.path.dirname(_HERE), "__init__.py"))
            assert spec and spec.loader
            sys.modules[_PACKAGE] = package = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(package)
        importlib.import_module(f"{_PACKAGE}._launch").join(launch)
    except Exception as error:  # an older Python or ONNX Runtime fails in any way, and the program must go on
        print(f"hexbridge: {sys.executable} runs without the provider: {error}", file=sys.stderr)


class _RuntimeFinder:
    """Finds ONNX Runtime as the other finders do, and has the provider registered once it is imported."""

    def __init__(self, launch: str) -> None:
        self.launch = launch
        self.is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "onnxruntime" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        loader: Any = spec and spec.loader
        if loader:
            execute = loader.exec_module

            def execute_and_join(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _join(self.launch)

            loader.exec_module = execute_and_join
        return spec


def _run_hidden_module() -> None:
    """Imports the sitecustomize that this one hides, if there is one."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    own = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    if os.environ.get("HEXBRIDGE_LAUNCH"):
        sys.meta_path.insert(0, _RuntimeFinder(os.environ["HEXBRIDGE_LAUNCH"]))
    _run_hidden_module()
