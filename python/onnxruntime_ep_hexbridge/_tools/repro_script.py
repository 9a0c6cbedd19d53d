"""Runs the model beside this script as it was when it failed: python repro.py [KEY=VALUE ...]

It needs `pip install onnxruntime-ep-hexbridge[qualcomm]`. The arguments add to the options in repro.json.
The exit code is 0 only if the model runs whole on the backend and agrees with ONNX Runtime's CPU provider.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import onnxruntime_ep_hexbridge


def main() -> int:
    folder = Path(__file__).parent
    case = json.loads((folder / "repro.json").read_text(encoding="utf-8"))
    print(f"Expected: {case['fault']['text']}", flush=True)
    options = case["options"] | dict(word.split("=", 1) for word in sys.argv[1:])
    model, feed = folder / "model.onnx", dict(np.load(folder / "inputs.npz"))

    plain = onnxruntime.SessionOptions()
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = onnxruntime.InferenceSession(model, plain, ["CPUExecutionProvider"])

    onnxruntime_ep_hexbridge.register()
    settings = onnxruntime.SessionOptions() if case["optimise"] else plain
    for key in [key for key in options if "." in key]:
        settings.add_session_config_entry(key, options.pop(key))
    session = onnxruntime.InferenceSession(
        model, settings, [("QNNExecutionProvider", {"wait_for_npu": "1"} | options)], enable_fallback=False
    )
    expected = reference.run(None, feed)
    is_right = True
    for output, got, right in zip(session.get_outputs(), session.run(None, feed), expected, strict=True):
        if isinstance(right, np.ndarray) and right.dtype.kind in "fiub":
            margin = case["tolerance"] * np.abs(right[np.isfinite(right)].astype(float)).max(initial=0)
            agrees = got.shape == right.shape and np.allclose(got, right, rtol=0, atol=margin, equal_nan=True)
            print(f"{output.name} {'agrees' if agrees else 'DEPARTS'}: {got.ravel()[:6]} against {right.ravel()[:6]}")
            is_right = is_right and agrees
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
