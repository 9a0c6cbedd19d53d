"""Checks an installed Hexbridge, away from its source: python installed.py. It needs onnxruntime-qnn beside it."""

import importlib.metadata
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import onnxruntime_ep_hexbridge as hexbridge

MODEL = '<ir_version: 10, opset_import: ["": 21]> g (float[n,4] x) => (float[n,4] y) { r = Relu(x) y = Add(r, x) }'
QUALCOMM_FIRST = """
import onnxruntime, onnxruntime_qnn, onnxruntime_ep_hexbridge
onnxruntime.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
onnxruntime_ep_hexbridge.register()
"""


def check_files():
    folder = Path(hexbridge.__file__).parent
    assert folder.is_relative_to(sys.prefix), f"{folder} is not an installed copy"
    assert Path(hexbridge.get_library_path()).parent == folder
    assert (folder / "py.typed").exists()
    assert importlib.metadata.version("onnxruntime-ep-hexbridge") == hexbridge.__version__
    (tool,) = folder.glob("hexbridge-tool*")
    subprocess.run([tool, "--help"], check=True, capture_output=True)


def check_backend(backend):
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [(hexbridge.EP_NAME, {"backend_type": backend})]
    session = onnxruntime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString(), settings, providers)
    (y,) = session.run(None, {"x": np.float32([[-2, -1, 1, 2]])})
    np.testing.assert_allclose(y, [[-2, -1, 2, 4]], atol=1e-2)
    versions = {
        device.ep_metadata["version"] for device in onnxruntime.get_ep_devices() if device.ep_vendor == "Hexbridge"
    }
    assert versions == {hexbridge.__version__}, versions


def main():
    os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
    check_files()
    hexbridge.register()
    check_backend("cpu")
    # Only here does Qualcomm's library emulate the NPU, and offer a device without one.
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        check_backend("htp")
        clash = subprocess.run([sys.executable, "-c", QUALCOMM_FIRST], capture_output=True, text=True)
        assert "is already registered as QNNExecutionProvider" in clash.stderr, clash.stderr
    print(f"Hexbridge {hexbridge.__version__} works with ONNX Runtime {onnxruntime.__version__}")


if __name__ == "__main__":
    main()
