#!/usr/bin/env python3
"""Time how soon a session on the NPU is ready, from our cache and in Qualcomm's provider: second_start.py roberta vit

Each session has a new process. Ours starts twice with a cache that is empty at first; Qualcomm's compiles every time.
"""

import argparse
import multiprocessing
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
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in parser.parse_args().names:
            path, _ = models.load(name)
            with tempfile.TemporaryDirectory() as cache:
                starts = [("qualcomm", {}), *[("htp", {"cache_dir": cache})] * 2]
                theirs, first, second = (pool.submit(seconds_to_open, path, *start).result() for start in starts)
            times = f"Qualcomm {theirs:6.2f} s  first {first:6.2f} s  second {second:6.2f} s"
            print(f"{name:20}{times}  {theirs / second:.1f}x")


if __name__ == "__main__":
    main()
