#!/usr/bin/env python3
"""Time a batch against a single item on our CPU backend: batch.py resnet50-dynamic roberta-dynamic

One batch and as many single runs take turns in one session, so that both see the same noise. The median turn counts.
"""

import argparse
import statistics
import time

import models
import numpy as np
from targets import open_session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    for name in args.names:
        path, single = models.load(name)
        session = open_session(path, "cpu", threads=args.threads)
        feeds = [single, {key: np.repeat(value, args.batch, 0) for key, value in single.items()}]
        turns: list[list[float]] = [[], []]
        for _ in range(args.rounds):
            for index, runs in enumerate([args.batch, 1]):
                began = time.perf_counter()
                for _ in range(runs):
                    session.run(None, feeds[index])
                turns[index].append((time.perf_counter() - began) / runs)
        one, batch = map(statistics.median, turns)
        print(f"{name:20}{one * 1e3:9.2f} ms for 1{batch * 1e3:9.2f} ms for {args.batch}  {batch / one:.1f}x")


if __name__ == "__main__":
    main()
