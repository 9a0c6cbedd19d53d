"""The libraries export their entry points and nothing else. For a cross build: python test_exports.py FOLDER"""

import sys
from pathlib import Path

import lief

BACKEND = {"QnnInterface_getProviders", "HexbridgeBackend_getExtension"}
ENTRY_POINTS = {
    "onnxruntime_ep_hexbridge": {
        "CreateEpFactories",
        "ReleaseEpFactory",
        "HexbridgeAnnounce",
        "HexbridgeMeasure",
        "HexbridgeReport",
        "HexbridgeTerminate",
    },
    "HexbridgeCpu": BACKEND,
    "HexbridgeGpu": BACKEND,
}


def check(folder):
    for stem, expected in ENTRY_POINTS.items():
        (path,) = [path for path in (folder / f"lib{stem}.so", folder / f"{stem}.dll") if path.exists()]
        library = lief.parse(path)
        if path.suffix == ".dll":
            exported = {entry.name for entry in library.get_export().entries}
        else:
            exported = {symbol.name for symbol in library.dynamic_symbols if symbol.shndx and symbol.name}
        assert exported == expected, f"{path} exports {sorted(exported)}"
        # These are found at run time, so that a machine without one still loads the library.
        linked = [name for name in library.libraries if any(w in name.lower() for w in ("onnx", "qnn", "opencl"))]
        assert not linked, f"{path} is linked to {linked}"


def test_only_the_entry_points_are_exported():
    from onnxruntime_ep_hexbridge import get_library_path

    check(Path(get_library_path()).parent)


if __name__ == "__main__":
    check(Path(sys.argv[1]))
