"""The standard's own node tests, with every input but the first made a constant where a real model would have one."""

import re
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import is_refusal
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from support import open_session, reference, relu_model

ALL_LIVE = re.compile(
    "Add|Sub|Mul|Div|Mod|Pow|And|Or|Xor|Bit.*|Equal|Greater.*|Less.*|Max|Min|Mean|Sum|Where|.*GLU|Concat|MatMul|Einsum|.*Attention|GridSample"
)
RANDOM_OR_TRAINING = re.compile("random|bernoulli|multinomial|adagrad|adam|momentum|gradient|nllloss|sce_|training")
# The standard's script also counts the taps beyond the padding here, unlike its other cases. We follow ONNX Runtime.
UNLIKE_ONNX_RUNTIME = {"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}
GPU_SAMPLE = 20
LEAST_PASSED = {"cpu": 1390, "gpu": 1340, "htp": 1385}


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


def matches(got, want, rtol, atol, backend):
    """For each element."""
    if want.dtype.kind != "f":
        return got == want
    atol = max(atol, 1e-6)
    if backend == "htp":
        rtol, atol = 0, max(atol, 1e-2 * float(np.abs(want[np.isfinite(want)]).max(initial=0)))
    return np.isclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True)


def across_a_tie(got, want):
    """A quantised value is one step off."""
    return (want.dtype.kind in "iu") & (np.abs(got.astype(float) - want) <= 1)


# The results that docs/operators.md lists for HTP. Each cause says which elements of an output it explains.
DIFFERS_ON_HTP = {"dynamicquantizelinear|qlinearmatmul": across_a_tie}


def judge(name, outputs, expected, rtol, atol, backend):
    causes = [cause for names, cause in DIFFERS_ON_HTP.items() if backend == "htp" and re.search(names, name)]
    outcome = "passed"
    for got, want in zip(outputs, expected, strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return "wrong"
        right = matches(got, want, rtol, atol, backend)
        if not right.all():
            outcome = "differs"
            if not any((right | cause(got, want)).all() for cause in causes):
                return "wrong"
    return outcome


def why_unloadable(model):
    """ONNX Runtime's error for a model that it cannot open on its own CPU provider, or None."""
    try:
        ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    except Exception as failure:
        return str(failure)
    return None


def outcome_of(name, model, feed, expected, rtol, atol, backend):
    try:
        session = open_session(model, backend)
    except Exception as failure:
        if is_refusal(failure):
            return "refused"
        # ONNX Runtime turns some models down before it asks any provider, such as those of a newer opset.
        return "unloadable" if str(failure) == why_unloadable(model) else f"failed: {failure}"
    if name in UNLIKE_ONNX_RUNTIME:
        expected = reference(model, feed)
    try:
        return judge(name, session.run(None, feed), expected, rtol, atol, backend)
    except Fail:
        if backend != "htp":
            raise
    # The session was strict. Such a case must be right by default, and does not count as the NPU's.
    outcome = judge(name, open_session(model, backend, {"verify": "on"}).run(None, feed), expected, rtol, atol, backend)
    return "mended" if outcome == "passed" else outcome


def count_outcomes(some, backend):
    outcomes = {case[0]: outcome_of(*case, backend) for case in some}
    assert {name: text for name, text in outcomes.items() if text == "wrong" or text.startswith("failed")} == {}
    counts = Counter(outcomes.values())
    print(backend, dict(counts))
    return counts


@pytest.mark.parametrize("backend", ["cpu", *(pytest.param(b, marks=pytest.mark.slow) for b in ("gpu", "htp"))])
def test_each_case_is_right_or_refused(backend):
    assert count_outcomes(cases(), backend)["passed"] >= LEAST_PASSED[backend]


def test_a_sample_on_the_gpu():
    """PoCL takes minutes to compile the kernels of them all. The GPU takes what the CPU does, but for float64."""
    some = [case for case in cases()[::GPU_SAMPLE] if "double" not in onnx.printer.to_text(case[1])]
    assert count_outcomes(some, "gpu") == count_outcomes(some, "cpu")


@pytest.mark.parametrize(
    ("name", "want", "got", "outcome"),
    [
        ("qlinearmatmul", np.int8([5, 9]), np.int8([6, 9]), "differs"),
        ("qlinearmatmul", np.int8([5, 9]), np.int8([7, 9]), "wrong"),
        ("add", np.int8([5, 9]), np.int8([6, 9]), "wrong"),
    ],
)
def test_an_excuse_covers_only_what_its_cause_explains(name, want, got, outcome):
    assert judge(name, [got], [want], 0, 0, "htp") == outcome


def test_an_error_is_no_refusal():
    assert outcome_of("relu", relu_model(), {}, [], 0, 0, "no such backend").startswith("failed")
