"""Makes NumPy for Windows on Arm load under Wine 10: wine_complex_math.py PYTHON_HOME

Wine's C runtime lacks the functions that take a complex number apart, and NumPy calls them as it is imported. This
builds a library that has them and forwards the rest, and points NumPy's import of the maths functions at it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import lief

MATHS = "api-ms-win-crt-math-l1-1-0.dll"
STAND_IN = "wine-complex-math-for-test.dll"  # of the same length, so that it can be written over the other name
PARTS = {
    f"{name}{suffix}": f"{kind} part_{name}{suffix}({kind} real, {kind} imag) {{ return {name[1:]}; }}\n"
    for name in ("creal", "cimag")
    for suffix, kind in (("", "double"), ("f", "float"), ("l", "double"))
}


def main(home: Path) -> None:
    wanted = set()
    for file in home.glob("Lib/site-packages/numpy/**/*.pyd"):
        imports = lief.PE.parse(file).imports
        wanted |= {entry.name for library in imports if library.name == MATHS for entry in library.entries}
        file.write_bytes(file.read_bytes().replace(MATHS.encode(), STAND_IN.encode()))
    exports = [f"{name} = {'part_' if name in PARTS else 'ucrtbase.'}{name}" for name in sorted(wanted)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "parts.c").write_text("".join(PARTS.values()))
        Path(folder, "parts.def").write_text("\n".join(["EXPORTS", *exports]))
        build = ["zig", "cc", "-target", "aarch64-windows-gnu", "-O1", "-shared", "parts.c", "parts.def"]
        subprocess.run([*build, "-o", home / STAND_IN], cwd=folder, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
