import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("form", ["fp32", "int4"])
def test_a_language_model_runs_whole_and_chooses_the_same_tokens(form):
    pytest.importorskip("optimum.onnxruntime", reason="needs optimum-onnx, which brings PyTorch")
    script = Path(__file__).parents[3] / "bench" / "generate.py"
    result = subprocess.run([sys.executable, script, form, "--rounds=2", "--tokens=16"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
