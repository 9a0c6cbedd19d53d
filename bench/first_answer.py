#!/usr/bin/env python3
"""Time the first answer of a dynamic model, and the closing of its session: first_answer.py roberta-dynamic

The NPU, with default options and an empty cache, and our CPU backend take turns, each in a fresh process, and medians
count. The session is closed a while after the answer, when the NPU's graph is being compiled.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import models
from targets import open_session


def seconds(name: str, target: str, pause: float) -> tuple[float, float]:
    path, feed = models.load(name)
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        session = open_session(path, target, {"cache_dir": cache} if target == "htp" else {}, strict=False)
        session.run(None, feed)
        first = time.perf_counter() - began
        time.sleep(pause if target == "htp" else 0)
        began = time.perf_counter()
        del session
        return first, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in arguments.names:
            # Each round closes the session at another stage of the compile.
            rounds = [
                [pool.submit(seconds, name, target, 1.5 * turn).result() for target in ("htp", "cpu")]
                for turn in range(arguments.rounds)
            ]
            npu, cpu = (statistics.median(first for first, _ in side) for side in zip(*rounds, strict=True))
            closings = [closing for (_, closing), _ in rounds]
            print(
                f"{name}: first answer {npu:.2f} s on htp and {cpu:.2f} s on cpu, a ratio of {npu / cpu:.2f}; "
                f"closing takes {statistics.median(closings):.2f} s, and at most {max(closings):.2f} s"
            )


if __name__ == "__main__":
    main()
