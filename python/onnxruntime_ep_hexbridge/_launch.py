"""The work of `hexbridge python` around a program: reaching all its processes, and summing up at its exit."""

import atexit
import json
import os
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from onnxruntime_ep_hexbridge import _routing
from onnxruntime_ep_hexbridge._journal import Journal
from onnxruntime_ep_hexbridge._redirect import Redirect
from onnxruntime_ep_hexbridge._register import register
from onnxruntime_ep_hexbridge._text import printable

# It holds the launcher's choices. _startup/sitecustomize.py reads it too.
VARIABLE = "HEXBRIDGE_LAUNCH"


def _adopt(launch: str) -> None:
    settings, policy = json.loads(launch), _routing.policy
    policy.journal = Journal(Path(settings["folder"]))
    policy.is_launchers = bool(settings["redirect"])
    policy.redirect = Redirect(**settings["redirect"]) if settings["redirect"] else policy.redirect


def join(launch: str) -> None:
    """Registers the provider in a process that the program has started. `launch` is the value of VARIABLE."""
    register()
    _adopt(launch)


def _sum_up(journal: Journal, launcher: int, is_redirecting: bool) -> None:
    if os.getpid() != launcher:  # a fork inherits the exit handlers
        return
    lines = journal.lines(is_redirecting)
    shutil.rmtree(journal.folder, ignore_errors=True)
    if is_redirecting and not lines:
        lines = ["the program created no ONNX Runtime session from Python, so nothing ran on Hexbridge"]
    if sys.stderr and not sys.stderr.closed:
        print("".join(f"hexbridge: {printable(line)}\n" for line in lines), end="", file=sys.stderr, flush=True)


def begin(redirect: Redirect | None) -> None:
    """Registers the provider here, and in every Python process that inherits this one's environment."""
    register()
    journal = Journal(Path(tempfile.mkdtemp(prefix="hexbridge-")))
    atexit.register(_sum_up, journal, os.getpid(), redirect is not None)
    launch = json.dumps({"folder": str(journal.folder), "redirect": redirect and asdict(redirect)})
    _adopt(launch)
    os.environ[VARIABLE] = launch
    folders = [str(Path(__file__).absolute().with_name("_startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
