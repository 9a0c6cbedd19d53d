"""Run an unchanged script with the provider registered.

In it, providers=["QNNExecutionProvider"] reaches Hexbridge. The exit code is the script's.
"""

import argparse
import os
import runpy
import sys
from pathlib import Path

from onnxruntime_ep_hexbridge import register
from onnxruntime_ep_hexbridge._errors import UnusableRuntime

USAGE = """hexbridge python SCRIPT [ARGUMENT ...]
       hexbridge python -m MODULE [ARGUMENT ...]
       hexbridge python -c CODE [ARGUMENT ...]"""


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("hexbridge python", USAGE, __doc__)
    # -m and -c take no value here, so that everything from the module or the code on is left to the program.
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    kind.add_argument("-c", dest="is_code", action="store_true", help="run the code that follows")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args(words)
    if not arguments.program:
        parser.error("give a script, a module or code")
    if not (arguments.is_module or arguments.is_code or os.path.exists(arguments.program[0])):
        parser.exit(2, f"hexbridge python: there is no script {arguments.program[0]!r}\n")
    return arguments


def launch(words: list[str]) -> int:
    """Runs the program in this process, with `sys.argv` and `sys.path` as Python itself would set them."""
    arguments = _parse(words)
    target, *rest = arguments.program
    try:
        register()
    except UnusableRuntime as error:
        print(f"hexbridge python: {error}", file=sys.stderr)
        return 3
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
