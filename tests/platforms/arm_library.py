"""Qualcomm's real library for Linux on Arm, as far as it goes with no NPU: it knows its chip, and opens no device.

usage: python arm_library.py KERNEL_SOC_ID

Run it under qemu, with the wheel installed, once the id is in the emulated /sys. 0 stands for no Snapdragon. For the
others it puts a stand-in for the NPU's device file into the folder QEMU_LD_PREFIX, while it runs.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx.parser
import onnxruntime_ep_hexbridge
from onnxruntime_ep_hexbridge._library import announce_qualcomm_folder, tool_path


class Chip(NamedTuple):
    part: str
    soc_model: int
    arch: int
    vtcm_mb: int
    has_fp16: bool
    sold_as: str


CHIPS = {
    498: Chip("QCS6490", 93, 68, 2, False, "RB3 Gen 2"),
    555: Chip("SC8380XP", 60, 73, 8, True, "X1E-80-100"),
    557: Chip("SM8650", 57, 75, 8, True, "SM8650-AB"),
    618: Chip("SM8750", 69, 79, 8, True, "Snapdragon 8 Elite"),
    635: Chip("SC8340XP", 120, 73, 8, True, "X Plus"),
    662: Chip("SC8480XP", 88, 81, 8, True, "Snapdragon X2 Elite"),
    676: Chip("QCS9075", 77, 73, 8, True, "IQ-9075"),
}
MODEL = '<ir_version: 10, opset_import: ["": 21]> g (float[2,8] x) => (float[2,8] y) { y = Relu(x) }'


def expect(text: str, *parts: str, without: tuple[str, ...] = ()) -> None:
    for part in parts:
        assert part in text, f"{part!r} is missing from: {text}"
    for part in without:
        assert part not in text, f"{part!r} should not be in: {text}"


@contextlib.contextmanager
def device_file() -> Iterator[None]:
    """qemu looks for a path under its prefix first, and remembers the answer, so this comes before any look at /dev."""
    folder = Path(os.environ["QEMU_LD_PREFIX"], "dev")
    folder.mkdir(exist_ok=True)
    (folder / "fastrpc-cdsp").touch()
    try:
        assert "fastrpc-cdsp" in os.listdir("/dev"), "qemu does not show the stand-in for the device file"
        yield
    finally:
        (folder / "fastrpc-cdsp").unlink()
        with contextlib.suppress(OSError):
            folder.rmdir()


def open_session(options: dict[str, str], keys: dict[str, str] | None = None) -> Any:
    import onnxruntime

    onnxruntime_ep_hexbridge.register()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    for key, value in {"session.disable_cpu_ep_fallback": "1", **(keys or {})}.items():
        settings.add_session_config_entry(key, value)
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    return onnxruntime.InferenceSession(model, settings, [("QNNExecutionProvider", options)], enable_fallback=False)


def failure_of(options: dict[str, str], keys: dict[str, str] | None = None) -> str:
    try:
        open_session({"backend_type": "htp"} | options, keys)
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        return str(error)
    raise AssertionError(f"a session opened on the NPU with {options}")


def log_of_default_backend() -> str:
    """Asserts that a session with no backend named gives the right answer, and returns its warnings."""
    with tempfile.TemporaryFile("w+") as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            session = open_session({})
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.clip(0))
        log.seek(0)
        return log.read()


def doctor(*words: str) -> tuple[dict[str, Any], str]:
    """The doctor's section on the NPU, and the text of its findings."""
    announce_qualcomm_folder()
    done = subprocess.run([tool_path(), "doctor", "--json", *words], capture_output=True, stdin=subprocess.DEVNULL)
    (section,) = [section for section in json.loads(done.stdout)["backends"] if section["name"] == "htp"]
    text = "\n".join(finding["text"] for finding in section["findings"])
    expect(text, without=("hexbridge doctor", "are beside it", "Check soc_model"))
    return section, text


def check_without_snapdragon() -> None:
    advice = "finds no Snapdragon", "backend_type=cpu", "x86-64 PC"
    expect(failure_of({}), *advice)
    expect(failure_of({"soc_model": "X Elite"}), *advice)
    expect(log_of_default_backend(), "there is no NPU here", "CPU backend runs the model")
    section, text = doctor()
    expect(text, *advice)
    assert section["status"] == "absent", section


def check_chip(chip: Chip) -> None:
    described = f"{chip.part} (soc_model {chip.soc_model}, v{chip.arch})"
    advice = described, "14001", "libcdsprpc.so, the driver's library, does not load", "Install FastRPC"
    # Each way of naming this chip gets as far as opening the device.
    for options in {}, {"soc_model": chip.sold_as}, {"htp_arch": str(chip.arch)}, {"vtcm_mb": str(chip.vtcm_mb)}:
        expect(failure_of(options), *advice, without=("Check soc_model", "There is no /dev"))
    expect(failure_of({"vtcm_mb": str(chip.vtcm_mb + 1)}), f"from 0 to {chip.vtcm_mb} for {described}")

    other = "SM8750" if chip.arch == 75 else "SM8650"
    refusal = f"names {other}", f"but this chip is {described}", "x86-64 PC"
    expect(failure_of({"soc_model": other}), *refusal)
    with tempfile.TemporaryDirectory() as folder:
        saving = {"ep.context_enable": "1", "ep.context_file_path": f"{folder}/ctx.onnx"}
        for chips in other, f"{chip.part},{other}":
            expect(failure_of({"soc_model": chips, "enable_htp_prepare_only": "1"}, saving), *refusal)
        assert os.listdir(folder) == []

    expect(log_of_default_backend(), "the NPU cannot be used", *advice, "CPU backend runs the model")
    section, text = doctor("--backend", "htp")
    expect(text, f"The chip is {described}", *advice)
    facts = section["status"], section["soc_model"], section["htp_arch"], section["has_floats"], section["emulator"]
    assert facts == ("problem", chip.soc_model, chip.arch, chip.has_fp16, False), section


def main() -> None:
    os.environ["HEXBRIDGE_CACHE_DIR"] = "off"
    kernel_id = int(sys.argv[1])
    if kernel_id == 0:
        check_without_snapdragon()
    else:
        with device_file():
            check_chip(CHIPS[kernel_id])
    print(f"{CHIPS[kernel_id].part if kernel_id else 'no Snapdragon'}: as expected")


if __name__ == "__main__":
    main()
