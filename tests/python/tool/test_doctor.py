"""Broken installations, and what the doctor says of each."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import hexbridge
from onnxruntime_ep_hexbridge._library import tool_path
from shim import HTP, OUR_CPU, Shim
from support import LINUX_ONLY

pytestmark = pytest.mark.usefixtures("in_tmp_path")
LIBRARY_PATH = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"


def doctor(*words, **variables):
    """The native tool's report, and the text of its problems."""
    command = [tool_path(), "doctor", "--json", *map(str, words)]
    done = subprocess.run(command, capture_output=True, env=os.environ | variables)
    report = json.loads(done.stdout)
    findings = [finding for section in [report["machine"], *report["backends"]] for finding in section["findings"]]
    problems = "\n".join(finding["text"] for finding in findings if finding["level"] == "problem")
    assert (done.returncode, report["ok"]) == ((1, False) if problems else (0, True))
    return report, problems


def elf(machine, sdk="2.51.0"):
    return b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + struct.pack("<HH", 3, machine) + f"AISW_VERSION: {sdk}".encode()


def pe(machine):
    return b"MZ".ljust(60, b"\0") + struct.pack("<I4sH", 64, b"PE", machine)


def test_a_sound_machine_passes_and_writes_a_report():
    outcome = hexbridge("doctor", "-o", "report.json")
    assert outcome.code == 0, outcome.out
    for text in "OpenCL device 0", "This is the emulator", "soc_model=60, htp_arch=73", "All is well":
        assert text in outcome.out
    text = Path("report.json").read_text()
    report = json.loads(text)
    assert [backend["name"] for backend in report["backends"]] == ["cpu", "gpu", "htp"]
    for backend in report["backends"]:
        assert [model["is_right"] for model in backend["models"].values()] == [True, True]
    assert f"{Path.home()}/" not in text


def test_every_place_searched_is_named(tmp_path):
    places = {"HEXBRIDGE_QNN_DIR": str(tmp_path), LIBRARY_PATH: str(tmp_path / "nowhere")}
    report, problems = doctor("--backend-path", "QnnAbsent", **places)
    assert set(report["machine"]["searched"]) >= set(places.values())
    assert all(place in problems for place in report["machine"]["searched"])
    assert "pip install onnxruntime-qnn" in problems


@LINUX_ONLY
def test_a_backend_that_this_machine_need_not_have_is_no_problem(tmp_path):
    report, problems = doctor(HEXBRIDGE_QNN_DIR="", OCL_ICD_VENDORS=str(tmp_path))
    assert problems == ""
    assert [backend["status"] for backend in report["backends"]] == ["ok", "absent", "absent"]


def test_all_is_not_well_when_an_installed_library_is_not_found(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_qnn").mkdir()
    (tmp_path / "onnxruntime_qnn" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "onnxruntime_qnn", raising=False)
    monkeypatch.delenv("HEXBRIDGE_QNN_DIR")
    outcome = hexbridge("doctor")
    assert outcome.code == 1
    assert "install onnxruntime-qnn again" in outcome.out
    assert "All is well" not in outcome.out


@LINUX_ONLY
def test_a_wheel_with_its_libraries_in_a_subfolder_is_found(tmp_path):
    (tmp_path / "libs").mkdir()
    (tmp_path / "libs" / "amd64").symlink_to(HTP.parent)
    report, problems = doctor("--backend", "htp", HEXBRIDGE_QNN_DIR=str(tmp_path))
    assert problems == ""
    assert Path(report["backends"][0]["library"]).parent == tmp_path / "libs" / "amd64"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (elf(183), "is built for Linux AArch64"),
        (pe(0xAA64), "is built for Windows ARM64,"),
        (pe(0xAA64) + b".a64xrm", "is built for Windows ARM64X,"),
        (b"version https://git-lfs", "is not a shared library"),
        (None, "does not exist"),
    ],
)
def test_a_library_that_cannot_load_is_explained(content, cause):
    if content:
        Path("libBackend.so").write_bytes(content)
    assert cause in doctor("--backend-path", "./libBackend.so")[1]


def test_backslashes_that_became_control_characters_are_explained():
    assert r'r"C:\bin\new.dll"' in doctor("--backend-path", "C:\bin\new.dll")[1]


@LINUX_ONLY
def test_a_missing_dependency_is_named():
    Path("libBackend.so").write_bytes(OUR_CPU.read_bytes().replace(b"libc.so.6\0", b"libq.so.6\0"))
    problems = doctor("--backend-path", "./libBackend.so")[1]
    assert "missing dependency" in problems
    assert "libq.so.6" in problems


