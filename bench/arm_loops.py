#!/usr/bin/env python3
"""Model the CPU backend's inner loops on Arm cores with llvm-mca, as the wheels' compilers build them: arm_loops.py

For each loop it prints the accesses to the stack (spills), and the share of its cycles that the multiplications alone
would take. These are models, not times: every load hits the first-level cache, and every branch is predicted. It fails
if a loop spills, or falls below its floor.

LLVM has no model of the Cortex-A78: -mcpu=cortex-a78 gets the Cortex-A57's, with half the multiply units. So this uses
the Neoverse N2's. That core descends from the A78, and has the same two vector units and three load units.
"""

import argparse
import re
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import arm_builds

CORES = {"Oryon": "oryon-1", "N2": "neoverse-n2"}
# LLVM's model of Oryon lacks these instructions, so each is replaced by one of the same kind that it has.
ORYON_STAND_INS = [
    (r"^(sdot .*)\.4b\[\d\]", r"\1.16b"),
    (r"^(?:[su]cvtf|fcvtns) (v\S+ v\S+s).*", r"frintn \1"),
    (r"^shll(2? .*), #16", r"ushll\1, #15"),
    (r"^fm(ax|in) ", "fadd "),
    (r"^nop", "mov xzr, x0"),
    (r"^prfu?m \w+,", "ldr xzr,"),
    (r"^ldrs?[bhw]? [wx](\w+, \[\w+)(, #\w+)?\]$", r"ldur x\1]"),
]


@dataclass(frozen=True)
class Loop:
    name: str
    target: str  # the CMake target that compiles it
    function: str  # a pattern for the name of its function
    multiplies: str  # a pattern for the mnemonics that do its multiplications
    floor: float = 0  # the least share that passes
    # A block of 32 weights is two rounds of the inner loop, and one of the loop around it, which scales the sums.
    is_blocked: bool = False


FLOATS, ROWS = "hb_float_kernels_portable", "hb_row_kernels_portable"
SDOT, SMMLA = "hb_qgemm_kernels_neon_dot", "hb_qgemm_kernels_neon_i8mm"
LOOPS = [
    Loop("fp32 GEMM", FLOATS, r"::Tile<5, 4, float>", "fmla", 0.9),
    Loop("fp32 GEMM, bfloat16 weights", FLOATS, r"::Tile<5, 4, hwy::bfloat16_t>", "fmla"),
    Loop("fp32 GEMM, fp16 weights", FLOATS, r"::Tile<5, 4, hwy::float16_t>", "fmla"),
    Loop("int8 and int16 GEMM, sdot", SDOT, r"::Tile<4, 4, false>", "sdot", 0.9),
    Loop("int8 and int16 GEMM, usmmla", SMMLA, r"::Tile<6, 4, false>", "usmmla", 0.85),
    Loop("int4 blocks, sdot", SDOT, r"::RoundedTile<4, 4>", "sdot", is_blocked=True),
    Loop("int4 blocks, smmla", SMMLA, r"::RoundedTile<4, 6>", "smmla", is_blocked=True),
    Loop("int4 blocks, one row, sdot", SDOT, r"::RoundedTile<4, 1>", "sdot", is_blocked=True),
    Loop("int4 blocks, one row, i8mm", SMMLA, r"::RoundedTile<4, 1>", "sdot", is_blocked=True),
    Loop("fp32 depthwise 3 x 3", FLOATS, r"::Depthwise3x3<1>", "fmla"),
    Loop("int8 depthwise 3 x 3", SDOT, r"::ConvolveLine<false>", "sdot"),
    Loop("int16 depthwise 3 x 3", SDOT, r"::ConvolveLine<true>", "sm(la|ul)l2?"),
    Loop("int8 requantisation", ROWS, r"<4>::RunFastPath<\(.*\)1>", "fmla"),
    Loop("attention, many queries", FLOATS, r"::LaneTile<6, 4>", "fmla", 0.9),
    Loop("attention, few queries, scores", FLOATS, r"::ScoreFew<4>", "fmla", 0.9),
    Loop("attention, few queries, values", FLOATS, r"::WeighFew<4>", "fmla", 0.9),
]

Code = dict[int, str]  # a function's instructions, by address


def llvm(tool: str, *arguments: str | Path, text: str = "") -> str:
    return subprocess.check_output([arm_builds.TOOLS / "llvm" / "bin" / tool, *arguments], input=text, text=True)


@cache
def functions_of(folder: Path, target: str) -> dict[str, Code]:
    (path,) = (path for path in folder.glob(f"**/{target}.dir/Unity/*") if path.suffix in (".o", ".obj"))
    functions: dict[str, Code] = {}
    for line in llvm("llvm-objdump", "-dC", "--no-show-raw-insn", "--mattr=+dotprod,+i8mm", path).splitlines():
        if label := re.fullmatch(r"\w+ <(.*)>:", line):
            code = functions.setdefault(label[1], {})
        elif instruction := re.fullmatch(r" *(\w+):\s+(.*?)\s*(<.*|//.*)?", line):
            code[int(instruction[1], 16)] = " ".join(instruction[2].split())
    return functions


