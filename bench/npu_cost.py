#!/usr/bin/env python3
"""Price models on the NPU, ours beside Qualcomm's provider: npu_cost.py resnet50-w8a8 vit my_model.onnx

The price is the cycles that Qualcomm's compiler estimates for v73 with 8 MB (soc_model 52). It repeats exactly, and is
not a time on a device. Qualcomm's provider gets the better of optimisation modes 0 and 3, and what it leaves to the CPU
is free. Ours must take the whole model, and scores at most 1 if more of its operators have no price.
"""

import argparse
import csv
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import models
from targets import open_session

MODE = "htp_graph_finalization_optimization_mode"


class Price(NamedTuple):
    cycles: int
    partitions: int
    unpriced: int
    cpu_seconds: float

    def __str__(self) -> str:
        return (
            f"{self.cycles / 1e6:8.3f}M, {self.partitions:2} parts, {self.unpriced} unpriced, {self.cpu_seconds:5.1f} s"
        )


def compile_model(path: str, target: str, options: dict[str, str]) -> Price:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.csv")
        fixed = {"soc_model": "52", "vtcm_mb": "8", "profiling_level": "basic", "profiling_file_path": str(profile)}
        # In this process, so that its CPU time holds the compiler's. Tuning needs a child that it can stop.
        if target == "htp" and "tune_s" not in options:
            fixed["compile_in_process"] = "1"
        start = time.process_time()
        open_session(path, target, fixed | options, strict=target == "htp")
        seconds = time.process_time() - start
        rows = list(csv.DictReader(profile.read_text(encoding="utf-8").splitlines()))

    def values(event: str) -> list[int]:
        return [int(row["Time"]) for row in rows if row["Event Identifier"].startswith(event)]

    cycles = values("Simulated (Accelerator exec cycles)")
    return Price(sum(cycles), len(cycles), sum(values("Missing Ops")), seconds)


def price(path: str, target: str, options: dict[str, str]) -> Price:
    """In a fresh process, since one can hold only one of the two providers."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(compile_model, path, target, options).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", metavar="MODEL", help="a model of zoo.py, or an ONNX file of fixed shapes")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="for our provider")
    arguments = parser.parse_args()
    if any("=" not in option for option in arguments.option):
        parser.error("--option takes KEY=VALUE")
    options = dict(option.split("=", 1) for option in arguments.option)
    ratios = []
    for name in arguments.names:
        path = name if Path(name).is_file() else models.load(name)[0]
        ours = price(path, "htp", options)
        theirs = min(price(path, "qualcomm", {MODE: mode}) for mode in "03")
        ratio = theirs.cycles / ours.cycles
        ratios.append(min(ratio, 1) if ours.unpriced > theirs.unpriced else ratio)
        print(f"{name:18} Qualcomm's {theirs} | ours {ours} | {ratios[-1]:.2f}x", flush=True)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f} times fewer cycles")


if __name__ == "__main__":
    main()
