"""Calling `hexbridge`, and models with faults for it to find."""

import contextlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnxruntime_ep_hexbridge.cli import main
from support import noise, parse


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: 1 / 0)


def hexbridge(*words):
    """In this process, where a traceback would be an exception. Sessions run in a child either way."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return Outcome(code, out.getvalue(), err.getvalue())


def saved(model, path="model.onnx"):
    onnx.save(model, path)
    return path


def deep_model(middle, blocks=52, **weights):
    """Residual blocks of four nodes each, with `middle` halfway. It reads `half` and writes `next`."""
    lines, x = [], "secret_input"
    for i in range(blocks):
        if i == blocks // 2:
            lines += [f"half = Identity({x})", middle]
            x = "next"
        weights |= {f"secret_w{i}": noise(16, 16, seed=i, scale=0.02), f"secret_b{i}": noise(16, seed=i, scale=0.02)}
        lines += [
            f"secret_product{i} = MatMul({x}, secret_w{i})",
            f"secret_sum{i} = Add(secret_product{i}, secret_b{i})",
            f"secret_relu{i} = Relu(secret_sum{i})",
            f"secret_block{i} = Sub({x}, secret_relu{i})",
        ]
        x = f"secret_block{i}"
    model = parse(
        f"(float[secret_batch,16] secret_input) => (float[secret_batch,16] {x}) {{ {' '.join(lines)} }}", **weights
    )
    model.doc_string = model.producer_name = model.graph.name = "secret"
    model.metadata_props.add(key="secret", value="secret")
    for node in model.graph.node:
        node.doc_string = "secret"
    return model


def split_model():
    """The backends refuse its NonZero."""
    return parse(
        """(float[2,8] x) => (float[2,n] y) {
            relu = Relu(x)
            places = NonZero(relu)
            real = Cast<to=1>(places)
            y = Sqrt(real)
        }"""
    )


def quantized_model(step):
    """A product whose result is quantised with `step`, and a Sigmoid after it."""
    return parse(
        """(float[4,16] x) => (float[4,16] y) {
            xq = QuantizeLinear(x, fine, zero)
            xr = DequantizeLinear(xq, fine, zero)
            wr = DequantizeLinear(w, finer, zero)
            product = MatMul(xr, wr)
            pq = QuantizeLinear(product, step, zero)
            pr = DequantizeLinear(pq, step, zero)
            gate = Sigmoid(pr)
            gq = QuantizeLinear(gate, finer, zero)
            y = DequantizeLinear(gq, finer, zero)
        }""",
        w=(noise(16, 16) * 30 + 128).astype(np.uint8),
        fine=np.float32(1 / 32),
        finer=np.float32(1 / 120),
        step=np.float32(step),
        zero=np.uint8(128),
    )


def as_hub_snapshot(folder, is_shared=False):
    """Moves the files of `folder` into a Hugging Face cache, and returns the snapshot's folder of links to them.

    With `is_shared`, each blob is a further link, into the store that all repositories share.
    """
    repository = Path(folder).parent / "hub" / "models--owner--name"
    snapshot = repository / "snapshots" / "revision"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for number, file in enumerate(sorted(Path(folder).iterdir())):
        blob = repository / "blobs" / f"{number:064x}"
        if is_shared:
            (repository.parent / "blobs" / f"{number:02x}").mkdir(parents=True)
            blob.symlink_to(f"../../blobs/{number:02x}/{blob.name}")
        file.rename(blob.resolve())
        (snapshot / file.name).symlink_to(f"../../blobs/{blob.name}")
    return snapshot