def mnemonic(instruction: str) -> str:
    return instruction.split()[0]


def is_branch(instruction: str) -> bool:
    return bool(re.fullmatch(r"b|b\.\w+|[ct]bn?z", mnemonic(instruction)))


def successors(code: Code, address: int) -> list[int]:
    instruction = code[address]
    targets = [int(instruction.split()[-1], 16)] if is_branch(instruction) else []
    if mnemonic(instruction) not in ("b", "br", "ret"):
        targets.append(address + 4)
    return [target for target in targets if target in code]


def shortest_cycle(code: Code, start: int, through: str = "") -> list[str]:
    """The fewest instructions that lead from `start` back to it, by way of one that matches `through`."""
    paths = deque([([start], False)])
    seen = set()
    while paths:
        path, has_passed = paths.popleft()
        for address in successors(code, path[-1]):
            state = address, has_passed or bool(re.match(through, code[address]))
            if state == (start, True):
                return [code[step] for step in path]
            if state not in seen:
                seen.add(state)
                paths.append(([*path, address], state[1]))
    return []


def multiplications(instructions: list[str], loop: Loop) -> list[str]:
    return [instruction for instruction in instructions if re.fullmatch(loop.multiplies, mnemonic(instruction))]


def hot_path(code: Code, loop: Loop) -> list[str]:
    """One round of the innermost loop with the most multiplications, by the shortest way that loads a vector."""
    cycles = {address: shortest_cycle(code, address) for address in code if multiplications([code[address]], loop)}
    innermost = [
        address
        for address, cycle in cycles.items()
        if cycle and not any(0 < len(other) < len(cycle) and set(other) <= set(cycle) for other in cycles.values())
    ]
    start = max(innermost, key=lambda address: (len(multiplications(cycles[address], loop)), -len(cycles[address])))
    return shortest_cycle(code, start, r"ld\w+ [qd]") + (
        shortest_cycle(code, start, "scvtf v") if loop.is_blocked else []
    )


def spills(code: Code, path: list[str]) -> int:
    """How many instructions use the stack, or call a function, across which no vector stays in a register."""
    has_frame = any(re.match(r"(mov|add) x29, sp", instruction) for instruction in code.values())
    pattern = r"^blr? |\[sp\b" + (r"|\[x29\b" if has_frame else "")
    return sum(bool(re.search(pattern, instruction)) for instruction in path)


def model(instructions: list[str], cpu: str) -> tuple[float, float]:
    """The cycles of one round in a long run, and the cycles for which it occupies the busiest units."""
    text = "\n".join(re.sub(r"0x\w+$", ".", line) if is_branch(line) else line for line in instructions)
    for pattern, stand_in in ORYON_STAND_INS if cpu == "oryon-1" else []:
        text = re.sub(pattern, stand_in, text, flags=re.MULTILINE)
    report = llvm("llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=300", text=text + "\n")
    cycles, busiest = (float(re.findall(rf"{field}: +(\S+)", report)[0]) for field in ("Total Cycles", "RThroughput"))
    return cycles / 300, busiest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a part of the names of the loops to model")
    parser.add_argument("--listing", action="store_true", help="print each loop's instructions too")
    args = parser.parse_args()
    loops = [loop for loop in LOOPS if args.only in loop.name]
    if not loops:
        parser.error(f"no loop has '{args.only}' in its name")
    arm_builds.toolbox("conda llvm llvm-tools=22.1.2")
    failures = []
    for wheel in arm_builds.WHEELS:
        folder = arm_builds.build(wheel, sorted({loop.target for loop in loops}))
        print(f"{wheel:34}instructions  multiplies  spills" + "".join(f"{core:>10} cycles, share" for core in CORES))
        for loop in loops:
            (code,) = (
                code
                for name, code in functions_of(folder, loop.target).items()
                if re.search(loop.function + r"\([^()]*\)( const.*)?$", name)
            )
            path = hot_path(code, loop)
            products, spilled = multiplications(path, loop), spills(code, path)
            row = f"{loop.name:34}{len(path):12}{len(products):12}{spilled:8}"
            if spilled:
                failures.append(f"{wheel}: {loop.name} spills")
            for core, cpu in CORES.items():
                cycles, bound = model(path, cpu)[0], model(products, cpu)[1]
                row += f"{cycles:17.1f}{bound / cycles:7.0%}"
                if bound / cycles < loop.floor:
                    failures.append(f"{wheel}: {loop.name} is below {loop.floor:.0%} on {core}")
            print(row, *(path if args.listing else []), sep="\n    ")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
