"""The exporters' own Llamas on the NPU, through bench/decode.py. The first use exports them, which needs `uv`."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import NEEDS_ESTIMATES

pytestmark = [pytest.mark.slow, NEEDS_ESTIMATES]


def decode(arguments):
    script = Path(__file__).parents[3] / "bench" / "decode.py"
    done = subprocess.run(
        [sys.executable, script, "--target", "htp", *arguments.split()], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("verify", ["on", "off"])
@pytest.mark.parametrize("name", ["tiny-optimum", "tiny-genai", "tiny-genai-int4", "tiny-attention"])
def test_a_long_prompt_and_its_answer_take_two_compiles(name, verify):
    decode(f"{name} --prompt 600 --compiles-at-most 2 --option verify={verify}")


def test_a_token_of_two_real_layers_stays_cheap():
    decode("short-genai-int4 --prompt 1000 --tokens 8 --capacity 1024 --cycles-at-most 0.8")
