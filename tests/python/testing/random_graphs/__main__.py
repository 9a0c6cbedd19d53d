"""Hunts for graphs that a target gets wrong: python -m random_graphs TARGET FIRST_SEED COUNT

Run it from tests/python/testing.

The target npu-on-cpu is the CPU backend with npu_rewrites=1. A refusal is no fault. A result is wrong only if it
departs by more than a noisy twin of the model does, in which every float is disturbed by the target's rounding and
every quantised value by a step. A wrong graph is shrunk, and printed with its operators. The last line is the tally,
and the exit code is 0 only if nothing is at fault.
"""

import argparse
import collections
import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_ep_hexbridge

from .case import Case
from .families import FAMILIES
from .judge import FAULTS, TARGETS, answer, judge
from .models import reference
from .shrink import shrink

SECONDS_FOR_A_SEED = 120


def try_the_reference(case):
    """ONNX Runtime itself crashes on some graphs, most with an empty tensor or in its optimiser. Those are invalid."""
    for size in case.sizes:
        answer(case, size)
    if case.optimise:
        with contextlib.suppress(Exception):
            reference(case.model(), True)


def run_seeds(arguments):
    """The work of the child process, which a crash or a hang ends. It prints two lines for each seed."""
    onnxruntime_ep_hexbridge.register()
    ort.set_default_logger_severity(4)
    np.seterr(all="ignore")
    for seed in range(arguments.first, arguments.first + arguments.count):
        signal.alarm(SECONDS_FOR_A_SEED)
        case = Case(seed, arguments.target, arguments.family)
        if arguments.optimise:
            case.optimise = arguments.optimise == "on"
        if case.outputs:
            try_the_reference(case)
        print("built", seed, flush=True)
        verdict, detail = judge(case) if case.outputs else ("invalid", "")
        if verdict in FAULTS and not arguments.no_shrink:
            signal.alarm(5 * SECONDS_FOR_A_SEED)
            shrink(case, verdict)
            detail = judge(case)[1]
        if verdict in FAULTS:
            short = {"QuantizeLinear": "Q", "DequantizeLinear": "DQ"}
            detail = f"[{' '.join(short.get(node.op_type, node.op_type) for node in case.build()[0])}] {detail}"
            detail += f" {case.options}" * bool(case.options) + " from a context model" * case.saved
            if arguments.save:
                arguments.save.mkdir(parents=True, exist_ok=True)
                onnx.save(case.model(), arguments.save / f"{arguments.target}-{seed}.onnx")
                np.savez(arguments.save / f"{arguments.target}-{seed}.npz", **case.feed(None))
        print(verdict, seed, " ".join(detail.split()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--family", choices=FAMILIES)
    parser.add_argument("--optimise", choices=["on", "off"], help="ONNX Runtime's optimiser; else the seed chooses")
    parser.add_argument("--save", type=Path, help="a folder for the shrunk models and their inputs")
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        return run_seeds(arguments)
    tally, seed, end = collections.Counter(), arguments.first, arguments.first + arguments.count
    flags = ["--child"] + ["--no-shrink"] * arguments.no_shrink
    flags += [f"--{key}={value}" for key in ("family", "optimise", "save") if (value := getattr(arguments, key))]
    while seed < end:
        command = [sys.executable, "-m", __package__, arguments.target, str(seed), str(end - seed), *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as child:
            built = False
            for line in child.stdout:
                verdict, _, rest = line.partition(" ")
                if rest.split()[:1] != [str(seed)]:
                    continue
                built = verdict == "built"
                if not built:
                    tally[verdict] += 1
                    seed += 1
                if verdict in (*FAULTS, "refused"):
                    print(line, end="", flush=True)
        if seed < end:
            if child.returncode > 0:
                sys.exit(f"the generator failed at seed {seed}")
            verdict = "invalid" if not built else "hang" if child.returncode == -signal.SIGALRM else "crash"
            print(verdict, seed, f"signal {-child.returncode}", flush=True)
            tally[verdict] += 1
            seed += 1
    faults = sum(tally[verdict] for verdict in FAULTS)
    print(
        f"{faults} of {arguments.count} graphs are at fault on {arguments.target}:",
        ", ".join(f"{n} {v}" for v, n in tally.most_common()),
    )
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
