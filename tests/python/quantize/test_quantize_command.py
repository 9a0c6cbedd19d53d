"""`hexbridge quantize` and `quantize()`: the choice, the samples, and the files."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import hexbridge, saved
from float_models import MODELS, F, FloatModel, closeness, encoder, normal, operators, quantized, weights
from onnxruntime_ep_hexbridge import RunError, UsageError, check, quantize
from onnxruntime_ep_hexbridge._quantize import storage
from onnxruntime_ep_hexbridge._quantize.search import cheapest
from onnxruntime_ep_hexbridge._results.prediction import Prediction
from onnxruntime_ep_hexbridge._results.quantize import Candidate, Chip, Fidelity, Price, QuantizeResult
from shim import Shim
from support import NEEDS_ESTIMATES, noise, parse, run_python

pytestmark = pytest.mark.usefixtures("in_tmp_path")
NO_FASTER = "16-bit activations are often no faster"


def wide():
    """Its weights dominate its cost, so either quantised form is cheaper than float."""
    text = "(float[batch,512] x) => (float[batch,512] y) { a = MatMul(x, w1) b = Relu(a) y = MatMul(b, w2) }"
    return FloatModel(parse(text, w1=weights(512, 512), w2=weights(512, 512, seed=1)), normal(x=(8, 512)))


def small():
    return FloatModel(
        parse("(float[n,32] x) => (float[n,8] y) { y = MatMul(x, w) }", w=weights(32, 8)), normal(x=(2, 32))
    )


def folder_of(feeds, name="samples"):
    Path(name).mkdir()
    for index, feed in enumerate(feeds):
        np.savez(Path(name, f"{index}.npz"), **feed)
    return name


def command(model, *words, feeds=None):
    samples = folder_of(model.feeds(16) if feeds is None else feeds)
    return hexbridge("quantize", saved(model.proto), "--samples", samples, "-o", "small.onnx", *words)


def priced(weighted_cycles, cycles=1, **others):
    return Price(cycles, weighted_cycles=weighted_cycles, **others)


def text_of(outcome):
    return " ".join((outcome.out + outcome.err).split())


@NEEDS_ESTIMATES
@pytest.mark.parametrize(("min_db", "chosen"), [(20, "w8a8"), (37, "w8a16"), (60, "float")])
def test_the_cheapest_that_passes_is_kept(min_db, chosen):
    model = wide()
    outcome = command(model, "--min-db", min_db, "--json")
    result = outcome.json
    assert (result["chosen"], result["calibrated_on"], result["judged_on"]) == (chosen, 12, 4)
    assert [one["precision"] for one in result["candidates"]] == ["w8a8", "w8a16", "float"]
    prices = {one["precision"]: one["price"] for one in result["candidates"] if one["price"]}
    assert next(iter(prices)) == min(prices, key=lambda precision: prices[precision]["weighted_cycles"]) == chosen
    assert prices[chosen]["prediction"]["device"] == "X Elite"
    assert any(NO_FASTER in caution for caution in result["cautions"]) == (chosen == "w8a16")
    assert (outcome.code, Path("small.onnx").exists()) == ((1, False) if chosen == "float" else (0, True))
    if chosen != "float":
        (winner,) = [one for one in result["candidates"] if one["precision"] == chosen]
        unseen = closeness(onnx.load("small.onnx"), model.proto, model.feeds(4, seed=1))
        assert unseen == pytest.approx(winner["fidelity"]["db"], abs=1)
        assert check("small.onnx", shapes={"batch": 8}, soc=52).estimate.cycles == prices[chosen]["cycles"]


@NEEDS_ESTIMATES
def test_it_prints_every_candidate_a_plot_and_its_progress():
    outcome = command(wide(), "--min-db", 37, "--soc", " x elite")
    for text in "in w8a16", "below 37 dB", "float", "Error by depth", "not task accuracy", "standing in", NO_FASTER:
        assert text in " ".join(outcome.out.split())
    rows = {
        mark: [row for row, line in enumerate(outcome.out.splitlines()) if mark in line.partition("dB |")[2]]
        for mark in "o#"
    }
    assert max(rows["o"]) < max(rows["#"])
    for text in "Measuring sample", "Rounding layer", "Judging w8a8", "Pricing":
        assert text in outcome.err


@pytest.mark.parametrize(
    ("prediction", "is_sure", "said"),
    [
        (
            Prediction("X Elite", 500, (400, 900)),
            True,
            "predicted to take 500 us (400 us to 900 us), and float 2.00 ms",
        ),
        (Prediction("X Elite", 900, (700, 1600)), False, "900 us (700 us to 1.60 ms)"),
        (Prediction("X Elite", why_none="it is so"), False, "No time is predicted for w8a8, since it is so. So the"),
    ],
)
def test_a_gain_is_stated_only_if_the_ranges_are_apart(prediction, is_sure, said):
    predictions = {"w8a8": prediction, "float": Prediction("X Elite", 2000, (1500, 2500))}
    candidates = [
        Candidate(name, Fidelity(30, 30, {}), True, priced(1, prediction=one)) for name, one in predictions.items()
    ]
    text = " ".join(str(QuantizeResult(candidates, "w8a8", 25, Chip("X Elite", True), path=Path("small.onnx"))).split())
    assert said in text
    assert "A time is a prediction" in text
    assert ("It is predicted" in text, "gain over float is not certain" in text) == (is_sure, not is_sure)


@NEEDS_ESTIMATES
def test_float_wins_when_it_is_cheaper():
    outcome = command(MODELS["audio"](), "--precision", "W8A16, float")
    assert "Float wins: no quantised model that reaches 25 dB is cheaper" in text_of(outcome)
    assert "a front end" in outcome.out
    assert (outcome.code, Path("small.onnx").exists()) == (1, False)


def test_a_chip_without_fp16_gets_no_float_model_and_no_caution():
    outcome = command(wide(), "--min-db", 37, "--soc", "QCS6490")
    assert "not tried: this chip has no floats" in text_of(outcome)
    assert (outcome.code, "in w8a16" in text_of(outcome), NO_FASTER in text_of(outcome)) == (0, True, False)
    outcome = hexbridge("quantize", "model.onnx", "--samples", "samples", "--min-db", 70, "--soc", "QCS6490")
    assert "Nothing was written: no quantised model reaches 70 dB" in text_of(outcome)
    assert (outcome.code, Path("model_qdq.onnx").exists()) == (1, False)


def test_a_device_times_the_candidates(tmp_path):
    shim = Shim(tmp_path, chip={"soc_model": 57, "arch": 75})
    result = quantize(small().proto, "small.onnx", samples=small().feeds(), precision="w8a8", backend_path=shim.path)
    assert result.candidate("w8a8").price.seconds > 0
    assert len(shim.calls("execute")) > 2
    assert "Times are medians on SM8650" in str(result)


def test_a_device_quantises_for_another_chip_without_a_price(tmp_path):
    shim = Shim(tmp_path, chip={"soc_model": 57, "arch": 75})
    result = quantize(small().proto, "small.onnx", samples=small().feeds(), soc="QCS6490", backend_path=shim.path)
    assert (result.chosen, result.candidate("float").passes) == ("w8a8", False)
    assert "Nothing was priced" in result.cautions[0]


def test_without_a_compiler_it_says_that_nothing_was_priced(monkeypatch, tmp_path):
    monkeypatch.setenv("HEXBRIDGE_QNN_DIR", str(tmp_path))
    result = quantize(small().proto, "small.onnx", samples=small().feeds())
    assert (result.chosen, result.path) == ("w8a8", Path("small.onnx"))
    assert "Nothing was priced" in result.cautions[0]
    with pytest.raises(RunError, match="does not exist"):
        quantize(small().proto, "other.onnx", samples=small().feeds(), backend_path=tmp_path / "libQnnHtp.so")


@pytest.mark.parametrize(
    ("prices", "chosen"),
    [
        ([priced(3), priced(2), priced(4)], 1),
        ([priced(3), priced(3), priced(3)], 2),
        ([priced(5, cycles=3), priced(6, cycles=3), priced(4, cycles=4)], 2),
        ([priced(1, whole=False), priced(2), priced(3)], 1),
        ([priced(1, whole=False, layers_on_cpu=1), priced(2, whole=False), priced(3, whole=False)], 1),
        ([Price(error="no"), Price(), Price()], 1),
        ([priced(1, seconds=3), priced(2, seconds=2), priced(3, seconds=1)], 2),
    ],
)
def test_what_is_cheapest(prices, chosen):
    candidates = [Candidate(str(index), passes=True, price=price) for index, price in enumerate(prices)]
    assert cheapest(candidates) is candidates[chosen]


def test_the_same_samples_give_the_same_file_in_any_form_and_order():
    model = encoder()
    feeds, path = model.feeds(16), saved(model.proto)
    for index, feed in enumerate(feeds):
        Path(f"data/test_data_set_{index}").mkdir(parents=True)
        for place, array in enumerate(feed.values()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/test_data_set_{index}/input_{place}.pb")

    def as_typed():
        for feed in reversed(feeds):
            yield {"mask": feed["mask"].tolist(), "ids": feed["ids"].astype(np.int32)}

    sources = folder_of(feeds), "data", as_typed()
    files = [quantize(path, f"{index}.onnx", samples=s, precision="w8a16").path for index, s in enumerate(sources)]
    assert len({file.read_bytes() for file in files}) == 1


def test_another_process_writes_the_same_bytes():
    code = """
        import hashlib
        from float_models import MODELS, quantized
        for model in (MODELS[name]() for name in ("encoder", "control_flow", "fused_by_onnx_runtime")):
            print(hashlib.sha256(quantized(model.proto, model.feeds()).w8a8.SerializeToString()).hexdigest())
    """
    first, second = (run_python(code, env=os.environ | {"PYTHONHASHSEED": seed}).stdout.split() for seed in "12")
    assert first == second
    assert len(first) == 3


def test_what_is_set_aside_does_not_calibrate():
    model, was_set_aside = small(), []
    for seed in range(10, 22):
        feeds = [*model.feeds(7, seed), {"x": noise(2, 32, seed=seed, scale=1000)}]
        (scale,) = [
            tensor for tensor in quantized(model.proto, feeds).w8a8.graph.initializer if tensor.name == "x_scale"
        ]
        was_set_aside.append(onnx.numpy_helper.to_array(scale) < 1)
    assert 0 < sum(was_set_aside) < 8


def test_memory_does_not_grow_with_the_samples():
    model = parse("(float[1,8,64,64] x) => (y) { c = Conv(x, w) y = Relu(c) }", w=weights(8, 8, 3, 3))

    def peak(count):
        tracemalloc.start()
        quantized(model, ({"x": noise(1, 8, 64, 64, seed=seed)} for seed in range(count)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(4)
    # Keeping the further inputs alone would take 13 MB.
    assert peak(116) < peak(16) + 500_000


def spoiled(feeds, **changes):
    return [*feeds[:-1], {name: array for name, array in (feeds[-1] | changes).items() if array is not None}]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda feeds: feeds[:3], "too few samples: 3 samples came, and at least 4 must"),
        (lambda feeds: feeds[:2] * 8, "14 of the 16 samples repeat another, which leaves 2"),
        (lambda feeds: [], "holds no samples"),
        (lambda feeds: spoiled(feeds, x=np.full((2, 32), np.nan)), "15.npz holds NaN in the input x"),
        (lambda feeds: spoiled(feeds, x=np.full((2, 32), 1e300)), "15.npz holds infinity, or a value beyond float32"),
        (lambda feeds: spoiled(feeds, x=np.full((2, 32), -np.inf)), "15.npz"),
        (lambda feeds: spoiled(feeds, x=noise(2, 31)), "15.npz does not fit the model: the input x takes"),
        (lambda feeds: spoiled(feeds, x=None, z=noise(2, 32)), "it gives z, but the model's inputs are x"),
    ],
)
def test_bad_samples_are_named(change, message):
    outcome = command(small(), feeds=change(small().feeds(16)))
    assert (outcome.code, Path("small.onnx").exists()) == (2, False)
    assert message in text_of(outcome)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"samples": None}, "give --samples"),
        ({"samples": "nowhere"}, "there is no folder nowhere"),
        ({"samples": "model.onnx"}, "is one file"),
        ({"samples": {"ids": [[1]]}}, "samples is one mapping"),
        ({"samples": [3]}, "sample 0 is a int"),
        ({"samples": [{"ids": [[1]]}]}, "sample 0 does not fit the model: it lacks the input mask"),
        ({"samples": spoiled(encoder().feeds(), ids=[[99]], mask=[[1]])}, "the model does not run on sample 23"),
        ({"min_db": float("nan")}, "min_db cannot be nan"),
        ({"precision": "w4a4"}, "one of w8a8, w8a16, float"),
        ({"weights_only": "int3"}, "one of int4, int8"),
        ({"weights_only": "int4", "samples": None, "min_db": 20}, "--min-db needs --samples"),
        ({"weights_only": "int4", "precision": "w8a8"}, "leave out --precision"),
        ({"weights_only": "int4", "soc": "QCS6490"}, "QCS6490 has no floats"),
        ({"soc": "X Elite,SM8650"}, "one chip at a time"),
        ({"soc": "X Elote"}, "X Elote"),
        ({"options": {"backend_type": "cpu"}}, "another backend"),
        ({"options": {"vtcm_mb": "many"}}, "vtcm_mb"),
    ],
)
def test_a_bad_call_is_named(keywords, message):
    with pytest.raises(UsageError, match=message):
        quantize(saved(encoder().proto), "small.onnx", **{"samples": encoder().feeds()} | keywords)
    assert not Path("small.onnx").exists()


def test_assumptions_are_told_once():
    feeds = [{"x": feed["x"].astype(float)} for feed in small().feeds(6)]
    text = text_of(command(small(), "--precision", "w8a8", feeds=[*feeds, feeds[0]]))
    assert text.count("converted from float64") == 1
    assert "6 samples are few" in text
    assert "1 of the 7 samples repeat another" in text


def test_a_model_without_floats_has_nothing_to_quantise():
    model = parse("(int32[4] x) => (int32[4] y) { y = Add(x, x) }")
    result = quantize(model, "small.onnx", samples=[{"x": [seed] * 4} for seed in range(16)])
    assert "no node of this model can be quantised" in str(result)
    assert (result.chosen, result.path) == ("float", None)


def test_a_quantised_model_is_refused():
    model = small()
    outcome = command(FloatModel(quantized(model.proto, model.feeds()).w8a8, model.draw))
    assert outcome.code == 2
    assert "is quantised already: it has DequantizeLinear, QuantizeLinear" in text_of(outcome)


def test_only_its_own_output_is_replaced():
    feeds, source = folder_of(small().feeds()), saved(small().proto)
    for name in source, saved(small().proto, "other.onnx"), "samples/0.npz":
        before = Path(name).read_bytes()
        with pytest.raises(UsageError, match="never replaced"):
            quantize(source, name, samples=feeds, force=True)
        assert Path(name).read_bytes() == before
    before = quantize(source, samples=feeds, precision="w8a8").path.read_bytes()
    with pytest.raises(UsageError, match=r"model_qdq.onnx exists"):
        quantize(source, samples=feeds)
    assert quantize(source, samples=feeds, precision="w8a16", force=True).path.read_bytes() != before


def test_external_data_is_read_and_is_written_past_the_limit(monkeypatch):
    model = wide()
    onnx.save(wide().proto, "model.onnx", save_as_external_data=True, location="weights.bin")
    monkeypatch.setattr(storage, "LARGEST_FILE_BYTES", 100_000)
    for force in False, True:
        result = quantize("model.onnx", "small.onnx", samples=model.feeds(), precision="w8a16", force=force)
    assert result.files["small.onnx"] < 10_000 < result.files["small.onnx.data"]
    onnx.checker.check_model("small.onnx")
    assert closeness(onnx.load("small.onnx"), model.proto, model.feeds(2, seed=1)) > 37


def test_check_points_to_the_command():
    outcome = hexbridge("check", saved(small().proto), "--soc", "QCS6490")
    assert "`hexbridge quantize" in text_of(outcome)


def test_check_names_the_ruinous_forms():
    def kinds(proto):
        return {risk["kind"] for risk in check(proto, estimate=False).risks if "hexbridge quantize" in risk["remedy"]}

    ruinous = parse(
        """(float[1,4,8] x) => (float[1,4,8] y) {
            q = QuantizeLinear(x, scales, zeros) real = DequantizeLinear(q, scales, zeros)
            gamma = DequantizeLinear(levels, step) y = LayerNormalization(real, gamma)
        }""",
        **{
            "scales": F([0.1, 0.2, 0.3, 0.4]),
            "zeros": np.uint8([128] * 4),
            "levels": np.uint16([9] * 8),
            "step": F(0.1),
        },
    )
    assert kinds(ruinous) == {"per_channel_activation", "wide_norm_weights"}
    model = encoder(batch=1, length=8)
    ours = quantized(model.proto, model.feeds()).w8a16
    assert "LayerNormalization" in operators(ours)
    assert kinds(ours) == set()
