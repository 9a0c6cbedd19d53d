"""The settings that ONNX Runtime hides from a plugin, which register() passes on."""

import threading

import numpy as np
import onnxruntime as ort
import pytest
from support import assert_close, noise, open_session, parse, reference


def with_replaced_weight():
    settings, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(noise(8, 8, seed=2))
    settings.add_initializer("w", value)
    return settings, value


def product(weight):
    return parse("(float[2,8] x) => (float[2,8] y) { p = MatMul(x, w) y = Tanh(p) }", w=weight)


@pytest.mark.parametrize("backend", ["cpu", "htp"])
def test_a_replaced_initializer_gives_the_replacements_answer(backend, capfd):
    (settings, value), feed = with_replaced_weight(), {"x": noise(2, 8)}
    session = open_session(product(noise(8, 8, seed=1)), backend, strict=False, settings=settings)
    assert_close(session.run(None, feed), reference(product(value.numpy()), feed), 1e-2)
    log = capfd.readouterr().err
    assert "1 of 2 nodes run on" in log and "add_initializer replaces its constant 'w'" in log


def test_a_replaced_initializer_is_refused_without_cpu_fallback():
    settings, _value = with_replaced_weight()
    with pytest.raises(Exception, match="add_initializer replaces its constant 'w'"):
        open_session(product(noise(8, 8)), "cpu", settings=settings)


def test_terminate_ends_a_run_of_hours_and_spares_others():
    model = parse(
        """(float[n,256] x) => (float[n,256] y) {
            rows = Shape<end=1>(x)
            count = Pow(rows, four)
            y = Loop(count, yes, x) <body = step (int64 i, bool on, float[n,256] a) => (bool more, float[n,256] b) {
                s = MatMul(a, w) b = Tanh(s) more = Identity(on) }>
        }""",
        four=np.int64(4),
        yes=np.array(True),
        w=noise(256, 256, scale=0.05),
    )
    session, options, short = open_session(model, "cpu"), ort.RunOptions(), {"x": noise(2, 256)}
    threading.Timer(1, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(Exception, match=r"was ended by RunOptions\.terminate"):
        session.run(None, {"x": noise(200, 256)}, options)
    assert options.terminate
    assert_close(session.run(None, short, ort.RunOptions()), reference(model, short), 1e-4)
    options.terminate = False
    assert_close(session.run(None, short, options), reference(model, short), 1e-4)
