"""Opening a real NPU: which chip it compiles for, when it is chosen, and what is said if it does not open."""

import json
import os
import shutil
import subprocess

import pytest
from command_line import hexbridge, saved
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from onnxruntime_ep_hexbridge._library import tool_path
from shim import LIBRARIES, Shim
from support import assert_close, noise, open_session, reference, relu_model, run_python

pytestmark = pytest.mark.usefixtures("in_tmp_path")

FEED = {"x": noise(2, 8)}
GEN_3, X_PLUS = {"soc_model": 57, "arch": 75}, {"soc_model": 120, "arch": 73}
SAVING = {"ep.context_enable": 1, "ep.context_file_path": "ctx.onnx"}
BROKEN = {"chip": GEN_3, "faults": [{"call": "device_create", "do": 14001}]}
NO_SNAPDRAGON = {"faults": [{"call": "log_create", "do": 4000}]}


@pytest.mark.parametrize(
    ("chip", "options"),
    [
        (GEN_3, {"soc_model": "SM8750"}),
        (GEN_3, {"soc_model": "SM8650,X Elite"}),
        (GEN_3, {"htp_arch": 73}),
        (GEN_3, {"soc_model": 200}),
        (X_PLUS, {"soc_model": "7 Gen 4"}),
    ],
)
def test_a_device_refuses_to_compile_for_another_chip(chip, options, tmp_path):
    options = Shim(tmp_path, chip=chip).options | options | {"enable_htp_prepare_only": 1}
    with pytest.raises(InvalidArgument, match=rf"but this chip is \w+ \(soc_model {chip['soc_model']},.*x86-64 PC"):
        open_session(relu_model(), None, options, keys=SAVING)
    assert not list(tmp_path.glob("ctx*"))


@pytest.mark.parametrize("options", [{"soc_model": "X Elite"}, {"soc_model": "SM8650,X Elite"}, {"soc_model": 86}])
def test_a_device_stands_in_for_a_chip_of_its_architecture(options, tmp_path, capfd):
    shim = Shim(tmp_path, chip=X_PLUS)
    session = open_session(relu_model(), None, shim.options | options | {"report_path": "report.json"})
    assert_close(session.run(None, FEED), reference(relu_model(), FEED), 1e-2)
    assert len(shim.calls("execute")) == 1
    assert json.loads((tmp_path / "report.json").read_text())["target"]["soc_model"] == 120
    assert "This chip is SC8340XP" in capfd.readouterr().err


def test_a_binary_for_the_wrong_chip_is_neither_saved_nor_cached(tmp_path):
    options = Shim(tmp_path, compiles_for=57).options | {"soc_model": 69, "cache_dir": "cache"}
    with pytest.raises(Fail, match=r"asked to compile for SM8750.*made a binary for SM8650"):
        open_session(relu_model(), None, options, keys=SAVING, strict=False)
    assert [*tmp_path.glob("ctx*"), *tmp_path.glob("cache/*")] == []


def test_check_on_a_device_compiles_once_and_says_why_it_has_no_estimate(tmp_path):
    shim = Shim(tmp_path, chip=GEN_3)
    outcome = hexbridge("check", saved(relu_model()), "--backend-path", shim.path)
    assert (outcome.code, len(shim.calls("finalize"))) == (0, 1)
    assert "gives no estimate" in outcome.out


def test_tuning_for_an_x_plus_times_it(tmp_path):
    shim = Shim(tmp_path, chip=X_PLUS)
    options = {"soc_model": "X Plus", "tune_s": 0.01, "enable_htp_prepare_only": 1, "report_path": "report.json"}
    open_session(relu_model(), None, shim.options | options)
    assert shim.calls("execute")
    assert "gave no estimate" not in (tmp_path / "report.json").read_text()


SELECTIONS = """
    import onnxruntime as ort, onnxruntime_ep_hexbridge, support
    onnxruntime_ep_hexbridge.register()
    model, feed = support.relu_model(), {"x": support.noise(2, 8)}

    def selected(way):
        settings = ort.SessionOptions()
        if way == "name":
            return support.open_session(model, None, strict=False)
        if way == "htp":
            return support.open_session(model, "htp", strict=False)
        if way.isupper():
            settings.set_provider_selection_policy(getattr(ort.OrtExecutionProviderDevicePolicy, way))
        else:
            devices = [d for d in ort.get_ep_devices() if d.ep_name == support.EP and d.device.type.name.lower() in way]
            settings.add_provider_for_devices(devices, {})
        return ort.InferenceSession(model.SerializeToString(), settings, enable_fallback=0)

    for way in WAYS:
        try:
            session = selected(way)
        except Exception as error:
            print("failed", str(error).replace("\\n", " "))
            continue
        # The NPU computes in fp16, so only the CPU is exact.
        is_exact = (session.run(None, feed)[0] == feed["x"].clip(0)).all()
        print("cpu" if is_exact else "npu")
"""


