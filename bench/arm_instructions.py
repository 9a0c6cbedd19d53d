#!/usr/bin/env python3
"""Count the Arm instructions of one run of a model, ours and ONNX Runtime's: arm_instructions.py squeezenet minilm

It builds the libraries as the Linux wheel does, and runs both engines on one thread under qemu. Only each engine's
second run is counted, so loading and planning are left out. "Vector" counts the instructions for the vector units,
without loads and stores. These are counts, not times: they know nothing of caches or of stalls.
"""

import argparse
import bisect
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import arm_builds
import models
import numpy as np
from targets import open_session

# qemu's processors that have the instructions of a Cortex-A78, and those of Oryon.
PROCESSORS = {"sdot": "neoverse-n1", "i8mm": "max,sve=off,sme=off,pauth=off"}
ENGINES = ("cpu", "ort")
BACKEND = "libHexbridgeCpu.so"


def run_emulated(work: Path, name: str, engines: list[str]) -> None:
    """Runs under qemu, where a call of getppid() makes arm_counter.cc write its counts."""
    path, feed = models.load(name)
    for engine in engines:
        session = open_session(path, engine, threads=1)
        session.run(None, feed)
        os.getppid()
        outputs = session.run(None, feed)
        os.getppid()
        (work / "counts").rename(work / f"{engine}.counts")
        np.savez(work / f"{engine}.npz", *outputs)
        (work / f"{engine}.maps").write_text(Path("/proc/self/maps").read_text())


def emulator(work: Path, processor: str) -> tuple[list[str | Path], dict[str, str]]:
    """The command and the environment that start Python for Arm, with our libraries and the counter."""
    libraries = arm_builds.build("linux", ["onnxruntime_ep_hexbridge", "HexbridgeCpu"]) / "out"
    packages = '"$(pinned onnxruntime)" "$(pinned onnx)" packaging psutil rich'
    platforms = "--python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64"
    environment = arm_builds.toolbox(f"use_linux_arm; pypi site-counting {platforms} {packages}")
    environment |= {
        "PYTHONPATH": f"{arm_builds.TOOLS / 'site-counting'}:{arm_builds.ROOT / 'python'}",
        "HEXBRIDGE_LIBRARY_DIR": str(libraries),
        "OPENBLAS_NUM_THREADS": "1",
        "QEMU_CPU": PROCESSORS[processor],
    }
    plugin = work / "counter.so"
    source = Path(__file__).with_name("arm_counter.cc")
    subprocess.run(["c++", "-std=c++20", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
    python = Path(environment["QEMU_LD_PREFIX"]) / "usr/bin/python3.11"
    return [environment["QEMU_EXECVE"], "-plugin", f"{plugin},counts={work / 'counts'}", python], environment


def read_blocks(path: Path) -> list[tuple[int, int, int]]:
    """For each block that ran: its address, and how many instructions and vector instructions it ran in all."""
    blocks = []
    for line in path.read_text().splitlines():
        address, runs, *words = (int(field, 16) for field in line.split())
        # Bits 27 to 25 are all set in the encodings of floating-point and vector arithmetic, and in no others.
        blocks.append((address, runs * len(words), runs * sum(word >> 25 & 7 == 7 for word in words)))
    return blocks


def print_profile(work: Path, library: Path) -> None:
    """Print the functions of our backend that ran the most instructions."""
    listing = subprocess.check_output(["nm", "--numeric-sort", "--demangle", "--defined-only", library], text=True)
    symbols = [(int(line[:16], 16), line[19:]) for line in listing.splitlines()]
    maps = (work / "cpu.maps").read_text().splitlines()
    base = next(int(line.partition("-")[0], 16) for line in maps if line.endswith(library.name))
    totals: Counter[str] = Counter()
    for address, count, _ in read_blocks(work / "cpu.counts"):
        index = bisect.bisect(symbols, address - base, key=lambda symbol: symbol[0])
        totals[symbols[index - 1][1] if 0 < index < len(symbols) else "other libraries"] += count
    for name, count in totals.most_common(12):
        print(f"{count / 1e6:12.2f}  {name.replace('hb::cpu::', '')[:130]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--processor", choices=PROCESSORS, default="i8mm")
    parser.add_argument("--profile", action="store_true", help="list our busiest functions, and leave out ONNX Runtime")
    parser.add_argument("--emulated-in", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    engines = list(ENGINES[:1] if args.profile else ENGINES)
    if args.emulated_in:
        return run_emulated(args.emulated_in, args.names[0], engines)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        command, environment = emulator(work, args.processor)
        print(f"{'millions':20}" + "".join(f"{engine + ': all':>12}{'vector':>9}" for engine in engines))
        for name in args.names:
            expected, allowed = models.expectation(name, npu=False)
            arguments = [__file__, name, f"--emulated-in={work}", *["--profile"] * args.profile]
            subprocess.run([*command, *arguments], env=environment, check=True)
            row = f"{name:20}"
            for engine in engines:
                if models.distance(list(np.load(work / f"{engine}.npz").values()), expected) > allowed:
                    sys.exit(f"{name}: the answer of {engine} is wrong")
                _, everything, vector = map(sum, zip(*read_blocks(work / f"{engine}.counts"), strict=True))
                row += f"{everything / 1e6:12.1f}{vector / 1e6:9.1f}"
            print(row, flush=True)
            if args.profile:
                print_profile(work, Path(environment["HEXBRIDGE_LIBRARY_DIR"]) / BACKEND)


if __name__ == "__main__":
    main()