@LINUX_ONLY
def test_missing_companions_are_named():
    Path("libQnnHtp.so").write_bytes(elf(183))
    problems = doctor("--backend-path", "./libQnnHtp.so", "--soc", "SM8650")[1]
    for name in "libQnnSystem.so", "libQnnHtpPrepare.so", "libQnnHtpV75Stub.so", "libQnnHtpV75Skel.so":
        assert f"{name} is missing" in problems
    Path("QnnHtp.dll").write_bytes(pe(0xAA64))
    problems = doctor("--backend-path", "./QnnHtp.dll", "--soc", "X Elite")[1]
    for name in "QnnHtpV73Stub.dll", "libqnnhtpv73.cat":
        assert f"{name} is missing" in problems


@LINUX_ONLY
def test_the_skel_is_sought_in_adsp_library_path(tmp_path):
    Path("libQnnHtp.so").write_bytes(elf(183))
    Path("old").mkdir()
    Path("old/libQnnHtpV75Skel.so").write_bytes(elf(164, "2.40.1"))
    words = ["--backend-path", "./libQnnHtp.so", "--soc", "SM8650"]
    assert "separator is a semicolon" in doctor(*words, ADSP_LIBRARY_PATH=f"/vendor:{tmp_path}/old")[1]
    problems = doctor(*words, ADSP_LIBRARY_PATH=f"/vendor;{tmp_path}/old")[1]
    assert "libQnnHtpV75Skel.so is from 2.40.1, but libQnnHtp.so is from 2.51.0" in problems
    assert "semicolon" not in problems


@LINUX_ONLY
def test_dsp_library_path_takes_the_place_of_adsp_library_path(tmp_path):
    Path("libQnnHtp.so").write_bytes(elf(183))
    Path("dsp").mkdir()
    Path("dsp/libQnnHtpV75Skel.so").write_bytes(elf(164))
    words = ["--backend-path", "./libQnnHtp.so", "--soc", "SM8650"]
    report, problems = doctor(*words, ADSP_LIBRARY_PATH=f"{tmp_path}/dsp", DSP_LIBRARY_PATH="/vendor")
    assert "No folder of DSP_LIBRARY_PATH=/vendor holds libQnnHtpV75Skel.so" in problems
    assert "ADSP_LIBRARY_PATH has no effect" in json.dumps(report["machine"])
    assert "Skel" not in doctor(*words, ADSP_LIBRARY_PATH="/vendor", DSP_LIBRARY_PATH=f"{tmp_path}/dsp")[1]


@pytest.mark.parametrize(
    ("cues", "cause"),
    [
        ({"api_minor": 20}, "has QNN API 2.20, and the oldest that Hexbridge is tested with is 2.36"),
        ({"faults": [{"call": "execute", "do": "crash"}]}, "crashed, with signal"),
        ({"faults": [{"call": "finalize", "do": 1002}]}, "1002"),
        ({"swap": {"Relu": "Tanh"}}, "where 0 is right"),
    ],
)
def test_a_faulty_backend_is_survived_and_named(tmp_path, cues, cause):
    assert cause in doctor("--backend-path", Shim(tmp_path, OUR_CPU, **cues).path)[1]


def test_a_hanging_backend_is_given_up(tmp_path):
    shim = Shim(tmp_path, OUR_CPU, faults=[{"call": "execute", "do": "hang"}])
    assert "gave no answer in 1 s" in doctor("--backend-path", shim.path, "--timeout", 1)[1]


def test_a_present_chip_is_named(tmp_path):
    (backend,) = doctor("--backend-path", Shim(tmp_path, HTP, chip={"soc_model": 57, "arch": 75}).path)[0]["backends"]
    assert (backend["soc_model"], backend["htp_arch"], backend["emulator"]) == (57, 75, False)
    assert "SM8650" in backend["chip"]


def test_a_copy_that_is_passed_over_is_named(tmp_path):
    copy = shutil.copy(OUR_CPU, tmp_path)
    (backend,) = doctor("--backend", "cpu", **{LIBRARY_PATH: str(tmp_path)})[0]["backends"]
    assert copy in backend["findings"][-1]["text"]


def test_runtimes_installed_over_each_other_are_named(tmp_path):
    package = Path("onnxruntime_gpu-1.20.0.dist-info")
    package.mkdir()
    (package / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.20.0\n")
    (package / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    Path("onnxruntime.py").write_text("raise ImportError('DLL load failed')")
    variables = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    command = [sys.executable, "-m", "onnxruntime_ep_hexbridge", "doctor", "-b", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 1
    assert "onnxruntime and onnxruntime-gpu are installed over each other" in done.stdout
    assert "DLL load failed" in done.stdout
    assert "Traceback" not in done.stderr


def test_a_variable_that_no_shell_expanded_is_a_finding():
    assert "HEXBRIDGE_QNN_DIR is unusable" in doctor("--backend", "cpu", HEXBRIDGE_QNN_DIR="$HOME/qnn")[1]
