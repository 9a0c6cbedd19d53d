"""`report(session)`, and sessions that share a report_path."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from command_line import saved, split_model
from onnxruntime_ep_hexbridge import UsageError, report
from support import EP, TESTING, cnn_model, noise, open_session, parse, relu_model, run_python

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ONE_SESSION = """
import onnxruntime_ep_hexbridge, support
onnxruntime_ep_hexbridge.register()
session = support.open_session("model.onnx", "cpu", {"report_path": "report.json"})
"""


def reports_in(path="report.json"):
    first = json.loads(Path(path).read_text(encoding="utf-8"))
    others = first.pop("other_sessions", [])
    return [first, *others]


def test_a_live_report_is_the_one_that_the_file_gets():
    with_file = open_session(split_model(), "htp", {"report_path": "report.json"}, strict=False)
    without = open_session(split_model(), "htp", strict=False)
    assert "npu_share" not in report(without)["summary"]
    for session in [with_file, without] * 3:
        session.run(None, {"x": noise(2, 8)})
    assert [report(with_file)] == reports_in()
    assert report(without)["summary"] == report(with_file)["summary"]
    assert report(without)["summary"]["npu_share"] > 0
    for key in "partitions", "refused", "risks", "target":
        assert report(without)[key] == report(with_file)[key]
    assert [graph["rewrites"] for graph in report(without)["graphs"]] == [
        g["rewrites"] for g in reports_in()[0]["graphs"]
    ]


def test_a_session_that_attached_the_device_has_a_report():
    settings = ort.SessionOptions()
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == EP], {"backend_type": "cpu"})
    assert report(ort.InferenceSession(relu_model().SerializeToString(), settings))["summary"]["nodes_on_backend"] == 1


@pytest.mark.parametrize(
    ("providers", "cause"),
    [
        (["CPUExecutionProvider"], "not on Hexbridge"),
        (["CPUExecutionProvider", EP], "took every node"),
        (None, "a str"),
    ],
)
def test_a_session_without_a_report_is_an_error(providers, cause):
    with pytest.raises(UsageError, match=cause):
        report(ort.InferenceSession(relu_model().SerializeToString(), providers=providers) if providers else "a.onnx")


def test_sessions_of_one_process_keep_each_others_reports():
    def work(number):
        session = open_session(saved(cnn_model(), f"{number}.onnx"), "cpu", {"report_path": "report.json"})
        session.run(None, {"x": noise(1, 3, 8, 8)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    work("last")
    reports = reports_in()
    names = [Path(one["session"]["model"]).stem for one in reports]
    assert (names[0], sorted(names[1:])) == ("last", list("01234567"))
    assert all("npu_share" in one["summary"] for one in reports)


def test_a_live_process_keeps_its_report_and_an_earlier_run_does_not():
    saved(relu_model())
    code = f"import sys; sys.path.append({str(TESTING)!a})\n{ONE_SESSION}print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        live.stdout.readline()
        run_python(ONE_SESSION)
        assert len(reports_in()) == 2
    run_python(ONE_SESSION)
    assert len(reports_in()) == 1


def test_the_partitions_in_large_branches_are_reported_and_count():
    def branch(name):
        steps = " ".join(f"{name}{n + 1} = {['Sin', 'Tanh'][n % 2]}({name}{n})" for n in range(64))
        return f"{name} () => (float[2,8] {name}64) {{ {name}0 = MatMul(x, w) {steps} }}"

    text = f"y = If(flag) <then_branch = {branch('a')}, else_branch = {branch('b')}>"
    model = parse(f"(float[2,8] x, bool flag) => (float[2,8] y) {{ {text} }}", w=noise(8, 8, scale=0.3))
    session = open_session(model, "htp", strict=False)
    session.run(None, {"x": noise(2, 8), "flag": np.array(True)})
    summary = report(session)["summary"]
    assert [summary[key] for key in ("nodes_on_backend", "nodes_refused", "partitions", "npu_share")] == [130, 1, 2, 1]
