"""The names of chips, and the table's facts against Qualcomm's compiler."""

import json
import subprocess

import numpy as np
import pytest
from command_line import hexbridge, saved
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from onnxruntime_ep_hexbridge._library import tool_path
from shim import Shim
from support import open_session, parse, relu_model

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NAMES = {
    60: [
        "Snapdragon® X Elite",
        "snapdragon x-elite",
        "SnapdragonXElite",
        "Qualcomm\u00a0Snapdragon™ X\u00a0Elite",
        "X1E-80-100",
        "X1E\u201178\u2011100",
        "x1e80100",
        "X1E 84 100",
        "X1E-00-1DE",
        "X1E-80",
        "X1P-64-100",
        "X Plus",
        "Snapdragon X Plus (10-core)",
        "Snapdragon X Elite (12 Core)",
        "Snapdragon(R) X 12-core X1E80100 @ 3.40 GHz",
        "Snapdragon(R) X Elite - X1E78100 - Qualcomm(R) Oryon(TM) CPU (3.42 GHz)",
        "Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Oryon(TM) CPU, 3417 Mhz, 12 Core(s), 12 Logical Processor(s)",
        "Snapdragon(R) X Elite - X1E80100 - Qualcomm(R) Hexagon(TM) NPU",
        "SC8380XP",
        "qcom,x1e80100",
        "v73",
    ],
    120: [
        "Snapdragon X",
        "X1-26-100",
        "X1P-42-100",
        "Snapdragon X Plus 8-core",
        "Snapdragon(R) X - X126100 - Qualcomm(R) Oryon(TM) CPU",
        "Snapdragon(R) X Plus - X1P42100 - Qualcomm(R) Oryon(TM) CPU",
        "SC8340XP",
    ],
    88: ["Snapdragon X2 Elite Extreme", "X2E-96-100", "Snapdragon(R) X2 Plus - X2P42100 - Qualcomm Oryon(TM) CPU"],
    57: [
        "SM8650-AB",
        "sm8650ac",
        "SM 8650",
        "Snapdragon 8Gen3",
        "Qualcomm Technologies, Inc SM8650",
        "QTI SM8650",
        "V75",
    ],
    69: ["Snapdragon® 8 Elite Mobile Platform for Galaxy", "SM8750-3-AB", "SM8750P", "69"],
    87: ["Snapdragon 8 Elite Gen 5", "81"],
    36: ["8 Gen 1"],
    42: ["8+ Gen 1", "Snapdragon 8 Plus Gen 1"],
    68: ["Qualcomm Snapdragon 8s Gen 3 (4 nm)"],
    30: ["Snapdragon 888 5G", "888"],
    37: ["Snapdragon (TM) 8cx Gen 3 @ 3.0 GHz", "SC8280XP", "Microsoft SQ3"],
    39: ["SA8295P"],
    77: ["Dragonwing™ IQ-9075"],
    93: ["Qualcomm® QCS6490", "RB3 Gen 2"],
    75: ["75", "SXR2330P"],
    200: ["200"],
}


def chips(*words):
    done = subprocess.run([tool_path(), "chips", "--json", *words], capture_output=True, text=True)
    return json.loads(done.stdout)["chips"] if done.returncode == 0 else done.stderr


@pytest.mark.parametrize("soc_model", NAMES)
def test_a_chip_is_known_by_what_is_printed_on_it(soc_model):
    for name in NAMES[soc_model]:
        assert [chip["soc_model"] for chip in chips(f"--soc={name}")] == [soc_model], name


def test_every_name_in_the_table_gives_its_own_chip():
    named = [(name, chip["soc_model"]) for chip in chips() for name in chip["names"]]
    found = chips("--soc", ",".join(name for name, _ in named))
    assert [chip["soc_model"] for chip in found] == [soc_model for _, soc_model in named]


@pytest.mark.parametrize(
    "name",
    ["Snapdragon", "Snapdragon 8", "8 Gen 9", "X3 Elite", "X3E-80-100", "SM86500", "SM865", "v74", "X65", "-57", "®"],
)
def test_a_name_is_never_guessed(name):
    assert "X Elite (SC8380XP)" in chips(f"--soc={name}")


def test_two_chips_in_one_name_are_refused():
    assert "names both" in chips("--soc", "X Elite SM8650")
    assert "names both" in chips("--soc", "SM8550 SM8650")


def test_the_commands_say_which_chip_a_number_gives():
    model = saved(relu_model())
    outcome = hexbridge("check", model, "--soc", "75", "--no-estimate")
    assert "SXR2330P (soc_model 75, v79)" in " ".join(outcome.out.split())
    assert "write v75, which gives SM8650" in " ".join(outcome.err.split())
    outcome = hexbridge("check", model, "--soc", "Qualcomm Technologies, Inc SM8650", "--no-estimate", "--json")
    assert json.loads(outcome.out)["target"]["soc_model"] == 57
    assert "is taken as" not in outcome.err


def quantized_sigmoid():
    return parse(
        "(uint8[2,8] x) => (uint8[2,8] y) { a = DequantizeLinear(x, s, z)  b = Sigmoid(a)  y = QuantizeLinear(b, t) }",
        s=np.float32(0.1),
        z=np.uint8(128),
        t=np.float32(1 / 256),
    )


def test_the_table_agrees_with_qualcomms_compiler_and_validator(tmp_path, capfd):
    """A session checks the binary's architecture. A shim that hides the chip's number makes it ask about fp16."""
    shim = Shim(tmp_path)
    for chip in chips():
        number = chip["soc_model"]
        options = {"soc_model": number, "vtcm_mb": chip["vtcm_mb"], "compile_in_process": 1}
        open_session(quantized_sigmoid(), "htp", options | {"enable_htp_prepare_only": 1, "report_path": "report.json"})
        shim.cue(chip={"soc_model": 200, "arch": chip["htp_arch"]}, compiles_for=number)
        # Another op package means another backend handle, and so a device that is opened with the new cues.
        options = shim.options | {"compile_in_process": 1, "op_packages": f"Op{number}:a:b"}
        # The validator lets floats pass as SoC 30, the emulator's own number, though Qualcomm lists no fp16 for it.
        if chip["fp16"] or number == 30:
            open_session(relu_model(), None, options)
        else:
            with pytest.raises(Fail, match=r"has no fp16.*quantise the model"):
                open_session(relu_model(), None, options, strict=False)
    assert "is not checked" not in capfd.readouterr().err


@pytest.mark.parametrize("soc_model", [37, 68, 70, 45, 96, 102])
def test_a_float_model_on_a_chip_without_fp16_is_explained(soc_model):
    with pytest.raises(Fail, match=r"float model cannot run.*has no fp16.*quantise the model"):
        open_session(relu_model(), "htp", {"soc_model": soc_model}, strict=False)


def test_the_limit_of_on_chip_memory_is_the_chips_own(tmp_path):
    open_session(relu_model(), "htp", {"soc_model": "SM8975", "vtcm_mb": 12})
    board = Shim(tmp_path, chip={"soc_model": 93, "arch": 68, "vtcm_mb": 2})
    with pytest.raises(InvalidArgument, match="from 0 to 2 for QCS6490"):
        open_session(quantized_sigmoid(), None, board.options | {"vtcm_mb": 8})
    car = Shim(tmp_path, chip={"soc_model": 72, "arch": 81, "vtcm_mb": 16})
    open_session(relu_model(), None, car.options | {"vtcm_mb": 16})
