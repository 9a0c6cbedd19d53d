"""Sessions with checked answers, as a user opens them, and what their reports say."""

import json
import tempfile
from pathlib import Path

from support import assert_close, open_session, reference


class Checked:
    """A session on the NPU with the default of `verify`. `close` ends it, and then `report` is complete."""

    def __init__(self, model, folder, **options):
        self.model, self.path = model, Path(tempfile.mkdtemp(dir=folder), "report.json")
        self.session = open_session(model, "htp", {"verify": "on", "report_path": self.path} | options)

    def run(self, feed, tolerance=1e-2):
        """Asserts that the answer is ONNX Runtime's."""
        outputs = self.session.run(None, feed)
        assert_close(outputs, reference(self.model, feed), tolerance)
        return outputs

    def close(self):
        del self.session
        self.report = json.loads(self.path.read_text(encoding="utf-8"))
        self.share = self.report["summary"]["npu_share"]
        self.mends = [part for part in self.report["host_parts"] if part["is_mend"]]
        return self

    def nodes(self, kind):
        return {name for part in self.report["host_parts"] if part["kind"] == kind for name in part["nodes"]}


def run_checked(model, folder, *feeds, tolerance=1e-2, **options):
    checked = Checked(model, folder, **options)
    for feed in feeds:
        checked.run(feed, tolerance)
    return checked.close()
