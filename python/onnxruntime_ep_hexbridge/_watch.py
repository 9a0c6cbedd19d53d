"""Reaching the report of a live session. src/ort/watch.h is the other side."""

import contextlib
import ctypes
import functools
import itertools
import json
import os
import sys
from collections.abc import Iterator
from typing import Any

from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._library import EP_NAME, get_library_path

_numbers = itertools.count(1)


@functools.cache
def _provider() -> ctypes.CDLL:
    library = ctypes.CDLL(get_library_path())
    library.HexbridgeAnnounce.argtypes = [ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p]
    library.HexbridgeAnnounce.restype = None
    library.HexbridgeReport.argtypes = [ctypes.c_int64]
    library.HexbridgeReport.restype = ctypes.c_char_p
    return library


def _own_group() -> str:
    """What the workers of one multiprocessing program have in common with it: the number of its process."""
    multiprocessing = sys.modules.get("multiprocessing")
    parent = multiprocessing.parent_process() if multiprocessing else None
    return str(parent.pid if parent else os.getpid())


@contextlib.contextmanager
def announcing(session: Any, group: str = "", summary_file: str = "") -> Iterator[None]:
    """Has the provider keep a report for the session that this thread creates in the block."""
    session._hexbridge_number = number = next(_numbers)
    texts = (text.encode(errors="surrogateescape") for text in (group or _own_group(), summary_file))
    _provider().HexbridgeAnnounce(number, *texts)
    try:
        yield
    finally:
        _provider().HexbridgeAnnounce(0, b"", b"")


def report(session: Any) -> dict[str, Any]:
    """What runs where in a live InferenceSession, and why: the dictionary that the option `report_path` writes.

    It counts every run so far. The session must have been created after `register()`, in this process.
    """
    if not callable(getattr(session, "get_providers", None)):
        raise UsageError(f"report() takes an onnxruntime.InferenceSession, not a {type(session).__name__}")
    if EP_NAME not in session.get_providers():
        raise UsageError(f"the session is not on Hexbridge: its providers are {', '.join(session.get_providers())}")
    if not hasattr(session, "_hexbridge_number"):
        raise UsageError("the session keeps no report, since it was created before register() was called")
    if not (text := _provider().HexbridgeReport(session._hexbridge_number)):
        raise UsageError(
            "the session has no report: the providers before Hexbridge took every node, the model is only constants, "
            "or the session was created before this process forked"
        )
    found: dict[str, Any] = json.loads(text)
    return found
