"""The tools as functions, and what they say while they work."""

import json
import logging
import os
import re
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime_ep_hexbridge as hb
import pytest
from command_line import hexbridge, saved, split_model
from onnxruntime_ep_hexbridge import _notices
from shim import OUR_CPU, Shim
from support import assert_close, cnn_model, noise, open_session, parse, reference, relu_model, run_python

pytestmark = pytest.mark.usefixtures("in_tmp_path")

FEED = {"x": noise(2, 3, 8, 8)}


def test_check_takes_arrays_and_prints_as_its_command_does():
    np.savez("x.npz", **FEED)
    result = hb.check(Path(saved(cnn_model("n"))), soc="8 gen 3", inputs=FEED, estimate=False)
    assert isinstance(result, hb.CheckResult)
    assert (result.whole, result.report["target"]["soc_model"], result.report["summary"]["npu_share"]) == (True, 57, 1)
    printed = hexbridge("check", "model.onnx", "--soc", "8 gen 3", "-i", "x.npz", "--no-estimate").out
    assert re.findall(r"\w+", repr(result)) == re.findall(r"\w+", printed)


def test_each_tool_takes_a_model_in_memory_and_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    model = cnn_model("n")
    model.graph.node[0].name = "<b>$x$\x1b[2J"
    before = model.SerializeToString()
    results = [
        hb.check(model, backend=" CPU", shapes={"n": 2}, options={"keep_on_cpu": ["Conv", "Relu"]}, optimize=False),
        hb.diff(model, backend="cpu", inputs=FEED["x"], tolerance=1e-4),
        hb.profile(before, backend="cpu", shapes={"x": (2, 3, 8, 8)}, runs=2),
        hb.bench(model, backend="cpu", inputs={"x": FEED["x"].tolist()}, runs=5, threads=1),
        hb.compile(model, "out.onnx", backend="cpu", buckets={"n": [2, 4]}, embed=True),
    ]
    check, diff, profile, bench, compiled = results
    assert (check.whole, diff.ok, diff.tolerance, profile.page, len(bench.hexbridge.latencies)) == (
        False,
        True,
        1e-4,
        None,
        5,
    )
    assert_close([bench.hexbridge.outputs["y"]], reference(model, FEED), 1e-4)
    assert_close(open_session(compiled.path, "cpu").run(None, FEED), reference(model, FEED), 1e-4)
    assert model.SerializeToString() == before
    assert (sorted(os.listdir()), os.listdir("temporary")) == (["out.onnx", "temporary"], [])
    for result in results:
        assert json.dumps(result.as_json())
        assert "\x1b" not in str(result) and "<b>" not in result._repr_html_()
    assert r"<b>$x$\x1b[2J" in str(profile)
    assert "<table>" in profile._repr_html_() and "&lt;b&gt;" in profile._repr_html_()


def test_compile_takes_lists_of_samples_and_chips():
    samples = [FEED, {"x": noise(1, 3, 8, 8)}]
    result = hb.compile(saved(cnn_model("n")), inputs=samples, soc=["X Elite", 57])
    assert (result.path, len(result.targets)) == (Path("model_ctx.onnx"), 2)
    session = open_session(result.path, "htp", {"soc_model": 57})
    for feed in samples:
        assert_close(session.run(None, feed), reference(cnn_model("n"), feed), 1e-2)
    with pytest.raises(hb.UsageError, match="exists"):
        hb.compile("model.onnx", inputs=samples)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hb.check("absent.onnx"), "there is no file"),
        (lambda: hb.check(3), "not a int"),
        (lambda: hb.check(b"prose"), "not an ONNX model"),
        (lambda: hb.check(onnx.load("apart.onnx", load_external_data=False)), "needs the file weights"),
        (lambda: hb.check("model.onnx", backend="tpu"), "one of cpu, gpu"),
        (lambda: hb.check("model.onnx", inputs="absent.npz"), "absent.npz: No such file"),
        (lambda: hb.check("model.onnx", inputs={"y": FEED["x"]}), "the model's inputs are x"),
        (lambda: hb.check("model.onnx", inputs={"x": noise(3, 8, 8)}), r"takes \[batch, 3, 8, 8\], not 3x8x8"),
        (lambda: hb.check("model.onnx", inputs={"x": [[1], [1, 2]]}), "not an array"),
        (lambda: hb.check("model.onnx", shapes={"bacth": 2}), "bacth is unknown or misspelt; the nearest is batch"),
        (lambda: hb.check("model.onnx", options={"shapes": "bacth=2"}), "misspelt; the nearest is 'batch'"),
        (lambda: hb.compile("model.onnx", buckets={"bacth": 2}), "misspelt; the nearest is 'batch'"),
        (lambda: hb.compile("model.onnx", soc=["X Elite", "CPU"]), "'CPU' is a backend and not a chip"),
        (lambda: hb.compile(cnn_model()), "output="),
        (lambda: hb.diff("model.onnx", tolerance=0), "above 0"),
        (lambda: hb.diff("model.onnx", "apart.onnx"), "one must be a context model"),
        (lambda: hb.profile("model.onnx", runs=1.5), "a whole number"),
        (lambda: hb.bench("model.onnx", runs=1, seconds=1), "not both"),
    ],
)
def test_a_mistake_is_a_usage_error(call, cause):
    saved(cnn_model("batch"))
    onnx.save(cnn_model(), "apart.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(hb.UsageError, match=cause):
        call()


def test_a_crash_is_an_exception(tmp_path):
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "crash"}])
    with pytest.raises(hb.Crashed, match="crashed") as caught:
        hb.bench(relu_model(), backend_path=shim.path, runs=1)
    assert isinstance(caught.value, hb.RunError)


