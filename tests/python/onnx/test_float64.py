"""float64 is exact on the CPU backend. The NPU and the GPU leave it to ONNX Runtime, unless it folds away."""

import math

import numpy as np
import pytest
from graphs import is_refusal
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from support import TOLERANCE, assert_close, noise, open_session, parse, reference

EXACT = 1e-13
RNG = np.random.default_rng(0)
X = {"x": RNG.normal(size=(2, 3, 4, 4))}
# None of these fits a float32.
CONSTANTS = {
    "third": 1 / 3,
    "tenth": -0.1,
    "almost_one": 1 + 1e-9,
    "almost_root_two": 1.41421356,
    "one": 1.0,
    "half": 0.5,
    "matrix": RNG.normal(size=(4, 4)),
    "row": RNG.normal(size=4),
    "channels": RNG.uniform(0.5, 2, 3),
    "grid": RNG.uniform(-1, 1, (2, 3, 3, 2)),
    "pads": [0, 0, 1, 0, 0, 0, 0, 2],
    "last": [-1],
    "square": [-1, 4],
    "signal": [6, 16, 1],
    "theta": [16, 2, 3],
    "size": [16, 1, 3, 5],
}
BODIES = [
    "y = Clip(x, tenth, third)",
    "large = Mul(x, huge) y = Clip(large, tenth)",
    "y = Pad(x, pads, third)",
    "product = MatMul(x, matrix) scaled = Mul(product, third) y = Add(scaled, row)",
    "rows = Reshape(x, square) y = Gemm<alpha=0.3, beta=0.7>(rows, matrix, row)",
    "y = BatchNormalization(x, channels, channels, channels, channels)",
    "y = LayerNormalization(x, row, row)",
    "s = Mul(x, x) m = ReduceMean(s, last) e = Add(m, third) r = Sqrt(e) y = Div(x, r)",
    "a = Abs(x) r = Sqrt(a) y = Div(almost_one, r)",
    "y = Softmax(x)",
    "large = Mul(x, huge) y = ReduceLogSumExp(large, last)",
    "y = ReduceL2(x, last)",
    "a = Abs(x) y = Pow(a, third)",
    "y = MaxPool<kernel_shape=[2,2]>(x)",
    "y = GridSample(x, grid)",
    "t = Reshape(x, theta) y = AffineGrid(t, size)",
    "y = com.microsoft.Inverse(x)",
    "s = Reshape(x, signal) y = DFT(s)",
    "y, i = TopK(x, two)",
]


def model_of(body, outputs="double[?,?,?,?] y"):
    constants = CONSTANTS | {"huge": 1e200, "two": [2]}
    model = parse(f"(double[2,3,4,4] x) => ({outputs}) {{ {body} }}", **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("body", BODIES)
def test_the_cpu_backend_is_exact(body, optimise):
    model = model_of(body)
    assert_close(open_session(model, "cpu", optimise=optimise).run(None, X), reference(model, X), EXACT)


@pytest.mark.parametrize(
    ("body", "function"),
    [
        ("y = Asinh(x)", math.asinh),
        ("y = Atanh(x)", math.atanh),
        ("y = Sinh(x)", math.sinh),
        ("y = Acos(x)", math.acos),
        ("y = Erf(x)", math.erf),
        ("y = Celu<alpha=-2.0>(x)", lambda x: x if x > 0 else -2 * math.expm1(x / -2)),
        ("a = Abs(x) b = Add(a, one) y = Acosh(b)", lambda x: math.acosh(abs(x) + 1)),
        (
            "d = Div(x, almost_root_two) e = Erf(d) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)",
            lambda x: x * (math.erf(x / CONSTANTS["almost_root_two"]) + 1) / 2,
        ),
    ],
)
def test_functions_that_onnx_runtime_lacks_are_exact_near_zero_too(body, function):
    x = (np.geomspace(1e-20, 0.99, 48) * [[1], [-1]]).reshape(X["x"].shape)
    model = model_of(body)
    model.opset_import[0].version = 28
    np.testing.assert_allclose(open_session(model, "cpu").run(None, {"x": x})[0], np.vectorize(function)(x), rtol=EXACT)


@pytest.mark.parametrize(
    "text",
    [
        "(double[4] x) => (double[4] y) { y = Add(x, third) }",
        "(double[4] x) => (double[4] y) { y = Concat<axis=0>(x, nothing) }",
        "(double[4] x) => (int64[4] y) { y = Cast<to=7>(x) }",
        "(int64[4] x) => (double[4] y) { y = Cast<to=11>(x) }",
        """(float[4] x) => (float[4] y) {
            wide = Cast<to=11>(x) up = Add(wide, large) down = Sub(up, large) y = Cast<to=1>(down)
        }""",
    ],
)
@pytest.mark.parametrize("backend", ["htp", "gpu"])
def test_the_other_backends_give_no_narrowed_answer(backend, text):
    model = parse(text, third=1 / 3, large=1e9, nothing=np.zeros(0))
    dtype = {1: np.float32, 7: np.int64, 11: np.float64}[model.graph.input[0].type.tensor_type.elem_type]
    feed = {"x": np.array([0.5, -3, 2**24 + 1.25, 7], dtype)}
    assert_close(open_session(model, backend, strict=False).run(None, feed), reference(model, feed), 0)


def test_the_refusal_names_the_type():
    with pytest.raises(Fail, match="has no float64") as failure:
        open_session(model_of("y = Neg(x)"), "gpu")
    assert is_refusal(failure.value)


@pytest.mark.parametrize("backend", ["htp", "gpu"])
def test_float64_that_folds_or_is_only_cast_keeps_the_model_whole(backend):
    model = parse(
        """(double[2,width] x) => (double[2,width] y) {
            single = Cast<to=1>(x)
            width = Shape<start=1>(single)
            wide = Cast<to=11>(width)
            exact = Pow(wide, tenth)
            scale = Cast<to=1>(exact)
            scaled = Mul(single, scale)
            squares = Pow(scaled, two)
            y = Cast<to=11>(squares)
        }""",
        tenth=-0.1,
        two=2.0,
    )
    session = open_session(model, backend)
    for width in 3, 8:
        feed = {"x": noise(2, width).astype(np.float64)}
        assert_close(session.run(None, feed), reference(model, feed), TOLERANCE[backend])
