#!/usr/bin/env python3
"""Build Hexbridge from this checkout, in .venv and build/, and try it. It needs only Python and a C++ compiler.

python run.py demo [OPTION ...]   run a real model, as `hexbridge demo` does
python run.py test [OPTION ...]   run the C++ and Python tests; options go to pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if sys.platform == "win32" else "bin")
BUILD = ROOT / "build"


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
    if not PROGRAMS.exists():
        venv.create(PROGRAMS.parent, with_pip=True)
    call("python", "-m", "pip", "install", "--quiet", "--requirement", "tests/requirements.txt")
    settings = [f"-DPython_EXECUTABLE={PROGRAMS / 'python'}", *(["-DHEXBRIDGE_TESTS=ON"] if with_tests else [])]
    call("cmake", "-B", BUILD, "-G", "Ninja", "-DCMAKE_UNITY_BUILD=ON", *settings)
    call("cmake", "--build", BUILD)


def main() -> None:
    command, *options = sys.argv[1:] or [""]
    if command not in ("demo", "test"):
        sys.exit(__doc__)
    build(with_tests=command == "test")
    if command == "demo":
        call("python", "-m", "onnxruntime_ep_hexbridge", "demo", *options)
    else:
        call("ctest", "--test-dir", BUILD, "--output-on-failure", "--parallel", os.cpu_count() or 1)
        call("python", "-m", "pytest", "--numprocesses", "auto", *options)


if __name__ == "__main__":
    main()
