"""Context models are compared and mended when they are compiled, and keep their guards. The commands show the mends."""

import numpy as np
import pytest
from command_line import hexbridge, saved
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from shim import Shim
from support import assert_close, noise, open_session, parse, reference

pytestmark = pytest.mark.usefixtures("in_tmp_path")

MODEL = parse(
    """(float[8,16] x, int64[8] ids) => (float[8,16] y) {
        first = MatMul(x, w) square = Mul(first, first) back = Div(square, big) bent = Tanh(back)
        rows = Gather(table, ids) sum = Add(bent, rows) y = MatMul(sum, w) }""",
    w=noise(16, 16, scale=0.25),
    big=np.float32(5e5),
    table=noise(10, 16),
)


def feed(level, last_id=9):
    return {"x": noise(8, 16, scale=level), "ids": np.array([0, 1, 2, 3, 4, 5, 6, last_id])}


def compiled(*words):
    outcome = hexbridge("compile", saved(MODEL), *words)
    assert outcome.code == 0, outcome.err
    return outcome, open_session("model_ctx.onnx", "htp", {"verify": "on"})


def test_samples_are_mended_for_and_a_disabled_fallback_allows_that():
    for name, level in ("quiet", 1), ("loud", 400):
        np.savez(f"{name}.npz", **feed(level))
    outcome, session = compiled("-i", "quiet.npz", "--input", "loud.npz")
    assert "Mended: square, back" in outcome.out
    assert "seeded" not in outcome.err
    for level in 1, 400, 500:
        assert_close(session.run(None, feed(level)), reference(MODEL, feed(level)), 1e-2)


def test_without_samples_it_says_so_and_a_tripped_guard_is_an_error():
    outcome, session = compiled()
    assert "seeded inputs" in outcome.err
    for level in 0.01, 1, 20:
        assert_close(session.run(None, feed(level)), reference(MODEL, feed(level)), 1e-2)
    for bad, text in [
        (feed(400), r"the input 'x' holds .* the result of 'square' may overflow"),
        (feed(np.nan), "the input 'x' holds nan"),
        (feed(1, last_id=10), r"the input 'ids' holds 10, and 'rows' takes indices from -10 to 9"),
    ]:
        with pytest.raises(InvalidArgument, match=text):
            session.run(None, bad)
    open_session("model_ctx.onnx", "htp", {"verify": "off"}).run(None, feed(400))


def test_a_wrong_operator_is_mended_before_it_is_saved(tmp_path):
    shim = Shim(tmp_path, swap={"Tanh": "Sigmoid"})
    outcome, session = compiled("--backend-path", shim.path)
    assert "Mended: bent" in outcome.out
    assert_close(session.run(None, feed(1)), reference(MODEL, feed(1)), 1e-2)
    strict = hexbridge("compile", "model.onnx", "-o", "strict.onnx", "--backend-path", shim.path, "-O", "verify=strict")
    assert strict.code == 3
    assert "'bent'" in strict.err


@pytest.mark.parametrize("command", ["check", "diff", "profile"])
def test_the_commands_show_mends_with_their_reasons(command):
    np.savez("loud.npz", **feed(400))
    outcome = hexbridge(command, saved(MODEL), "-b", "htp", "-i", "loud.npz")
    assert "Mended: square, back" in outcome.out
    assert "overflows fp16's 65504" in outcome.out
    assert outcome.code == (command == "diff")
