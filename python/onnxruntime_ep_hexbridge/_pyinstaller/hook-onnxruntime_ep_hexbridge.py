"""What a frozen application needs: the provider, our backends, the compile worker, and Qualcomm's libraries."""

import importlib.util

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs

from onnxruntime_ep_hexbridge._library import library_folder, tool_path

_OWN = ("*onnxruntime_ep_hexbridge", "*HexbridgeCpu", "*HexbridgeGpu")
_files = [file for stem in _OWN for end in (".so", ".dll") for file in library_folder().glob(stem + end)]

binaries = [(str(file), "onnxruntime_ep_hexbridge") for file in (*_files, tool_path())]
datas = []
hiddenimports = ["onnxruntime"]
# The tools start Python processes, which a frozen application cannot. Without them it needs neither ONNX nor rich.
excludedimports = ["onnxruntime_ep_hexbridge._api"]

if importlib.util.find_spec("onnxruntime_qnn"):
    hiddenimports += ["onnxruntime_qnn"]
    binaries += collect_dynamic_libs("onnxruntime_qnn", search_patterns=["*.dll", "*.so", "*.so.*"])
    # The NPU's driver wants the .cat files, and the licence goes with the libraries.
    datas += collect_data_files("onnxruntime_qnn")
