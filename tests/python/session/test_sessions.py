"""Whole sessions: backends, placement, dynamic shapes and threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import (
    EP,
    LINUX_ONLY,
    assert_close,
    cnn_model,
    noise,
    open_session,
    parse,
    reference,
    run_python,
    run_whole,
)

BOTH = pytest.mark.parametrize("backend", ["cpu", "htp"])


def attention_model():
    """Shape arithmetic as PyTorch exports it, for any batch and length."""
    return parse(
        """(float[batch,length,16] x) => (float[batch,length,16] y) {
            shape = Shape(x)
            lead = Slice(shape, zero, two)
            split = Concat<axis=0>(lead, heads)
            projected = MatMul(x, w)
            by_head = Reshape(projected, split)
            q = Transpose<perm=[0,2,1,3]>(by_head)
            k = Transpose<perm=[0,2,3,1]>(by_head)
            scores = MatMul(q, k)
            weights = Softmax(scores)
            mixed = MatMul(weights, q)
            back = Transpose<perm=[0,2,1,3]>(mixed)
            joined = Reshape(back, shape)
            y = LayerNormalization(joined, gamma)
        }""",
        zero=[0],
        two=[2],
        heads=[2, 8],
        w=noise(16, 16, scale=0.2),
        gamma=noise(16),
    )


def split_model(batch=2):
    """NonZero stays with ONNX Runtime, between nodes that we take."""
    return parse(f"""(float[{batch},4] x) => (float[2,n] y) {{
        relu = Relu(x)
        found = NonZero(relu)
        real = Cast<to=1>(found)
        y = Sqrt(real)
    }}""")


@BOTH
@pytest.mark.parametrize("optimise", [False, True])
def test_a_network_runs_whole(backend, optimise):
    run_whole(cnn_model(), backend, {"x": noise(1, 3, 8, 8)}, optimise=optimise)


@BOTH
def test_one_session_serves_many_shapes(backend):
    run_whole(attention_model(), backend, *({"x": noise(*lead, 16)} for lead in [(1, 5), (3, 9), (1, 5)]))


@BOTH
def test_fp16_models_run(backend):
    model = parse(
        "(float16[2,8] x) => (float16[2,4] y) { product = MatMul(x, w) y = Sigmoid(product) }",
        w=noise(8, 4).astype(np.float16),
    )
    run_whole(model, backend, {"x": noise(2, 8).astype(np.float16)}, tolerance=5e-3)


@BOTH
def test_outputs_may_be_inputs_constants_or_each_other(backend):
    model = parse("""(float[2] x, float[0] none) => (float[2] a, float[2] b, float[2] c, int64[1] d, float[0] e) {
        a = Identity(x)
        b = Neg(x)
        c = Identity(b)
        d = Shape(x)
        e = Relu(none)
    }""")
    run_whole(model, backend, {"x": noise(2), "none": noise(0)})


def test_external_data_is_not_needed_after_creation(tmp_path):
    model = parse("(float[n,1200] x) => (float[n,1200] y) { y = MatMul(x, w) }", w=noise(1200, 1200))
    feed = {"x": noise(3, 1200)}
    expected = reference(model, feed)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    session = open_session(tmp_path / "model.onnx", "cpu")
    (tmp_path / "weights").write_bytes(b"")
    assert_close(session.run(None, feed), expected, 1e-4)


@LINUX_ONLY
def test_shapes_share_one_copy_of_the_weights(tmp_path):
    onnx.save(parse("(float[n,4096] x) => (float[n,4096] y) { y = MatMul(x, w) }", w=noise(4096, 4096)), tmp_path / "m")
    done = run_python(f"""
        import onnxruntime_ep_hexbridge
        from support import noise, open_session
        onnxruntime_ep_hexbridge.register()
        def megabytes():
            return int(open("/proc/self/statm").read().split()[1]) / 256
        before = megabytes()
        session = open_session({str(tmp_path / "m")!r}, "cpu")
        for rows in range(1, 25):
            session.run(None, {{"x": noise(rows, 4096)}})
        print(megabytes() - before)
    """)
    assert 60 < float(done.stdout) < 64 * 1.5, done.stderr


def test_the_shapes_that_stay_compiled_are_bounded(capfd):
    session = open_session(cnn_model("n"), "htp", {"max_cached_shapes": 2})
    for batch in 1, 20, 1, 40, 1, 30:
        session.run(None, {"x": noise(batch, 3, 8, 8)})
    compiled = [
        line.split("x=")[1].split("x")[0] for line in capfd.readouterr().err.splitlines() if "new shape" in line
    ]
    assert compiled == ["1", "32", "48", "32"]


def test_declared_shapes_are_compiled_at_creation(capfd):
    session = open_session(attention_model(), "htp", {"shapes": "x=1x5x16; batch=2, length=3"})
    for lead in (1, 5), (2, 3):
        session.run(None, {"x": noise(*lead, 16)})
    assert "new shape" not in capfd.readouterr().err


def test_a_shape_that_cannot_run_names_the_node_and_spoils_nothing():
    model = parse("(float[n] x) => (float[m,3] y) { y = Reshape(x, shape) }", shape=[-1, 3])
    session = open_session(model, "cpu")
    with pytest.raises(InvalidArgument, match=r"x=7.*node 'y' \(Reshape\)"):
        session.run(None, {"x": noise(7)})
    assert session.run(None, {"x": noise(6)})[0].shape == (2, 3)


@BOTH
def test_a_whole_session_is_quiet(backend, capfd):
    open_session(cnn_model(), backend, strict=False).run(None, {"x": noise(1, 3, 8, 8)})
    assert capfd.readouterr() == ("", "")


@BOTH
@pytest.mark.parametrize("batch", [2, "batch"])
def test_what_stays_with_ort_is_said_in_one_line(backend, batch, capfd):
    feed = {"x": noise(2, 4)}
    session = open_session(split_model(batch), backend, strict=False)
    (line,) = [line for line in capfd.readouterr().err.splitlines() if "hexbridge" in line]
    assert "3 of 4 nodes" in line
    assert "1 NonZero, such as 'found'" in line
    assert_close(session.run(None, feed), reference(split_model(), feed), 1e-2)


@BOTH
def test_without_fallback_the_refused_nodes_are_named(backend):
    with pytest.raises(Fail, match=r"'found' \(NonZero\): .*depends on the values"):
        open_session(split_model(), backend)


@BOTH
def test_shapes_cross_between_partitions(backend):
    model = attention_model()
    session = open_session(model, backend, {"keep_on_cpu": "weights"}, strict=False)
    for feed in {"x": noise(1, 5, 16)}, {"x": noise(5, 1, 16)}:
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)


def test_the_large_bodies_of_a_refused_if_are_taken(tmp_path):
    chain = " ".join(f"x{n + 1} = Neg(x{n})" for n in range(70))
    model = parse(f"""(bool choice, float[4] x) => (float[n] y) {{
        y = If(choice) <then_branch = a () => (float[4] one) {{ x0 = Abs(x) {chain} one = Tanh(x70) }},
                        else_branch = b () => (float[8] two) {{ two = Concat<axis=0>(x, x) }}>
    }}""")
    profile = tmp_path / "profile.csv"
    session = open_session(model, "cpu", {"profiling_level": "detailed", "profiling_file_path": profile}, strict=False)
    for choice in True, False:
        feed = {"choice": np.array(choice), "x": noise(4)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-4)
    assert "Tanh_one" in profile.read_text()


def test_an_int64_that_does_not_fit_is_an_error():
    session = open_session(parse("(int64[2] x) => (int64[2] y) { y = Add(x, x) }"), "htp")
    assert session.run(None, {"x": np.array([3, -4])})[0].tolist() == [6, -8]
    with pytest.raises(InvalidArgument, match=f"'x' holds {2**40}"):
        session.run(None, {"x": np.array([1, 2**40])})


def test_a_float_model_on_a_chip_without_fp16_is_refused():
    with pytest.raises(Fail, match=r"SM7750.*has no fp16"):
        open_session(cnn_model(), "htp", {"soc_model": 86}, strict=False)


def test_with_no_backend_named_the_log_says_which(capfd):
    run_whole(cnn_model(), None, {"x": noise(1, 3, 8, 8)}, tolerance=1e-4)
    assert "no NPU here, so Hexbridge's CPU backend" in capfd.readouterr().err


@BOTH
def test_sessions_are_made_and_run_from_threads(backend):
    model = cnn_model("n")
    shared = open_session(model, backend)

    def work(number):
        feed = {"x": noise(1 + number % 2, 3, 8, 8, seed=number)}
        for session in shared, open_session(model, backend), shared:
            assert_close(session.run(None, feed), reference(model, feed), 1e-2)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_io_binding_works():
    model, feed = cnn_model("n"), {"x": noise(2, 3, 8, 8)}
    session = open_session(model, "cpu")
    binding, result = session.io_binding(), np.empty((2, 5), np.float32)
    binding.bind_cpu_input("x", feed["x"])
    binding.bind_output("y", "cpu", 0, np.float32, result.shape, result.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close([result], reference(model, feed), 1e-4)


def test_an_output_may_be_bound_to_the_buffer_of_an_input():
    session = open_session(parse("(float[64,64] x) => (float[64,64] y) { y = Transpose(x) }"), "cpu")
    binding, buffer = session.io_binding(), noise(64, 64)
    binding.bind_input("x", "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(buffer, noise(64, 64).T)


def test_attaching_the_device_works():
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP], {"backend_type": "cpu"})
    assert ort.InferenceSession(cnn_model().SerializeToString(), settings).get_providers()[0] == EP


def test_session_options_stay_reusable():
    settings, model = ort.SessionOptions(), cnn_model().SerializeToString()
    for options in {"backend_type": "cpu"}, {"backend_path": "QnnHtp.dll", "device_id": "0"}:
        session = ort.InferenceSession(model, settings, providers=[(EP, options), "CPUExecutionProvider"])
        assert session.get_providers() == [EP, "CPUExecutionProvider"]
        assert session.get_provider_options()[EP] == options
    assert ort.InferenceSession(model, settings).get_providers() == ["CPUExecutionProvider"]


def test_importing_patches_nothing():
    done = run_python("""
        import onnxruntime
        before = dict(vars(onnxruntime.InferenceSession)), onnxruntime.get_available_providers()
        import onnxruntime_ep_hexbridge
        print(before == (dict(vars(onnxruntime.InferenceSession)), onnxruntime.get_available_providers()))
    """)
    assert done.stdout == "True\n", done.stderr


def test_an_unchanged_script_runs_on_htp(tmp_path):
    onnx.save(cnn_model(), tmp_path / "model.onnx")
    (tmp_path / "script.py").write_text("""
