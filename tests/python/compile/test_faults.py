"""Hangs, crashes and late refusals, through a shim in front of the real HTP library."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from shim import LIBRARIES, Shim
from support import (
    LINUX_ONLY,
    TESTING,
    assert_close,
    chain_model,
    cnn_model,
    noise,
    open_session,
    reference,
    relu_model,
    run_python,
)

FEED = {"x": noise(2, 8)}
REAL_NPU = {"soc_model": 60, "arch": 73}


def script(shim, options, rest):
    return f"""
        import onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        session = support.open_session(support.relu_model(), None, {shim.options | options!r})
        {rest}
    """


def test_compiling_happens_in_a_child_unless_told_otherwise(tmp_path):
    shim = Shim(tmp_path)
    open_session(relu_model(), None, shim.options)
    open_session(relu_model(), None, shim.options | {"compile_in_process": True})
    assert [call["pid"] == os.getpid() for call in shim.calls("finalize")] == [False, True]


@LINUX_ONLY
def test_without_the_tool_compiling_happens_in_process(tmp_path):
    shutil.copy(LIBRARIES / "libonnxruntime_ep_hexbridge.so", tmp_path)
    code = script(Shim(tmp_path), {}, "print(session.run(None, {'x': support.noise(2, 8)})[0].min())")
    done = run_python(code, env=os.environ | {"HEXBRIDGE_LIBRARY_DIR": str(tmp_path)})
    assert done.stdout == "0.0\n"
    assert "Compiling inside this process" in done.stderr
    assert "The answers are not checked" in done.stderr


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("crash", "compiler crashed, with signal 11"),
        ("hang", "compile_timeout_s=0.5"),
        (1002, r"Finalizing the graph failed with QNN error 1002 \(out of memory.*on cue. Live sessions: [1-9]"),
    ],
)
def test_a_compiler_that_always_fails_is_an_error(action, message, tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "do": action}])
    with pytest.raises(Fail, match=message):
        open_session(
            chain_model(), None, shim.options | {"compile_timeout_s": 0.5 if action == "hang" else 0}, strict=False
        )


@pytest.mark.parametrize(("call", "action"), [("finalize", "crash"), ("finalize", "hang"), ("add_node", 6005)])
def test_the_guilty_node_is_found_and_runs_on_the_cpu(call, action, tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": call, "node": "step2", "do": action}])
    options = shim.options | {"compile_timeout_s": 3 if action == "hang" else 0}
    session = open_session(chain_model(4), None, options, strict=False)
    assert "Our CPU backend runs 'step2', which the NPU" in capfd.readouterr().err
    assert_close(session.run(None, FEED), reference(chain_model(4), FEED), 1e-2)
    assert len(shim.calls("execute")) == 2


def test_several_guilty_nodes_are_named_without_fallback(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "node": name, "do": 6022} for name in ("step1", "step6")])
    with pytest.raises(Fail, match=r"fallback is disabled.*cannot compile 'step1', 'step6' of.*6022"):
        open_session(chain_model(), None, shim.options)


def test_a_graph_that_fails_only_as_a_whole_stays_on_the_npu_in_pieces(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "at_least": 6, "do": 1002}])
    assert_close(open_session(chain_model(), None, shim.options).run(None, FEED), reference(chain_model(), FEED), 1e-2)
    assert len(shim.calls("execute")) == 2


def test_a_graph_that_is_only_too_slow_names_the_option(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "at_least": 6, "do": "hang"}])
    with pytest.raises(Fail, match=r"compile_timeout_s=3.*no node is to blame"):
        open_session(chain_model(), None, shim.options | {"compile_timeout_s": 3}, strict=False)


def test_a_late_refusal_is_remembered(tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "node": "step2", "do": 1002}])
    options = shim.options | {"cache_dir": tmp_path / "cache"}
    open_session(chain_model(), None, options, strict=False)
    compiles = len(shim.calls("finalize"))
    session = open_session(chain_model(), None, options, strict=False)
    assert len(shim.calls("finalize")) == compiles
    assert capfd.readouterr().err.count("Our CPU backend runs 'step2'") == 2
    assert_close(session.run(None, FEED), reference(chain_model(), FEED), 1e-2)


def test_a_refusal_in_validation_leaves_the_node_to_ort(tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": "validate", "op": "Tanh", "do": 3110}])
    session = open_session(chain_model(), None, shim.options, strict=False)
    assert "3110: the shim fails validate on cue" in capfd.readouterr().err
    assert_close(session.run(None, FEED), reference(chain_model(), FEED), 1e-2)


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rsplit(")", 1)[1].split()[0] != "Z"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_no_child_outlives_its_parent(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "do": "hang"}])
    code = "if True:" + script(shim, {}, "")
    with subprocess.Popen([sys.executable, "-c", code], cwd=TESTING) as parent:
        wait_until(lambda: shim.calls("finalize"))
        child = shim.calls("finalize")[0]["pid"]
        assert is_running(child)
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_running(child))


def test_ctrl_c_does_not_reach_the_compiler(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "do": "hang", "seconds": 2}])
    code = "import signal; signal.signal(signal.SIGINT, lambda *_: None)\nif True:" + script(shim, {}, "")
    with subprocess.Popen([sys.executable, "-c", code], cwd=TESTING, process_group=0) as parent:
        wait_until(lambda: shim.calls("finalize"))
        os.killpg(parent.pid, signal.SIGINT)
    assert (parent.returncode, len(shim.calls("finalize"))) == (0, 1)


@pytest.mark.parametrize("options", [{}, {"tune_s": 30}], ids=["compiling", "tuning"])
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_compiler_that_is_killed_leaves_no_verdict_in_the_cache(ending, options, tmp_path):
    shim, cache = Shim(tmp_path, faults=[{"call": "finalize", "do": "hang"}]), tmp_path / "cache"

    def kill():
        wait_until(lambda: shim.calls("finalize"))
        os.kill(shim.calls("finalize")[0]["pid"], signal.Signals[ending])

    threading.Thread(target=kill).start()
    with pytest.raises(Fail, match=f"ended from outside, with signal {signal.Signals[ending].value}"):
        open_session(cnn_model(), None, shim.options | options | {"cache_dir": cache}, strict=False)
    assert not list(cache.glob("*"))


def test_a_run_that_hangs_fails_and_the_process_exits(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "execute", "do": "hang"}])
    rest = """for _ in range(2):
            try:
                session.run(None, {"x": support.noise(2, 8)})
            except Exception as error:
                print(type(error).__name__, error)
        raise SystemExit(7)"""
    done = run_python(script(shim, {"run_timeout_s": 0.3}, rest))
    first, second = done.stdout.splitlines()
    assert done.returncode == 7
    for part in "Fail", "run_timeout_s=0.3", "node 'y'", "x=2x8", "largest tensors", "VTCM", "Try smaller inputs":
        assert part in first
    assert "never returned" in second
    assert len(shim.calls("execute")) == 1


def test_a_run_within_its_limit_gives_the_answer():
    session = open_session(chain_model(), "htp", {"run_timeout_s": 60})
    assert_close(session.run(None, FEED), reference(chain_model(), FEED), 1e-2)


def test_a_signal_ends_a_run_and_the_next_one_works(tmp_path):
    shim = Shim(tmp_path, signals=True, faults=[{"call": "execute", "do": "hang", "times": 1}])
    session = open_session(relu_model(), None, shim.options | {"run_timeout_s": 0.2})
    with pytest.raises(Fail, match=r"run_timeout_s=0.2.*6033"):
        session.run(None, FEED)
    assert_close(session.run(None, FEED), reference(relu_model(), FEED), 1e-2)


@pytest.mark.parametrize(("cues", "is_limited"), [({"chip": REAL_NPU}, True), ({}, False)])
def test_only_a_real_npu_has_a_time_limit_by_default(cues, is_limited, tmp_path):
    shim = Shim(tmp_path, signals=True, **cues)
    open_session(relu_model(), None, shim.options).run(None, FEED)
    assert shim.calls("execute")[0]["signal"] == is_limited


def test_long_work_reports_at_each_doubling(tmp_path, capfd):
    shim = Shim(tmp_path, faults=[{"call": call, "do": "hang", "seconds": 1.5} for call in ("finalize", "execute")])
    open_session(relu_model(), None, shim.options | {"progress_after_s": 0.25}).run(None, FEED)
    lines = capfd.readouterr().err.splitlines()
    for stage in "Still compiling", "Still running":
        reports = [line for line in lines if stage in line]
        assert 2 <= len(reports) <= 6
        assert all(part in reports[0] for part in ("node 'y'", "stage:", "64 bytes from 'y'", "VTCM", "Try"))


def test_after_a_restart_the_context_is_rebuilt_once(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "execute", "do": 1007, "times": 1}])
    session = open_session(relu_model(), None, shim.options)
    assert_close(session.run(None, FEED), reference(relu_model(), FEED), 1e-2)
    shim.cue(faults=[{"call": "execute", "do": 1007}])
    with pytest.raises(Fail, match=r"1007 \(the NPU restarted\)"):
        session.run(None, FEED)
    calls = [call["call"] for call in shim.calls("load", "execute")]
    assert calls == ["load", "execute", "load", "execute", "execute", "load", "execute"]


@pytest.mark.parametrize("code", [1100, 6001])
def test_a_failed_run_is_explained_and_not_retried_on_the_cpu(code, tmp_path, capfd):
    session = open_session(
        relu_model(), None, Shim(tmp_path, faults=[{"call": "execute", "do": code}]).options, strict=False
    )
    with pytest.raises(
        Fail, match=rf"node 'y'.*Executing failed with QNN error {code} \(.*on cue. Live sessions: \d+. Destroy"
    ):
        session.run(None, FEED)
    assert "Falling back" not in capfd.readouterr().out


def test_a_device_that_will_not_open_names_the_missing_files(tmp_path):
    shim = Shim(tmp_path, chip=REAL_NPU, faults=[{"call": "device_create", "do": 14001}])
    with pytest.raises(Fail, match=r"14001.*libQnnSystem.so is missing"):
        open_session(relu_model(), None, shim.options, strict=False)


def test_sessions_that_pile_up_are_warned_of_once():
    done = run_python("""
        import onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        for _ in range(80):
            support.open_session(support.relu_model(), "cpu")
        print("kept", file=sys.stderr, flush=True)
        kept = [support.open_session(support.relu_model(), "cpu") for _ in range(80)]
    """)
    before, after = done.stderr.split("kept\n")
    assert before.replace("Failed to create DXGI factory.\n", "") == ""  # ONNX Runtime prints that under Wine
    assert after.count("look leaked") == 1
    assert "release()" in after
