"""The check of includes and imports that .ci/lint runs must be able to fail."""

import runpy
from pathlib import Path

import pytest
from support import LINUX_ONLY

LAYERS = runpy.run_path(str(Path(__file__).parents[2] / ".ci" / "layers.py"))


@pytest.mark.parametrize(
    ("path", "text", "is_wrong"),
    [
        ("compile/tune/cost.cc", '#include "ir/ops.h"', False),
        ("compile/build.cc", '#include "report/report.h"', True),
        ("runtime/executable.h", "#include <session/session.h>", True),
        ("ir/ops.cc", '#include "ir/../onnx/model.h"', True),
        ("passes/simplify/movement.cc", '#include "passes/pipeline.h"', True),
        ("passes/htp/optimize/tokens.cc", '#include "passes/htp/workarounds/workarounds.h"', True),
        ("session/session.cc", "#include <onnxruntime_c_api.h>", True),
        ("compile/cache.cc", "void Open(const Options& options);", True),
        ("new_folder/file.cc", "", True),
        ("_tools/check.py", "from onnxruntime_ep_hexbridge._runner import child", False),
        ("_model/edit.py", "from onnxruntime_ep_hexbridge import _tools", True),
        ("_tools/check.py", "import rich.console", True),
    ],
)
@LINUX_ONLY
def test_a_wrong_use_is_found(path, text, is_wrong):
    check = LAYERS["python_faults" if path.endswith(".py") else "cpp_faults"]
    assert bool(list(check(path, text))) == is_wrong
