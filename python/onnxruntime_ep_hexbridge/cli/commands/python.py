"""Run an unchanged program on the provider, with the Python processes that it starts.

With any flag, every session goes to Hexbridge, whichever providers it names. With none, only those that name
QNNExecutionProvider do. At the exit, a line for each model says where it ran. The exit code is the program's.
"""

import argparse
import difflib
import os
import runpy
import sys
from pathlib import Path

from onnxruntime_ep_hexbridge import _launch
from onnxruntime_ep_hexbridge._errors import HexbridgeError, UsageError, typed_errors
from onnxruntime_ep_hexbridge._redirect import Redirect
from onnxruntime_ep_hexbridge._register import redirect_for
from onnxruntime_ep_hexbridge._runner.config import tell_of_chips
from onnxruntime_ep_hexbridge._runner.native import option_kinds
from onnxruntime_ep_hexbridge._text import printable
from onnxruntime_ep_hexbridge.cli.arguments import add_backend_arguments, backend_keywords

USAGE = """hexbridge python [FLAG ...] SCRIPT [ARGUMENT ...]
       hexbridge python [FLAG ...] -m MODULE [ARGUMENT ...]
       hexbridge python [FLAG ...] -c CODE [ARGUMENT ...]"""
EXAMPLES = """examples:
  hexbridge python --backend htp app.py
  hexbridge python --backend htp -O htp_performance_mode=burst --models "*det*.onnx" -m package"""


def _parse(words: list[str]) -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("hexbridge python", USAGE, __doc__, EXAMPLES, formatter_class=layout)
    add_backend_arguments(parser, "a real NPU, else cpu").add_argument(
        "--models",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only the models whose path holds this word, or matches this pattern with * and ?; may be repeated",
    )
    # -m and -c take no value here, so that everything from the module or the code on is left to the program.
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    kind.add_argument("-c", dest="is_code", action="store_true", help="run the code that follows")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if arguments.program[:1] == ["--"]:
        del arguments.program[0]
    if not arguments.program:
        parser.error("give a script, a module or code")
    if not (arguments.is_module or arguments.is_code or os.path.exists(arguments.program[0])):
        parser.exit(2, f"hexbridge python: there is no script {arguments.program[0]!r}\n")
    return arguments


def _complain(text: object) -> None:
    print(f"hexbridge python: {printable(text)}", file=sys.stderr)


def _tell_of_mistakes(redirect: Redirect) -> None:
    """The provider says the same, but only once the program has come to its first session."""
    tell_of_chips(redirect.options.get("soc_model"))
    for key in redirect.options.keys() - option_kinds().keys():
        # ONNX Runtime has session keys of its own, so only one that is close to ours is a mistake.
        for nearest in difflib.get_close_matches(key, option_kinds(), 1, 0.9 if "." in key else 0):
            _complain(f"the option {key} is unknown or misspelt, and has no effect. The nearest is {nearest}.")


def launch(words: list[str]) -> int:
    """Runs the program in this process, with `sys.argv` and `sys.path` as Python itself would set them."""
    arguments = _parse(words)
    target, *rest = arguments.program
    try:
        with typed_errors():
            if redirect := redirect_for(**backend_keywords(arguments), models=arguments.models):
                _tell_of_mistakes(redirect)
            _launch.begin(redirect)
    except HexbridgeError as error:
        _complain(error)
        return 2 if isinstance(error, UsageError) else 3
    is_script = not (arguments.is_module or arguments.is_code)
    sys.path.insert(0, str(Path(target).resolve().parent) if is_script else os.getcwd())
    sys.argv = [target if is_script else "-m" if arguments.is_module else "-c", *rest]
    if is_script:
        runpy.run_path(target, run_name="__main__")
    elif arguments.is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        exec(compile(target, "<string>", "exec"), {"__name__": "__main__"})
    return 0
