#!/usr/bin/env python3
"""Time how soon a session on the NPU is ready, from our cache and in Qualcomm's provider: second_start.py roberta vit

Each session has a new process. Ours fills an empty cache once; Qualcomm's compiles every time. Later starts take turns,
and their median counts. ONNX Runtime's CPU provider shows what merely loading the model costs.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import models
from targets import open_session


def seconds_to_open(path: str, target: str, options: dict[str, str]) -> float:
    began = time.perf_counter()
    session = open_session(path, target, options, strict=target == "htp")
    seconds = time.perf_counter() - began
    del session
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in args.names:
            path, _ = models.load(name)
            with tempfile.TemporaryDirectory() as cache:
                starts = [("htp", {"cache_dir": cache}), ("qualcomm", {}), ("ort", {})]
                first = pool.submit(seconds_to_open, path, *starts[0]).result()
                rounds = [[pool.submit(seconds_to_open, path, *s).result() for s in starts] for _ in range(args.rounds)]
            second, theirs, cpu = map(statistics.median, zip(*rounds, strict=True))
            times = f"Qualcomm {theirs:5.2f} s  first {first:5.2f} s  second {second:5.2f} s  CPU provider {cpu:5.2f} s"
            print(f"{name:12}{times}  {theirs / second:.1f}x")


if __name__ == "__main__":
    main()
