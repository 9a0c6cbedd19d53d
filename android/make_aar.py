"""Pack the libraries of an Android build as an AAR, which holds no Java code."""

import argparse
import io
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
LIBRARIES = ["libonnxruntime_ep_hexbridge.so", "libHexbridgeCpu.so", "libHexbridgeGpu.so"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the libraries for arm64-v8a are")
    parser.add_argument("aar", type=Path)
    arguments = parser.parse_args()
    if missing := [name for name in LIBRARIES if not (arguments.folder / name).is_file()]:
        parser.error(f"{arguments.folder} lacks {', '.join(missing)}. Build the preset android-arm64 first.")
    no_classes = io.BytesIO()
    zipfile.ZipFile(no_classes, "w").close()
    with zipfile.ZipFile(arguments.aar, "w", zipfile.ZIP_DEFLATED) as aar:
        aar.write(HERE / "AndroidManifest.xml", "AndroidManifest.xml")
        aar.write(HERE.parent / "LICENSE", "LICENSE")
        aar.writestr("classes.jar", no_classes.getvalue())
        aar.writestr("R.txt", "")
        for name in LIBRARIES:
            aar.write(arguments.folder / name, f"jni/arm64-v8a/{name}")


if __name__ == "__main__":
    main()