import sys, numpy, onnxruntime as ort
settings = ort.SessionOptions()
settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
options = {"backend_path": "QnnHtp.dll", "htp_arch": "73",
           "enable_htp_fp16_precision": "1", "disable_fallback": "false"}
session = ort.InferenceSession(sys.argv[1], settings, providers=["QNNExecutionProvider"], provider_options=[options])
print(session.get_providers()[0], round(float(session.run(None, {"x": numpy.ones((1, 3, 8, 8), "f")})[0].sum()), 1))
""")
    code = "from onnxruntime_ep_hexbridge.cli import main; main(['python', 'script.py', 'model.onnx'])"
    done = run_python(code, cwd=tmp_path, env={k: v for k, v in os.environ.items() if k != "HEXBRIDGE_QNN_DIR"})
    assert done.stdout == f"{EP} 1.0\n", done.stderr
    assert "'disable_fallback' is unknown" in done.stderr


@pytest.mark.parametrize("name", ["squeezenet", "inception_v1", "resnet50"])
def test_models_of_old_opsets_run_whole(name):
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light" / f"light_{name}.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    (image,) = [value.name for value in model.graph.input if value.name not in constants]
    run_whole(model, "cpu", {image: noise(1, 3, 224, 224)})


@pytest.mark.parametrize("others", [0, 1], ids=["last", "beside_a_small_one"])
def test_the_memory_of_runs_is_freed_with_the_session(others):
    done = run_python(f"""
        import psutil, onnxruntime_ep_hexbridge
        from support import *
        onnxruntime_ep_hexbridge.register()
        small = [open_session(relu_model(), "cpu") for _ in range({others})]
        text = "(float[n,1] a, float[1,n] b) => (float[n,1] y) {{ p = Mul(a,b) s = Softmax(p) y = ReduceMax(s,last) }}"
        session, resident = open_session(parse(text, last=[1]), "cpu"), lambda: psutil.Process().memory_info().rss >> 20
        before = resident()
        session.run(None, {{"a": noise(6000, 1), "b": noise(1, 6000)}})
        during = resident()
        del session
        print(during - before, resident() - before)
    """)
    during, after = map(int, done.stdout.split())
    assert during > 100 > 5 * after, done.stderr
