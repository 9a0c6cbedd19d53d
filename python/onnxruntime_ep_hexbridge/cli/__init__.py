"""The `hexbridge` command. Each module named in COMMANDS has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

COMMANDS = {
    "python": "run an unchanged script with the provider registered",
}


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["python"]:
        from onnxruntime_ep_hexbridge.cli.python import launch

        return launch(words[1:])
    parser = argparse.ArgumentParser(prog="hexbridge")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parsed = parser.parse_args(words)
    return int(importlib.import_module(f"{__name__}.{parsed.command}").run(parsed))
