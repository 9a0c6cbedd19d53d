"""The time that is predicted for a device: the fit, when it is trusted, and what `check` says of it."""

import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pytest
from float_models import FloatModel, normal, quantized, weights
from onnxruntime_ep_hexbridge import check
from onnxruntime_ep_hexbridge._results.prediction import Usage
from onnxruntime_ep_hexbridge._runner.native import call_native_tool
from onnxruntime_ep_hexbridge._tools.prediction import X_ELITE, fits, predict, weighted_cycles
from support import NEEDS_ESTIMATES, parse

pytestmark = pytest.mark.usefixtures("in_tmp_path")
BENCH = Path(__file__).parents[3] / "bench"
TARGET = {"soc_model": X_ELITE, "vtcm_mb": 8}
USUAL = Usage(2_000_000, spread=1.1, unpriced_operators=0, calls=1, port_bytes=500_000, activations={"float": 1})


def usage(**changes):
    return dataclasses.replace(USUAL, **changes)


@pytest.fixture
def bench(monkeypatch):
    if not BENCH.is_dir():
        pytest.skip("the table is only beside the sources")
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("device_times")


def test_the_shipped_fits_are_those_of_the_table(bench):
    refits = [bench.fit_device(bench.read_table(), column) for column in bench.DEVICES]
    assert [refit.soc_model for refit in refits] == list(fits())
    for refit, shipped in zip(refits, fits().values(), strict=True):
        numbers = {name: value for name, value in vars(shipped).items() if name not in ("device", "rates")}
        assert {name: vars(refit)[name] for name in numbers} == pytest.approx(numbers, rel=0.01)
        for name, rate in shipped.rates.items():
            assert vars(refit.rates[name]) == pytest.approx(vars(rate), rel=0.01, abs=0.002)


def test_the_x_elite_is_predicted_within_a_fifth_in_floats_and_at_8_bits():
    rates = fits()[X_ELITE].rates
    assert rates["float"].figures >= 25
    assert max(rates["float"].median_error, rates["8-bit"].median_error) < 0.2


def test_a_family_does_not_vouch_for_itself(bench):
    rows = bench.usable(bench.read_table(), "x_elite_ms")
    times = np.array([float(row["x_elite_ms"]) for row in rows])
    is_resnet = np.array([row["architecture"].startswith("resne") for row in rows])
    before, after = (bench.left_out_times(rows, one) for one in (times, np.where(is_resnet, 3 * times, times)))
    assert after[is_resnet] == pytest.approx(before[is_resnet])
    assert after[~is_resnet] != pytest.approx(before[~is_resnet])


def test_the_fit_finds_known_coefficients_beside_an_outlier_and_none_is_negative(bench):
    features = np.random.default_rng(0).uniform(1, 9, (60, 3))
    times = features @ [2, 1, 5]
    times[0] *= 10
    assert bench.coefficients(features, times) == pytest.approx([2, 1, 5], rel=0.05)
    assert bench.coefficients(features, features @ [2, -0.1, 5])[1] == 0


def test_each_fit_is_for_the_chip_that_it_names():
    for soc_model, fit in fits().items():
        assert call_native_tool("chips", soc=fit.device)["chips"][0]["soc_model"] == soc_model


def test_calls_ports_and_each_precision_count():
    fit = fits()[X_ELITE]
    floats, narrow = fit.rates["float"], fit.rates["8-bit"]
    us = 3 * fit.us_per_call + fit.us_per_port_mb / 2 + 1.5 * floats.us_per_million_cycles
    us += 0.5 * narrow.us_per_million_cycles
    mixed = predict(usage(calls=3, activations={"float": 30, "8-bit": 10, "16-bit": 0}), TARGET)
    assert mixed.us == pytest.approx(us, abs=1)
    assert mixed.range_us == pytest.approx(
        (us * min(floats.low, narrow.low), us * max(floats.high, narrow.high)), abs=1
    )
    assert predict(usage(activations={"float": 99, "16-bit": 1}), TARGET).us
    assert predict(usage(activations={}), TARGET) == predict(USUAL, TARGET)


@pytest.mark.parametrize(
    ("changes", "target", "why"),
    [
        ({"activations": {"16-bit": 1}}, {}, "for 16-bit activations misses the X Elite's"),
        ({"activations": {"16-bit": 1, "float": 3}}, {}, "for 16-bit activations"),
        ({"unpriced_operators": 2}, {}, "no price for 2 operators"),
        ({"spread": 3}, {}, "3.0 times too low"),
        ({"cycles": 10_000}, {}, "cycles"),
        ({"cycles": 10**9}, {}, "cycles"),
        ({"port_bytes": 10**8}, {}, "of inputs and outputs"),
        ({}, {"soc_model": 93}, "only for the X Elite, "),
        ({}, {"vtcm_mb": 4}, "8 MB"),
    ],
)
def test_what_is_not_trusted_gets_a_reason_and_no_time(changes, target, why):
    prediction = predict(usage(**changes), TARGET | target)
    assert (prediction.us, prediction.range_us, prediction.text) == (None, None, "")
    assert why in prediction.why_none


@pytest.mark.parametrize("soc_model", [X_ELITE, 93])
def test_a_few_cycles_less_at_16_bits_are_no_gain(soc_model):
    target = TARGET | {"soc_model": soc_model}
    few, half = (usage(cycles=cycles, activations={"16-bit": 1}) for cycles in (1_600_000, 1_000_000))
    assert weighted_cycles(half, target) < weighted_cycles(USUAL, target) < weighted_cycles(few, target)


def layers(middle="Relu"):
    text = f"(float[128,512] x) => (float[128,512] y) {{ a = MatMul(x, v) b = {middle}(a) y = MatMul(b, w) }}"
    return FloatModel(parse(text, v=weights(512, 512), w=weights(512, 512, seed=1)), normal(x=(128, 512)))


@NEEDS_ESTIMATES
def test_check_predicts_for_the_chip_that_is_asked_for():
    older, newer = (check(layers().proto, soc=soc) for soc in ("X Elite", "X2 Elite"))
    estimate = older.estimate
    assert (estimate.calls, estimate.port_bytes, list(estimate.activations)) == (1, 2 * 128 * 512 * 4, ["float"])
    assert 1 < estimate.spread < 2
    assert newer.estimate.us < estimate.us == older.as_json()["estimate"]["prediction"]["us"]
    assert f"{estimate.prediction.text}: a prediction from Qualcomm's published times for the X Elite" in str(older)
    assert "CPU adds" not in str(older)


@NEEDS_ESTIMATES
def test_check_counts_a_call_for_each_partition():
    result = check(layers("Tanh").proto, options={"keep_on_cpu": "Tanh"})
    assert (result.estimate.calls, result.estimate.port_bytes) == (2, 4 * 128 * 512 * 4)
    assert "What runs on the CPU adds to it" in str(result)


@NEEDS_ESTIMATES
@pytest.mark.parametrize(("precision", "activations"), [("w8a8", "8-bit"), ("w8a16", "16-bit")])
def test_check_knows_the_precision_of_a_graph_with_float_ports(precision, activations):
    result = check(getattr(quantized(layers().proto, layers().feeds(4)), precision))
    assert list(result.estimate.activations) == [activations]
    assert (
        ("None is predicted, since the fit for 16-bit" in str(result))
        == (result.estimate.us is None)
        == (precision != "w8a8")
    )
