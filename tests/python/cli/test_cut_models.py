"""The tools on models that run in several partitions, whose shapes the data decides, or that are compiled already."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_hexbridge as hb
import pytest
from command_line import hexbridge, saved
from decoders import decoder_model
from shim import OUR_CPU, Shim
from support import NEEDS_ESTIMATES, assert_close, cnn_model, noise, open_session, parse, reference

pytestmark = pytest.mark.usefixtures("in_tmp_path")

WEIGHTS = {"w": noise(64, 64, scale=0.2), "u": noise(64, 512, scale=0.2), "v": noise(512, 64, scale=0.05)}


def speaker(noisy=False):
    """An encoder, and then a larger decoder for as many rows as are positive. It reads a size that the encoder took."""
    jitter = "draw = RandomNormalLike(some) more = Add(some, draw)" if noisy else "more = Identity(some)"
    return parse(
        f"""(float[n,64] x) => (float[m,64] y) {{
            encoded = MatMul(x, w)
            width = Shape<start=1>(encoded)
            first = Gather<axis=1>(x, zero)
            chosen = Relu(first)
            places = NonZero(chosen)
            rows = Gather(places, zero)
            some = Gather(encoded, rows)
            {jitter}
            wide = MatMul(more, u)
            bent = Tanh(wide)
            narrow = MatMul(bent, v)
            shape = Concat<axis=0>(any, width)
            y = Reshape(narrow, shape)
        }}""",
        **WEIGHTS,
        zero=np.array(0),
        any=np.array([-1]),
    )


def rows(count, positive):
    x = noise(count, 64)
    x[:, 0] = np.where(np.arange(count) < positive, 1, -1)
    return {"x": x}


@NEEDS_ESTIMATES
def test_check_prices_every_partition_with_inputs_and_says_what_it_left_out_without():
    part = hb.check(speaker(), shapes={"n": 32}, soc=52)
    assert (part.left_out, part.estimate.is_partial, part.as_json()["left_out"]["partitions"]) == ([2], True, [2])
    assert "It will run" not in str(part)
    for text in (
        "1 of its 2 partitions left out",
        "depend on the values",
        "only 1 of the 2 partitions",
        "None is predicted, since only a part",
    ):
        assert text in str(part)
    own, stand_in = (hb.check(speaker(), inputs=rows(32, 30), soc=soc) for soc in (52, "X Elite"))
    for whole in own, stand_in:
        assert (whole.left_out, whole.estimate.is_partial, whole.estimate.partitions) == ([], False, 2)
        assert whole.estimate.cycles > 2 * part.estimate.cycles
    assert stand_in.estimate.is_stand_in
    assert stand_in.estimate.cycles == pytest.approx(own.estimate.cycles, rel=0.2)


def test_check_reaches_every_partition_of_a_model_that_is_too_large_to_emulate(monkeypatch):
    monkeypatch.setattr("onnxruntime_ep_hexbridge._tools.check.EMULATED_MULTIPLY_ADDS", 0)
    result = hb.check(speaker(), inputs=rows(8, 5), estimate=False)
    assert (result.left_out, len(result.report["graphs"]), result.report["summary"]["npu_share"]) == ([], 2, 0)
    assert all("chip" in graph["target"] for graph in result.report["graphs"])


def test_check_without_shapes_does_not_say_that_it_will_run():
    outcome = hexbridge("check", saved(parse("(float[1,n] x) => (float[1,n] y) { y = Tanh(x) }")))
    assert "It will run" not in outcome.out
    assert "its shapes are open" in outcome.out


def test_check_counts_more_partitions_than_a_report_keeps_shapes():
    steps = " ".join(f"a{n} = Tanh(b{n}) b{n + 1} = Sin(a{n})" for n in range(70))
    model = parse(f"(float[2] b0) => (float[2] b70) {{ {steps} }}")
    result = hb.check(model, backend="cpu", options={"keep_on_cpu": "Sin"})
    assert (len(result.report["graphs"]), result.left_out) == (70, [])


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_a_model_that_the_data_shapes_is_saved_whole(backend):
    result = hb.compile(saved(speaker()), backend=backend, buckets={"n": [8, 16]})
    assert "stay in the file as ONNX nodes" in str(result)
    operators = [node.op_type for node in onnx.load(result.path).graph.node]
    assert (operators.count("EPContext"), operators.count("MatMul"), operators.count("NonZero")) == (1, 2, 1)
    os.remove("model.onnx")
    session = open_session(result.path, backend, strict=False)
    for feed in rows(16, 3), rows(5, 4):
        assert_close(session.run(None, feed), reference(speaker(), feed), 1e-2)
    report = hb.report(session)
    assert [node["op_type"] for node in report["refused"]] == ["NonZero"]
    assert report["summary"]["npu_share"] == pytest.approx(int(backend == "htp"), abs=0.01)


def test_only_the_nodes_that_the_data_shapes_are_left_of_a_partition():
    model = parse(
        """(float[4,64] x) => (float[4,64] y, float[2,m] z) {
            kept = Sin(x) y = MatMul(kept, w) places = NonZero(x) z = Cast<to=1>(places)
        }""",
        w=WEIGHTS["w"],
    )
    result = hb.compile(model, "out.onnx", backend="cpu", options={"keep_on_cpu": "Sin"})
    assert sorted(node.op_type for node in onnx.load(result.path).graph.node) == ["Cast", "EPContext", "NonZero", "Sin"]
    feed = {"x": noise(4, 64)}
    assert_close(open_session(result.path, "cpu", strict=False).run(None, feed), reference(model, feed), 1e-4)


def test_a_branch_that_stays_keeps_the_weights_that_it_reads():
    model = parse(
        """(float[4,64] x, bool flag) => (float[a,b] y) {
            h = Tanh(x)
            y = If(flag) <then_branch = a () => (float[4,64] p) { p = MatMul(h, w) },
                          else_branch = b () => (float[4,512] q) { q = MatMul(h, u) }>
        }""",
        w=WEIGHTS["w"],
        u=WEIGHTS["u"],
    )
    before = Path(saved(model)).read_bytes()
    session = open_session(hb.compile("model.onnx", backend="cpu").path, "cpu", strict=False)
    for flag in True, False:
        feed = {"x": noise(4, 64), "flag": np.array(flag)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-4)
    assert Path("model.onnx").read_bytes() == before


def test_a_chip_that_is_named_twice_is_written_once():
    outcome = hexbridge("compile", saved(cnn_model()), "--soc", "X Elite", "--soc", "X1E-80-100", "--json")
    assert sorted(outcome.json["files"]) == ["model_ctx.onnx", "model_ctx_qnn.bin"]
    assert "named twice" in outcome.err
    assert hexbridge("compile", "model.onnx", "-f", "-b", "cpu", "-b", "htp").code == 2


def test_check_lists_a_context_model_and_judges_its_shapes():
    hb.compile(saved(cnn_model("n")), soc=["SM8650", "SM8750"], shapes=[{"n": 2}, {"n": 4}])
    listed = hb.check("model_ctx.onnx")
    assert (listed.whole, listed.report["target"]["soc_model"]) == (True, 57)
    assert [chip.split()[0] for chip in listed.chips] == ["SM8650", "SM8750"]
    for text in "It will run", "SM8750", "x=2x3x8x8", "x=4x3x8x8":
        assert text in str(listed)
    assert hb.check("model_ctx.onnx", shapes={"n": 4}, soc="SM8750").whole
    wrong = hexbridge("check", "model_ctx.onnx", "--shape", "n=3")
    assert wrong.code == 1
    assert "It will not run. It was not compiled for x=3x3x8x8" in wrong.out
    assert "made for v75" in hb.check("model_ctx.onnx", soc="X Elite").error


def test_check_judges_the_shapes_that_enter_a_compiled_graph_later():
    model = parse("(float[n,64] x) => (float[n,64] y) { kept = Sin(x) y = MatMul(kept, w) }", w=WEIGHTS["w"])
    hb.compile(model, "out.onnx", backend="cpu", buckets={"n": 8}, options={"keep_on_cpu": "Sin"})
    assert hb.check("out.onnx", shapes={"n": 5}, options={"keep_on_cpu": "Sin"}).error is None
    assert "was not compiled for kept=9x64" in hb.check("out.onnx", shapes={"n": 9}).error


def test_check_lists_a_saved_decoder_and_judges_the_room_in_its_cache():
    keys = {"ep.context_enable": 1, "ep.context_file_path": "out.onnx"}
    open_session(decoder_model(), "cpu", {"decoder_sizes": 16}, keys=keys)
    listed = hb.check("out.onnx")
    assert (listed.whole, listed.left_out) == (True, [])
    assert "a cache of up to 16" in str(listed)

    def at(past):
        inputs = {one.name: one.type.tensor_type.shape.dim for one in decoder_model().graph.input}
        caches = {
            name: (1, dims[1].dim_value, past, dims[3].dim_value) for name, dims in inputs.items() if "past" in name
        }
        tokens = dict.fromkeys(inputs.keys() - caches.keys(), (1, 1))
        return hb.check("out.onnx", shapes=tokens | caches | {"attention_mask": (1, past + 1)})

    assert at(15).whole
    assert "room for 16 rows" in at(16).error


def test_check_says_that_a_partition_is_beyond_the_backend_at_the_shapes_of_the_data():
    model = parse(
        """(bool[n] flags) => (float[m,1,1,4] y) {
            places = NonZero(flags) real = Cast<to=1>(places) x = Reshape(real, steps) y = LSTM<hidden_size=4>(x, w, r)
        }""",
        steps=np.array([-1, 1, 1]),
        w=noise(1, 16, 1),
        r=noise(1, 16, 4),
    )
    result = hb.check(model, inputs={"flags": np.ones(20_000, bool)}, estimate=False)
    assert (result.whole, result.left_out, result.report["summary"]["late_fallbacks"]) == (False, [1], 1)
    assert "some of it is beyond the backend" in str(result)


def test_diff_compares_a_context_model_with_its_original():
    original, feed = speaker(noisy=True), rows(8, 6)
    hb.compile(saved(original), soc="SM8650", inputs=feed)
    np.savez("x.npz", **feed)
    result = hexbridge("diff", "model.onnx", "model_ctx.onnx", "-i", "x.npz", "--json").json
    assert (result["outputs_depart"], result["target"]["soc_model"]) == (False, 57)
    assert 0 < result["outputs"]["y"] < 0.01
    original.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(-WEIGHTS["w"], "w"))
    assert not hb.diff("model_ctx.onnx", original, inputs=feed).ok
    assert "Give the original model too" in hexbridge("diff", "model_ctx.onnx").err
    with pytest.raises(hb.UsageError, match="was not made from"):
        hb.diff("model_ctx.onnx", parse("(float[8,64] x) => (float[8,64] z) { z = Relu(x) }"))


RANDOM = """(float[4,8] x, bool flag) => (float[4,8] y) {
    a = Relu(x)
    normal = RandomNormalLike(a)
    uniform = RandomUniform<shape=[4,8]>()
    chance = Sigmoid(a)
    coin = Bernoulli(chance)
    dropped, mask = Dropout(a, half, training)
    alive = Cast<to=1>(mask)
    inner = If(flag) <then_branch = t () => (float[4,8] p) { p = RandomUniformLike(a) },
                      else_branch = e () => (float[4,8] q) { q = RandomNormalLike(a) }>
    sum = Sum(normal, uniform, coin, dropped, alive, inner)
    y = Tanh(sum)
}"""


def test_random_operators_draw_alike_on_both_sides(tmp_path):
    before = Path(saved(parse(RANDOM, half=np.float32(0.5), training=np.array(True)))).read_bytes()
    result = hb.diff("model.onnx", backend="cpu")
    assert (result.ok, result.first) == (True, None)
    # ONNX Runtime offers the graph again after it has inlined the Bernoulli.
    assert {"normal", "inner"} < {node["name"] for node in result.report["refused"]}
    assert hb.bench("model.onnx", backend="cpu", runs=5).error < 1e-5
    wrong = Shim(tmp_path, OUR_CPU, swap={"Tanh": "Sigmoid"})
    assert hb.diff("model.onnx", backend_path=wrong.path).first.name == "y"
    assert Path("model.onnx").read_bytes() == before


def test_diff_feeds_an_input_that_no_node_reads():
    assert hb.diff(parse("(float[2] x, float[2] unused) => (float[2] y) { y = Relu(x) }"), backend="cpu").ok


def test_repro_does_not_blame_a_random_operator(tmp_path):
    saved(parse("(float[4,8] x) => (float[4,8] y) { a = Relu(x) n = RandomNormalLike(a) s = Add(a, n) y = Tanh(s) }"))
    assert hexbridge("repro", "model.onnx", "-b", "cpu", "--json").json["fault"] is None
    wrong = Shim(tmp_path, OUR_CPU, swap={"Tanh": "Sigmoid"})
    assert hexbridge("repro", "model.onnx", "--backend-path", wrong.path, "--json").json["original_nodes"] == ["y"]


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_profile_charges_a_product_and_names_its_gelu(backend):
    model = parse(
        """(float[1,32,128] x) => (float[1,32,128] y) {
            product = MatMul(x, u) biased = Add(product, b)
            div = Div(biased, root) erf = Erf(div) plus = Add(erf, one)
            times = Mul(biased, plus) gelu = Mul(times, half)
            back = MatMul(gelu, v) y = Sin(back)
        }""",
        opset=17,
        u=noise(128, 512, scale=0.1),
        v=noise(512, 128, scale=0.1),
        b=noise(512),
        root=np.float32(2**0.5),
        one=np.float32(1),
        half=np.float32(0.5),
    )
    result = hb.profile(model, backend=backend, runs=1, options={"keep_on_cpu": "Sin"})
    (fused,) = [layer for layer in result.layers if "erf" in layer.nodes]
    assert fused.name.startswith("product") and fused.op_type in ("MatMul", "Gemm")
    assert fused.does.startswith(fused.op_type) and fused.does.endswith("+ Gelu")
    assert {"div", "plus", "times", "gelu"} < set(fused.nodes) and "back" not in fused.nodes
    assert "Div" not in str(result)
    assert 0 < result.outside_us < result.run_us
    assert "outside our partitions" in str(result)
