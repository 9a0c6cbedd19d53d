"""Run an unchanged script with the provider registered.

usage: hexbridge python SCRIPT [ARGUMENT ...]
       hexbridge python -m MODULE [ARGUMENT ...]
       hexbridge python -c CODE [ARGUMENT ...]

In it, providers=["QNNExecutionProvider"] reaches Hexbridge. The exit code is the script's.
"""

import os
import runpy
import sys
from pathlib import Path

from onnxruntime_ep_hexbridge import register


def launch(words: list[str]) -> int:
    if words in ([], ["-m"], ["-c"], ["-h"], ["--help"]):
        asked = words in (["-h"], ["--help"])
        print(__doc__, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    first, *rest = words
    if first not in ("-m", "-c") and not os.path.exists(first):
        print(f"hexbridge python: there is no script {first!r}", file=sys.stderr)
        return 2
    register()
    sys.path.insert(0, os.getcwd() if first in ("-m", "-c") else str(Path(first).resolve().parent))
    sys.argv = [first, *rest[1:]] if first in ("-m", "-c") else words
    if first == "-m":
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        exec(compile(rest[0], "<string>", "exec"), {"__name__": "__main__"})
    else:
        runpy.run_path(first, run_name="__main__")
    return 0
