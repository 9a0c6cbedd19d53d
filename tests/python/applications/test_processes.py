"""Whole processes, from their start to their exit code, with paths that no Windows code page can spell.

These are the tests that every change also runs on Windows.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import saved, split_model
from support import assert_close, cnn_model, noise, open_session, reference, run_python

FEED = {"x": noise(1, 3, 8, 8)}
MODEL = "Zoë 模型/é 模型.onnx"
CACHE = "cache é 缓存"


@pytest.fixture(autouse=True)
def files(in_tmp_path, monkeypatch):
    Path(MODEL).parent.mkdir()
    onnx.save(cnn_model(), MODEL, save_as_external_data=True, location="权重 é.data", size_threshold=0)
    np.savez("输入.npz", **FEED)
    monkeypatch.setenv("HEXBRIDGE_CACHE_DIR", str(Path(CACHE).absolute()))


def hexbridge(*words, code=0):
    command = [sys.executable, "-m", "onnxruntime_ep_hexbridge", *words]
    done = subprocess.run(command, capture_output=True, timeout=600, env=os.environ | {"PYTHONIOENCODING": "utf-8"})
    assert done.returncode == code, (done.stdout + done.stderr).decode(errors="replace")
    return (done.stdout + done.stderr * ("--json" not in words)).decode()


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_run_saves_the_right_answer(backend):
    hexbridge("run", MODEL, "--backend", backend, "--input", "输入.npz", "-o", "结果 é.npz")
    assert_close([np.load("结果 é.npz")["y"]], reference(cnn_model(), FEED), 1e-2)


def test_a_second_process_starts_from_the_cache():
    def entry_after_a_run():
        hexbridge("run", MODEL, "--backend", "htp")
        (entry,) = Path(CACHE).glob("*.hbcache")
        return entry.stat().st_ino  # a compile would put a new file in its place

    assert entry_after_a_run() == entry_after_a_run()
    assert CACHE in hexbridge("cache", "list")
    hexbridge("cache", "clear")
    assert not list(Path(CACHE).glob("*.hbcache"))


def test_a_compiled_model_runs():
    hexbridge("compile", MODEL, "-o", "Zoë 模型/上下文 é.onnx")
    assert_close(open_session("Zoë 模型/上下文 é.onnx", "htp").run(None, FEED), reference(cnn_model(), FEED), 1e-2)


def test_check_gives_cycles_or_says_why_not():
    text = hexbridge("check", MODEL)
    assert "It will run:" in text
    assert ("the compiler's estimate" if sys.platform == "linux" else "gives no estimate on Windows") in text


def test_profile_writes_its_page():
    hexbridge("profile", MODEL, "--backend", "cpu", "-o", "页 é.html")
    assert "é 模型.onnx" in Path("页 é.html").read_text(encoding="utf-8")


def test_diff_and_bench_answer():
    assert json.loads(hexbridge("diff", MODEL, "--json"))["outputs_depart"] is False
    assert "CPU provider" in hexbridge("bench", MODEL, "--backend", "cpu", "--seconds", "0.2")


def test_repro_writes_its_archive():
    hexbridge("repro", saved(split_model(), "Zoë 模型/拒绝.onnx"), "--backend", "cpu", "-o", "复现.zip")
    assert Path("复现.zip").stat().st_size > 0


def test_tune_answers_or_says_why_not():
    if sys.platform == "linux":
        assert "cycles" in hexbridge("tune", MODEL, "--seconds", "5")
    else:
        assert "gives no estimate on Windows" in hexbridge("tune", MODEL, "--seconds", "5", code=3)


def test_a_script_runs_and_keeps_its_exit_code():
    Path("脚本.py").write_text(
        f"import onnxruntime, sys\ns = onnxruntime.InferenceSession({MODEL!a}, providers=['QNNExecutionProvider'])\n"
        "sys.exit(7 if 'QNNExecutionProvider' in s.get_providers() else 1)"
    )
    hexbridge("python", "脚本.py", code=7)


def test_a_warning_and_an_error_keep_their_letters():
    assert "没有.onnx" in hexbridge("run", "没有.onnx", code=2)
    assert "节点上é" in hexbridge("run", MODEL, "--backend", "cpu", "-O", "keep_on_cpu=节点上é")


@pytest.mark.parametrize(
    "ending",
    [
        "del session",
        "pass",
        "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))",
    ],
    ids=["dropped", "alive", "leaked"],
)
def test_a_process_that_used_the_npu_exits_with_zero(ending):
    done = run_python(f"""
        import onnxruntime_ep_hexbridge
        from support import noise, open_session, relu_model
        onnxruntime_ep_hexbridge.register()
        session = open_session(relu_model(), "htp")
        session.run(None, {{"x": noise(2, 8)}})
        {ending}
    """)
    assert done.returncode == 0, done.stderr


def test_a_command_does_not_wait_for_what_its_child_has_started():
    done = run_python("""
        from onnxruntime_ep_hexbridge._runner.child import Child
        waiter = "import os, time\\nwhile not os.path.exists('done'): time.sleep(0.1)"
        start = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {waiter!r}], stderr=sys.stderr)"
        try:
            with Child() as child:
                child.call(exec, start)
        finally:
            open("done", "w").close()
    """)
    assert done.returncode == 0, done.stderr
