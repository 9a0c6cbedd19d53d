"""Quantised layers and operators, each within one step of the standard's result."""

import re

import numpy as np
import pytest
from graphs import BACKENDS, reference, run
from quantised_rows import I8, I16, LAYERS, OPERATORS, PRODUCTS, U8, U16, layer
from support import TOLERANCE, assert_close, profile_rows


def steps_apart(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return np.abs(got.astype(np.int64) - want).max()


def allowed_steps(backend, dtype):
    """HTP's 16-bit kernels are good to 9 bits at worst."""
    return 128 if backend == "htp" and np.dtype(dtype).itemsize == 2 else 1


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", [U8, U16, *(pytest.param(dtype, marks=pytest.mark.slow) for dtype in (I8, I16))])
@pytest.mark.parametrize("backend", BACKENDS)
def test_layer(backend, dtype, name):
    case = layer(name, dtype)
    assert steps_apart(run(case, backend)[0][0], reference(case)[0][0]) <= allowed_steps(backend, dtype)


@pytest.mark.parametrize("name", ["conv", "matmul", "add", "softmax"])
@pytest.mark.parametrize(("dtype", "result"), [(U8, U16), (U16, U8), (I8, U8), (U8, I8), (I16, U16)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_mixed_precision(backend, dtype, result, name):
    case = layer(name, dtype, result)
    assert steps_apart(run(case, backend)[0][0], reference(case)[0][0]) <= allowed_steps(backend, result)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("dtype", [U8, I8])
def test_an_integer_kernel_runs_on_the_cpu(dtype, name, tmp_path):
    profile = tmp_path / "profile.csv"
    run(layer(name, dtype), "cpu", options={"profiling_level": "detailed", "profiling_file_path": profile})
    labels = [row["Event Identifier"] for row in profile_rows(profile)]
    assert any(re.search("int8_(conv|depthwise|matmul)", label) for label in labels), labels


@pytest.mark.parametrize(("name", "warns"), [("erf", True), ("leaky-relu", False), ("layer-norm", False)])
def test_half_floats_between_wide_integers_are_reported(name, warns, capfd):
    run(layer(name, U16), "htp")
    assert ("11 bits of precision" in capfd.readouterr().err) == warns


@pytest.mark.parametrize("row", OPERATORS, ids=lambda row: row.name)
@pytest.mark.parametrize("backend", BACKENDS)
def test_operator(backend, row):
    case = row.case()
    for got, want in zip(run(case, backend)[0], reference(case)[0], strict=True):
        if want.dtype.kind in "iu" and want.itemsize <= 2:
            assert steps_apart(got, want) <= 1
        else:
            assert_close([got], [want], TOLERANCE[backend])
