"""--weights-only."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import hexbridge, saved
from float_models import MODELS, FloatModel, closeness, normal, operators, weights
from onnxruntime_ep_hexbridge import UsageError, quantize
from qualcomm import Qualcomm
from support import assert_close, noise, parse, reference, relu_model, run_whole

pytestmark = pytest.mark.usefixtures("in_tmp_path")
# One layer of normal weights in blocks of 32 has about 21 dB in 4 bits, and 24 more in 8.
LEAST_DB = {"int4": 15, "int8": 38}


def decoder():
    """A table that is tied to the last layer, a Gemm, and a matrix whose rows do not fill its last block."""
    model = parse(
        """(int64[6] ids) => (float[6,100] logits) {
            words = Gather(table, ids) up = Gemm<transB=1>(words, w1, b1) relu = Relu(up) down = MatMul(relu, w2)
            tied = Transpose(table) logits = MatMul(down, tied)
        }""",
        opset=14,
        **{"table": noise(100, 64), "w1": weights(64, 72).T, "b1": noise(72), "w2": weights(72, 64)},
    )
    return FloatModel(model, lambda random: {"ids": random.integers(0, 100, 6)})


@pytest.mark.parametrize("kind", LEAST_DB)
def test_every_product_gets_blocks_with_no_samples(kind):
    model = decoder()
    outcome = hexbridge("quantize", saved(model.proto), "--weights-only", kind.upper())
    assert outcome.code == 0
    for text in f"3 layers got {kind} weights", "25.6 kB for Gather", "not judged":
        assert text in " ".join(outcome.out.split())
    result, feeds = onnx.load(f"model_{kind}.onnx"), model.feeds(4)
    onnx.checker.check_model(result)
    assert operators(result) == ["Gather", "MatMulNBits", "Add", "Relu", "MatMulNBits", "MatMulNBits"]
    assert (result.graph.input, result.graph.output) == (model.proto.graph.input, model.proto.graph.output)
    assert LEAST_DB[kind] < closeness(result, model.proto, feeds) < LEAST_DB[kind] + 10
    for backend in "cpu", "htp":
        run_whole(result, backend, feeds[0])


@pytest.mark.parametrize("kind", LEAST_DB)
def test_blocks_run_through_qualcomms_provider(kind):
    model = parse("(float[1,8,128] x) => (float[1,8,64] y) { y = MatMul(x, w) }", w=weights(128, 64))
    path, feed = quantize(model, "small.onnx", weights_only=kind).path, {"x": noise(1, 8, 128)}
    with Qualcomm() as qualcomm:
        outputs, left = qualcomm.run(str(path), feed, {"backend_type": "htp", "soc_model": 60})
    assert left == []
    assert_close(outputs, reference(onnx.load(path), feed), 1e-2)


@pytest.mark.parametrize(("name", "layers"), [("control_flow", 4), ("half_precision", 2), ("indices", 2)])
def test_bodies_functions_and_halves(name, layers):
    model = MODELS[name]()
    result = quantize(model.proto, "small.onnx", weights_only="int8")
    assert (result.blocks.layers, result.blocks.float_bytes.keys() - {"GRU", "Gather"}) == (layers, set())
    assert closeness(onnx.load(result.path), model.proto, model.feeds(4)) > 35


def test_samples_judge_the_blocks():
    model = decoder()
    result = quantize(model.proto, "small.onnx", weights_only="int4", samples=model.feeds(3), min_db=30)
    assert (result.path, Path("small.onnx").exists()) == (None, False)
    assert "no quantised model reaches 30 dB" in str(result)
    result = quantize(model.proto, "small.onnx", weights_only="int8", samples=model.feeds(3), min_db=30)
    expected = closeness(onnx.load(result.path), model.proto, model.feeds(3))
    assert result.candidates[0].fidelity.db == pytest.approx(expected, abs=0.2)


def test_a_block_of_zeros_stays_zeros():
    w = weights(64, 8) * (np.arange(64)[:, None] < 32)
    model = FloatModel(parse("(float[2,64] x) => (float[2,8] y) { y = MatMul(x, w) }", w=w), normal(x=(2, 64)))
    result = onnx.load(quantize(model.proto, "small.onnx", weights_only="int4").path)
    assert not reference(result, {"x": np.float32([np.arange(64) >= 32] * 2)})[0].any()


def test_a_model_with_no_product_is_refused():
    with pytest.raises(UsageError, match="has no MatMul or Gemm"):
        quantize(relu_model(), "small.onnx", weights_only="int4")
