"""Download a sentence model (all-MiniLM-L6-v2, 90 MB), and find the sentence that best answers a question.

The model runs as it was exported, with dynamic shapes.

examples:
  hexbridge demo
  hexbridge demo --backend htp
  hexbridge demo "Where is the cat?" "It sleeps on the sofa." "Rain is due at noon."
"""

import argparse
from dataclasses import asdict

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._results.placement import placement_text
from onnxruntime_ep_hexbridge._text import time_text
from onnxruntime_ep_hexbridge._tools.demo import REPOSITORY, rank_sentences
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import add_session_arguments, config_from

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


def run(arguments: argparse.Namespace) -> int:
    question, *answers = sentences = arguments.sentences or SENTENCES
    if not answers:
        raise UsageError("give a question and at least one more sentence, each in quotes")
    result = rank_sentences(question, answers, config_from(arguments))
    report, our_s, their_s = result.report, result.run_s, result.cpu_provider_s
    if arguments.json:
        ranked = [asdict(one) for one in result.ranking]
        where = {"target": report["target"], "summary": report["summary"]}
        terminal.print_json(
            {"question": question, "ranking": ranked, **where, "run_s": our_s, "cpu_provider_s": their_s}
        )
        return terminal.ALL_IS_WELL
    rows = [(f"{one.similarity:.3f}", f"{one.cpu_provider:.3f}", one.sentence) for one in result.ranking]
    terminal.print_table(question, [">Similarity", ">CPU provider's", "Sentence"], rows)
    terminal.say(f"\n{REPOSITORY} ran {placement_text(report)}.")
    pace = "this is the emulator, not a device" if report["target"].get("emulator") else f"{their_s / our_s:.2f}x"
    terminal.say(
        f"{len(sentences)} sentences of {result.tokens} tokens take {time_text(our_s)}, against "
        f"{time_text(their_s)} on ONNX Runtime's CPU provider: {pace}.",
        "bold",
    )
    return terminal.ALL_IS_WELL
