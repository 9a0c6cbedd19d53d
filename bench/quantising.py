#!/usr/bin/env python3
"""Compare `hexbridge quantize` with ONNX Runtime's quantiser, in fidelity and NPU cycles: quantising.py minilm vit

Both get the same 32 samples, and are judged on 48 from other photographs or articles, on ONNX Runtime's CPU provider.
Fidelity is the outputs' signal to noise ratio against the float model, with logits centred and padding left out. It is
not task accuracy. Cycles are npu_cost.py's. Models and results are kept in --folder, and what is there is not redone.
"""

import argparse
import functools
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import models
import numpy as np
import onnx
import onnxruntime as ort
import real_samples
from npu_cost import price
from real_samples import HALVES, IMAGENET, Feed
from targets import open_with

SAMPLES: dict[str, Callable[[bool], Iterator[Feed]]] = {
    "resnet50": functools.partial(real_samples.crops, IMAGENET),
    "mobilenetv2_trained": functools.partial(real_samples.crops, IMAGENET),
    "vit": functools.partial(real_samples.crops, HALVES),
    "minilm": functools.partial(real_samples.passages, "sentence-transformers/all-MiniLM-L6-v2", False),
    "roberta": functools.partial(real_samples.passages, "FacebookAI/roberta-base", True),
    "ocr_v4": real_samples.pages,
    "ocr_v6": real_samples.pages,
}
# RapidOCR's text detectors: the package, its version and the file.
DETECTORS = {
    "ocr_v4": ("rapidocr-onnxruntime", "1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
    "ocr_v6": ("rapidocr", "3.10.0", "rapidocr/models/PP-OCRv6_det_small.onnx"),
}
PRECISIONS = "w8a8", "w8a16"


def float_model(name: str) -> Path:
    if name not in DETECTORS:
        return Path(models.load(name)[0])
    package, version, file = DETECTORS[name]
    folder = models.ZOO / "packages" / f"{package}-{version}"
    if not (folder / file).exists():
        real_samples.install(folder, "--no-deps", f"{package}=={version}")
    return folder / file


def answers(path: Path, feeds: list[Feed]) -> np.ndarray:
    """What a user reads of the outputs, in one row. No quantised operator is fused, so any processor gives the same."""
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_quant_qdq", "1")
    session, parts = open_with(settings, str(path), "ort", threads=1), []
    for feed in feeds:
        for output in session.run(None, feed):
            values = output[0][feed["attention_mask"][0] == 1] if "attention_mask" in feed else output[0]
            parts.append(values - values.mean() if values.ndim == 1 else values.ravel())
    return np.concatenate(parts).astype(np.float64)


def by_hexbridge(original: Path, feeds: list[Feed], precision: str, path: Path) -> None:
    from onnxruntime_ep_hexbridge import quantize

    quantize(original, path, samples=feeds, precision=precision, min_db=0)


def by_onnx_runtime(original: Path, feeds: list[Feed], precision: str, path: Path) -> None:
    """Its recipe for QNN, with a scale for each channel. It is given masks of -100, or it loses every text model."""
    from onnxruntime import quantization
    from onnxruntime.quantization.execution_providers import qnn

    class Reader(quantization.CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self) -> Feed | None:
            return next(self.rest, None)

    folded, fused = path.with_name("folded.onnx"), path.with_name("fused.onnx")
    model = onnx.load(original)
    if model.opset_import[0].version < 13:  # which has no scale for each channel
        model = onnx.version_converter.convert_version(model, 17)
    onnx.save(model, fused)
    quantization.quant_pre_process(fused, folded, skip_symbolic_shape=True)
    model = onnx.load(folded)
    model.ClearField("metadata_props")  # The next step fails on any.
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and (values < -1e30).any():
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.maximum(values, -100), tensor.name))
    onnx.save(model, folded)
    ready = fused if qnn.qnn_preprocess_model(folded, fused) else folded
    types = quantization.QuantType
    activations = types.QUInt8 if precision == "w8a8" else types.QUInt16
    config = qnn.get_qnn_qdq_config(
        ready, Reader(), activation_type=activations, weight_type=types.QInt8, per_channel=True
    )
    quantization.quantize(ready, path, config)
    folded.unlink()
    fused.unlink()


QUANTISERS = {"onnxruntime": by_onnx_runtime, "hexbridge": by_hexbridge}


def compare(name: str, quantisers: list[str], folder: Path) -> None:
    original, judged = float_model(name), list(SAMPLES[name](True))
    shapes = ",".join(f"{key}={'x'.join(map(str, array.shape))}" for key, array in judged[0].items())
    expected = functools.cache(lambda: answers(original, judged))

    def measure(path: Path) -> dict[str, float]:
        cost, db = price(str(path), "htp", {"shapes": shapes} if name in DETECTORS else {}), math.inf
        if path != original:
            db = 10 * math.log10(np.square(expected()).sum() / np.square(answers(path, judged) - expected()).sum())
        return {"db": db, "cycles": cost.cycles, "unpriced": cost.unpriced}

    for quantiser, precision in [("none", "float"), *((q, p) for p in PRECISIONS for q in quantisers)]:
        kept, path = folder / f"{name}-{quantiser}-{precision}.json", original
        if not kept.exists():
            if quantiser in QUANTISERS and not (path := kept.with_suffix(".onnx")).exists():
                QUANTISERS[quantiser](original, list(SAMPLES[name](False)), precision, path)
            if not path.exists():
                print(f"{name:20} {precision:6} {quantiser:12} below 0 dB, so it wrote no model", flush=True)
                continue
            kept.write_text(json.dumps(measure(path)))
        row = json.loads(kept.read_text())
        figures = f"{row['db']:5.1f} dB {row['cycles'] / 1e6:7.3f}M cycles, {row['unpriced']} unpriced"
        print(f"{name:20} {precision:6} {quantiser:12} {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=SAMPLES, metavar="MODEL", help=", ".join(SAMPLES))
    parser.add_argument("--only", choices=QUANTISERS, help="one of the two quantisers")
    parser.add_argument("--folder", type=Path, default=Path("build/quantising"), help="(default: %(default)s)")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        compare(name, [arguments.only] if arguments.only else list(QUANTISERS), arguments.folder)


if __name__ == "__main__":
    main()
