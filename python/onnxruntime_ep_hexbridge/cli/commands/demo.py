"""Download a sentence model (all-MiniLM-L6-v2, 90 MB), and find the sentence that best answers a question.

The model runs as it was exported, with dynamic shapes.

examples:
  hexbridge demo
  hexbridge demo --backend htp
  hexbridge demo "Where is the cat?" "It sleeps on the sofa." "Rain is due at noon."
"""

import argparse
from typing import Any

import numpy as np

from onnxruntime_ep_hexbridge._errors import RunError, UsageError
from onnxruntime_ep_hexbridge._model.models import download, load_model
from onnxruntime_ep_hexbridge._runner.folders import scratch_folder
from onnxruntime_ep_hexbridge._runner.reports import read_report
from onnxruntime_ep_hexbridge._runner.sessions import Array, Feed
from onnxruntime_ep_hexbridge._text import time_text
from onnxruntime_ep_hexbridge._tools.timing import time_both
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import add_session_arguments, config_from
from onnxruntime_ep_hexbridge.cli.placement import placement_text

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
SENTENCES = [
    "How do I make my laptop's battery last longer?",
    "Dimming the screen saves a lot of power.",
    "The train to Lisbon leaves at half past nine.",
    "A neural processor uses less energy than a CPU.",
    "Knead the dough until it is smooth.",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sentences", nargs="*", metavar="SENTENCE", help="a question, and then those to rank")
    add_session_arguments(parser)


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
        terminal.note(f"The model reads only the first {MAX_TOKENS} tokens of a sentence.")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(one, field) for one in encodings], np.int64) for name, field in fields.items()}


def _similarities(outputs: Feed, mask: Array) -> list[float]:
    """Of each later sentence to the first: the cosine between the means of their tokens."""
    sums = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    units = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return [float(cosine) for cosine in units[1:] @ units[0]]


def run(arguments: argparse.Namespace) -> int:
    question, *answers = sentences = arguments.sentences or SENTENCES
    if not answers:
        raise UsageError("give a question and at least one more sentence, each in quotes")
    config = config_from(arguments)
    model = load_model(f"{REPOSITORY}:onnx/model.onnx")
    feed = _tokenize(sentences)
    with scratch_folder() as folder, terminal.progress("Creating the sessions") as update:
        config = config.with_report(folder)
        ours, theirs = time_both(model.path, config, feed, None, 1.0, update)
        report = read_report(config)
    if not theirs:
        raise RunError("ONNX Runtime's own CPU provider fails, so run `hexbridge doctor`")
    scores = [_similarities(side.outputs, feed["attention_mask"]) for side in (ours, theirs)]
    ranking = sorted(zip(*scores, answers, strict=True), reverse=True)
    our_s, their_s = ours.figures()["p50_s"], theirs.figures()["p50_s"]
    if arguments.json:
        ranked = [dict(zip(("similarity", "cpu_provider", "sentence"), row, strict=True)) for row in ranking]
        where = {"target": report["target"], "summary": report["summary"]}
        terminal.print_json(
            {"question": question, "ranking": ranked, **where, "run_s": our_s, "cpu_provider_s": their_s}
        )
        return terminal.ALL_IS_WELL
    rows = [(f"{score:.3f}", f"{other:.3f}", sentence) for score, other, sentence in ranking]
    terminal.print_table(question, [">Similarity", ">CPU provider's", "Sentence"], rows)
    terminal.say(f"\n{REPOSITORY} ran {placement_text(report)}.")
    batch, tokens = feed["input_ids"].shape
    pace = "this is the emulator, not a device" if report["target"].get("emulator") else f"{their_s / our_s:.2f}x"
    terminal.say(
        f"{batch} sentences of {tokens} tokens take {time_text(our_s)}, against "
        f"{time_text(their_s)} on ONNX Runtime's CPU provider: {pace}.",
        "bold",
    )
    return terminal.ALL_IS_WELL
