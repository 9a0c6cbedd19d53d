"""run.py, on a machine that has no compiler."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["demo", "test"])
def test_it_says_what_to_install(command, tmp_path):
    script = tmp_path / "run.py"
    script.write_bytes((Path(__file__).parents[2] / "run.py").read_bytes())
    bare = os.environ | {"PATH": str(tmp_path), "CXX": "", "PROGRAMFILES": str(tmp_path)}
    done = subprocess.run([sys.executable, script, command], capture_output=True, text=True, env=bare)
    assert done.returncode == 1
    assert ("winget install LLVM.LLVM" if sys.platform == "win32" else "apt install g++") in done.stderr
    assert list(tmp_path.iterdir()) == [script]
