#!/usr/bin/env python3
"""Measure what checked answers cost: checks.py time squeezenet minilm, or checks.py probes resnet50 vit

time    Runs each model on the NPU with verify=off and verify=on, in fresh processes that take turns. The NPU's own
        time, which the profile gives, is taken off, so that the figures are the host's, with the emulator too.
probes  Prices each model with and without its probes, as the compiler estimates them for soc_model 52. The model gets
        an open batch, so that the CPU answers and the probes are chosen without a run on the emulator.
"""

import argparse
import csv
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import models
import onnx
import psutil
from targets import open_session

Result = TypeVar("Result")
LATER_RUNS = 5


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def host_costs(name: str, verify: str) -> list[float]:
    """The host's milliseconds for the first run and for a later one, and the peak and the final resident megabytes."""
    path, feed = models.load(name)
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.csv")
        options = {"verify": verify, "profiling_level": "basic", "profiling_file_path": str(profile)}
        session = open_session(path, "htp", options)
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
        walls = []
        for _ in range(1 + LATER_RUNS):
            start = time.perf_counter()
            session.run(None, feed)
            walls.append((time.perf_counter() - start) * 1e3)
        rows = csv.DictReader(profile.read_text(encoding="utf-8").splitlines())
        on_npu = [int(row["Time"]) / 1e3 for row in rows if row["Event Identifier"] == "QNN (execute) time"]
    first, *later = (wall - npu for wall, npu in zip(walls, on_npu, strict=True))
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    peak = int(status["VmHWM"].split()[0]) / 1024
    return [first, statistics.median(later), peak, psutil.Process().memory_info().rss / 2**20]


def show_times(name: str, rounds: int) -> None:
    turns = [[in_fresh_process(host_costs, name, verify) for verify in ("off", "on")] for _ in range(rounds)]
    off, on = ([statistics.median(column) for column in zip(*side, strict=True)] for side in zip(*turns, strict=True))
    print(
        f"{name:18} first run +{on[0] - off[0]:.0f} ms, a guarded run {on[1] - off[1]:+.2f} ms, "
        f"peak {on[2]:.0f} MB against {off[2]:.0f}, then {on[3]:.0f} MB against {off[3]:.0f}",
        flush=True,
    )


def compiled_graph(name: str, verify: str) -> dict[str, Any]:
    path, feed = models.load(name)
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = {"soc_model": "52", "vtcm_mb": "8", "verify": verify, "report_path": str(report)}
        session = open_session(model.SerializeToString(), "htp", options, strict=False)
        session.run(None, feed)
        while not (graphs := json.loads(report.read_text(encoding="utf-8"))["graphs"]):
            time.sleep(0.2)
        del session
    graph: dict[str, Any] = graphs[0]
    return graph


def probe_cost(name: str) -> float:
    checked = in_fresh_process(compiled_graph, name, "on")
    plain = in_fresh_process(compiled_graph, name, "off") if checked["probes"] else checked
    with_probes, without = (sum(s.get("estimated_cycles", 0) for s in g["stages"]) for g in (checked, plain))
    print(
        f"{name:18} {checked['probes']:3} probes, {with_probes / 1e6:8.3f}M cycles against {without / 1e6:8.3f}M",
        flush=True,
    )
    return float(with_probes / without)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["time", "probes"])
    parser.add_argument("names", nargs="+", metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "probes":
        print(f"Probes cost {statistics.mean(map(probe_cost, arguments.names)) - 1:.2%} of the cycles in the mean")
        return
    for name in arguments.names:
        show_times(name, arguments.rounds)


if __name__ == "__main__":
    main()
