"""Functions to call in a Child, which keep one session between calls, so that each step is timed on its own.

Call `prepare`, then `create`, and then `run` or `time_runs` as often as needed.
"""

import os
import time
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.sessions import Feed

_state: dict[str, Any] = {}


def prepare(feed: Feed) -> int:
    """Frees the last session and stores the inputs, so that neither is timed. Returns the id of the process."""
    sessions.import_runtime()
    _state.clear()
    _state["feed"] = feed
    return os.getpid()


def create(model: Path, config: SessionConfig) -> float:
    """Creates the session, and returns the seconds that it took."""
    start = time.perf_counter()
    _state["session"] = sessions.open_session(model, config)
    return time.perf_counter() - start


def run() -> tuple[Feed, float]:
    """Runs the session once, and returns the outputs and the seconds that it took."""
    start = time.perf_counter()
    with sessions.runtime_errors():
        values = _state["session"].run(None, _state["feed"])
    seconds = time.perf_counter() - start
    return sessions.tensors_of(_state["session"], values), seconds


def time_runs(count: int | None, seconds: float) -> list[float]:
    """The latencies of `count` runs, or if that is None, of as many as fill `seconds`."""
    latencies: list[float] = []
    end = time.perf_counter() + seconds
    with sessions.runtime_errors():
        while len(latencies) < count if count is not None else not latencies or time.perf_counter() < end:
            start = time.perf_counter()
            _state["session"].run(None, _state["feed"])
            latencies.append(time.perf_counter() - start)
    return latencies