def places(environment, *ways):
    """Where the model runs for each way of selecting the provider, in turn in one process, and that process's log."""
    done = run_python(SELECTIONS.replace("WAYS", repr(ways)), env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


def test_the_selected_device_decides(tmp_path):
    ways = {"PREFER_CPU": "cpu", "DEFAULT": "cpu", "cpu": "cpu", "PREFER_NPU": "npu", "npu": "npu", "npu+cpu": "npu"}
    shim = Shim(tmp_path, chip=GEN_3)
    # Selecting by name registers the library a second time, which gives the policies another CPU device.
    found, log = places(shim.as_installed(), *ways, "name", *ways)
    assert found == [*ways.values(), "npu", *ways.values()]
    assert len(shim.calls("execute")) == found.count("npu")
    assert "the CPU device was selected" in log


@pytest.mark.parametrize(("cues", "cause"), [(BROKEN, "libcdsprpc.so"), (NO_SNAPDRAGON, "finds no Snapdragon")])
def test_an_npu_that_does_not_open_fails_only_a_session_that_asks_for_it(cues, cause, tmp_path):
    found, log = places(Shim(tmp_path, **cues).as_installed(), "PREFER_NPU", "npu+cpu", "npu", "name", "htp")
    assert found[:4] == ["cpu"] * 4
    assert found[4].startswith("failed") and cause in found[4]
    warnings = [line for line in log.splitlines() if "No backend was named" in line]
    assert [cause in line and "CPU backend runs the model" in line for line in warnings] == [True] * 4


def doctor(environment, *words):
    """The section on the NPU, and the text of its findings."""
    done = subprocess.run([tool_path(), "doctor", "--json", *words], capture_output=True, env=environment)
    (section,) = [section for section in json.loads(done.stdout)["backends"] if section["name"] == "htp"]
    text = "\n".join(finding["text"] for finding in section["findings"])
    assert "hexbridge doctor" not in text
    return section, text


def test_each_fault_of_the_driver_has_its_remedy(tmp_path):
    warning = "Failed to load the stub: libcdsprpc.so cannot be opened"
    shim = Shim(tmp_path, **BROKEN, device_warnings=[warning])
    environment = shim.as_installed() | {"LD_LIBRARY_PATH": str(tmp_path)}

    def advice():
        section, text = doctor(environment, "--backend", "htp")
        assert (section["status"], section["soc_model"]) == ("problem", 57)
        assert warning in text
        assert "beside it" not in text
        assert "Check soc_model" not in text
        return text

    assert "Install FastRPC" in advice()
    shutil.copy(LIBRARIES / "fastrpc/libcdsprpc.so", "libcdsprpc.so.1")
    assert f"ln -s {tmp_path}/libcdsprpc.so.1 {tmp_path}/libcdsprpc.so" in advice()
    os.symlink("libcdsprpc.so.1", "libcdsprpc.so")
    assert "too old for this release" in advice()
    (shim.folder / "dev/fastrpc-cdsp").chmod(0)
    assert "may not open /dev/fastrpc-cdsp." in advice()
    (shim.folder / "dev/fastrpc-cdsp").unlink()
    assert "There is no /dev/fastrpc-cdsp" in advice()


def test_an_arm_machine_without_a_snapdragon_needs_no_mending(tmp_path):
    shim = Shim(tmp_path, **NO_SNAPDRAGON)
    environment = shim.as_installed() | {"OCL_ICD_VENDORS": str(tmp_path)}
    (shim.folder / "dev/fastrpc-cdsp").unlink()
    section, text = doctor(environment)
    assert section["status"] == "absent"
    assert "finds no Snapdragon" in text
    assert "backend_type=cpu" in text
    assert doctor(environment, "--backend", "htp")[0]["status"] == "problem"


def test_a_chip_that_the_emulator_does_not_know_is_blamed():
    with pytest.raises(Fail, match=r"as soc_model 200.*may not know that chip"):
        open_session(relu_model(), "htp", {"soc_model": 200})


@pytest.mark.parametrize("name", [None, "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"])
def test_the_skel_is_offered_in_the_variable_that_the_driver_reads(name, tmp_path):
    shim = Shim(tmp_path, chip=GEN_3)
    code = f"""
        import ctypes, onnxruntime_ep_hexbridge, support
        onnxruntime_ep_hexbridge.register()
        support.open_session(support.relu_model(), "htp")
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        print(getenv({(name or "ADSP_LIBRARY_PATH").encode()!r}).decode())
    """
    done = run_python(code, env=shim.as_installed() | ({name: "/usr/lib/dsp"} if name else {}))
    assert done.stdout.strip() == f"{'/usr/lib/dsp;' if name else ''}{shim.folder}", done.stderr


def test_a_switch_to_the_drivers_own_runtime_is_a_warning(tmp_path, capfd):
    harmless = "Initializing HtpProvider"
    open_session(relu_model(), None, Shim(tmp_path, chip=GEN_3, device_warnings=[harmless]).options)
    assert capfd.readouterr().err == ""
    lines = [harmless, "Traditional path not available. Switching to user driver path"]
    open_session(relu_model(), None, Shim(tmp_path, chip=GEN_3, device_warnings=lines).options)
    assert "runs on the driver's own runtime" in capfd.readouterr().err
