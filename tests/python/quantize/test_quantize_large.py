"""The quantiser on real models, and past 2 GB."""

import importlib
import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from float_models import db
from onnxruntime_ep_hexbridge import quantize
from support import NEEDS_ESTIMATES, noise, open_session, parse

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "bench")
    return importlib.import_module("quantising")


@NEEDS_ESTIMATES
@pytest.mark.parametrize(("name", "min_db", "gain"), [("resnet50", 25, 2.7), ("minilm", 30, 1.2)])
def test_a_real_model_keeps_its_fidelity_on_other_sources(name, min_db, gain, bench, tmp_path):
    original, unseen = bench.float_model(name), list(bench.SAMPLES[name](True))
    result = quantize(original, tmp_path / "small.onnx", samples=bench.SAMPLES[name](False), min_db=min_db)
    expected = bench.answers(original, unseen)
    assert (
        20 * math.log10(np.linalg.norm(expected) / np.linalg.norm(bench.answers(result.path, unseen) - expected))
        > min_db
    )
    assert result.candidate("float").price.cycles > gain * result.candidate(result.chosen).price.cycles


def test_minilm_is_as_close_on_the_emulator_as_on_the_cpu(bench, tmp_path):
    original, feeds = bench.float_model("minilm"), list(bench.SAMPLES["minilm"](True))[:4]
    path = quantize(original, tmp_path / "small.onnx", samples=bench.SAMPLES["minilm"](False), precision="w8a16").path

    def answers(session):
        return [[session.run(None, feed)[0][feed["attention_mask"] == 1]] for feed in feeds]

    expected, on_cpu = (answers(ort.InferenceSession(p, providers=["CPUExecutionProvider"])) for p in (original, path))
    on_npu = answers(open_session(path, "htp", {"verify": "off"}, optimise=True))
    assert db(on_npu, expected) == pytest.approx(db(on_cpu, expected), abs=1)


def test_a_result_beyond_2_gb_has_external_data(tmp_path):
    rows, width = 2**31 // (4 * 1024) + 16, 1024
    model = parse(
        "(int64[2] ids) => (float[2,64] y) { words = Gather(table, ids) y = MatMul(words, w) }", w=noise(width, 64)
    )
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek(4 * width * (rows - 2))
        file.write(noise(2, width).tobytes())
    table = model.graph.initializer.add(
        name="table", dims=[rows, width], data_type=1, data_location=onnx.TensorProto.EXTERNAL
    )
    table.external_data.add(key="location", value="table.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    result = quantize(tmp_path / "model.onnx", tmp_path / "small.onnx", weights_only="int8")
    assert result.files["small.onnx.data"] > 2**31
    got = ort.InferenceSession(result.path, providers=["CPUExecutionProvider"]).run(
        None, {"ids": np.int64([rows - 2, rows - 1])}
    )
    assert db([got], [[noise(2, width) @ noise(width, 64)]]) > 40
