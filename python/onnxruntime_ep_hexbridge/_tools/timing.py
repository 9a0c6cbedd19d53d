"""Timing a model on a backend and on ONNX Runtime's CPU provider, each in a process of its own."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from onnxruntime_ep_hexbridge._errors import HexbridgeError
from onnxruntime_ep_hexbridge._notices import ShowText, note
from onnxruntime_ep_hexbridge._results.bench import Timing
from onnxruntime_ep_hexbridge._runner import worker_state
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._runner.sessions import Feed

ROUNDS = 5
# ONNX Runtime's threads spin for a while after a run, and would slow the other side.
SETTLE_S = 0.05


@contextlib.contextmanager
def _sampled_memory(process: psutil.Process) -> Iterator[list[int]]:
    """Yields a list that fills with the resident size of the process and its children, until the block ends."""
    samples = [process.memory_info().rss]
    done = threading.Event()

    def sample() -> None:
        family, turn = [process], 0
        while not done.wait(0.005):
            with contextlib.suppress(psutil.Error):
                # Finding children reads the table of all processes, which is too slow to do for every sample.
                family = [process, *process.children()] if (turn := turn + 1) % 40 == 0 else family
                samples.append(sum(member.memory_info().rss for member in family))

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def time_both(
    model: Path, config: SessionConfig, feed: Feed, runs: int | None, seconds: float, update: ShowText
) -> tuple[Timing, Timing | None]:
    """Times the backend, and the CPU provider unless it cannot run the model.

    Each gets `runs` runs, or `seconds` if that is None. They take turns, so that both meet the same load.
    """
    with Child() as ours, Child() as theirs:
        sides = []
        for child, chosen in (ours, config), (theirs, config.reference()):
            process = psutil.Process(child.call(worker_state.prepare, feed))
            try:
                with _sampled_memory(process) as samples:
                    create_s = child.call(worker_state.create, model, chosen)
                    outputs, run_s = child.call(worker_state.run)
            except HexbridgeError as error:
                if child is ours:
                    raise
                note(f"ONNX Runtime's CPU provider cannot run this model, so it is left out: {error}")
                continue
            sides.append((child, process, samples[0], Timing(outputs, create_s + run_s, max(samples) - samples[0])))
            time.sleep(SETTLE_S)
        update("Timing")
        for turn in range(ROUNDS):
            for child, _, _, timing in sides:
                share = None if runs is None else len(range(turn, runs, ROUNDS))
                timing.latencies += child.call(worker_state.time_runs, share, seconds / ROUNDS)
                time.sleep(SETTLE_S)
        for _, process, before, timing in sides:
            timing.held_bytes = max(process.memory_info().rss - before, 0)
            timing.peak_bytes = max(timing.peak_bytes, timing.held_bytes)
    return sides[0][-1], sides[1][-1] if len(sides) > 1 else None
