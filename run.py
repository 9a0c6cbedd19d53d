#!/usr/bin/env python3
"""Build Hexbridge from this checkout, in .venv and build/, and try it. It needs only Python and a C++ compiler.

python run.py demo [OPTION ...]   run a real model, as `hexbridge demo` does
python run.py test [OPTION ...]   run the C++ and Python tests; options go to pytest
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
IS_WINDOWS = sys.platform == "win32"
PROGRAMS = ROOT / ".venv" / ("Scripts" if IS_WINDOWS else "bin")
PYTHON = PROGRAMS / ("python.exe" if IS_WINDOWS else "python")
BUILD = ROOT / "build"

NO_COMPILER_ON_WINDOWS = """Hexbridge is built with LLVM's Clang, which was not found. Clang needs Microsoft's libraries too. Install both:

  winget install LLVM.LLVM
  winget install Microsoft.VisualStudio.2022.BuildTools --override "--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended --add Microsoft.VisualStudio.Component.VC.Tools.ARM64"

Or install Hexbridge's wheel, which needs no compiler, and run `hexbridge demo`."""  # noqa: E501
NO_COMPILER = """Hexbridge needs a C++20 compiler, and none was found. Install GCC 12 or Clang 14, or later, as in:

  sudo apt install g++

Or install Hexbridge's wheel, which needs no compiler, and run `hexbridge demo`."""


def find_compiler() -> str | None:
    """The compiler's path, or None if the variable CXX names one. Exits with advice if there is none."""
    if os.environ.get("CXX"):
        return None
    # LLVM's installer does not put it on PATH.
    installed = Path(os.environ.get("PROGRAMFILES", ""), "LLVM", "bin", "clang++.exe")
    for name in ("clang++", str(installed)) if IS_WINDOWS else ("c++", "g++", "clang++"):
        if found := shutil.which(name):
            return found
    sys.exit(NO_COMPILER_ON_WINDOWS if IS_WINDOWS else NO_COMPILER)


def call(program: str, *arguments: object) -> None:
    variables = {
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "HEXBRIDGE_LIBRARY_DIR": str(BUILD / "out"),
    }
    command = [str(PROGRAMS / program), *map(str, arguments)]
    if code := subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode:
        sys.exit(code)


def build(with_tests: bool) -> None:
    if compiler := find_compiler():
        os.environ["CXX"] = compiler
    if not PROGRAMS.exists():
        venv.create(PROGRAMS.parent, with_pip=True)
    call("python", "-m", "pip", "install", "--quiet", "--requirement", "tests/requirements.txt")
    settings = [f"-DPython_EXECUTABLE={PYTHON.as_posix()}", *(["-DHEXBRIDGE_TESTS=ON"] if with_tests else [])]
    call("cmake", "-B", BUILD, "-G", "Ninja", "-DCMAKE_UNITY_BUILD=ON", *settings)
    call("cmake", "--build", BUILD)


def main() -> None:
    command, *options = sys.argv[1:] or [""]
    if command not in ("demo", "test"):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Hexbridge needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    build(with_tests=command == "test")
    if command == "demo":
        call("python", "-m", "onnxruntime_ep_hexbridge", "demo", *options)
    else:
        call("ctest", "--test-dir", BUILD, "--output-on-failure", "--parallel", os.cpu_count() or 1)
        call("python", "-m", "pytest", "--numprocesses", "auto", *options)


if __name__ == "__main__":
    main()
