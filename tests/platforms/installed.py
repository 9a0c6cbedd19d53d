"""Checks an installed Hexbridge, away from its source: python installed.py [htp]

It runs the README's example on our CPU backend. With `htp` it also runs it on the emulator of onnxruntime-qnn, which
exists only for x86-64.
"""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_ep_hexbridge as hexbridge
import readme_model
from packaging.requirements import Requirement

QUALCOMM_FIRST = """
import onnxruntime, onnxruntime_qnn, onnxruntime_ep_hexbridge
onnxruntime.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
onnxruntime_ep_hexbridge.register()
"""


def check_files():
    package = importlib.metadata.distribution("onnxruntime-ep-hexbridge")
    folder = Path(hexbridge.__file__).parent
    assert folder == package.locate_file(hexbridge.__name__), f"{folder} is not the installed copy"
    assert Path(hexbridge.get_library_path()).parent.samefile(folder)
    assert (folder / "py.typed").exists()
    (hooks,) = package.entry_points.select(group="pyinstaller40")
    assert Path(hooks.load()()[0], f"hook-{hexbridge.__name__}.py").exists()
    assert (folder / "_startup" / "sitecustomize.py").exists()
    assert (folder / "_tools" / "device_fits.json").exists()
    assert package.version == hexbridge.__version__
    always = [need.name for need in map(Requirement, package.requires) if not need.marker]
    assert "numpy" in always and not any(name.startswith("onnxruntime") for name in always), always
    (tool,) = folder.glob("hexbridge-tool*")
    subprocess.run([tool, "--help"], check=True, capture_output=True)


def check_backend(backend):
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = ort.InferenceSession(
        readme_model.model().SerializeToString(),
        settings,
        providers=["QNNExecutionProvider"],
        provider_options=[{"backend_type": backend}],
    )
    (y,) = session.run(None, {"x": np.float32([[-2, -1, 1, 2]])})
    np.testing.assert_allclose(y, [[-2, -1, 2, 4]], atol=1e-2)
    versions = {device.ep_metadata["version"] for device in ort.get_ep_devices() if device.ep_vendor == "Hexbridge"}
    assert versions == {hexbridge.__version__}, versions


def main():
    os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
    check_files()
    hexbridge.register()
    check_backend("cpu")
    if sys.argv[1:] == ["htp"]:
        check_backend("htp")
    # On Windows this runs in a folder from which ONNX Runtime cannot register Qualcomm's provider.
    if sys.argv[1:] == ["htp"] and sys.platform == "linux":
        clash = subprocess.run([sys.executable, "-c", QUALCOMM_FIRST], capture_output=True, text=True)
        assert "is already registered as QNNExecutionProvider" in clash.stderr, clash.stderr
    print(f"Hexbridge {hexbridge.__version__} works with ONNX Runtime {ort.__version__} on {sysconfig.get_platform()}")


if __name__ == "__main__":
    main()
