"""What commands and options do to a user's files: they read the right ones, and destroy or leave behind none."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command_line import as_hub_snapshot, hexbridge, saved
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime_ep_hexbridge._errors import UsageError
from onnxruntime_ep_hexbridge._model.inputs import read_files
from onnxruntime_ep_hexbridge._model.models import load_model
from shim import OUR_CPU, Shim
from support import LINUX_ONLY, assert_close, noise, open_session, parse, profile_rows, reference, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PROFILING = {"profiling_level": "basic"}


def product_model():
    return parse("(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", w=noise(64, 64))


def saved_with_data(path="model.onnx", location="model.data"):
    onnx.save(product_model(), path, save_as_external_data=True, location=location)
    return path


def contents():
    """What is in the working folder, with links and pipes told from files."""
    files = [path for path in Path().rglob("*") if not path.is_dir()]
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in files}


def make_files_of_every_kind():
    saved_with_data()
    Path("settings.json").write_text('{"version": 1, "summary": "mine"}')
    Path("table.csv").write_text("a,b\n1,2\n")
    os.link("model.onnx", "hard.json")
    os.symlink("model.onnx", "soft.json")
    os.symlink("loop", "loop")
    os.mkfifo("pipe")


@pytest.mark.parametrize("key", ["report_path", "profiling_file_path"])
@LINUX_ONLY
def test_an_option_writes_over_no_other_kind_of_file(key):
    make_files_of_every_kind()
    before = contents()
    for path in before:
        with pytest.raises(InvalidArgument, match=f"{key} is unusable"):
            open_session(relu_model(), "cpu", {key: path} | (PROFILING if "profiling" in key else {}))
    assert contents() == before


@LINUX_ONLY
def test_a_report_is_written_again_and_through_a_link():
    Path("real.json").touch(0o600)
    os.symlink("real.json", "link.json")
    for model, op_type in (relu_model(), "Relu"), (product_model(), "MatMul"):
        open_session(model, "cpu", {"report_path": "link.json"})
        assert json.loads(Path("real.json").read_text())["partitions"][0]["nodes"][0]["op_type"] == op_type
    assert Path("link.json").is_symlink()
    assert Path("real.json").stat().st_mode & 0o777 == 0o600


@LINUX_ONLY
def test_a_report_does_not_replace_the_file_behind_a_stream():
    with open("log.txt", "w") as log, pytest.raises(InvalidArgument, match="an open stream"):
        open_session(relu_model(), "cpu", {"report_path": f"/dev/fd/{log.fileno()}"})


def test_a_report_stays_where_it_began_when_the_working_folder_changes(monkeypatch, tmp_path):
    session = open_session(parse("(float[n] x) => (float[n] y) { y = Relu(x) }"), "cpu", {"report_path": "r.json"})
    os.mkdir("other")
    monkeypatch.chdir("other")
    session.run(None, {"x": noise(3)})
    assert os.listdir() == []
    assert json.loads((tmp_path / "r.json").read_text())["graphs"][-1]["shapes"] == {"x": [3]}


def test_a_profile_is_appended_to_after_a_spreadsheet_saved_it():
    open_session(relu_model(), "cpu", PROFILING)
    path = Path("qnn_profile.csv")
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    before = len(profile_rows(path))
    open_session(relu_model(), "cpu", PROFILING).run(None, {"x": noise(2, 8)})
    assert len(profile_rows(path)) > before


def test_dumps_and_the_op_trace_spare_other_files():
    dumps = {"dump_json_qnn_graph": 1, "dump_qnn_ep_input_graph": 1}
    open_session(relu_model(), "cpu", dumps)
    last = max(int(path.stem.split("_")[1]) for path in Path().glob("graph_*"))
    names = [f"graph_{last + n}{ending}" for n in (1, 2, 3) for ending in (".json", "_qnn_ep_input_graph.json")]
    for name in *names, "qnn_op_trace.json":
        Path(name).write_text('{"name": "mine"}')
    before = contents()
    open_session(relu_model(), "cpu", dumps)
    with pytest.raises(InvalidArgument, match="is not an op trace"):
        open_session(relu_model(), "cpu", {"enable_framework_op_trace": 1})
    assert contents().items() > before.items()
    assert len(contents()) == len(before) + 2


def test_a_tilde_is_the_home_folder_in_every_path(monkeypatch, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    (home / "pins.json").write_text("{}")
    options = {"cache_dir": "~/cache", "report_path": "~/report.json", "op_affinity": " ~/pins.json"}
    options |= PROFILING | {"profiling_file_path": "~/profile.csv"}
    options |= {"enable_framework_op_trace": 1, "framework_op_trace_dir": "~"}
    options |= {"dump_json_qnn_graph": 1, "json_qnn_graph_dir": "~/qnn"}
    options |= {"dump_qnn_ep_input_graph": 1, "dump_qnn_ep_input_graph_dir": "~/given"}
    open_session(relu_model(), "htp", options)
    monkeypatch.setenv("HEXBRIDGE_CACHE_DIR", "~/second")
    open_session(relu_model(), "htp")
    shutil.copy(OUR_CPU, home)
    words = ["--backend-path", f"~/{Path(OUR_CPU).name}", "-O", "report_path=~/run.json"]
    assert hexbridge("run", saved(relu_model(), home / "model.onnx"), *words).code == 0
    assert os.listdir() == ["home"]
    made = {"cache", "second", "report.json", "run.json", "profile.csv", "qnn_op_trace.json", "qnn", "given"}
    assert made <= set(os.listdir(home))


@pytest.mark.parametrize("path", ["~someone/cache", "$HOME/cache", "%LOCALAPPDATA%\\cache", '"my cache"'])
def test_a_path_that_needs_a_shell_is_refused(path):
    with pytest.raises(InvalidArgument, match=r"cache_dir cannot be .*only a shell"):
        open_session(relu_model(), "htp", {"cache_dir": path})


def test_a_tilde_is_refused_where_onnx_runtime_writes():
    with pytest.raises(InvalidArgument, match="does not expand ~"):
        open_session(relu_model(), "cpu", keys={"ep.context_enable": 1, "ep.context_file_path": "~/ctx.onnx"})


@pytest.mark.parametrize("command", ["run", "profile", "repro", "compile", "tune", "doctor"])
@LINUX_ONLY
def test_force_replaces_no_model_source_link_or_pipe(command):
    make_files_of_every_kind()
    saved_with_data("other.onnx", "other.data")
    os.symlink("absent", "dangling")
    np.save("x.npy", noise(2, 64))
    words = [] if command == "doctor" else ["model.onnx", "-O", "op_affinity=settings.json"]
    targets = ["model.onnx", "model.data", "other.onnx", "other.data", "hard.json", "soft.json", "dangling", "pipe"]
    targets += ["settings.json"] * bool(words)
    if command in ("run", "profile", "repro"):
        words, targets = [*words, "-i", "x=x.npy"], [*targets, "x.npy"]
    before = contents()
    for target in targets:
        outcome = hexbridge(command, *words, "-o", target, "--force")
        assert (outcome.code, "never replaced" in outcome.err) == (2, True), target
    assert contents() == before


def test_compile_replaces_its_own_files_but_not_the_binary_of_another_context_model():
    words = ["compile", saved(product_model()), "-b", "cpu", "--force"]
    assert [hexbridge(*words).code, hexbridge(*words).code] == [0, 0]
    os.rename("model_ctx.onnx", "kept.backup")
    before = contents()
    assert "belongs to the model kept.backup" in hexbridge(*words).err
    assert contents() == before


def test_a_session_key_does_not_write_over_the_weights():
    keys = ["-O", "ep.context_enable=1", "-O", "ep.context_model_external_initializers_file_name=model.data"]
    outcome = hexbridge("run", saved_with_data(), "-b", "cpu", *keys)
    assert (outcome.code, "model.data, which exists" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("command", "ending"), [("repro", "SIGTERM"), ("diff", "SIGHUP"), ("compile", "SIGTERM"), ("repro", "SIGKILL")]
)
def test_a_command_that_is_ended_leaves_nothing(command, ending, tmp_path):
    shim = Shim(tmp_path, faults=[{"call": "finalize", "do": "hang"}])
    number = signal.Signals[ending]
    os.mkdir("tmp")
    words = [sys.executable, "-m", "onnxruntime_ep_hexbridge", command, saved(product_model())]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}

    def left():
        return [*Path("tmp").glob("hexbridge-*"), *Path().glob(".hexbridge-*")]

    with subprocess.Popen([*words, "--backend-path", shim.path], env=environment, start_new_session=True) as process:
        while not shim.calls("finalize"):
            assert process.poll() is None
            time.sleep(0.05)
        assert left()
        os.killpg(process.pid, number)
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    deadline = time.monotonic() + (60 if number == signal.SIGKILL else 0)
    while left() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert left() == []


def pair_model(first="left", second="right"):
    return load_model(
        saved(parse(f"(float[1] {first}, float[1] {second}) => (float[1] y) {{ y = Sub({first}, {second}) }}"))
    )


def save_value(file, value, name=""):
    Path(file).parent.mkdir(exist_ok=True)
    if file.endswith(".pb"):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([value]), name), file)
    else:
        (np.savez if file.endswith(".npz") else np.save)(file, np.float32([value]))
    return file


@pytest.mark.parametrize(
    ("second", "first", "is_told"),
    [
        ("input_1.pb", "input_0.pb", False),
        ("Right.npy", "LEFT.npy", False),
        ("right.npz", "left.npz", False),
        ("right.pb", "left.pb", False),
        ("other.npy", "left.npy", True),
        ("right.npy", "other.pb", True),
    ],
)
def test_a_file_goes_to_its_input_in_any_order(second, first, is_told, caplog):
    feed = read_files(pair_model(), [save_value(second, 2), save_value(first, 1)])
    assert feed == {"left": 1, "right": 2}
    assert ("names no input, so it goes to" in caplog.text) == is_told


def test_numbers_count_in_a_test_data_folder():
    save_value("data/input_1.pb", 2)
    assert read_files(pair_model(), ["data"]) == {"right": 2}
    save_value("data/input_0.pb", 1)
    assert read_files(pair_model("input_1", "input_2"), ["data"]) == {"input_1": 1, "input_2": 2}


@pytest.mark.parametrize(
    ("inputs", "file", "name", "cause"),
    [
        (("input_1", "input_2"), "input_1.pb", "", "could be input_2 or input_1"),
        (("left", "right"), "left.pb", "right", "could be right or left"),
        (("left", "right"), "input_2.pb", "", "is input 2, counted from 0"),
    ],
)
def test_a_file_that_could_be_either_input_is_refused(inputs, file, name, cause):
    with pytest.raises(UsageError, match=cause):
        read_files(pair_model(*inputs), [save_value(file, 1, name)])


def test_a_dimension_may_not_contradict_a_file():
    np.save("x.npy", noise(2, 4))
    model = saved(parse("(float[n,4] x) => (float[n,4] y) { y = Sin(x) }"))
    assert (
        "--shape makes n 128, but the input x is 2x4" in hexbridge("run", model, "-i", "x.npy", "--shape", "n=128").err
    )


@pytest.mark.parametrize("is_shared", [False, True])
@LINUX_ONLY
def test_the_commands_read_a_hub_snapshot(is_shared):
    os.mkdir("made")
    saved_with_data("made/model.onnx", "weights.bin")
    Path("weights.bin").touch()
    snapshot = as_hub_snapshot("made", is_shared)
    np.save("x.npy", noise(2, 64, scale=30_000))
    feed = {"x": np.load("x.npy")}
    assert hexbridge("diff", snapshot, "-b", "cpu").code == 0
    assert "no fault" in hexbridge("repro", snapshot, "-b", "cpu").out
    report = hexbridge("check", snapshot, "-i", "x.npy", "--no-estimate", "--json").json
    assert any(risk.get("measured") for risk in report["risks"])
    assert hexbridge("compile", snapshot, "-b", "cpu").code == 0
    assert_close(
        open_session(snapshot / "model_ctx.onnx", "cpu").run(None, feed), reference(product_model(), feed), 1e-4
    )


@pytest.mark.parametrize("location", ["../private.data", "link.data"])
@LINUX_ONLY
def test_external_data_may_not_lie_outside_the_folder(location):
    os.mkdir("inner")
    proto = onnx.load(saved_with_data("inner/model.onnx"), load_external_data=False)
    os.rename("inner/model.data", "private.data")
    os.symlink("../private.data", "inner/link.data")
    proto.graph.initializer[0].external_data[0].value = location
    Path("inner/model.onnx").write_bytes(proto.SerializeToString())
    outcome = hexbridge("repro", "inner/model.onnx", "-b", "cpu")
    assert (outcome.code, "outside its folder" in outcome.err) == (2, True)


@LINUX_ONLY
def test_a_file_that_the_commands_cannot_take_is_named_for_what_it_is():
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = "model.ort"
    open_session(relu_model(), "cpu", {"keep_on_cpu": "Relu"}, strict=False, settings=settings)
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    latin = os.fsdecode(b"caf\xe9.onnx")
    Path(latin).write_bytes(relu_model().SerializeToString())
    for file, cause in ("model.ort", "ORT format"), ("pointer.onnx", "Git LFS"), (latin, "only text in UTF-8"):
        outcome = hexbridge("run", file, "-b", "cpu")
        assert (outcome.code, cause in outcome.err) == (2, True)
