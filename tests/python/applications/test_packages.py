"""Popular packages, unchanged under `hexbridge python`; Piper through the tools; and a frozen application.

APPLICATION_PACKAGES names a folder that holds tests/requirements-applications.txt. .ci/slow makes it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime_ep_hexbridge as hb
import pytest
from command_line import saved
from huggingface_hub import hf_hub_download
from support import TESTING, cnn_model, log_text

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LAUNCHER = ["-m", "onnxruntime_ep_hexbridge", "python"]
# Piper's ids for "Hi.", with no noise in the durations, where a near tie would change the length of the sound.
HI = [1, 0, 20, 0, 120, 0, 14, 0, 74, 0, 10, 0, 2]
PIPER_FEED = {"input": np.array([HI]), "input_lengths": np.array([len(HI)]), "scales": np.float32([0.667, 1, 0])}
STYLE = np.random.default_rng(5).normal(0, 0.3, (1, 256)).astype(np.float32)


def python(*words, first=()):
    """Runs Python with the packages, and with the working folder for its home. Returns its standard error."""
    folders = [*first, os.environ["APPLICATION_PACKAGES"], os.environ.get("PYTHONPATH", "")]
    home = dict.fromkeys(("HOME", "USERPROFILE"), str(Path.cwd()))
    variables = os.environ | home | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, *words], capture_output=True, env=variables, timeout=3000)
    assert done.returncode == 0, log_text(done.stderr)
    return log_text(done.stderr)


def answer_of(name, *flags, arguments=()):
    """The program's answers, and the launcher's line for each model."""
    said = python(*(LAUNCHER if flags else []), *flags, TESTING / "package_programs.py", name, *arguments)
    with np.load("answer.npz") as answers:
        return dict(answers), re.findall("^hexbridge: (.*)", said, re.MULTILINE)


def fetch_minilm(folder):
    """chromadb's and fastembed's own exports of this model are elsewhere, so Xenova's takes their place."""
    Path(folder).mkdir(parents=True)
    for name in [
        "onnx/model.onnx",
        "config.json",
        "special_tokens_map.json",
        "tokenizer_config.json",
        "tokenizer.json",
        "vocab.txt",
    ]:
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), Path(folder, Path(name).name))


def fetch_voice():
    for end in "", ".json":
        shutil.copyfile(hf_hub_download("rhasspy/piper-voices", VOICE + end), f"voice.onnx{end}")


def fetch_kokoro():
    """The voice is made up, since the package takes its voices from elsewhere than the hub."""
    shutil.copyfile(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), "kokoro.onnx")
    np.savez("voices.npz", plain=STYLE[None].repeat(510, 0))


def make_speech():
    fetch_voice()
    answer_of("speech")


# How to get each one's files, and how many models it opens.
PACKAGES = {
    "magika": (lambda: None, 1),
    "fastembed": (lambda: fetch_minilm("minilm"), 1),
    "chromadb": (lambda: fetch_minilm(".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"), 1),
    "rapidocr": (lambda: None, 3),
    "piper": (fetch_voice, 1),
    "kokoro": (fetch_kokoro, 1),
    "faster_whisper": (make_speech, 1),
}


def assert_same_answers(got, expected, tolerance):
    assert got.keys() == expected.keys()
    for name, want in expected.items():
        assert want.size and got[name].shape == want.shape, name
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got[name], want, rtol=0, atol=tolerance * np.abs(want).max(), err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], want, err_msg=name)


def assert_same_speech(got, expected):
    """In fp16 the phase of a voice drifts, which nobody hears. So the spectra are compared."""

    def spectra(sound):
        return np.abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(sound, 512)[::128] * np.hanning(512)))

    assert got.shape == expected.shape
    distance = np.linalg.norm(spectra(got) - spectra(expected)) / np.linalg.norm(spectra(expected))
    print(f"The spectra differ by {distance:.3f}.")
    assert distance < 0.1


def npu_percent(line):
    return int(re.search(r"(\d+)% of its work on the NPU", line)[1])


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, backend) for name in PACKAGES for backend in ("cpu", "htp") if (name, backend) != ("kokoro", "htp")],
)
def test_a_package_runs_unchanged(name, backend):
    prepare, models = PACKAGES[name]
    prepare()
    expected, _ = answer_of(name)
    got, lines = answer_of(name, "--backend", backend, "-O", "wait_for_npu=1")
    print(*lines, sep="\n")
    assert len(lines) == models
    for line in lines:
        assert re.search(
            r"(all|[1-9][\d,]* of) [\d,]+ nodes on the " + ("CPU backend" if backend == "cpu" else "NPU"), line
        )
        assert npu_percent(line) >= 80 if backend == "htp" else npu_percent(line) == 0
    if name == "kokoro":  # the next test judges its values
        assert got["sound"].shape == expected["sound"].shape and np.isfinite(got["sound"]).all()
    elif (name, backend) == ("piper", "htp"):
        assert_same_speech(got["sound"], expected["sound"])
    else:
        assert_same_answers(got, expected, 1e-3 if backend == "cpu" else 2e-2)


