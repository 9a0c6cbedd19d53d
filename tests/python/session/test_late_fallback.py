"""A session that opens must run, even where only its real shapes bring out a refusal."""

import json

import numpy as np
import pytest
from support import assert_close, noise, open_session, parse, reference

YES = np.array(True)


def growing_loop():
    """Its state grows, so it can only be unrolled. It has weights of 4 bits and attributes of each kind."""
    model = parse(
        """(float[n] x) => (float[m] y) <int4[3] packed = {-7, 3, 5}> {
            length = Size(x)
            w = DequantizeLinear(packed, scale)
            y = Loop(length, yes, w) <body = step (int64 i, bool on, float[?] a) => (bool more, float[?] b) {
                more = Identity(on)
                first = Constant<value = int64[1] {0}>()
                head = Gather<axis=0>(x, first)
                leaked = LeakyRelu<alpha=0.3>(head)
                soft = Gelu<approximate="tanh">(leaked)
                same = Transpose<perm=[0]>(soft)
                b = Concat<axis=0>(a, same)
            }>
        }""",
        yes=YES,
        scale=np.float32(0.5),
    )
    packed = model.graph.initializer[0]
    packed.ClearField("int32_data")
    packed.raw_data = bytes([0x39, 0x05])
    return model


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_shapes_that_no_backend_takes_run_on_onnx_runtime(backend, tmp_path):
    model, path = growing_loop(), tmp_path / "report.json"
    session = open_session(model, backend, {"report_path": path}, strict=False)
    for length in 3, 17_000, 17_000, 17_001:
        feed = {"x": noise(length)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-3)
    report = json.loads(path.read_text())
    (warning,) = [text for text in report["warnings"] if "such shapes" in text]
    assert "x=17000" in warning and "the limit" in warning and "ONNX Runtime's CPU provider" in warning
    assert report["summary"]["nodes_refused"] == 0


def long_lstm():
    text = "(float[n,1,4] x) => (float[n,1,1,4] y) { y = LSTM<hidden_size=4>(x, w, r) }"
    return parse(text, w=noise(1, 16, 4, scale=0.5), r=noise(1, 16, 4, seed=1, scale=0.5))


@pytest.mark.parametrize("backend", ["gpu", "htp"])
def test_a_sequence_too_long_to_unroll_runs_on_our_cpu_backend(backend, capfd):
    feed = {"x": noise(20_000, 1, 4)}
    assert_close(open_session(long_lstm(), backend, strict=False).run(None, feed), reference(long_lstm(), feed), 1e-4)
    assert "Our CPU backend runs such shapes" in capfd.readouterr().err


def test_without_cpu_fallback_the_run_says_why_it_cannot():
    with pytest.raises(Exception, match="would unroll to 20000 steps"):
        open_session(long_lstm(), "htp").run(None, {"x": noise(20_000, 1, 4)})


def test_inputs_that_onnx_runtime_rejects_too_get_our_error_and_no_warning(capfd):
    session = open_session(parse("(float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }"), "cpu", strict=False)
    for _ in range(2):
        with pytest.raises(Exception, match=r"cannot run at a=2, b=3: node 'y' \(Add\)"):
            session.run(None, {"a": noise(2), "b": noise(3)})
    assert "such shapes" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("(float[n,8] x) => (float[n,8] y) <float[7,8] a, float[7,8] b> { a = Sin(x) b = Cos(a) y = Tanh(b) }", {}),
        ("(float[n,8] x) => (float[n,8] y) <float[7,8] b> { b = Cos(x) y = Add(b, x) }", {}),
        ("(float[n,8] x) => (float[n,8] y) <float[7,8] b> { b = Cos(x) y = Add(b, x) }", {"shapes": "n=5"}),
        ("(float[5,8] x) => (float[2,m] y) <int64[2,7] i> { b = Cos(x) i = NonZero(b) y = Cast<to=1>(i) }", {}),
    ],
    ids=["between_partitions", "beside_an_input", "declared", "decided_by_the_data"],
)
@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_stale_inner_shapes_do_not_bind_a_split_model(backend, text, options, tmp_path):
    model, feed, path = parse(text), {"x": noise(5, 8)}, tmp_path / "report.json"
    session = open_session(model, backend, {"keep_on_cpu": "Cos", "report_path": path} | options, strict=False)
    assert_close(session.run(None, feed), reference(model, feed), 1e-2)
    report = json.loads(path.read_text())
    assert {node["op_type"] for node in report["refused"]} <= {"Cos", "NonZero"}
    assert not [text for text in report["warnings"] if "such shapes" in text]
