#!/usr/bin/env python3
"""Time a language model through Optimum's `generate`, on our CPU backend and on ONNX Runtime's CPU provider.

The model is SmolLM2-135M-Instruct with its KV cache, as Optimum exports it (`fp32`), or after ONNX Runtime's 4-bit
quantiser (`int4`). Decoding is greedy, and both engines must choose the same tokens. Each round's prompt is longer than
the last one's whole text, so every token brings a shape that the session has not seen. A time is the median over all
tokens, Optimum's own work included. Needs the packages `optimum-onnx` and `onnx-ir`.
"""

import argparse
import shutil
import statistics
import sys
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import onnxruntime as ort
import onnxruntime_ep_hexbridge
import torch
from models import ZOO
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Write a long story about the keeper of a lighthouse."
REST_SECONDS = 0.15  # lets the last engine's spinning threads go to sleep


@dataclass
class Clock:
    """A streamer for `generate`, which hands it the prompt and then each token."""

    ticks: list[float] = field(default_factory=list)

    def put(self, _tokens: torch.Tensor) -> None:
        self.ticks.append(time.perf_counter())

    def end(self) -> None:
        pass


def folder_of(form: str) -> Path:
    """The exported model. The first use makes it, which takes a minute or two."""
    plain, narrow = ZOO / "smollm-generate", ZOO / "smollm-generate-int4"
    if not (plain / "model.onnx").exists():
        main_export(MODEL, plain, task="text-generation-with-past")
    if form == "int4" and not (narrow / "model.onnx").exists():
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        shutil.copytree(plain, narrow, ignore=shutil.ignore_patterns("*.onnx"), dirs_exist_ok=True)
        quantizer = MatMulNBitsQuantizer(str(plain / "model.onnx"), block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(narrow / "model.onnx"))
    return narrow if form == "int4" else plain


def load(folder: Path, engine: str, threads: int) -> Any:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    if engine == "ort":
        return ORTModelForCausalLM.from_pretrained(folder, session_options=settings, provider="CPUExecutionProvider")
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ORTModelForCausalLM.from_pretrained(
        folder, session_options=settings, provider="QNNExecutionProvider", provider_options={"backend_type": "cpu"}
    )


def compare(form: str, threads: int, rounds: int, tokens: int) -> float:
    """Print a row for each engine. Return how much faster ours decodes; 0 if its tokens differ."""
    folder = folder_of(form)
    engines = {engine: load(folder, engine, threads) for engine in ("cpu", "ort")}
    chat = [{"role": "user", "content": QUESTION}]
    text = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt"
    )
    gaps: dict[str, list[list[float]]] = {engine: [] for engine in engines}
    for _ in range(rounds):
        answers = {}
        for engine, model in engines.items():
            time.sleep(REST_SECONDS)
            clock = Clock()
            limits = {"min_new_tokens": tokens, "max_new_tokens": tokens}
            answers[engine] = model.generate(
                text, attention_mask=torch.ones_like(text), do_sample=False, streamer=clock, **limits
            )
            gaps[engine].append([after - before for before, after in pairwise(clock.ticks)])
        if not torch.equal(answers["cpu"], answers["ort"]):
            print(f"{form}: the tokens differ: {answers}")
            return 0
        text = answers["ort"]
    decode = {engine: statistics.median(gap for turn in turns for gap in turn[1:]) for engine, turns in gaps.items()}
    for engine, turns in gaps.items():
        print(f"{form:6}{engine:5}{decode[engine] * 1e3:8.2f} ms a token  first token {turns[0][0]:5.2f} s", flush=True)
    return decode["ort"] / decode["cpu"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="+", choices=["fp32", "int4"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=32, help="in each round")
    args = parser.parse_args()
    onnxruntime_ep_hexbridge.register()
    torch.set_num_threads(1)  # Its pool would spin against the engine's.
    ratios = {form: compare(form, args.threads, args.rounds, args.tokens) for form in args.forms}
    print(", ".join(f"{form} {ratio:.2f}x" for form, ratio in ratios.items()), "ONNX Runtime's speed")
    return not all(ratios.values())


if __name__ == "__main__":
    sys.exit(main())