def test_importing_the_package_does_not_import_the_tools():
    done = run_python("import onnxruntime_ep_hexbridge as hb; print({'numpy', 'onnx', 'rich'} & sys.modules.keys())")
    assert done.stdout == "set()\n", done.stderr
    assert all(getattr(hb, name) for name in hb.__all__)


@pytest.mark.parametrize(
    ("key", "intended"),
    [
        ("session.disable_cpu_ep_fallbak", "session.disable_cpu_ep_fallback"),
        ("disable_cpu_ep_fallback", "session.disable_cpu_ep_fallback"),
        ("session.context_enable", "ep.context_enable"),
        ("session.intra_op.allow_spining", "session.intra_op.allow_spinning"),
        ("session.inter_op.allow_spinning", None),
        ("ep.context_source_model_path", None),
    ],
)
def test_a_misspelt_session_key_is_called_that(key, intended, capfd):
    open_session(relu_model(), "cpu", keys={key: 0})
    assert re.findall("misspelling of '(.*)'", capfd.readouterr().err) == ([intended] if intended else [])


def test_warnings_are_logged(caplog):
    with caplog.at_level(logging.WARNING, "onnxruntime_ep_hexbridge"):
        hb.check(relu_model(), backend="cpu", options={"disable_cpu_ep_falback": True})
    assert "misspelling of the session key 'session.disable_cpu_ep_fallback'" in caplog.text


def test_diff_tells_of_each_step_and_of_one_that_lasts(monkeypatch):
    monkeypatch.setattr(_notices, "HEARTBEAT_S", 0.05)
    lines = []
    hb.diff(split_model(), backend="cpu", progress=lines.append)
    assert "Compiling and running layers 1 to 4 of 4 on the backend, each as an output" in lines
    assert any(re.fullmatch(r"Running the whole model \(\d+ s so far\)", line) for line in lines)
    assert " s so far)" in hexbridge("diff", saved(relu_model()), "-b", "cpu").err


def test_progress_by_default_is_only_for_long_work():
    lines = []
    with _notices.as_lines(lines.append, quiet_s=60)("short"):
        pass
    with _notices.as_lines(lines.append, quiet_s=0.01)("long"):
        while not lines:
            time.sleep(0.01)
    assert lines == ["long"]


def test_the_cache_names_the_model_and_a_scalar():
    model = parse("(float[2,8] x, float gain) => (float[2,8] y) { y = Mul(x, gain) }")
    session = open_session(saved(model, "é mine.onnx"), "htp", {"cache_dir": "cache"})
    session.run(None, {"x": noise(2, 8), "gain": np.array(2, np.float32)})
    entries = hexbridge("cache", "list", "--cache-dir", "cache", "--json").json["entries"]
    assert {entry["kind"] for entry in entries} == {"graph", "checks"}
    assert all("é mine.onnx: " in entry["label"] and "x=2x8, gain=scalar" in entry["label"] for entry in entries)
