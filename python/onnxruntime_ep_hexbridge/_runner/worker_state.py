"""A session that a Child holds between calls, so that creating it and running it are timed apart."""

import os
import time
from pathlib import Path
from typing import Any

from onnxruntime_ep_hexbridge._runner import sessions
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.sessions import Feed

_state: dict[str, Any] = {}


def prepare(feed: Feed) -> int:
    """Does what is no part of a timed step, such as freeing the last session. Returns the id of the process."""
    sessions.import_runtime()
    _state.clear()
    _state["feed"] = feed
    return os.getpid()


def create(model: Path, config: SessionConfig) -> float:
    start = time.perf_counter()
    _state["session"] = sessions.open_session(model, config)
    return time.perf_counter() - start


def run() -> tuple[Feed, float]:
    start = time.perf_counter()
    with sessions.runtime_errors():
        values = _state["session"].run(None, _state["feed"])
    seconds = time.perf_counter() - start
    return sessions.tensors_of(_state["session"], values), seconds


def time_runs(count: int | None, seconds: float) -> list[float]:
    """Of `count` runs, or else of as many as fill the seconds."""
    latencies: list[float] = []
    end = time.perf_counter() + seconds
    with sessions.runtime_errors():
        while len(latencies) < count if count is not None else not latencies or time.perf_counter() < end:
            start = time.perf_counter()
            _state["session"].run(None, _state["feed"])
            latencies.append(time.perf_counter() - start)
    return latencies
