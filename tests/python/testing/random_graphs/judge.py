"""Runs a case on its target, and says whether the answer is right."""

import tempfile

import numpy as np
import onnx
from support import EP, open_session

from .builder import F16
from .models import declare, reference, settings_for

TARGETS = ("cpu", "npu-on-cpu", "gpu", "htp")
FAULTS = ("wrong", "error", "crash", "hang")
KEPT = []  # The compiler's process lives as long as some session does.


def distance(got, wanted):
    """The largest difference among ordinary values, and how many others differ."""
    if wanted.dtype.kind != "f":
        return 0.0, int((got != wanted).sum())
    a, b = got.astype(float), wanted.astype(float)
    plain, huge = np.abs(b) < 5e3, np.abs(b) >= 5e3
    odd = (np.isnan(a) != np.isnan(b)) & ~huge | plain & np.isinf(a)
    odd |= huge & ~(np.abs(np.clip(a, -6e4, 6e4) - np.clip(b, -6e4, 6e4)) < 0.02 * np.abs(np.clip(b, -6e4, 6e4)))
    return float(np.abs(a - b)[plain & np.isfinite(a)].max(initial=0)), int(odd.sum())


def answer(case, size):
    """The reference's outputs, or None where the standard or the reference rejects that size."""
    model, feed = case.model(), case.feed(size)
    try:
        outputs = reference(model).run(None, feed)
        if size is not None:
            for value in model.graph.input:
                value.CopyFrom(declare(value.name, feed[value.name]))
            onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        return outputs
    except Exception:
        return None


def runs_without_us(case, model, feed):
    """ONNX Runtime's optimiser writes some graphs that fail on its own CPU provider too."""
    try:
        reference(model, case.optimise).run(None, feed)
    except Exception:
        return False
    return True


def open_case(case, model):
    backend = "cpu" if case.target == "npu-on-cpu" else case.target
    options = {"cache_dir": "off"} | ({"soc_model": "60", "verify": "off"} if backend == "htp" else {}) | case.options

    def open_on_target(source, optimise, keys=None):
        settings = settings_for(optimise)
        settings.intra_op_num_threads = 2 if case.family == "large" else 1
        session = open_session(source, backend, options, strict=False, optimise=optimise, keys=keys, settings=settings)
        assert EP in session.get_providers(), "ONNX Runtime went on without the provider"
        session.disable_fallback()
        return session

    if not case.saved:
        return open_on_target(model, case.optimise)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/ctx.onnx"
        open_on_target(model, case.optimise, {"ep.context_enable": 1, "ep.context_file_path": path})
        return open_on_target(path, False)


def judge(case):
    """The verdict, and what led to it.

    Besides the FAULTS there are: right; rounding, if the noisy twin departs as far; optimiser, if ONNX Runtime's own
    rewrites change the answer; refused; and invalid, if the reference cannot run the graph.
    """
    model, half = case.model(), case.g.half
    answers = {size: answer(case, size) for size in dict.fromkeys(case.sizes)}
    if answers[None] is None:
        return "invalid", ""
    try:
        session = open_case(case, model)
    except Exception as error:
        try:
            reference(model, case.optimise)
        except Exception:
            return "invalid", ""
        return "refused" if "No context model can be written" in str(error) else "error", str(error)[-300:]
    KEPT[:] = [session]
    verdict = "right"
    for size in case.sizes:
        feed, wanted = case.feed(size), answers[size]
        try:
            got = session.run(None, feed)
        except Exception as error:
            if wanted is None or (size is not None and not all(array.size for array in wanted)):
                continue
            if not runs_without_us(case, model, feed):
                return "invalid", ""
            return (
                "refused" if size is not None or "int32" in str(error) else "error"
            ), f"size {size}: {str(error)[-300:]}"
        for index, (name, a, b) in enumerate(zip(case.outputs, got, wanted or [], strict=False)):
            if a.shape != b.shape or a.dtype != b.dtype:
                detail = f"{a.dtype}{list(a.shape)} for {b.dtype}{list(b.shape)}"
            else:
                error, odd = distance(a, b)
                scale = float(np.abs(b[np.abs(b.astype(float)) < 5e3].astype(float)).max(initial=0))
                allowed = (1e-2 if half else 2e-3 if case.g.float == F16 or b.dtype == F16 else 1e-4) * max(scale, 1e-2)
                if error <= allowed and not odd:
                    continue
                twin = reference(case.model(1e-3 if half else 2e-6))
                spread = [distance(twin.run(None, feed)[index], b) for _ in range(12)]
                if error <= allowed + 2 * max(s[0] for s in spread) and odd <= 3 * max(s[1] for s in spread):
                    verdict = "rounding"
                    continue
                detail = f"off by {error:.3g} of {scale:.3g}, and {odd} of {b.size} differ in kind"
            if case.optimise:
                theirs = reference(model, True).run(None, feed)[index]
                if theirs.shape != b.shape or (
                    a.shape == b.shape and 2 * sum(distance(theirs, b)) > sum(distance(a, b))
                ):
                    verdict = "optimiser"  # ONNX Runtime's own rewrites change the answer.
                    continue
            return "wrong", f"{name} at size {size}: {detail}"
    return verdict, ""
