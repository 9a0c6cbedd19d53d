"""The profile's CSV, the op trace, and `hexbridge profile`."""

import html
import itertools
import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from command_line import hexbridge, saved, split_model
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from support import cnn_model, log_text, noise, open_session, parse, profile_rows, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")

HEADER = "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier"
DETAILED = {"profiling_level": "detailed", "profiling_file_path": "profile.csv"}
ODD_NAMES = ["=cmd|' /C calc'!A0", 'a,"b"\nc;d', "</title><script>document.title='ran'</script>", "résumé"]
UNCHANGED_SCRIPT = """
import numpy, onnxruntime as ort
model, inputs = "model.onnx", {"x": numpy.ones((1, 3, 8, 8), numpy.float32)}
options = ort.SessionOptions()
options.enable_profiling = True
session = ort.InferenceSession(model, options, providers=["QNNExecutionProvider"], provider_options=[{
    "backend_path": "QnnHtp.dll", "htp_performance_mode": "sustained_high_performance",
    "htp_graph_finalization_optimization_mode": "3", "soc_model": "60", "htp_arch": "73",
    "profiling_level": "detailed", "profiling_file_path": "some_path.csv"}])
session.run(None, inputs)
session.end_profiling()
"""


def odd_model():
    model = parse(
        "(float[8,8] x) => (float[8,8] y) { a = MatMul(x, w) b = Softmax(a) c = MatMul(w, b) y = Softmax(c) }",
        w=noise(8, 8),
    )
    for node, name in zip(model.graph.node, ODD_NAMES, strict=True):
        node.name = name
    return model


def runs_in(rows):
    return sum(row["Event Identifier"] == "QNN (execute) time" for row in rows)


def nodes_in(rows):
    labels = [row["Event Identifier"] for row in rows if row["Message"] == "NODE"]
    return {name for label in labels for name in label.partition(":")[0].split(";")}


def test_an_unchanged_script_leaves_rows_for_its_nodes():
    saved(cnn_model())
    Path("script.py").write_text(UNCHANGED_SCRIPT)
    command = [sys.executable, "-m", "onnxruntime_ep_hexbridge", "python", "script.py"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert nodes_in(profile_rows("some_path.csv")) >= {"conv", "pool", "dense", "y"}
    assert log_text(done.stderr).count(str(Path("some_path.csv").absolute())) == 1


@pytest.mark.parametrize("backend", ["cpu", "gpu", "htp"])
def test_the_file_is_complete_after_every_run(backend):
    Path("profile.csv").touch()
    session = open_session(cnn_model(), backend, DETAILED)
    for count in 1, 2:
        session.run(None, {"x": noise(1, 3, 8, 8)})
        assert runs_in(rows := profile_rows("profile.csv")) == count
    assert Path("profile.csv").read_text().splitlines()[0] == HEADER
    assert nodes_in(rows) >= {"conv", "pool", "dense", "y"}
    assert all(row["Time"].isdecimal() and row["Event Level"] in ("ROOT", "SUB-EVENT") for row in rows)
    assert sum("Emulator" in row["Event Identifier"] for row in rows) == (2 if backend == "htp" else 0)


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_a_row_names_only_the_convolution_that_it_ran(backend):
    model = parse(
        "(float[1,8,6,6] x) => (float[1,8,2,2] y) { first = Conv(x, w) relu = Relu(first) y = Conv(relu, w) }",
        w=noise(8, 8, 3, 3),
    )
    open_session(model, backend, DETAILED).run(None, {"x": noise(1, 8, 6, 6)})
    rows = profile_rows("profile.csv")
    assert nodes_in(rows) >= {"first", "y"}
    assert not any(nodes_in([row]) >= {"first", "y"} for row in rows)


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_names_stay_text_and_are_traced(backend):
    open_session(odd_model(), backend, DETAILED | {"enable_framework_op_trace": 1}).run(None, {"x": noise(8, 8)})
    rows = profile_rows("profile.csv")
    assert all(len(row) == 8 and None not in row.values() for row in rows)
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())
    trace = json.loads(Path("qnn_op_trace.json").read_text(encoding="utf-8"))
    assert {name for op in trace["subgraph_traces"][0]["op_mappings"] for name in op["onnx_nodes"]} == set(ODD_NAMES)
    for name in ODD_NAMES:
        assert any(name in row["ONNX Source Ops"] and name in row["Event Identifier"] for row in rows)


