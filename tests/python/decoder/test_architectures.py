"""Optimum's own exports of small random models, which `uv` makes once with PyTorch."""

import os
import subprocess
from pathlib import Path

import pytest
from decoders import Conversation

pytestmark = pytest.mark.slow

DECODERS = ["gpt2", "gptj", "gpt_neo", "gpt_neox", "opt", "bloom", "falcon", "mpt", "mistral", "phi3"]
DECODERS += ["qwen2", "qwen3", "gemma", "gemma2"]
ENCODER_DECODERS = ["whisper", "bart", "t5"]
# The NPU's GELU differs from the one by tanh in the fourth digit, which only fp16 hides.
AS_NPU = {"npu_rewrites": 1, "disable_rewrites": "tanh_gelu_as_gelu"}
TARGETS = {"cpu": ("cpu", {}), "npu_on_cpu": ("cpu", AS_NPU), "htp": ("htp", {})}


@pytest.fixture(scope="module")
def folder():
    path = Path(os.environ.get("ZOO", Path.home() / ".cache" / "qnn-zoo"), "architectures")
    if not all((path / name / "exported").exists() for name in DECODERS + ENCODER_DECODERS):
        subprocess.run(["uv", "run", "--script", Path(__file__).with_name("export_architectures.py"), path], check=True)
    return path


def expect_decoder(conversation, target, graphs):
    assert "by shape" not in conversation.graphs
    assert target == "cpu" or len(conversation.graphs) == graphs
    assert target != "htp" or conversation.share > 0.99


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_matches_with_padding_and_beams(folder, name, target):
    conversation = Conversation(folder / name / "model.onnx", *TARGETS[target], batch=2, optimise=True)
    expect_decoder(conversation.run_through(prompt=140, padding=5).close(), target, 2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("file", ["decoder_with_past_model.onnx", "decoder_model_merged.onnx"])
@pytest.mark.parametrize("name", ENCODER_DECODERS)
def test_an_encoder_decoder_matches(folder, name, file, strict, target):
    conversation = Conversation(
        folder / name / file, *TARGETS[target], batch=2, source=21, optimise=True, strict=strict
    )
    for _ in range(3):
        conversation.say(1)
    expect_decoder(conversation.run_through(prompt=1, reply=0).close(), target, 1)
