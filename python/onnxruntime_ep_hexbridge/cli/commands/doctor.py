"""Examine this machine, the installed packages and every backend, and run tiny models on each.

The exit code is 1 if something needs mending. On a Snapdragon, please send us the file that -o writes: it holds
versions, paths (with your home folder as ~) and results, and nothing else.

examples:
  hexbridge doctor
  hexbridge doctor -o hexbridge-report.json
  hexbridge doctor --backend-path C:/sdk/lib/QnnHtp.dll
"""

import argparse
import contextlib
from dataclasses import asdict
from pathlib import Path

from onnxruntime_ep_hexbridge._runner.config import tell_of_chips
from onnxruntime_ep_hexbridge._text import json_text
from onnxruntime_ep_hexbridge._tools.doctor import TIMEOUT_S, examine
from onnxruntime_ep_hexbridge._tools.outputs import Output
from onnxruntime_ep_hexbridge._tools.private_paths import without_home
from onnxruntime_ep_hexbridge.cli import terminal
from onnxruntime_ep_hexbridge.cli.arguments import add_output_arguments, positive

TITLES = {
    "machine": "This machine",
    "python": "Python",
    "cpu": "Our CPU backend",
    "gpu": "Our OpenCL backend",
    "htp": "Qualcomm's NPU backend (HTP)",
    "adreno": "Qualcomm's GPU backend",
    "given": "The given backend",
}
STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output_arguments(parser, "also write the report as JSON, to send to the maintainers")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-b", "--backend", type=str.lower, choices=["cpu", "gpu", "htp", "npu"], help="only this one")
    which.add_argument("--backend-path", metavar="LIBRARY", help="only this library")
    parser.add_argument("--soc", metavar="CHIP", help="the chip to emulate, or whose files to look for")
    parser.add_argument(
        "--timeout", type=positive, default=TIMEOUT_S, metavar="SECONDS", help="for each trial (default: 120)"
    )


def run(arguments: argparse.Namespace) -> int:
    output = Output(arguments.output, arguments.force, [Path(arguments.backend_path)] if arguments.backend_path else [])
    tell_of_chips(arguments.soc)
    with output.staged() if arguments.output else contextlib.nullcontext() as file:
        report = examine(arguments.backend, arguments.backend_path, arguments.soc, arguments.timeout)
        if file:
            file.write_text(json_text(without_home(asdict(report))))
    if arguments.json:
        terminal.print_json(asdict(report))
    else:
        for section in report.sections:
            terminal.say(TITLES[section["name"]], "bold")
            for finding in section["findings"]:
                terminal.say_labeled(finding["level"], STYLES[finding["level"]], finding["text"])
        terminal.say("\nAll is well." if report.ok else "\nSomething needs mending.", "bold")
        terminal.say(f"Wrote {arguments.output}." if file else "-o FILE writes this as a report to send us.")
    return terminal.ALL_IS_WELL if report.ok else terminal.ANSWER_IS_NO
