"""Ranking sentences with a real model from the Hugging Face hub."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.models import download, load_model
from onnxruntime_ep_hexbridge._notices import note
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.reports import Report
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed
from onnxruntime_ep_hexbridge._tools.bench import bench_model

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256


@dataclass
class RankedSentence:
    similarity: float  # to the question
    cpu_provider: float  # the same, as ONNX Runtime's CPU provider computes it
    sentence: str


@dataclass
class DemoResult:
    ranking: list[RankedSentence]  # the best answer first
    tokens: int  # in each sentence, with padding
    run_s: float  # the median latency for all the sentences
    cpu_provider_s: float
    report: Report


def _tokenize(sentences: list[str]) -> Feed:
    try:
        import tokenizers
    except ImportError:
        raise UsageError('the demo needs: pip install "onnxruntime-ep-hexbridge[hub]"') from None
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(download(REPOSITORY, "tokenizer.json")))
    texts = [sentence.encode(errors="replace").decode() for sentence in sentences]
    if tokenizers.__version__.startswith("0."):  # Optimum needs these releases, which have another interface.
        tokenizer.enable_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        encodings = tokenizer.encode_batch(texts)
    else:
        limits = {"padding": tokenizers.Padding(), "truncation": tokenizers.Truncation(MAX_TOKENS)}
        encodings = tokenizer.compile().encode_batch(texts, **limits)
    if len(encodings[0]) == MAX_TOKENS:
        note(f"The model reads only the first {MAX_TOKENS} tokens of a sentence.")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(one, field) for one in encodings], np.int64) for name, field in fields.items()}


def _similarities(outputs: Feed, mask: Array) -> list[float]:
    """The similarity of each later sentence to the first: the cosine between the means of their tokens' vectors."""
    sums = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return [float(cosine) for cosine in units[1:] @ units[0]]


def rank_sentences(question: str, answers: Sequence[str], config: SessionConfig) -> DemoResult:
    """Downloads the model if need be, ranks the answers on the backend and on the CPU provider, and times both."""
    model = load_model(f"{REPOSITORY}:onnx/model.onnx")
    feed = _tokenize([question, *answers])
    timed = bench_model(model, feed, config, runs=None, seconds=1.0)
    ours, theirs = timed.hexbridge, timed.cpu_provider
    if not theirs:
        raise RunError("ONNX Runtime's own CPU provider fails, so run `hexbridge doctor`")
    scores = [_similarities(side.outputs, feed["attention_mask"]) for side in (ours, theirs)]
    ranking = [RankedSentence(*row) for row in sorted(zip(*scores, answers, strict=True), reverse=True)]
    tokens = feed["input_ids"].shape[1]
    return DemoResult(ranking, tokens, ours.figures()["p50_s"], theirs.figures()["p50_s"], timed.report)
