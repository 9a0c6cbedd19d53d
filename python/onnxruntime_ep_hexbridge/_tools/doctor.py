"""Examining the machine, the Python packages and every backend.

It imports neither NumPy, ONNX nor ONNX Runtime in this process, so that it can report on a broken one.
"""

import importlib.metadata
import platform
import sysconfig
from dataclasses import dataclass
from typing import Any

from onnxruntime_ep_hexbridge import register
from onnxruntime_ep_hexbridge._errors import HexbridgeError, RunError, UnusableRuntime
from onnxruntime_ep_hexbridge._notices import ignore, progress
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.native import call_native_tool
from onnxruntime_ep_hexbridge._text import time_text

TIMEOUT_S = 120
# JSON with a name, a status, a list of findings, and the facts that were found. The native tool makes most of them.
Section = dict[str, Any]


@dataclass
class DoctorReport:
    hexbridge: str  # the version of the native tool
    machine: Section
    backends: list[Section]
    ok: bool  # whether nothing needs mending
    python: Section

    @property
    def sections(self) -> list[Section]:
        return [self.machine, self.python, *self.backends]


def _add(section: Section, level: str, text: str) -> None:
    section["findings"].append({"level": level, "text": text})
    if level == "problem":
        section["status"] = level


def try_registering() -> str:
    """Runs in the child, since a broken ONNX Runtime may crash when it is imported. Returns the finding's text."""
    try:
        register()
        import onnxruntime
    except UnusableRuntime:
        raise
    except Exception as error:  # a broken installation fails in any way
        raise RunError(f"ONNX Runtime cannot take the provider: {error}") from None
    return f"ONNX Runtime {onnxruntime.__version__} takes the provider."


def _examine_python(child: Child, timeout: float) -> Section:
    section: Section = {"name": "python", "status": "ok", "findings": [], "packages": {}}
    _add(section, "ok", f"Python {platform.python_version()} for {sysconfig.get_platform()}, on {platform.platform()}.")
    runtimes = []
    for package in importlib.metadata.distributions():
        name = package.name or ""
        if not name.lower().startswith(("onnx", "ort", "numpy")) or name in section["packages"]:
            continue
        section["packages"][name] = package.version
        if "onnxruntime/__init__.py" in (package.read_text("RECORD") or "").replace(",", "\n").splitlines():
            runtimes.append(name)
    _add(section, "ok", ", ".join(f"{name} {version}" for name, version in sorted(section["packages"].items())) + ".")
    if len(runtimes) > 1:
        _add(
            section,
            "problem",
            f"{' and '.join(sorted(runtimes))} are installed over each other, in one folder named onnxruntime. "
            f"Mend it: pip uninstall {' '.join(sorted(runtimes))}, and then pip install the one that you want.",
        )
    try:
        _add(section, "ok", child.call(try_registering, timeout=timeout))
        section["registers"] = True
    except HexbridgeError as error:
        _add(section, "problem", str(error))
    return section


def try_model(options: dict[str, str], is_quantized: bool) -> dict[str, Any]:
    """Runs a tiny model, in the child."""
    # Imported in the child alone, so that the doctor still reports when NumPy or ONNX is broken.
    from onnxruntime_ep_hexbridge._tools.tiny_model import run_tiny_model

    return run_tiny_model(options, is_quantized)


def _run_models(child: Child, backend: Section, soc: str | None, timeout: float) -> None:
    options = {"backend_path": backend["library"]}
    if "chip" in backend:
        options |= {"soc_model": soc} if soc else {}
        options |= {} if backend["emulator"] else {"htp_performance_mode": "burst"}
    backend["models"] = {}
    kinds = ["float"] * backend.get("has_floats", True) + ["quantised"] * (backend["name"] != "adreno")
    for kind in kinds:
        try:
            result = backend["models"][kind] = child.call(try_model, options, kind == "quantised", timeout=timeout)
        except HexbridgeError as error:
            _add(backend, "problem", f"A tiny {kind} model failed in ONNX Runtime: {error}")
            continue
        verdict = "gave the right answer" if result["is_right"] else f"is off by {result['error']:.2g}"
        took = time_text(result["run_s"]) + (" (emulated)" if backend.get("emulator") else "")
        level = "ok" if result["is_right"] else "problem"
        _add(backend, level, f"A tiny {kind} model, whole on it in ONNX Runtime, {verdict} in {took}.")


def examine(backend: str | None, path: str | None, soc: str | None, timeout: int = TIMEOUT_S) -> DoctorReport:
    """Looks at one type of `backend`, at the library at `path`, or at all. `timeout` is in seconds, for each trial."""
    with progress("Examining the machine") as update, Child(ignore) as child:
        native = call_native_tool("doctor", backend=backend, backend_path=path, soc=soc, timeout=timeout)
        python = _examine_python(child, timeout)
        for section in native["backends"]:
            if section["status"] == "ok" and python.get("registers"):
                update(f"Running tiny models on {section['library']}")
                _run_models(child, section, soc, timeout)
    is_ok = all(section["status"] != "problem" for section in (native["machine"], python, *native["backends"]))
    return DoctorReport(native["hexbridge"], native["machine"], native["backends"], is_ok, python)
