"""After a fork a session works or refuses. It never hangs, it can be dropped, and the process can exit."""

import os
import sys
import textwrap

import pytest
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no forks")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np, onnxruntime as ort, onnxruntime_ep_hexbridge
from support import *
onnxruntime_ep_hexbridge.register()

def opened(model, backend):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 1
    return open_session(model, backend, settings=settings)

def fork(work):
    if child := os.fork():
        return child
    signal.alarm(60)
    work()
    sys.exit(0)

def join(*children):
    codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    assert not any(codes), codes

def refusal_of(work):
    try:
        work()
    except Exception as error:
        return str(error)
    return ""

model, feed = cnn_model("n"), {"x": noise(2, 3, 8, 8)}
expected = reference(model, feed)
"""


def succeeds(code):
    # With its telemetry thread, ONNX Runtime alone hangs as a fork exits.
    done = run_python(PRELUDE + textwrap.dedent(code), env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    assert done.returncode == 0, done.stderr


def test_forks_read_the_weights_of_a_dynamic_model_at_the_same_time():
    succeeds("""
        layers = " ".join(f"m{i} = MatMul(t{i}, w{i}) t{i + 1} = Add(m{i}, t{i})" for i in range(300))
        weights = {f"w{i}": noise(128, 128, seed=i, scale=0.005) for i in range(300)}
        model = parse(f"(float[n,128] t0) => (float[n,128] t300) {{ {layers} }}", **weights)
        feed = {"t0": noise(2, 128)}
        session, expected = opened(model, "cpu"), reference(model, feed)
        gate, opener = os.pipe()
        def work():
            os.read(gate, 1)
            assert_close(session.run(None, feed), expected, 1e-4)
        for _ in range(3):
            children = [fork(work) for _ in range(8)]
            os.write(opener, bytes(8))
            join(*children)
    """)


def test_a_cpu_session_works_in_a_fork_and_so_does_a_new_one():
    succeeds("""
        held = [opened(model, "cpu")]
        held[0].run(None, feed)
        time.sleep(0.5)
        def work():
            for session in held.pop(), opened(model, "cpu"):
                assert_close(session.run(None, feed), expected, 1e-4)
                session.run(None, {"x": noise(3, 3, 8, 8)})
        join(fork(work), fork(held.clear))
    """)


@pytest.mark.parametrize("backend", ["htp", "gpu"])
def test_other_backends_refuse_in_a_fork_and_the_parent_goes_on(backend):
    succeeds(f"""
        held = [opened(model, "{backend}")]
        held[0].run(None, feed)
        def work():
            assert "spawn" in refusal_of(lambda: held[0].run(None, feed))
            assert "spawn" in refusal_of(lambda: opened(model, "{backend}"))
            held.clear()
            assert_close(opened(model, "cpu").run(None, feed), expected, 1e-4)
        join(fork(work), fork(lambda: None))
        assert_close(held[0].run(None, feed), expected, 1e-2)
        held[0].run(None, {{"x": noise(3, 3, 8, 8)}})
    """)


def test_a_fork_in_the_middle_of_another_threads_runs():
    succeeds("""
        session, stop = opened(model, "cpu"), threading.Event()
        def keep_planning():
            for batch in range(10**9):
                if stop.is_set():
                    return
                session.run(None, {"x": noise(1 + batch % 200, 3, 8, 8)})
        def work():
            refusal = refusal_of(lambda: assert_close(session.run(None, feed), expected, 1e-4))
            assert not refusal or "another thread" in refusal, refusal
            assert_close(opened(model, "cpu").run(None, feed), expected, 1e-4)
            os._exit(0)
        thread = threading.Thread(target=keep_planning)
        thread.start()
        try:
            for _ in range(20):
                time.sleep(0.01)
                join(fork(work))
        finally:
            stop.set()
            thread.join()
    """)
