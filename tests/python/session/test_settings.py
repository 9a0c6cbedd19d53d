"""A small input that a node needs as a constant is compiled in while the caller keeps it steady."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import BACKENDS
from support import assert_close, noise, open_session, parse, profile_rows, reference, run_whole

X, W = noise(12, 8), noise(8, 8, seed=1, scale=0.3)


def ints(*values):
    return np.array(values, np.int64)


def compiles(profile):
    return sum("QNN (finalize) time" in row.values() for row in profile_rows(profile))


def by_rate(branch="Concat<axis=0>(h, h)", test="Equal"):
    return parse(
        f"""(float[n,8] x, int64 rate) => (float[m,8] y) {{
            h = MatMul(x, w)
            wide = {test}(rate, usual)
            z = If(wide) <then_branch = a () => (float[?,8] p) {{ p = {branch} }},
                          else_branch = b () => (float[?,8] q) {{ q = MatMul(h, w) }}>
            y = Tanh(z)
        }}""",
        w=W,
        usual=np.int64(16000),
    )


def window():
    """Whatever the position is, the shapes stay the same."""
    return parse(
        """(float[12,8] x, int64[1] position) => (float[m,8] y, float[12,8] h) {
            h = MatMul(x, w)
            size = Shape<start=1>(h)
            half = Div(size, two)
            end = Add(position, half)
            rows = Slice(h, position, end)
            y = MatMul(rows, w)
        }""",
        w=W,
        two=ints(2),
    )


STEERED = {
    "if": (by_rate(), "rate", [np.array(16000), np.array(8000)]),
    "slice": (window(), "position", [ints(0), ints(5)]),
    "resize": (
        parse(
            """(float[12,8] x, float[1] ratio) => (float[m,8] y) {
                scales = Concat<axis=0>(ratio, one)
                small = Resize<mode="linear">(x, , scales)
                y = MatMul(small, w)
            }""",
            w=W,
            one=np.ones(1, np.float32),
        ),
        "ratio",
        [np.array([ratio], np.float32) for ratio in (0.5, 0.74999)],
    ),
    "range_into_tile": (
        parse(
            """(float[12,8] x, int64 first) => (float[m,k] y) {
                shape = Range(first, five, step)
                h = Relu(x)
                big = Tile(h, shape)
                y = Neg(big)
            }""",
            five=np.int64(5),
            step=np.int64(2),
        ),
        "first",
        [np.array(1), np.array(2)],
    ),
    "loop": (
        parse(
            """(float[12,8] x, int64 rounds) => (float[12,8] y) {
                y = Loop(rounds, yes, x) <body = step (int64 i, bool on, float[12,8] a) => (bool more, float[12,8] b) {
                    more = Identity(on)
                    b = MatMul(a, w)
                }>
            }""",
            w=W,
            yes=np.array(True),
        ),
        "rounds",
        [np.array(1), np.array(3)],
    ),
}


@pytest.mark.parametrize("kind", STEERED)
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_of_two_values_is_one_graph(backend, kind):
    model, name, values = STEERED[kind]
    rows = run_whole(model, backend, *({"x": X, name: value} for value in values * 2))
    assert sum("QNN (finalize) time" in row.values() for row in rows) == 2


@pytest.mark.parametrize(
    ("model", "name", "values", "most"),
    [
        (window(), "position", [ints(position) for position in range(9)], 4),
        (by_rate(test="Less"), "rate", [np.array(rate) for rate in range(15995, 16005)], 6),
    ],
    ids=["position", "counter"],
)
@pytest.mark.parametrize("strict", [False, True])
def test_a_value_that_keeps_changing_does_not_keep_compiling(model, name, values, most, strict, tmp_path):
    profile, report = tmp_path / "profile.csv", tmp_path / "report.json"
    options = {"profiling_level": "basic", "profiling_file_path": profile, "report_path": report, "wait_for_npu": 1}
    session = open_session(model, "htp", options, strict=strict)
    for value in values:
        feed = {"x": X, name: value}
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)
    del session
    # Up to two graphs are whole, and the rest are pieces. Without ONNX Runtime, the host's plans may be listed too.
    assert compiles(profile) == most
    (warning,) = [text for text in json.loads(report.read_text())["warnings"] if "keeps changing" in text]
    assert name in warning


def test_threads_may_each_have_their_own_value():
    model = window()
    session = open_session(model, "cpu", strict=False)

    def work(number):
        feed = {"x": X, "position": ints(number % 12)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(48)))


@pytest.mark.parametrize("strict", [False, True])
def test_a_bad_value_fails_only_its_own_run(strict):
    model = parse("(float[12,8] x, int64[2] shape) => (float[m,k] y) { h = Relu(x) y = Reshape(h, shape) }")
    session = open_session(model, "cpu", strict=strict)
    for good in ints(8, 12), ints(4, 24), ints(2, 48):
        with pytest.raises(Exception, match=r"(?i)reshape"):
            session.run(None, {"x": X, "shape": good + 1})
        assert session.run(None, {"x": X, "shape": good})[0].shape == tuple(good)


def test_a_branch_that_we_cannot_run_keeps_its_if_with_onnx_runtime():
    with pytest.raises(Exception, match=r"cannot run 1 of 4 nodes.*\(If\)"):
        open_session(by_rate("RandomNormalLike(h)"), "cpu")


def test_a_context_model_leaves_the_node_to_onnx_runtime(tmp_path):
    path = tmp_path / "context.onnx"
    model = parse("(float[12,8] x, int64[2] shape) => (float[m,k] y) { h = MatMul(x, w) y = Reshape(h, shape) }", w=W)
    open_session(model, "cpu", strict=False, keys={"ep.context_enable": 1, "ep.context_file_path": path})
    feed = {"x": X, "shape": ints(4, 24)}
    assert_close(open_session(path, "cpu", strict=False).run(None, feed), reference(model, feed), 1e-4)


def test_declared_shapes_that_must_wait_for_a_value_are_named(capfd):
    open_session(by_rate(), "cpu", {"shapes": "n=12"})
    assert "needs the value of rate" in capfd.readouterr().err


def test_a_message_gives_the_value_that_is_compiled_in():
    with pytest.raises(Exception, match=r"rate=\[16000\]"):
        open_session(by_rate("Add(h, w)"), "cpu").run(None, {"x": X, "rate": np.array(16000)})
