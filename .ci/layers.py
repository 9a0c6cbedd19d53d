"""Fails if a file includes or imports from a folder that its own may not use. See docs/architecture.md."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "onnxruntime_ep_hexbridge"

# What each folder of src/ may include, besides itself. The rule is transitive. A file belongs to the longest name
# that its path starts with, so a header can have a rule of its own.
CPP_USES = {
    "base/": [],
    "options/": ["base/"],
    "ir/": ["base/"],
    "onnx/": ["ir/"],
    "passes/capabilities.h": ["ir/"],
    "passes/simplify/": ["ir/"],
    "passes/quantize/": ["ir/"],
    "passes/legalize/": ["passes/capabilities.h", "passes/simplify/"],
    "passes/htp/": ["passes/legalize/", "passes/quantize/"],
    "passes/htp/optimize/": ["passes/htp/"],
    "passes/htp/workarounds/": ["passes/htp/"],
    "passes/placement/": ["passes/htp/"],
    "passes/": ["passes/placement/", "passes/htp/optimize/", "passes/htp/workarounds/"],
    "qnn/abi/": [],
    "qnn/codec/": ["qnn/abi/", "ir/"],
    "qnn/client/": ["qnn/codec/", "options/"],
    "program/": ["qnn/client/"],
    "device/": ["qnn/client/", "passes/"],
    "partition/": ["device/", "program/", "onnx/"],
    "compile/": ["device/", "program/", "onnx/"],
    "padding/": ["compile/"],
    "runtime/": ["device/", "program/"],
    "verify/": ["compile/", "runtime/"],
    "decoder/": ["partition/", "compile/", "runtime/"],
    "tiers/": ["runtime/"],
    "ep_context/": ["compile/"],
    "report/": ["partition/", "compile/"],
    "session/": ["padding/", "decoder/", "verify/", "tiers/", "ep_context/", "report/"],
    "ort/": ["session/"],
    "tool/": ["report/"],
    "backends/common/": ["qnn/codec/"],
    "backends/cpu/kernels/float/": ["ir/"],
    "backends/cpu/kernels/quantized/": ["backends/cpu/kernels/float/"],
    "backends/cpu/kernels/": ["backends/cpu/kernels/quantized/"],
    "backends/cpu/plan/": ["backends/cpu/kernels/", "backends/common/"],
    "backends/cpu/ops/common/": ["backends/cpu/plan/"],
    "backends/cpu/ops/float/": ["backends/cpu/ops/common/"],
    "backends/cpu/ops/quantized/": ["backends/cpu/ops/common/"],
    "backends/cpu/": ["backends/cpu/ops/float/", "backends/cpu/ops/quantized/", "passes/"],
    "backends/opencl/": ["backends/common/", "passes/"],
}
# These get the user's options as plain settings. The device's header shows them the type, so its name is looked for.
WITHOUT_OPTIONS = ("partition/", "compile/", "padding/", "decoder/", "runtime/", "verify/", "ep_context/")

# The same for the Python package. "" stands for its top-level modules.
PYTHON_USES = {
    "": [],
    "_runner/": [""],
    "_model/": ["_runner/"],
    "_results/": ["_model/"],
    "_tools/": ["_results/"],
    "_quantize/": ["_tools/"],
    "_api/": ["_quantize/"],
    "cli/": ["_api/"],
    "__init__": ["_api/"],
    "__main__": ["cli/"],
}
ONLY_IN_CLI = ("argparse", "rich")


def layer_of(path: str, uses: dict[str, list[str]]) -> str | None:
    return max((name for name in uses if path.startswith(name)), key=len, default=None)


def reachable(layer: str, uses: dict[str, list[str]]) -> set[str]:
    return {layer}.union(*(reachable(used, uses) for used in uses[layer]))


def cpp_faults(path: str, text: str) -> Iterator[str]:
    """What is wrong with the file at `path` under src/."""
    layer = layer_of(path, CPP_USES)
    if layer is None:
        yield "its folder has no rule"
        return
    for quote, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE):
        if name.startswith("onnxruntime") and layer != "ort/":
            yield f"only ort/ may include {name}"
        is_ours = (quote == '"' and not name.endswith(".inc")) or (ROOT / "src" / name).is_file()
        if is_ours and (".." in name or layer_of(name, CPP_USES) not in reachable(layer, CPP_USES)):
            yield f"{layer} may not include {name}"
    if layer in WITHOUT_OPTIONS and re.search(r"\bOptions\b", text):
        yield f"{layer} may not use Options; add a field to its settings"


def python_faults(path: str, text: str) -> Iterator[str]:
    """What is wrong with the module at `path` in the package."""
    layer = layer_of(path, PYTHON_USES) or ""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield "relative imports hide which folder they use"
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                top, _, rest = name.partition(".")
                used = layer_of(rest.replace(".", "/") + "/", PYTHON_USES)
                is_above = top == PACKAGE and used not in reachable(layer, PYTHON_USES)
                if is_above or (top in ONLY_IN_CLI and layer != "cli/"):
                    yield f"{layer or 'a top-level module'} may not import {name}"


def main() -> int:
    checks = [
        (ROOT / "src", "*.h", cpp_faults),
        (ROOT / "src", "*.cc", cpp_faults),
        (ROOT / "python" / PACKAGE, "*.py", python_faults),
    ]
    faults = [
        f"{file.relative_to(ROOT)}: {fault}"
        for folder, pattern, check in checks
        for file in sorted(folder.rglob(pattern))
        for fault in check(file.relative_to(folder).as_posix(), file.read_text(encoding="utf-8"))
    ]
    print("\n".join(faults) or "Every include and import keeps to the layers.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
