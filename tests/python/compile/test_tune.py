"""The option tune_s and `hexbridge tune`."""

import json
import subprocess
import sys

import onnx
import pytest
from onnxruntime_ep_hexbridge import check
from shim import Shim
from support import NEEDS_ESTIMATES, assert_close, noise, open_session, parse, profile_rows, reference


def layers(tokens=200):
    return parse(
        f"""(float[1,{tokens},64] x) => (float[1,{tokens},64] y) {{
            a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) d = Relu(c) e = MatMul(d, w) f = Relu(e)
            product = MatMul(f, w)
            y = Gelu(product)
        }}""",
        w=noise(64, 64, scale=0.1),
    )


FEED = {"x": noise(1, 200, 64)}


def tuned(tmp_path, options, backend="htp", model=None):
    path = tmp_path / "report.json"
    session = open_session(model or layers(), backend, {"report_path": path, "progress_after_s": 0} | options)
    assert_close(session.run(None, FEED), reference(layers(), FEED), 1e-2)
    return json.loads(path.read_text())["graphs"][0]


def command(*words):
    line = [sys.executable, "-m", "onnxruntime_ep_hexbridge", "tune", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300)


@NEEDS_ESTIMATES
def test_the_cheapest_is_kept_cached_and_alone_in_the_profile(tmp_path):
    options = {"soc_model": 52, "cache_dir": tmp_path / "cache"}
    profiling = {"profiling_level": "basic", "profiling_file_path": tmp_path / "profile.csv"}
    graph = tuned(tmp_path, options | profiling | {"tune_s": 600})
    tuning, cycles = graph["tuning"], graph["stages"][0]["estimated_cycles"]
    costs = {trial["candidate"]: trial["cost"] for trial in tuning["trials"] if not trial["refusal"]}
    assert [trial["candidate"] for trial in tuning["trials"][:2]] == ["default", "untouched"]
    assert (tuning["complete"], tuning["measure"], tuning["stand_in_soc"]) == (True, "estimated_cycles", None)
    assert cycles == costs[tuning["chosen"]] == min(costs.values()) < costs["default"]
    rows = profile_rows(tmp_path / "profile.csv")
    assert [int(row["Time"]) for row in rows if row["Event Identifier"].endswith("exec cycles)")] == [cycles]
    for later in {}, {"tune_s": 900}:
        again = tuned(tmp_path, options | later)
        assert again["tuning"] == tuning | {"from_cache": True}
        assert again["stages"][0]["estimated_cycles"] == cycles
    assert tuned(tmp_path, options | {"soc_model": 57})["tuning"] is None


@NEEDS_ESTIMATES
def test_a_search_that_runs_out_of_time_keeps_the_default_and_says_what_stood_in(tmp_path, capfd):
    tuning = tuned(tmp_path, {"tune_s": 0.001})["tuning"]
    assert (tuning["chosen"], tuning["complete"], tuning["stand_in_soc"]) == ("default", False, 52)
    assert len(tuning["trials"]) == 1
    assert "those of SoC 52" in capfd.readouterr().err


def test_a_real_npu_is_timed(tmp_path):
    shim = Shim(tmp_path, chip={"soc_model": 57, "arch": 75})
    options = shim.options | {"tune_s": 600, "htp_graph_finalization_optimization_mode": 2}
    tuning = tuned(tmp_path, options, None)["tuning"]
    assert (tuning["measure"], tuning["stand_in_soc"]) == ("microseconds", None)
    assert len(shim.calls("execute")) > 5 * len(tuning["trials"]) > 10
    assert not any("preset" in trial["candidate"] or "level" in trial["candidate"] for trial in tuning["trials"])


def test_a_candidate_that_does_not_compile_is_refused(tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "op": "Concat", "do": 1002}])
    options = shim.options | {"tune_s": 600, "htp_graph_finalization_optimization_mode": 2}
    tuning = tuned(tmp_path, options, None)["tuning"]
    refusals = {trial["candidate"]: trial["refusal"] for trial in tuning["trials"]}
    assert refusals["default"].startswith("it failed")
    assert refusals[tuning["chosen"]] is None


def test_open_shapes_are_not_tuned_in_silence(tmp_path, capfd):
    assert tuned(tmp_path, {"tune_s": 5}, model=layers("length"))["tuning"] is None
    assert "tune_s has no effect" in capfd.readouterr().err


@NEEDS_ESTIMATES
def test_the_command_writes_a_compiled_model(tmp_path):
    onnx.save(layers("length"), tmp_path / "model.onnx")
    words = [tmp_path / "model.onnx", "--shape", "length=200", "--seconds", 3, "-O", f"cache_dir={tmp_path}"]
    done = command(*words, "-o", tmp_path / "tuned.onnx")
    assert done.returncode == 0, done.stderr
    assert "SoC 52 stands in" in done.stdout
    assert "default: " in done.stderr
    assert_close(open_session(tmp_path / "tuned.onnx", "htp").run(None, FEED), reference(layers(), FEED), 1e-2)
    [graph] = json.loads(command(*words, "--json").stdout)["graphs"]
    assert graph["from_cache"]
    assert f"Kept: {graph['chosen']}" in done.stdout
    assert "No time is predicted, since the models whose times were fitted" in " ".join(done.stdout.split())


@NEEDS_ESTIMATES
def test_the_command_predicts_the_time_that_check_does(tmp_path):
    onnx.save(layers(8192), tmp_path / "model.onnx")
    words = [tmp_path / "model.onnx", "--seconds", 0.001, "-O", f"cache_dir={tmp_path}"]
    expected = check(tmp_path / "model.onnx").estimate.prediction
    assert f"takes {expected.text}: a prediction" in " ".join(command(*words).stdout.split())
    [graph] = json.loads(command(*words, "--json").stdout)["graphs"]
    assert graph["trials"][0]["prediction"]["us"] == expected.us > 0


@pytest.mark.parametrize(("words", "cause"), [(["-b", "cpu"], "only the NPU"), ([], "--shape length=128")])
def test_the_command_names_a_mistake(tmp_path, words, cause):
    onnx.save(layers("length"), tmp_path / "model.onnx")
    done = command(tmp_path / "model.onnx", *words)
    assert done.returncode == 2
    assert cause in done.stderr
