"""A new shape is answered by our CPU backend while the NPU's graph is compiled."""

import json
import time

import numpy as np
import psutil
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from shim import Shim
from support import LINUX_ONLY, assert_close, noise, open_session, parse, profile_rows, reference, run_python

MODEL = parse("(float[n,16] x) => (float[n,16] y) { a = MatMul(x, w) y = Tanh(a) }", w=noise(16, 16, scale=0.25))
FEED = {"x": noise(40, 16)}
HANG = [{"call": "finalize", "do": "hang"}]
NOTICE = "Our CPU backend answers a new shape"


def open_by_default(options, model=MODEL, strict=False):
    return open_session(model, "htp", {"wait_for_npu": 0, "verify": "on"} | options, strict=strict)


def is_from_npu(session, feed=FEED):
    """Only the NPU's answers show float16's rounding."""
    (y,) = session.run(None, feed)
    (expected,) = reference(MODEL, feed)
    assert_close([y], [expected], 1e-2)
    return np.abs(y - expected).max() > 1e-4


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_npu_takes_over_and_one_line_says_so(tmp_path, capfd):
    report, profile = tmp_path / "report.json", tmp_path / "profile.csv"
    session = open_by_default({"report_path": report, "profiling_level": "basic", "profiling_file_path": profile})
    for feed in FEED, {"x": noise(300, 16)}:
        assert not is_from_npu(session, feed)
        eventually(lambda session=session, feed=feed: is_from_npu(session, feed))
    del session
    assert capfd.readouterr().err.count(NOTICE) == 1
    written = json.loads(report.read_text(encoding="utf-8"))
    assert 0 < written["summary"]["npu_share"] < 1
    assert len(written["graphs"]) == 2
    assert sum(row["Event Identifier"] == "QNN (finalize) time" for row in profile_rows(profile)) == 2


@pytest.mark.parametrize(
    ("options", "strict"),
    [({"wait_for_npu": "true"}, False), ({}, True), ({"compile_in_process": 1}, False), ({"shapes": "n=40"}, False)],
)
def test_these_wait_for_the_npu(options, strict, capfd):
    assert is_from_npu(open_by_default(options, strict=strict))
    assert NOTICE not in capfd.readouterr().err


def test_the_cpu_that_stands_in_and_judges_never_rounds_activations(tmp_path):
    def model(level):
        product = f"com.microsoft.MatMulNBits<K=32, N=16, bits=4, block_size=32, accuracy_level={level}>(x, w, scales)"
        weights = np.arange(256, dtype=np.uint8).reshape(16, 1, 16)
        return parse(f"(float[n,32] x) => (float[n,16] y) {{ y = {product} }}", w=weights, scales=noise(16, 1))

    session, feed = open_by_default(Shim(tmp_path, faults=HANG).options, model(4)), {"x": noise(40, 32)}
    assert_close(session.run(None, feed), reference(model(0), feed), 1e-5)


def test_an_overflow_is_mended_before_the_first_compile(tmp_path):
    model = parse(
        "(float[n,16] x) => (float[n,16] y) { s = Mul(x, x) r = Div(s, m) y = MatMul(r, w) }",
        m=np.float32(1e4),
        w=noise(16, 16),
    )
    shim, feed, report = Shim(tmp_path), {"x": noise(40, 16, scale=300)}, tmp_path / "report.json"
    session = open_by_default(shim.options | {"report_path": report}, model)

    def has_run_on_npu():
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)
        return shim.calls("execute")

    eventually(has_run_on_npu)
    assert len(shim.calls("finalize")) == 1
    assert json.loads(report.read_text(encoding="utf-8"))["host_parts"][0]["kind"] == "overflow"


def test_a_compiler_that_always_fails_leaves_the_cpu_in_place_and_says_so(tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "do": 1002}])
    session = open_by_default(shim.options)

    def has_told():
        assert not is_from_npu(session)
        return "Our CPU backend goes on running" in capfd.readouterr().err

    eventually(has_told)
    with pytest.raises(Fail, match="1002"):
        open_by_default(shim.options | {"wait_for_npu": 1}).run(None, FEED)


def test_closing_ends_a_compile_that_hangs(tmp_path):
    shim = Shim(tmp_path, faults=HANG)
    session = open_by_default(shim.options)
    assert not is_from_npu(session)
    eventually(lambda: shim.calls("finalize"))
    assert not is_from_npu(session)
    compilers = psutil.Process().children()
    del session
    assert len(psutil.Process().children()) < len(compilers)


def in_the_middle_of_a_compile(ending):
    """The compile is of many nodes, so that it lasts. The test's own time limit fails a process that hangs."""
    return f"""
        import os, time, psutil, onnxruntime, onnxruntime_ep_hexbridge
        from command_line import deep_model
        from support import noise, open_session, relu_model
        onnxruntime_ep_hexbridge.register()
        on_cpu = open_session(relu_model(), "cpu")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1  # ONNX Runtime cannot free a pool of threads in a fork.
        model = deep_model("next = Tanh(half)", blocks=200)
        session = open_session(model, "htp", {{"wait_for_npu": 0}}, strict=False, settings=settings)
        session.run(None, {{"secret_input": noise(1, 16)}})
        while not psutil.Process().children():
            time.sleep(0.01)
        {ending}
        print("done")
    """


@pytest.mark.parametrize(
    "ending", ["del session", "pass", "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))"]
)
def test_exiting_is_clean_whether_the_session_is_closed_or_leaked(ending):
    done = run_python(in_the_middle_of_a_compile(ending))
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@LINUX_ONLY
def test_a_fork_keeps_its_cpu_sessions_and_drops_the_other():
    ending = """
        if os.fork() == 0:
            on_cpu.run(None, {"x": noise(2, 8)})
            del session
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        session.run(None, {"secret_input": noise(1, 16)})"""
    done = run_python(in_the_middle_of_a_compile(ending))
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
