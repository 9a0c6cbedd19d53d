"""Examine this machine, the installed packages and every backend, and run tiny models on each.

The exit code is 1 if something needs mending. On a Snapdragon, please send us the file that -o writes: it holds
versions, paths (with your home folder as ~) and results, and nothing else.

examples:
  hexbridge doctor
  hexbridge doctor -o hexbridge-report.json
  hexbridge doctor --backend-path C:/sdk/lib/QnnHtp.dll
"""

import argparse
import contextlib
import importlib.metadata
import platform
import sysconfig
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge import register
from onnxruntime_ep_hexbridge._errors import HexbridgeError, RunError
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.native import call_native_tool
from onnxruntime_ep_hexbridge._text import json_text, time_text
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.private_paths import without_home
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import add_output_arguments, positive

Section = dict[str, Any]
TITLES = {
    "machine": "This machine",
    "python": "Python",
    "cpu": "Our CPU backend",
    "gpu": "Our OpenCL backend",
    "htp": "Qualcomm's NPU backend (HTP)",
    "adreno": "Qualcomm's GPU backend",
    "given": "The given backend",
}
STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}
TIMEOUT_S = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser, "also write the report as JSON, to send to the maintainers")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-b", "--backend", type=str.lower, choices=["cpu", "gpu", "htp", "npu"], help="only this one")
    which.add_argument("--backend-path", metavar="LIBRARY", help="only this library")
    parser.add_argument("--soc", metavar="CHIP", help="the chip to emulate, or whose files to look for")
    parser.add_argument(
        "--timeout", type=positive, default=TIMEOUT_S, metavar="SECONDS", help="for each trial (default: 120)"
    )


def _add(section: Section, level: str, text: str) -> None:
    section["findings"].append({"level": level, "text": text})
    if level == "problem":
        section["status"] = level


def try_registering() -> str:
    try:
        import onnxruntime

        register()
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
            f"Mend it: pip uninstall {' '.join(sorted(runtimes))}, and then pip install onnxruntime",
        )
    try:
        _add(section, "ok", child.call(try_registering, timeout=timeout))
        section["registers"] = True
    except HexbridgeError as error:
        _add(section, "problem", str(error))
    return section


def try_model(options: dict[str, str], is_quantized: bool) -> dict[str, Any]:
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


def examine(backend: str | None, path: str | None, soc: str | None, timeout: int = TIMEOUT_S) -> dict[str, Any]:
    with terminal.progress("Examining the machine") as update, Child(log=lambda _: None) as child:
        report = call_native_tool("doctor", backend=backend, backend_path=path, soc=soc, timeout=timeout)
        report["python"] = _examine_python(child, timeout)
        for section in report["backends"]:
            if section["status"] == "ok" and report["python"].get("registers"):
                update(f"Running tiny models on {section['library']}")
                _run_models(child, section, soc, timeout)
    report["ok"] = all(section["status"] != "problem" for section in _sections(report))
    return report


def _sections(report: dict[str, Any]) -> list[Section]:
    return [report["machine"], report["python"], *report["backends"]]


def run(arguments: argparse.Namespace) -> int:
    output = Output(arguments.output, arguments.force, [Path(arguments.backend_path)] if arguments.backend_path else [])
    with output.staged() if arguments.output else contextlib.nullcontext() as file:
        report = examine(arguments.backend, arguments.backend_path, arguments.soc, arguments.timeout)
        if file:
            file.write_text(json_text(without_home(report)))
    if arguments.json:
        terminal.print_json(report)
    else:
        for section in _sections(report):
            terminal.say(TITLES[section["name"]], "bold")
            for finding in section["findings"]:
                terminal.say_labeled(finding["level"], STYLES[finding["level"]], finding["text"])
        terminal.say("\nAll is well." if report["ok"] else "\nSomething needs mending.", "bold")
        terminal.say(f"Wrote {arguments.output}." if file else "-o FILE writes this as a report to send us.")
    return terminal.ALL_IS_WELL if report["ok"] else terminal.ANSWER_IS_NO
