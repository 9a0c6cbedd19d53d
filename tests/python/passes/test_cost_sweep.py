"""Layers on which we once cost more NPU cycles than Qualcomm's provider, through the benchmark that found them."""

import subprocess
import sys
from pathlib import Path

import pytest

SWEEP = Path(__file__).parents[3] / "bench" / "npu_sweep.py"
QUICK = ["relu-w8a8", "linears-rows-w8a16", "grid-sample-fp16", "conv-3d-fp16", "lrn-fp16", "batch-norm-w8a16"]
SLOW = ["lstm-fp16", "conv-1d*", "conv-3d*fp16", "linear*", "lookup-*16", "attention-w8a*", "detector-head-*"]


@pytest.mark.skipif(sys.platform != "linux", reason="the compiler for Windows estimates no cycles")
@pytest.mark.parametrize("cases", [QUICK, pytest.param(SLOW, marks=pytest.mark.slow)], ids=["quick", "slow"])
def test_we_are_right_and_no_dearer(cases):
    result = subprocess.run([sys.executable, SWEEP, *cases], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "theirs" not in result.stdout, "every ratio must hold with no excuse"
