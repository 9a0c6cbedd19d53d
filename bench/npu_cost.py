#!/usr/bin/env python3
"""Price models on the NPU, ours beside Qualcomm's provider: npu_cost.py resnet50-w8a8 vit my_model.onnx

The price is the cycles that Qualcomm's compiler estimates for v73 with 8 MB (soc_model 52). It repeats exactly, and is
not a time on a device. Qualcomm's provider gets the better of optimisation modes 0 and 3, and what it leaves to the CPU
is free. Ours must take the whole model, and scores at most 1 if more of its operators have no price.

Beside the gain in cycles is the gain in the time that is predicted for an X Elite. It is in brackets where `hexbridge
check` would trust one of the two times too little to print it.

Our answer is checked against ONNX Runtime's, on our CPU backend with the NPU's rewrites, and with --emulate on the
emulator too, which does under 1 GMAC/s. A wrong one makes the exit status 1. A file gets the inputs.npz beside it,
or else seeded noise.
"""

import argparse
import csv
import math
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import models
import numpy as np
import onnx
from onnxruntime_ep_hexbridge._results.prediction import Usage
from onnxruntime_ep_hexbridge._tools import prediction
from targets import open_session

MODE = "htp_graph_finalization_optimization_mode"
CHIP = {"soc_model": "52", "vtcm_mb": "8"}
CYCLES = "Simulated (Accelerator exec cycles)"
UPPER_CYCLES = "Simulated (Accelerator exec cycles (upper estimate))"
UNPRICED = "Missing Ops (Number of Ops with no Costs associated)"


class Price(NamedTuple):
    cycles: int
    partitions: int
    unpriced: int
    cpu_seconds: float
    port_bytes: int  # of the model's inputs and outputs; an open size counts as 1
    events: dict[str, list[int]]  # the values of each event of the compiler's profile, one for each partition

    def __str__(self) -> str:
        return (
            f"{self.cycles / 1e6:8.3f}M, {self.partitions:2} parts, {self.unpriced} unpriced, {self.cpu_seconds:5.1f} s"
        )


def most_gain(ours: Price, theirs: Price) -> float:
    """The highest ratio that we may score. Operators with no price earn nothing."""
    return 1 if ours.unpriced > theirs.unpriced else math.inf


def dtype_of(kind: str) -> np.dtype:
    """`kind` is ONNX Runtime's, such as "tensor(float)"."""
    element = onnx.TensorProto.DataType.Value(kind.removeprefix("tensor(").removesuffix(")").upper())
    return onnx.helper.tensor_dtype_to_np_dtype(element)


def bytes_of(kind: str, shape: list[int | str | None]) -> int:
    return dtype_of(kind).itemsize * math.prod(dim for dim in shape if isinstance(dim, int))


def compile_model(path: str, target: str, options: dict[str, str], must_be_whole: bool = False) -> Price:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.csv")
        fixed = CHIP | {"profiling_level": "basic", "profiling_file_path": str(profile)}
        # In this process, so that its CPU time holds the compiler's. Tuning needs a child that it can stop.
        if target == "htp" and "tune_s" not in options:
            fixed["compile_in_process"] = "1"
        start = time.process_time()
        session = open_session(path, target, fixed | options, strict=must_be_whole or target == "htp")
        seconds = time.process_time() - start
        rows = list(csv.DictReader(profile.read_text(encoding="utf-8").splitlines()))

    events = defaultdict(list)
    for row in rows:
        events[row["Event Identifier"]].append(int(row["Time"]))
    port_bytes = sum(bytes_of(port.type, port.shape) for port in (*session.get_inputs(), *session.get_outputs()))
    return Price(sum(events[CYCLES]), len(events[CYCLES]), sum(events[UNPRICED]), seconds, port_bytes, events)


