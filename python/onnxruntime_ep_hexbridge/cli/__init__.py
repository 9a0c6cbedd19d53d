"""The `hexbridge` command. Only this package parses arguments and prints.

Each name in COMMANDS is a module of `commands`, whose docstring is its help. It has `add_arguments(parser)` and
`run(arguments)`, which returns the exit code. The exception is `python`, which must leave its words to a script.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from onnxruntime_ep_hexbridge import __version__
from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError, typed_errors
from onnxruntime_ep_hexbridge._notices import Listener, listening
from onnxruntime_ep_hexbridge._runtime import expect_runtime
from onnxruntime_ep_hexbridge.cli.signals import Terminated, raising_on_termination

COMMANDS = {
    "demo": "download a real model, run it, and time it",
    "doctor": "examine this machine and every backend",
    "python": "run an unchanged program on the provider",
    "run": "run a model and show its outputs",
    "bench": "time a model beside ONNX Runtime's CPU provider",
    "check": "tell, with no device, whether a model will run on a chip",
    "profile": "show the costliest layers; write an HTML page and a Chrome trace",
    "diff": "name the first layer that departs from ONNX Runtime's CPU provider",
    "repro": "cut a failing model down to a small one that can be shared",
    "quantize": "make the cheapest quantised model that is still right",
    "compile": "compile a model once, into a context model",
    "cache": "list or clear the cache of compiled graphs",
    "tune": "search for the layout and compiler settings that make a model fastest on the NPU",
}
# The commands that work when ONNX Runtime is not installed.
WITHOUT_RUNTIME = ("doctor", "cache")

EPILOG = """examples:
  hexbridge demo
  hexbridge check model.onnx --soc "X Elite"
  hexbridge diff model.onnx --backend htp --input sample.npz
  hexbridge COMMAND --help

exit codes:
  0  done, and all is well
  1  done, and the answer is no: nodes are refused, outputs differ, or something needs mending
  2  a mistake in the command or in a file that it names
  3  the model failed to compile or to run
"""


def parse(words: list[str]) -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="hexbridge",
        description="Run and inspect ONNX models on Qualcomm's NPU, GPU and CPU.",
        epilog=EPILOG,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"hexbridge {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=layout)
        # Only the chosen command is imported, which keeps --help quick.
        if words[:1] == [name]:
            module = importlib.import_module(f"{__name__}.commands.{name}")
            command.description, _, examples = (module.__doc__ or "").partition("examples:")
            command.epilog = f"examples:{examples}"
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            command.set_defaults(run=module.run)
    return parser.parse_args(words or ["--help"])


def _complain(arguments: argparse.Namespace, error: HexbridgeError) -> int:
    """Prints the error, and returns the exit code for its type."""
    from onnxruntime_ep_hexbridge.cli import terminal

    exit_code = terminal.USAGE_ERROR if isinstance(error, UsageError) else terminal.RUN_ERROR
    terminal.print_error(f"hexbridge {arguments.command}: {error}")
    if arguments.json:
        terminal.print_json({"error": str(error), "exit_code": exit_code})
    return exit_code


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command that `arguments`, or else the process's own, give. Returns the exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["python"]:
        from onnxruntime_ep_hexbridge.cli.commands.python import launch

        return launch(words[1:])

    from onnxruntime_ep_hexbridge.cli import terminal

    # A model's names need not fit the encoding of a pipe.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parsed = parse(words)
    try:
        with raising_on_termination(), typed_errors(), listening(Listener(terminal.note, terminal.progress)):
            if parsed.command not in WITHOUT_RUNTIME:
                expect_runtime()
            return int(parsed.run(parsed))
    except Terminated as ending:
        return ending.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except HexbridgeError as error:
        return _complain(parsed, error)