def test_every_layer_of_kokoro_is_right():
    """Its wave follows the phase of near-silent bins, so ONNX Runtime's own differs with and without its optimiser."""
    fetch_kokoro()
    feed = {"input_ids": [[0, 50, 83, 54, 156, 57, 135, 4, 0]], "style": STYLE, "speed": np.ones(1, np.float32)}
    # The wide tolerance only spares the search for a remedy.
    layers = hb.diff("kokoro.onnx", backend="cpu", inputs=feed, tolerance=100).layers
    assert len(layers) > 2000
    assert max(layer.own_error for layer in layers) < 1e-4


def test_piper_is_checked_whole_with_inputs_and_in_part_without():
    fetch_voice()
    part = hb.check("voice.onnx", shapes={"phonemes": len(HI)}, soc=52)
    whole = hb.check("voice.onnx", inputs=PIPER_FEED, soc=52)
    print(part, whole, sep="\n")
    assert part.left_out and part.estimate.is_partial and "It will run" not in str(part)
    assert not (whole.left_out or whole.estimate.is_partial or whole.error)
    assert whole.estimate.cycles > 2 * part.estimate.cycles


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_diff_blames_no_layer_of_piper(backend):
    fetch_voice()
    result = hb.diff("voice.onnx", inputs=PIPER_FEED, backend=backend)
    assert (result.ok, result.first) == (True, None)
    assert {layer.own_error for layer in result.layers if layer.op_type.startswith("Random")} == {0}


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_piper_is_profiled(backend):
    fetch_voice()
    result = hb.profile("voice.onnx", inputs=PIPER_FEED, backend=backend, runs=1)
    print(result)
    assert "Conv" in result.operators[0].op_type
    assert 0 < result.outside_us < result.run_us


def test_piper_speaks_from_its_context_model():
    fetch_voice()
    expected, _ = answer_of("piper")
    result = hb.compile("voice.onnx", soc="X Elite", buckets={"phonemes": 32})
    compared = hb.diff(result.path, "voice.onnx", inputs=PIPER_FEED)
    print(result, compared, sep="\n")
    assert compared.ok
    os.remove("voice.onnx")
    got, (line,) = answer_of("piper", "-b", "htp", "-O", "wait_for_npu=1", arguments=[result.path])
    print(line)
    assert npu_percent(line) >= 80
    assert_same_speech(got["sound"], expected["sound"])


FROZEN = """
import json, sys, numpy, onnxruntime, onnxruntime_ep_hexbridge as hexbridge
hexbridge.register(sys.argv[1], options={"session.disable_cpu_ep_fallback": 1})
session = onnxruntime.InferenceSession("model.onnx")
(y,) = session.run(None, {"x": numpy.ones((1, 3, 8, 8), "f")})
print(json.dumps(hexbridge.report(session) | {"sum": float(y.sum())}))
"""


def test_pyinstaller_needs_no_flags():
    # PyInstaller finds a hook by an installed package's entry points, so the source tree gets those of its wheel.
    project = tomllib.loads((TESTING.parents[2] / "pyproject.toml").read_text())["project"]
    metadata = Path("installed", "onnxruntime_ep_hexbridge-0.dist-info").absolute()
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: 0\n")
    points = (f"{name} = {value}\n" for name, value in project["entry-points"]["pyinstaller40"].items())
    (metadata / "entry_points.txt").write_text("[pyinstaller40]\n" + "".join(points))
    Path("app.py").write_text(FROZEN)
    python("-m", "PyInstaller", "app.py", first=[metadata.parent])
    saved(cnn_model())
    bare = {key: value for key, value in os.environ.items() if not key.startswith(("HEXBRIDGE", "PYTHON"))}
    for backend in "cpu", "htp":
        command = [Path("dist/app/app").absolute(), backend]
        done = subprocess.run(command, capture_output=True, env=bare | {"HEXBRIDGE_CACHE_DIR": "off"}, timeout=300)
        assert done.returncode == 0, log_text(done.stderr)
        report = json.loads(done.stdout)
        assert (report["summary"]["npu_share"], report["warnings"]) == (backend == "htp", [])
        assert report["sum"] == pytest.approx(1, abs=0.01)
        assert Path(report["target"]["library"]).is_relative_to(Path("dist").absolute())
    assert not list(Path("dist/app").glob("*/onnx"))
