"""A backend that forwards to a real one, records the calls, and fails on cue.

Cues:
  faults      a list of dicts. `call` is validate, add_node, finalize, execute, load, context_create, device_create or
              set_vote. `do` is "hang" (for `seconds`, else for ever), "crash" or a QNN code. `op` (a QNN operator)
              and `node` (part of an ONNX name) select graphs with `at_least` such nodes. `times` bounds it.
  swap        {"Tanh": "Sigmoid"} builds another operator than the one that was asked for
  chip        {"soc_model": 57, "arch": 75} reports two real NPUs
  signals     True makes timeout signals work, as they do on a device
  blocks      True lets block-encoded weights pass validation, as they do on an Adreno
  api_minor, backend_id, build_id   replace what the backend reports
"""

import importlib.util
import json
import shutil
import tempfile
from pathlib import Path

import onnxruntime_ep_hexbridge

LIBRARIES = Path(onnxruntime_ep_hexbridge.get_library_path()).parent
QUALCOMM = Path(importlib.util.find_spec("onnxruntime_qnn").origin).parent
HTP = QUALCOMM / "libQnnHtp.so"
OUR_CPU = LIBRARIES / "libHexbridgeCpu.so"


class Shim:
    """Each is a copy of the library in a folder of its own, so that it is loaded apart and has its own cues."""

    def __init__(self, parent, real=HTP, **cues):
        self.folder = Path(tempfile.mkdtemp(prefix="shim", dir=parent))
        self.path = str(shutil.copy(LIBRARIES / "libQnnShim.so", self.folder))
        self.options = {"backend_path": self.path}
        self.real = str(real)
        self.cue(**cues)

    def cue(self, **cues):
        (self.folder / "cues.json").write_text(json.dumps({"real": self.real, **cues}))

    def calls(self, *names):
        """The recorded calls with these names, of every process, in order."""
        record = self.folder / "calls.jsonl"
        lines = record.read_text().splitlines() if record.exists() else []
        return [call for call in map(json.loads, lines) if call["call"] in names]
