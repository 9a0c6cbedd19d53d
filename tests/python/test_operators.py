"""Operators and forms that the standard's node tests miss."""

import pytest
from graphs import BACKENDS, reference, run
from operator_rows import ROWS
from support import TOLERANCE, assert_close


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
@pytest.mark.parametrize("backend", BACKENDS)
def test_node(backend, row):
    case = row.case()
    assert_close(run(case, backend)[0], reference(case)[0], TOLERANCE[backend])
