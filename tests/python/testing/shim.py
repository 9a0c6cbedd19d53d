"""A backend that forwards to a real one, records the calls, and fails on cue.

Cues:
  faults      a list of dicts. `call` is validate, add_node, finalize, execute, load, context_create, device_create,
              log_create or set_vote. `do` is "hang" (for `seconds`, else for ever), "crash" or a QNN code. `op` (a QNN
              operator) and `node` (part of an ONNX name) select graphs with `at_least` such nodes. `times` bounds it.
  swap        {"Tanh": "Sigmoid"} builds another operator than the one that was asked for
  chip        {"soc_model": 57, "arch": 75} reports two real NPUs, of 8 MB or `vtcm_mb`, and compiles only for that chip
  compiles_for  a SoC number: it compiles for that chip, whatever it reports and is asked for
  room        {"contexts": 2} or {"bytes": 50000} refuses, with 1002, a load beyond that much at once
  device_warnings   lines that it logs as warnings while a device opens
  input_formats     {"k": 8} gives a binary's input that layout, if the shim is copied to libQnnSystem.so too
  signals     True makes timeout signals work, as they do on a device
  blocks      True lets block-encoded weights pass validation, as they do on an Adreno
  api_minor, backend_id, build_id   replace what the backend reports
"""

import importlib.util
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import onnxruntime_ep_hexbridge
import pytest

LIBRARIES = Path(onnxruntime_ep_hexbridge.get_library_path()).parent
QUALCOMM = Path(importlib.util.find_spec("onnxruntime_qnn").origin).parent
if sys.platform == "win32":
    QUALCOMM = QUALCOMM / "libs" / "amd64"


def library_name(stem):
    return f"{stem}.dll" if sys.platform == "win32" else f"lib{stem}.so"


HTP = QUALCOMM / library_name("QnnHtp")
OUR_CPU = LIBRARIES / library_name("HexbridgeCpu")


class Shim:
    """Each is a copy of the library in a folder of its own, so that it is loaded apart and has its own cues."""

    def __init__(self, parent, real=HTP, **cues):
        if sys.platform != "linux":
            pytest.skip("the shim is built only for Linux")
        self.folder = Path(tempfile.mkdtemp(prefix="shim", dir=parent))
        self.path = str(shutil.copy(LIBRARIES / "libQnnShim.so", self.folder))
        self.options = {"backend_path": self.path}
        self.real = str(real)
        self.cue(**cues)

    def cue(self, **cues):
        (self.folder / "cues.json").write_text(json.dumps({"real": self.real, **cues}))

    def as_installed(self):
        """The environment of a process that finds an NPU's device file, and this shim as Qualcomm's library."""
        shutil.copy(self.path, self.folder / HTP.name)
        (self.folder / "libQnnSystem.so").symlink_to(QUALCOMM / "libQnnSystem.so")
        (self.folder / "dev").mkdir()
        (self.folder / "dev/fastrpc-cdsp").touch()
        preloaded = [os.environ.get("LD_PRELOAD", ""), str(LIBRARIES / "fixtures/libdevice_files.so")]
        return os.environ | {
            "HEXBRIDGE_QNN_DIR": str(self.folder),
            "FAKE_DEV": str(self.folder / "dev"),
            "LD_PRELOAD": " ".join(preloaded).strip(),
        }

    def calls(self, *names):
        """The recorded calls with these names, of every process, in order."""
        record = self.folder / "calls.jsonl"
        lines = record.read_text().splitlines() if record.exists() else []
        return [call for call in map(json.loads, lines) if call["call"] in names]
