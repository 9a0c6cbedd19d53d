"""The frame of the command line, and run, bench, check, compile, cache and demo."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from command_line import hexbridge, quantized_model, saved, split_model
from onnxruntime_ep_hexbridge._model.inputs import read_files
from onnxruntime_ep_hexbridge._model.models import load_model
from onnxruntime_ep_hexbridge._model.shapes import resolve_shapes
from onnxruntime_ep_hexbridge.cli import COMMANDS
from shim import OUR_CPU, Shim
from support import NEEDS_ESTIMATES, assert_close, cnn_model, noise, open_session, parse, reference, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def text_model():
    return parse(
        """(int64[batch,length] ids, float[batch,length,1] mask) => (float[batch,length,4] y) {
            rows = Gather(table, ids)
            y = Mul(rows, mask)
        }""",
        table=noise(50, 4),
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_how_to_call(command):
    outcome = hexbridge(command, "--help")
    assert outcome.code == 0
    assert outcome.out.count(f"  hexbridge {command}") >= 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run absent.onnx", "there is no file absent.onnx"),
        ("run models/absent.onnx", "there is no file models/absent.onnx"),
        ("run prose.txt", "not an ONNX model"),
        ("run empty.onnx", "not an ONNX model"),
        ("run model.onnx", "--shape length=128"),
        ("run model.onnx --shape width=3", "named dimensions are batch, length"),
        ("run model.onnx --shape ids=3", "takes [batch, length], not 3"),
        ("run model.onnx --shape ids=1xmany", "it takes ids=1x128"),
        ("run model.onnx --shape ids=100000x100000", "above the limit"),
        ("run model.onnx --input absent.npy", "absent.npy: No such file"),
        ("run model.onnx --input prose.txt", "not an .npy, .npz or .pb file"),
        ("run model.onnx --input halves.npy", "takes int64, which cannot hold these float64 values"),
        ("run model.onnx --input other=halves.npy", "the model's inputs are ids, mask"),
        ("run model.onnx --shape length=2 -O nonsense", "it takes KEY=VALUE"),
        ("run model.onnx --shape length=2 -o prose.txt", "--force"),
        ("run model.onnx --shape length=2 -o absent/y.npz", "there is no folder absent"),
        ("run model.onnx --shape length=2 -O max_cached_shapes=0", "max_cached_shapes cannot be '0'"),
        ("check model.onnx --soc Pentium", "X Elite"),
        ("compile model.onnx --shape length=2 -o model.onnx --force", "the model itself"),
        ("cache list --cache-dir prose.txt", "cannot be read"),
        ("demo alone", "at least one more sentence"),
    ],
)
def test_a_mistake_is_named(words, cause):
    saved(text_model())
    Path("prose.txt").write_text("Once upon a time")
    Path("empty.onnx").touch()
    np.save("halves.npy", np.full((1, 2), 0.5))
    outcome = hexbridge(*words.split(), "--json")
    assert outcome.code == 2
    assert cause in outcome.err
    assert cause in outcome.json["error"]
    assert Path("prose.txt").read_text() == "Once upon a time"


@pytest.mark.parametrize(
    "items", [["ids=2x3"], ["ids = 2X3"], ["ids=2,3"], ["ids:[2, 3]"], ["batch=2,length=3"], ["batch=2", "length=3"]]
)
def test_shapes_are_taken_as_people_type_them(items):
    assert resolve_shapes(load_model(saved(text_model())), items) == {"ids": (2, 3), "mask": (2, 3, 1)}


@pytest.mark.parametrize("items", [["both.npz"], ["mask.npy", "first.npy"], ["ids=first.npy", "mask.npy"], ["data"]])
def test_inputs_come_from_each_kind_of_file(items):
    feed = {"ids": np.array([[4, 9]]), "mask": noise(1, 2, 1)}
    np.savez("both.npz", **feed)
    np.save("first.npy", feed["ids"].astype(np.int32))
    np.save("mask.npy", feed["mask"])
    Path("data/test_data_set_0").mkdir(parents=True)
    for place, array in enumerate(feed.values()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/test_data_set_0/input_{place}.pb")
    read = read_files(load_model(saved(text_model())), items)
    assert_close([read["ids"], read["mask"]], list(feed.values()), 0)


def test_run_writes_the_outputs():
    model, feed = cnn_model(), {"x": noise(1, 3, 8, 8)}
    np.savez("x.npz", **feed)
    result = hexbridge("run", saved(model), "-b", "CPU", "-i", "x.npz", "-o", "y.npz", "--json").json
    assert_close([np.load("y.npz")["y"]], reference(model, feed), 1e-4)
    assert result["summary"] == {"nodes_on_backend": 6, "nodes_refused": 0, "partitions": 1, "npu_share": 0}
    assert result["outputs"][0]["mean"] == pytest.approx(0.2)
    assert sorted(os.listdir()) == ["model.onnx", "x.npz", "y.npz"]


@pytest.mark.parametrize("program", [["show.py"], ["-m", "show"], ["-c", "import show"]])
def test_python_passes_every_argument_on(program):
    Path("show.py").write_text("import sys; print(sys.argv[1:])")
    words = ["-m", "--help", "--", "-c"]
    command = [sys.executable, "-m", "onnxruntime_ep_hexbridge", "python", *program, *words]
    assert subprocess.run(command, capture_output=True, text=True).stdout == f"{words}\n"


def test_names_stay_text_in_a_table():
    model = relu_model()
    model.graph.node[0].output[0] = model.graph.output[0].name = "[/bold]:smile:\x1b[2J"
    outcome = hexbridge("run", saved(model), "-b", "cpu")
    assert r"[/bold]:smile:\x1b[2J" in outcome.out
    assert "\x1b" not in outcome.out + outcome.err


def test_a_crash_is_an_error_and_leaves_no_output(tmp_path):
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "crash"}])
    outcome = hexbridge("run", saved(relu_model()), "--backend-path", shim.path, "-o", "y.npz")
    assert outcome.code == 3
    assert "crashed" in outcome.err
    assert sorted(os.listdir()) == ["model.onnx", shim.folder.name]


def test_a_hanging_session_ends_with_its_command(tmp_path):
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "hang"}])
    words = ["run", saved(relu_model()), "--backend-path", shim.path]
    with subprocess.Popen([sys.executable, "-m", "onnxruntime_ep_hexbridge", *words]) as command:
        while not shim.calls("execute") and command.poll() is None:
            time.sleep(0.05)
        (child,) = psutil.Process(command.pid).children()
        command.kill()
    deadline = time.monotonic() + 60
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(child.pid)
            time.sleep(0.05)


def test_bench_times_both_sides():
    result = hexbridge("bench", saved(text_model()), "--shape", "length=7", "-b", "cpu", "--runs", 7, "--json").json
    for side in result["hexbridge"], result["cpu_provider"]:
        assert side["runs"] == 7
        assert 0 < side["min_s"] <= side["p50_s"] <= side["p90_s"] <= side["p99_s"] <= side["max_s"]
        assert side["first_answer_s"] > 0
        assert 0 < side["held_bytes"] <= side["peak_bytes"]
    assert result["speedup"] == pytest.approx(result["cpu_provider"]["p50_s"] / result["hexbridge"]["p50_s"])
    assert result["error"] < 1e-6


@NEEDS_ESTIMATES
def test_check_estimates_from_a_labelled_stand_in():
    outcome = hexbridge("check", saved(cnn_model()), "--soc", "X Elite", "--json")
    report = outcome.json
    assert (outcome.code, report["whole"], report["target"]["soc_model"]) == (0, True, 60)
    assert report["estimate"]["is_stand_in"]
    assert "soc_model 52" in report["estimate"]["chip"]
    assert report["estimate"]["estimated_cycles"] > 0
    assert report["graphs"][0]["memory"]["weight_bytes"] == 2 * (8 * 27 + 8 + 128 * 5)
    assert report["risks"] == []


@NEEDS_ESTIMATES
def test_check_gives_the_reason_and_remedy_that_a_session_reports():
    outcome = hexbridge("check", saved(split_model()), "--soc", "52")
    open_session(split_model(), "htp", {"soc_model": 52, "report_path": "report.json"}, strict=False)
    (refused,) = json.loads(Path("report.json").read_text())["refused"]
    assert outcome.code == 1
    assert "TopK" in refused["remedy"]
    for text in "NonZero: places", refused["reason"], refused["remedy"], "2 partitions", "estimate for this chip":
        assert text in outcome.out


def test_check_says_that_floats_will_not_run_without_fp16():
    outcome = hexbridge("check", saved(relu_model()), "--soc", "QCS6490")
    assert outcome.code == 1
    assert "It will not run" in outcome.out
    assert "Quantise the model" in outcome.out


def test_check_measures_ranges_on_the_given_inputs():
    np.save("x.npy", noise(2, 8, scale=1000))
    model = parse("(float[2,8] x) => (float[2,8] y) { relu = Relu(x) square = Mul(relu, x) y = Tanh(square) }")
    risks = hexbridge("check", saved(model), "-i", "x.npy", "--no-estimate", "--json").json["risks"]
    assert [(risk["kind"], risk["nodes"]) for risk in risks] == [("fp16_overflow", [name]) for name in ("square", "y")]
    np.save("x.npy", noise(4, 16))
    risks = hexbridge("check", saved(quantized_model(0.004)), "-i", "x.npy", "-b", "cpu", "--json").json["risks"]
    assert [(risk["kind"], risk["nodes"]) for risk in risks] == [("clipped_quantisation", ["product"])]


MASKED = """q = QuantizeLinear(x, step, top) real = DequantizeLinear(q, step, top) risky = Softmax(real)
            rq = QuantizeLinear(risky, fine, zero) y = DequantizeLinear(rq, fine, zero)"""


@pytest.mark.parametrize(
    ("kind", "shape", "body"),
    [
        ("fp16_overflow", "2,8", "risky = Exp(x) y = Sin(risky)"),
        ("fp16_overflow", "2,8", "risky = Mul(x, x) sum = ReduceMean<keepdims=1>(risky) y = Add(x, sum)"),
        ("fp16_overflow", "2,8", "risky = Add(x, huge) y = Sin(risky)"),
        ("fp16_underflow", "2,8", "risky = Add(x, tiny) y = Sin(risky)"),
        ("swallowed_range", "2,8", MASKED),
        ("beyond_on_chip_memory", "1,2048,1024,8", "risky = Relu(x) y = Identity(risky)"),
    ],
)
def test_the_report_names_a_risk(kind, shape, body):
    constants = {"huge": np.float32(1e6), "tiny": np.float32(1e-12), "step": np.float32(40), "fine": np.float32(2**-8)}
    constants |= {"top": np.uint8(255), "zero": np.uint8(0)}
    used = {name: value for name, value in constants.items() if name in body}
    open_session(parse(f"(float[{shape}] x) => (float[{shape}] y) {{ {body} }}", **used), "htp", {"report_path": "r"})
    (risk,) = json.loads(Path("r").read_text())["risks"]
    assert risk["kind"] == kind
    assert "risky" in risk["nodes"]


def test_compile_saves_each_chip_and_shape_and_replaces_nothing():
    model = text_model()
    words = ["compile", saved(model), "--soc", "X Elite", "--soc", "sm8650", "--shape", "ids=1x2", "--shape", "ids=1x5"]
    result = hexbridge(*words, "--json").json
    assert sorted(os.listdir()) == sorted(["model.onnx", *result["files"]])
    assert (len(result["files"]), len(result["targets"])) == (3, 2)
    session = open_session("model_ctx.onnx", "htp", {"soc_model": 57})
    for length in 2, 5:
        feed = {"ids": np.arange(length)[None], "mask": noise(1, length, 1)}
        assert_close(session.run(None, feed), reference(model, feed), 1e-2)

    # The one file that is in the way shows only after the compile.
    os.remove("model_ctx.onnx")
    os.remove("model_ctx_qnn.bin")
    Path("model_ctx_qnn_soc57.bin").write_text("mine")
    assert hexbridge(*words).code == 2
    assert sorted(os.listdir()) == ["model.onnx", "model_ctx_qnn_soc57.bin"]
    assert Path("model_ctx_qnn_soc57.bin").read_text() == "mine"


def test_compile_with_buckets_embeds_in_one_file():
    model = text_model()
    Path("out.onnx").write_text("old")
    words = ["--bucket", "length=4,8", "--embed", "-b", "cpu", "-o", "out.onnx", "--force"]
    assert hexbridge("compile", saved(model), *words).code == 0
    assert sorted(os.listdir()) == ["model.onnx", "out.onnx"]
    feed = {"ids": np.arange(6)[None], "mask": noise(1, 6, 1)}
    assert_close(open_session("out.onnx", "cpu").run(None, feed), reference(model, feed), 1e-5)


def test_cache_lists_and_clears_only_our_files():
    open_session(relu_model(), "htp", {"cache_dir": "cache"})
    ours = ["f" * 32 + ".hbcache", "0" * 32 + ".kernel", "hexbridge-00000000.partial"]
    others = ["hexbridge-11111111.partial", "linux.kernel", "movie.partial", "notes.txt"]
    for name in ours + others:
        Path("cache", name).write_text("text")
        if name != others[0]:
            os.utime(Path("cache", name), (0, 0))
    listing = hexbridge("cache", "list", "--cache-dir", "cache").out
    for text in "4 files", "x=2x8 for SC8380XP", "damaged", "1 OpenCL kernel", "killed":
        assert text in listing
    assert len(hexbridge("cache", "clear", "--cache-dir", "cache", "--json").json["entries"]) == 4
    assert sorted(os.listdir("cache")) == others
    assert hexbridge("cache", "list").out == "The cache is off.\n"


@pytest.mark.slow
def test_demo_ranks_real_sentences():
    result = hexbridge("demo", "-b", "cpu", "Where is the cat?", "Taxes rose.", "A kitten sleeps here.", "--json").json
    assert result["ranking"][0]["sentence"] == "A kitten sleeps here."
    assert result["summary"]["nodes_refused"] == 0
    for row in result["ranking"]:
        assert row["similarity"] == pytest.approx(row["cpu_provider"], abs=1e-4)
