"""Branches and loops: what is unrolled, and why the rest stays with ONNX Runtime."""

import numpy as np
import pytest
from graphs import BACKENDS
from support import noise, open_session, parse, run_whole

X = noise(4, 3)
ONE, THREE, YES = np.int64(1), np.int64(3), np.array(True)


def branches(then, otherwise, result="float[4,3]"):
    return f"""(float[4,3] x, int64[4] i) => ({result} y) {{
        total = ReduceSum<keepdims=0>(x)
        zero = Constant<value_float=0.0>()
        c = Greater(total, zero)
        y = If(c) <then_branch = a () => ({result} p) {{ p = {then} }},
                   else_branch = b () => ({result} q) {{ q = {otherwise} }}>
    }}"""


def loop(condition, count, **constants):
    return parse(
        f"""(float[n,3] x) => (float[n,3] y, float[rounds,3] rows) {{
            shape = Shape<end=1>(x)
            length = Squeeze(shape)
            y, rows = Loop({count}, yes, x) <body =
                    step (int64 i, bool on, float[n,3] a) => (bool more, float[n,3] b, float[3] row) {{
                row = Gather(a, i)
                b = Add(a, row)
                {condition}
            }}>
        }}""",
        yes=YES,
        **constants,
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_condition_that_is_data_chooses_between_both_branches(backend):
    feeds = ({"x": x, "i": np.arange(4)} for x in (X, -X))
    run_whole(parse(branches("Relu(x)", "Neg(x)")), backend, *feeds)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_condition_that_follows_from_shapes_is_asked_for_each_shape(backend):
    text = """(float[n,3] x) => (float[m,3] y) {
        size = Size(x)
        c = Greater(size, three)
        y = If(c) <then_branch = a () => (float[m,3] p) { p = Concat<axis=0>(x, x) },
                   else_branch = b () => (float[m,3] q) { q = Neg(x) }>
    }"""
    run_whole(parse(text, three=THREE), backend, {"x": X}, {"x": X[:1]})


@pytest.mark.parametrize(
    ("condition", "count"),
    [("more = Identity(on)", "length"), ("more = Less(i, one)", "three")],
    ids=["count", "break"],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_loop(backend, condition, count):
    run_whole(loop(condition, count, one=ONE, three=THREE), backend, {"x": X}, {"x": X[:2]})


@pytest.mark.parametrize("backend", BACKENDS)
def test_scan_backwards_along_other_axes(backend):
    text = """(float[4] s, float[4,3] x) => (float[4] last, float[4,3] y) {
        last, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                              scan_output_axes = [-1], scan_output_directions = [1],
                              body = step (float[4] a, float[4] v) => (float[4] b, float[4] w) {
            b = Add(a, v)
            w = Mul(a, v)
        }>
    }"""
    run_whole(parse(text), backend, {"s": noise(4), "x": X})


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (parse(branches("Gather(x, i)", "Neg(x)")), "may fail if it is not chosen"),
        (parse(branches("Concat<axis=0>(x, x)", "Neg(x)", "float[m,3]")), "is not static"),
        (
            loop("top = ReduceMax<keepdims=0>(row) more = Less(top, limit)", "three", three=THREE, limit=np.float32(1)),
            "rounds depends on the data",
        ),
    ],
)
def test_refusals_say_why(model, reason):
    with pytest.raises(Exception, match=reason):
        open_session(model, "cpu")
