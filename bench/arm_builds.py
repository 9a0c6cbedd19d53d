"""Build for Arm with the compilers and flags of the wheels. It needs Debian on x86-64 and micromamba."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / "build-cross-tools"

# For each wheel: the function of .ci/toolbox.sh that fetches its compiler, its toolchain file and its processor.
WHEELS = {
    "windows": ("use_zig", "windows-zig", "ARM64"),
    "linux": ("use_manylinux_gcc aarch64", "manylinux", "aarch64"),
}


def toolbox(commands: str) -> dict[str, str]:
    """Run shell commands that may call the functions of .ci/toolbox.sh, and return the environment that they leave."""
    script = f'set -e; . .ci/toolbox.sh; {{ {commands}; }} >&2; "$0" -c "$1"'
    dump = "import json, os; print(json.dumps(dict(os.environ)))"
    return json.loads(subprocess.check_output(["bash", "-c", script, sys.executable, dump], cwd=ROOT))


def build(wheel: str, targets: list[str]) -> Path:
    """Build these CMake targets as the wheel does, and return the build folder."""
    fetch, toolchain, processor = WHEELS[wheel]
    environment, folder = toolbox(fetch), ROOT / f"build-arm-{wheel}"
    configure = ["-B", folder, "-GNinja", f"--toolchain=cmake/toolchains/{toolchain}.cmake", "-DCMAKE_UNITY_BUILD=ON"]
    configure += [f"-DCMAKE_SYSTEM_PROCESSOR={processor}", f"-DPython_EXECUTABLE={sys.executable}"]
    for arguments in configure, ["--build", folder, "--target", *targets]:
        done = subprocess.run(["cmake", *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
    return folder
