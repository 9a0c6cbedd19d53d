"""Write the notes and the binaries of some context models, less their checksums, into a folder: seeds.py FOLDER"""

import sys
import tempfile
from pathlib import Path

import onnx
import onnxruntime_ep_hexbridge

sys.path.insert(0, str(Path(__file__).parents[1] / "python" / "testing"))
import saved_models
import support

DIGEST_BYTES = 16

onnxruntime_ep_hexbridge.register()
models = {
    "cnn": (support.cnn_model(), {}),
    "encoder": (saved_models.encoder()[0], {}),
    "quantised": (saved_models.quantized()[0], {}),
    "buckets": (support.masked_model(), {"shape_buckets": "length:4", "shapes": "batch=1"}),
}
for name, (model, options) in models.items():
    with tempfile.TemporaryDirectory() as folder:
        keys = {"ep.context_enable": 1, "ep.context_embed_mode": 1, "ep.context_file_path": f"{folder}/ctx.onnx"}
        support.open_session(model, "cpu", options, keys=keys)
        for attribute in onnx.load(f"{folder}/ctx.onnx").graph.node[0].attribute:
            if attribute.name in ("notes", "ep_cache_context"):
                Path(sys.argv[1], f"{name}-{attribute.name}").write_bytes(attribute.s[:-DIGEST_BYTES])
