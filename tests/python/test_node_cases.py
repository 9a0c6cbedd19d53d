"""The standard's own node tests, with every input but the first made a constant where a real model would have one."""

import re
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest
from graphs import BACKENDS
from support import open_session, reference

ALL_LIVE = re.compile(
    "Add|Sub|Mul|Div|Mod|Pow|And|Or|Xor|Bit.*|Equal|Greater.*|Less.*|Max|Min|Mean|Sum|Where|.*GLU|Concat|MatMul|Einsum|.*Attention|GridSample"
)
RANDOM_OR_TRAINING = re.compile("random|bernoulli|multinomial|adagrad|adam|momentum|gradient|nllloss|sce_|training")
# The kinds of result that docs/operators.md lists for HTP.
DIFFERS_ON_HTP = re.compile(
    "softmax_large_number|reduce_log_sum_exp.*expanded|reduce_prod_default|lrn_float16_large|^tan$"  # range, precision
    "|qk_matmul_bias.*causal|logsoftmax_tied_maxima|mod_float_edge|isinf|isnan"  # NaN and infinity
    "|dynamicquantizelinear|qlinearmatmul"  # ties
)
# The standard's script also counts the taps beyond the padding here, unlike its other cases. We follow ONNX Runtime.
UNLIKE_ONNX_RUNTIME = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
LEAST_PASSED = {"cpu": 1390, "gpu": 1300, "htp": 1320}


def as_arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


@cache
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = {test.name.removeprefix("test_"): test for test in collect_testcases()}
    found = []
    for name, test in sorted(tests.items()):
        model, graph = test.model, test.model.graph
        if RANDOM_OR_TRAINING.search(name) or not all(
            v.type.HasField("tensor_type") for v in [*graph.input, *graph.output]
        ):
            continue
        inputs, outputs = map(as_arrays, test.data_sets[0])
        if not all(v.dtype.kind in "biuf" and v.dtype.type.__module__ == "numpy" for v in inputs + outputs):
            continue
        op = tests.get(name.split("_expanded")[0], test).model.graph.node[0].op_type
        live = len(inputs) if ALL_LIVE.fullmatch(op) else 1
        named = [(value.name, array) for value, array in zip(graph.input, inputs, strict=True)]
        frozen = onnx.load_from_string(model.SerializeToString())
        frozen.ir_version = max(frozen.ir_version, 4)
        frozen.graph.initializer.extend(onnx.numpy_helper.from_array(array, key) for key, array in named[live:])
        del frozen.graph.input[live:]
        found.append((name, frozen, dict(named[:live]), outputs, test.rtol, test.atol))
    return found


def agrees(got, want, rtol, atol, backend):
    if (got.dtype, got.shape) != (want.dtype, want.shape) or want.dtype.kind != "f":
        return got.dtype == want.dtype and np.array_equal(got, want)
    atol = max(atol, 1e-6)
    if backend == "htp":
        rtol, atol = 0, max(atol, 1e-2 * float(np.abs(want[np.isfinite(want)]).max(initial=0)))
    return np.allclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True)


@pytest.mark.parametrize("backend", [b if b == "cpu" else pytest.param(b, marks=pytest.mark.slow) for b in BACKENDS])
def test_each_case_is_right_or_refused(backend):
    outcomes = {}
    for name, model, feed, expected, rtol, atol in cases():
        try:
            session = open_session(model, backend)
        except Exception as error:
            outcomes[name] = "crashed" if "crashed" in str(error) else "refused"
            continue
        if name in UNLIKE_ONNX_RUNTIME:
            expected = reference(model, feed)
        pairs = zip(session.run(None, feed), expected, strict=True)
        right = all(agrees(got, want, rtol, atol, backend) for got, want in pairs)
        outcomes[name] = (
            "passed" if right else "differs" if backend == "htp" and DIFFERS_ON_HTP.search(name) else "wrong"
        )
    assert [name for name, outcome in outcomes.items() if outcome in ("wrong", "crashed")] == []
    assert Counter(outcomes.values())["passed"] >= LEAST_PASSED[backend]
