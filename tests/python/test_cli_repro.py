"""Faults that are planted in a model, and what `hexbridge repro` lets out of it."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import deep_model, hexbridge, quantised_model, saved, split_model
from onnxruntime_ep_hexbridge.cli.models import graphs_of, load_model
from onnxruntime_ep_hexbridge.cli.scrub import noise_like, scrub
from onnxruntime_ep_hexbridge.cli.surgery import open_case
from onnxruntime_ep_hexbridge.cli.terminal import Failure
from shim import OUR_CPU, Shim
from support import noise, parse, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def unpacked(original):
    """The archive's model, once it is clear that no name and no number of the original's weights is in any member."""
    with zipfile.ZipFile("hexbridge-repro.zip") as archive:
        assert sorted(archive.namelist()) == ["doctor.json", "inputs.npz", "model.onnx", "repro.json", "repro.py"]
        everything = b"".join(map(archive.read, archive.namelist()))
        archive.extractall("repro")
    assert b"secret" not in everything
    for tensor in original.graph.initializer:
        if tensor.name.startswith("secret"):
            data = tensor.raw_data
            assert not any(data[start : start + 8] in everything for start in range(0, len(data) - 7, 8))
    model = onnx.load("repro/model.onnx")
    return model, [node.op_type for node in model.graph.node]


def run_script(*words):
    return subprocess.run([sys.executable, "repro/repro.py", *words], capture_output=True, text=True, timeout=120)


def test_a_hang_comes_down_to_a_few_nodes(tmp_path):
    model = deep_model("next = PRelu(half, secret_slopes)", secret_slopes=noise(16))
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "hang", "op": "Prelu"}])
    outcome = hexbridge("repro", saved(model, "secret.onnx"), "--backend-path", shim.path, "--timeout", 1.5)
    small, operators = unpacked(model)
    assert len(model.graph.node) >= 200
    assert (outcome.code, operators) == (0, ["PRelu"])
    assert list(small.graph.initializer[0].dims) == [16]
    for text in "(hang)", "float32 16, noise of like range", "In your model: next.":
        assert text in outcome.out
    assert json.loads(Path("repro/doctor.json").read_text())["backends"][0]["library"].endswith("libQnnShim.so")
    assert "passed run_timeout_s" in run_script(f"backend_path={shim.path}").stderr
    assert run_script("backend_path=QnnCpu").returncode == 0


@pytest.mark.parametrize(
    ("cues", "kind", "operators"),
    [
        ({"faults": [{"call": "finalize", "do": "crash", "op": "Tanh", "at_least": 2}]}, "crash", ["Tanh", "Tanh"]),
        ({"swap": {"Sigmoid": "Tanh"}}, "wrong", ["Sigmoid"]),
    ],
)
def test_other_faults_come_down_too(tmp_path, cues, kind, operators):
    model = deep_model("a = Tanh(half) b = Sigmoid(a) next = Tanh(b)", blocks=2)
    shim = Shim(tmp_path, OUR_CPU, **cues)
    result = hexbridge("repro", saved(model), "--backend-path", shim.path, "--json").json
    assert (result["fault"]["kind"], result["reproduces"], unpacked(model)[1]) == (kind, True, operators)
    assert run_script(f"backend_path={shim.path}").returncode != 0


def test_a_refusal_comes_down_to_its_node():
    result = hexbridge("repro", saved(split_model()), "-b", "cpu", "--json").json
    assert (result["fault"]["kind"], unpacked(split_model())[1]) == ("refused", ["NonZero"])


def test_a_fault_that_noise_does_not_show_lets_no_weight_out(tmp_path):
    # The sum overflows only because the signs of the inputs and of the weights agree.
    signs = np.sign(noise(1, 2048))
    np.save("x.npy", signs * 10 + noise(1, 2048, seed=1))
    weights = signs.T * 10 + noise(2048, 8)
    model = parse("(float[1,2048] x) => (float[1,8] y) { y = MatMul(x, secret) }", secret=weights)
    outcome = hexbridge("repro", saved(model), "-b", "htp", "-i", "x.npy")
    assert outcome.code == 1
    assert "Noise does not reproduce" in outcome.out
    unpacked(model)
    assert not json.loads(Path("repro/repro.json").read_text())["reproduces"]


def test_a_sound_model_gives_no_archive():
    outcome = hexbridge("repro", saved(relu_model()), "-b", "cpu")
    assert (outcome.code, os.listdir()) == (1, ["model.onnx"])
    assert "no fault" in outcome.out


def scrubbed(model, feed, folder):
    return scrub(open_case(load_model(saved(model)), feed, folder), 0, is_even=False)


def test_scales_are_kept_and_listed_and_quantised_weights_are_not(tmp_path):
    model = quantised_model(0.25)
    result = scrubbed(model, {"x": noise(4, 16)}, tmp_path)
    assert any("the true values [0.25]" in line for line in result.kept)
    assert model.graph.initializer[0].raw_data[:8] not in result.case.proto.SerializeToString()
    assert result.case.reference()


def test_bodies_and_constant_nodes_are_scrubbed(tmp_path):
    model = parse(
        """(float[4] secret_x, bool secret_flag) => (float[4] secret_y) {
            secret_y = If(secret_flag) <
                then_branch = secret_a () => (float[4] secret_p) {
                    secret_k = Constant<value_floats=[1.5, 2.5, 3.5, 4.5]>() secret_p = Mul(secret_x, secret_k) },
                else_branch = secret_b () => (float[4] secret_q) { secret_q = Cos(secret_x) }>
        }"""
    )
    result = scrubbed(model, {"secret_x": noise(4), "secret_flag": np.array(True)}, tmp_path)
    assert b"secret" not in result.case.proto.SerializeToString()
    (weight,) = (onnx.numpy_helper.to_array(t) for g in graphs_of(result.case.proto.graph) for t in g.initializer)
    assert not np.isin(weight, [1.5, 2.5, 3.5, 4.5]).any()
    assert result.case.reference()


def test_weights_in_attributes_stop_the_archive(tmp_path):
    model = parse("(float[1,2] x) => (float[1,1] y) { y = ai.onnx.ml.LinearRegressor<coefficients=[1.0, 2.0]>(x) }")
    with pytest.raises(Failure, match="coefficients"):
        scrubbed(model, {"x": noise(1, 2)}, tmp_path)


@pytest.mark.parametrize("is_even", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
def test_noise_has_the_type_and_about_the_range(dtype, is_even):
    for seed in range(20):
        random = np.random.default_rng(seed)
        array = random.uniform(*sorted(random.uniform(0, 250, 2) + np.array([0, 5])), (30, 7)).astype(dtype)
        new = noise_like(array, random, is_even)
        assert (new.dtype, new.shape) == (array.dtype, array.shape)
        assert 0.9 * array.min() <= new.min() <= new.max() <= 1.1 * array.max()
        assert not np.array_equal(new, array) or array.min() == array.max()