def run_model(path: str, target: str, options: dict[str, str], feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    return open_session(path, target, options if target == "cpu" else CHIP | options).run(None, feed)


def price(path: str, target: str, options: dict[str, str]) -> Price:
    """In a fresh process, since one can hold only one of the two providers."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(compile_model, path, target, options).result()


def inputs_for(path: str) -> dict[str, np.ndarray]:
    if (saved := Path(path).with_name("inputs.npz")).exists():
        return dict(np.load(saved))
    random = np.random.default_rng(0)
    ports = open_session(path, "ort").get_inputs()
    return {port.name: random.uniform(0, 2, port.shape).astype(dtype_of(port.type)) for port in ports}


def check_answers(name: str, options: dict[str, str], emulate: bool) -> bool:
    """Prints how far off our answers are, and says whether they are near enough. This process holds our provider."""
    if Path(name).is_file():
        path, feed = name, inputs_for(name)
        expected = models.run_as_written(path, feed)
        # Rounding grows through a deep quantised model. ONNX Runtime's own rewrites show by how much.
        allowed = max(6e-2, 1.5 * models.distance(open_session(path, "ort").run(None, feed), expected))
    else:
        path, feed = models.load(name)
        expected, allowed = models.expectation(name, npu=True)
    is_right = True
    runs = {"cpu": {"npu_rewrites": "1"}} | ({"htp": options | {"verify": "off"}} if emulate else {})
    for target, own in runs.items():
        error = models.distance(run_model(path, target, own, feed), expected)
        print(f"{'':18} on {target}: {error:.1e} off, {allowed:.1e} allowed{'' if error <= allowed else ': WRONG'}")
        is_right &= error <= allowed
    return is_right


def activations_of(path: str) -> str:
    """The precision that most of a model's quantisers have."""
    graph = onnx.load(path, load_external_data=False).graph
    wide = {one.name for one in graph.initializer if one.data_type in (onnx.TensorProto.UINT16, onnx.TensorProto.INT16)}
    quantizers = [node for node in graph.node if node.op_type == "QuantizeLinear"]
    kinds = Counter("16-bit" if node.input[-1] in wide else "8-bit" for node in quantizers)
    return kinds.most_common(1)[0][0] if kinds else "float"


def predicted(cost: Price, activations: str) -> tuple[float, bool]:
    """Milliseconds on an X Elite, and whether they can be trusted."""
    spread = sum(cost.events[UPPER_CYCLES]) / cost.cycles
    usage = Usage(cost.cycles, spread, cost.unpriced, cost.partitions, cost.port_bytes, {activations: 1})
    is_trusted = prediction.predict(usage, {"soc_model": prediction.X_ELITE, "vtcm_mb": 8}).us is not None
    return prediction.fits()[prediction.X_ELITE].microseconds(usage) / 1000, is_trusted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", metavar="MODEL", help="a model of zoo.py, or an ONNX file of fixed shapes")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="for our provider")
    parser.add_argument("--emulate", action="store_true", help="check our answers on the emulator too")
    arguments = parser.parse_args()
    if any("=" not in option for option in arguments.option):
        parser.error("--option takes KEY=VALUE")
    options = dict(option.split("=", 1) for option in arguments.option)
    in_cycles, in_time, are_right = [], [], True
    for name in arguments.names:
        path = name if Path(name).is_file() else models.load(name)[0]
        ours = price(path, "htp", options)
        theirs = min(price(path, "qualcomm", {MODE: mode}) for mode in "03")
        activations = activations_of(path)
        (our_ms, their_ms), trusted = zip(predicted(ours, activations), predicted(theirs, activations), strict=True)
        most = most_gain(ours, theirs)
        in_cycles.append(min(theirs.cycles / ours.cycles, most))
        in_time.append(min(their_ms / our_ms, most))
        times = f"{their_ms:.2f} to {our_ms:.2f} ms, {in_time[-1]:.2f}x"
        times = times if all(trusted) else f"({times})"
        print(f"{name:18} Qualcomm's {theirs} | ours {ours} | {in_cycles[-1]:.2f}x | {times}", flush=True)
        are_right &= check_answers(name, options, arguments.emulate)
    for title, mean in ("Geometric mean", statistics.geometric_mean), ("Median", statistics.median):
        print(f"{title}: {mean(in_cycles):.2f} times fewer cycles, and {mean(in_time):.2f} times less predicted time")
    return int(not are_right)


if __name__ == "__main__":
    sys.exit(main())