def test_sessions_share_one_file():
    def work():
        session = open_session(relu_model(), "cpu", DETAILED)
        for _ in range(50):
            session.run(None, {"x": noise(2, 8)})

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    rows = profile_rows("profile.csv")
    assert runs_in(rows) == 200
    assert all(row["Time"].isdecimal() for row in rows)


def test_an_unwritable_path_fails_at_creation():
    with pytest.raises(InvalidArgument, match=r"profiling_file_path.*absent"):
        open_session(relu_model(), "cpu", DETAILED | {"profiling_file_path": "absent/profile.csv"})


def test_a_level_alone_picks_a_path_and_says_which(capfd):
    open_session(relu_model(), "cpu", {"profiling_level": "basic"}).run(None, {"x": noise(2, 8)})
    assert str(Path("qnn_profile.csv").absolute()) in capfd.readouterr().err
    assert runs_in(profile_rows("qnn_profile.csv")) == 1


def test_an_empty_profile_is_explained(capfd):
    open_session(relu_model(), "cpu", DETAILED | {"keep_on_cpu": "Relu"}, strict=False).run(None, {"x": noise(2, 8)})
    assert "which is why the profile" in capfd.readouterr().err
    assert Path("profile.csv").read_text() == HEADER + "\n"


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_profile_shows_what_ran_where(backend):
    result = hexbridge("profile", saved(split_model()), "-b", backend, "--runs", 2, "--json").json
    assert sum(layer["share"] for layer in result["layers"]) == pytest.approx(1)
    assert [layer["us"] for layer in result["layers"]] == sorted((one["us"] for one in result["layers"]), reverse=True)
    events = json.loads(Path("model_profile.trace.json").read_text())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    steps = [event for event in events if event["ph"] == "X"]
    order = [(name, lanes[step["tid"]]) for step in steps for name in step["args"]["nodes"] if name != "real"]
    here = result["target"]["backend"]
    assert list(dict.fromkeys(order)) == [("relu", here), ("places", "ONNX Runtime's CPU provider"), ("y", here)]
    assert all(a["ts"] + a["dur"] == b["ts"] for a, b in itertools.pairwise(steps))
    page = Path("model_profile.html").read_text()
    assert ("emulator" in page) == (backend == "htp")
    assert "the shape of its output depends" in page
    assert hexbridge("profile", "model.onnx", "-b", backend).code == 2


def test_the_page_keeps_names_as_text():
    result = hexbridge("profile", saved(odd_model()), "-b", "cpu", "--json").json
    assert {name for layer in result["layers"] for name in layer["nodes"]} == set(ODD_NAMES)
    page = Path("model_profile.html").read_text(encoding="utf-8")
    assert html.escape(ODD_NAMES[2]) in page
    assert not re.search(r"<script|<link|src=|url\(", page)


@pytest.mark.slow
def test_the_page_in_a_browser(tmp_path):
    from PIL import Image

    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    hexbridge("profile", saved(odd_model()), "-b", "cpu")
    command = [browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
    command += ["--screenshot=page.png", "--window-size=1200,800", (tmp_path / "model_profile.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert "<title>Profile of model.onnx</title>" in dom
    assert f"<td>{html.escape(ODD_NAMES[2], quote=False)}" in dom
    colours = {colour: count for count, colour in Image.open("page.png").convert("RGB").getcolors(1 << 24)}
    assert colours[0x44, 0x77, 0xAA] > 5000, "the costliest operator's bars"
