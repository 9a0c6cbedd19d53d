"""What a session on our CPU backend does before its first run, and that no later shape suffers from it."""

import json
import os

import numpy as np
import onnx
import onnxruntime as ort
import psutil
import pytest
import sized_graphs
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import LINUX_ONLY, assert_close, log_text, noise, open_session, parse, peak_growth, reference


def with_large_layers(model):
    """`model`, and beside it enough weights on the same input for the session to pack them ahead."""
    extra = parse(
        """(float[batch,4,height,width] z) => (float[?,?,?,?] wide) {
            pixels = Transpose<perm=[0,2,3,1]>(z)
            hidden = MatMul(pixels, up)
            active = Relu(hidden)
            wide = MatMul(active, down)
        }""",
        up=noise(4, 520),
        down=noise(520, 520, scale=0.05),
    ).graph
    for field in ("node", "initializer", "output"):
        getattr(model.graph, field).extend(getattr(extra, field))
    return model


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_are_right_at_each_of_many_shapes(seed):
    rng = np.random.default_rng([seed, 1])
    model = with_large_layers(sized_graphs.chain(sized_graphs.random_names(rng, 3)))
    session = open_session(model, "cpu", {"max_cached_shapes": 2})
    sizes = [(int(rng.integers(1, 4)), *map(int, rng.integers(9, 21, 2))) for _ in range(6)]
    for feed in (sized_graphs.feed(*size) for size in [*sizes, sizes[0]]):
        assert_close(session.run(None, feed), reference(model, feed), 1e-4)


def layers(count, rows="rows", side=1024):
    steps = " ".join(f"p{n} = MatMul(x{n}, w{n}) x{n + 1} = Tanh(p{n})" for n in range(count))
    first = noise(side, side, scale=0.03)
    weights = {f"w{n}": np.roll(first, n) for n in range(count)}
    return parse(f"(float[{rows},{side}] x0) => (float[{rows},{side}] x{count}) {{ {steps} }}", **weights)


def test_a_guessed_shape_is_called_so_and_is_not_in_the_report(tmp_path, capfdbinary):
    report = tmp_path / "report.json"
    session = open_session(layers(1), "cpu", {"report_path": report, "print_after_pass": "all"})
    assert json.loads(report.read_text())["graphs"] == []
    assert "at guessed sizes is:" in log_text(capfdbinary.readouterr().err)
    session.run(None, {"x0": noise(3, 1024)})
    assert [graph["shapes"] for graph in json.loads(report.read_text())["graphs"]] == [{"x0": [3, 1024]}]


@LINUX_ONLY
def test_the_first_run_finds_the_weights_packed():
    session, feed = open_session(layers(8), "cpu"), {"x0": noise(3, 1024)}
    before = psutil.Process().memory_info().rss
    session.run(None, feed)
    assert psutil.Process().memory_info().rss - before < 12 << 20  # of 32 MB


@LINUX_ONLY
def test_a_constant_that_is_huge_at_a_guessed_shape_is_not_computed(tmp_path):
    model = parse(
        """(float[1,a,b,c,d] x, float[n,1024] v) => (float[1,a,b,c,d] y, float[n,1024] u) {
            shape = Shape(x)
            deeper = Concat<axis=0>(shape, four)
            ones = ConstantOfShape<value=float[1]{1}>(deeper)
            ramp = CumSum(ones, one)
            total = ReduceSum<keepdims=0>(ramp)
            y = Mul(x, total)
            u = MatMul(v, w)
        }""",
        w=noise(1024, 1024),
        four=[4],
        one=np.int64(1),
    )
    # With 64 for each open size, the ramp takes 256 MB.
    assert peak_growth(model, {"x": noise(1, 2, 2, 2, 2), "v": noise(1, 1024)}, tmp_path) < 100 << 20


@LINUX_ONLY
@pytest.mark.parametrize("rows", [2, "rows"])
def test_large_weights_are_never_in_memory_twice(rows, tmp_path):
    assert peak_growth(layers(24, rows), {"x0": noise(2, 1024)}, tmp_path) < 1.5 * (96 << 20)


def test_large_weights_are_compiled_by_the_time_the_session_is_open(tmp_path):
    model, report, feed = layers(16, 2), tmp_path / "report.json", {"x0": noise(2, 1024)}
    session = open_session(model, "cpu", {"report_path": report})
    assert [graph["shapes"] for graph in json.loads(report.read_text())["graphs"]] == [{"x0": [2, 1024]}]
    assert_close(session.run(None, feed), reference(model, feed), 1e-4)


def test_a_declared_shape_that_does_not_fit_large_weights_names_the_node():
    model = layers(16)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "depth"
    with pytest.raises(InvalidArgument, match=r"cannot run at .*node 'p0'"):
        open_session(model, "cpu", {"shapes": "x0=2x1024; x0=2x7"})


@pytest.mark.parametrize("seed", range(20))
def test_weights_are_transposed_right_at_any_size_and_type(seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([*rng.integers(8, 70, 2), *rng.integers(1, 4, seed % 3)])
    dtype = [np.uint8, np.float16, np.float32, np.int64][seed % 4]
    weights = rng.integers(0, 200, shape).astype(dtype)
    order = rng.permutation(len(shape)).tolist()
    model = parse(f"(float[1] x) => (float[1] y) {{ y = Relu(x) t = Transpose<perm={order}>(w) }}", w=weights)
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info("t"))
    np.testing.assert_array_equal(open_session(model, "cpu").run(["t"], {"x": noise(1)})[0], weights.transpose(order))


@LINUX_ONLY
@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core gets one thread")
def test_threads_sleep_between_steps_if_spinning_is_not_allowed():
    """A thread that spins would get through the short serial steps without giving its core up."""
    resource = pytest.importorskip("resource")
    steps = " ".join(f"p{n} = MatMul(x{n}, w) x{n + 1} = CumSum(p{n}, axis)" for n in range(100))
    model = parse(f"(float[64,128] x0) => (float[64,128] x100) {{ {steps} }}", w=noise(128, 128, scale=0.01), axis=0)
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 2
    session = open_session(model, "cpu", keys={"session.intra_op.allow_spinning": 0}, settings=settings)

    def sleeps_in_a_run():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        session.run(None, {"x0": noise(64, 128)})
        return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before

    # On a busy machine the second thread may miss a whole run.
    assert any(sleeps_in_a_run() >= 40 for _ in range(500))
