"""The faults of Qualcomm's compiler are routed round on the NPU itself."""

import json

import pytest
from graphs import error, reference
from htp_fault_rows import KINDS, Probe
from support import open_session


@pytest.mark.parametrize("optimise", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", KINDS)
def test_the_npu_gives_the_right_value(name, optimise, tmp_path):
    build, rows, tolerance = KINDS[name]
    g = Probe(1)
    case = g.case(*(build(g, *row) for row in rows), tolerance=tolerance)
    session = open_session(case.model, "htp", {"report_path": tmp_path / "report.json"}, optimise=optimise)
    results = zip(rows, reference(case)[0], session.run(None, case.feeds[0]), strict=True)
    errors = {str(row): error([[want]], [[got]]) for row, want, got in results}
    assert {row: size for row, size in errors.items() if size > tolerance} == {}
    graphs = json.loads((tmp_path / "report.json").read_text())["graphs"]
    assert [stage["on_cpu"] for graph in graphs for stage in graph["stages"]] == [False]
