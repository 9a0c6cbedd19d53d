"""Faults that are planted in a model, and that `hexbridge diff` must name."""

import shlex

import numpy as np
import pytest
from command_line import deep_model, hexbridge, quantized_model, saved
from onnxruntime_ep_hexbridge._model import layers
from onnxruntime_ep_hexbridge._model.compare import QuantParams, clipping, divergence
from onnxruntime_ep_hexbridge._model.edit import prepare_for_editing
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._runner.child import Child
from onnxruntime_ep_hexbridge._runner.config import SessionConfig
from onnxruntime_ep_hexbridge._tools.diagnosis import bisect_fused_fault
from shim import OUR_CPU, Shim
from support import noise, parse

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("window_bytes", [layers.WINDOW_BYTES, 5000])
def test_a_wrong_operator_is_named(tmp_path, monkeypatch, window_bytes):
    monkeypatch.setattr(layers, "WINDOW_BYTES", window_bytes)
    model = deep_model("next = Tanh(half)")
    shim = Shim(tmp_path, OUR_CPU, swap={"Tanh": "Sigmoid"})
    outcome = hexbridge("diff", saved(model), "--backend-path", shim.path, "--json")
    result = outcome.json
    first = result["first"]
    assert len(model.graph.node) == len(result["layers"]) >= 200
    assert (outcome.code, first["name"], first["cause"]) == (1, "next", "wrong_result")
    assert first["inherited_error"] < 1e-5 < 0.1 < first["own_error"]
    last = result["layers"][-1]
    assert last["own_error"] < 1e-5 < 0.1 < last["inherited_error"]
    assert (result["remedy"]["keep_on_cpu"], result["remedy"]["mends"]) == ("next", True)


def test_an_fp16_overflow_is_named_and_the_printed_option_mends_it():
    middle = "big = Mul(half, k) square = Mul(big, big) next = Div(square, m)"
    path = saved(deep_model(middle, k=np.float32(300), m=np.float32(60000)))
    outcome = hexbridge("diff", path, "-b", "htp")
    assert outcome.code == 1
    for text in "The first layer that departs is square (Mul)", "fp16 overflow", "Error by depth":
        assert text in outcome.out
    option = shlex.split(outcome.out.splitlines()[-1])
    assert option == ["-O", "keep_on_cpu=square,next"]
    mended = hexbridge("diff", path, "-b", "htp", *option)
    assert mended.code == 0
    assert "No layer departs" in mended.out


@pytest.mark.parametrize(("step", "clipped"), [(0.004, True), (0.04, False)])
def test_clipped_quantisation_is_recognised(step, clipped):
    np.save("x.npy", noise(4, 16))
    outcome = hexbridge("diff", saved(quantized_model(step)), "-b", "htp", "-i", "x.npy", "--json")
    first = outcome.json["first"]
    assert (first and (first["name"], first["cause"])) == (("product", "clipped_quantisation") if clipped else None)
    assert outcome.code == clipped


def test_bisecting_finds_a_fault_without_exposing_each_layer(tmp_path):
    model = load_model(saved(deep_model("next = Tanh(half)", blocks=4)))
    case = prepare_for_editing(model, {"secret_input": noise(1, 16)}, tmp_path)
    found = layers.find_layers(case, layers.array_names(case))
    config = SessionConfig(Shim(tmp_path, OUR_CPU, swap={"Tanh": "Sigmoid"}).options)
    with Child() as child:
        assert bisect_fused_fault(case, found, config, child, 1e-3).main.name == "next"


def test_branches_sequences_shapes_and_nameless_nodes_are_layers_too(tmp_path):
    model = parse(
        """(float[n,8] x, bool flag) => (float[n,8] y, seq(float[1,8]) parts) {
            shape = Shape(x)
            same = Reshape(x, shape)
            parts = SplitToSequence(same)
            whole = ConcatFromSequence<axis=0>(parts)
            picked = If(flag) <then_branch = a () => (float[n,8] p) { p = Sin(whole) },
                               else_branch = b () => (float[n,8] q) { q = Cos(whole) }>
            y = Tanh(picked)
        }"""
    )
    model.graph.node[-1].name = ""
    shim = Shim(tmp_path, OUR_CPU, swap={"Tanh": "Sigmoid"})
    result = hexbridge("diff", saved(model), "--backend-path", shim.path, "--shape", "n=3", "--json").json
    assert [layer["name"] for layer in result["layers"]] == ["same", "whole", "picked", "Tanh_y"]
    assert (result["remedy"]["keep_on_cpu"], result["remedy"]["mends"]) == ("Tanh_y", True)


@pytest.mark.parametrize(
    ("got", "expected", "quant", "error"),
    [
        ([1.0, 3.0], [1.0, 4.0], None, 0.25),
        ([np.nan, np.inf], [np.nan, np.inf], None, 0),
        ([np.nan, 1.0], [2.0, 1.0], None, np.inf),
        ([-65504.0, 1.0], [-3e38, 2.0], None, 0.5),
        ([-65504.0], [-131008.0], None, 0.5),
        ([1.0], [1.0, 1.0], None, np.inf),
        ([1, 2, 3, 9], [1, 2, 3, 4], None, 0.25),
        ([130, 228], [128, 228], QuantParams(1, 128), 0),
        ([140, 228], [128, 228], QuantParams(1, 128), 0.1),
    ],
)
def test_divergence(got, expected, quant, error):
    assert divergence(np.array(got), np.array(expected), quant) == pytest.approx(error)


def test_a_folded_activation_is_no_clipping():
    values = np.array([-9.0, 1, 2, 12])
    assert clipping(values, 0, 6) == (0, 0)
    assert clipping(values, 0, 3) == (0.25, 0.75)
