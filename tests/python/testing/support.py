"""Small models, sessions, and the comparison with ONNX Runtime's CPU provider."""

import csv
import io
import random
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from onnxruntime_ep_hexbridge._runner.child import read_lines

TESTING = Path(__file__).parent  # the folder of the modules that tests share
EP = "QNNExecutionProvider"
# Of the largest magnitude in an output. The NPU computes floats as fp16.
TOLERANCE = {"cpu": 1e-4, "gpu": 1e-4, "htp": 1e-2}
LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's links, pipes, signals or loader")
NEEDS_ESTIMATES = pytest.mark.skipif(sys.platform != "linux", reason="only the compiler for Linux estimates cycles")


def parse(text, opset=21, **weights):
    """A model from ONNX's text form, such as `(float[2] x) => (float[2] y) { y = Relu(x) }`.

    Keyword arguments become initializers. A node without a name is named after its first output.
    """
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return model


def noise(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype(np.float32)


def relu_model():
    return parse("(float[2,8] x) => (float[2,8] y) { y = Relu(x) }")


def cnn_model(batch=1):
    """Convolution, pooling and a classifier, for the input `x` of [batch, 3, 8, 8]."""
    return parse(
        f"""(float[{batch},3,8,8] x) => (float[{batch},5] y) {{
            conv = Conv<pads=[1,1,1,1]>(x, w, b)
            relu = Relu(conv)
            pool = MaxPool<kernel_shape=[2,2], strides=[2,2]>(relu)
            flat = Flatten(pool)
            dense = Gemm(flat, v)
            y = Softmax(dense)
        }}""",
        w=noise(8, 3, 3, 3, scale=0.3),
        b=noise(8),
        v=noise(128, 5, scale=0.1),
    )


def chain_model(length=8):
    """Nodes step0, step1... that no rewrite merges, from `x` of [2, 8]."""
    names = ["x", *(f"step{n}" for n in range(length))]
    steps = [f"{names[n + 1]} = {['Sigmoid', 'Tanh', 'Exp'][n % 3]}({names[n]})" for n in range(length)]
    return parse(f"(float[2,8] x) => (float[2,8] {names[-1]}) {{ {' '.join(steps)} }}")


def masked_model():
    """Attention under a mask, so that padding the dimension `length` with zeros is harmless."""
    return parse(
        """(float[batch,length,8] x, int64[batch,length] mask) => (float[batch,length,8] y) {
            real = Cast<to=1>(mask)
            hidden = Sub(one, real)
            penalty = Mul(hidden, large)
            bias = Unsqueeze(penalty, axis)
            keys = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(x, keys)
            masked = Add(scores, bias)
            weights = Softmax(masked)
            y = MatMul(weights, x)
        }""",
        one=np.float32(1),
        large=np.float32(-1e4),
        axis=[1],
    )


def masked_feed(length):
    return {"x": noise(1, length, 8, scale=0.5), "mask": np.ones((1, length), np.int64)}


def open_session(model, backend, options=None, *, strict=True, optimise=False, keys=None, settings=None):
    """`model` is a ModelProto, bytes or a path. `options` are provider options and `keys` session keys."""
    settings = settings or ort.SessionOptions()
    if not optimise:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    defaults = {"session.disable_cpu_ep_fallback": int(strict), "session.intra_op.allow_spinning": 0}
    for key, value in (defaults | (keys or {})).items():
        settings.add_session_config_entry(key, str(value))
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    chosen = {"backend_type": backend} if backend else {}
    # With the defaults, a mend or an answer during the compile would let the CPU pass a test of the NPU.
    chosen |= {"wait_for_npu": 1} | ({"verify": "strict"} if backend == "htp" else {})
    return ort.InferenceSession(source, settings, providers=[EP], provider_options=[chosen | (options or {})])


def reference(model, feed):
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"]).run(None, feed)


def assert_close(actual, expected, tolerance):
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(largest, 1e-3))
        else:
            np.testing.assert_array_equal(got, want)


def profile_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run_whole(model, backend, *feeds, options=None, tolerance=None, optimise=False):
    """Asserts that the backend takes every node, executes, and agrees with ORT. Returns the profile's rows."""
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile.csv")
        profiling = {"profiling_level": "basic" if backend == "htp" else "detailed", "profiling_file_path": profile}
        session = open_session(model, backend, profiling | (options or {}), optimise=optimise)
        for feed in feeds:
            assert_close(session.run(None, feed), reference(model, feed), tolerance or TOLERANCE[backend])
        rows = profile_rows(profile)
    # Host parts write rows too, but only the NPU's emulator marks its own.
    mark = "Emulator:" if backend == "htp" else "QNN (execute) time"
    assert sum(row["Event Identifier"].startswith(mark) for row in rows) >= len(feeds)
    return rows


def log_text(data):
    """What a process wrote, as text. On Windows, ONNX Runtime writes its log in UTF-16."""
    return "".join(read_lines(io.BytesIO(data))).replace("\r\n", "\n")


def run_python(code, *, env=None, timeout=120, cwd=None):
    """Runs `code` in a fresh interpreter that can import what the tests can."""
    prelude = f"import sys; sys.path[:] = {sys.path!r}\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, env=env, timeout=timeout, cwd=cwd)
    return subprocess.CompletedProcess(command, done.returncode, log_text(done.stdout), log_text(done.stderr))


def peak_growth(model, feed, folder):
    """By how many bytes opening and running `model`, whole on our CPU backend, raises a fresh process's peak memory."""
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "feed.npz", **feed)
    code = """
        import re, pathlib, numpy, onnxruntime_ep_hexbridge
        from support import noise, open_session, relu_model
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) << 10
        onnxruntime_ep_hexbridge.register()
        open_session(relu_model(), "cpu").run(None, {"x": noise(2, 8)})
        feed, before = dict(numpy.load("feed.npz")), peak()
        open_session("model.onnx", "cpu").run(None, feed)
        print(peak() - before)
    """
    done = run_python(code, cwd=folder)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def corrupt(data, seed):
    """`data` cut short, or with a byte inserted or a bit flipped."""
    chance, data = random.Random(seed), bytearray(data)
    place = chance.randrange(len(data))
    if seed % 4 == 0:
        return bytes(data[:place])
    if seed % 4 == 1:
        data.insert(place, chance.randrange(256))
    else:
        data[place] ^= 1 << chance.randrange(8)
    return bytes(data)
